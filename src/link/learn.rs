//! The stage that fits the learned scorer to held-out edges and non-edges.

use serde::Serialize;

use super::describe::Described;
use super::scorer::PairScorer;
use crate::budget::{MIB, require};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::storage::file::FileRef;

const MODEL: &str = "model";
const MEMBERS: u64 = 5;

#[derive(Serialize)]
pub struct Learn {
    pub examples: Described,
    pub seed: u64,
}

impl Stage for Learn {
    /// How many of the pairs are passed over for each that is learned from, plus one.
    type Plan = usize;
    /// A [`PairScorer`].
    type Output = FileRef;
    const NAME: &'static str = "train-link-scorer";
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<usize> {
        const SPARSEST: usize = 4;
        require("the link scorer", self.cost(&SPARSEST).memory, limits.memory)?;
        Ok((1..SPARSEST).find(|step| self.cost(step).memory <= limits.memory).unwrap_or(SPARSEST))
    }

    fn cost(&self, step: &usize) -> Cost {
        let pairs = self.examples.pairs.count().div_ceil(*step);
        let memory = PairScorer::FIT_BYTES + pairs * PairScorer::PAIR_BYTES;
        Cost { memory, seconds: 0.05 + 3e-5 * pairs as f64, ..Cost::default() }
    }

    fn tasks(&self, _: &usize) -> Vec<Task> {
        vec![Task::new(1).writes(MODEL, Retention::Kept, MIB / 8)]
    }

    fn run(&self, &step: &usize, _: usize, ctx: &TaskContext) -> Result<()> {
        let (pairs, is_edge) = self.examples.read(0..self.examples.pairs.count())?;
        let (pairs, is_edge): (Vec<_>, Vec<_>) =
            pairs.into_iter().zip(is_edge).step_by(step).unzip();
        ctx.save(MODEL, &PairScorer::fit(&pairs, &is_edge, MEMBERS, self.seed, ctx.progress)?)
    }

    fn output(&self, _: &usize, files: &Files) -> Result<FileRef> {
        Ok(files.get(MODEL))
    }
}
