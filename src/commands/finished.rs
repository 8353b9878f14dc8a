//! Opens the results of a run, wherever its folder now is.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;
use tempfile::TempDir;

use super::command::Command;
use super::session::Session;
use crate::budget::Budget;
use crate::engine::folder::RunFolder;
use crate::engine::lock::ReadLock;
use crate::engine::manifest::RunManifest;
use crate::engine::publish::is_run_file;
use crate::engine::record;
use crate::engine::runner::Runner;
use crate::engine::stage_dir::StageDir;
use crate::error::{AtPath, Error, Result};
use crate::outcome::Outcome;
use crate::progress::Progress;
use crate::settings::resources::Resources;
use crate::storage::file::{Check, Checksum, folder_of};
use crate::upgrade;

const UNFINISHED: &str = "this run has no embeddings yet; finish `djcane run` first";
const REPLACED: &str = "another command has replaced this run's results meanwhile; try again";

/// The vectors and the model of a run. They stay as they were when it was opened, even if another
/// command replaces them meanwhile.
#[derive(Clone)]
pub struct Finished {
    /// What a command on it may use.
    pub resources: Resources,
    /// Hears of the work, and can stop it.
    pub progress: Progress,
    pub(crate) folder: RunFolder,
    pub(crate) outcome: Outcome,
    /// The [`RunManifest::outcome_id`] at the time.
    pub(super) id: String,
    pub(super) read_lock: Arc<ReadLock>,
    /// Holds the [refitted](Self::refitted) model, if the run's folder could not.
    pub(super) temporary: Option<Arc<TempDir>>,
}

impl Finished {
    /// Opens the run in `run`, which must have come as far as its walks.
    pub fn open(run: impl AsRef<Path>) -> Result<Self> {
        let folder = RunFolder::new(run.as_ref(), None)?;
        let read_lock = Arc::new(ReadLock::share(&folder.stages()));
        let manifest = RunManifest::existing(&folder)?;
        let outcome = upgrade::stored_outcome(&manifest, &folder)?;
        Ok(Self {
            resources: Resources::default(),
            progress: Progress::default(),
            outcome: outcome.ok_or_else(|| Error::in_file(&folder.root, UNFINISHED))?,
            id: manifest.outcome_id()?,
            folder,
            read_lock,
            temporary: None,
        })
    }

    /// The run's folder.
    pub fn path(&self) -> &Path {
        &self.folder.root
    }

    /// Refuses a run that stopped after its walks.
    pub(crate) fn require_vectors(&self) -> Result<()> {
        if self.outcome.has_vectors() {
            Ok(())
        } else {
            Err(Error::in_file(self.path(), UNFINISHED))
        }
    }

    /// Fails unless `manifest` still has the results that were opened.
    pub(super) fn require_current(&self, manifest: &RunManifest) -> Result<()> {
        if manifest.outcome_id()? == self.id { Ok(()) } else { Err(Error::failed(REPLACED)) }
    }

    /// Runs `work` inside the budget. A writer on another host may not see the read lock, and a
    /// file that it removed is then reported as that.
    pub(crate) fn work<T: Send>(&self, work: impl FnOnce(Budget) -> Result<T> + Send) -> Result<T> {
        self.resources.run(work).or_else(|error| {
            if matches!(&error, Error::Io { source, .. } if source.kind() == std::io::ErrorKind::NotFound)
            {
                self.require_current(&RunManifest::read(&self.folder)?)?;
            }
            Err(error)
        })
    }

    /// A runner on an empty folder, which is removed when it is dropped.
    pub(super) fn temporary_runner(&self, budget: Budget) -> Result<(TempDir, Runner<'_>)> {
        let parent = self.resources.temporary_folder();
        fs::create_dir_all(&parent).at(&parent)?;
        let temporary = TempDir::with_prefix_in("djcane-", &parent).at(&parent)?;
        let folder = RunFolder::new(temporary.path(), None)?;
        let mut runner =
            Runner::new(folder, budget, self.resources.limits(budget)?, &self.progress);
        runner.is_temporary = true;
        Ok((temporary, runner))
    }

    /// Runs stages in a temporary folder, which is removed when `work` returns.
    pub(crate) fn with_scratch_runner<T>(
        &self,
        budget: Budget,
        work: impl FnOnce(&mut Runner) -> Result<T>,
    ) -> Result<T> {
        let (_temporary, mut runner) = self.temporary_runner(budget)?;
        work(&mut runner)
    }

    /// Takes the run's folder for a `command` that changes these results.
    pub(crate) fn with_session<T>(
        &self,
        command: Command,
        budget: Budget,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        if self.temporary.is_some() {
            return Err(Error::in_file(self.path(), "this run is read-only, or in use"));
        }
        let folder = RunFolder::new(self.path(), self.resources.scratch.as_deref())?;
        let limits = self.resources.limits(budget)?;
        Session::run(command, folder, (budget, limits), (&self.progress, None), |session| {
            let manifest = &session.runner.manifest;
            self.require_current(manifest)?;
            self.read_lock.release();
            let origins = [Command::Run, Command::Embed].map(Command::name);
            let origin = origins.iter().find_map(|name| manifest.finished.get(*name));
            session.begin(origin.map(|origin| origin.inputs.clone()).unwrap_or_default())?;
            work(session)
        })
    }

    /// Fails unless every file that `used` refers to is as the run left it.
    pub(crate) fn verify(&self, used: &impl Serialize) -> Result<()> {
        let files = record::files_in(used)?;
        let mut checksums: BTreeMap<PathBuf, Checksum> = BTreeMap::new();
        for stage in files.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
            let stage_dir = StageDir::holding(&stage[0].path);
            let listed = stage_dir.receipts()?.into_iter().flat_map(|receipt| receipt.files);
            checksums.extend(listed.map(|(name, sum)| (stage_dir.folder.join(name), sum)));
        }
        files.par_iter().try_for_each(|file| {
            let checksum = checksums.get(&file.path).filter(|sum| sum.digest == file.digest);
            if let Some(checksum) = checksum
                && checksum.holds(&file.path, Check::Quick, &self.progress)?
            {
                return Ok(());
            }
            self.require_current(&RunManifest::read(&self.folder)?)?;
            Err(Error::failed(format!(
                "{} is damaged or missing; repeat the run's command to rebuild it",
                file.path.display()
            )))
        })
    }

    /// Refuses an `output` that would replace a file of any run, an input of this one, or one of
    /// `inputs`.
    pub(crate) fn check_output(&self, output: &Path, inputs: &[PathBuf]) -> Result<()> {
        let name = output.file_name().unwrap_or_default();
        let unborn = |_| fs::canonicalize(folder_of(output)).map(|folder| folder.join(name));
        let Ok(target) = fs::canonicalize(output).or_else(unborn) else { return Ok(()) };
        let manifest = RunManifest::read(&self.folder)?.load_input_files(&self.folder)?;
        let mut given = inputs.iter().filter_map(|path| fs::canonicalize(path).ok());
        let what = if is_run_file(&target) {
            "a file of a run"
        } else if given.any(|path| target.starts_with(path))
            || manifest.input_files.contains(&target, &self.progress)?
        {
            "an input"
        } else {
            return Ok(());
        };
        Err(Error::in_file(output, format!("this is {what}; choose another `output`")))
    }
}
