//! The file of a fitted model.

use serde::{Deserialize, Serialize};

use super::Summary;
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::learn::learner::Footprint;
use crate::learn::model::Model;
use crate::storage::file::FileRef;

const MODEL: &str = "model";
const SUMMARY: &str = "summary";
const SUMMARY_BYTES: usize = 8 << 10;

/// A model that a stage saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fitted {
    /// Its file.
    pub file: FileRef,
    /// Its size and cost.
    pub footprint: Footprint,
    /// The number of classes.
    pub classes: usize,
}

impl Fitted {
    /// Declares that `task` saves a model and its summary.
    pub fn declare(task: Task, footprint: Footprint) -> Task {
        task.writes(MODEL, Retention::Kept, footprint.bytes).writes(
            SUMMARY,
            Retention::Kept,
            SUMMARY_BYTES,
        )
    }

    /// Saves them.
    pub fn save(ctx: &TaskContext, model: &Model, summary: &Summary) -> Result<()> {
        ctx.save(MODEL, model)?;
        ctx.save(SUMMARY, summary)
    }

    /// What a stage saved.
    pub fn output(files: &Files, footprint: Footprint, classes: usize) -> Result<(Self, Summary)> {
        let fitted = Self { file: files.get(MODEL), footprint, classes };
        Ok((fitted, files.value_or(SUMMARY, Summary::default())?))
    }
}
