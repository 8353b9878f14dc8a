//! Finds edges whose removal, all together, splits no component.
//!
//! Going through the edges in random order and removing each that is not a bridge by then leaves
//! the spanning forest which Kruskal's algorithm builds in the opposite order. So the edges that
//! Kruskal rejects last are those that would be removed first.

use super::scan::{BLOCK, PairSpool, scan_bytes};
use crate::data::csr::Graph;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::math::random::Permutation;
use crate::storage::file::Reader;
use crate::storage::sort::Cell;

/// Disjoint sets of nodes.
struct Components(Vec<u32>);

impl Components {
    fn root(&mut self, mut node: u32) -> u32 {
        while self.0[node as usize] != node {
            self.0[node as usize] = self.0[self.0[node as usize] as usize];
            node = self.0[node as usize];
        }
        node
    }

    /// Merges the sets of two nodes, and says whether they were apart.
    fn join(&mut self, a: u32, b: u32) -> bool {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b) as usize] = a.min(b);
        a != b
    }
}

/// The edges outside a random spanning forest, as `[u32; 2]` with the lesser node first. Any number
/// of the last ones is a fair sample.
pub fn spare_edges(both_ways: &Graph, seed: u64, ctx: &TaskContext) -> Result<Reader> {
    let nodes = both_ways.shape.nodes;
    let mut shuffled = ctx.sorter(4 * nodes + scan_bytes(both_ways));
    both_ways.visit_rows(BLOCK, |node, arcs| {
        // A node's edges get distinct turns, so the sort meets no ties.
        let turns = Permutation::new(1 << 32, &[seed, node.into()]);
        for &other in arcs.targets.iter().filter(|&&other| other > node) {
            let turn = turns.at(other as usize) as u32;
            shuffled.push(Cell { row: turn, column: node, payload: other })?;
        }
        ctx.progress.advance(arcs.targets.len() as u64)
    })?;
    let mut components = Components((0..nodes as u32).collect());
    let mut spare = PairSpool::new(ctx)?;
    shuffled.finish(
        |Cell { column: a, payload: b, .. }| {
            if components.join(a, b) { Ok(()) } else { spare.push([a, b]) }
        },
    )?;
    spare.finish()
}
