//! A multi-layer perceptron, trained by Adam until its spare rows stop improving.

use serde::{Deserialize, Serialize};

use super::adam::Adam;
use super::examples::{Examples, Size};
use super::lanes::Lanes;
use super::learner::{Calibrator, Learner, Needs, Trained};
use super::model::Scorer;
use super::network::Network;
use crate::error::Result;
use crate::math::random::{Permutation, Random};
use crate::progress::Progress;

/// A batch is this many lanes of this many rows.
const LANES: usize = 4;
const LANE_ROWS: usize = 64;
const BATCH: usize = LANES * LANE_ROWS;
const MOST_ROUNDS: usize = 100;
/// It stops after this many rounds without a better score, and halves its rate after half of them.
const PATIENCE: usize = 6;
/// With no rows to spare, it stops at this mean loss, by which it knows its training rows.
const LEARNED_LOSS: f32 = 0.1;

/// The settings of a perceptron.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mlp {
    /// The widths of the hidden layers.
    pub hidden: Vec<usize>,
    /// Adam's first rate.
    pub rate: f32,
    /// The penalty on squared weights, as in scikit-learn.
    pub alpha: f32,
    /// Names the first weights and the order of the batches.
    pub seed: u64,
}

/// A perceptron in training.
#[derive(Serialize, Deserialize)]
pub struct Training {
    network: Network,
    adam: Adam,
    rate: f32,
    best: Option<(Network, Calibrator)>,
    stale_rounds: usize,
    losses: Vec<f32>,
}

/// The batches between two checks on the spare rows: half a pass, within limits.
fn round_batches(size: Size) -> usize {
    (size.rows / BATCH / 2).clamp(4, 200)
}

impl Mlp {
    /// The perceptron of the DjCaNE paper.
    pub fn paper(seed: u64) -> Self {
        Self { hidden: vec![256, 153, 76], rate: 1e-3, alpha: 1e-5, seed }
    }

    fn widths(&self, size: Size) -> Vec<usize> {
        [&[size.width], &self.hidden[..], &[size.classes]].concat()
    }

    /// Which of `rows` rows the lane with that running number learns from. Each pass visits short
    /// runs of rows in a new order; the rows are shuffled already, and a run is one read.
    fn lane_rows(&self, rows: usize, lane: usize) -> Vec<usize> {
        let run = (rows / 2048).clamp(1, 16).next_power_of_two();
        let (runs, per_lane) = (rows.div_ceil(run), LANE_ROWS / run);
        let first_row = |turn: usize| {
            run * Permutation::new(runs, &[self.seed, (turn / runs) as u64]).at(turn % runs)
        };
        let firsts = (lane * per_lane..(lane + 1) * per_lane).map(first_row);
        firsts.flat_map(|first| first..first + run).map(|row| row % rows).collect()
    }

    /// Trains on one round of batches, and returns their mean loss.
    fn train_round(&self, state: &mut Training, examples: Examples) -> Result<f32> {
        let (targets, batches) = (examples.targets, round_batches(examples.size()));
        let (mut lanes, mut total) = (Lanes::new(LANES, state.network.parameters.len()), 0.0);
        let (rows, first) = (examples.spare().start, state.losses.len() * batches);
        for batch in first..first + batches {
            // Adam ignores the gradient's scale, so the batch's sum needs no dividing.
            let (loss, gradient) = lanes.sum(|lane, gradient| {
                let chosen = self.lane_rows(rows, batch * LANES + lane);
                let picked = examples.rows.pick(&chosen)?;
                Ok(state.network.add_gradient(picked.view(), targets, chosen, gradient))
            })?;
            total += loss + state.network.add_penalty(self.alpha, gradient);
            state.adam.begin_step(state.rate);
            state.adam.par_apply(0, &mut state.network.parameters, gradient);
        }
        Ok(total as f32 / (batches * BATCH) as f32)
    }
}

impl Learner for Mlp {
    type State = Training;

    fn needs(&self, size: Size) -> Needs {
        let model = Network::footprint(&self.widths(size));
        Needs {
            most_steps: MOST_ROUNDS,
            usual_steps: 30,
            step_flops: model.flops * (4 * BATCH * round_batches(size) + size.spare_rows()),
            state: 4 * model.bytes + 4 * MOST_ROUNDS,
            scratch: LANES * model.bytes
                + 8 * BATCH * (size.width + size.classes)
                + Calibrator::bytes(size),
            model,
        }
    }

    fn start(&self, examples: Examples, _: &Progress) -> Result<Training> {
        let prior = examples.targets.prior(0..examples.targets.rows());
        let mut network = Network::constant(self.widths(examples.size()), &prior);
        network.randomise(&mut Random::new(&[self.seed]));
        let adam = Adam::new(network.parameters.len());
        Ok(Training { network, adam, rate: self.rate, best: None, stale_rounds: 0, losses: vec![] })
    }

    fn step(&self, state: &mut Training, examples: Examples) -> Result<bool> {
        let loss = self.train_round(state, examples)?;
        state.losses.push(loss);
        let spare = examples.spare();
        let calibrator = state.network.calibrator(examples, spare.clone())?;
        state.stale_rounds += 1;
        if spare.is_empty() || state.best.as_ref().is_none_or(|best| calibrator.loss < best.1.loss)
        {
            (state.best, state.stale_rounds) = (Some((state.network.clone(), calibrator)), 0);
        } else if state.stale_rounds == PATIENCE / 2 {
            state.rate /= 2.0;
        }
        Ok(if spare.is_empty() { loss > LEARNED_LOSS } else { state.stale_rounds < PATIENCE })
    }

    fn finish(&self, state: Training, _: Examples) -> Result<Trained> {
        let (network, calibrator) = state.best.expect("a step was taken");
        let method = format!("MLP with hidden layers {:?}, stopped early", self.hidden);
        Ok(calibrator.on(Scorer::Network(network), method, state.losses))
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_pass_visits_every_row() {
        for rows in [5usize, 700, 9001] {
            let lanes = 0..(rows + 16).div_ceil(LANE_ROWS);
            let mut seen: Vec<_> =
                lanes.flat_map(|lane| Mlp::paper(1).lane_rows(rows, lane)).collect();
            seen.sort_unstable();
            seen.dedup();
            assert_eq!(seen.len(), rows);
        }
    }
}
