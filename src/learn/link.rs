//! From scores to probabilities, and the log loss.

use serde::{Deserialize, Serialize};

use crate::math::vector::{exp, sigmoid, softmax, vectorised};

const LANES: usize = 16;
/// A product of so many factors of at most two stays finite.
const RUN: usize = 7 * LANES;

/// How scores become probabilities.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Link {
    /// A row has exactly one class.
    Softmax,
    /// A row has any number of classes, each decided apart.
    Sigmoid,
}

impl Link {
    /// Replaces scores by probabilities.
    #[inline]
    pub fn apply(self, scores: &mut [f32]) {
        match self {
            Self::Softmax => drop(softmax(scores)),
            Self::Sigmoid => vectorised!(_ => for score in scores { *score = sigmoid(*score); }),
        }
    }

    /// Returns the log loss of a row with these `classes`, and replaces its scores by the loss's
    /// gradient: the probability, less one for a true class.
    #[inline]
    pub fn loss(self, scores: &mut [f32], classes: &[u32]) -> f32 {
        let right: f32 = classes.iter().map(|&class| scores[class as usize]).sum();
        let normaliser = match self {
            Self::Softmax => softmax(scores),
            Self::Sigmoid => {
                scores.chunks_mut(RUN).map(|run| vectorised!(_ => sigmoids(run))).sum()
            }
        };
        classes.iter().for_each(|&class| scores[class as usize] -= 1.0);
        normaliser - right
    }
}

/// Applies the sigmoid to at most [`RUN`] scores, and returns the sum of their `ln(1 + e^x)`, for
/// which one logarithm of a product is enough.
#[inline(always)]
fn sigmoids(scores: &mut [f32]) -> f32 {
    let (mut sums, mut products) = ([0.0; LANES], [1.0; LANES]);
    let (whole, rest) = scores.as_chunks_mut::<LANES>();
    let mut padded = [-60.0; LANES];
    padded[..rest.len()].copy_from_slice(rest);
    for scores in whole.iter_mut().chain([&mut padded]) {
        for (score, (sum, product)) in scores.iter_mut().zip(sums.iter_mut().zip(&mut products)) {
            let small = exp(-score.abs());
            *sum += score.max(0.0);
            *product *= 1.0 + small;
            *score = if *score > 0.0 { 1.0 } else { small } / (1.0 + small);
        }
    }
    rest.copy_from_slice(&padded[..rest.len()]);
    sums.iter().sum::<f32>() + products.iter().product::<f32>().ln()
}
