//! The stage that fits a model to the features before any compression, once for each fold.

use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::source::{self, Source};
use crate::budget::require;
use crate::content::Embedded;
use crate::error::Result;
use crate::flow::map_in_order;
use crate::graph::labels::Labels;
use crate::learn::examples::{Targets, rows_per_tile};
use crate::learn::folds::{FOLDS, Folds};
use crate::learn::learner::Footprint;
use crate::learn::sparse::SparseModel;
use crate::learn::sparse::bins::Bins;
use crate::learn::sparse::linear::{EPOCHS, Linear};
use crate::learn::sparse::trees::{Forest, TREES};
use crate::math::dense::{flat, rows_mut};
use crate::math::random::Random;
use crate::math::sparse::SparseRows;
use crate::store::stage::{Cost, Desk, Files, Limits, Stage, Task};

/// The most time on one core that a fit may be planned to take.
const MOST_SECONDS: f64 = 30.0;
const FEWEST_ROWS: usize = 200;
const FEWEST_SLOTS: usize = 64;

/// What learns from the features.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Learner {
    Linear,
    Trees,
}

impl Learner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear model of features",
            Self::Trees => "trees of features",
        }
    }
}

#[derive(Serialize)]
pub struct FitFeatures<'a> {
    pub content: &'a Embedded,
    pub labels: &'a Labels,
    pub learner: Learner,
    pub seed: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    /// How many of the labelled nodes it learns from.
    rows: usize,
    /// The columns that a linear model tells apart.
    slots: usize,
}

impl FitFeatures<'_> {
    /// The room for the cells of so many rows, which may be longer than the average.
    fn cells(&self, rows: usize) -> usize {
        self.content.row_cells() * (rows + rows / 4 + FEWEST_ROWS)
    }

    fn row_seconds(&self) -> f64 {
        let (cells, classes) = (self.content.row_cells(), self.labels.classes);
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
                Linear::footprint(plan.slots, self.labels.classes, self.content.row_cells())
            }
            Learner::Trees => Forest::footprint(folds * TREES, self.labels.classes),
        }
    }

    fn tile(&self) -> usize {
        rows_per_tile(self.labels.classes.max(4 * self.content.row_cells()))
    }

    /// The rows of the nodes at `chosen`, and those positions; fewer if the room runs out.
    fn load(
        &self,
        (nodes, mut chosen): (&[u32], Vec<usize>),
        read: impl Fn(&[u32]) -> Result<SparseRows> + Sync,
    ) -> Result<(SparseRows, Vec<usize>)> {
        let (mut rows, mut is_full, room) =
            (SparseRows::default(), false, self.cells(chosen.len()));
        rows.columns.reserve_exact(room);
        rows.values.reserve_exact(room);
        let read =
            |tile: Range<usize>| read(&Vec::from_iter(chosen[tile].iter().map(|&at| nodes[at])));
        map_in_order(0..chosen.len(), self.tile(), read, |tile| {
            for row in (0..tile.rows()).map(|index| tile.row(index)) {
                is_full |= rows.values.len() + row.1.len() > room;
                if !is_full {
                    rows.push_row(row);
                }
            }
            Ok(())
        })?;
        chosen.truncate(rows.rows());
        Ok((rows, chosen))
    }

    /// For each fold, a model of the rows that `fold_of` puts in the others.
    fn fit(
        &self,
        plan: &Plan,
        (rows, targets): (SparseRows, Targets),
        fold_of: &[usize],
        desk: &Desk,
    ) -> Result<Vec<SparseModel>> {
        let bins = (self.learner == Learner::Trees).then(|| Bins::new(&rows, self.content.columns));
        let fit = |fold: usize| {
            let members: Vec<usize> =
                (0..rows.rows()).filter(|&row| fold_of[row] != fold).collect();
            let random = Random::new(&[self.seed, fold as u64]);
            match &bins {
                Some(bins) => Forest::fit((bins, &targets), &members, random, desk.progress)
                    .map(SparseModel::Forest),
                None => {
                    Linear::fit((&rows, &targets), members, (plan.slots, random), desk.progress)
                        .map(SparseModel::Linear)
                }
            }
        };
        (0..FOLDS).into_par_iter().map(fit).collect()
    }
}

impl Stage for FitFeatures<'_> {
    type Plan = Plan;
    type Output = Source;

    fn plan(&self, limits: Limits) -> Result<Plan> {
        let (count, columns) = (self.labels.count, self.content.columns);
        let fitting = limits.memory / 3 / FOLDS / (4 * self.labels.classes + 4);
        let slots = columns.min(fitting.max(FEWEST_SLOTS));
        let mut plan = Plan {
            rows: count.min(FEWEST_ROWS.max((MOST_SECONDS / self.row_seconds()) as usize)),
            slots,
        };
        while plan.rows > FEWEST_ROWS && self.cost(&plan).memory > limits.memory {
            plan.rows = plan.rows * 15 / 16;
        }
        require("the classifier", self.cost(&plan).memory, limits.memory).map(|()| plan)
    }

    fn cost(&self, plan: &Plan) -> Cost {
        let (cells, models) = (self.cells(plan.rows), FOLDS * self.footprint(plan, 1).bytes);
        let learning = match self.learner {
            Learner::Linear => 0,
            Learner::Trees => {
                let rows = FOLDS * plan.rows * Forest::row_bytes(self.labels.classes);
                Bins::bytes(cells, self.content.columns) + rows + 2 * models
            }
        };
        let rows = 8 * cells + (24 + 16 * FOLDS) * plan.rows + 2 * self.labels.bytes();
        let memory = self.content.reading_bytes() + rows + models + learning;
        Cost { memory, seconds: plan.rows as f64 * self.row_seconds(), ..Cost::default() }
    }

    fn tasks(&self, plan: &Plan) -> Vec<Task> {
        let steps = if self.learner == Learner::Linear { EPOCHS } else { TREES };
        vec![Source::task(0, FOLDS * steps, self.footprint(plan, FOLDS), self.labels)]
    }

    fn run(&self, plan: &Plan, _: usize, desk: &Desk) -> Result<()> {
        let (reader, weighting) = (self.content.features.open()?, self.content.weighting()?);
        let read = |nodes: &[u32]| {
            desk.progress.check()?;
            Ok(weighting.apply(&reader.select(nodes.iter().copied())?))
        };
        let ((nodes, targets), folds) =
            (source::load(self.labels)?, Folds::new(self.labels.count, self.seed));
        let (rows, chosen) = self.load((&nodes, folds.sample(plan.rows)), read)?;
        let fold_of: Vec<usize> = chosen.iter().map(|&position| folds.of(position)).collect();
        let models = self.fit(plan, (rows, targets.pick(chosen)), &fold_of, desk)?;
        let hold_out = |tile: Range<usize>| {
            let (rows, mut scores) =
                (read(&nodes[tile.clone()])?, Array2::zeros((tile.len(), targets.classes)));
            for (index, scores) in rows_mut(scores.view_mut()).enumerate() {
                models[folds.of(tile.start + index)].add_scores(rows.row(index), scores);
            }
            Ok(scores)
        };
        let [model, held_out] = Source::names(0);
        desk.write(&held_out, |file| {
            map_in_order(0..nodes.len(), self.tile(), hold_out, |scores| file.put(flat(&scores)))
        })?;
        desk.save(&model, &SparseModel::mean(models))
    }

    fn output(&self, plan: &Plan, files: &Files) -> Result<Source> {
        Ok(Source::output(0, files, self.footprint(plan, FOLDS), self.labels))
    }
}
