//! Writing among the user's files, replacing none but those that the user named.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use super::file::{Writer, folder_of};
use crate::error::{AtPath, Error, Result};

/// Begins the file that the user named as a command's output. A link is followed, and only a plain
/// file is replaced: a rename would put it in the place of a device or a pipe.
pub fn replacement(path: &Path) -> Result<Writer> {
    if !folder_of(path).is_dir() {
        return Err(Error::in_file(path, "its folder does not exist"));
    }
    if path.symlink_metadata().is_err() {
        return Writer::create(path, true);
    }
    if !path.is_file() {
        return Err(Error::in_file(path, "is not a plain file; name a file to write"));
    }
    Writer::create(&path.canonicalize().at(path)?, true)
}

/// A file that must not exist yet, unless it already holds exactly what would be written.
pub enum Fresh {
    /// Nothing has the name, so the file is written.
    New(Box<Writer>),
    /// The name is taken, so the file is only compared.
    Taken(BufReader<File>, PathBuf),
}

fn in_the_way(path: &Path) -> Error {
    Error::in_file(path, "already exists with other content; remove it or choose another place")
}

impl Fresh {
    /// Begins the file at `path`.
    pub fn create(path: &Path) -> Result<Self> {
        if path.symlink_metadata().is_err() {
            return Ok(Self::New(Box::new(Writer::create(path, true)?)));
        }
        if !path.is_file() {
            return Err(in_the_way(path));
        }
        Ok(Self::Taken(BufReader::new(File::open(path).at(path)?), path.to_owned()))
    }

    /// Appends bytes.
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::New(writer) => writer.put(bytes),
            Self::Taken(file, path) => {
                let mut held = Vec::with_capacity(bytes.len());
                file.take(bytes.len() as u64).read_to_end(&mut held).at(path)?;
                if held == bytes { Ok(()) } else { Err(in_the_way(path)) }
            }
        }
    }

    /// Names the new ones among `files`, unless one of the others holds more than was put.
    pub fn commit_all(mut files: Vec<Self>) -> Result<()> {
        for file in &mut files {
            if let Self::Taken(file, path) = file
                && io::copy(&mut file.take(1), &mut io::sink()).at(path)? > 0
            {
                return Err(in_the_way(path));
            }
        }
        files.into_iter().try_for_each(|file| match file {
            Self::New(writer) => writer.commit().map(drop),
            Self::Taken(..) => Ok(()),
        })
    }
}

/// Its errors carry djcane's own.
impl io::Write for Fresh {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
