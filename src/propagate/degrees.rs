//! The stage that finds what each node needs to take a mean over its neighbourhood.
//!
//! The *damped mean* `P` is over a node and its neighbours, each weighted by `1 / √(1 + degree)`,
//! so that a hub, which says little about any one neighbour, counts less.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::hop::{Hops, Over, Values, weight_scale};
use super::shares;
use super::slabs::{Job, Slabs};
use super::spool::Spool;
use crate::data::csr::Graph;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::{flat, flat_mut, rows_mut};
use crate::storage::file::{FileRef, Reader};

const DEGREES: &str = "degrees";
const FIELDS: usize = size_of::<Degree>() / 4;

/// What is kept of each node.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Degree {
    /// The number of its neighbours.
    pub count: f32,
    /// Its weight in a damped mean.
    pub damping: f32,
    /// One over the total weight in its own damped mean.
    pub share: f32,
    /// How much of its own row comes back to it in two damped means: its entry in `P P`.
    pub echo: f32,
}

/// The weight in a damped mean of a node with so many neighbours.
fn damping(neighbours: usize) -> f32 {
    (1.0 + neighbours as f32).sqrt().recip()
}

/// Multiplies each row by the `factor` of its node.
pub(super) fn scaled(
    mut rows: Array2<f32>,
    degrees: &[Degree],
    factor: impl Fn(&Degree) -> f32,
) -> Array2<f32> {
    for (row, factor) in rows_mut(rows.view_mut()).zip(degrees.iter().map(factor)) {
        row.iter_mut().for_each(|value| *value *= factor);
    }
    rows
}

/// Multiplies each row of class shares by the `factor` of its node.
pub(super) fn scaled_shares(
    mut rows: Array2<f32>,
    degrees: &[Degree],
    factor: impl Fn(&Degree) -> f32,
) -> Array2<f32> {
    rows_mut(rows.view_mut()).zip(degrees).for_each(|(row, node)| shares::scale(row, factor(node)));
    rows
}

/// A graph that rows can be smoothed over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NormalisedGraph {
    pub(super) graph: Graph,
    /// The number of nodes, with or without edges.
    pub nodes: usize,
    /// A [`Degree`] for each node.
    degrees: FileRef,
}

impl NormalisedGraph {
    pub(super) fn degrees(&self) -> Result<Reader> {
        self.degrees.open()
    }
}

/// The stage.
#[derive(Serialize)]
pub struct Degrees {
    /// Every edge in both directions, with the same weight, and no loops.
    pub graph: Graph,
    /// The number of nodes, with or without edges.
    pub nodes: usize,
}

impl Degrees {
    fn job(&self) -> Job {
        let (graph, nodes) = (self.graph.shape, self.nodes);
        Job { graph, nodes, columns: 1, hops: 2, holds_shares: false, reserved: 0 }
    }
}

/// One value for each node of `tile`.
fn column(spool: &Spool, tile: Range<usize>, value: fn(&Degree) -> f32) -> Result<Array2<f32>> {
    let rows = spool.read(tile)?;
    let degrees: &[Degree] = bytemuck::cast_slice(flat(&rows));
    Ok(Array2::from_shape_fn((degrees.len(), 1), |(at, _)| value(&degrees[at])))
}

/// Changes each node of `tile` by its sum.
fn update(
    spool: &Spool,
    tile: Range<usize>,
    sums: Array2<f32>,
    change: fn(&mut Degree, f32),
) -> Result<()> {
    let mut rows = spool.read(tile.clone())?;
    let degrees: &mut [Degree] = bytemuck::cast_slice_mut(flat_mut(&mut rows));
    degrees.iter_mut().zip(sums).for_each(|(degree, sum)| change(degree, sum));
    spool.write(tile.start, &rows)
}

impl Stage for Degrees {
    type Plan = Slabs;
    type Output = NormalisedGraph;
    const NAME: &'static str = "degrees";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<Slabs> {
        self.job().cut(limits)
    }

    fn cost(&self, &slabs: &Slabs) -> Cost {
        self.job().cost(slabs, FIELDS)
    }

    fn tasks(&self, _: &Slabs) -> Vec<Task> {
        vec![Task::new(2).writes(DEGREES, Retention::Kept, size_of::<Degree>() * self.nodes)]
    }

    /// With `a = damping * share` and `r` the [`weight_scale`], an arc of weight `w` from `i` to
    /// `j` adds `P(i, j) P(j, i) = (a(i) / r(i)) (w r(i))² a(j) r(j)` to the echo of `i`. Until the
    /// last step, `echo` holds `r`.
    fn run(&self, slabs: &Slabs, _: usize, ctx: &TaskContext) -> Result<()> {
        let mut hops = Hops::open(&self.graph, self.nodes, slabs.window, 1, ctx)?;
        let spool = Spool::new(FIELDS, ctx)?;
        hops.each_tile(FIELDS, |tile, graph| {
            let mut rows = Array2::zeros((tile.len(), FIELDS));
            let degrees: &mut [Degree] = bytemuck::cast_slice_mut(flat_mut(&mut rows));
            for (node, degree) in tile.clone().zip(degrees) {
                let arcs = graph.arcs(node as u32);
                let (count, echo) = (arcs.targets.len(), weight_scale(arcs).min(1e38) as f32);
                *degree = Degree { count: count as f32, damping: damping(count), share: 0.0, echo };
            }
            spool.write(tile.start, &rows)
        })?;
        hops.sum(
            Over::NodeAndNeighbours,
            Values::Dense(1),
            |tile| column(&spool, tile, |node| node.damping),
            |tile, sums| update(&spool, tile, sums, |node, sum| node.share = sum.recip()),
        )?;
        let set_echo = |node: &mut Degree, sum: f32| {
            let own = node.damping * node.share;
            node.echo = (own * (own + sum / node.echo)).min(1.0);
        };
        hops.sum(
            Over::Squares,
            Values::Dense(1),
            |tile| column(&spool, tile, |node| node.damping * node.share * node.echo),
            |tile, sums| update(&spool, tile, sums, set_echo),
        )?;
        spool.save(self.nodes, DEGREES, ctx)
    }

    fn output(&self, _: &Slabs, files: &Files) -> Result<NormalisedGraph> {
        let degrees = files.get(DEGREES);
        Ok(NormalisedGraph { graph: self.graph.clone(), nodes: self.nodes, degrees })
    }
}
