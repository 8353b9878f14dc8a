//! Cuts the fitting of an encoder into legs, each a task that starts from the last one's
//! checkpoint.

use std::ops::Range;

use ndarray::Array2;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use crate::error::{AtPath, Result};
use crate::flow::part;
use crate::math::dense::flat;
use crate::store::file::Stored;
use crate::store::stage::{Desk, Files, Life, Limits, Task};

const ENCODER: &str = "encoder.f32";
const LOSSES: &str = "losses";
/// The most points in a loss curve.
pub const CURVE_POINTS: usize = 50;

/// What fitting gives.
pub struct Fitted {
    pub encoder: Stored,
    pub losses: Vec<f32>,
}

impl Fitted {
    /// What the last leg wrote.
    pub fn new(files: &Files) -> Result<Self> {
        Ok(Self { encoder: files.get(ENCODER), losses: files.value_or(LOSSES, Vec::new())? })
    }

    /// Ends the last leg.
    pub fn save(encoder: &Encoder, losses: &[f32], desk: &Desk) -> Result<()> {
        desk.write(ENCODER, |file| encoder.write(file))?;
        desk.save(LOSSES, &losses)
    }
}

/// A sequence of steps, cut into legs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Legs {
    steps: usize,
    count: usize,
}

fn checkpoint(leg: usize) -> [String; 2] {
    [format!("weights-{leg}.f32"), format!("state-{leg}")]
}

impl Legs {
    /// Cuts `steps` that take `seconds`. A leg is long enough to be worth a checkpoint of `bytes`.
    pub fn new(steps: usize, seconds: f64, bytes: usize, limits: Limits) -> Self {
        let checkpoint_seconds = bytes as f64 / 0.2e9;
        let count = (seconds / limits.task_seconds.max(20.0 * checkpoint_seconds)).ceil() as usize;
        Self { steps, count: count.clamp(1, steps.max(1)) }
    }

    /// The steps of one leg.
    pub fn steps(&self, leg: usize) -> Range<usize> {
        part(self.steps, self.count, leg)
    }

    /// Whether `leg` ends the fitting.
    pub fn is_last(&self, leg: usize) -> bool {
        leg + 1 == self.count
    }

    /// The tasks, for a checkpoint whose weights and other state have these sizes.
    pub fn tasks(&self, checkpoint_bytes: [usize; 2], encoder_bytes: usize) -> Vec<Task> {
        let task = |leg: usize| {
            let before = leg.checked_sub(1).into_iter().flat_map(checkpoint);
            let task = Task::new(self.steps(leg).len()).reads(before);
            if self.is_last(leg) {
                let task = task.writes(ENCODER, Life::Kept, encoder_bytes);
                return task.writes(LOSSES, Life::Kept, 4 * CURVE_POINTS + 8);
            }
            let files = checkpoint(leg).into_iter().zip(checkpoint_bytes);
            files.fold(task, |task, (name, bytes)| task.writes(name, Life::Checkpoint, bytes))
        };
        (0..self.count).map(task).collect()
    }
}

/// Ends a leg that is not the last. The weights make room for the serialised copy of the state.
pub fn pause(leg: usize, weights: Array2<f32>, state: &impl Serialize, desk: &Desk) -> Result<()> {
    let [weights_name, state_name] = checkpoint(leg);
    desk.save_values(&weights_name, flat(&weights))?;
    drop(weights);
    desk.save(&state_name, state)
}

/// What the leg before `leg` gave to [`pause`], for weights of this `shape`.
pub fn resume<S: DeserializeOwned>(
    leg: usize,
    shape: (usize, usize),
    desk: &Desk,
) -> Result<(Array2<f32>, S)> {
    let [weights, state] = checkpoint(leg - 1).map(|name| desk.file(&name));
    // The state first: its arrays grow as they are read, and need the room.
    let state = state.value()?;
    Ok((Array2::from_shape_vec(shape, weights.values()?).at(&weights.path)?, state))
}
