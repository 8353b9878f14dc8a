//! What the default classifier makes of its inputs, whatever else the graph holds.

use serde_json::Value;

use crate::support::Sandbox;

fn table(header: &str, nodes: usize, row: impl Fn(usize) -> String) -> String {
    (0..nodes).fold(format!("{header}\n"), |text, node| text + &row(node) + "\n")
}

fn test_score(result: &Value) -> f64 {
    result["metrics"]["scores"]["test"]["micro_f1"].as_f64().unwrap()
}

/// A number below `end` that has nothing to do with those of other nodes or purposes.
fn draw(node: usize, purpose: usize, end: usize) -> usize {
    let hash = blake3::hash(format!("{node} {purpose}").as_bytes());
    usize::from_le_bytes(hash.as_bytes()[..8].try_into().unwrap()) % end
}

/// Twelve words, of which about a third belong to the node's class, its number modulo 3.
fn title(node: usize) -> String {
    let word = |place| match draw(node, place, 3) {
        0 => format!("topic{}term{}", node % 3, draw(node, place + 100, 30)),
        _ => format!("common{}", draw(node, place + 100, 200)),
    };
    Vec::from_iter((0..12).map(word)).join(" ")
}

#[test]
fn unconnected_nodes_and_more_classes_cost_no_accuracy() {
    let sandbox = Sandbox::new();
    sandbox.ok(
        "generate --nodes 4000 --edges 12000 --classes 12 --features 300 --labelled 1 --out data",
    );
    let labels = sandbox.text("data/labels.csv");
    let ids = Vec::from_iter(labels.lines().skip(1).map(|line| line.split(',').next().unwrap()));
    let part = |node: usize| format!("{},{}", ids[node], ["train", "test"][draw(node, 0, 2)]);
    sandbox.write("split.csv", table("node,split", ids.len(), part));
    let job = "run --edges data/edges.csv --features data/features.csv --labels data/labels.csv \
               --split split.csv --memory 256MiB";
    let alone = test_score(&sandbox.result(&format!("{job} --out alone")));

    sandbox.write("more.adjlist", table("# no edges", 100_000, |node| format!("extra{node}")));
    sandbox.write("labels.csv", table("node,label", 650, |at| format!("extra{at},c{}", at % 130)));
    sandbox.write("parts.csv", table("node,split", 650, |node| format!("extra{node},train")));
    let more = "--edges more.adjlist --labels labels.csv --split parts.csv";
    let among = test_score(&sandbox.result(&format!("{job} {more} --out among")));
    assert!(alone > 0.6 && among > alone - 0.01, "{alone} alone, and {among} among the others");
}

#[test]
fn a_row_of_zeros_is_content() {
    let sandbox = Sandbox::new();
    sandbox.write("features.csv", table("node,is_open", 400, |at| format!("{at},{}", at % 2)));
    let class = |node: usize| format!("{node},{}", ["closed", "open"][node % 2]);
    sandbox.write("labels.csv", table("node,label", 400, class));
    for classifier in ["auto", "logistic"] {
        let job = "run --features features.csv --labels labels.csv --train-ratio 0.5 --out run";
        assert_eq!(test_score(&sandbox.result(&format!("{job} --classifier {classifier}"))), 1.0);
    }
}

#[test]
fn signed_or_large_columns_do_not_drown_the_words() {
    let sandbox = Sandbox::new();
    let word = |node: usize, place| match draw(node, place, 3) {
        0 => format!("topic{}term{}", node % 3, draw(node, place + 100, 100)),
        _ => format!("common{}", draw(node, place + 100, 2000)),
    };
    let text = |node| Vec::from_iter((0..30).map(|place| word(node, place))).join(" ");
    sandbox.write("text.csv", table("node,text", 900, |node| format!("{node},{}", text(node))));
    let noise =
        |node| format!("{node},{},{}", draw(node, 50, 99) as f64 - 49.5, draw(node, 51, 9999));
    sandbox.write("noise.csv", table("node,shift,citations", 900, noise));
    sandbox.write("ids.txt", Vec::from_iter((0..900).map(|node| node.to_string())).join("\n"));
    sandbox.ok("embed --text text.csv --features noise.csv --out run");
    let nearest = sandbox.result("similar run --nodes-from ids.txt -k 1");
    let class = |id: &Value| id.as_str().unwrap().parse::<usize>().unwrap() % 3;
    let pairs = nearest.as_array().unwrap().iter();
    let alike = pairs.filter(|pair| class(&pair["query"]) == class(&pair["node"])).count();
    assert!(alike > 810, "{alike} of 900 nearest nodes have the same class");
}

#[test]
fn more_memory_redoes_the_features_that_were_hashed_to_fit() {
    let sandbox = Sandbox::new();
    let words = |node| Vec::from_iter((0..60).map(|at| format!("w{}", draw(node, at, 60_000))));
    sandbox
        .write("text.csv", table("node,text", 4000, |at| format!("{at},{}", words(at).join(" "))));
    let hashed = |memory: &str, out: &str| {
        let result =
            sandbox.result(&format!("embed --text text.csv --memory {memory} --out {out}"));
        result["metrics"]["content"]["hashed_columns"].as_u64().unwrap()
    };
    assert!(hashed("64MiB", "run") > 0);
    assert_eq!([hashed("2GiB", "run"), hashed("2GiB", "fresh")], [0, 0]);
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("fresh"));
}

#[test]
fn the_estimate_from_a_few_labels_is_printed_with_an_interval_that_holds_the_test_score() {
    let sandbox = Sandbox::new();
    sandbox.write("text.csv", table("node,text", 900, |node| format!("{node},{}", title(node))));
    sandbox.write("labels.csv", table("node,label", 900, |node| format!("{node},c{}", node % 3)));
    let part = |node| format!("{node},{}", if node < 15 { "train" } else { "test" });
    sandbox.write("split.csv", table("node,split", 900, part));
    let job = "run --text text.csv --labels labels.csv --split split.csv --out run";
    let result = sandbox.result(job);
    let interval = &result["metrics"]["scores"]["out_of_fold"]["interval"];
    let [low, high] = [0, 1].map(|end| interval[end].as_f64().unwrap());
    assert!((low..=high).contains(&test_score(&result)) && test_score(&result) > 0.8, "{result}");
    let printed = String::from_utf8(sandbox.ok(job).stdout).unwrap();
    assert!(printed.contains(&format!("({:.1} to {:.1})", 100.0 * low, 100.0 * high)), "{printed}");
}
