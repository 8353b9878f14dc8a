//! The commands `commit` and `task`, with which any cluster engine can drive a run.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::Serialize;

use super::job::Job;
use super::run::RunSummary;
use crate::engine::cluster::{TaskSpec, Workers};
use crate::error::{Error, Result};
use crate::math::pages;
use crate::method::WORKER_STAGES;
use crate::progress::Progress;
use crate::settings::Until;
use crate::settings::resources::Resources;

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

/// What a worker may use for the order at `path`.
pub fn order_resources(path: &Path, threads: Option<NonZero<usize>>) -> Result<Resources> {
    let memory = Some(TaskSpec::read(path)?.memory.to_string());
    Ok(Resources { memory, threads, ..Resources::default() })
}

/// Runs the task that the order at `path` describes.
pub fn run_order(path: &Path, threads: Option<NonZero<usize>>, progress: &Progress) -> Result<()> {
    order_resources(path, threads)?.run(|budget| {
        let result = TaskSpec::read(path)?.run(WORKER_STAGES, budget.working(), progress);
        pages::trim();
        result
    })
}
