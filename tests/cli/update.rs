//! `update`.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use serde_json::{Value, json};

use crate::predict::{csv, labels_in, withhold, write_topics};
use crate::support::Sandbox;

const UNLABELLED: &str = "--edges new/edges.csv --features new/features.csv";

fn given_labels(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let table = sandbox.table("run/predictions.parquet");
    let given = table["given_label"].as_string::<i32>().iter();
    let rows = sandbox.strings("run/predictions.parquet", "node").into_iter().zip(given);
    rows.filter_map(|(node, label)| Some((node, label?.to_owned()))).collect()
}

fn fields<const N: usize>(result: &Value, names: [&str; N]) -> Value {
    names.into_iter().map(|name| result[name].clone()).collect()
}

fn agreement(some: &HashMap<String, String>, all: &HashMap<String, String>) -> f64 {
    some.iter().filter(|(node, label)| all[*node] == **label).count() as f64 / some.len() as f64
}

#[test]
fn new_nodes_join_the_run_as_predict_saw_them_and_old_vectors_stay() {
    let sandbox = Sandbox::with_graph(1000);
    let truth = withhold(&sandbox, 5);
    sandbox.ok("run old --out run");
    let before = sandbox.vectors("run/embeddings.parquet");
    sandbox.ok(&format!("predict run {UNLABELLED} --output new.parquet"));
    let result = sandbox.result(&format!("update run {UNLABELLED}"));
    assert_eq!(fields(&result, ["nodes", "new_nodes", "refitted"]), json!([1000, 200, false]));

    let after = sandbox.vectors("run/embeddings.parquet");
    let new = sandbox.vectors("new.parquet");
    assert!(new.iter().all(|(node, vector)| after[node] == *vector));
    let had_edges = before.iter().filter(|(_, vector)| vector[0] != 0.0);
    assert!(
        had_edges.clone().count() > 700 && had_edges.clone().all(|(node, old)| after[node] == *old)
    );
    let predicted = labels_in(&sandbox, "new.parquet");
    assert_eq!(agreement(&predicted, &labels_in(&sandbox, "run/predictions.parquet")), 1.0);
    assert!(agreement(&predicted, &truth) > 0.85);
    assert_eq!(sandbox.table("run/nodes.parquet").num_rows(), 1000);

    let near = sandbox.result(&format!("similar run {} -k 30", new.keys().next().unwrap()));
    assert!(
        near.as_array().unwrap().iter().any(|row| new.contains_key(row["node"].as_str().unwrap()))
    );
    sandbox.ok("export run --format walks --output walks.txt");

    let hashes = sandbox.hashes("run");
    assert_eq!(sandbox.result(&format!("update run {UNLABELLED}"))["changed"], false);
    assert_eq!(sandbox.result("update run old")["changed"], false);
    assert!(sandbox.fails(2, "run old --out run").contains("updates"));
    assert_eq!(sandbox.hashes("run"), hashes);
}

#[test]
fn labels_are_corrected_and_a_new_class_refits_the_classifier() {
    let sandbox = Sandbox::new();
    write_topics(&sandbox);
    sandbox.ok("run --text text.csv --labels labels.csv --classifier logistic --out run");
    let changes = ["new_labels", "corrected_labels", "refitted"];
    sandbox.write("fixed.csv", "node,label\np0,=topic1\np1,=topic1\n");
    assert_eq!(
        fields(&sandbox.result("update run --labels fixed.csv"), changes),
        json!([0, 1, false])
    );
    assert_eq!(given_labels(&sandbox)["p0"], "=topic1");

    sandbox.write("new/text.csv", csv("node,text", (0..21).map(|at| format!("q{at},graph gene"))));
    sandbox.write("new/labels.csv", csv("node,label", (0..20).map(|at| format!("q{at},both"))));
    let result = sandbox.result("update run new");
    assert_eq!(fields(&result, changes), json!([20, 0, true]));
    assert_eq!(result["drift"]["needs_fresh_run"], true);
    assert_eq!(labels_in(&sandbox, "run/predictions.parquet")["q20"], "both");
    let given = given_labels(&sandbox);
    assert_eq!((given.len(), &*given["p0"], &*given["p2"]), (60, "=topic1", "=topic0"));
    assert_eq!(sandbox.result("explain run q20")["title"], "graph gene");

    sandbox.write("two.csv", "node,label\np2,a\np2,b\np4,a\np4,b\n");
    assert!(sandbox.fails(2, "update run --labels two.csv").contains("--multi-label"));
}

#[test]
fn labels_that_the_run_held_out_do_not_train_unless_a_split_says_so() {
    let sandbox = Sandbox::new();
    write_topics(&sandbox);
    sandbox.ok(
        "run --text text.csv --labels labels.csv --train-ratio 0.5 --classifier logistic --out run",
    );
    let changes = ["changed", "new_labels", "held_out_labels"];
    assert_eq!(
        fields(&sandbox.result("update run --labels labels.csv"), changes),
        json!([false, 0, 20])
    );
    sandbox.write("split.csv", csv("node,split", (0..40).map(|at| format!("p{at},train"))));
    let result = sandbox.result("update run --labels labels.csv --split split.csv");
    assert_eq!(fields(&result, changes), json!([true, 20, 0]));
    assert_eq!(given_labels(&sandbox).len(), 40);
}

#[test]
fn new_text_replaces_a_nodes_words_and_leaves_its_features() {
    let sandbox = Sandbox::new();
    write_topics(&sandbox);
    sandbox.write(
        "features.csv",
        csv("node,feature,value", (0..40).map(|at| format!("p{at},f{},1", at % 3))),
    );
    sandbox.ok("embed --text text.csv --features features.csv --out run");
    let before = sandbox.vectors("run/embeddings.parquet");
    sandbox.write("new.csv", "node,text\np6,cell protein gene\n");
    assert_eq!(sandbox.result("update run --text new.csv")["new_content"], 1);
    let mut after = sandbox.vectors("run/embeddings.parquet");
    let changed = after.insert("p6".into(), before["p6"].clone()).unwrap();
    assert!(changed.iter().zip(&before["p3"]).all(|(a, b)| (a - b).abs() < 2e-3));
    assert!(after == before);
}

#[test]
fn a_small_batch_on_a_large_run_needs_only_its_neighbourhood() {
    let sandbox = Sandbox::with_graph(30_000);
    let truth = withhold(&sandbox, 100);
    sandbox.ok(
        "run old --num-walks 1 --dimensions 16 --content-dimensions 16 --train-ratio 0.1 --out run",
    );
    let before = labels_in(&sandbox, "run/predictions.parquet");
    sandbox.ok(&format!("predict run {UNLABELLED} --output new.parquet"));
    let predicted = labels_in(&sandbox, "new.parquet");
    assert!(agreement(&predicted, &truth) > agreement(&before, &truth) - 0.04);

    let peak = sandbox.peak(&format!("update run {UNLABELLED} --memory 64MiB"));
    assert!(peak < 64 << 20, "{peak}");
    let stages = sandbox.names("run/djcane-state/stages");
    assert!(stages.iter().any(|stage| stage.starts_with("find-neighbourhood")));
    let after = labels_in(&sandbox, "run/predictions.parquet");
    assert!(after.len() == 30_000 && agreement(&predicted, &after) > 0.99);
    assert!(agreement(&before, &after) > 0.98);
}

#[test]
fn an_update_that_is_killed_leaves_a_whole_run_and_ends_with_the_same_bytes() {
    let sandbox = Sandbox::with_graph(600);
    withhold(&sandbox, 5);
    for run in ["calm", "killed"] {
        sandbox.ok(&format!("run old --classifier logistic --out {run}"));
    }
    let export = |run: &str| {
        sandbox.ok(&format!("export {run} --format predictions --output seen.csv"));
        sandbox.text("seen.csv")
    };
    let before = export("calm");
    let started = Instant::now();
    sandbox.ok("update calm new --threads 1");
    let step = started.elapsed() / 12;
    let after = export("calm");
    for round in 1..=10 {
        let mut child = sandbox.spawn("update killed new");
        std::thread::sleep(Duration::from_millis(5) + step * round);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!([&before, &after].contains(&&export("killed")));
    }
    sandbox.ok("update killed new");
    assert_eq!(sandbox.hashes("killed"), sandbox.hashes("calm"));
}
