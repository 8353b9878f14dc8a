//! Applies a fitted model to every node.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::auto::Ensemble;
use super::fitted::Fitted;
use super::write_rows;
use crate::budget::require;
use crate::data::matrix::Matrix;
use crate::data::parts::Parts;
use crate::data::predictions::rank;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::learner::FLOPS;
use crate::learn::model::Model;
use crate::learn::tiles::rows_per_tile;
use crate::parallel::part_of_tiles;

/// What turns a node into probabilities.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Predictor {
    /// One model of these parts.
    Single(Parts, Fitted),
    Ensemble(Box<Ensemble>),
}

/// What a [`Predictor`] takes.
pub(super) struct Demand {
    pub classes: usize,
    /// The most values of a row in one array.
    pub width: usize,
    pub memory: usize,
    pub row_seconds: f64,
}

/// Gives the probabilities of ascending nodes, on any thread.
pub(super) type Probabilities<'a> = Box<dyn Fn(&[u32]) -> Result<Array2<f32>> + Sync + 'a>;

impl Predictor {
    pub fn demand(&self) -> Demand {
        match self {
            Self::Ensemble(ensemble) => ensemble.demand(),
            Self::Single(parts, Fitted { footprint, classes, .. }) => Demand {
                classes: *classes,
                width: parts.width().max(*classes),
                memory: footprint.bytes,
                row_seconds: parts.row_seconds() + footprint.flops as f64 / FLOPS,
            },
        }
    }

    fn open(&self) -> Result<Probabilities<'_>> {
        match self {
            Self::Ensemble(ensemble) => ensemble.open(),
            Self::Single(parts, fitted) => {
                let (model, reader) = (fitted.file.value::<Model>()?, parts.open()?);
                Ok(Box::new(move |nodes| Ok(model.predict(reader.select(nodes)?.view()))))
            }
        }
    }
}

/// The stage that writes a model's probabilities for every node, in independent stripes.
#[derive(Serialize, Deserialize)]
pub struct Predict {
    pub(super) nodes: usize,
    pub(super) model: Predictor,
    pub(super) kept: usize,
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
    const VERSION: u32 = 1;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let cost = self.cost(&1);
        require("the classifier", cost.memory, limits.memory)?;
        Ok(limits.tasks_for(cost.seconds, self.nodes.div_ceil(self.tile())))
    }

    fn cost(&self, _: &usize) -> Cost {
        let Demand { classes, memory, row_seconds, .. } = self.model.demand();
        let seconds = self.nodes as f64 * (row_seconds + 2e-8 * classes as f64);
        Cost { memory, seconds, ..Cost::default() }
    }

    fn tasks(&self, &stripes: &usize) -> Vec<Task> {
        let task = |index| {
            let rows = self.stripe(stripes, index).len();
            Task::new(rows).writes(name(index), Retention::Kept, 8 * rows * self.kept)
        };
        (0..stripes).map(task).collect()
    }

    fn run(&self, &stripes: &usize, index: usize, ctx: &TaskContext) -> Result<()> {
        let probabilities = self.model.open()?;
        let predict = |tile: Range<usize>| {
            ctx.progress.advance(tile.len() as u64)?;
            Ok(rank(
                probabilities(&Vec::from_iter(tile.start as u32..tile.end as u32))?.view(),
                self.kept,
            ))
        };
        write_rows(ctx, &name(index), self.stripe(stripes, index), self.tile(), predict)
    }

    fn output(&self, &stripes: &usize, files: &Files) -> Result<Matrix> {
        let stripe = |index| (files.get(&name(index)), self.stripe(stripes, index));
        Ok(Matrix::of_stripes(2 * self.kept, (0..stripes).map(stripe)))
    }
}
