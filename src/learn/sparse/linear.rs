//! Logistic regression by stochastic descent, with an Adagrad rate for each column.

use serde::{Deserialize, Serialize};

use super::Row;
use crate::error::Result;
use crate::learn::examples::Targets;
use crate::learn::learner::Footprint;
use crate::math::random::Random;
use crate::math::sparse::SparseRows;
use crate::math::vector::{add_scaled, dot, vectorised};
use crate::progress::Progress;

/// Stopping this early is the only penalty on the weights.
pub const EPOCHS: usize = 5;
const RATE: f32 = 0.5;
/// The squared gradient that each column starts with, which bounds its first step.
const FIRST_SQUARE: f32 = 0.01;

/// A weight for each slot and class. Columns past the last slot wrap around.
#[derive(Serialize, Deserialize)]
pub struct Linear {
    slots: u32,
    pub(super) weights: Vec<f32>,
}

impl Linear {
    /// The size of a model, and its cost on rows of so many cells.
    pub fn footprint(slots: usize, classes: usize, cells: usize) -> Footprint {
        Footprint { bytes: 4 * slots * (classes + 1) + 32, flops: 20 * cells * (classes + 16) }
    }

    /// Fits the rows at `members`. Reports a unit of work for each epoch.
    pub fn fit(
        rows: &SparseRows,
        targets: &Targets,
        mut members: Vec<usize>,
        slots: usize,
        mut random: Random,
        progress: &Progress,
    ) -> Result<Self> {
        let (classes, prior) = (targets.classes, targets.prior(members.iter().copied()));
        let mut model = Self { slots: slots as u32, weights: vec![0.0; slots * classes] };
        let (mut squares, mut errors) = (vec![FIRST_SQUARE; slots], prior.clone());
        for _ in 0..EPOCHS {
            random.shuffle(&mut members);
            for batch in members.chunks(1024) {
                progress.check()?;
                for &member in batch {
                    errors.copy_from_slice(&prior);
                    model.add_scores(rows.row(member), &mut errors);
                    targets.link.loss(&mut errors, targets.of(member));
                    model.descend(rows.row(member), &errors, &mut squares);
                }
            }
            progress.advance(1)?;
        }
        Ok(model)
    }

    #[inline(always)]
    fn slot(&self, column: u32) -> usize {
        (if column < self.slots { column } else { column % self.slots }) as usize
    }

    fn descend(&mut self, (columns, values): Row, errors: &[f32], squares: &mut [f32]) {
        let square = dot(errors, errors);
        // A row that is right already would only make slow subnormal numbers.
        if square < 1e-10 {
            return;
        }
        vectorised!(_ => for (&column, &value) in columns.iter().zip(values) {
            let slot = self.slot(column);
            squares[slot] += value * value * square;
            let step = -RATE * value / squares[slot].sqrt();
            add_scaled(&mut self.weights[slot * errors.len()..], step, errors);
        })
    }

    pub(super) fn add_scores(&self, (columns, values): Row, scores: &mut [f32]) {
        vectorised!(_ => for (&column, &value) in columns.iter().zip(values) {
            add_scaled(scores, value, &self.weights[self.slot(column) * scores.len()..]);
        })
    }

    pub(super) fn plus(mut self, other: &Self) -> Self {
        add_scaled(&mut self.weights, 1.0, &other.weights);
        self
    }
}
