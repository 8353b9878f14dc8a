//! The Adam optimiser (Kingma and Ba), with the usual constants.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::math::vector::vectorised;

const MEAN_DECAY: f32 = 0.9;
const SQUARE_DECAY: f32 = 0.999;
const EPSILON: f32 = 1e-8;
/// Added to the averages, so that those of an idle weight never become slow subnormal numbers.
const FLOOR: f32 = 1e-30;
/// The parameters that one thread updates at a time.
const CHUNK: usize = 16 << 10;

/// Running averages of each parameter's gradient and of its square: 8 bytes a parameter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adam {
    means: Vec<f32>,
    squares: Vec<f32>,
    steps: i32,
    /// The current rate, corrected for the averages' start at zero.
    rate: f32,
}

impl Adam {
    /// The state before the first step.
    pub fn new(parameters: usize) -> Self {
        Self { means: vec![0.0; parameters], squares: vec![0.0; parameters], steps: 0, rate: 0.0 }
    }

    /// Begins a step of the given rate.
    pub fn begin_step(&mut self, rate: f32) {
        self.steps = self.steps.saturating_add(1);
        let warmth = |decay: f32| 1.0 - decay.powi(self.steps);
        self.rate = rate * warmth(SQUARE_DECAY).sqrt() / warmth(MEAN_DECAY);
    }

    /// Begins a step of a schedule whose rate rises to `peak` over the first tenth of `steps`, and
    /// then falls to zero. Returns that rate.
    pub fn begin_scheduled_step(&mut self, peak: f32, steps: usize) -> f32 {
        let done = self.steps as f32 / steps as f32;
        let rate = peak * (10.0 * (done + 1.0 / steps as f32)).min((1.0 - done) / 0.9).min(1.0);
        self.begin_step(rate);
        rate
    }

    /// Moves `weights`, which are the parameters from `first` on, against `gradient`, and zeroes
    /// the gradient.
    pub fn apply(&mut self, first: usize, weights: &mut [f32], gradient: &mut [f32]) {
        update(self.rate, weights, gradient, &mut self.means[first..], &mut self.squares[first..]);
    }

    /// [`Self::apply`] on all threads, with the same result.
    pub fn par_apply(&mut self, first: usize, weights: &mut [f32], gradient: &mut [f32]) {
        let arrays = [weights, gradient, &mut self.means[first..], &mut self.squares[first..]];
        let [weights, gradient, means, squares] = arrays.map(|array| array.par_chunks_mut(CHUNK));
        (weights, gradient, means, squares).into_par_iter().for_each(
            |(weights, gradient, means, squares)| {
                update(self.rate, weights, gradient, means, squares)
            },
        );
    }
}

fn update(
    rate: f32,
    weights: &mut [f32],
    gradient: &mut [f32],
    means: &mut [f32],
    squares: &mut [f32],
) {
    let len = weights.len();
    let (gradient, means, squares) = (&mut gradient[..len], &mut means[..len], &mut squares[..len]);
    vectorised!(_ => for at in 0..len {
        let derivative = std::mem::take(&mut gradient[at]);
        means[at] = MEAN_DECAY * means[at] + (1.0 - MEAN_DECAY) * derivative + FLOOR;
        squares[at] = SQUARE_DECAY * squares[at] + (1.0 - SQUARE_DECAY) * derivative * derivative + FLOOR;
        weights[at] -= rate * means[at] / (squares[at].sqrt() + EPSILON);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_step_moves_each_weight_by_the_rate() {
        let (mut adam, mut weights, mut gradient) = (Adam::new(5), [1.0; 3], [4.0, -0.01, 0.0]);
        adam.begin_step(0.1);
        adam.par_apply(2, &mut weights, &mut gradient);
        assert!(weights.iter().zip([0.9, 1.1, 1.0]).all(|(a, b)| (a - b).abs() < 1e-4));
        assert_eq!(gradient, [0.0; 3]);
    }
}
