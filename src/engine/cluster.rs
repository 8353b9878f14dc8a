//! Hands tasks to other processes, through files that any engine can pass around.
//!
//! The driver writes an order for each task of a round. A worker needs only the order's path and
//! the same file system. It takes no lock, and may run twice or die halfway.

use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folder::{self, RunFolder};
use super::manifest::RunManifest;
use super::record;
use super::schedule::Schedule;
use super::stage::{Stage, Task};
use super::stage_dir::StageDir;
use crate::commands::job::Job;
use crate::commands::run::{RunSummary, Until};
use crate::error::{AtPath, Error, Result};
use crate::math::pages;
use crate::progress::Progress;
use crate::settings::resources::Resources;
use crate::storage::file;
use crate::structure::{skipgram, walk};
use crate::{classify, content, propagate};

/// Processes that can run orders.
pub trait Workers: Sync {
    /// How many tasks they run at once.
    fn count(&self) -> usize;
    /// Has [`run_order`] called on every order, and returns when all are done. Several times a
    /// second it tells `done` the positions of the newly finished ones, and stops if that fails.
    fn run(&self, orders: &[PathBuf], done: &(dyn Fn(&[usize]) -> Result<()> + Sync))
    -> Result<()>;
    /// Whether the driver ends after each round, and another begins.
    fn is_detached(&self) -> bool {
        false
    }
}

/// Where [`Job::commit`] stopped.
#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Round {
    /// These orders can run now, in any order and at once.
    Orders(Vec<PathBuf>),
    /// Nothing is left to do.
    Finished(Box<RunSummary>),
}

/// Workers that only note their orders, and so end the driver.
#[derive(Default)]
struct Detached(OnceLock<Vec<PathBuf>>);

impl Workers for Detached {
    fn count(&self) -> usize {
        0
    }

    fn run(&self, orders: &[PathBuf], _: &(dyn Fn(&[usize]) -> Result<()> + Sync)) -> Result<()> {
        self.0.get_or_init(|| orders.to_vec());
        Err(Error::Interrupted)
    }

    fn is_detached(&self) -> bool {
        true
    }
}

impl Job<'_> {
    /// Accepts the tasks that workers have finished, does the driver's own work, and returns at the
    /// next round of orders.
    pub fn commit(&self, until: Until) -> Result<Round> {
        let workers = Detached::default();
        let result = Job { workers: Some(&workers), ..self.clone() }.run(until);
        match workers.0.into_inner() {
            Some(orders) => Ok(Round::Orders(orders)),
            None => result.map(|summary| Round::Finished(summary.into())),
        }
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

/// All that a worker needs to run one task.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskSpec {
    pub kind: String,
    pub stage: Value,
    pub plan: Value,
    pub stage_dir: StageDir,
    /// The worker's budget.
    pub memory: u64,
    pub task: usize,
}

impl TaskSpec {
    /// Writes this order for each of `tasks`, in place of the last round's.
    pub fn issue(mut self, tasks: &[usize], folder: &RunFolder) -> Result<Vec<PathBuf>> {
        let orders = folder.orders();
        folder::remove_folder(&orders)?;
        fs::create_dir_all(&orders).at(&orders)?;
        let key = self.stage_dir.folder.file_name().unwrap_or_default().display().to_string();
        let write = |&task: &usize| {
            // A receipt from before would pass for the worker's.
            file::remove(&self.stage_dir.receipt_path(task))?;
            self.task = task;
            let path = orders.join(format!("{key}.{task}.json"));
            record::write(&path, &self).map(|()| path)
        };
        tasks.iter().map(write).collect()
    }

    fn read(path: &Path) -> Result<Self> {
        let missing = "there is no such order; its round is over, or this host does not share the run's folder";
        record::read(path)?.ok_or_else(|| Error::in_file(path, missing))
    }

    fn run_as<S: Stage + DeserializeOwned>(
        &self,
        memory: usize,
        progress: &Progress,
    ) -> Option<Result<()>> {
        let run = || {
            let stage = S::deserialize(&self.stage).map_err(Error::failed)?;
            let plan = S::Plan::deserialize(&self.plan).map_err(Error::failed)?;
            self.stage_dir
                .run((&stage, &plan), (&stage.tasks(&plan), self.task), memory, progress)
                .map(drop)
        };
        (S::NAME == self.kind).then(run)
    }
}

/// Runs the task that the order at `path` describes.
pub fn run_order(path: &Path, threads: Option<NonZero<usize>>, progress: &Progress) -> Result<()> {
    let order = TaskSpec::read(path)?;
    let resources = Resources { memory: Some(order.memory.to_string()), threads, ..<_>::default() };
    resources.run(|budget| {
        let kinds = [
            TaskSpec::run_as::<walk::Walks>,
            TaskSpec::run_as::<skipgram::Skipgram>,
            TaskSpec::run_as::<content::Encode>,
            TaskSpec::run_as::<propagate::smooth::Smooth>,
            TaskSpec::run_as::<propagate::votes::Vote>,
            TaskSpec::run_as::<classify::FitKernels>,
            TaskSpec::run_as::<classify::Predict>,
        ];
        let result = kinds.iter().find_map(|run| run(&order, budget.working(), progress));
        pages::trim();
        result
            .unwrap_or_else(|| Err(Error::in_file(path, "this version of djcane has no such task")))
    })
}

/// The orders of a run's current round that no worker has finished.
pub fn ready_orders(run: &Path) -> Result<Vec<PathBuf>> {
    let folder = RunFolder::new(run, None)?;
    RunManifest::existing(&folder)?;
    let paths =
        folder::names_in(&folder.orders()).into_iter().map(|name| folder.orders().join(name));
    let is_open = |order: TaskSpec| order.stage_dir.receipt(order.task).is_none();
    Ok(paths.filter(|path| TaskSpec::read(path).is_ok_and(is_open)).collect())
}
