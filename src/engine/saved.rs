//! What a run folder already holds of one stage.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde_json::Value;

use super::schedule::Schedule;
use super::stage::{Files, Retention, Stage, Task};
use super::stage_dir::{Receipt, StageDir};
use super::task::TaskOutput;
use crate::error::Result;
use crate::progress::Progress;
use crate::storage::file::{Check, Checksum, FileRef, digest_of};

/// The name of the folder of a stage with these settings and inputs.
pub fn key<S: Stage>(identity: &Value) -> String {
    let digest = digest_of(&format!("{} {} {identity}", S::NAME, S::VERSION));
    format!("{}.v{}.{}", S::NAME, S::VERSION, &digest[..20])
}

/// The [`Stage::NAME`] in a key.
pub fn stage_name(key: &str) -> &str {
    key.split('.').next().unwrap_or(key)
}

/// A stage's plan, and the files of it that exist and are whole.
pub struct SavedStage<S: Stage> {
    pub plan: S::Plan,
    pub tasks: Vec<Task>,
    /// The digest of each whole file.
    pub whole: BTreeMap<String, String>,
    /// The files that were committed, and are still there but no longer the same.
    pub damaged: Vec<String>,
}

impl<S: Stage> SavedStage<S> {
    /// A stage that has not begun.
    pub fn fresh(stage: &S, plan: S::Plan) -> Self {
        Self { tasks: stage.tasks(&plan), plan, whole: BTreeMap::new(), damaged: Vec::new() }
    }

    /// Looks at the stage's folder, if it has one.
    pub fn find(
        stage: &S,
        stage_dir: &StageDir,
        check: Check,
        progress: &Progress,
    ) -> Result<Option<Self>> {
        let plan =
            stage_dir.manifest()?.and_then(|manifest| serde_json::from_value(manifest.plan).ok());
        let Some(mut saved) = plan.map(|plan| Self::fresh(stage, plan)) else { return Ok(None) };
        let receipts = (0..saved.tasks.len()).map(|task| stage_dir.receipt(task));
        let receipts = receipts.collect::<Result<Vec<_>>>()?;
        let vouched: Vec<_> = (saved.tasks.iter().zip(&receipts))
            .flat_map(|(task, receipt)| task.outputs.iter().map(move |file| (file, receipt)))
            .filter_map(|(file, receipt)| Some((file, receipt.as_ref()?.files.get(&file.name)?)))
            .collect();
        let holds = |(file, checksum): &(&TaskOutput, &Checksum)| {
            checksum.holds(&stage_dir.path(&file.name, file.retention), check, progress)
        };
        let verdicts = vouched.par_iter().map(holds).collect::<Result<Vec<_>>>()?;
        for ((file, checksum), is_whole) in vouched.into_iter().zip(verdicts) {
            if is_whole {
                saved.whole.insert(file.name.clone(), checksum.digest.clone());
            } else if file.retention == Retention::Kept
                || stage_dir.path(&file.name, file.retention).exists()
            {
                saved.damaged.push(file.name.clone());
            }
        }
        Ok(Some(saved))
    }

    pub fn schedule(&self) -> Schedule<'_> {
        let mut schedule = Schedule::new(&self.tasks);
        let outputs = self.tasks.iter().flat_map(|task| &task.outputs);
        outputs
            .filter(|file| self.whole.contains_key(&file.name))
            .for_each(|file| schedule.add(file));
        schedule
    }

    /// The work of these tasks.
    pub fn work(&self, tasks: impl IntoIterator<Item = usize>) -> u64 {
        tasks.into_iter().map(|task| self.tasks[task].work).sum()
    }

    /// Records the files of a finished task.
    pub fn accept(&mut self, receipt: Receipt) {
        self.whole
            .extend(receipt.files.into_iter().map(|(name, checksum)| (name, checksum.digest)));
    }

    /// Its output files that exist.
    pub fn files(&self, stage_dir: &StageDir) -> Files {
        let kept = self.tasks.iter().flat_map(|task| &task.outputs);
        let stored = |file: &TaskOutput| {
            let digest = self.whole.get(&file.name)?.clone();
            Some((
                file.name.clone(),
                FileRef { path: stage_dir.path(&file.name, file.retention), digest },
            ))
        };
        Files(kept.filter(|file| file.retention == Retention::Kept).filter_map(stored).collect())
    }
}
