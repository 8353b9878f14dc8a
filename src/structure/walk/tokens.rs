//! How much was really walked. On a directed graph most walks may end early, at a dead end.

use serde::Serialize;

use super::corpus::{Corpus, Group};
use crate::budget::{self, MIB};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::parallel;

const TOKENS: &str = "tokens";

/// The stage that counts the nodes in all the walks that hold a pair. A forecast expects none.
#[derive(Serialize)]
pub struct CountTokens {
    pub corpus: Corpus,
}

impl Stage for CountTokens {
    type Plan = ();
    type Output = usize;

    const NAME: &'static str = "count-tokens";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        budget::require("measuring the walks", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let seconds = self.corpus.tokens() as f64 * 2e-9;
        Cost { memory: self.corpus.index_bytes() + 2 * MIB, seconds, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(self.corpus.groups()).writes(TOKENS, Retention::Kept, 16)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let corpus = self.corpus.open()?;
        let mut tokens = 0;
        let count = |group: Group| {
            tokens += group.pairing_walks().map(<[u32]>::len).sum::<usize>();
            ctx.progress.advance(1)
        };
        parallel::map_in_order(0..self.corpus.groups(), 1, |at| corpus.group(at.start), count)?;
        ctx.save(TOKENS, &tokens)
    }

    fn output(&self, (): &(), files: &Files) -> Result<usize> {
        files.value_or(TOKENS, 0)
    }
}
