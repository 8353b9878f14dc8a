//! The stage that fits the learned scorer.

use serde::{Deserialize, Serialize};

use super::clues::Clues;
use super::describe::Described;
use super::hold_out::Pairs;
use crate::budget::{MIB, require};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::binary::BinaryModel;
use crate::math::dense::View;
use crate::math::vector::add_scaled;
use crate::storage::file::FileRef;

const MODEL: &str = "model";
/// On a small graph one perceptron's ranking is noisy, most of all at its top.
const MEMBERS: u64 = 5;
/// With fewer edges or non-edges, a fit would do worse than no fit.
const FEWEST_EXAMPLES: usize = 50;

/// Small perceptrons whose log-odds add up.
#[derive(Serialize, Deserialize)]
pub struct Committee(Vec<BinaryModel>);

impl Committee {
    pub fn scores(&self, clues: View) -> Vec<f32> {
        let mut total = vec![0.0; clues.nrows()];
        self.0.iter().for_each(|member| add_scaled(&mut total, 1.0, &member.scores(clues)));
        total
    }
}

#[derive(Serialize)]
pub struct Learn {
    pub examples: Described,
    pub seed: u64,
}

impl Learn {
    pub fn has_enough(pairs: &Pairs) -> bool {
        pairs.edges.min(pairs.non_edges) >= FEWEST_EXAMPLES
    }
}

impl Stage for Learn {
    type Plan = ();
    /// A [`Committee`].
    type Output = FileRef;
    const NAME: &'static str = "train-link-scorer";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("the link scorer", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let pairs = self.examples.pairs.count();
        // The clues are held as they are, centred, scaled and shuffled.
        let memory = 2 * MIB + pairs * (4 * size_of::<Clues>() + 32);
        Cost { memory, seconds: 0.05 + 2e-5 * pairs as f64, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(MEMBERS as usize).writes(MODEL, Retention::Kept, MIB / 8)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let (clues, is_edge) = self.examples.read(0..self.examples.pairs.count())?;
        let fit = |member: u64| {
            let seed = self.seed.wrapping_add(member);
            let model = BinaryModel::fit(clues.view(), &is_edge, seed, ctx.progress)?;
            ctx.progress.advance(1).map(|()| model)
        };
        ctx.save(MODEL, &Committee((0..MEMBERS).map(fit).collect::<Result<_>>()?))
    }

    fn output(&self, (): &(), files: &Files) -> Result<FileRef> {
        Ok(files.get(MODEL))
    }
}
