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

    /// The first step of personalised PageRank, from the neighbours' damped `sums`.
    fn first_step(&self, sums: &mut Array2<f32>, first: &Array2<f32>, degrees: &[Degree]) {
        let mut sum = Sum::new(self.layout);
        for (at, (sums, node)) in rows_mut(sums.view_mut()).zip(degrees).enumerate() {
            sum.add_row(sums, onward(node));
            sum.add_row(row(first, at), onward(node) * node.damping + RESTART);
            sum.take(sums);
        }
    }
}

/// What turns a node's damped sum into the part of its next row that is no restart.
fn onward(node: &Degree) -> f32 {
    (1.0 - RESTART) * node.share
}

impl Stage for PropagatePredictions {
    type Plan = Slabs;
    /// The neighbours' mean, and the result of all the steps; each with the folds side by side.
    type Output = [Matrix; 2];
    const NAME: &'static str = "propagate-predictions";
    const VERSION: u32 = 3;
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
        let values = Values::Shares(self.layout);
        let scaled = |spool: &Spool, tile: Range<usize>, factor: fn(&Degree) -> f32| {
            Ok(scaled_shares(spool.read(tile.clone())?, &degrees.values(tile)?, factor))
        };
        let input = |tile| scaled(&first, tile, |node| node.damping);
        hops.sum(Over::Neighbours, values, input, |tile, mut sums| {
            let degrees = degrees.values(tile.clone())?;
            let share = |node: &Degree| (node.share.recip() - node.damping).max(1e-9).recip();
            neighbours.write(tile.start, &scaled_shares(sums.clone(), &degrees, share))?;
            self.first_step(&mut sums, &first.read(tile.clone())?, &degrees);
            latest.write(tile.start, &sums)
        })?;
        // The later steps take the restart into the sum, so that the classes are picked only once.
        let restart = |tile| scaled(&first, tile, |node| RESTART / onward(node));
        let input = |tile| scaled(&latest, tile, |node| node.damping);
        for _ in 1..self.steps {
            hops.sum_onto(&restart, Over::NodeAndNeighbours, values, &input, &|tile, sums| {
                latest.write(tile.start, &scaled_shares(sums, &degrees.values(tile)?, onward))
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
