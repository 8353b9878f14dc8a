//! Step frequencies against each walk's formula.

use std::collections::BTreeMap;

use super::attributes::AttributeGraph;
use super::*;
use crate::engine::driver::Driver;
use crate::engine::testing::TestDriver;
use crate::math::sparse::SparseRows;

type Edges = [(u32, u32, f32)];

/// Two triangles that share node 2, and a tail.
const PLAIN: &Edges =
    &[(0, 1, 1.), (1, 2, 1.), (2, 0, 1.), (2, 3, 1.), (3, 4, 1.), (4, 2, 1.), (4, 5, 1.)];
const WEIGHTED: &Edges = &[
    (0, 1, 3.),
    (1, 2, 0.5),
    (2, 0, 2.),
    (2, 3, 1.),
    (3, 4, 4.),
    (4, 2, 1.),
    (4, 5, 0.2),
    (3, 2, 1.),
];

fn walks(graph: Graph, bias: Bias) -> Walks {
    let nodes = graph.shape.nodes;
    Walks { prefix: "part".into(), graph, nodes, bias, num_walks: 3000, walk_length: 12, seed: 3 }
}

fn read(corpus: &Corpus) -> Vec<Vec<u32>> {
    let reader = corpus.open().unwrap();
    let groups: Vec<_> = (0..corpus.groups()).map(|group| reader.group(group).unwrap()).collect();
    groups.iter().flat_map(Group::walks).map(<[u32]>::to_vec).collect()
}

fn arc_weight(edges: &Edges, directed: bool, from: u32, to: u32) -> f64 {
    let joins = |edge: &&(u32, u32, f32)| {
        (edge.0, edge.1) == (from, to) || (!directed && (edge.1, edge.0) == (from, to))
    };
    edges.iter().find(joins).map_or(0.0, |edge| edge.2.into())
}

/// `state` reduces a walk so far to what its next step depends on.
fn assert_frequencies<S: Ord + std::fmt::Debug>(
    walks: &[Vec<u32>],
    state: impl Fn(&[u32]) -> S,
    weight: impl Fn(&S, u32) -> f64,
) {
    let mut seen: BTreeMap<S, [f64; 6]> = BTreeMap::new();
    for walk in walks {
        for step in 1..walk.len() {
            seen.entry(state(&walk[..step])).or_default()[walk[step] as usize] += 1.0;
        }
    }
    assert!(seen.len() >= 3);
    for (state, counts) in &seen {
        let steps = counts.iter().sum::<f64>();
        let total = (0..6).map(|to| weight(state, to)).sum::<f64>();
        for (&count, to) in counts.iter().zip(0..) {
            let share = weight(state, to) / total;
            let allowed =
                if share == 0.0 { 0.0 } else { 2.0 + 4.5 * (steps * share * (1.0 - share)).sqrt() };
            assert!(
                (count - steps * share).abs() <= allowed,
                "{state:?} to {to}: {count} of {steps}"
            );
        }
    }
}

#[test]
fn first_and_second_order_steps_follow_their_formula() {
    // The extreme pairs make acceptance rare, so that the exact draw takes over.
    for (p, q) in [(1.0, 1.0), (0.25, 4.0), (4.0, 0.25), (0.5, 0.8), (300.0, 200.0), (50.0, 0.01)] {
        for (edges, directed) in [(PLAIN, false), (WEIGHTED, false), (WEIGHTED, true)] {
            let mut driver = TestDriver::new(64 * MIB);
            let graph =
                if directed { driver.directed(6, edges) } else { driver.undirected(6, edges) };
            let bias = if p == 1.0 { Bias::Uniform } else { Bias::SecondOrder { p, q, directed } };
            let corpus = driver.stage("walks", walks(graph, bias)).unwrap();
            let state =
                |walk: &[u32]| (walk.len().checked_sub(2).map(|at| walk[at]), walk[walk.len() - 1]);
            assert_frequencies(&read(&corpus), state, |&(previous, current), to| {
                let bias = match previous {
                    Some(previous) if previous == to => 1.0 / p,
                    Some(previous) if arc_weight(edges, directed, previous, to) == 0.0 => 1.0 / q,
                    _ => 1.0,
                };
                bias * arc_weight(edges, directed, current, to)
            });
        }
    }
}

#[test]
fn guided_steps_follow_equation_four() {
    let classes: [&[u32]; 6] = [&[0], &[], &[0, 1], &[], &[2], &[1]];
    let guidance =
        Guidance { c0: 1.0, s_same: 4.0, s_white: 2.0, s_oppo: 0.2, alpha: 0.01, hide: 0.0 };
    let mut driver = TestDriver::new(64 * MIB);
    let labels = driver.labels([0, 2, 4, 5].map(|node| (node, classes[node as usize].to_vec())));
    let graph = driver.undirected(6, WEIGHTED);
    let corpus = driver.stage("walks", walks(graph, Bias::Guided { guidance, labels })).unwrap();
    let state = |walk: &[u32]| {
        let mut back = walk.iter().rev().map(|&node| classes[node as usize]).enumerate();
        (walk[walk.len() - 1], back.find(|(_, known)| !known.is_empty()).unwrap_or((0, &[])))
    };
    assert_frequencies(&read(&corpus), state, |&(current, (age, last)), to| {
        let s = match classes[to as usize] {
            next if next.is_empty() || last.is_empty() => 2.0,
            next if next.iter().any(|class| last.contains(class)) => 4.0,
            _ => 0.2,
        };
        ((1.0 - (age as f64 + 1.0) / s).exp() + 0.01) * arc_weight(WEIGHTED, false, current, to)
    });
}

#[test]
fn attribute_steps_are_two_hops_of_the_bipartite_graph() {
    let values = [[1.0, 0.0, 2.0], [1.0, 1.0, 0.0], [0.0, 3.0, 0.0], [0.0, 0.0, 1.0]];
    let mut rows = SparseRows::default();
    for row in values {
        row.into_iter()
            .zip(0..)
            .filter(|cell| cell.0 > 0.0)
            .for_each(|(value, at)| rows.push(at, value));
        rows.end_row();
    }
    let mut driver = TestDriver::new(64 * MIB);
    let features = Some(driver.features(&rows, 3));
    let graph = driver.stage("graph", AttributeGraph { nodes: 4, features, labels: None }).unwrap();
    let all =
        read(&driver.stage("walks", Walks { nodes: 4, ..walks(graph, Bias::Uniform) }).unwrap());
    assert!(all.iter().all(|walk| walk.len() == 12));
    assert_frequencies(
        &all,
        |walk| walk[walk.len() - 1] as usize,
        |&from, to| {
            let through = |at: usize| {
                let column: f32 = values.iter().map(|row| row[at]).sum();
                f64::from(
                    values[from][at] * values.get(to as usize).map_or(0.0, |row| row[at]) / column,
                )
            };
            (0..3).map(through).sum()
        },
    );
}

#[test]
fn blocks_change_no_walk() {
    let mut driver = TestDriver::new(64 * MIB);
    let biased = Bias::SecondOrder { p: 40.0, q: 30.0, directed: false };
    // Walks on the directed graph meet a dead end.
    let graphs = [driver.undirected(6, WEIGHTED), driver.directed(6, PLAIN)];
    for (graph, bias) in graphs.into_iter().zip([biased, Bias::Uniform]) {
        let stage = walks(graph, bias);
        let csr = stage.graph.open().unwrap();
        let rule = stage.rule().unwrap();
        let context = WalkContext {
            graph: &stage.graph,
            adjacency: csr.rows(),
            rule: &rule,
            length: 12,
            nodes: 6,
        };
        let [mut whole, mut swept] = [(); 2].map(|()| stage.start(&context, 0..200));
        context.walk_to_end(&mut whole.walkers, &mut whole.paths).unwrap();
        while !swept.walkers.iter().all(Walker::has_ended) {
            for block in [0..2, 2..4, 4..6] {
                context.advance(&mut swept.walkers, &mut swept.paths, &block).unwrap();
            }
        }
        assert_eq!(stage.group(&whole), stage.group(&swept));
    }
}
