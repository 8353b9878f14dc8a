//! `predict`.

use std::collections::{HashMap, HashSet};

use crate::support::Sandbox;

/// Moves every fifth node, with its edges, from `old` to `new`. Returns each node's label.
fn withhold(sandbox: &Sandbox) -> HashMap<String, String> {
    let labels = sandbox.text("data/labels.csv");
    let rows: Vec<Vec<_>> = labels.lines().skip(1).map(|line| line.split(',').collect()).collect();
    let withheld: HashSet<_> = rows.iter().step_by(5).map(|row| row[0]).collect();
    for (table, ids) in [("edges", 2), ("features", 1), ("labels", 1)] {
        let text = sandbox.text(&format!("data/{table}.csv"));
        let (header, body) = text.split_once('\n').unwrap();
        let (new, old): (Vec<_>, Vec<_>) = body
            .lines()
            .partition(|line| line.split(',').take(ids).any(|id| withheld.contains(id)));
        sandbox.write(&format!("old/{table}.csv"), format!("{header}\n{}\n", old.join("\n")));
        sandbox.write(&format!("new/{table}.csv"), format!("{header}\n{}\n", new.join("\n")));
    }
    rows.iter().map(|row| (row[0].into(), row[1].into())).collect()
}

fn labels_in(sandbox: &Sandbox, file: &str) -> HashMap<String, String> {
    sandbox.strings(file, "node").into_iter().zip(sandbox.strings(file, "label")).collect()
}

#[test]
fn new_nodes_are_labelled_from_content_links_or_both_and_the_run_stays_as_it_was() {
    let sandbox = Sandbox::with_graph(1500);
    let truth = withhold(&sandbox);
    for classifier in ["auto", "svm"] {
        sandbox.ok(&format!("run old --classifier {classifier} --out run"));
        let before = (sandbox.hashes("run"), sandbox.text("run/djcane-state/run.json"));
        for (inputs, least) in
            [("new", 0.85), ("--features new/features.csv", 0.6), ("--edges new/edges.csv", 0.6)]
        {
            sandbox.ok(&format!("predict run {inputs} --output new.parquet"));
            let predicted = labels_in(&sandbox, "new.parquet");
            let right = predicted.iter().filter(|(node, label)| truth[*node] == **label).count();
            assert!(
                predicted.len() >= 290 && right as f64 > least * predicted.len() as f64,
                "{classifier} {inputs}: {right}"
            );
        }
        assert_eq!((sandbox.hashes("run"), sandbox.text("run/djcane-state/run.json")), before);
    }
}

#[test]
fn a_folder_gives_the_kinds_of_content_that_the_run_read() {
    let sandbox = Sandbox::with_graph(300);
    let titles = sandbox.text("data/labels.csv").replacen("label", "text", 1);
    sandbox.write("data/text.csv", titles);
    let (features, text) = ("--features data/features.csv", "--text data/text.csv");
    for content in [features, text, &format!("{features} {text}")] {
        sandbox.ok(&format!("run {content} --labels data/labels.csv --out run"));
        sandbox.ok(&format!("predict run {content} --edges data/edges.csv --output flags.csv"));
        sandbox.ok("predict run data --output folder.csv");
        assert_eq!(sandbox.text("folder.csv"), sandbox.text("flags.csv"));
    }
}

#[test]
fn the_newest_record_of_an_id_counts() {
    let sandbox = Sandbox::new();
    let topic = |node: usize| ["graph walk embedding", "cell protein gene"][node % 2];
    sandbox.write(
        "text.csv",
        "node,text\n".to_owned()
            + &(0..40).map(|node| format!("p{node},{}\n", topic(node))).collect::<String>(),
    );
    sandbox.write(
        "labels.csv",
        "node,label\n".to_owned()
            + &(0..40).map(|node| format!("p{node},=topic{}\n", node % 2)).collect::<String>(),
    );
    sandbox.write("month-1.csv", "node,text\nq,graph walk embedding graph walk\np1,cell\n");
    sandbox.write("month-2.csv", "node,text\nq,protein\np1,graph walk unheard\n");
    sandbox.ok("run --text text.csv --labels labels.csv --out run");
    for months in ["--text month-1.csv --text month-2.csv", "--text month-*.csv"] {
        assert_eq!(
            sandbox.result(&format!("predict run {months} --output new.csv"))["known_nodes"],
            1
        );
        let rows: Vec<_> = sandbox
            .text("new.csv")
            .lines()
            .map(|line| line.rsplit_once(',').unwrap().0.to_owned())
            .collect();
        assert_eq!(rows, ["node,label", "p1,'=topic0", "q,'=topic1"]);
    }
}

#[test]
fn a_known_node_with_its_old_content_keeps_its_vector() {
    let sandbox = Sandbox::with_graph(300);
    sandbox.ok("embed data --out run");
    sandbox.ok("predict run --features data/features.csv --output again.parquet");
    let (old, again) =
        (sandbox.vectors("run/embeddings.parquet"), sandbox.vectors("again.parquet"));
    assert!(old.keys().eq(again.keys()));
    assert!(
        old.values()
            .flatten()
            .zip(again.values().flatten())
            .all(|(old, new)| (old - new).abs() < 1e-4)
    );
}

#[test]
fn a_model_never_meets_other_vectors() {
    let sandbox = Sandbox::with_graph(300);
    withhold(&sandbox);
    let has_labels = || {
        sandbox.ok("predict run new --output new.parquet");
        sandbox.table("new.parquet").column_by_name("label").is_some()
    };
    sandbox.ok("run old --out run");
    sandbox.ok("embed old --out run");
    assert!(has_labels() && sandbox.path("run/predictions.parquet").exists());
    sandbox.ok("embed old --seed 1 --out run");
    assert!(!has_labels() && !sandbox.path("run/predictions.parquet").exists());
}

#[test]
fn unusable_requests_are_refused() {
    let sandbox = Sandbox::with_graph(300);
    sandbox.ok("run data --out run");
    sandbox.write("other.csv", "node,feature,value\nnew,colour,1\n");
    assert!(sandbox.fails(2, "predict run --features other.csv --output x.csv").contains("colour"));
    assert!(sandbox.fails(2, "predict run --output x.csv").contains("nothing to predict"));
    assert!(sandbox.fails(2, "predict data data --output x.csv").contains("no run"));
    for output in ["run/predictions.parquet", "data/edges.csv"] {
        assert!(
            sandbox.fails(2, &format!("predict run data --output {output}")).contains("--output")
        );
    }
}
