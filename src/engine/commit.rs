//! Runs one task, and commits it.
//!
//! A task writes each file under a temporary name, syncs it and renames it. Its receipt, which
//! lists the files with their hashes, goes last and in the same way. So a file counts only once a
//! receipt vouches for it. Two copies of a task write the same bytes, and need no lock. A task that
//! keeps a [journal](super::journal) writes in place instead, and so runs only in the folder's owner.

use std::fs;
use std::time::Instant;

use super::context::CommitRules;
use super::stage::{Retention, Stage, Task, TaskContext};
use super::stage_dir::{Receipt, StageDir};
use crate::error::{AtPath, Error, Result};
use crate::progress::Progress;
use crate::storage::file;

impl StageDir {
    /// Runs and commits the task at `index`.
    pub fn run<S: Stage>(
        &self,
        (stage, plan): (&S, &S::Plan),
        (tasks, index): (&[Task], usize),
        memory: usize,
        progress: &Progress,
    ) -> Result<Receipt> {
        let work = |ctx: &TaskContext| stage.run(plan, index, ctx);
        self.run_and_commit(CommitRules::default(), &work, (tasks, index), memory, progress)
    }

    /// [`Self::run`], under other rules than the usual.
    pub(super) fn run_and_commit(
        &self,
        rules: CommitRules,
        work: &dyn Fn(&TaskContext) -> Result<()>,
        (tasks, index): (&[Task], usize),
        memory: usize,
        progress: &Progress,
    ) -> Result<Receipt> {
        let started = Instant::now();
        progress.check()?;
        fs::create_dir_all(&self.scratch).at(&self.scratch)?;
        let ctx = TaskContext::new(self, (tasks, index), memory, progress, rules);
        let result = work(&ctx);
        // A file that is being saved may also look malformed, and the change is then the cause.
        ctx.check_inputs().and(result)?;

        let mut files = ctx.committed();
        for output in &tasks[index].outputs {
            if output.retention == Retention::Draft {
                files.remove(&output.name);
            } else if !files.contains_key(&output.name) {
                return Err(Error::failed(format!("a task did not write {}", output.name)));
            }
        }
        let seconds = started.elapsed().as_secs_f64();
        let receipt = Receipt { files, seconds, work: tasks[index].work };
        let write = if rules.is_temporary { file::write_disposable } else { file::write_json };
        write(&self.receipt_path(index), &receipt)?;
        Ok(receipt)
    }
}
