use ndarray::{Array1, Array2, s};

use super::*;
use crate::budget::MIB;
use crate::content::Embedded;
use crate::engine::testing::TestDriver;
use crate::learn::testing::on_threads;
use crate::math::random::Random;
use crate::progress::Progress;

const NODES: usize = 900;

/// Random vectors, where node 1 has none and the structure ends before the last nodes.
fn embeddings(driver: &mut TestDriver) -> (Embeddings, [Array2<f32>; 2]) {
    let mut random = Random::new(&[1]);
    let mut parts = [(9, 5.0), (20, 0.1)].map(|(width, limit)| {
        Array2::from_shape_fn((NODES, width), |(node, _)| {
            random.within(limit) * f32::from(node != 1)
        })
    });
    parts[0].slice_mut(s![800.., ..]).fill(0.0);
    let content = Embedded {
        sentences: None,
        vectors: driver.matrix(&parts[1]),
        features: <_>::default(),
        weighting: <_>::default(),
        columns: 0,
        encoder: <_>::default(),
        summary: <_>::default(),
    };
    let star: Vec<_> = (2..600).map(|leaf| (0, leaf, 1.0)).collect();
    let embeddings = Embeddings {
        nodes: NODES,
        graph: Some(driver.undirected(800, &star)),
        structure: Some(driver.matrix(&parts[0].slice(s![..800, ..]).to_owned())),
        content: Some(content),
    };
    (embeddings, parts)
}

fn all_matches(finder: &Finder, queries: &[u32]) -> Vec<Vec<Match>> {
    let mut all = Vec::new();
    let take = |batch: &[u32], matches| {
        assert_eq!(batch, &queries[all.len()..][..batch.len()]);
        Extend::extend(&mut all, matches);
        Ok(())
    };
    finder.batches(queries, take).unwrap();
    all
}

fn search(
    embeddings: &Embeddings,
    queries: &[u32],
    search: Search,
    working: usize,
) -> Vec<Vec<Match>> {
    let space = Space::open(&search.by.matrices(embeddings).unwrap(), embeddings.nodes).unwrap();
    let linked = embeddings.graph.as_ref().filter(|_| search.unlinked);
    let progress = Progress::default();
    all_matches(&Finder::new(&space, search.k, linked, working, &progress).unwrap(), queries)
}

fn brute_force(parts: &[Array2<f32>], query: usize) -> Vec<(f64, u32)> {
    let unit = |vector: Array1<f64>| &vector / vector.dot(&vector).sqrt().max(1e-99);
    let vector =
        |node| unit(parts.iter().flat_map(|part| unit(part.row(node).mapv(f64::from))).collect());
    let others = (0..NODES).filter(|&node| node != query);
    let mut all: Vec<_> =
        others.map(|node| (vector(node).dot(&vector(query)), node as u32)).collect();
    all.retain(|&(cosine, _)| cosine != 0.0);
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all
}

#[test]
fn answers_are_those_of_brute_force_in_any_batches() {
    let mut driver = TestDriver::new(MIB);
    let (embeddings, parts) = embeddings(&mut driver);
    let queries: Vec<u32> = (0..NODES as u32).collect();
    for (by, used) in [(By::Structure, 0..1), (By::Content, 1..2), (By::Both, 0..2)] {
        let asked = Search { by, k: 7, ..Search::default() };
        let batches =
            [MIB + 800, 9 * MIB].map(|working| search(&embeddings, &queries, asked, working));
        for query in [0, 1, 300, 899] {
            let expected = brute_force(&parts[used.clone()], query);
            for found in batches.iter().map(|answers| &answers[query]) {
                assert_eq!(found.len(), expected.len().min(7));
                for (found, &(cosine, node)) in found.iter().zip(&expected) {
                    assert_eq!(found.node, node);
                    assert!((f64::from(found.score) - cosine).abs() < 1e-5);
                }
            }
        }
    }
}

#[test]
fn unlinked_leaves_out_just_the_neighbours() {
    let mut driver = TestDriver::new(MIB);
    let (embeddings, parts) = embeddings(&mut driver);
    let asked = Search { k: usize::MAX, unlinked: true, ..Search::default() };
    let found = search(&embeddings, &[0, 850], asked, 2 * MIB);
    let expected = brute_force(&parts, 0).into_iter().map(|(_, node)| node);
    assert!(found[0].iter().map(|found| found.node).eq(expected.filter(|&node| node >= 600)));
    assert_eq!(found[1].len(), NODES - 2);
}

#[test]
fn ties_go_to_the_earlier_node_on_any_threads() {
    let mut driver = TestDriver::new(MIB);
    let structure = Some(driver.matrix(&Array2::ones((30_000, 4))));
    let embeddings = Embeddings { nodes: 30_000, graph: None, structure, content: None };
    let found =
        on_threads(4, || search(&embeddings, &[2], Search { k: 3, ..<_>::default() }, 2 * MIB));
    assert!(found[0].iter().map(|found| found.node).eq([0, 1, 3]));
    assert!(By::Content.matrices(&embeddings).unwrap_err().is_bad_input());
}

#[test]
fn an_index_has_the_recall_that_it_states_on_any_threads() {
    const COUNT: usize = 8000;
    let mut driver = TestDriver::new(MIB);
    let mut random = Random::new(&[2]);
    let vectors = driver.matrix(&Array2::from_shape_simple_fn((COUNT, 10), || random.within(1.0)));
    let space = Space::open(&[&vectors], COUNT).unwrap();
    let queries = Vec::from_iter(0..COUNT as u32);
    let progress = Progress::default();
    let finder = || Finder::new(&space, 10, None, 10 * MIB, &progress).unwrap();
    let exact = all_matches(&finder(), &queries);
    let scratch = driver.fresh_path();
    let indexed = |threads| {
        on_threads(threads, || {
            let mut finder = finder();
            let stated = finder.build_index(&queries, 0.9, &scratch).unwrap();
            (stated, all_matches(&finder, &queries))
        })
    };
    let (stated, found) = indexed(1);
    let hits = exact.iter().zip(&found).map(|(exact, found)| {
        exact.iter().filter(|exact| found.iter().any(|found| found.node == exact.node)).count()
    });
    let recall = hits.sum::<usize>() as f64 / (10 * COUNT) as f64;
    assert!((0.88..0.97).contains(&recall) && (recall - stated).abs() < 0.02, "{recall} {stated}");
    assert_eq!(found, indexed(3).1);
}
