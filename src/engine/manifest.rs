//! The one file that says what a run folder holds. It is only ever replaced whole.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folder::RunFolder;
use super::input_files::InputFiles;
use super::record::{self, FORMAT, RELEASE};
use super::stage::Limits;
use super::stage_dir::StageDir;
use crate::error::{Error, Result};
use crate::progress::Progress;

/// The state of a run folder. Commands are known by their names.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunManifest {
    /// The user's files, once they are [loaded](Self::load_input_files).
    #[serde(skip)]
    pub input_files: InputFiles,
    /// Format 1 listed them here.
    #[serde(rename = "inputs", skip_serializing)]
    listed_inputs: BTreeMap<PathBuf, IgnoredAny>,
    /// The public names that djcane made or was about to make, with the digest of each.
    pub published: BTreeMap<String, String>,
    /// The latest command.
    pub attempt: Attempt,
    /// What later commands need of the results.
    pub outcome: Option<Value>,
    /// The format that the outcome was written in; none for format 1.
    pub outcome_format: Option<u64>,
    /// The outcome with this release's model in the place of an earlier release's.
    pub refitted: Option<Value>,
    /// The keys of the stages whose files those two refer to.
    outcome_stages: BTreeSet<String>,
    /// What stands behind the results of each finished command.
    pub finished: BTreeMap<String, FinishedCommand>,
    /// What each command that was stopped halfway will go on from.
    pub unfinished: BTreeMap<String, Unfinished>,
}

/// What a finished command rests on.
#[derive(Serialize, Deserialize)]
pub struct FinishedCommand {
    /// The fingerprint of its input files.
    pub inputs: String,
    /// The keys of its stages, which must stay.
    pub stages: BTreeSet<String>,
}

/// What a command that was stopped halfway has left.
#[derive(Default, Serialize, Deserialize)]
pub struct Unfinished {
    /// The keys of the stages that it reached, which must stay.
    pub stages: BTreeSet<String>,
    /// The fingerprint of its inputs and method, and the limits that it was planned for.
    pub plan: Option<(String, Limits)>,
    /// The fingerprint with which it was counted and found to fit, before a long import.
    pub counted: Option<String>,
}

/// A command that began.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// None if it was killed before it wrote a manifest.
    pub command: Option<String>,
    /// The release that ran it; none in format 1.
    pub release: Option<String>,
    /// The name and key of each stage that it has reached.
    pub stages: Vec<(String, String)>,
    /// Those stages, and the ones that it expects.
    pub planned: Vec<PlannedStage>,
    pub finished: bool,
    /// Why it stopped, if it had the time to say.
    pub error: Option<String>,
}

/// A stage of an [`Attempt`].
#[derive(Serialize, Deserialize)]
pub struct PlannedStage {
    pub name: String,
    /// The user's step that it belongs to.
    pub step: String,
    /// The forecast of its whole time; none if it ran before there was a forecast.
    pub seconds: Option<f64>,
}

impl RunManifest {
    /// The folder's manifest. A damaged one is as good as none: every stage vouches for itself.
    pub fn read(folder: &RunFolder) -> Result<Self> {
        Ok(record::read(&folder.manifest())?.unwrap_or_default())
    }

    /// The manifest of a folder that must hold a run.
    pub fn existing(folder: &RunFolder) -> Result<Self> {
        let missing = || Error::in_file(&folder.root, "no run of djcane was found here");
        record::read(&folder.manifest())?.ok_or_else(missing)
    }

    pub fn write(&self, folder: &RunFolder) -> Result<()> {
        record::write(&folder.manifest(), self)
    }

    pub fn load_input_files(mut self, folder: &RunFolder) -> Result<Self> {
        let listed = self.listed_inputs.keys().map(PathBuf::as_path);
        self.input_files = InputFiles::load(&folder.input_files(), listed)?;
        Ok(self)
    }

    /// The digest of a user's file, which becomes an input of the run.
    pub fn digest_of(&mut self, file: &Path, progress: &Progress) -> Result<String> {
        self.input_files.digest_of(file, progress)
    }

    /// Replaces the results.
    pub fn set_outcome(&mut self, outcome: Option<&impl Serialize>) -> Result<()> {
        self.outcome = outcome.map(record::to_json).transpose()?;
        self.outcome_format = Some(FORMAT);
        self.set_refitted(None)
    }

    pub fn set_refitted(&mut self, refitted: Option<Value>) -> Result<()> {
        self.refitted = refitted;
        let files = record::files_in(&(&self.outcome, &self.refitted))?;
        self.outcome_stages =
            files.iter().map(|file| StageDir::holding(&file.path).key()).collect();
        Ok(())
    }

    /// Changes whenever the results do.
    pub fn outcome_id(&self) -> Result<String> {
        record::fingerprint(&self.outcome)
    }

    /// The public files, with the shards as their folder.
    pub fn public_names(&self) -> Vec<String> {
        let name = |name: &String| name.split_inclusive('/').next().unwrap_or(name).to_owned();
        self.published.keys().map(name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Begins `command`. The stages of an attempt that was cut off stay until it finishes.
    pub fn begin(&mut self, command: &str) {
        let next = Attempt {
            command: Some(command.into()),
            release: Some(RELEASE.into()),
            ..Attempt::default()
        };
        let last = std::mem::replace(&mut self.attempt, next);
        if let Some(stopped) = last.command.filter(|_| !last.finished && !last.stages.is_empty()) {
            let keys = last.stages.into_iter().map(|(_, key)| key);
            self.unfinished.entry(stopped).or_default().stages.extend(keys);
        }
    }

    /// Ends `command`, which read the files with the fingerprint `inputs`.
    pub fn finish(&mut self, command: &str, inputs: String) {
        let stages = self.attempt.stages.iter().map(|(_, key)| key.clone()).collect();
        self.finished.insert(command.into(), FinishedCommand { inputs, stages });
        self.unfinished.remove(command);
        self.attempt.finished = true;
    }

    /// Whether the results or any command rest on the stage.
    pub fn holds(&self, key: &str) -> bool {
        self.outcome_stages.contains(key)
            || self.finished.values().any(|basis| basis.stages.contains(key))
            || self.unfinished.values().any(|left| left.stages.contains(key))
    }

    /// The names of the finished commands that read other files than the latest command did.
    pub fn outdated(&self) -> Vec<String> {
        let latest = self.attempt.command.as_ref().filter(|_| self.attempt.finished);
        let Some(latest) = latest.and_then(|command| self.finished.get(command)) else {
            return Vec::new();
        };
        let outdated = self.finished.iter().filter(|(_, basis)| basis.inputs != latest.inputs);
        outdated.map(|(command, _)| command.clone()).collect()
    }
}
