//! A [`Stage`] without its types, so that the engine is compiled once and not for each stage.

use serde::Deserialize;
use serde_json::Value;

use super::record;
use super::stage::{Cost, Limits, Parallelism, Stage, Task, TaskContext};
use crate::error::{Error, Result};

/// The constants of a [`Stage`].
#[derive(Clone, Copy)]
pub struct StageKind {
    /// [`Stage::NAME`].
    pub name: &'static str,
    /// [`Stage::VERSION`].
    pub version: u32,
    /// [`Stage::DISTRIBUTED`].
    pub is_distributed: bool,
    /// [`Stage::IS_INTERMEDIATE`].
    pub is_intermediate: bool,
}

/// A plan, with all that follows from it.
pub struct Planned {
    /// The [`Stage::Plan`].
    pub plan: Value,
    /// What it takes.
    pub cost: Cost,
    /// The threads that it can use.
    pub parallelism: Parallelism,
    /// Its tasks.
    pub tasks: Vec<Task>,
}

impl Planned {
    /// The most tasks that this process runs side by side, if they are ready.
    pub fn tasks_at_once(&self, working: usize) -> usize {
        self.parallelism.tasks_at_once(rayon::current_num_threads(), self.cost.memory, working)
    }

    /// The time of all its tasks, on the threads of this process.
    pub fn seconds(&self, working: usize) -> f64 {
        let tasks = self.tasks_at_once(working);
        self.cost.seconds / self.parallelism.speedup(rayon::current_num_threads(), tasks) + 0.01
    }
}

/// Any stage. Its plans are in their JSON form.
pub trait AnyStage: Sync {
    /// Its constants.
    fn kind(&self) -> StageKind;
    /// Its settings and its input files.
    fn to_json(&self) -> Result<Value>;
    /// See [`Stage::plan`].
    fn new_plan(&self, limits: Limits) -> Result<Value>;
    /// What follows from `plan`. It fails if that is no plan of this stage.
    fn planned(&self, plan: Value) -> Result<Planned>;
    /// See [`Stage::is_weaker`].
    fn is_plan_weaker(&self, plan: &Value, roomier: &Value) -> Result<bool>;
    /// See [`Stage::run`].
    fn run_task(&self, plan: &Value, index: usize, ctx: &TaskContext) -> Result<()>;
}

/// The plan whose JSON form this is.
pub(super) fn typed<S: Stage>(plan: &Value) -> Result<S::Plan> {
    S::Plan::deserialize(plan).map_err(Error::failed)
}

impl<S: Stage> AnyStage for S {
    fn kind(&self) -> StageKind {
        StageKind {
            name: S::NAME,
            version: S::VERSION,
            is_distributed: S::DISTRIBUTED,
            is_intermediate: S::IS_INTERMEDIATE,
        }
    }

    fn to_json(&self) -> Result<Value> {
        record::to_json(self)
    }

    fn new_plan(&self, limits: Limits) -> Result<Value> {
        record::to_json(&self.plan(limits)?)
    }

    fn planned(&self, plan: Value) -> Result<Planned> {
        let own = typed::<S>(&plan)?;
        Ok(Planned {
            plan,
            cost: self.cost(&own),
            parallelism: self.parallelism(&own),
            tasks: self.tasks(&own),
        })
    }

    fn is_plan_weaker(&self, plan: &Value, roomier: &Value) -> Result<bool> {
        Ok(self.is_weaker(&typed::<S>(plan)?, &typed::<S>(roomier)?))
    }

    fn run_task(&self, plan: &Value, index: usize, ctx: &TaskContext) -> Result<()> {
        self.run(&typed::<S>(plan)?, index, ctx)
    }
}
