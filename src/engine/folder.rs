//! Where things lie in a run folder.

use std::fs;
use std::path::{self, Path, PathBuf};

use super::stage_dir::StageDir;
use crate::error::{AtPath, Error, Result};
use crate::storage::file::{self, PARTIAL, digest_of};

/// The folder of djcane's own files.
pub const STATE: &str = "djcane-state";

/// The paths of a run. They are absolute, so that a worker anywhere finds them.
#[derive(Clone, Debug)]
pub struct RunFolder {
    pub root: PathBuf,
    pub scratch: PathBuf,
}

impl RunFolder {
    pub fn new(root: &Path, scratch: Option<&Path>) -> Result<Self> {
        let root = path::absolute(root).at(root)?;
        for folder in [&*root].into_iter().chain(scratch) {
            if folder.is_file() {
                return Err(Error::in_file(folder, "this is a file, where a folder is needed"));
            }
            if folder.to_str().is_none() {
                return Err(Error::in_file(folder, "the folder's name must be valid UTF-8"));
            }
        }
        // Runs may share a scratch folder, so each gets a part of its own.
        let own = digest_of(&root.to_string_lossy());
        let scratch = match scratch {
            Some(shared) => path::absolute(shared).at(shared)?.join(format!("djcane-{own}")),
            None => root.join(STATE).join("scratch"),
        };
        Ok(Self { root, scratch })
    }

    pub fn state(&self) -> PathBuf {
        self.root.join(STATE)
    }

    pub fn manifest(&self) -> PathBuf {
        self.state().join("run.json")
    }

    /// The hashes of the user's files.
    pub fn input_files(&self) -> PathBuf {
        self.state().join("inputs")
    }

    /// The latest command and its settings.
    pub fn settings(&self) -> PathBuf {
        self.state().join("settings.json")
    }

    pub fn log(&self) -> PathBuf {
        self.state().join("log.txt")
    }

    pub fn lock(&self) -> PathBuf {
        self.state().join("lock")
    }

    pub fn stages(&self) -> PathBuf {
        self.state().join("stages")
    }

    /// The orders of the round that workers are to run.
    pub fn orders(&self) -> PathBuf {
        self.state().join("orders")
    }

    /// The scores of each split that `evaluate` has tried.
    pub fn trials(&self) -> PathBuf {
        self.state().join("trials")
    }

    pub fn stage_dir(&self, key: &str) -> StageDir {
        StageDir { folder: self.stages().join(key), scratch: self.scratch.join(key) }
    }

    /// Where the stage's file that was written at `path` is now, should the folder have moved.
    pub fn relocate(&self, path: &Path) -> PathBuf {
        let stage_dir = self.stage_dir(&StageDir::holding(path).key());
        stage_dir.folder.join(path.file_name().unwrap_or_default())
    }

    /// The keys of the stages that have a folder.
    pub fn keys(&self) -> Vec<String> {
        names_in(&self.stages())
    }

    /// Removes a stage's files.
    pub fn discard(&self, key: &str) -> Result<()> {
        let StageDir { folder, scratch } = self.stage_dir(key);
        remove_folder(&scratch)?;
        remove_folder(&folder)
    }
}

/// The names in `folder`, ascending; none if it does not exist.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

/// Removes one of djcane's own folders, unless it is already gone.
pub fn remove_folder(folder: &Path) -> Result<()> {
    file::present(fs::remove_dir_all(folder)).map(drop).at(folder)
}

/// Removes the files that a killed process was writing in `folder`.
pub fn remove_partial_files(folder: &Path) -> Result<()> {
    let mut partial = names_in(folder).into_iter().filter(|name| name.starts_with(PARTIAL));
    partial.try_for_each(|name| file::remove(&folder.join(name)))
}
