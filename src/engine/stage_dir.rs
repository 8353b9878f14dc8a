//! A stage's folder: its name, its manifest and its tasks' receipts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record;
use super::task::Retention;
use crate::error::Result;
use crate::storage::file::{self, Checksum, folder_of};

/// What a stage writes down before its first task.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StageManifest {
    /// What the user saw it called.
    pub name: String,
    pub version: u32,
    /// Its settings and the digests of its inputs.
    pub identity: Value,
    pub plan: Value,
    pub tasks: usize,
    /// The work of all its tasks.
    pub work: u64,
}

/// Proof that a task finished.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub files: BTreeMap<String, Checksum>,
    /// How long it took.
    pub seconds: f64,
    #[serde(default)]
    pub work: u64,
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
    /// The stage that wrote the kept file at `path`.
    pub fn holding(path: &Path) -> Self {
        Self { folder: folder_of(path).into(), scratch: PathBuf::new() }
    }

    /// The name of its folder.
    pub fn key(&self) -> String {
        self.folder.file_name().unwrap_or_default().display().to_string()
    }

    /// Where a file of the stage lies.
    pub fn path(&self, name: &str, retention: Retention) -> PathBuf {
        if retention == Retention::Scratch { &self.scratch } else { &self.folder }.join(name)
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.folder.join("stage.json")
    }

    /// Its manifest, unless that is missing or damaged.
    pub fn manifest(&self) -> Result<Option<StageManifest>> {
        record::read(&self.manifest_path())
    }

    /// What its tasks took, for metrics.json.
    pub fn usage_path(&self) -> PathBuf {
        self.folder.join("usage.json")
    }

    /// How much of it a live process has done, and in how many seconds, for `status`.
    pub fn share_path(&self) -> PathBuf {
        self.folder.join("share.json")
    }

    pub fn receipt_path(&self, task: usize) -> PathBuf {
        self.folder.join(format!("task-{task}.json"))
    }

    /// The receipt of a task, unless it is missing or damaged.
    pub fn receipt(&self, task: usize) -> Result<Option<Receipt>> {
        file::read_json(&self.receipt_path(task))
    }

    /// The receipts of its finished tasks.
    pub fn receipts(&self) -> Result<Vec<Receipt>> {
        let tasks = self.manifest()?.map_or(0, |manifest| manifest.tasks);
        (0..tasks).filter_map(|task| self.receipt(task).transpose()).collect()
    }
}
