//! The stage that learns how far to trust each source, from scores that no source could fit.

use std::ops::Range;

use ndarray::{Array2, s};
use serde::Serialize;

use super::source::Source;
use crate::budget::require;
use crate::classify::{Summary, fillable, targets, write_rows};
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::calibration::best_threshold;
use crate::learn::examples::Targets;
use crate::learn::folds::{FOLDS, Folds};
use crate::learn::learner::{FLOPS, Footprint};
use crate::learn::stacker::{Stacker, TrainingSet};
use crate::learn::tiles::{par_rows, rows_per_tile};
use crate::math::dense::View;
use crate::progress::Progress;

const SUMMARY: &str = "summary";
const MOST_ROWS: usize = 50_000;
const FEWEST_ROWS: usize = 200;
/// The most time on one core that the fits may be planned to take.
const MOST_SECONDS: f64 = 20.0;
/// With more classes, a weight for each pair of them could not be learned, or paid for.
const MOST_MIXED_CLASSES: usize = 64;
/// The most passes of the main fit, of a fold's, and of the fit of one source alone.
const PASSES: usize = 100;
const FOLD_PASSES: usize = 30;
const ALONE_PASSES: usize = 12;

#[derive(Serialize)]
pub struct Stack<'a> {
    /// The sources' held-out scores side by side, a row for each of the labels.
    pub scores: Matrix,
    pub names: Vec<String>,
    pub labels: &'a Labels,
    pub seed: u64,
}

/// Each row's probabilities by the stacker of its fold.
fn by_folds(stackers: &[Stacker], rows: View, fold_of: impl Fn(usize) -> usize) -> Array2<f32> {
    let mut all: Vec<_> = stackers.iter().map(|stacker| stacker.probabilities(rows)).collect();
    let (chosen, others) = all.split_first_mut().expect("there are folds");
    for row in (0..rows.nrows()).filter(|&row| fold_of(row) > 0) {
        chosen.row_mut(row).assign(&others[fold_of(row) - 1].row(row));
    }
    all.swap_remove(0)
}

impl Stack<'_> {
    fn mixes(&self) -> bool {
        self.labels.classes <= MOST_MIXED_CLASSES
    }

    fn footprint(&self) -> Footprint {
        Stacker::footprint(self.names.len(), self.labels.classes, self.mixes())
    }

    fn row_seconds(&self) -> f64 {
        (2 * self.footprint().flops * (PASSES + FOLDS * FOLD_PASSES)) as f64 / FLOPS
    }

    fn tile(&self) -> usize {
        rows_per_tile(self.scores.width.max(FOLDS * self.labels.classes))
    }

    /// The micro-F1 of each source alone.
    fn judge(
        &self,
        rows: &Array2<f32>,
        targets: &Targets,
        progress: &Progress,
    ) -> Result<Vec<(String, f32)>> {
        let alone = |(index, name): (usize, &String)| {
            let rows = rows.slice(s![.., index * targets.classes..(index + 1) * targets.classes]);
            let training = TrainingSet { rows, targets, teaches: &|_| true };
            let (stacker, _) =
                Stacker::new(1, targets, false).fit(training, ALONE_PASSES, progress)?;
            Ok((name.clone(), best_threshold(&stacker.probabilities(rows), targets).1))
        };
        self.names.iter().enumerate().map(alone).collect()
    }

    fn describe(&self, stacker: &Stacker) -> String {
        let weights = self.names.iter().zip(stacker.weights());
        let weights: Vec<_> = weights.map(|(name, weight)| format!("{name} {weight:.2}")).collect();
        format!("auto, with the weights: {}", weights.join(", "))
    }
}

impl Stage for Stack<'_> {
    /// How many of the rows it learns from.
    type Plan = usize;
    /// The stacker, whose held-out values are probabilities.
    type Output = (Source, Summary);
    const NAME: &'static str = "stack";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let (fixed, row) = (self.cost(&0).memory, self.cost(&1).memory - self.cost(&0).memory);
        let rows = (fillable(limits.memory).saturating_sub(fixed) / row)
            .min((MOST_SECONDS / self.row_seconds()) as usize);
        let rows = rows.clamp(FEWEST_ROWS, MOST_ROWS).min(self.labels.count);
        require("the classifier", self.cost(&rows).memory, limits.memory).map(|()| rows)
    }

    fn cost(&self, &rows: &usize) -> Cost {
        let fitting = Stacker::fitting_bytes(self.names.len(), self.labels.classes, self.mixes());
        let fixed = 2 * self.labels.bytes() + fitting + (FOLDS + 2) * self.footprint().bytes;
        let memory = fixed + rows * (4 * (self.scores.width + self.labels.classes) + 32);
        Cost { memory, seconds: rows as f64 * self.row_seconds() / 2.0, ..Cost::default() }
    }

    fn tasks(&self, _: &usize) -> Vec<Task> {
        let task = Source::task(0, FOLDS, self.footprint(), self.labels);
        vec![task.writes(SUMMARY, Retention::Kept, 4 << 10)]
    }

    fn run(&self, &count: &usize, _: usize, ctx: &TaskContext) -> Result<()> {
        let (reader, folds) = (self.scores.open()?, Folds::new(self.labels.count, self.seed));
        let chosen = folds.sample(count);
        let rows = par_rows(0..count, self.scores.width, self.tile(), |tile| {
            reader.select(&Vec::from_iter(chosen[tile].iter().map(|&row| row as u32)))
        })?;
        let fold_of: Vec<usize> = chosen.iter().map(|&row| folds.of(row)).collect();
        let targets = &targets::load(self.labels)?.1.pick(chosen);
        let training = TrainingSet { rows: rows.view(), targets, teaches: &|_| true };
        let start = Stacker::new(self.names.len(), targets, self.mixes());
        let (stacker, losses) = start.fit(training, PASSES, ctx.progress)?;
        let without = |fold: usize| {
            ctx.progress.advance(1)?;
            let training =
                TrainingSet { rows: rows.view(), targets, teaches: &|row| fold_of[row] != fold };
            Ok(stacker.forgetting_rows().fit(training, FOLD_PASSES, ctx.progress)?.0)
        };
        let stackers = (0..FOLDS).map(without).collect::<Result<Vec<_>>>()?;

        let hold_out = |tile: Range<usize>| {
            let rows = reader.rows(tile.clone())?;
            Ok(by_folds(&stackers, rows.view(), |row| folds.of(tile.start + row)))
        };
        let [model, held_out] = Source::names(0);
        write_rows(ctx, &held_out, 0..self.labels.count, self.tile(), hold_out)?;
        let threshold = best_threshold(&stacker.probabilities(rows.view()), targets).0;
        let sources = self.judge(&rows, targets, ctx.progress)?;
        let summary = Summary { method: self.describe(&stacker), threshold, losses, sources };
        ctx.save(SUMMARY, &summary)?;
        ctx.save(&model, &stacker)
    }

    fn output(&self, _: &usize, files: &Files) -> Result<Self::Output> {
        let stacker = Source::output(0, files, self.footprint(), self.labels);
        Ok((stacker, files.value_or(SUMMARY, Summary::default())?))
    }
}
