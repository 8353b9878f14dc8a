//! Turns scores into probabilities that mean what they say, and chooses the multi-label threshold.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::examples::Targets;
use super::lbfgs::{Lbfgs, Stop};
use super::link::Link;
use super::metrics::{Tally, decide};
use crate::error::Result;
use crate::math::dense::{ViewMut, row, rows_mut};
use crate::math::vector::{add_scaled, dot};

/// Holds the scale's logarithm near its guess when there are few rows, or none wrong.
const SCALE_RIDGE: f32 = 4.0;
const SHIFT_RIDGE: f32 = 1.0;
const STOP: Stop = Stop { passes: 30, tolerance: 1e-4 };

/// Probabilities are `link(scale * score + shift)`. Only multi-label classes have shifts, so the
/// order of a single-label row's classes never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    link: Link,
    scale: f32,
    shifts: Vec<f32>,
}

impl Calibration {
    /// Fits the `scores` of rows that the model did not learn from, starting at the scale `guess`.
    /// Also returns their mean log loss.
    pub fn fit(scores: &Array2<f32>, targets: &Targets, guess: f32) -> Result<(Self, f32)> {
        let link = targets.link;
        let at =
            |point: &[f32]| Self { link, scale: guess * point[0].exp(), shifts: point[1..].into() };
        let objective = |point: &[f32]| {
            let (mut loss, mut gradient) = at(point).loss(scores, targets);
            for (index, (derivative, value)) in gradient.iter_mut().zip(point).enumerate() {
                let ridge = if index == 0 { SCALE_RIDGE } else { SHIFT_RIDGE };
                loss += f64::from(ridge * value * value / 2.0);
                *derivative += ridge * value;
            }
            Ok((loss, gradient))
        };
        let shifts = if link == Link::Sigmoid { targets.classes } else { 0 };
        let search = Lbfgs::minimise(vec![0.0; 1 + shifts], STOP, objective)?;
        Ok((at(search.best()), search.loss() as f32 / scores.nrows().max(1) as f32))
    }

    /// The log loss, and its gradient by the scale's logarithm and by the shifts.
    fn loss(&self, scores: &Array2<f32>, targets: &Targets) -> (f64, Vec<f32>) {
        let (mut loss, mut gradient) = (0.0, vec![0.0; 1 + self.shifts.len()]);
        let mut errors = vec![0.0; targets.classes];
        for index in 0..scores.nrows() {
            errors.copy_from_slice(row(scores, index));
            self.adjust(&mut errors);
            loss += f64::from(self.link.loss(&mut errors, targets.of(index)));
            gradient[0] += self.scale * dot(&errors, row(scores, index));
            add_scaled(&mut gradient[1..], 1.0, &errors);
        }
        (loss, gradient)
    }

    fn adjust(&self, scores: &mut [f32]) {
        scores.iter_mut().for_each(|score| *score *= self.scale);
        add_scaled(scores, 1.0, &self.shifts);
    }

    /// Replaces scores by probabilities.
    pub fn apply(&self, scores: ViewMut) {
        for scores in rows_mut(scores) {
            self.adjust(scores);
            self.link.apply(scores);
        }
    }
}

/// The threshold with the best micro-F1 on these rows (none for single labels), and that score.
pub fn best_threshold(probabilities: &Array2<f32>, targets: &Targets) -> (Option<f32>, f32) {
    let score = |threshold| {
        let (mut tally, mut classes) = (Tally::new(targets.classes), Vec::new());
        for index in 0..probabilities.nrows() {
            decide(row(probabilities, index), threshold, &mut classes);
            tally.add(targets.of(index), &classes);
        }
        (threshold, tally.micro_f1() as f32)
    };
    if targets.link == Link::Softmax {
        return score(None);
    }
    // With true probabilities the best threshold is half the best F1, so never above a half.
    let lower = (2..20).rev().map(|step| score(Some(step as f32 / 40.0)));
    lower.fold(score(Some(0.5)), |best, next| if next.1 > best.1 { next } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;
    use crate::math::vector::sigmoid;

    #[test]
    fn it_recovers_the_scale_that_made_the_labels() {
        let mut random = Random::new(&[1]);
        let scores = Array2::from_shape_simple_fn((8000, 2), || random.within(1.0));
        let second = |at| f64::from(sigmoid(3.0 * (scores[[at, 1]] - scores[[at, 0]])));
        let classes = (0..8000).map(|at| u32::from(random.unit() < second(at))).collect();
        let (calibration, _) =
            Calibration::fit(&scores, &Targets::single(classes, 2), 1.0).unwrap();
        assert!((calibration.scale - 3.0).abs() < 0.15, "{calibration:?}");
    }
}
