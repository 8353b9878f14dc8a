//! `djcane similar`.

use serde_json::{Value, json};

use crate::support::Sandbox;

fn nodes(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["node"].as_str().unwrap()).collect()
}

#[test]
fn the_answer_is_that_of_the_published_vectors() {
    let sandbox = Sandbox::with_graph(500);
    sandbox.ok("embed data --out run");
    let vectors = sandbox.vectors("run/embeddings.parquet");
    let dot = |id: &str| vectors[id].iter().zip(&vectors["P7"]).map(|(a, b)| a * b).sum::<f32>();
    let mut expected: Vec<&str> =
        vectors.keys().map(String::as_str).filter(|&id| id != "P7").collect();
    expected.sort_by(|a, b| dot(b).total_cmp(&dot(a)));
    assert_eq!(nodes(&sandbox.result("similar run P7 -k 5")), expected[..5]);

    let edges = sandbox.text("data/edges.csv");
    let is_linked =
        |id| edges.lines().any(|edge| edge == format!("P7,{id}") || edge == format!("{id},P7"));
    assert!(expected[..5].iter().any(|&id| is_linked(id)));
    expected.retain(|&id| !is_linked(id));
    sandbox.write("ids.txt", "P9\r\n\r\nP7\r\n");
    let rows = sandbox.result("similar run P1 --nodes-from ids.txt -k 5 --unlinked");
    assert_eq!([0, 5, 10].map(|at| &rows[at]["query"]), ["P1", "P9", "P7"]);
    assert_eq!(nodes(&rows)[10..], expected[..5]);
}

#[test]
fn titles_and_labels_are_shown_and_cannot_steer_a_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "data/text.csv",
        "node,text\na,red fox\nb,red fox \u{1b}[2J\nc,blue whale\nd,blue whale calf\n",
    );
    sandbox.write("data/labels.csv", "node,label\na,land\nc,sea\n");
    sandbox.ok("run data --classifier logistic --out run");
    let row = &sandbox.result("similar run b -k 1")[0];
    assert_eq!([&row["node"], &row["title"]], ["a", "red fox"]);
    assert_eq!([&row["labels"], &row["predicted"]], [&json!(["land"]), &json!(false)]);
    let text = String::from_utf8(sandbox.ok("similar run a -k 1").stdout).unwrap();
    assert!(text.contains("b  land?  red fox \\u{1b}[2J"), "{text}");

    sandbox.write("ids.txt", "a\nz\n");
    for (flags, words) in [
        ("z", "no node \"z\""),
        ("--nodes-from ids.txt", "ids.txt:2"),
        ("a --by structure", "no structure vectors"),
        ("a -k 0", "at least 1"),
        ("", "required"),
    ] {
        assert!(sandbox.fails(2, &format!("similar run {flags}")).contains(words), "{flags}");
    }
}
