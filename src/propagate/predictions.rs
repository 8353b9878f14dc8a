//! Label propagation from predictions: the stage that smooths each fold's class probabilities
//! over the graph, with the labels that the fold may see put in.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::degrees::{Degree, NormalisedGraph, scaled_shares};
use super::hop::{Hops, Over, Values};
use super::labels::put_labels;
use super::shares::{Layout, Sum};
use super::slabs::{Job, Slabs};
use super::spool::Spool;
use crate::data::labels::{FOLDS, FoldedLabels};
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::{row, rows_mut};

const FILES: [&str; 2] = ["neighbours", "smoothed"];
/// The share of a node's first row in each of its later ones.
const RESTART: f32 = 0.1;

/// The stage. Each task takes one fold through all the steps.
#[derive(Serialize, Deserialize)]
pub struct PropagatePredictions {
    /// The graph.
    pub normalised: NormalisedGraph,
    /// Each fold's class shares, side by side.
    pub predictions: Matrix,
    /// The training labels.
    pub labels: FoldedLabels,
    /// How the shares are stored.
    pub layout: Layout,
    /// How many damped means are taken.
    pub steps: usize,
}

fn name(file: &str, fold: usize) -> String {
    format!("{file}-{fold}")
}

impl PropagatePredictions {
    fn job(&self) -> Job {
        Job {
            graph: self.normalised.graph.shape,
            nodes: self.normalised.nodes,
            columns: self.layout.width,
            hops: FOLDS * self.steps,
            holds_shares: true,
            reserved: self.labels.bytes(),
        }
    }

    /// A spool of one fold's predictions, with the other folds' labels put in.
    fn first_rows(&self, fold: usize, hops: &Hops, ctx: &TaskContext) -> Result<Spool> {
        let width = self.layout.width;
        let (labelled, folds) = self.labels.load()?;
        let reader = self.predictions.open()?;
        let spool = Spool::new(width, ctx)?;
        hops.each_tile(self.predictions.width, |tile, _| {
            let mut rows = Array2::zeros((tile.len(), width));
            reader.read_into(tile.start, fold * width, rows.view_mut())?;
            put_labels(&mut rows, &tile, &labelled, |position| folds[position] as usize == fold);
            spool.write(tile.start, &rows)
        })?;
        Ok(spool)
    }

    /// One step of personalised PageRank, from the neighbours' damped `sums`, the rows `before`
    /// it and the `first` ones.
    fn step(&self, sums: &mut Array2<f32>, [before, first]: [&Array2<f32>; 2], degrees: &[Degree]) {
        let mut sum = Sum::new(self.layout);
        for (at, (sums, node)) in rows_mut(sums.view_mut()).zip(degrees).enumerate() {
            let onward = (1.0 - RESTART) * node.share;
            sum.add_row(sums, onward);
            sum.add_row(row(before, at), onward * node.damping);
            sum.add_row(row(first, at), RESTART);
            sum.take(sums);
        }
    }
}

impl Stage for PropagatePredictions {
    type Plan = Slabs;
    /// The neighbours' mean, and the result of all the steps; each with the folds side by side.
    type Output = [Matrix; 2];
    const NAME: &'static str = "propagate-predictions";
    const VERSION: u32 = 2;
    const DISTRIBUTED: bool = true;
    const IS_INTERMEDIATE: bool = true;

    fn plan(&self, limits: Limits) -> Result<Slabs> {
        self.job().cut(limits)
    }

    fn cost(&self, &slabs: &Slabs) -> Cost {
        self.job().cost(slabs, 3)
    }

    fn tasks(&self, _: &Slabs) -> Vec<Task> {
        let bytes = 4 * self.normalised.nodes * self.layout.width;
        let task = |fold| {
            let declare = |task: Task, file| task.writes(name(file, fold), Retention::Kept, bytes);
            FILES.into_iter().fold(Task::new(self.steps), declare)
        };
        (0..FOLDS).map(task).collect()
    }

    fn run(&self, slabs: &Slabs, fold: usize, ctx: &TaskContext) -> Result<()> {
        let NormalisedGraph { graph, nodes, .. } = &self.normalised;
        let width = self.layout.width;
        let mut hops = Hops::open(graph, *nodes, slabs.window, width, ctx)?;
        let degrees = self.normalised.degrees()?;
        let first = self.first_rows(fold, &hops, ctx)?;
        let neighbours = Spool::new(width, ctx)?;
        let latest = Spool::new(width, ctx)?;
        for step in 0..self.steps {
            let before = if step == 0 { &first } else { &latest };
            let input = |tile: Range<usize>| {
                let rows = before.read(tile.clone())?;
                Ok(scaled_shares(rows, &degrees.values(tile)?, |node| node.damping))
            };
            hops.sum(Over::Neighbours, Values::Shares(self.layout), input, |tile, mut sums| {
                let degrees = degrees.values(tile.clone())?;
                if step == 0 {
                    let share =
                        |node: &Degree| (node.share.recip() - node.damping).max(1e-9).recip();
                    neighbours.write(tile.start, &scaled_shares(sums.clone(), &degrees, share))?;
                }
                let earlier = [&before.read(tile.clone())?, &first.read(tile.clone())?];
                self.step(&mut sums, earlier, &degrees);
                latest.write(tile.start, &sums)
            })?;
        }
        neighbours.save(*nodes, &name(FILES[0], fold), ctx)?;
        latest.save(*nodes, &name(FILES[1], fold), ctx)
    }

    fn output(&self, slabs: &Slabs, files: &Files) -> Result<[Matrix; 2]> {
        let of_fold =
            |file, fold| slabs.matrix(self.normalised.nodes, |_| files.get(&name(file, fold)));
        Ok(FILES.map(|file| {
            (0..FOLDS).fold(Matrix::default(), |all, fold| all.beside(&of_fold(file, fold)))
        }))
    }
}
