//! `explain`.

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;

use crate::predict::csv;
use crate::support::Sandbox;

const NODES: usize = 600;

/// Ten distinct words: two of the node's class, one of another, and seven that say nothing.
fn words(node: usize) -> Vec<String> {
    let pick = |salt: u8, among: usize| {
        blake3::hash(&[&node.to_le_bytes()[..], &[salt]].concat()).as_bytes()[0] as usize % among
    };
    let topical = [node % 3, node % 3, pick(0, 3)].into_iter().zip(1..);
    let topical = topical.map(|(class, slot)| format!("topic{class}x{slot}x{}", pick(slot, 4)));
    (4..11).map(|slot| format!("plain{slot}x{}", pick(slot, 6))).chain(topical).collect()
}

#[test]
fn removing_the_first_word_lowers_the_prediction_more_than_removing_another() {
    let sandbox = Sandbox::new();
    let text = |node: usize| format!("p{node},{}", words(node).join(" "));
    sandbox.write("data/text.csv", csv("node,text", (0..NODES).map(text)));
    let label =
        |node: usize| format!("p{node},c{}", (node + usize::from(node.is_multiple_of(7))) % 3);
    sandbox.write("data/labels.csv", csv("node,label", (10..NODES).map(label)));
    let edges = (0..NODES)
        .flat_map(|node| [3, 31].map(|step| format!("p{node},p{}", (node + step) % NODES)));
    sandbox.write("data/edges.csv", csv("source,target", edges));
    sandbox.ok("run data --out run");

    // How far the probability of the node's class falls when `predict` gets its text without `word`.
    let drop = |node: usize, word: &str, class: &serde_json::Value| {
        let rest = Vec::from_iter(words(node).into_iter().filter(|other| other != word));
        sandbox.write("new.csv", format!("node,text\np{node},{}\n", rest.join(" ")));
        sandbox.ok("predict run --text new.csv --top 3 --output new.parquet");
        let row =
            sandbox.strings("new.parquet", "label").iter().position(|it| class["label"] == **it);
        let now = sandbox.table("new.parquet")["probability"]
            .as_primitive::<Float32Type>()
            .value(row.unwrap());
        class["probability"].as_f64().unwrap() - f64::from(now)
    };
    let mut first = 0.0;
    let mut other = 0.0;
    for node in 0..6 {
        let explained = sandbox.result(&format!("explain run p{node}"));
        let word = explained["terms"][0]["term"].as_str().unwrap();
        first += drop(node, word, &explained["classes"][0]);
        other += drop(node, &words(node)[(7 * node + 1) % 10], &explained["classes"][0]);
    }
    assert!(first > 0.05 && first > 2.0 * other, "{first} against {other}");

    let explained = sandbox.result("explain run p100");
    assert_eq!(explained["given_labels"][0], "c1");
    assert_eq!(explained["degree"], 4);
    let neighbours = explained["neighbours"].as_array().unwrap().iter();
    let mut neighbours = Vec::from_iter(neighbours.map(|it| it["node"].as_str().unwrap()));
    neighbours.sort_unstable();
    assert_eq!(neighbours, ["p103", "p131", "p69", "p97"]);
    assert_eq!(explained["sources"][0]["source"], "content");
    assert_eq!(explained["sources"][0]["alone"]["label"], "c1");
    assert!(sandbox.fails(2, "explain run nobody").contains("\"nobody\""));
}
