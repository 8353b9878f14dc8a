//! Draws distinct pairs without an edge, uniformly among the nodes that have edges. Isolated nodes
//! would make non-edges too easy to spot.

use super::scan::{BLOCK, PairSpool, scan_bytes};
use crate::data::csr::Graph;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::math::random::Permutation;
use crate::storage::file::Reader;
use crate::storage::sort::Cell;

/// The pair at `index` of (0, 1), (0, 2), (1, 2), (0, 3) and so on.
fn pair_at(index: usize) -> (usize, usize) {
    let greater = (8 * index as u128 + 1).isqrt().div_ceil(2) as usize;
    (index - greater * (greater - 1) / 2, greater)
}

/// How many of `pairs` to draw for `wanted` non-edges to be among them, by six standard errors.
fn draws(wanted: usize, edges: usize, pairs: usize) -> usize {
    let non_edge_share = 1.0 - edges as f64 / pairs as f64;
    let enough = (wanted as f64 + 6.0 * (wanted as f64).sqrt() + 30.0) / non_edge_share;
    (enough as usize).min(wanted + edges).min(pairs)
}

/// At least `wanted` non-edges if there are that many, ascending, with the lesser node first.
fn candidates(both_ways: &Graph, wanted: usize, seed: u64, ctx: &TaskContext) -> Result<Reader> {
    let mut linked = Vec::with_capacity(both_ways.shape.nodes);
    both_ways.visit_rows(BLOCK, |node, arcs| {
        if !arcs.targets.is_empty() {
            linked.push(node);
        }
        ctx.progress.check()
    })?;
    let pairs = linked.len() * linked.len().saturating_sub(1) / 2;
    let order = Permutation::new(pairs, &[seed, 1]);
    let mut drawn = ctx.sorter(4 * linked.len() + scan_bytes(both_ways));
    for position in 0..draws(wanted, both_ways.shape.arcs / 2, pairs) {
        let (lesser, greater) = pair_at(order.at(position));
        drawn.push(Cell { row: linked[lesser], column: linked[greater], payload: 0 })?;
    }
    let mut sorted = PairSpool::new(ctx)?;
    drawn.finish(|cell| sorted.push([cell.row, cell.column]))?;
    let (sorted, mut absent) = (sorted.finish()?, PairSpool::new(ctx)?);
    let mut sorted = sorted.scan::<[u32; 2]>()?;
    both_ways.visit_rows(BLOCK, |node, arcs| {
        while let Some(pair) = sorted.next_if(|pair| pair[0] == node)? {
            if arcs.targets.binary_search(&pair[1]).is_err() {
                absent.push(pair)?;
            }
        }
        ctx.progress.check()
    })?;
    absent.finish()
}

/// `wanted` non-edges as `[u32; 2]`, or all if there are fewer: ascending, the lesser node first.
pub fn draw(both_ways: &Graph, wanted: usize, seed: u64, ctx: &TaskContext) -> Result<Reader> {
    let (candidates, mut chosen) =
        (candidates(both_ways, wanted, seed, ctx)?, PairSpool::new(ctx)?);
    let count = candidates.len::<[u32; 2]>()?;
    let (order, mut candidates) = (Permutation::new(count, &[seed, 2]), candidates.scan()?);
    for position in 0..count {
        if let Some(pair) = candidates.next()?.filter(|_| order.at(position) < wanted) {
            chosen.push(pair)?;
        }
    }
    chosen.finish()
}
