//! The file of a fitted model.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::Summary;
use crate::error::Result;
use crate::learn::learner::Footprint;
use crate::learn::model::Model;
use crate::store::file::Stored;
use crate::store::stage::{Desk, Files, Life, Task};

const MODEL: &str = "model";
const SUMMARY: &str = "summary";
const SUMMARY_BYTES: usize = 8 << 10;

/// A model that a stage saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fitted {
    /// Its file.
    pub file: Stored,
    /// Its size and cost.
    pub footprint: Footprint,
    /// The number of classes.
    pub classes: usize,
}

impl Fitted {
    /// Declares that `task` saves a model and its summary.
    pub fn declare(task: Task, footprint: Footprint) -> Task {
        task.writes(MODEL, Life::Kept, footprint.bytes).writes(SUMMARY, Life::Kept, SUMMARY_BYTES)
    }

    /// Saves them.
    pub fn save(desk: &Desk, model: &Model, summary: &Summary) -> Result<()> {
        desk.save(MODEL, model)?;
        desk.save(SUMMARY, summary)
    }

    /// What a stage saved.
    pub fn output(files: &Files, footprint: Footprint, classes: usize) -> Result<(Self, Summary)> {
        let fitted = Self { file: files.get(MODEL), footprint, classes };
        Ok((fitted, files.value_or(SUMMARY, Summary::default())?))
    }

    /// The model's probabilities for `rows`.
    pub fn apply(&self, rows: &Array2<f32>) -> Result<Array2<f32>> {
        self.file.value::<Model>()?.par_predict(rows.view())
    }
}
