//! The stage that fits a model to sparse rows, once for each fold.

use std::ops::Range;

use ndarray::{Array2, Axis};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::inputs::{Input, InputReader};
use super::source::Source;
use crate::budget::require;
use crate::classify::{fillable, targets, write_rows};
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::examples::Targets;
use crate::learn::folds::{FOLDS, Folds};
use crate::learn::learner::Footprint;
use crate::learn::sparse::SparseModel;
use crate::learn::sparse::bins::Bins;
use crate::learn::sparse::linear::{EPOCHS, Linear};
use crate::learn::sparse::trees::{Forest, TREES};
use crate::learn::tiles::rows_per_tile;
use crate::math::dense::rows_mut;
use crate::math::random::Random;
use crate::math::sparse::SparseRows;
use crate::parallel::map_in_order;

/// The most time on one core that a fit may be planned to take.
const MOST_SECONDS: f64 = 30.0;
const BY_FOLD: &str = "by-fold";
const FEWEST_ROWS: usize = 200;
const FEWEST_SLOTS: usize = 64;

/// What learns from the rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Learner {
    Linear,
    Trees,
}

impl Learner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear model",
            Self::Trees => "trees",
        }
    }
}

#[derive(Serialize)]
pub struct FitSparse<'a> {
    pub input: &'a Input,
    pub labels: &'a Labels,
    pub learner: Learner,
    /// So many first nodes are scored by every fold's model.
    pub scored_nodes: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    /// How many of the labelled nodes it learns from.
    rows: usize,
    /// The columns that a linear model tells apart.
    slots: usize,
    /// The room for the rows' cells.
    cells: usize,
}

impl FitSparse<'_> {
    /// Room for so many rows that are `slack` quarters longer than the average.
    fn with_room(&self, rows: usize, slots: usize, slack: usize) -> Plan {
        let room = (rows + slack * rows / 4 + FEWEST_ROWS).min(self.input.filled_rows());
        Plan { rows, slots, cells: room * self.input.row_cells() }
    }

    fn row_seconds(&self) -> f64 {
        let (cells, classes) = (self.input.row_cells(), self.labels.classes);
        let each_fold = match self.learner {
            Learner::Linear => EPOCHS * (cells + 4) * (classes + 24) / 3,
            Learner::Trees => TREES * (cells + 24) * (classes + 4) / 4,
        };
        1e-9 * (FOLDS * each_fold) as f64
    }

    /// The size and cost of the mean of so many folds' models.
    fn footprint(&self, plan: &Plan, folds: usize) -> Footprint {
        match self.learner {
            Learner::Linear => {
                Linear::footprint(plan.slots, self.labels.classes, self.input.row_cells())
            }
            Learner::Trees => Forest::footprint(folds * TREES, self.labels.classes),
        }
    }

    fn tile(&self) -> usize {
        rows_per_tile((FOLDS * self.labels.classes).max(4 * self.input.row_cells()))
    }

    /// The rows of `nodes`, or of as many as `room` cells hold.
    fn load(
        &self,
        nodes: &[u32],
        room: usize,
        read: &InputReader,
        ctx: &TaskContext,
    ) -> Result<SparseRows> {
        let (mut rows, mut is_full) = (SparseRows::default(), false);
        rows.columns.reserve_exact(room);
        rows.values.reserve_exact(room);
        let keep = |tile: SparseRows| {
            for row in (0..tile.rows()).map(|index| tile.row(index)) {
                is_full |= rows.values.len() + row.1.len() > room;
                if !is_full {
                    rows.push_row(row);
                }
            }
            ctx.progress.check()
        };
        map_in_order(0..nodes.len(), self.tile(), |tile| read(&nodes[tile]), keep)?;
        Ok(rows)
    }

    /// Writes the `scores` of so many rows to one of the task's files.
    fn write(
        &self,
        name: &str,
        rows: usize,
        scores: impl Fn(Range<usize>) -> Result<Array2<f32>> + Sync,
        ctx: &TaskContext,
    ) -> Result<()> {
        let scores = |tile| ctx.progress.check().and_then(|()| scores(tile));
        write_rows(ctx, name, 0..rows, self.tile(), scores)
    }

    /// For each fold, a model of the rows that `fold_of` puts in the others.
    fn fit(
        &self,
        plan: &Plan,
        rows: SparseRows,
        targets: Targets,
        fold_of: &[usize],
        ctx: &TaskContext,
    ) -> Result<Vec<SparseModel>> {
        let bins = (self.learner == Learner::Trees).then(|| Bins::new(&rows, self.input.columns()));
        let fit = |fold: usize| {
            let members: Vec<usize> =
                (0..rows.rows()).filter(|&row| fold_of[row] != fold).collect();
            let random = Random::new(&[self.seed, fold as u64]);
            match &bins {
                Some(bins) => Forest::fit(bins, &targets, &members, random, ctx.progress)
                    .map(SparseModel::Forest),
                None => Linear::fit(&rows, &targets, members, plan.slots, random, ctx.progress)
                    .map(SparseModel::Linear),
            }
        };
        (0..FOLDS).into_par_iter().map(fit).collect()
    }
}

impl Stage for FitSparse<'_> {
    type Plan = Plan;
    /// The mean of the folds' models, and each one's scores side by side.
    type Output = (Source, Matrix);
    const NAME: &'static str = "fit-sparse";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<Plan> {
        let fitting = limits.memory / 3 / FOLDS / (4 * self.labels.classes + 4);
        let slots = self.input.columns().min(fitting.max(FEWEST_SLOTS));
        let mut rows =
            self.labels.count.min(FEWEST_ROWS.max((MOST_SECONDS / self.row_seconds()) as usize));
        let needed = |rows, slack| self.cost(&self.with_room(rows, slots, slack)).memory;
        while rows > FEWEST_ROWS && needed(rows, 1) > fillable(limits.memory) {
            rows = rows * 15 / 16;
        }
        require("the classifier", needed(rows, 1), limits.memory)?;
        // The labelled nodes are often those with the most words and links.
        let slack =
            [16, 8, 4].into_iter().find(|&slack| needed(rows, slack) <= fillable(limits.memory));
        Ok(self.with_room(rows, slots, slack.unwrap_or(1)))
    }

    fn cost(&self, plan: &Plan) -> Cost {
        let (cells, models) = (plan.cells, FOLDS * self.footprint(plan, 1).bytes);
        let learning = match self.learner {
            Learner::Linear => 0,
            Learner::Trees => {
                let rows = FOLDS * plan.rows * Forest::row_bytes(self.labels.classes);
                Bins::bytes(cells, self.input.columns()) + rows + 2 * models
            }
        };
        let rows = 8 * cells + (24 + 16 * FOLDS) * plan.rows + 2 * self.labels.bytes();
        let memory = self.input.reading_bytes() + rows + models + learning;
        Cost { memory, seconds: plan.rows as f64 * self.row_seconds(), ..Cost::default() }
    }

    fn tasks(&self, plan: &Plan) -> Vec<Task> {
        let steps = if self.learner == Learner::Linear { EPOCHS } else { TREES };
        let task = Source::task(0, FOLDS * steps, self.footprint(plan, FOLDS), self.labels);
        vec![task.writes(
            BY_FOLD,
            Retention::Kept,
            4 * self.scored_nodes * FOLDS * self.labels.classes,
        )]
    }

    fn run(&self, plan: &Plan, _: usize, ctx: &TaskContext) -> Result<()> {
        let (read, (nodes, targets)) = (self.input.open()?, targets::load(self.labels)?);
        let (folds, classes) = (Folds::new(nodes.len(), self.seed), targets.classes);
        let mut chosen = folds.sample(plan.rows);
        let chosen_nodes = chosen.iter().map(|&at| nodes[at]);
        let rows = self.load(&Vec::from_iter(chosen_nodes), plan.cells, &read, ctx)?;
        chosen.truncate(rows.rows());
        let fold_of: Vec<usize> = chosen.iter().map(|&position| folds.of(position)).collect();
        let models = self.fit(plan, rows, targets.pick(chosen), &fold_of, ctx)?;
        let hold_out = |tile: Range<usize>| {
            let rows = read(&nodes[tile.clone()])?;
            let mut scores = Array2::zeros((tile.len(), classes));
            for (index, scores) in rows_mut(scores.view_mut()).enumerate() {
                models[folds.of(tile.start + index)].add_scores(rows.row(index), scores);
            }
            Ok(scores)
        };
        let by_fold = |tile: Range<usize>| {
            let rows = read(&Vec::from_iter(tile.start as u32..tile.end as u32))?;
            let mut scores = Array2::zeros((tile.len(), FOLDS * classes));
            for (model, mut columns) in
                models.iter().zip(scores.axis_chunks_iter_mut(Axis(1), classes))
            {
                columns.assign(&model.scores(&rows, classes));
            }
            Ok(scores)
        };
        let [model, held_out] = Source::names(0);
        self.write(&held_out, nodes.len(), hold_out, ctx)?;
        self.write(BY_FOLD, self.scored_nodes, by_fold, ctx)?;
        ctx.save(&model, &SparseModel::mean(models))
    }

    fn output(&self, plan: &Plan, files: &Files) -> Result<Self::Output> {
        let stripe = (files.get(BY_FOLD), 0..self.scored_nodes);
        let by_fold = Matrix::of_stripes(FOLDS * self.labels.classes, [stripe].into_iter());
        Ok((Source::output(0, files, self.footprint(plan, FOLDS), self.labels), by_fold))
    }
}
