//! What a run folder already holds of one stage.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde_json::Value;

use super::any_stage::{AnyStage, Planned, StageKind};
use super::schedule::Schedule;
use super::stage::{Files, Retention};
use super::stage_dir::{Receipt, StageDir};
use super::task::TaskOutput;
use crate::error::Result;
use crate::progress::Progress;
use crate::storage::file::{Check, Checksum, FileRef, digest_of};

/// The name of the folder of a stage with these settings and inputs.
pub fn key(StageKind { name, version, .. }: StageKind, identity: &Value) -> String {
    let digest = digest_of(&format!("{name} {version} {identity}"));
    format!("{name}.v{version}.{}", &digest[..20])
}

/// The stage's name in a key.
pub fn stage_name(key: &str) -> &str {
    key.split('.').next().unwrap_or(key)
}

/// A stage's plan, and the files of it that exist and are whole.
pub struct SavedStage {
    pub planned: Planned,
    /// The digest of each whole file.
    pub whole: BTreeMap<String, String>,
    /// The files that were committed, and are still there but no longer the same.
    pub damaged: Vec<String>,
    /// The digest that each kept file had, of those that are no longer whole.
    pub gone: BTreeMap<String, String>,
}

impl SavedStage {
    /// A stage that has not begun.
    pub fn fresh(planned: Planned) -> Self {
        Self { planned, whole: BTreeMap::new(), damaged: Vec::new(), gone: BTreeMap::new() }
    }

    /// Looks at the stage's folder, if it has one.
    pub fn find(
        stage: &dyn AnyStage,
        stage_dir: &StageDir,
        check: Check,
        progress: &Progress,
    ) -> Result<Option<Self>> {
        let planned = stage_dir.manifest()?.and_then(|manifest| stage.planned(manifest.plan).ok());
        let Some(mut saved) = planned.map(Self::fresh) else { return Ok(None) };
        let receipts = (0..saved.planned.tasks.len()).map(|task| stage_dir.receipt(task));
        let receipts = receipts.collect::<Result<Vec<_>>>()?;
        let vouched: Vec<_> = (saved.planned.tasks.iter().zip(&receipts))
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
                continue;
            }
            let is_kept = file.retention == Retention::Kept;
            if is_kept {
                saved.gone.insert(file.name.clone(), checksum.digest.clone());
            }
            if (is_kept && !stage.kind().is_intermediate)
                || stage_dir.path(&file.name, file.retention).exists()
            {
                saved.damaged.push(file.name.clone());
            }
        }
        Ok(Some(saved))
    }

    pub fn schedule(&self) -> Schedule<'_> {
        let mut schedule = Schedule::new(&self.planned.tasks);
        let outputs = self.planned.tasks.iter().flat_map(|task| &task.outputs);
        outputs
            .filter(|file| self.whole.contains_key(&file.name))
            .for_each(|file| schedule.add(file));
        schedule
    }

    /// The work of these tasks.
    pub fn work(&self, tasks: impl IntoIterator<Item = usize>) -> u64 {
        tasks.into_iter().map(|task| self.planned.tasks[task].work).sum()
    }

    /// The work of all its tasks.
    pub fn all_work(&self) -> u64 {
        self.work(0..self.planned.tasks.len())
    }

    /// Records the files of a finished task.
    pub fn accept(&mut self, receipt: Receipt) {
        self.whole
            .extend(receipt.files.into_iter().map(|(name, checksum)| (name, checksum.digest)));
    }

    /// Its output files that exist.
    pub fn files(&self, stage_dir: &StageDir) -> Files {
        let kept = self.planned.tasks.iter().flat_map(|task| &task.outputs);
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
