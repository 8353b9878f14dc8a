//! From scores to probabilities, and the log loss.

use serde::{Deserialize, Serialize};

use crate::math::vector::{exp, sigmoid, softmax};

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
            Self::Sigmoid => scores.iter_mut().for_each(|score| *score = sigmoid(*score)),
        }
    }

    /// Returns the log loss of a row with these `classes`, and replaces its scores by the loss's
    /// gradient: the probability, less one for a true class.
    #[inline]
    pub fn loss(self, scores: &mut [f32], classes: &[u32]) -> f32 {
        let right: f32 = classes.iter().map(|&class| scores[class as usize]).sum();
        let normaliser = match self {
            Self::Softmax => softmax(scores),
            Self::Sigmoid => scores.chunks_mut(64).map(sigmoids).sum(),
        };
        classes.iter().for_each(|&class| scores[class as usize] -= 1.0);
        normaliser - right
    }
}

/// Applies the sigmoid to at most 64 scores, and returns the sum of their `ln(1 + e^x)`, for which
/// one logarithm of a product is enough.
#[inline]
fn sigmoids(scores: &mut [f32]) -> f32 {
    let (mut sum, mut product) = (0.0, 1.0f32);
    for score in scores {
        let small = exp(-score.abs());
        sum += score.max(0.0);
        product *= 1.0 + small;
        *score = if *score > 0.0 { 1.0 } else { small } / (1.0 + small);
    }
    sum + product.ln()
}
