//! The short form of a stage that is one pass over its files, and is never forecast.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::budget::{MIB, require};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;

const SIZES: &str = "sizes";

/// A [`Stage`] of one task, with nothing to plan.
pub trait SingleTask: Serialize + Sync {
    /// What the task finds out about its files.
    type Sizes: Serialize + DeserializeOwned;
    type Output;
    const NAME: &'static str;
    const VERSION: u32 = 1;

    /// The working memory, besides a mebibyte for buffers.
    fn memory(&self) -> usize;
    fn task(&self) -> Task;
    fn write(&self, ctx: &TaskContext) -> Result<Self::Sizes>;
    fn describe(&self, sizes: Self::Sizes, files: &Files) -> Self::Output;
}

impl<T: SingleTask> Stage for T {
    type Plan = ();
    type Output = T::Output;
    const NAME: &'static str = T::NAME;
    const VERSION: u32 = T::VERSION;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("working on this run", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        Cost { memory: MIB + self.memory(), ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![self.task().writes(SIZES, Retention::Kept, 1 << 10)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        ctx.save(SIZES, &self.write(ctx)?)
    }

    fn output(&self, (): &(), files: &Files) -> Result<T::Output> {
        Ok(self.describe(files.get(SIZES).value()?, files))
    }
}
