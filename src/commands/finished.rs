//! Opens the results of a run, wherever its folder now is.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::engine::folder::RunFolder;
use crate::engine::manifest::RunManifest;
use crate::engine::publish::WALKS;
use crate::engine::record;
use crate::engine::saved::StageManifest;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::progress::Progress;
use crate::settings::resources::Resources;
use crate::storage::file::{Check, Checksum, folder_of};

const UNFINISHED: &str = "this run has no embeddings yet; finish `djcane run` first";

/// The vectors and the model of a run. Using them takes no lock, and changes nothing.
pub struct Finished {
    /// What a command on it may use.
    pub resources: Resources,
    /// Hears of the work, and can stop it.
    pub progress: Progress,
    pub(crate) folder: RunFolder,
    pub(crate) outcome: Outcome,
    published: Vec<String>,
}

/// The key of the stage that holds a file, and the file's name there.
fn place_of(path: &Path) -> [String; 2] {
    [folder_of(path), path].map(|path| path.file_name().unwrap_or_default().display().to_string())
}

impl Finished {
    /// Opens the run in `run`, which must have come as far as its walks.
    pub fn open(run: impl AsRef<Path>) -> Result<Self> {
        let folder = RunFolder::new(run.as_ref(), None)?;
        let manifest = RunManifest::existing(&folder)?;
        let unfinished = || Error::in_file(&folder.root, UNFINISHED);
        let mut outcome = record::to_json(manifest.outcome.as_ref().ok_or_else(unfinished)?)?;
        record::visit_files(&mut outcome, &mut |file| {
            let [key, name] = place_of(&file.path);
            file.path = folder.stage_dir(&key).folder.join(name);
            Ok(())
        })?;
        Ok(Self {
            resources: Resources::default(),
            progress: Progress::default(),
            outcome: Outcome::deserialize(outcome).map_err(Error::failed)?,
            published: manifest.published.into_keys().collect(),
            folder,
        })
    }

    /// The run's folder.
    pub fn path(&self) -> &Path {
        &self.folder.root
    }

    /// Refuses a run that stopped after its walks.
    pub(crate) fn require_vectors(&self) -> Result<()> {
        self.outcome
            .has_vectors()
            .then_some(())
            .ok_or_else(|| Error::in_file(self.path(), UNFINISHED))
    }

    fn checksums(&self, key: &str) -> Result<BTreeMap<String, Checksum>> {
        let stage_dir = self.folder.stage_dir(key);
        let tasks = StageManifest::read(&stage_dir)?.map_or(0, |manifest| manifest.tasks);
        Ok((0..tasks)
            .filter_map(|task| stage_dir.receipt(task))
            .flat_map(|receipt| receipt.files)
            .collect())
    }

    /// Fails unless every file that `used` refers to is as the run left it.
    pub(crate) fn verify(&self, used: &impl Serialize) -> Result<()> {
        let (mut stages, mut files) = (HashMap::new(), BTreeMap::new());
        record::visit_files(&mut record::to_json(used)?, &mut |file| {
            let [key, name] = place_of(&file.path);
            if !stages.contains_key(&key) {
                stages.insert(key.clone(), self.checksums(&key)?);
            }
            let checksum =
                stages[&key].get(&name).filter(|checksum| checksum.digest == file.digest).cloned();
            files.extend((!file.digest.is_empty()).then(|| (file.path.clone(), checksum)));
            Ok(())
        })?;
        files.par_iter().try_for_each(|(path, checksum)| match checksum {
            Some(checksum) if checksum.holds(path, Check::Quick, &self.progress)? => Ok(()),
            _ => Err(Error::failed(format!(
                "{} is damaged or missing; repeat the run's command to rebuild it",
                path.display()
            ))),
        })
    }

    /// Refuses an `output` that would replace a file of the run, or one of `inputs`.
    pub(crate) fn check_output(&self, output: &Path, inputs: &[PathBuf]) -> Result<()> {
        let Ok(target) = fs::canonicalize(output).or_else(|_| fs::canonicalize(folder_of(output)))
        else {
            return Ok(());
        };
        let own = self
            .published
            .iter()
            .map(|name| self.folder.root.join(name))
            .chain([self.folder.state(), self.folder.root.join(WALKS)]);
        let mut kept =
            own.chain(inputs.iter().cloned()).filter_map(|path| fs::canonicalize(path).ok());
        if kept.any(|path| target.starts_with(path)) {
            return Err(Error::in_file(
                output,
                "this is an input, or a file of the run; choose another `output`",
            ));
        }
        Ok(())
    }
}
