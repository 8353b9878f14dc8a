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

    sandbox.write("ids.txt", "\nz\n");
    for (flags, words) in [
        ("z", "no node \"z\""),
        ("--nodes-from ids.txt", "ids.txt:2"),
        ("a --by structure", "no structure vectors"),
        ("a -k 0", "at least 1"),
        ("", "required"),
        ("a --output run/embeddings.parquet", "choose another"),
        ("a --output near.xls", "must end in"),
    ] {
        assert!(sandbox.fails(2, &format!("similar run {flags}")).contains(words), "{flags}");
    }
}

#[test]
fn all_nodes_stream_to_a_table_and_an_unknown_id_stops_nothing() {
    let sandbox = Sandbox::with_graph(500);
    sandbox.ok("embed data --out run");
    assert_eq!(sandbox.result("similar run --all -k 3 --output all.parquet")["queries"], 500);
    let [queries, found] = ["query", "node"].map(|column| sandbox.strings("all.parquet", column));
    assert_eq!(found.len(), 1500);
    let first = queries.iter().position(|query| query == "P7").unwrap();
    assert_eq!(found[first..first + 3], nodes(&sandbox.result("similar run P7 -k 3")));

    sandbox.write("ids.txt", "P1\nnobody\nP2\n");
    let notes = sandbox.notes("similar run --nodes-from ids.txt -k 2 --output some.csv --quiet");
    assert!(notes.contains("ids.txt:2: the run has no node \"nobody\""), "{notes}");
    let table = sandbox.text("some.csv");
    assert!(
        table.lines().map(|line| &line[..3]).eq(["que", "P1,", "P1,", "P2,", "P2,"]),
        "{table}"
    );
}

#[test]
fn a_text_is_matched_by_its_rare_words() {
    let sandbox = Sandbox::new();
    let common = (0..50).map(|at| format!("n{at},A study of protein {at}x\n"));
    let rare = "fold,Folding of chains\nlong,Folding in a study of very many other things\n";
    sandbox.write("text.csv", "node,text\n".to_owned() + &common.collect::<String>() + rare);
    sandbox.ok("embed --text text.csv --out run");
    let rows = sandbox.result("similar run --query PROTEIN-folding-unheard -k 3");
    assert_eq!(nodes(&rows), ["fold", "long", "n0"]);
    // BM25 as Lucene has it: 2 of 52 texts have the word, and texts have 211 / 52 words.
    let expected = (1.0 + 50.5 / 2.5f64).ln() / (1.0 + 1.2 * (0.25 + 0.75 * 3.0 * 52.0 / 211.0));
    assert!((rows[0]["similarity"].as_f64().unwrap() - expected).abs() < 1e-4, "{rows}");
    assert_eq!(sandbox.result("similar run --query unheard"), json!([]));

    sandbox.write("edges.csv", "a,b\nb,c\n");
    sandbox.ok("embed --edges edges.csv --out bare");
    assert!(sandbox.fails(2, "similar bare --query protein").contains("--text"));
}
