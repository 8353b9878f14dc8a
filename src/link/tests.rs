use std::collections::{BTreeMap, BTreeSet};

use ndarray::Array2;
use proptest::prelude::*;

use super::clues::Clues;
use super::*;
use crate::budget::MIB;
use crate::engine::testing::TestDriver;
use crate::math::dense::flat;
use crate::math::random::Random;
use crate::storage::sort::Cell;

type Arcs = BTreeMap<(u32, u32), f32>;

fn arcs_of(graph: &Graph) -> Arcs {
    let mut all = Arcs::new();
    let visit = graph.visit_rows(64, |node, arcs| {
        let weighed = arcs.targets.iter().enumerate();
        all.extend(weighed.map(|(at, &target)| ((node, target), arcs.weight(at) as f32)));
        Ok(())
    });
    visit.map(|()| all).unwrap()
}

/// The edges and the non-edges.
fn listed(pairs: &Pairs) -> [BTreeSet<(u32, u32)>; 2] {
    let cells: Vec<Cell> = pairs.cells.values().unwrap();
    assert!(cells.is_sorted_by(|a, b| (a.row, a.column) < (b.row, b.column)));
    [1, 0].map(|kind| {
        cells.iter().filter(|it| it.payload == kind).map(|it| (it.row, it.column)).collect()
    })
}

/// The least node of each node's component.
fn components(nodes: usize, both_ways: &Arcs) -> Vec<u32> {
    let mut least: Vec<u32> = (0..nodes as u32).collect();
    for &(a, b) in (0..nodes).flat_map(|_| both_ways.keys()) {
        least[a as usize] = least[a as usize].min(least[b as usize]);
    }
    least
}

proptest! {
    #![proptest_config(crate::seeded_cases(40))]
    #[test]
    fn a_hold_out_takes_what_it_can_and_splits_nothing(
        arcs in prop::collection::vec((0u32..16, 1u32..16, 1u8..4), 1..150),
        share in 0.05..0.9,
    ) {
        let arcs: Vec<_> = arcs.iter().map(|&(a, step, it)| (a, (a + step) % 16, it.into())).collect();
        let mut driver = TestDriver::new(16 * MIB);
        let (graph, both_ways) = (driver.directed(18, &arcs), driver.undirected(18, &arcs));
        let held = hold_out(&mut driver, &graph, &both_ways, share, 1).unwrap();
        let (before, [edges, non_edges]) = (arcs_of(&both_ways), listed(&held.pairs));
        for (whole, rest) in [(&graph, &held.graph), (&both_ways, &held.both_ways)] {
            let mut expected = arcs_of(whole);
            expected.retain(|&(a, b), _| !edges.contains(&(a.min(b), a.max(b))));
            prop_assert_eq!(arcs_of(rest), expected);
        }
        let roots = components(18, &before);
        prop_assert_eq!(&components(18, &arcs_of(&held.both_ways)), &roots);
        let count = before.len() / 2;
        let spare = count + BTreeSet::from_iter(roots).len() - 18;
        prop_assert_eq!(edges.len(), ((count as f64 * share).round() as usize).max(1).min(spare));
        let linked: BTreeSet<_> = before.keys().map(|arc| arc.0).collect();
        let absent = linked.len() * (linked.len() - 1) / 2 - count;
        prop_assert_eq!(non_edges.len(), edges.len().min(absent));
        for &(a, b) in &non_edges {
            prop_assert!(a < b && linked.contains(&a) && linked.contains(&b));
            prop_assert!(!before.contains_key(&(a, b)));
        }
    }
}

const NODES: usize = 600;

/// Groups of 20 nodes, with most edges inside a group.
fn clustered(driver: &mut TestDriver) -> Graph {
    let mut random = Random::new(&[5]);
    let edge = |_| {
        let (a, is_inside) = (random.below(NODES), random.unit() < 0.9);
        let b = if is_inside { a / 20 * 20 + random.below(20) } else { random.below(NODES) };
        (a != b).then_some((a as u32, b as u32, 1.0))
    };
    let edges: Vec<_> = (0..2000).filter_map(edge).collect();
    driver.undirected(NODES, &edges)
}

/// Vectors that tell the groups apart, through noise.
fn embeddings(driver: &mut TestDriver) -> Embeddings {
    let mut random = Random::new(&[6]);
    let value = |(node, at): (usize, usize)| f32::from(node / 20 == at) + random.within(0.5);
    let structure = Some(driver.matrix(&Array2::from_shape_fn((NODES, 30), value)));
    Embeddings { nodes: NODES, graph: None, structure, content: None }
}

#[test]
fn held_out_edges_reach_no_training_and_the_learned_scorer_wins() {
    let mut driver = TestDriver::new(16 * MIB);
    let graph = clustered(&mut driver);
    let [hidden, _] = listed(&hold_out(&mut driver, &graph, &graph, 0.15, 3).unwrap().pairs);
    let mut sizes = Vec::new();
    let scores = evaluate(&mut driver, &graph, &graph, 0.15, 3, |driver, _, walked, both_ways| {
        for arcs in [walked, both_ways].map(arcs_of) {
            assert!(arcs.keys().all(|&(a, b)| !hidden.contains(&(a.min(b), a.max(b)))));
        }
        sizes.push(both_ways.shape.arcs / 2);
        Ok(embeddings(driver))
    })
    .unwrap();
    let rest = scores.edges - hidden.len();
    assert_eq!((scores.held_out_edges, scores.non_edges), (hidden.len(), hidden.len()));
    assert_eq!(sizes, [rest - scores.training_edges, rest]);
    let [learned, dot, overlap] = [0, 1, 2].map(|at| scores.scorers[at].roc_auc);
    assert!(dot.min(overlap) > 0.7 && learned > dot.max(overlap), "{scores:?}");
}

#[test]
fn clues_match_their_formulas_whether_or_not_the_graph_is_mapped() {
    let mut driver = TestDriver::new(16 * MIB);
    let graph = clustered(&mut driver);
    let (held, embeddings) =
        (hold_out(&mut driver, &graph, &graph, 0.15, 3).unwrap(), embeddings(&mut driver));
    let stage = || Describe::new(&held, embeddings.clone());
    let describe = |driver: &mut TestDriver| {
        driver.stage("", stage()).unwrap().read(0..held.pairs.count()).unwrap().0
    };
    let clues = describe(&mut driver);
    driver.limits.memory = crate::engine::stage::Stage::cost(&stage(), &1).memory;
    driver.limits.spread = 3;
    assert_eq!(clues, describe(&mut driver));
    let vectors = embeddings.structure.as_ref().unwrap().open().unwrap().rows(0..NODES).unwrap();
    let around = |node| BTreeSet::from_iter(held.both_ways.read_neighbours(node).unwrap());
    let cells: Vec<Cell> = held.pairs.cells.values().unwrap();
    for (pair, clues) in cells.iter().zip(bytemuck::cast_slice::<_, Clues>(flat(&clues))) {
        let common = &around(pair.row) & &around(pair.column);
        let sum: f32 = common.into_iter().map(|node| 1.0 / (around(node).len() as f32).ln()).sum();
        let product = vectors.row(pair.row as usize).dot(&vectors.row(pair.column as usize));
        assert!(
            (clues.adamic_adar.exp_m1() - sum).abs() + (clues.dot_product - product).abs() < 1e-4
        );
    }
}

#[test]
fn graphs_with_little_to_spare_get_an_untrained_scorer_or_a_refusal() {
    let mut driver = TestDriver::new(16 * MIB);
    let mut scores = |edges: Vec<(u32, u32, f32)>| {
        let graph = driver.undirected(NODES, &edges);
        evaluate(&mut driver, &graph, &graph, 0.15, 0, |driver, _, _, _| Ok(embeddings(driver)))
    };
    let path = |steps| (0..steps).map(|node| (node, (node + 1) % 40, 1.0)).collect();
    let ring = scores(path(40)).unwrap();
    assert_eq!((ring.held_out_edges, ring.training_edges), (1, 0));
    assert!(scores(path(39)).unwrap_err().to_string().starts_with("no edge can be held out"));
    let triangle = vec![(0, 1, 1.0), (1, 2, 1.0), (0, 2, 1.0)];
    assert!(scores(triangle).unwrap_err().to_string().starts_with("there are no non-edges"));
}
