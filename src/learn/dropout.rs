//! A network of one hidden layer, trained with dropout and AdamW for a fixed number of steps.

use serde::{Deserialize, Serialize};

use super::adam::Adam;
use super::examples::{Examples, Size};
use super::lanes::Lanes;
use super::network::{Dropout, Network};
use crate::error::Result;
use crate::math::random::{Permutation, Random};
use crate::progress::Progress;

const LANES: usize = 4;
const FEWEST_STEPS: usize = 150;
/// Rows seen, past which more labels bring fewer passes over them.
const MOST_ROWS_SEEN: usize = 2_500_000;
const WEIGHT_DECAY: f32 = 0.05;

/// The settings of such a network.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DropoutNetwork {
    /// The width of the hidden layer.
    pub hidden: usize,
    /// The most passes over the rows.
    pub epochs: usize,
}

/// More rows afford larger batches, which multiply faster.
fn lane_rows(rows: usize) -> usize {
    (rows / 256).next_power_of_two().clamp(32, 128)
}

impl DropoutNetwork {
    /// The most threads that training can use.
    pub const THREADS: usize = LANES;

    /// The widths of its layers.
    pub fn widths(&self, size: Size) -> [usize; 3] {
        [size.width, self.hidden, size.classes]
    }

    /// The steps of training. Every row is seen.
    pub fn steps(&self, rows: usize) -> usize {
        let seen = (self.epochs * rows).min(MOST_ROWS_SEEN).max(rows);
        seen.div_ceil(LANES * lane_rows(rows)).max(FEWEST_STEPS)
    }

    /// The operations of training.
    pub fn flops(&self, size: Size) -> usize {
        let rows_seen = self.steps(size.rows) * LANES * lane_rows(size.rows);
        3 * rows_seen * Network::footprint(&self.widths(size)).flops
    }

    /// The memory of training, besides the rows.
    pub fn bytes(&self, size: Size) -> usize {
        let batch = 12 * LANES * lane_rows(size.rows) * self.widths(size).iter().sum::<usize>();
        (LANES + 3) * Network::footprint(&self.widths(size)).bytes + batch
    }

    /// Fits the `members` among examples that are in random order. Its scores are log-odds, less
    /// those of how common each class is. Reports a unit of work for each step.
    pub fn fit(
        &self,
        examples: Examples,
        members: &[usize],
        seed: u64,
        progress: &Progress,
    ) -> Result<Network> {
        let size = examples.size();
        let prior = examples.targets.prior(members.iter().copied());
        let mut network = Network::constant(self.widths(size).into(), &prior);
        network.randomise(&mut Random::new(&[seed]));
        let mut adam = Adam::new(network.parameters.len());
        let mut lanes = Lanes::new(LANES, network.parameters.len());
        // A run of rows is one read.
        let run = (members.len() / 2048).clamp(1, 16).next_power_of_two();
        let runs: Vec<_> = members.chunks(run).collect();
        let lane_runs = lane_rows(size.rows) / run.min(32);
        let steps = self.steps(size.rows);
        let peak = 2.5e-4 * ((LANES * lane_rows(size.rows)) as f32).sqrt();
        for step in 0..steps {
            let (_, gradient) = lanes.sum(|lane, gradient| {
                let first = (step * LANES + lane) * lane_runs;
                let chosen = (first..first + lane_runs).flat_map(|turn| {
                    let order = Permutation::new(runs.len(), &[seed, (turn / runs.len()) as u64]);
                    runs[order.at(turn % runs.len())].iter().copied()
                });
                let chosen: Vec<usize> = chosen.collect();
                let random = Random::new(&[seed, 1, first as u64]);
                let dropout = &mut Dropout { input: 0.125, hidden: 0.3125, random };
                let rows = examples.rows.pick(&chosen)?;
                Ok(network.add_gradient_with_dropout(
                    rows,
                    examples.targets,
                    chosen,
                    dropout,
                    gradient,
                ))
            })?;
            let kept = 1.0 - WEIGHT_DECAY * adam.begin_scheduled_step(peak, steps);
            network.parameters.iter_mut().for_each(|weight| *weight *= kept);
            adam.par_apply(0, &mut network.parameters, gradient);
            progress.advance(1)?;
        }
        let biases = network.parameters.iter_mut().rev();
        biases.zip(prior.iter().rev()).for_each(|(bias, prior)| *bias -= prior);
        Ok(network)
    }
}
