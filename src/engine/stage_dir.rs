//! A stage's folder, and the commit of one task into it.
//!
//! A task writes each file under a temporary name, syncs it and renames it. Its receipt, which
//! lists the files with their hashes, goes last and in the same way. So a file counts only once a
//! receipt vouches for it. Two copies of a task write the same bytes, and need no lock. A task that
//! keeps a [journal](super::journal) writes in place instead, and so runs only in the folder's owner.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::stage::{Retention, Stage, Task, TaskContext};
use crate::error::{AtPath, Error, Result};
use crate::progress::Progress;
use crate::storage::file::{self, Checksum};

/// Proof that a task finished.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// Its files.
    pub files: BTreeMap<String, Checksum>,
    /// How long it took.
    pub seconds: f64,
}

/// Where a stage's files lie.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageDir {
    /// Its folder inside the run.
    pub folder: PathBuf,
    /// Its folder for disposable files.
    pub scratch: PathBuf,
}

impl StageDir {
    /// Where a file of the stage lies.
    pub fn path(&self, name: &str, retention: Retention) -> PathBuf {
        if retention == Retention::Scratch { &self.scratch } else { &self.folder }.join(name)
    }

    /// Where the receipt of a task lies.
    pub fn receipt_path(&self, task: usize) -> PathBuf {
        self.folder.join(format!("task-{task}.json"))
    }

    /// The receipt of a task, unless it is missing or damaged.
    pub fn receipt(&self, task: usize) -> Option<Receipt> {
        file::read_json(&self.receipt_path(task)).ok()
    }

    /// Runs and commits one task.
    pub fn run<S: Stage>(
        &self,
        (stage, plan): (&S, &S::Plan),
        (tasks, index): (&[Task], usize),
        memory: usize,
        progress: &Progress,
    ) -> Result<Receipt> {
        let started = Instant::now();
        progress.check()?;
        fs::create_dir_all(&self.scratch).at(&self.scratch)?;
        let ctx = TaskContext::new(self, (tasks, index), memory, progress);
        stage.run(plan, index, &ctx)?;
        let mut files = ctx.committed();
        let (drafts, outputs): (Vec<_>, Vec<_>) =
            tasks[index].outputs.iter().partition(|output| output.retention == Retention::Draft);
        if let Some(missing) = outputs.iter().find(|output| !files.contains_key(&output.name)) {
            return Err(Error::failed(format!("a task did not write {}", missing.name)));
        }
        files.retain(|name, _| drafts.iter().all(|draft| draft.name != *name));
        let receipt = Receipt { files, seconds: started.elapsed().as_secs_f64() };
        file::write_json(&self.receipt_path(index), &receipt)?;
        Ok(receipt)
    }
}
