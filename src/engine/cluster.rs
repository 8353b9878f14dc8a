//! Hands tasks to other processes, through files that any engine can pass around.
//!
//! The driver writes an order for each task of a round. A worker needs only the order's path and
//! the same file system. It takes no lock, and may run twice or die halfway.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::any_stage::AnyStage;
use super::folder::{self, RunFolder};
use super::manifest::RunManifest;
use super::record::{self, FORMAT_1_RELEASE, RELEASE};
use super::schedule::Schedule;
use super::stage::{Stage, Task};
use super::stage_dir::{Receipt, StageDir};
use crate::budget::Budget;
use crate::error::{AtPath, Error, Result};
use crate::progress::Progress;
use crate::storage::file;

/// NFS remembers for up to a minute that a file did not exist.
const STALE_LOOKUPS: Duration = Duration::from_secs(70);

/// Processes that can run orders.
pub trait Workers: Sync {
    /// How many tasks they run at once.
    fn count(&self) -> usize;
    /// Has [`run_order`](crate::pipeline::run_order) called on every order, and returns when all are done. Several times a
    /// second it tells `done` the positions of the newly finished ones, and stops if that fails.
    fn run(&self, orders: &[PathBuf], done: &(dyn Fn(&[usize]) -> Result<()> + Sync))
    -> Result<()>;
    /// The budget for each of them, given the `asked` one. One that `is_default` may be lowered;
    /// another that they can't hold is refused.
    fn budget(&self, asked: u64, _is_default: bool) -> Result<u64> {
        Ok(asked)
    }

    /// Whether the driver ends after each round, and another begins.
    fn is_detached(&self) -> bool {
        false
    }
}

/// The pending tasks that can run at once. Those that read nothing would all be ready from the
/// start, and fill the disk, so they wait for their turn.
pub(crate) fn round(tasks: &[Task], schedule: &Schedule, pending: &[usize]) -> Vec<usize> {
    let reads_nothing = |task: usize| tasks[task].inputs().next().is_none();
    let joins =
        |&task: &usize| schedule.is_ready(task) && reads_nothing(task) == reads_nothing(pending[0]);
    pending.iter().copied().take_while(joins).collect()
}

/// Opening a folder makes NFS ask its server again what the folder holds.
fn refresh(folder: &Path) {
    fs::read_dir(folder).map(|mut names| names.next()).ok();
}

/// The receipt of a task that a worker on another host has reported as done.
pub(crate) fn await_receipt(dir: &StageDir, task: usize, progress: &Progress) -> Result<Receipt> {
    let started = Instant::now();
    while started.elapsed() < STALE_LOOKUPS {
        if let Some(receipt) = dir.receipt(task)? {
            return Ok(receipt);
        }
        progress.check()?;
        refresh(&dir.folder);
        std::thread::sleep((started.elapsed() / 4).min(Duration::from_millis(500)));
    }
    let folder = dir.folder.display();
    Err(Error::failed(format!("a worker left no result: do all of them share {folder}?")))
}

/// A type of stage that workers can run.
pub(crate) struct WorkerStage {
    name: &'static str,
    version: u32,
    run: fn(&TaskSpec, usize, &Progress) -> Result<()>,
}

impl WorkerStage {
    pub const fn of<S: Stage + DeserializeOwned>() -> Self {
        Self { name: S::NAME, version: S::VERSION, run: TaskSpec::run_as::<S> }
    }
}

/// An order: all that a worker needs to run one task.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskSpec {
    /// The driver's release; none in format 1.
    release: Option<String>,
    /// The stage's name and version.
    kind: String,
    #[serde(default)]
    version: u32,
    stage: Value,
    plan: Value,
    stage_dir: StageDir,
    /// The worker's budget.
    pub memory: u64,
    task: usize,
}

impl TaskSpec {
    pub fn new(stage: &dyn AnyStage, plan: &Value, dir: &StageDir, budget: Budget) -> Result<Self> {
        Ok(Self {
            release: Some(RELEASE.into()),
            kind: stage.kind().name.into(),
            version: stage.kind().version,
            stage: stage.to_json()?,
            plan: plan.clone(),
            stage_dir: dir.clone(),
            memory: budget.total() as u64,
            task: 0,
        })
    }

    /// Writes this order for each of `tasks`, in place of the last round's.
    pub fn issue(mut self, tasks: &[usize], folder: &RunFolder) -> Result<Vec<PathBuf>> {
        let orders = folder.orders();
        folder::remove_folder(&orders)?;
        fs::create_dir_all(&orders).at(&orders)?;
        let key = self.stage_dir.key();
        let write = |&task: &usize| {
            // A receipt from before would pass for the worker's.
            file::remove(&self.stage_dir.receipt_path(task))?;
            self.task = task;
            let path = orders.join(format!("{key}.{task}.json"));
            record::write(&path, &self).map(|()| path)
        };
        tasks.iter().map(write).collect()
    }

    pub fn read(path: &Path) -> Result<Self> {
        // The folder of orders is made anew for each round.
        path.ancestors().skip(1).take(2).for_each(refresh);
        let missing = "there is no such order; its round is over, or this host does not share the run's folder";
        record::read(path)?.ok_or_else(|| Error::in_file(path, missing))
    }

    /// Runs the task, if the driver has the same code for it as `stages`.
    pub fn run(&self, stages: &[WorkerStage], memory: usize, progress: &Progress) -> Result<()> {
        let release = self.release.as_deref().unwrap_or(FORMAT_1_RELEASE);
        let is_same = |stage: &&WorkerStage| {
            (RELEASE, stage.name, stage.version) == (release, &self.kind, self.version)
        };
        let Some(stage) = stages.iter().find(is_same) else {
            return Err(Error::invalid(format!(
                "this order is for version {} of {} in djcane {release}, and this worker, djcane \
                 {RELEASE}, has other code: install the same release everywhere",
                self.version, self.kind
            )));
        };
        (stage.run)(self, memory, progress)
    }

    fn run_as<S: Stage + DeserializeOwned>(
        &self,
        memory: usize,
        progress: &Progress,
    ) -> Result<()> {
        let stage = S::deserialize(&self.stage).map_err(Error::failed)?;
        let plan = S::Plan::deserialize(&self.plan).map_err(Error::failed)?;
        let tasks = stage.tasks(&plan);
        self.stage_dir.run((&stage, &plan), (&tasks, self.task), memory, progress).map(drop)
    }
}

/// The orders of a run's current round that no worker has finished.
pub fn ready_orders(run: &Path) -> Result<Vec<PathBuf>> {
    let folder = RunFolder::new(run, None)?;
    RunManifest::existing(&folder)?;
    let paths =
        folder::names_in(&folder.orders()).into_iter().map(|name| folder.orders().join(name));
    let is_open = |order: TaskSpec| !matches!(order.stage_dir.receipt(order.task), Ok(Some(_)));
    Ok(paths.filter(|path| TaskSpec::read(path).is_ok_and(is_open)).collect())
}
