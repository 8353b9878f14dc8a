//! A multi-layer perceptron, trained by Adam until its spare rows stop improving.

use ndarray::{Array1, Axis};
use serde::{Deserialize, Serialize};

use super::adam::Adam;
use super::examples::{Examples, Size, Targets};
use super::learner::{Learner, Needs, Trained, Verdict};
use super::model::Scorer;
use super::network::{Lanes, Network};
use crate::error::{Error, Result};
use crate::math::dense::View;
use crate::math::random::{Permutation, Random};
use crate::progress::Progress;

/// A batch is this many lanes of this many rows.
const LANES: usize = 4;
const LANE_ROWS: usize = 64;
const BATCH: usize = LANES * LANE_ROWS;
const MOST_ROUNDS: usize = 100;
/// It stops after this many rounds without a better score, and halves its rate after half of them.
const PATIENCE: usize = 6;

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
    best: Option<(Network, Verdict)>,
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
                let truth = (targets.link, chosen.iter().map(|&row| targets.of(row)));
                Ok(state.network.add_gradient(examples.rows.pick(&chosen)?.view(), truth, gradient))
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
                + Verdict::bytes(size),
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
        let verdict = state.network.verdict(examples, spare.clone())?;
        state.stale_rounds += 1;
        if spare.is_empty() || state.best.as_ref().is_none_or(|best| verdict.loss < best.1.loss) {
            (state.best, state.stale_rounds) = (Some((state.network.clone(), verdict)), 0);
        } else if state.stale_rounds == PATIENCE / 2 {
            state.rate /= 2.0;
        }
        // With no rows to spare, it stops once it knows its training rows.
        Ok(if spare.is_empty() { loss > 0.1 } else { state.stale_rounds < PATIENCE })
    }

    fn finish(&self, state: Training, _: Examples) -> Result<Trained> {
        let (network, verdict) = state.best.expect("a step was taken");
        let method = format!("MLP with hidden layers {:?}, stopped early", self.hidden);
        Ok(verdict.on(Scorer::Network(network), method, state.losses))
    }
}

/// A small perceptron that tells two kinds of rows apart.
#[derive(Clone, Serialize, Deserialize)]
pub struct BinaryModel {
    means: Array1<f32>,
    spreads: Array1<f32>,
    network: Network,
}

/// Fits a [`BinaryModel`] to a few columns of any scale.
pub fn fit_binary(
    rows: View,
    positive: &[bool],
    seed: u64,
    progress: &Progress,
) -> Result<BinaryModel> {
    let means = rows.mean_axis(Axis(0)).ok_or_else(|| Error::invalid("no rows to learn from"))?;
    let spreads =
        rows.std_axis(Axis(0), 0.0).mapv(|spread| if spread > 1e-12 { spread } else { 1.0 });
    let targets = Targets::single(positive.iter().map(|&is| u32::from(is)).collect(), 2);
    let mlp = Mlp { hidden: vec![32, 16], rate: 5e-3, alpha: 1e-2, seed };
    let trained = mlp.fit(((&rows - &means) / &spreads).view(), &targets, progress)?;
    let Scorer::Network(network) = trained.model.scorer else {
        unreachable!("an MLP is a network")
    };
    Ok(BinaryModel { means, spreads, network })
}

impl BinaryModel {
    /// The log-odds that each row is positive. Unlike probabilities, they never round to a tie.
    pub fn scores(&self, rows: View) -> Vec<f32> {
        let mut odds = Vec::with_capacity(rows.nrows());
        for tile in rows.axis_chunks_iter(Axis(0), 1024) {
            let scores = self.network.scores(((&tile - &self.means) / &self.spreads).view());
            odds.extend(scores.outer_iter().map(|pair| pair[1] - pair[0]));
        }
        odds
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    #[test]
    fn a_binary_model_learns_an_interaction_of_badly_scaled_columns() {
        let mut random = Random::new(&[3]);
        let rows = Array2::from_shape_fn((2000, 3), |(_, at)| random.within([1e3, 1e-3, 0.0][at]));
        let positive: Vec<bool> = rows.outer_iter().map(|row| row[0] * row[1] > 0.0).collect();
        let model = fit_binary(rows.view(), &positive, 1, &Progress::default()).unwrap();
        let verdicts = model.scores(rows.view()).into_iter().zip(positive);
        assert!(verdicts.filter(|&(odds, positive)| (odds > 0.0) == positive).count() > 1900);
    }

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
