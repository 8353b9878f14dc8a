//! Temporary copies of what can't be read in place: pipes, and the files inside zip archives.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::archive;
use super::opener::{InFile, copy_out};
use super::paths::{self, plain_name};
use crate::error::{AtPath, Error, Result};

/// The copies, which are deleted with it.
#[derive(Debug)]
pub struct Copies {
    scratch: PathBuf,
    all: Vec<Copied>,
}

#[derive(Debug)]
struct Copied {
    original: PathBuf,
    /// A file for a pipe, and a folder for an archive.
    copy: PathBuf,
    _folder: TempDir,
}

impl Copies {
    /// None yet. They will lie under `scratch`.
    pub fn new(scratch: &Path) -> Self {
        Self { scratch: scratch.to_owned(), all: Vec::new() }
    }

    /// A new temporary folder.
    pub fn folder(&self, prefix: &str) -> Result<TempDir> {
        fs::create_dir_all(&self.scratch).at(&self.scratch)?;
        tempfile::Builder::new().prefix(prefix).tempdir_in(&self.scratch).at(&self.scratch)
    }

    /// A file or folder at which the content of `path` can be read many times.
    pub fn readable(&mut self, path: &Path) -> Result<PathBuf> {
        let is_pipe = !path.is_file() && !path.is_dir();
        if !is_pipe && !archive::holds_files(path) {
            return Ok(path.to_owned());
        }
        let copy = match self.all.iter().find(|copied| copied.original == path) {
            Some(copied) => copied.copy.clone(),
            None => {
                let folder = self.folder(PREFIX)?;
                let copy = folder.path().join(path.file_name().unwrap_or("input".as_ref()));
                if is_pipe {
                    spool(path, &copy)?
                } else {
                    archive::unpack(path, &copy)?
                }
                self.all.push(Copied {
                    original: path.to_owned(),
                    copy: copy.clone(),
                    _folder: folder,
                });
                copy
            }
        };
        self.readable(&copy)
    }

    /// The data files behind a file name, a folder, a glob, a pipe or an archive.
    pub fn expand(&mut self, pattern: &Path) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in paths::expand(pattern)? {
            match self.readable(&path)? {
                folder if folder.is_dir() => files.extend(paths::expand(&folder)?),
                file => files.push(file),
            }
        }
        Ok(files)
    }

    /// Removes the copies that a killed process left in `home`.
    pub fn remove_abandoned(&self, home: &Path) {
        remove_folders(home, PREFIX, |folder| {
            self.all
                .iter()
                .any(|copied| copied.copy.parent().and_then(Path::file_name) == folder.file_name())
        });
    }

    /// The archive that a file came from, or else the file.
    pub fn archive_of<'a>(&'a self, path: &'a Path) -> &'a Path {
        let is_home = |copied: &&Copied| path != copied.copy && path.starts_with(&copied.copy);
        self.all.iter().find(is_home).map_or(path, |copied| &copied.original)
    }

    /// The text with the user's names in place of those of the copies.
    pub fn renamed(&self, text: &str) -> String {
        self.all.iter().rev().fold(text.to_owned(), |text, copied| {
            text.replace(&*copied.copy.to_string_lossy(), &copied.original.to_string_lossy())
        })
    }

    /// The error, [renamed](Self::renamed).
    pub fn blame(&self, error: Error) -> Error {
        match error {
            Error::Input { place, message } => {
                Error::Input { place: self.renamed(&place), message: self.renamed(&message) }
            }
            Error::Memory { what, budget } => Error::Memory { what: self.renamed(&what), budget },
            other => other,
        }
    }
}

const PREFIX: &str = "input-";

/// Removes the folders in `home` whose names begin with `prefix`, unless they are to be kept.
pub fn remove_folders(home: &Path, prefix: &str, is_kept: impl Fn(&Path) -> bool) {
    let folders = fs::read_dir(home).into_iter().flatten().flatten().map(|entry| entry.path());
    for folder in
        folders.filter(|folder| plain_name(folder).starts_with(prefix) && !is_kept(folder))
    {
        // They only take room, so a failure is no reason to stop.
        fs::remove_dir_all(folder).ok();
    }
}

fn spool(pipe: &Path, copy: &Path) -> Result<()> {
    copy_out(File::open(pipe).in_file(pipe)?, pipe, &mut File::create(copy).at(copy)?, copy)
}
