//! The stage that smooths vectors over the graph, as personalised PageRank does. It reads no label.

use std::ops::Range;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::degrees::{Degree, Neighbourhoods, scaled};
use super::hop::{Hops, Over};
use super::slabs::{Job, Slabs};
use super::spool::Spool;
use crate::data::matrix::Matrix;
use crate::data::parts::{Part, Parts};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;

const STEPS: usize = 10;
/// Past this many products of an arc and a column in one step, there are fewer steps.
const HEAVY_STEP: usize = 2_000_000_000;
const FEWER_STEPS: usize = 4;

/// The mean that each step takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mean {
    /// Over the node and its neighbours, with hubs [damped](super::degrees).
    Damped,
    /// Over the neighbours alone.
    Plain,
}

impl Mean {
    /// The share of a node's first vector in each of its later ones.
    pub(super) fn restart(self) -> f32 {
        match self {
            Self::Damped => 0.1,
            Self::Plain => 0.15,
        }
    }
}

/// The stage. Each task takes one slab of columns through all the steps.
#[derive(Serialize, Deserialize)]
pub struct Smooth {
    /// The graph.
    pub around: Neighbourhoods,
    /// The vectors.
    pub start: Part,
    /// What a step does.
    pub mean: Mean,
}

fn name(slab: usize) -> String {
    format!("smoothed-{slab}")
}

impl Smooth {
    fn job(&self) -> Job {
        let (graph, nodes, columns) =
            (self.around.graph.shape, self.around.nodes, self.start.width);
        let hops =
            if graph.arcs.saturating_mul(columns) > HEAVY_STEP { FEWER_STEPS } else { STEPS };
        Job { graph, nodes, columns, hops, extra_columns: 0, reserved: 0 }
    }

    /// A spool of some columns of the first vectors.
    fn first_vectors(
        &self,
        columns: Range<usize>,
        hops: &Hops,
        ctx: &TaskContext,
    ) -> Result<Spool> {
        let (parts, spool) = (Parts(vec![self.start.clone()]), Spool::new(columns.len(), ctx)?);
        let reader = parts.open()?;
        hops.each_tile(self.start.matrix.width, |tile, _| {
            let rows = reader.select(&Vec::from_iter(tile.start as u32..tile.end as u32))?;
            let slab = rows.slice(s![.., columns.clone()]);
            spool.write(tile.start, &slab.as_standard_layout().into_owned())
        })?;
        Ok(spool)
    }
}

impl Stage for Smooth {
    type Plan = Slabs;
    type Output = Matrix;
    const NAME: &'static str = "smooth";
    const VERSION: u32 = 1;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<Slabs> {
        self.job().cut(limits)
    }

    fn cost(&self, &slabs: &Slabs) -> Cost {
        let hopping = self.job().cost(slabs, 2);
        let reading = (slabs.count() * self.around.nodes) as f64 * self.start.row_seconds();
        Cost { seconds: hopping.seconds + reading, ..hopping }
    }

    fn tasks(&self, slabs: &Slabs) -> Vec<Task> {
        let Job { nodes, hops, .. } = self.job();
        let task =
            |at| Task::new(hops).writes(name(at), Retention::Kept, 4 * nodes * slabs.at(at).len());
        (0..slabs.count()).map(task).collect()
    }

    fn run(&self, slabs: &Slabs, index: usize, ctx: &TaskContext) -> Result<()> {
        let (Neighbourhoods { graph, nodes, .. }, width) = (&self.around, slabs.at(index).len());
        let mut hops = Hops::open(graph, *nodes, slabs.window, width, ctx)?;
        let first = self.first_vectors(slabs.at(index), &hops, ctx)?;
        let (latest, degrees) = (Spool::new(width, ctx)?, self.around.degrees()?);
        let (restart, is_damped) = (self.mean.restart(), self.mean == Mean::Damped);
        let over = if is_damped { Over::NodeAndNeighbours } else { Over::Neighbours };
        let share =
            |node: &Degree| if is_damped { node.share } else { node.count.max(1.0).recip() };
        for step in 0..self.job().hops {
            let input = |tile: Range<usize>| {
                let rows = if step == 0 { &first } else { &latest }.read(tile.clone())?;
                Ok(match self.mean {
                    Mean::Damped => scaled(rows, &degrees.values(tile)?, |node| node.damping),
                    Mean::Plain => rows,
                })
            };
            let output = |tile: Range<usize>, sums: Array2<f32>| {
                let degrees = degrees.values(tile.clone())?;
                let mut rows = scaled(sums, &degrees, |node| (1.0 - restart) * share(node));
                rows.scaled_add(restart, &first.read(tile.clone())?);
                latest.write(tile.start, &rows)
            };
            hops.sum(over, width, input, output)?;
        }
        latest.save(*nodes, &name(index), ctx)
    }

    fn output(&self, slabs: &Slabs, files: &Files) -> Result<Matrix> {
        Ok(slabs.matrix(self.around.nodes, |slab| files.get(&name(slab))))
    }
}
