//! The shape that every stage has, so that local runs, resume, forecasts and clusters share one
//! path.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use super::context::TaskContext;
pub use super::parallelism::Parallelism;
pub use super::task::{Retention, Task};
use crate::error::Result;
use crate::storage::file::FileRef;

/// A part of a run, whose tasks write files.
///
/// Its identity is its name, its version and its serialised form: the settings and the input files
/// that decide its output. A change to any of them makes it another stage.
pub trait Stage: Serialize + Sync {
    /// The choices that depend on the budget. They are saved, and fix the output's bytes.
    type Plan: Serialize + DeserializeOwned + Sync;
    /// How later stages refer to what it made.
    type Output;
    /// Names it in run folders and in a cluster's tasks, so it never changes.
    const NAME: &'static str;
    /// Raised whenever the same settings and inputs would give other bytes.
    const VERSION: u32;
    /// Whether a cluster's workers can run its tasks.
    const DISTRIBUTED: bool = false;
    /// Whether its files go at the end of its [group](Driver::group), unless the result has them.
    /// That suits large files which any change to the group's inputs would replace.
    const IS_INTERMEDIATE: bool = false;

    /// Fits the work into `limits`, or refuses with the budget that would do.
    fn plan(&self, limits: Limits) -> Result<Self::Plan>;
    /// Whether `plan` gave up quality for want of memory that `roomier` has. The stage is then
    /// redone, even if it was finished.
    fn is_weaker(&self, _plan: &Self::Plan, _roomier: &Self::Plan) -> bool {
        false
    }

    /// What the plan takes.
    fn cost(&self, plan: &Self::Plan) -> Cost;
    /// How many threads its tasks can use. Tasks that would leave some idle run side by side.
    fn parallelism(&self, _plan: &Self::Plan) -> Parallelism {
        Parallelism::serial_share(0.05)
    }

    /// The tasks, each after those whose files it reads.
    fn tasks(&self, plan: &Self::Plan) -> Vec<Task>;
    /// Runs the task at `index`. All but its drafts get the same bytes every time.
    fn run(&self, plan: &Self::Plan, index: usize, ctx: &TaskContext) -> Result<()>;
    /// Describes the output. In a forecast the files do not exist.
    fn output(&self, plan: &Self::Plan, files: &Files) -> Result<Self::Output>;
}

/// What a plan must respect.
#[derive(Clone, Copy, Debug, Serialize, serde::Deserialize)]
pub struct Limits {
    /// The working memory, in bytes.
    pub memory: usize,
    /// About how long a task should take.
    pub task_seconds: f64,
    /// The least number of tasks for work that a cluster can share.
    pub spread: usize,
    /// Whether disposable files have a folder of their own, which may be on a faster disk.
    #[serde(default)]
    pub has_scratch: bool,
}

impl Limits {
    /// How many tasks share `seconds` of independent work, of `most` pieces at most.
    pub fn tasks_for(&self, seconds: f64, most: usize) -> usize {
        ((seconds / self.task_seconds).ceil() as usize).max(self.spread).clamp(1, most.max(1))
    }
}

/// What a stage takes, besides the files that its tasks declare.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The working memory that it can't do without.
    pub memory: usize,
    /// The further memory that it uses if the budget has it, with no effect on its output.
    pub elastic: usize,
    /// The disk that a task uses and frees again.
    pub spill: usize,
    /// The time on one core of the reference machine.
    pub seconds: f64,
}

/// The output files of a stage; none in a forecast.
#[derive(Clone, Debug, Default)]
pub struct Files(pub BTreeMap<String, FileRef>);

impl Files {
    /// The file of that name, or a placeholder in a forecast.
    pub fn get(&self, name: &str) -> FileRef {
        self.0.get(name).cloned().unwrap_or_default()
    }

    /// The value in the file of that name, or `forecast` if it does not exist yet.
    pub fn value_or<T: DeserializeOwned>(&self, name: &str, forecast: T) -> Result<T> {
        self.0.get(name).map_or(Ok(forecast), FileRef::value)
    }
}
