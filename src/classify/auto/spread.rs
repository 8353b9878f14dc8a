//! Smooths a model's class scores over the graph.
//!
//! A node's neighbours were scored by models that saw the node's label. So each fold's model
//! scores every node, all those scores are smoothed, and a training node takes its own fold's.

use std::ops::Range;

use ndarray::{Array2, s};
use serde::Serialize;

use crate::budget::require;
use crate::classify::write_rows;
use crate::data::labels::Labels;
use crate::data::matrix::{Matrix, tile_rows};
use crate::data::parts::Part;
use crate::engine::stage::{Cost, Driver, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::folds::{FOLDS, Folds};
use crate::propagate::degrees::Neighbourhoods;
use crate::propagate::smooth::{Mean, Smooth};

const SCORES: &str = "scores";
pub const MEAN: Mean = Mean::Damped;

/// The stage that leaves each node one score for each class.
#[derive(Serialize)]
struct PickFolds<'a> {
    by_fold: Matrix,
    nodes: usize,
    labels: &'a Labels,
    seed: u64,
}

/// The smoothed scores of every node, from those `by_fold` of models of `labels` in `seed`'s folds.
pub fn spread(
    driver: &mut impl Driver,
    around: &Neighbourhoods,
    by_fold: &Matrix,
    labels: &Labels,
    seed: u64,
) -> Result<Matrix> {
    let smooth = Smooth { around: around.clone(), start: Part::raw(by_fold), mean: MEAN };
    let by_fold = driver.stage("smooth scores", smooth)?;
    driver.stage("pick folds", PickFolds { by_fold, nodes: around.nodes, labels, seed })
}

impl Stage for PickFolds<'_> {
    type Plan = ();
    type Output = Matrix;
    const NAME: &'static str = "pick-folds";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("the training labels", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let seconds = self.nodes as f64 * (2e-7 + 2e-9 * self.by_fold.width as f64);
        Cost { memory: self.labels.bytes(), seconds, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(self.nodes).writes(
            SCORES,
            Retention::Kept,
            4 * self.nodes * self.labels.classes,
        )]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let (reader, learned) = (self.by_fold.open()?, self.labels.load()?.nodes);
        let (folds, classes) = (Folds::new(learned.len(), self.seed), self.labels.classes);
        let pick = |tile: Range<usize>| {
            ctx.progress.advance(tile.len() as u64)?;
            let by_fold = reader.rows(tile.clone())?;
            let mut scores = Array2::zeros((tile.len(), classes));
            for (at, node) in tile.enumerate() {
                // A node that no model learned from takes the mean of them all.
                let own = learned.binary_search(&(node as u32)).map(|position| folds.of(position));
                let chosen = own.map_or(0..FOLDS, |fold| fold..fold + 1);
                let share = (chosen.len() as f32).recip();
                for fold in chosen {
                    let of_fold = by_fold.slice(s![at, fold * classes..(fold + 1) * classes]);
                    scores.row_mut(at).scaled_add(share, &of_fold);
                }
            }
            Ok(scores)
        };
        write_rows(ctx, SCORES, 0..self.nodes, tile_rows(reader.width()), pick)
    }

    fn output(&self, (): &(), files: &Files) -> Result<Matrix> {
        let stripe = (files.get(SCORES), 0..self.nodes);
        Ok(Matrix::of_stripes(self.labels.classes, [stripe].into_iter()))
    }
}
