//! The stage that smooths vectors over the graph, as personalised PageRank does. It reads no label.

use std::ops::Range;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::degrees::{NormalisedGraph, scaled};
use super::hop::{Hops, Over, Values};
use super::slabs::{Job, Slabs};
use super::spool::Spool;
use crate::data::element::Element;
use crate::data::matrix::Matrix;
use crate::data::parts::{Part, Parts};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;

/// The stage. Each task takes one slab of columns through all the steps.
#[derive(Serialize, Deserialize)]
pub struct Smooth {
    /// The graph.
    pub normalised: NormalisedGraph,
    /// The vectors.
    pub start: Part,
    /// How many damped means are taken.
    pub steps: usize,
    /// The share of a node's first row in each of its later ones.
    pub restart: f32,
}

fn name(slab: usize) -> String {
    format!("smoothed-{slab}")
}

impl Smooth {
    fn job(&self) -> Job {
        let NormalisedGraph { graph, nodes, .. } = &self.normalised;
        Job {
            graph: graph.shape,
            nodes: *nodes,
            columns: self.start.width,
            hops: self.steps,
            holds_shares: false,
            reserved: 0,
        }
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
    const VERSION: u32 = 3;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<Slabs> {
        self.job().cut(limits)
    }

    fn cost(&self, &slabs: &Slabs) -> Cost {
        let hopping = self.job().cost(slabs, 2);
        let reading = (slabs.count() * self.normalised.nodes) as f64 * self.start.row_seconds();
        Cost { seconds: hopping.seconds + reading, ..hopping }
    }

    fn tasks(&self, slabs: &Slabs) -> Vec<Task> {
        let Job { nodes, hops, .. } = self.job();
        let task = |at| {
            Task::new(hops).writes(
                name(at),
                Retention::Kept,
                Element::F16.bytes(nodes * slabs.at(at).len()),
            )
        };
        (0..slabs.count()).map(task).collect()
    }

    fn run(&self, slabs: &Slabs, index: usize, ctx: &TaskContext) -> Result<()> {
        let (NormalisedGraph { graph, nodes, .. }, width) =
            (&self.normalised, slabs.at(index).len());
        let mut hops = Hops::open(graph, *nodes, slabs.window, width, ctx)?;
        let first = self.first_vectors(slabs.at(index), &hops, ctx)?;
        let (latest, degrees) = (Spool::new(width, ctx)?, self.normalised.degrees()?);
        for step in 0..self.job().hops {
            let input = |tile: Range<usize>| {
                let rows = if step == 0 { &first } else { &latest }.read(tile.clone())?;
                Ok(scaled(rows, &degrees.values(tile)?, |node| node.damping))
            };
            let output = |tile: Range<usize>, sums: Array2<f32>| {
                let degrees = degrees.values(tile.clone())?;
                let mut rows = scaled(sums, &degrees, |node| (1.0 - self.restart) * node.share);
                if self.restart > 0.0 {
                    rows.scaled_add(self.restart, &first.read(tile.clone())?);
                }
                latest.write(tile.start, &rows)
            };
            hops.sum(Over::NodeAndNeighbours, Values::Dense(width), input, output)?;
        }
        latest.save_as(Element::F16, *nodes, &name(index), ctx)
    }

    fn output(&self, slabs: &Slabs, files: &Files) -> Result<Matrix> {
        Ok(slabs
            .matrix(self.normalised.nodes, |slab| files.get(&name(slab)))
            .stored_as(Element::F16))
    }
}
