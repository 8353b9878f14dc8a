//! Skip-gram with negative sampling over walk shards, in memory or in partitions on disk.

mod batch;
mod kernel;
mod output;
mod partitioned;
mod resident;
mod table;
mod window;

use serde::{Deserialize, Serialize};

pub use self::window::MOST_WINDOW;
use crate::budget::{self, MIB};
use crate::data::element::Element;
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Parallelism, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::alias::Alias;
use crate::math::random::{Permutation, Random, mix};
use crate::math::vector::vectorised;
use crate::parallel;
use crate::structure::walk::corpus::{Corpus, Group};

/// `u32`: how often each node appears in a walk that has a pair.
const COUNTS: &str = "counts.u32";

fn vectors_name(stripe: usize) -> String {
    format!("vectors-{stripe}.f16")
}

/// Negatives are drawn in proportion to their count to the power of 3/4.
fn noise(counts: impl Iterator<Item = u32>) -> Option<Alias> {
    Alias::new(counts.map(|count| (count as f32).sqrt()).map(|root| root * root.sqrt()))
}

/// The stage that learns the structure vectors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipgram {
    /// The walks.
    pub corpus: Corpus,
    /// Their nodes end to end, which set the learning rate and the starting values.
    pub tokens: usize,
    /// The width of a vector.
    pub dimensions: usize,
    /// The farthest that a context lies from its centre, up to [`MOST_WINDOW`]. Each step shrinks
    /// it at random.
    pub window_size: usize,
    /// The negatives for each pair.
    pub negatives: usize,
    /// The passes over the walks.
    pub epochs: usize,
    /// Trains on disk in at least this many partitions, which as many workers can share.
    pub partitions: Option<usize>,
    /// The seed.
    pub seed: u64,
}

/// Where the tables are while they train.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plan {
    /// In memory.
    Resident(resident::Plan),
    /// On disk.
    Partitioned(partitioned::Plan),
}

impl Skipgram {
    /// The progress of training one row group.
    const GROUP_WORK: usize = 1 << 16;

    /// The values in a row, with padding.
    fn width(&self) -> usize {
        self.dimensions.next_multiple_of(kernel::ROW_STEP)
    }

    /// The size of the finished vectors of so many nodes.
    fn vector_bytes(&self, nodes: usize) -> usize {
        Element::F16.bytes(nodes * self.dimensions)
    }

    /// The row groups over all epochs.
    fn visits(&self) -> usize {
        self.corpus.groups() * self.epochs
    }

    /// Each epoch takes the groups in its own shuffle, which also mixes two kinds of walk.
    fn group_at(&self, visit: usize) -> usize {
        let groups = self.corpus.groups();
        Permutation::new(groups, &[self.seed, (visit / groups) as u64]).at(visit % groups)
    }

    /// The mean over the shrunk windows, in a walk of full length.
    fn pairs_per_token(&self) -> f64 {
        let length = self.corpus.length;
        let pairs = |reach: usize| reach * (2 * length - reach - 1);
        let total: usize = (1..=self.window_size).map(|reach| pairs(reach.min(length - 1))).sum();
        total as f64 / (self.window_size * length) as f64
    }

    fn pairs(&self) -> usize {
        ((self.tokens * self.epochs) as f64 * self.pairs_per_token()) as usize
    }

    /// The tokens to train, scaled to 128 dimensions and a window of 10.
    fn effort(&self) -> f64 {
        let size = (self.pairs_per_token() + 12.0) / 22.0 * (self.width() + 64) as f64 / 192.0;
        (self.tokens * self.epochs) as f64 * size
    }

    /// `pairs` over the pairs that a node has.
    fn brevity(&self, pairs: f64) -> f64 {
        pairs * self.corpus.nodes as f64 / self.pairs().max(1) as f64
    }

    /// The learning rate once a share of the training is `done`. A node in few pairs must move far
    /// with each, while past five walks of 40 large steps only add noise.
    fn rate(&self, done: f64) -> f32 {
        let wanted = 0.025 * self.brevity(2000.0).sqrt().clamp(0.25, 1.0);
        // One drawn negative stands for many, and training diverges if it moves a row too far.
        let stable = 1.6 / (self.pairs_per_token().max(10.0) * self.negatives as f64);
        (wanted.min(stable) * (1.0 - done).max(1e-3)) as f32
    }

    /// The length of a starting row. A long one lets a short corpus tell nodes apart at once, but
    /// leaves noise that a long corpus does better without.
    fn start_length(&self) -> f32 {
        self.brevity(760.0).clamp(0.15, 1.0) as f32
    }

    /// A function that writes a node's starting values, the same for its centre and its context row.
    fn initialiser(&self) -> impl Fn(usize, &mut [i16]) {
        let limit =
            (kernel::ONE * self.start_length() * (3.0 / self.dimensions as f32).sqrt()) as i32;
        move |node, row| {
            let key = Random::new(&[self.seed, node as u64]).bits();
            let fours = row.as_chunks_mut::<4>().0;
            vectorised!(_ => {
                for (values, index) in fours.iter_mut().zip(0..) {
                    *values = bytemuck::cast(mix(key ^ index));
                }
                for value in fours.as_flattened_mut() {
                    *value = ((i32::from(*value) * limit + (1 << 14)) >> 15) as i16;
                }
            });
            row[self.dimensions..].fill(0);
        }
    }

    fn counting_bytes(&self) -> usize {
        4 * self.corpus.nodes + self.corpus.index_bytes() + 2 * MIB
    }

    fn count(&self, ctx: &TaskContext) -> Result<()> {
        let corpus = self.corpus.open()?;
        let mut counts = vec![0u32; self.corpus.nodes];
        parallel::map_in_order(
            0..self.corpus.groups(),
            1,
            |group| corpus.group(group.start),
            |group: Group| {
                for &node in group.pairing_walks().flatten() {
                    counts[node as usize] = counts[node as usize].saturating_add(1);
                }
                ctx.progress.advance(Self::GROUP_WORK as u64 / 32)
            },
        )?;
        ctx.save_values(COUNTS, &counts)
    }
}

impl Stage for Skipgram {
    type Plan = Plan;
    type Output = Matrix;
    const NAME: &'static str = "skipgram";
    const VERSION: u32 = 3;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<Plan> {
        let limits = Limits { spread: self.partitions.unwrap_or(limits.spread), ..limits };
        let resident = Plan::Resident(resident::Plan::new(self, limits));
        if self.partitions.is_none()
            && limits.spread == 1
            && self.cost(&resident).memory <= limits.memory
        {
            return Ok(resident);
        }
        let partitioned =
            |memory| Plan::Partitioned(partitioned::Plan::new(self, Limits { memory, ..limits }));
        // The shape of a plan follows the memory, so the figure in a refusal is found by trying.
        let mut memory = limits.memory;
        while self.cost(&partitioned(memory)).memory > memory {
            memory += memory / 8;
        }
        budget::require("Skip-gram", memory, limits.memory)?;
        Ok(partitioned(memory))
    }

    fn cost(&self, plan: &Plan) -> Cost {
        let cost = match plan {
            Plan::Resident(plan) => plan.cost(self),
            Plan::Partitioned(plan) => plan.cost(self),
        };
        Cost { memory: cost.memory.max(self.counting_bytes()), ..cost }
    }

    fn parallelism(&self, plan: &Plan) -> Parallelism {
        match plan {
            Plan::Resident(plan) => plan.parallelism(),
            Plan::Partitioned(plan) => plan.parallelism(),
        }
    }

    fn tasks(&self, plan: &Plan) -> Vec<Task> {
        let count = Task::new(self.corpus.groups() * Self::GROUP_WORK / 32);
        let mut tasks = vec![count.writes(COUNTS, Retention::Checkpoint, 4 * self.corpus.nodes)];
        tasks.extend(match plan {
            Plan::Resident(plan) => plan.tasks(self),
            Plan::Partitioned(plan) => plan.tasks(self),
        });
        tasks
    }

    fn run(&self, plan: &Plan, index: usize, ctx: &TaskContext) -> Result<()> {
        match (plan, index.checked_sub(1)) {
            (_, None) => self.count(ctx),
            (Plan::Resident(plan), Some(index)) => plan.run(self, index, ctx),
            (Plan::Partitioned(plan), Some(index)) => plan.run(self, index, ctx),
        }
    }

    fn output(&self, plan: &Plan, files: &Files) -> Result<Matrix> {
        let stripes: Vec<_> = match plan {
            Plan::Resident(_) => std::iter::once(0..self.corpus.nodes).collect(),
            Plan::Partitioned(plan) => plan.stripes().collect(),
        };
        let stripes = stripes
            .into_iter()
            .enumerate()
            .map(|(stripe, rows)| (files.get(&vectors_name(stripe)), rows));
        Ok(Matrix::of_stripes(self.dimensions, stripes).stored_as(Element::F16))
    }
}
