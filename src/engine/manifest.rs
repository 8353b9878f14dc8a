//! The one file that says what a run folder holds. It is only ever replaced whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command::Command;
use super::folder::RunFolder;
use super::record;
use super::stage::Limits;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::progress::Progress;
use crate::storage::file::Checksum;

/// The state of a run folder.
#[derive(Default, Serialize, Deserialize)]
pub struct RunManifest {
    /// The user's files as they were when last hashed.
    inputs: BTreeMap<PathBuf, Checksum>,
    /// The public names that djcane made or was about to make, with the digest of each.
    pub published: BTreeMap<String, String>,
    /// The latest command.
    pub attempt: Attempt,
    /// The latest embeddings, and what was made from them.
    pub outcome: Option<Outcome>,
    /// What stands behind the results of each finished command.
    pub finished: BTreeMap<Command, FinishedCommand>,
    /// What each command that was stopped halfway will go on from.
    pub unfinished: BTreeMap<Command, Unfinished>,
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
pub struct Attempt {
    /// None if it was killed before it wrote a manifest.
    pub command: Option<Command>,
    /// The name and key of each stage that it has reached.
    pub stages: Vec<(String, String)>,
    /// The names of the stages that it expects.
    pub expected: Vec<String>,
    pub finished: bool,
    /// Why it stopped, if it had the time to say.
    pub error: Option<String>,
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

    /// The digest of a user's file, which is hashed again only if its size or time changed.
    pub fn digest_of(&mut self, file: &Path, progress: &Progress) -> Result<String> {
        let path = fs::canonicalize(file).map_err(|error| Error::in_file(file, error))?;
        if let Some(checksum) = self.inputs.get(&path).filter(|checksum| checksum.looks_like(&path))
        {
            return Ok(checksum.digest.clone());
        }
        let checksum = Checksum::of(&path, progress).map_err(|error| match error {
            Error::Io { source, .. } => Error::in_file(file, source),
            other => other,
        })?;
        let digest = checksum.digest.clone();
        // A file that changed just now may change again within one tick of its clock.
        if path.to_str().is_some() && checksum.is_settled() {
            self.inputs.insert(path, checksum);
        }
        Ok(digest)
    }

    /// The public files, with the shards as their folder.
    pub fn public_names(&self) -> Vec<String> {
        let name = |name: &String| name.split_inclusive('/').next().unwrap_or(name).to_owned();
        self.published.keys().map(name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Begins `command`. The stages of an attempt that was cut off stay until it finishes.
    pub fn begin(&mut self, command: Command) {
        let next = Attempt { command: Some(command), ..Attempt::default() };
        let last = std::mem::replace(&mut self.attempt, next);
        if let Some(stopped) = last.command.filter(|_| !last.finished && !last.stages.is_empty()) {
            let keys = last.stages.into_iter().map(|(_, key)| key);
            self.unfinished.entry(stopped).or_default().stages.extend(keys);
        }
    }

    /// Ends `command`, and forgets the stopped commands whose work it has done.
    pub fn finish(&mut self, command: Command, basis: FinishedCommand) {
        let is_done = |other: Command| {
            other == command || (command == Command::Run && other.is_part_of_run())
        };
        self.unfinished.retain(|&other, _| !is_done(other));
        self.attempt.finished = true;
        self.finished.insert(command, basis);
        self.inputs.retain(|path, _| path.exists());
    }

    /// Whether any command rests on the stage.
    pub fn holds(&self, key: &str) -> bool {
        self.finished.values().any(|basis| basis.stages.contains(key))
            || self.unfinished.values().any(|left| left.stages.contains(key))
    }

    /// The names of the finished commands that read other files than the latest command did.
    pub fn outdated(&self) -> Vec<String> {
        let latest = self.attempt.command.filter(|_| self.attempt.finished);
        let latest = latest.and_then(|command| self.finished.get(&command));
        let differs =
            |basis: &FinishedCommand| latest.is_some_and(|latest| latest.inputs != basis.inputs);
        let outdated = self.finished.iter().filter(|(_, basis)| differs(basis));
        outdated.map(|(command, _)| command.name().into()).collect()
    }
}
