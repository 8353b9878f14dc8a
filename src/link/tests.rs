use std::collections::{BTreeMap, BTreeSet};

use ndarray::Array2;
use proptest::prelude::*;

use super::features::{Describer, PairFeatures};
use super::hold_out::Pairs;
use super::paths::Paths;
use super::query::Query;
use super::*;
use crate::budget::MIB;
use crate::data::csr::Graph;
use crate::engine::testing::TestDriver;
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

fn citations(driver: &mut TestDriver, nodes: usize, arcs: &[(u32, u32, f32)]) -> Citations {
    Citations { both_ways: driver.undirected(nodes, arcs), arcs: driver.directed(nodes, arcs) }
}

fn hold_out(
    driver: &mut TestDriver,
    graph: &Citations,
    protocol: LinkProtocol,
    seed: u64,
) -> HeldOut {
    driver.stage("", HoldOut::new(graph, protocol, usize::MAX, seed)).unwrap()
}

fn uniform(hold_out: f64) -> LinkProtocol {
    LinkProtocol { hold_out, non_edges: NonEdges::Uniform }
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
        let graph = citations(&mut driver, 18, &arcs);
        let held = hold_out(&mut driver, &graph, uniform(share), 1);
        let before = arcs_of(&graph.both_ways);
        let [edges, non_edges] = listed(&held.pairs);
        for (whole, rest) in [(&graph.arcs, &held.rest.arcs), (&graph.both_ways, &held.rest.both_ways)] {
            let mut expected = arcs_of(whole);
            expected.retain(|&(a, b), _| !edges.contains(&(a.min(b), a.max(b))));
            prop_assert_eq!(arcs_of(rest), expected);
        }
        let roots = components(18, &before);
        prop_assert_eq!(&components(18, &arcs_of(&held.rest.both_ways)), &roots);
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
        let ends: BTreeSet<_> = edges.iter().flat_map(|&(a, b)| [a, b]).collect();
        let [same_edges, swapped] = listed(&hold_out(&mut driver, &graph, share.into(), 1).pairs);
        prop_assert!(swapped.len() <= edges.len() && same_edges == edges);
        for &(a, b) in &swapped {
            prop_assert!(a < b && ends.contains(&a) && ends.contains(&b) && !before.contains_key(&(a, b)));
        }
    }
}

const NODES: usize = 600;

/// Groups of 20 nodes, with most edges inside a group.
fn clustered_arcs() -> Vec<(u32, u32, f32)> {
    let mut random = Random::new(&[5]);
    let edge = |_| {
        let a = random.below(NODES);
        let b =
            if random.unit() < 0.9 { a / 20 * 20 + random.below(20) } else { random.below(NODES) };
        (a != b).then_some((a as u32, b as u32, 1.0))
    };
    (0..2000).filter_map(edge).collect()
}

/// Vectors that tell the groups apart, through noise.
fn embeddings(driver: &mut TestDriver) -> Embeddings {
    let mut random = Random::new(&[6]);
    let value = |(node, at): (usize, usize)| f32::from(node / 20 == at) + random.within(0.5);
    let structure = Some(driver.matrix(&Array2::from_shape_fn((NODES, 30), value)));
    Embeddings { nodes: NODES, graph: None, structure, content: None }
}

fn inputs(driver: &mut TestDriver, citations: Citations) -> LinkInputs {
    let structure = embeddings(driver).structure;
    LinkInputs { nodes: NODES, citations, years: None, content: structure.clone(), structure }
}

#[test]
fn held_out_edges_reach_no_training_and_the_learned_scorer_wins() {
    let mut driver = TestDriver::new(16 * MIB);
    let graph = citations(&mut driver, NODES, &clustered_arcs());
    let [hidden, _] = listed(&hold_out(&mut driver, &graph, 0.15.into(), 3).pairs);
    let mut sizes = Vec::new();
    let scores = evaluate(&mut driver, &graph, None, 0.15.into(), 3, |driver, _, rest| {
        for arcs in [&rest.arcs, &rest.both_ways].map(arcs_of) {
            assert!(arcs.keys().all(|&(a, b)| !hidden.contains(&(a.min(b), a.max(b)))));
        }
        sizes.push(rest.both_ways.shape.arcs / 2);
        Ok(embeddings(driver))
    })
    .unwrap();
    let rest = scores.edges - hidden.len();
    assert_eq!((scores.held_out_edges, scores.non_edges), (hidden.len(), hidden.len()));
    assert_eq!(sizes, [rest - scores.training_edges, rest]);
    let [learned, dot, overlap] = [0, 1, 2].map(|at| scores.scorers[at].roc_auc);
    assert!(dot.min(overlap) > 0.7 && learned > dot.max(overlap), "{scores:?}");
    // A node has about 14 unlinked nodes in its group, which hold 90% of its edges.
    assert!((0.45..0.8).contains(&scores.per_node.recall_at[1].recall), "{scores:?}");
}

#[test]
fn features_match_their_formulas_whether_or_not_the_inputs_are_in_memory() {
    let mut driver = TestDriver::new(16 * MIB);
    let graph = citations(&mut driver, NODES, &clustered_arcs());
    let HeldOut { rest, pairs } = hold_out(&mut driver, &graph, 0.15.into(), 3);
    let inputs = inputs(&mut driver, rest.clone());
    let stage = || Describe { pairs: pairs.clone(), inputs: inputs.clone() };
    let describe = |driver: &mut TestDriver| {
        driver.stage("", stage()).unwrap().read(0..pairs.count()).unwrap().0
    };
    let features = describe(&mut driver);
    driver.limits.memory = crate::engine::stage::Stage::cost(&stage(), &1).memory;
    driver.limits.spread = 3;
    assert!(
        bytemuck::cast_slice::<_, f32>(&features)
            == bytemuck::cast_slice::<_, f32>(&describe(&mut driver))
    );

    let vectors = inputs.structure.as_ref().unwrap().open().unwrap().rows(0..NODES).unwrap();
    let graph = rest.both_ways.neighbours(false).unwrap();
    let around = |node| BTreeSet::from_iter(graph.of(node).unwrap().into_owned());
    let cells: Vec<Cell> = pairs.cells.values().unwrap();
    for (pair, features) in cells.iter().zip(features) {
        let common = &around(pair.row) & &around(pair.column);
        let sum: f32 = common.into_iter().map(|node| 1.0 / (around(node).len() as f32).ln()).sum();
        let product = vectors.row(pair.row as usize).dot(&vectors.row(pair.column as usize));
        assert!(
            (features.adamic_adar.exp_m1() - sum).abs() + (features.dot_product - product).abs()
                < 1e-4
        );
    }
}

#[test]
fn a_hidden_edge_leaves_no_trace_in_the_features() {
    let mut driver = TestDriver::new(16 * MIB);
    let arcs = clustered_arcs();
    let mut open = |arcs: &[(u32, u32, f32)]| {
        let graph = citations(&mut driver, NODES, arcs);
        inputs(&mut driver, graph).open(16 * MIB).unwrap()
    };
    let features = |query: Query| -> Vec<f32> {
        let mut paths = Paths::default();
        let describer = Describer::new(&query, &mut paths).unwrap();
        let others = (0..NODES as u32).filter(|&node| query.may_cite(node));
        let all: Vec<PairFeatures> = others.map(|node| describer.features(node).unwrap()).collect();
        bytemuck::cast_slice(&all).to_vec()
    };
    let whole = open(&arcs);
    for &(node, hidden, _) in &arcs[..20] {
        let is_kept = |&(a, b, _): &(u32, u32, f32)| ![(a, b), (b, a)].contains(&(node, hidden));
        let without = open(&Vec::from_iter(arcs.iter().copied().filter(is_kept)));
        let hiding = features(Query::of_node(&whole, node, &[]).unwrap().hiding(hidden));
        assert!(
            hiding == features(Query::of_node(&without, node, &[]).unwrap()),
            "{node} {hidden}"
        );
    }
}

#[test]
fn the_sides_of_a_nearly_bipartite_graph_are_found_and_no_others() {
    let mut driver = TestDriver::new(16 * MIB);
    let mut sides = |edges: &[(u32, u32, f32)]| {
        sides::find(&driver.undirected(NODES, edges), &<_>::default()).unwrap()
    };
    assert_eq!(sides(&clustered_arcs()), None);
    for (seed, strays) in [(1, 0), (2, 10), (3, 60), (4, 150)] {
        let mut random = Random::new(&[seed]);
        let mut node = |side: usize| (2 * random.below(NODES / 2) + side) as u32;
        let edges = (0..3000).map(|edge| (node(0), node(usize::from(edge >= strays)), 1.0));
        let found = sides(&Vec::from_iter(edges.filter(|edge| edge.0 != edge.1))).unwrap();
        let agreeing = (0..NODES).filter(|&node| found[node] == (node % 2 == 0)).count();
        assert!(agreeing.min(NODES - agreeing) < 6, "{strays} strays");
    }
}

#[test]
fn graphs_with_little_to_spare_get_an_untrained_scorer_or_a_refusal() {
    let mut driver = TestDriver::new(16 * MIB);
    let mut scores = |edges: Vec<(u32, u32, f32)>| {
        let graph = citations(&mut driver, NODES, &edges);
        evaluate(&mut driver, &graph, None, uniform(0.15), 0, |driver, _, _| Ok(embeddings(driver)))
    };
    let path = |steps| (0..steps).map(|node| (node, (node + 1) % 40, 1.0)).collect();
    let ring = scores(path(40)).unwrap();
    assert_eq!((ring.held_out_edges, ring.training_edges), (1, 0));
    assert!(scores(path(39)).unwrap_err().to_string().starts_with("no edge can be held out"));
    let triangle = vec![(0, 1, 1.0), (1, 2, 1.0), (0, 2, 1.0)];
    assert!(scores(triangle).unwrap_err().to_string().starts_with("there are no non-edges"));
}
