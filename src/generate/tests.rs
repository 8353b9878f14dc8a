use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::model::push_word;
use super::*;

fn small() -> Synthetic {
    Synthetic { nodes: 3000, edges: 20_000, titles: true, ..Synthetic::default() }
}

fn files(folder: &Path) -> BTreeMap<String, String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let read = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
    };
    entries.map(read).collect()
}

fn written(graph: &Synthetic, threads: usize) -> BTreeMap<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    pool.install(|| graph.write(folder.path(), &Progress::default())).unwrap();
    files(folder.path())
}

proptest! {
    #![proptest_config(crate::seeded_cases(200))]
    #[test]
    fn every_density_gets_exactly_its_edges(nodes in 2usize..60, density in 0usize..=10) {
        let edges = nodes * (nodes - 1) / 2 * density / 10;
        let graph = Synthetic { nodes, edges, classes: 2, ..Synthetic::default() };
        let model = Model::new(&graph);
        let arcs = (0..nodes).flat_map(|node| model.references(node).map(move |to| (node, to)));
        let arcs: BTreeSet<_> = arcs.collect();
        prop_assert_eq!(arcs.len(), edges);
        prop_assert!((0..nodes).all(|node| model.node_at(model.row(node)) == node));
        prop_assert!(arcs.iter().all(|(newer, older)| newer > older));
    }
}

#[test]
fn citations_are_skewed_and_mostly_within_a_topic() {
    let graph = small();
    let model = Model::new(&graph);
    let mut cited = vec![0; graph.nodes];
    let mut within = 0;
    for node in 0..graph.nodes {
        for other in model.references(node) {
            cited[other] += 1;
            within += usize::from(model.topic(node) == model.topic(other));
        }
    }
    assert!((55..80).contains(&(100 * within / graph.edges)), "{within}");
    assert!(cited.into_iter().max() > Some(20 * graph.edges / graph.nodes));
}

#[test]
fn no_two_words_are_spelled_alike() {
    let spell = |word| {
        let mut text = Vec::new();
        push_word(&mut text, word);
        text
    };
    assert_eq!((0..400_000).map(spell).collect::<BTreeSet<_>>().len(), 400_000);
}

#[test]
fn the_seed_alone_decides_the_bytes() {
    let files = written(&small(), 1);
    let lines = |name: &str| files[name].lines().count() - 1;
    assert_eq!([lines("edges.csv"), lines("labels.csv"), lines("text.csv")], [20_000, 600, 3000]);
    assert!(files == written(&small(), 3));
    assert!(files["edges.csv"] != written(&Synthetic { seed: 1, ..small() }, 1)["edges.csv"]);
}

#[test]
fn only_the_same_files_may_be_in_the_way() {
    let folder = tempfile::tempdir().unwrap();
    let write = || small().write(folder.path(), &Progress::default());
    write().unwrap();
    write().unwrap();
    let labels = files(folder.path()).remove("labels.csv").unwrap();
    fs::remove_file(folder.path().join("edges.csv")).unwrap();
    for other in [labels.replace("topic", "class"), labels[..99].into(), labels + "P1,mine,1\n"] {
        fs::write(folder.path().join("labels.csv"), other).unwrap();
        let before = files(folder.path());
        assert!(write().unwrap_err().to_string().contains("labels.csv: already exists"));
        assert!(files(folder.path()) == before);
    }
}

#[test]
fn impossible_sizes_are_refused() {
    let too_dense = Synthetic { nodes: 10, edges: 46, ..small() };
    assert_eq!(
        too_dense.check().unwrap_err().to_string(),
        "`edges` can be 45 at most for 10 nodes"
    );
    assert!(Synthetic { labelled: f64::NAN, ..small() }.check().is_err());
}
