//! Finds the two sides of a graph that is bipartite, or nearly so, whichever way its edges point.

use super::forest::Components;
use super::scan::BLOCK;
use crate::data::csr::Graph;
use crate::error::Result;
use crate::progress::Progress;

/// The memory for each node.
pub const NODE_BYTES: usize = Components::NODE_BYTES + 1;
/// The least share of the edges that must join the two sides.
const CROSSING_SHARE: f64 = 0.9;
const MOST_ROUNDS: usize = 12;

/// The side of each node, if the graph has two.
///
/// The two colours of a spanning forest are the sides of a bipartite graph. A stray edge in the
/// forest puts a whole subtree on the wrong side, so nodes then move away from most neighbours.
pub fn find(both_ways: &Graph, progress: &Progress) -> Result<Option<Vec<bool>>> {
    let nodes = both_ways.shape.nodes;
    let mut forest = Components::new(nodes);
    both_ways.visit_rows(BLOCK, |node, arcs| {
        for &other in arcs.targets.iter().filter(|&&other| other > node) {
            forest.join(node, other);
        }
        progress.check()
    })?;
    let mut sides = Vec::from_iter((0..nodes as u32).map(|node| forest.root(node).1));
    let mut crossing = 0;
    for _ in 0..MOST_ROUNDS {
        let before = std::mem::take(&mut crossing);
        both_ways.visit_rows(BLOCK, |node, arcs| {
            let own = sides[node as usize];
            let alike = arcs.targets.iter().filter(|&&other| sides[other as usize] == own).count();
            let unlike = arcs.targets.len() - alike;
            sides[node as usize] ^= alike > unlike;
            crossing += alike.max(unlike);
            progress.check()
        })?;
        if crossing == before || crossing == both_ways.shape.arcs {
            break;
        }
    }
    Ok((crossing as f64 >= CROSSING_SHARE * both_ways.shape.arcs as f64).then_some(sides))
}
