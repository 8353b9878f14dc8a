//! Applies a fitted model to every node.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::auto::{Inputs, Level};
use super::fitted::Fitted;
use super::gather::SelectRows;
use crate::budget::require;
use crate::data::matrix::Matrix;
use crate::data::parts::Parts;
use crate::data::predictions::rank;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::learner::FLOPS;
use crate::learn::model::Model;
use crate::learn::tiles::rows_per_tile;
use crate::math::dense::flat;
use crate::parallel::{map_in_order, part_of_tiles};

/// What turns a node into predictions.
#[derive(Serialize, Deserialize)]
pub(super) enum Predictor {
    /// One model of these parts, of which so many classes are kept.
    Single(Parts, Fitted, usize),
    /// The last level of an ensemble.
    Stacked(Box<(Inputs, Level)>),
    /// An earlier level, whose folds are kept apart.
    ByFold(Box<(Inputs, Level)>),
}

/// What a [`Predictor`] takes.
pub(super) struct Demand {
    /// The most values of a row in one array.
    pub width: usize,
    pub memory: usize,
    pub row_seconds: f64,
}

impl Predictor {
    fn demand(&self) -> Demand {
        match self {
            Self::Single(parts, Fitted { footprint, classes, .. }, _) => Demand {
                width: parts.width().max(*classes),
                memory: footprint.bytes,
                row_seconds: parts.row_seconds()
                    + footprint.flops as f64 / FLOPS
                    + 2e-8 * *classes as f64,
            },
            Self::Stacked(model) => model.1.demand(&model.0, false),
            Self::ByFold(model) => model.1.demand(&model.0, true),
        }
    }

    fn columns(&self) -> usize {
        match self {
            Self::Single(.., kept) => 2 * kept,
            Self::Stacked(model) => Level::columns(&model.0, false),
            Self::ByFold(model) => Level::columns(&model.0, true),
        }
    }

    fn open(&self) -> Result<SelectRows<'_>> {
        match self {
            Self::Single(parts, fitted, kept) => {
                let model: Model = fitted.file.value()?;
                let reader = parts.open()?;
                Ok(Box::new(move |nodes| {
                    Ok(rank(model.predict(reader.select(nodes)?.view()).view(), *kept))
                }))
            }
            Self::Stacked(model) => model.1.open(&model.0),
            Self::ByFold(model) => model.1.open_by_fold(&model.0),
        }
    }
}

/// The stage that writes a model's predictions for every node, in independent stripes.
#[derive(Serialize, Deserialize)]
pub struct Predict {
    pub(super) nodes: usize,
    pub(super) model: Predictor,
}

fn name(stripe: usize) -> String {
    format!("scores-{stripe}")
}

impl Predict {
    fn tile(&self) -> usize {
        rows_per_tile(self.model.demand().width)
    }

    fn stripe(&self, stripes: usize, index: usize) -> Range<usize> {
        part_of_tiles(self.nodes, self.tile(), stripes, index)
    }
}

impl Stage for Predict {
    /// The number of stripes.
    type Plan = usize;
    type Output = Matrix;
    const NAME: &'static str = "predict";
    const VERSION: u32 = 4;
    const DISTRIBUTED: bool = true;
    const IS_INTERMEDIATE: bool = true;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let cost = self.cost(&1);
        require("the classifier", cost.memory, limits.memory)?;
        Ok(limits.tasks_for(cost.seconds, self.nodes.div_ceil(self.tile())))
    }

    fn cost(&self, _: &usize) -> Cost {
        let Demand { memory, row_seconds, .. } = self.model.demand();
        let seconds = self.nodes as f64 * row_seconds;
        Cost { memory, seconds, ..Cost::default() }
    }

    fn tasks(&self, &stripes: &usize) -> Vec<Task> {
        let task = |index| {
            let rows = self.stripe(stripes, index).len();
            Task::new(rows).writes(name(index), Retention::Kept, 4 * rows * self.model.columns())
        };
        (0..stripes).map(task).collect()
    }

    fn run(&self, &stripes: &usize, index: usize, ctx: &TaskContext) -> Result<()> {
        let predictions = self.model.open()?;
        let predict = |tile: Range<usize>| {
            ctx.progress.advance(tile.len() as u64)?;
            predictions(&Vec::from_iter(tile.start as u32..tile.end as u32))
        };
        ctx.write(&name(index), |file| {
            map_in_order(self.stripe(stripes, index), self.tile(), predict, |rows| {
                file.put(flat(&rows))
            })
        })
    }

    fn output(&self, &stripes: &usize, files: &Files) -> Result<Matrix> {
        let stripe = |index| (files.get(&name(index)), self.stripe(stripes, index));
        Ok(Matrix::of_stripes(self.model.columns(), (0..stripes).map(stripe)))
    }
}
