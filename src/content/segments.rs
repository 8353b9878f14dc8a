//! Cuts the fitting of an encoder into segments, each a task that starts from the last one's
//! checkpoint.

use std::ops::Range;

use ndarray::Array2;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::linear_map::LinearMap;
use crate::engine::stage::{Files, Limits, Retention, Task, TaskContext};
use crate::error::{AtPath, Result};
use crate::math::dense::flat;
use crate::parallel::part;
use crate::storage::file::FileRef;

const ENCODER: &str = "encoder.f32";
const LOSSES: &str = "losses";
/// The most points in a loss curve.
pub const CURVE_POINTS: usize = 50;

/// What fitting gives.
pub struct Fitted {
    pub encoder: FileRef,
    pub losses: Vec<f32>,
}

impl Fitted {
    /// What the last segment wrote.
    pub fn new(files: &Files) -> Result<Self> {
        Ok(Self { encoder: files.get(ENCODER), losses: files.value_or(LOSSES, Vec::new())? })
    }

    /// Ends the last segment.
    pub fn save(encoder: &LinearMap, losses: &[f32], ctx: &TaskContext) -> Result<()> {
        ctx.write(ENCODER, |file| encoder.write(file))?;
        ctx.save(LOSSES, &losses)
    }
}

/// A sequence of steps, cut into segments.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Segments {
    steps: usize,
    count: usize,
}

fn checkpoint(segment: usize) -> [String; 2] {
    [format!("weights-{segment}.f32"), format!("state-{segment}")]
}

impl Segments {
    /// Cuts `steps` that take `seconds`. A segment is long enough to be worth a checkpoint of `bytes`.
    pub fn new(steps: usize, seconds: f64, bytes: usize, limits: Limits) -> Self {
        let checkpoint_seconds = bytes as f64 / 0.2e9;
        let count = (seconds / limits.task_seconds.max(20.0 * checkpoint_seconds)).ceil() as usize;
        Self { steps, count: count.clamp(1, steps.max(1)) }
    }

    /// The steps of one segment.
    pub fn steps(&self, segment: usize) -> Range<usize> {
        part(self.steps, self.count, segment)
    }

    /// Whether `segment` ends the fitting.
    pub fn is_last(&self, segment: usize) -> bool {
        segment + 1 == self.count
    }

    /// The tasks, for a checkpoint whose weights and other state have these sizes.
    pub fn tasks(&self, checkpoint_bytes: [usize; 2], encoder_bytes: usize) -> Vec<Task> {
        let task = |segment: usize| {
            let before = segment.checked_sub(1).into_iter().flat_map(checkpoint);
            let task = Task::new(self.steps(segment).len()).reads(before);
            if self.is_last(segment) {
                let task = task.writes(ENCODER, Retention::Kept, encoder_bytes);
                return task.writes(LOSSES, Retention::Kept, 4 * CURVE_POINTS + 8);
            }
            let files = checkpoint(segment).into_iter().zip(checkpoint_bytes);
            files.fold(task, |task, (name, bytes)| task.writes(name, Retention::Checkpoint, bytes))
        };
        (0..self.count).map(task).collect()
    }
}

/// Ends a segment that is not the last. The weights make room for the serialised copy of the state.
pub fn pause(
    segment: usize,
    weights: Array2<f32>,
    state: &impl Serialize,
    ctx: &TaskContext,
) -> Result<()> {
    let [weights_name, state_name] = checkpoint(segment);
    ctx.save_values(&weights_name, flat(&weights))?;
    drop(weights);
    ctx.save(&state_name, state)
}

/// What the segment before `segment` gave to [`pause`], for weights of this `shape`.
pub fn resume<S: DeserializeOwned>(
    segment: usize,
    shape: (usize, usize),
    ctx: &TaskContext,
) -> Result<(Array2<f32>, S)> {
    let [weights, state] = checkpoint(segment - 1).map(|name| ctx.file(&name));
    // The state first: its arrays grow as they are read, and need the room.
    let state = state.value()?;
    Ok((Array2::from_shape_vec(shape, weights.values()?).at(&weights.path)?, state))
}
