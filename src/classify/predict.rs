//! Applies a fitted model to every node.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fitted::Fitted;
use crate::budget::require;
use crate::combine::parts::Parts;
use crate::error::Result;
use crate::flow::{map_in_order, part};
use crate::learn::examples::rows_per_tile;
use crate::learn::learner::FLOPS;
use crate::learn::model::Model;
use crate::math::dense::flat;
use crate::store::matrix::Matrix;
use crate::store::stage::{Cost, Desk, Files, Life, Limits, Stage, Task};

/// The stage that writes a model's values for every node, in independent stripes.
#[derive(Serialize, Deserialize)]
pub struct Predict {
    nodes: usize,
    parts: Parts,
    model: Fitted,
}

fn name(stripe: usize) -> String {
    format!("scores-{stripe}")
}

impl Predict {
    pub(super) fn new(nodes: usize, parts: Parts, model: &Fitted) -> Self {
        Self { nodes, parts, model: model.clone() }
    }

    fn tile(&self) -> usize {
        rows_per_tile(self.parts.width().max(self.model.classes))
    }

    /// Stripes hold whole tiles, so their number does not change any product's rounding.
    fn stripe(&self, stripes: usize, index: usize) -> Range<usize> {
        let tiles = part(self.nodes.div_ceil(self.tile()), stripes, index);
        tiles.start * self.tile()..self.nodes.min(tiles.end * self.tile())
    }
}

impl Stage for Predict {
    /// The number of stripes.
    type Plan = usize;
    type Output = Matrix;
    const KIND: Option<&'static str> = Some("predict");

    fn plan(&self, limits: Limits) -> Result<usize> {
        let cost = self.cost(&1);
        require("the classifier", cost.memory, limits.memory)?;
        Ok(limits.tasks_for(cost.seconds, self.nodes.div_ceil(self.tile())))
    }

    fn cost(&self, _: &usize) -> Cost {
        let footprint = self.model.footprint;
        let row = self.parts.row_seconds()
            + footprint.flops as f64 / FLOPS
            + 2e-8 * self.model.classes as f64;
        Cost { memory: footprint.bytes, seconds: self.nodes as f64 * row, ..Cost::default() }
    }

    fn tasks(&self, &stripes: &usize) -> Vec<Task> {
        let task = |index| {
            let rows = self.stripe(stripes, index).len();
            Task::new(rows).writes(name(index), Life::Kept, 4 * rows * self.model.classes)
        };
        (0..stripes).map(task).collect()
    }

    fn run(&self, &stripes: &usize, index: usize, desk: &Desk) -> Result<()> {
        let (model, reader) = (self.model.file.value::<Model>()?, self.parts.open()?);
        let predict = |tile: Range<usize>| {
            desk.progress.advance(tile.len() as u64)?;
            let nodes: Vec<u32> = (tile.start as u32..tile.end as u32).collect();
            Ok(model.predict(reader.select(&nodes)?.view()))
        };
        desk.write(&name(index), |file| {
            map_in_order(self.stripe(stripes, index), self.tile(), predict, |rows| {
                file.put(flat(&rows))
            })
        })
    }

    fn output(&self, &stripes: &usize, files: &Files) -> Result<Matrix> {
        let stripe = |index| (files.get(&name(index)), self.stripe(stripes, index));
        Ok(Matrix::of_stripes(self.model.classes, (0..stripes).map(stripe)))
    }
}
