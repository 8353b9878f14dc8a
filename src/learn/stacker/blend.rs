//! A weighted sum of the base models' scores.
//!
//! A candidate's log-odds are `prior + bias + e^t Σ root² score`. The weights are squares, so that
//! no model counts against itself by chance. A penalty holds them near their priors until the
//! rows say otherwise, while the temperature `t` is nearly free, which calibrates a few rows too.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::Candidates;
use crate::error::Result;
use crate::learn::examples::Targets;
use crate::learn::lbfgs::{Lbfgs, Stop};
use crate::math::dense::rows_mut;
use crate::progress::Progress;

const WEIGHT_RIDGE: f32 = 15.0;
const TEMPERATURE_RIDGE: f32 = 2.0;
const BIAS_RIDGE: f32 = 10.0;
/// A root of zero would never move.
const LEAST_START: f32 = 0.03;
const STOP: Stop = Stop { passes: 60, tolerance: 2e-5 };

/// A fitted blend.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blend {
    /// The weight of each base model.
    pub weights: Vec<f32>,
    /// The log-odds of each class, and of all that are no candidate, before any score.
    offsets: Vec<f32>,
}

/// What a blend is fitted to. A point of the search is `t`, the roots, then the biases.
pub struct Objective<'a> {
    pub candidates: &'a Candidates,
    /// The [positions](Candidates::positions) of the rows' classes.
    pub positions: &'a Targets,
    /// The rows to learn from.
    pub members: &'a [usize],
    /// The weight of each base model before any row is seen.
    pub prior_weights: &'a [f32],
    /// The offsets without any bias.
    pub prior: &'a [f32],
}

impl Objective<'_> {
    fn blend(&self, point: &[f32]) -> Blend {
        let (roots, biases) = point[1..].split_at(self.prior_weights.len());
        Blend {
            weights: roots.iter().map(|root| point[0].exp() * root * root).collect(),
            offsets: self.prior.iter().zip(biases).map(|(prior, bias)| prior + bias).collect(),
        }
    }

    /// The penalised log loss, and its gradient.
    pub(super) fn evaluate(&self, point: &[f32]) -> (f64, Vec<f32>) {
        let blend = self.blend(point);
        let models = self.prior_weights.len();
        let mut gradient = vec![0.0; point.len()];
        let mut by_weight = vec![0.0; models];
        let mut errors = vec![0.0; self.candidates.per_row];
        let mut loss = 0.0;
        for &row in self.members {
            blend.log_odds(self.candidates, row, &mut errors);
            loss += f64::from(self.positions.link.loss(&mut errors, self.positions.of(row)));
            let candidates = self.candidates.classes(row).iter().zip(self.candidates.values(row));
            for (error, (&class, scores)) in errors.iter().zip(candidates) {
                gradient[1 + models + class as usize] += error;
                by_weight.iter_mut().zip(scores).for_each(|(sum, score)| *sum += error * score);
            }
        }
        let mut penalty = TEMPERATURE_RIDGE * point[0] * point[0];
        gradient[0] = TEMPERATURE_RIDGE * point[0];
        for (model, (by_weight, prior_weight)) in
            by_weight.iter().zip(self.prior_weights).enumerate()
        {
            let root = point[1 + model];
            let excess = root * root - prior_weight;
            penalty += WEIGHT_RIDGE * excess * excess;
            gradient[0] += by_weight * blend.weights[model];
            gradient[1 + model] = 2.0 * root * (by_weight * point[0].exp() + WEIGHT_RIDGE * excess);
        }
        for (derivative, bias) in gradient.iter_mut().zip(point).skip(1 + models) {
            penalty += BIAS_RIDGE * bias * bias;
            *derivative += BIAS_RIDGE * bias;
        }
        (loss + f64::from(penalty) / 2.0, gradient)
    }

    /// The blend that minimises it.
    pub fn minimise(&self, progress: &Progress) -> Result<Blend> {
        let roots = self.prior_weights.iter().map(|weight| weight.max(LEAST_START).sqrt());
        let start = [0.0].into_iter().chain(roots).chain(self.prior.iter().map(|_| 0.0)).collect();
        let search =
            Lbfgs::minimise(start, STOP, |point| progress.check().map(|()| self.evaluate(point)))?;
        Ok(self.blend(search.best()))
    }
}

impl Blend {
    /// The memory of fitting one to so many classes.
    pub fn fitting_bytes(classes: usize) -> usize {
        Lbfgs::bytes(classes + 32)
    }

    /// The log-odds of the candidates of `rows`.
    pub fn all_log_odds(&self, candidates: &Candidates, rows: &[usize]) -> Array2<f32> {
        let mut all = Array2::zeros((rows.len(), candidates.per_row));
        rows_mut(all.view_mut())
            .zip(rows)
            .for_each(|(odds, &row)| self.log_odds(candidates, row, odds));
        all
    }

    /// Sets `odds` to the log-odds of one row's candidates.
    pub fn log_odds(&self, candidates: &Candidates, row: usize, odds: &mut [f32]) {
        let candidates = candidates.classes(row).iter().zip(candidates.values(row));
        for (odds, (&class, scores)) in odds.iter_mut().zip(candidates) {
            let terms = self.weights.iter().zip(scores).map(|(weight, score)| weight * score);
            *odds = self.offsets[class as usize] + terms.sum::<f32>();
        }
    }
}
