//! What a run folder already holds of one stage.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record;
use super::schedule::Schedule;
use super::stage::{Files, Retention, Stage, Task, TaskOutput};
use super::stage_dir::{Receipt, StageDir};
use crate::error::Result;
use crate::progress::Progress;
use crate::storage::file::{Check, FileRef, digest_of};

/// A stage's name without the step that it serves, as in "hold-out: walks".
fn bare(name: &str) -> &str {
    name.rsplit(": ").next().unwrap_or(name)
}

/// The name of the folder of a stage with this identity.
pub fn key(name: &str, identity: &Value) -> String {
    format!("{}{}", family(name), &digest_of(&identity.to_string())[..20])
}

/// How the keys of all stages of that name begin.
pub fn family(name: &str) -> String {
    bare(name).to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-") + "."
}

/// What a stage writes down before its first task.
#[derive(Serialize, Deserialize)]
pub struct StageManifest {
    /// Its settings and the digests of its inputs.
    pub identity: Value,
    pub plan: Value,
    pub tasks: usize,
}

impl StageManifest {
    pub fn path(stage_dir: &StageDir) -> PathBuf {
        stage_dir.folder.join("stage.json")
    }

    pub fn read(stage_dir: &StageDir) -> Result<Option<Self>> {
        record::read(&Self::path(stage_dir))
    }

    /// The settings and inputs in which `identity` differs, in words.
    pub fn changes(&self, identity: &Value) -> String {
        let fields = identity.as_object().into_iter().flatten();
        let changed = fields.filter(|&(name, value)| self.identity[name] != *value);
        let describe = |(name, value): (&String, &Value)| match value {
            Value::Object(_) | Value::Array(_) => format!("its {} changed", name.replace('_', " ")),
            _ => format!("{} is {value}, not {}", name.replace('_', "-"), self.identity[name]),
        };
        changed.map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// A stage's plan, and the files of it that exist and are whole.
pub struct Saved<S: Stage> {
    pub plan: S::Plan,
    pub tasks: Vec<Task>,
    /// The digest of each whole file.
    pub whole: BTreeMap<String, String>,
    /// The files that were committed, and are still there but no longer the same.
    pub damaged: Vec<String>,
}

impl<S: Stage> Saved<S> {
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
        let plan = StageManifest::read(stage_dir)?
            .and_then(|manifest| serde_json::from_value(manifest.plan).ok());
        let Some(mut saved) = plan.map(|plan| Self::fresh(stage, plan)) else { return Ok(None) };
        let receipts: Vec<_> = (0..saved.tasks.len()).map(|task| stage_dir.receipt(task)).collect();
        let vouched: Vec<_> = (saved.tasks.iter().zip(&receipts))
            .flat_map(|(task, receipt)| task.outputs.iter().map(move |file| (file, receipt)))
            .filter_map(|(file, receipt)| Some((file, receipt.as_ref()?.files.get(&file.name)?)))
            .collect();
        let holds = |(file, checksum): &(&TaskOutput, &crate::storage::file::Checksum)| {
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
