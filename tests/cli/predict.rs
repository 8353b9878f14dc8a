//! `predict`.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::ops::Range;

use flate2::read::GzDecoder;
use serde_json::json;

use crate::support::Sandbox;

/// Moves one node in every `step`, with its edges, from `old` to `new`. Returns each node's label.
pub fn withhold(sandbox: &Sandbox, step: usize) -> HashMap<String, String> {
    let labels = sandbox.text("data/labels.csv");
    let rows: Vec<Vec<_>> = labels.lines().skip(1).map(|line| line.split(',').collect()).collect();
    let withheld: HashSet<_> = rows.iter().step_by(step).map(|row| row[0]).collect();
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

pub fn labels_in(sandbox: &Sandbox, file: &str) -> HashMap<String, String> {
    sandbox.strings(file, "node").into_iter().zip(sandbox.strings(file, "label")).collect()
}

/// A table of `rows` under `header`.
pub fn csv(header: &str, rows: impl Iterator<Item = String>) -> String {
    rows.fold(format!("{header}\n"), |text, row| text + &row + "\n")
}

/// Writes 40 texts of two topics, with their labels.
pub fn write_topics(sandbox: &Sandbox) {
    let topic = |node: usize| ["graph walk embedding", "cell protein gene"][node % 2];
    sandbox.write("text.csv", csv("node,text", (0..40).map(|at| format!("p{at},{}", topic(at)))));
    sandbox.write(
        "labels.csv",
        csv("node,label", (0..40).map(|at| format!("p{at},=topic{}", at % 2))),
    );
}

#[test]
fn new_nodes_are_labelled_from_content_links_or_both_and_the_run_stays_as_it_was() {
    let sandbox = Sandbox::with_graph(1500);
    let truth = withhold(&sandbox, 5);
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
    let features = "--features data/features.csv";
    let text = "--text data/text.csv";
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
    write_topics(&sandbox);
    sandbox.write(
        "data_1.csv",
        "node,text\nq,graph walk embedding graph walk embedding graph walk\np1,cell\n",
    );
    sandbox.write("data_2.csv", "node,text\nq,protein\np1,graph walk unheard\n");
    sandbox.ok("run --text text.csv --labels labels.csv --out run");
    for months in ["--text data_1.csv --text data_2.csv", "--text data_*.csv"] {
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
    let old = sandbox.vectors("run/embeddings.parquet");
    let again = sandbox.vectors("again.parquet");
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
    withhold(&sandbox, 5);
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

#[test]
fn works_keep_their_citations_of_the_run_and_only_they_are_listed() {
    let sandbox = Sandbox::new();
    let work = |number: usize, cited: &[usize]| {
        let url = |number: &usize| format!("https://openalex.org/W{number}");
        let topic = json!({"field": {"display_name": format!("field {}", number % 2)}});
        let cited = Vec::from_iter(cited.iter().map(url));
        json!({"id": url(&number), "title": "a paper", "referenced_works": cited, "primary_topic": topic})
            .to_string()
            + "\n"
    };
    let old = (0..200).map(|at| work(at, &[2, 6, 14].map(|step| (at + step) % 200)));
    let new = (1000..1020).map(|at| work(at, &[at - 1000, at - 990, at - 900, at + 5000]));
    sandbox.write("old/works.jsonl", String::from_iter(old));
    sandbox.write("new/works.jsonl", String::from_iter(new));
    for flag in ["", "--keep-cited"] {
        sandbox.ok(&format!("run old --label-column field {flag} --out run"));
        let result = sandbox.result("predict run new --output new.parquet");
        let expected = (1000..1020).map(|at| (format!("W{at}"), format!("field {}", at % 2)));
        assert_eq!(labels_in(&sandbox, "new.parquet"), expected.collect());
        assert_eq!(result["scores"]["accuracy"], 1.0);
    }
}

#[test]
fn an_id_that_is_only_cited_is_not_listed() {
    let sandbox = Sandbox::new();
    write_topics(&sandbox);
    sandbox
        .write("edges.csv", csv("source,target", (2..40).map(|at| format!("p{at},p{}", at - 2))));
    sandbox.ok("run --edges edges.csv --text text.csv --labels labels.csv --out run");
    sandbox.write("new/edges.csv", "source,target\nq,p1\nq,elsewhere\ntextless,p2\n");
    sandbox.write("new/text.csv", "node,text\nq,cell\nblank,\n");
    sandbox.ok("predict run new --output new.parquet");
    assert_eq!(sandbox.strings("new.parquet", "node"), ["blank", "q", "textless"]);
}

#[test]
fn dense_features_of_another_width_or_with_other_names_are_refused() {
    let sandbox = Sandbox::new();
    write_topics(&sandbox);
    let table = |prefix: &str, names: &[&str]| {
        let value = |node: usize, column: usize| ((node * 7 + column * 3) % 11) as f32 / 4.0 - 1.1;
        let row =
            |node| (0..names.len()).map(|at| format!(",{}", value(node, at))).collect::<String>();
        csv(
            &format!("node,{}", names.join(",")),
            (0..40).map(|at| format!("{prefix}{at}{}", row(at))),
        )
    };
    sandbox.write("features.csv", table("p", &["x0", "x1", "x2", "x3"]));
    sandbox.ok("run --features features.csv --labels labels.csv --classifier logistic --out run");
    let command = "predict run --features new.csv --output out.csv";
    for names in
        [&["x0", "x1", "x2"][..], &["x0", "x1", "x2", "x3", "x4"], &["x0", "x1", "x2", "y"]]
    {
        sandbox.write("new.csv", table("q", names));
        let message = sandbox.fails(2, command);
        let given = format!("{} features", names.len());
        assert!(
            message.contains(&given) && message.contains("the run has 4 features"),
            "{message}"
        );
    }
    sandbox.write("new.csv", table("q", &["x3", "x2", "x1", "x0", "age"]));
    assert_eq!(sandbox.result(command)["nodes"], 40);
}

#[test]
fn a_batch_is_read_as_the_run_read_its_files() {
    let sandbox = Sandbox::new();
    write_topics(&sandbox);
    sandbox.write("text.csv", sandbox.text("text.csv").replacen("text", "summary", 1));
    sandbox.ok("run --text text.csv --text-column summary --labels labels.csv --out run");
    sandbox.write("new.csv", "node,title,summary\nq,graph walk embedding graph walk,protein\n");
    let label = |flags: &str| {
        let said = sandbox.ok(&format!("predict run --text new.csv {flags} --output new.parquet"));
        assert!(String::from_utf8(said.stdout).unwrap().contains("read new.csv: "));
        sandbox.strings("new.parquet", "label").concat()
    };
    assert_eq!([label(""), label("--text-column title")], ["=topic1", "=topic0"]);
}

#[test]
fn labels_are_scored_and_change_no_prediction() {
    let sandbox = Sandbox::with_graph(500);
    let truth = withhold(&sandbox, 5);
    sandbox.ok("run old --out run");
    let batch = "predict run --edges new/edges.csv --features new/features.csv";
    assert!(sandbox.result(&format!("{batch} --output blind.parquet"))["scores"].is_null());
    let result = sandbox.result(&format!("{batch} --labels data/labels.csv --output new.parquet"));
    assert_eq!(sandbox.table("new.parquet"), sandbox.table("blind.parquet"));
    let predicted = labels_in(&sandbox, "new.parquet");
    let right = predicted.iter().filter(|(node, label)| truth[*node] == **label).count();
    assert_eq!(result["scores"]["nodes"], 100);
    assert_eq!(result["scores"]["accuracy"], right as f64 / 100.0);
}

#[test]
fn the_output_has_the_format_of_its_name_and_the_likeliest_classes() {
    let sandbox = Sandbox::with_graph(300);
    withhold(&sandbox, 5);
    sandbox.ok("run old --classifier logistic --out run");
    for name in ["best.csv", "top.csv.gz --top 4"] {
        sandbox.ok(&format!("predict run new --output {name}"));
    }
    let top = io::read_to_string(GzDecoder::new(File::open(sandbox.path("top.csv.gz")).unwrap()));
    let top = top.unwrap();
    let rows = Vec::from_iter(top.lines().skip(1));
    assert!(rows.iter().step_by(4).copied().eq(sandbox.text("best.csv").lines().skip(1)));
    for node in rows.chunks(4) {
        let probability = |row: &&str| row.rsplit_once(',').unwrap().1.parse::<f32>().unwrap();
        let probabilities = Vec::from_iter(node.iter().map(probability));
        assert!(probabilities.is_sorted_by(|a, b| a >= b));
        assert!((probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-3);
    }
    assert!(sandbox.fails(2, "predict run new --output x.xlsx").contains(".parquet"));
    assert!(sandbox.fails(2, "predict run new --output x.csv --top 0").contains("--top"));
}

#[test]
fn many_nodes_with_many_labels_are_streamed_inside_the_budget() {
    let sandbox = Sandbox::new();
    let cells = |prefix: &'static str, nodes: usize| {
        let cell = move |at: usize| format!("{prefix}{},f{},1", at / 12, (at / 12 + at % 12) % 200);
        csv("node,feature,value", (0..12 * nodes).map(cell))
    };
    sandbox.write("features.csv", cells("p", 200));
    let labels = (0..200 * 12).map(|at| format!("p{},c{}", at / 12, at % 12 + at / 1200));
    sandbox.write("labels.csv", csv("node,label", labels));
    sandbox.write("new.csv", cells("q", 10_000));
    sandbox.ok("run --features features.csv --labels labels.csv --out run");
    let peak = sandbox.peak("predict run --features new.csv --memory 64MiB --output new.parquet");
    assert!(peak < 64 << 20, "{peak}");
    assert!(sandbox.table("new.parquet").num_rows() >= 110_000);
}

#[test]
fn new_edges_in_a_dense_graph_are_streamed_inside_the_budget() {
    const NODES: usize = 3000;
    let sandbox = Sandbox::new();
    let edges = |steps: Range<usize>| {
        let of =
            move |node| steps.clone().map(move |step| format!("{node},{}", (node + step) % NODES));
        csv("source,target", (0..NODES).flat_map(of))
    };
    sandbox.write("edges.csv", edges(1..400));
    sandbox.write("new.csv", edges(399..401));
    sandbox.write(
        "labels.csv",
        csv("node,label", (0..NODES).map(|at| format!("{at},c{}", at / 1500))),
    );
    sandbox.ok("run --edges edges.csv --labels labels.csv --num-walks 1 --dimensions 16 --out run");
    let peak = sandbox.peak("predict run --edges new.csv --memory 64MiB --output new.parquet");
    assert!(peak < 64 << 20, "{peak}");
    assert_eq!(sandbox.table("new.parquet").num_rows(), NODES);
}
