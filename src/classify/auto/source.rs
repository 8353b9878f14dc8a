//! A model whose class scores the stacker weighs.

use serde::{Deserialize, Serialize};

use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::engine::stage::{Files, Retention, Task};
use crate::learn::learner::Footprint;
use crate::storage::file::FileRef;

/// A fitted model, and how it does on rows that are new to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub model: FileRef,
    pub footprint: Footprint,
    /// For each training node, in order, its values by a model that did not see its label.
    pub held_out: Matrix,
}

impl Source {
    /// The names of the model's file and of the held-out values', for the task at `index`.
    pub(super) fn names(index: usize) -> [String; 2] {
        [format!("model-{index}"), format!("held-out-{index}")]
    }

    /// The task at `index`, which does so much `work` and writes a source.
    pub(super) fn task(index: usize, work: usize, footprint: Footprint, labels: &Labels) -> Task {
        let ([model, held_out], bytes) = (Self::names(index), 4 * labels.count * labels.classes);
        let task = Task::new(work).writes(model, Retention::Kept, footprint.bytes);
        task.writes(held_out, Retention::Kept, bytes)
    }

    /// What that task wrote.
    pub(super) fn output(
        index: usize,
        files: &Files,
        footprint: Footprint,
        labels: &Labels,
    ) -> Self {
        let [model, held_out] = Self::names(index).map(|name| files.get(&name));
        let held_out =
            Matrix::of_stripes(labels.classes, [(held_out, 0..labels.count)].into_iter());
        Self { model, footprint, held_out }
    }
}
