//! A small network, shared by all classes, that adds to each candidate's blended log-odds.
//!
//! It sees how the base models disagree and what the node's surroundings are like, and so can
//! trust the neighbours where they are many, and the content where they are not.

use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use super::{Blend, Candidates};
use crate::error::Result;
use crate::learn::adam::Adam;
use crate::learn::examples::Targets;
use crate::learn::link::Link;
use crate::learn::network::Network;
use crate::math::dense::{flat_mut, rows_mut};
use crate::math::random::Random;
use crate::progress::Progress;

const HIDDEN: usize = 32;
const BATCH: usize = 128;
const EPOCHS: usize = 8;
const MOST_STEPS: usize = 1200;
const RATE: f32 = 1e-2;
/// The rows that give each input's mean and spread.
const SAMPLED_ROWS: usize = 512;

/// A fitted correction.
#[derive(Serialize, Deserialize)]
pub struct Correction {
    means: Array1<f32>,
    scales: Array1<f32>,
    network: Network,
    link: Link,
}

/// The blended log-odds of `rows`, and a row of inputs for each of their candidates.
fn inputs(
    candidates: &Candidates,
    blend: &Blend,
    link: Link,
    rows: &[usize],
) -> (Array2<f32>, Array2<f32>) {
    let width = candidates.width + 2;
    let mut odds = Array2::zeros((rows.len(), candidates.per_row));
    let mut inputs = Array2::zeros((rows.len() * candidates.per_row, width));
    let blocks = flat_mut(&mut inputs).chunks_exact_mut(candidates.per_row * width);
    let mut chances = vec![0.0; candidates.per_row];
    for ((&row, odds), block) in rows.iter().zip(rows_mut(odds.view_mut())).zip(blocks) {
        blend.log_odds(candidates, row, odds);
        chances.copy_from_slice(odds);
        link.apply(&mut chances);
        let top = odds.iter().copied().fold(f32::MIN, f32::max);
        let top = if link == Link::Softmax { top } else { 0.0 };
        for (at, (inputs, values)) in
            block.chunks_exact_mut(width).zip(candidates.values(row)).enumerate()
        {
            inputs[..values.len()].copy_from_slice(values);
            inputs[values.len()..].copy_from_slice(&[odds[at] - top, chances[at]]);
        }
    }
    (odds, inputs)
}

impl Correction {
    /// The size of one for candidates of this width, and the operations for each candidate.
    pub fn footprint(width: usize) -> crate::learn::learner::Footprint {
        Network::footprint(&[width + 2, HIDDEN + 2, 1])
    }

    fn standardise(&self, inputs: &mut Array2<f32>) {
        let statistics = self.means.as_slice().zip(self.scales.as_slice());
        let (means, scales) = statistics.expect("vectors are contiguous");
        for inputs in rows_mut(inputs.view_mut()) {
            for (input, (mean, scale)) in inputs.iter_mut().zip(means.iter().zip(scales)) {
                *input = ((*input - mean) * scale).clamp(-8.0, 8.0);
            }
        }
    }

    /// Fits the rows at `members`, which are in random order, on this thread.
    pub fn fit(
        candidates: &Candidates,
        blend: &Blend,
        positions: &Targets,
        members: &[usize],
        mut random: Random,
        progress: &Progress,
    ) -> Result<Self> {
        let link = positions.link;
        let (_, sample) =
            inputs(candidates, blend, link, &members[..members.len().min(SAMPLED_ROWS)]);
        let mut fitted = Self {
            means: sample.mean_axis(Axis(0)).expect("there are rows"),
            scales: sample.std_axis(Axis(0), 0.0).mapv(|spread| (spread + 1e-3).recip()),
            network: Network::constant(vec![sample.ncols(), HIDDEN, 1], &[0.0]),
            link,
        };
        fitted.network.randomise(&mut random);
        fitted.network.clear_last_layer();
        let mut gradient = vec![0.0; fitted.network.parameters.len()];
        let mut adam = Adam::new(gradient.len());
        let steps = (EPOCHS * members.len() / BATCH).clamp(1, MOST_STEPS);
        for _ in 0..steps {
            progress.check()?;
            let rows = [(); BATCH].map(|()| members[random.below(members.len())]);
            let (mut odds, mut inputs) = inputs(candidates, blend, link, &rows);
            fitted.standardise(&mut inputs);
            let loss = |changes: &mut Array2<f32>| {
                odds.iter_mut().zip(&*changes).for_each(|(odds, change)| *odds += change);
                let loss = positions.loss(&mut odds, rows);
                flat_mut(changes).copy_from_slice(flat_mut(&mut odds));
                loss
            };
            fitted.network.backpropagate(inputs.view(), None, loss, &mut gradient);
            adam.begin_scheduled_step(RATE, steps);
            adam.apply(0, &mut fitted.network.parameters, &mut gradient);
        }
        Ok(fitted)
    }

    /// The blended log-odds of `rows`, and what it would add to each.
    pub fn changes(
        &self,
        candidates: &Candidates,
        blend: &Blend,
        rows: &[usize],
    ) -> [Array2<f32>; 2] {
        let (odds, mut inputs) = inputs(candidates, blend, self.link, rows);
        self.standardise(&mut inputs);
        let changes = self.network.scores(inputs.view()).into_shape_with_order(odds.dim());
        [odds, changes.expect("a change for each candidate")]
    }
}
