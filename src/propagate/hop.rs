//! One hop over the graph: each node gets the weighted sum of its neighbours' rows.
//!
//! The rows are in memory and the graph streams past them. If they are too many, it does so once
//! for each window of rows, and the partial sums wait on disk.

use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;

use super::shares::{Layout, RUN, Sum};
use super::spool::Spool;
use crate::budget::MIB;
use crate::data::csr::{Adjacency, Arcs, Csr, Graph, Shape};
use crate::data::matrix::tile_rows;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::math::dense::{flat, rows_mut};
use crate::math::pages::Pages;
use crate::math::vector::{add_rows, prefetch_run};
use crate::parallel::pieces;

const BLOCK_BYTES: usize = 4 * MIB;
/// Threads wait for each other after every block, so it is cut into many tiles.
const BLOCK_TILES: usize = 64;
const LEAST_TILE: usize = 256;
/// How many arcs ahead the rows are fetched.
const AHEAD: usize = 32;

/// Makes the rows of some nodes.
type Rows<'a> = &'a (dyn Fn(Range<usize>) -> Result<Array2<f32>> + Sync);

/// What a sum is over. The weights of each node's arcs are scaled to a mean of one, so that their
/// unit doesn't matter.
#[derive(Clone, Copy, PartialEq)]
pub enum Over {
    Neighbours,
    /// The node itself counts like an average neighbour.
    NodeAndNeighbours,
    /// The neighbours, by the squares of their weights.
    Squares,
}

/// What the rows of a hop hold.
#[derive(Clone, Copy)]
pub enum Values {
    /// So many columns.
    Dense(usize),
    /// The largest class shares.
    Shares(Layout),
}

impl Values {
    fn width(self) -> usize {
        match self {
            Self::Dense(width) | Self::Shares(Layout { width, .. }) => width,
        }
    }
}

/// What scales the weights of these arcs to a mean of one.
pub fn weight_scale(arcs: Arcs) -> f64 {
    if arcs.total_weight() > 0.0 { arcs.targets.len() as f64 / arcs.total_weight() } else { 1.0 }
}

/// An open graph, and room for a window of rows.
pub struct Hops<'a> {
    csr: Csr,
    blocks: Vec<Range<usize>>,
    nodes: usize,
    window: usize,
    table: Pages<f32>,
    ctx: &'a TaskContext<'a>,
}

impl<'a> Hops<'a> {
    /// The most of the graph that is in memory at once.
    pub fn graph_bytes(graph: Shape) -> usize {
        graph.resident(BLOCK_BYTES)
    }

    /// Opens `graph` for hops over `nodes` rows of `width` columns at most, a `window` at a time.
    pub fn open(
        graph: &Graph,
        nodes: usize,
        window: usize,
        width: usize,
        ctx: &'a TaskContext<'a>,
    ) -> Result<Self> {
        let (csr, blocks) = (graph.open()?, graph.blocks(0..nodes, BLOCK_BYTES)?);
        Ok(Self { csr, blocks, nodes, window, table: Pages::zeroed(window * width)?, ctx })
    }

    /// Calls `work` on all threads, with tiles that cover the nodes and suit rows of `width`.
    pub fn each_tile(
        &self,
        width: usize,
        work: impl Fn(Range<usize>, Adjacency) -> Result<()> + Sync,
    ) -> Result<()> {
        let progress = self.ctx.progress;
        for block in &self.blocks {
            let step = (block.len() / BLOCK_TILES).max(LEAST_TILE).min(tile_rows(2 * width));
            let tiles: Vec<_> = pieces(block.clone(), step).collect();
            tiles.into_par_iter().try_for_each(|tile| {
                progress.check()?;
                work(tile, self.csr.rows())
            })?;
            self.csr.release();
        }
        Ok(())
    }

    /// Gives `output` the sums of the rows that `input` makes, which it may then overwrite.
    /// Reports one unit of work.
    pub fn sum(
        &mut self,
        over: Over,
        values: Values,
        input: impl Fn(Range<usize>) -> Result<Array2<f32>> + Sync,
        output: impl Fn(Range<usize>, Array2<f32>) -> Result<()> + Sync,
    ) -> Result<()> {
        let zeros = |tile: Range<usize>| Ok(Array2::zeros((tile.len(), values.width())));
        self.sum_onto(&zeros, over, values, &input, &output)
    }

    /// [`Self::sum`], in which each node's sum begins with its row of `start`.
    pub fn sum_onto(
        &mut self,
        start: Rows,
        over: Over,
        values: Values,
        input: Rows,
        output: &(dyn Fn(Range<usize>, Array2<f32>) -> Result<()> + Sync),
    ) -> Result<()> {
        let width = values.width();
        let partial = Spool::new(width, self.ctx)?;
        for window in pieces(0..self.nodes, self.window) {
            let tile = tile_rows(2 * width);
            let tiles = self.table[..window.len() * width].par_chunks_mut(tile * width);
            tiles.enumerate().try_for_each(|(index, target)| {
                let top = window.start + index * tile;
                input(top..top + target.len() / width)
                    .map(|rows| target.copy_from_slice(flat(&rows)))
            })?;
            self.each_tile(width, |tile, graph| {
                let mut sums = match window.start {
                    0 => start(tile.clone())?,
                    _ => partial.read(tile.clone())?,
                };
                self.add_window(over, values, &window, tile.start, &mut sums, graph);
                if window.end < self.nodes {
                    partial.write(tile.start, &sums)
                } else {
                    output(tile, sums)
                }
            })?;
        }
        self.ctx.progress.advance(1)
    }

    /// Adds the neighbours that lie in `window` to the sums of the nodes from `top`.
    fn add_window(
        &self,
        over: Over,
        values: Values,
        window: &Range<usize>,
        top: usize,
        sums: &mut Array2<f32>,
        graph: Adjacency,
    ) {
        let width = values.width();
        let table = &self.table[..];
        let mut rows = [0; RUN];
        let mut weights = [1.0; RUN];
        let mut shares = match values {
            Values::Shares(layout) => Some(Sum::new(layout)),
            Values::Dense(_) => None,
        };
        let in_window = |node: usize| {
            let arcs = graph.arcs(node as u32);
            let before = |end: usize| arcs.targets.partition_point(|&to| (to as usize) < end);
            match window.len() == self.nodes {
                true => (arcs, 0..arcs.targets.len()),
                false => (arcs, before(window.start)..before(window.end)),
            }
        };
        let nodes = top..top + sums.nrows();
        let mut ahead = nodes.clone().map(in_window).map(|(arcs, at)| &arcs.targets[at]);
        let mut coming: &[u32] = &[];
        let mut fetch = |mut count: usize| {
            while count > 0 {
                if coming.is_empty() {
                    let Some(next) = ahead.next() else { return };
                    coming = next;
                }
                let (now, later) = coming.split_at(count.min(coming.len()));
                for &target in now {
                    let row = (target as usize - window.start) * width;
                    prefetch_run(table.as_ptr().wrapping_add(row), width);
                }
                count -= now.len();
                coming = later;
            }
        };
        fetch(AHEAD);
        for (node, sum) in nodes.zip(rows_mut(sums.view_mut())) {
            shares.iter_mut().for_each(|shares| shares.add_row(sum, 1.0));
            let mut add = |rows: &[u32], weights: &[f32]| match &mut shares {
                Some(shares) => shares.add_rows(table, width, rows, weights),
                None => add_rows(sum, table, rows, weights),
            };
            if over == Over::NodeAndNeighbours && window.contains(&node) {
                add(&[(node - window.start) as u32], &[1.0]);
            }
            let (arcs, inside) = in_window(node);
            for run in pieces(inside, RUN) {
                fetch(run.len());
                for (row, target) in rows.iter_mut().zip(&arcs.targets[run.clone()]) {
                    *row = target - window.start as u32;
                }
                if !arcs.totals.is_empty() {
                    let (scale, power) = (weight_scale(arcs), 1 + i32::from(over == Over::Squares));
                    for (weight, arc) in weights.iter_mut().zip(run.clone()) {
                        *weight = (arcs.weight(arc) * scale).powi(power) as f32;
                    }
                }
                add(&rows[..run.len()], &weights);
            }
            shares.iter_mut().for_each(|shares| shares.take(sum));
        }
    }
}
