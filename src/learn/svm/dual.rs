//! Coordinate descent on the dual problem, for rows whose kernel matrix is in memory.

use ndarray::Array2;

use crate::learn::examples::Targets;
use crate::math::dense::row;
use crate::math::random::Random;
use crate::math::vector::{add_scaled, vectorised};

const MOST_PASSES: usize = 100;

/// The scores before any training: the mean of each class's ±1 targets.
pub fn bias(targets: &Targets) -> Vec<f32> {
    targets.shares().into_iter().map(|share| 2.0 * share - 1.0).collect()
}

/// The target of `row` for one class.
#[inline]
pub fn sign(targets: &Targets, row: usize, class: usize) -> f32 {
    if targets.of(row).contains(&(class as u32)) { 1.0 } else { -1.0 }
}

/// The best change of one weight, the others fixed. The kernel's diagonal is one, so it is the
/// score's error, cut where the weight would leave the range from zero to `c` times the target.
#[inline(always)]
pub fn best_change(weight: f32, score: f32, sign: f32, c: f32) -> f32 {
    sign * (sign * (weight + sign - score)).clamp(0.0, c) - weight
}

/// One class's problem.
pub struct Dual {
    /// Each row's target.
    pub signs: Vec<f32>,
    /// Each row's weight.
    pub weights: Vec<f32>,
    /// Each row's score.
    pub scores: Vec<f32>,
}

impl Dual {
    /// Moves the weights of the `free` rows until none would move by `tolerance`.
    pub fn descend(&mut self, kernel: &Array2<f32>, mut free: Vec<usize>, c: f32, tolerance: f32) {
        let mut random = Random::new(&[]);
        for _ in 0..MOST_PASSES {
            // A fixed order can converge far more slowly when all kernel values are positive.
            random.shuffle(&mut free);
            let mut moved = false;
            vectorised!(_ => for &at in &free {
                let change = best_change(self.weights[at], self.scores[at], self.signs[at], c);
                if change.abs() > tolerance {
                    self.weights[at] += change;
                    add_scaled(&mut self.scores, change, row(kernel, at));
                    moved = true;
                }
            });
            if !moved {
                break;
            }
        }
    }
}
