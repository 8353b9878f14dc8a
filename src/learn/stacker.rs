//! The last model of an ensemble: it learns how far to trust each source of class scores.
//!
//! A row holds the sources' scores side by side. Its log-odds are
//! `prior + bias + Σ root² source + row * mixing`. The weights are squares, so that no source counts
//! against itself by chance. Where one class's score really speaks for another, as when neighbours
//! differ in label, enough rows can outweigh the strong penalty on `mixing`.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, s};
use serde::{Deserialize, Serialize};

use super::examples::Targets;
use super::lanes::Lanes;
use super::lbfgs::{Lbfgs, Stop};
use super::learner::Footprint;
use super::link::Link;
use super::tiles::rows_per_tile;
use crate::data::matrix::shaped;
use crate::error::Result;
use crate::math::dense::{View, add_product, rows_mut};
use crate::math::vector::{add_scaled, dot};
use crate::progress::Progress;

const LANES: usize = 8;
/// The penalty on each weight's distance from an equal share.
const WEIGHT_RIDGE: f32 = 1.0;
const BIAS_RIDGE: f32 = 10.0;
const MIXING_RIDGE: f32 = 200.0;
/// The degrees of freedom of Student's prior on the mixing.
const MIXING_FREEDOM: f32 = 20.0;
const TOLERANCE: f64 = 1e-5;

/// A stacker, fitted or not.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stacker {
    link: Link,
    sources: usize,
    prior: Vec<f32>,
    /// The root of each source's weight, the bias, then any mixing matrix.
    parameters: Vec<f32>,
}

/// Rows of scores, of which only some teach.
#[derive(Clone, Copy)]
pub struct TrainingSet<'a> {
    /// The sources' scores, by models that did not see the row's classes.
    pub rows: View<'a>,
    /// The rows' classes.
    pub targets: &'a Targets,
    /// Whether a row teaches.
    pub teaches: &'a (dyn Fn(usize) -> bool + Sync),
}

impl Stacker {
    fn count(sources: usize, classes: usize, mixes: bool) -> usize {
        sources + classes + usize::from(mixes) * sources * classes * classes
    }

    /// The size and cost of one.
    pub fn footprint(sources: usize, classes: usize, mixes: bool) -> Footprint {
        let count = Self::count(sources, classes, mixes);
        Footprint {
            bytes: 4 * (count + classes) + 32,
            flops: 2 * count + 40 * sources * (classes + 8),
        }
    }

    /// The memory that fitting one takes, besides its rows.
    pub fn fitting_bytes(sources: usize, classes: usize, mixes: bool) -> usize {
        let count = Self::count(sources, classes, mixes);
        Lbfgs::bytes(count) + 4 * (LANES + 2) * count
    }

    /// One that trusts all sources alike.
    pub fn new(sources: usize, targets: &Targets, mixes: bool) -> Self {
        let mut parameters = vec![0.0; Self::count(sources, targets.classes, mixes)];
        parameters[..sources].fill((sources as f32).sqrt().recip());
        Self { link: targets.link, sources, prior: targets.prior(0..targets.rows()), parameters }
    }

    /// A start for a fit to other rows. It keeps only the few weights, which remember no one row.
    pub fn forgetting_rows(&self) -> Self {
        let mut start = self.clone();
        start.parameters[self.sources..].fill(0.0);
        start
    }

    /// The weight of each source.
    pub fn weights(&self) -> impl Iterator<Item = f32> {
        self.parameters[..self.sources].iter().map(|root| root * root)
    }

    fn log_odds(&self, rows: View) -> Array2<f32> {
        let (classes, weights) = (self.prior.len(), self.weights().collect::<Vec<_>>());
        let (bias, mixing) = self.parameters[self.sources..].split_at(classes);
        let mut odds = Array2::zeros((rows.nrows(), classes));
        for (odds, row) in rows_mut(odds.view_mut()).zip(rows.outer_iter()) {
            odds.copy_from_slice(&self.prior);
            add_scaled(odds, 1.0, bias);
            let sources = row.to_slice().expect("rows are contiguous").chunks_exact(classes);
            sources.zip(&weights).for_each(|(scores, &weight)| add_scaled(odds, weight, scores));
        }
        if !mixing.is_empty() {
            add_product(odds.view_mut(), 1.0, rows, shaped(mixing, classes));
        }
        odds
    }

    /// The probabilities of `rows`, on this thread.
    pub fn probabilities(&self, rows: View) -> Array2<f32> {
        let mut odds = self.log_odds(rows);
        rows_mut(odds.view_mut()).for_each(|odds| self.link.apply(odds));
        odds
    }

    /// Returns the log loss of a tile of the lesson, and adds its gradient.
    fn add_gradient(&self, training: TrainingSet, tile: Range<usize>, gradient: &mut [f32]) -> f64 {
        let (rows, classes) = (training.rows.slice(s![tile.clone(), ..]), self.prior.len());
        let (roots, rest) = gradient.split_at_mut(self.sources);
        let (bias, mixing) = rest.split_at_mut(classes);
        let (mut errors, mut loss) = (self.log_odds(rows), 0.0);
        let mut agreement = vec![0.0; rows.ncols()];
        for ((errors, row), index) in rows_mut(errors.view_mut()).zip(rows.outer_iter()).zip(tile) {
            if !(training.teaches)(index) {
                errors.fill(0.0);
                continue;
            }
            loss += f64::from(self.link.loss(errors, training.targets.of(index)));
            add_scaled(bias, 1.0, errors);
            let sources = row.to_slice().expect("rows are contiguous").chunks_exact(classes);
            for (sums, scores) in agreement.chunks_exact_mut(classes).zip(sources) {
                sums.iter_mut().zip(scores).zip(&*errors).for_each(|((sum, a), b)| *sum += a * b);
            }
        }
        for ((derivative, root), sums) in
            roots.iter_mut().zip(&self.parameters).zip(agreement.chunks(classes))
        {
            *derivative += 2.0 * root * sums.iter().sum::<f32>();
        }
        if !mixing.is_empty() {
            let gradients = ArrayViewMut2::from_shape((rows.ncols(), classes), mixing);
            add_product(gradients.expect("the mixing's shape"), 1.0, rows.t(), errors.view());
        }
        loss
    }

    /// Returns the penalty, and adds its gradient.
    fn add_penalty(&self, gradient: &mut [f32]) -> f64 {
        let mut penalty = 0.0;
        for (derivative, root) in gradient.iter_mut().zip(&self.parameters[..self.sources]) {
            let excess = root * root - (self.sources as f32).recip();
            penalty += WEIGHT_RIDGE * excess * excess / 2.0;
            *derivative += WEIGHT_RIDGE * excess * 2.0 * root;
        }
        let (bias, mixing) = self.parameters[self.sources..].split_at(self.prior.len());
        let (bias_slopes, gradients) = gradient[self.sources..].split_at_mut(bias.len());
        penalty += BIAS_RIDGE * dot(bias, bias) / 2.0;
        add_scaled(bias_slopes, BIAS_RIDGE, bias);
        // Student's prior on each source's block: a ridge that gives way where the rows insist.
        let block = bias.len().pow(2);
        let bend = (MIXING_FREEDOM + block as f32) / 2.0;
        for (values, gradients) in mixing.chunks(block).zip(gradients.chunks_mut(block)) {
            let size = MIXING_RIDGE * dot(values, values) / 2.0 / bend;
            penalty += bend * size.ln_1p();
            add_scaled(gradients, MIXING_RIDGE / (1.0 + size), values);
        }
        penalty.into()
    }

    fn objective(&self, training: TrainingSet) -> Result<(f64, Vec<f32>)> {
        let (rows, tile) = (training.rows.nrows(), rows_per_tile(training.rows.ncols()));
        let lanes = Lanes::new(LANES, self.parameters.len());
        let (loss, mut gradient) = lanes.sum_tiles(rows, tile, |tile, gradient| {
            Ok(self.add_gradient(training, tile, gradient))
        })?;
        let penalty = self.add_penalty(&mut gradient);
        Ok((loss + penalty, gradient))
    }

    /// Fits it in at most so many passes. Also returns the loss per row after each.
    pub fn fit(
        mut self,
        training: TrainingSet,
        passes: usize,
        progress: &Progress,
    ) -> Result<(Self, Vec<f32>)> {
        let (mut losses, mut least) = (Vec::new(), f32::INFINITY);
        let stop = Stop { passes, tolerance: TOLERANCE };
        let search = Lbfgs::minimise(self.parameters.clone(), stop, |point| {
            progress.check()?;
            self.parameters.copy_from_slice(point);
            let (loss, gradient) = self.objective(training)?;
            least = least.min(loss as f32 / training.rows.nrows() as f32);
            losses.push(least);
            Ok((loss, gradient))
        })?;
        self.parameters.copy_from_slice(search.best());
        Ok((self, losses))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::testing::{assert_gradient, blobs};
    use crate::math::random::Random;

    #[test]
    fn gradients_match_numeric_ones() {
        let (rows, targets) = blobs(20, 6, 3, 1.0);
        for (link, mixes) in [(Link::Softmax, true), (Link::Sigmoid, true), (Link::Softmax, false)]
        {
            let targets = Targets { link, ..targets.clone() };
            let training =
                TrainingSet { rows: rows.view(), targets: &targets, teaches: &|row| row != 3 };
            let (mut stacker, mut random) = (Stacker::new(2, &targets, mixes), Random::new(&[1]));
            stacker.parameters.iter_mut().for_each(|value| *value += random.within(0.1));
            assert_gradient(&stacker.parameters, |point| {
                Stacker { parameters: point.into(), ..stacker.clone() }.objective(training).unwrap()
            });
        }
    }

    #[test]
    fn the_fit_reaches_a_minimum_where_noise_weighs_little() {
        let (mut random, targets) = (Random::new(&[2]), blobs(4000, 1, 2, 0.0).1);
        let score =
            |(row, column): (usize, usize)| f32::from(column == row % 2) + random.within(1.0);
        let rows = Array2::from_shape_fn((4000, 4), score);
        let training = TrainingSet { rows: rows.view(), targets: &targets, teaches: &|_| true };
        let fitted = Stacker::new(2, &targets, false).fit(training, 50, &Progress::default());
        let (stacker, _) = fitted.unwrap();
        assert!(
            stacker.objective(training).unwrap().1.iter().all(|derivative| derivative.abs() < 1.0)
        );
        let weights: Vec<f32> = stacker.weights().collect();
        assert!(weights[0] > 10.0 * weights[1], "{weights:?}");
    }
}
