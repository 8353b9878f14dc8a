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

/// Disjoint sets of nodes, each in two colours so that the edges which joined it change colour.
pub struct Components {
    parents: Vec<u32>,
    /// Whether a node's colour differs from its parent's.
    differs: Vec<bool>,
}

impl Components {
    pub const NODE_BYTES: usize = 5;

    pub fn new(nodes: usize) -> Self {
        Self { parents: (0..nodes as u32).collect(), differs: vec![false; nodes] }
    }

    /// The root of a node's set, and whether their colours differ.
    pub fn root(&mut self, node: u32) -> (u32, bool) {
        let mut node = node as usize;
        let mut differs = false;
        while self.parents[node] as usize != node {
            let parent = self.parents[node] as usize;
            self.differs[node] ^= self.differs[parent];
            self.parents[node] = self.parents[parent];
            differs ^= self.differs[node];
            node = self.parents[node] as usize;
        }
        (node as u32, differs)
    }

    /// Merges the sets of two nodes, and says whether they were apart.
    pub fn join(&mut self, a: u32, b: u32) -> bool {
        let [(a, a_differs), (b, b_differs)] = [a, b].map(|node| self.root(node));
        if a != b {
            self.parents[a.max(b) as usize] = a.min(b);
            self.differs[a.max(b) as usize] = a_differs == b_differs;
        }
        a != b
    }
}

/// The edges outside a random spanning forest, as `[u32; 2]` with the lesser node first. Any number
/// of the last ones is a fair sample.
pub fn spare_edges(both_ways: &Graph, seed: u64, ctx: &TaskContext) -> Result<Reader> {
    let nodes = both_ways.shape.nodes;
    let mut shuffled = ctx.sorter(Components::NODE_BYTES * nodes + scan_bytes(both_ways));
    both_ways.visit_rows(BLOCK, |node, arcs| {
        // A node's edges get distinct turns, so the sort meets no ties.
        let turns = Permutation::new(1 << 32, &[seed, node.into()]);
        for &other in arcs.targets.iter().filter(|&&other| other > node) {
            let turn = turns.at(other as usize) as u32;
            shuffled.push(Cell { row: turn, column: node, payload: other })?;
        }
        ctx.progress.advance(arcs.targets.len() as u64)
    })?;
    let mut components = Components::new(nodes);
    let mut spare = PairSpool::new(ctx)?;
    shuffled.finish(
        |Cell { column: a, payload: b, .. }| {
            if components.join(a, b) { Ok(()) } else { spare.push([a, b]) }
        },
    )?;
    spare.finish()
}
