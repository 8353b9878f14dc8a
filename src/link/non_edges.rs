//! Draws distinct pairs without an edge.

use serde::{Deserialize, Serialize};

use super::reader::Citations;
use super::scan::{BLOCK, PairSpool, scan_bytes};
use super::sides;
use crate::data::csr::Graph;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::math::random::{Permutation, mix};
use crate::storage::file::Reader;
use crate::storage::sort::{Cell, Sorter};

/// How non-edges are drawn.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum NonEdges {
    /// By swapping the ends of held-out edges, which keeps their sides and degrees
    #[default]
    Matched,
    /// Uniformly among the nodes that have edges, as in the paper
    Uniform,
}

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

/// Uniform pairs of nodes that have edges. Isolated nodes would make non-edges too easy to spot.
fn uniform_pairs(both_ways: &Graph, wanted: usize, seed: u64, ctx: &TaskContext) -> Result<Sorter> {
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
    Ok(drawn)
}

/// The listed edges among `held`, each from one side to the other, or else as the files gave it.
fn oriented_edges(graph: &Citations, held: &Reader, ctx: &TaskContext) -> Result<Reader> {
    let sides = sides::find(&graph.both_ways, ctx.progress)?;
    let arcs = graph.arcs.neighbours(false)?;
    let has_arc = |from, to| arcs.of(from).map(|targets| targets.binary_search(&to).is_ok());
    let mut oriented = PairSpool::new(ctx)?;
    let mut held = held.scan::<Cell>()?;
    while let Some(Cell { row, column, payload }) = held.next()? {
        if payload == 1 {
            let is_forward = match &sides {
                Some(sides) => sides[row as usize],
                None => match (has_arc(row, column)?, has_arc(column, row)?) {
                    (true, true) => mix(u64::from(row) << 32 | u64::from(column)).is_multiple_of(2),
                    (is_forward, _) => is_forward,
                },
            };
            oriented.push(if is_forward { [row, column] } else { [column, row] })?;
            ctx.progress.check()?;
        }
    }
    oriented.finish()
}

/// The source of each held-out edge with the targets of a few others.
fn swapped_pairs(graph: &Citations, held: &Reader, seed: u64, ctx: &TaskContext) -> Result<Sorter> {
    let edges = oriented_edges(graph, held, ctx)?;
    let count = edges.len::<[u32; 2]>()?;
    let mut drawn = ctx.sorter(scan_bytes(&graph.both_ways));
    // Some swaps give an edge. A small graph may be dense, and can afford more rounds.
    for round in 0..(1000 / count.max(1)).clamp(2, 20) {
        let order = Permutation::new(count, &[seed, 1, round as u64]);
        let mut sources = edges.scan::<[u32; 2]>()?;
        let mut position = 0;
        while let Some([source, _]) = sources.next()? {
            let [_, target] = edges.item::<[u32; 2]>(order.at(position))?;
            if source != target {
                drawn.push(Cell {
                    row: source.min(target),
                    column: source.max(target),
                    payload: 0,
                })?;
            }
            position += 1;
            ctx.progress.check()?;
        }
    }
    Ok(drawn)
}

/// The distinct pairs among `drawn` that have no edge, ascending.
fn without_edges(drawn: Sorter, both_ways: &Graph, ctx: &TaskContext) -> Result<Reader> {
    let mut sorted = PairSpool::new(ctx)?;
    drawn.finish_summed(|cell, _| sorted.push([cell.row, cell.column]))?;
    let sorted = sorted.finish()?;
    let mut sorted = sorted.scan::<[u32; 2]>()?;
    let mut absent = PairSpool::new(ctx)?;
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

impl NonEdges {
    /// `wanted` non-edges as `[u32; 2]`, or all that were found if they are fewer: ascending, the
    /// lesser node first. `held` has a [`Cell`] with a payload of one for each edge to resemble.
    pub(super) fn draw(
        self,
        graph: &Citations,
        held: &Reader,
        wanted: usize,
        seed: u64,
        ctx: &TaskContext,
    ) -> Result<Reader> {
        let drawn = match self {
            Self::Matched => swapped_pairs(graph, held, seed, ctx)?,
            Self::Uniform => uniform_pairs(&graph.both_ways, wanted, seed, ctx)?,
        };
        let absent = without_edges(drawn, &graph.both_ways, ctx)?;
        let count = absent.len::<[u32; 2]>()?;
        let order = Permutation::new(count, &[seed, 2]);
        let mut absent = absent.scan()?;
        let mut chosen = PairSpool::new(ctx)?;
        for position in 0..count {
            if let Some(pair) = absent.next()?.filter(|_| order.at(position) < wanted) {
                chosen.push(pair)?;
            }
        }
        chosen.finish()
    }
}
