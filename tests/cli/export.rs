//! `djcane export`. python/tests loads the same formats with gensim, NumPy and pandas.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::Sandbox;

#[test]
fn exports_hold_what_the_run_published() {
    let sandbox = Sandbox::with_graph(400);
    sandbox.ok("run data --classifier logistic --out run");
    let export = |format: &str| {
        sandbox.ok(&format!("export run --format {format} --output out.csv --threads 3"));
        sandbox.text("out.csv")
    };
    let vector = |line: &str| {
        let (id, values) = line.split_once(' ').unwrap();
        (id.to_owned(), values.split(' ').map(|value| value.parse().unwrap()).collect())
    };
    let vectors: BTreeMap<String, Vec<f32>> =
        export("word2vec").lines().skip(1).map(vector).collect();
    assert!(vectors == sandbox.vectors("run/embeddings.parquet"));

    let predictions = export("predictions");
    let labels = predictions.lines().skip(1).map(|line| line.split(',').nth(1).unwrap());
    assert!(labels.eq(sandbox.strings("run/predictions.parquet", "label")));

    let top = export("predictions --top 3");
    assert!(top.lines().skip(1).step_by(3).eq(predictions.lines().skip(1)));

    let edges = sandbox.text("data/edges.csv");
    let walks = export("walks");
    let edges = edges.lines().filter_map(|edge| edge.split_once(','));
    let arcs: BTreeSet<_> = edges.flat_map(|(a, b)| [(a, b), (b, a)]).collect();
    assert_eq!(walks.lines().count() % 400, 0);
    for walk in walks.lines().map(|walk| walk.split(' ')) {
        assert!(walk.clone().zip(walk.skip(1)).all(|step| arcs.contains(&step)));
    }
}

#[test]
fn a_refused_export_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("edges.csv", "source,target\nAda Lovelace,b\nb,c\n");
    sandbox.ok("embed --edges edges.csv --out run");
    sandbox.write("kept.txt", "mine");
    let names = sandbox.names(".");
    let hashes = sandbox.hashes("run");
    for (flags, words) in [
        ("word2vec --output kept.txt", "\"Ada Lovelace\""),
        ("walks --output kept.txt", "\"Ada Lovelace\""),
        ("predictions --output new.csv", "no predictions"),
        ("csv --output run/embeddings.parquet", "a file of a run"),
        ("csv --output run", "not a plain file"),
    ] {
        assert!(
            sandbox.fails(2, &format!("export run --format {flags}")).contains(words),
            "{flags}"
        );
    }
    assert_eq!((sandbox.names("."), sandbox.hashes("run")), (names, hashes));
    assert_eq!(sandbox.text("kept.txt"), "mine");
}
