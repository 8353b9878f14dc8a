//! Writing a file whole or not at all, and telling later that it is unchanged.

use std::fs::{self, File};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub use super::reader::{Cursor, Reader};
pub use super::writer::{Mark, Writer};
use crate::error::{AtPath, Result};
use crate::parallel::pieces;
use crate::progress::Progress;

/// How the name of every unfinished file begins.
pub const PARTIAL: &str = ".djcane-partial-";

pub(crate) const BUFFER: usize = 128 << 10;

/// A committed file. Stages refer to each other's output through these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileRef {
    /// Where it is now; no part of its identity.
    pub path: PathBuf,
    /// The hash of its content.
    pub digest: String,
}

impl FileRef {
    /// Opens it for reading.
    pub fn open(&self) -> Result<Reader> {
        Reader::open(&self.path)
    }

    /// Reads it as an array.
    pub fn values<T: Pod>(&self) -> Result<Vec<T>> {
        let reader = self.open()?;
        reader.values(0..reader.len::<T>()?)
    }

    /// Reads a value that [`Writer::value`] wrote.
    pub fn value<T: DeserializeOwned>(&self) -> Result<T> {
        let file = BufReader::new(File::open(&self.path).at(&self.path)?);
        let mut text = vec![0; BUFFER];
        Ok(postcard::from_io((file, &mut text)).at(&self.path)?.0)
    }
}

/// What a file was when it was last hashed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checksum {
    /// Its length.
    pub bytes: u64,
    /// Its time of change, in nanoseconds.
    pub modified: i64,
    /// The hash of its content.
    pub digest: String,
}

/// How hard to look for damage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// Hash a file only if it is small, or its time changed.
    Quick,
    /// Hash it whatever its time says.
    Full,
}

pub(crate) fn hex(hasher: &blake3::Hasher) -> String {
    hasher.finalize().to_hex()[..32].to_owned()
}

/// The digest of a text.
pub fn digest_of(text: &str) -> String {
    hex(blake3::Hasher::new().update(text.as_bytes()))
}

/// Reads and hashes the first `bytes` of a file, or as many as it has.
pub(crate) fn hash_start(
    (file, path): (&File, &Path),
    bytes: u64,
    progress: &Progress,
) -> Result<blake3::Hasher> {
    let mut hasher = blake3::Hasher::new();
    for piece in pieces(0..bytes as usize, 64 << 20) {
        progress.check()?;
        hasher.update_reader(file.take(piece.len() as u64)).at(path)?;
    }
    Ok(hasher)
}

pub(crate) fn modified(metadata: &fs::Metadata) -> i64 {
    metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec())
}

impl Checksum {
    /// Hashes the file at `path`.
    pub fn of(path: &Path, progress: &Progress) -> Result<Self> {
        let file = File::open(path).at(path)?;
        let metadata = file.metadata().at(path)?;
        let hasher = hash_start((&file, path), metadata.len(), progress)?;
        Ok(Self { bytes: metadata.len(), modified: modified(&metadata), digest: hex(&hasher) })
    }

    /// Whether the file at `path` still has this content. A failure to look is an error.
    pub fn holds(&self, path: &Path, check: Check, progress: &Progress) -> Result<bool> {
        let now = present(fs::metadata(path)).at(path)?;
        let Some(now) = now.filter(|now| now.len() == self.bytes) else { return Ok(false) };
        if check == Check::Quick && self.bytes > BUFFER as u64 && modified(&now) == self.modified {
            return Ok(true);
        }
        Ok(Self::of(path, progress)?.digest == self.digest)
    }
}

/// None for a file that does not exist. Any other failure says nothing about the file, and taking
/// it for absence would throw finished work away.
pub fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A new file with a temporary name in `folder`, readable like any other of the user's.
pub fn temporary_in(folder: &Path) -> Result<NamedTempFile> {
    let mode = fs::Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(PARTIAL).permissions(mode).tempfile_in(folder).at(folder)
}

/// Makes a file survive a power cut, as far as its file system can. SMB shares lack the full sync
/// that macOS asks for, and some network file systems can't sync a folder at all.
pub fn sync(file: &File) -> io::Result<()> {
    let is_unsupported = |error: &io::Error| {
        let codes = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::INVAL];
        Errno::from_io_error(error).is_some_and(|code| codes.contains(&code))
    };
    let synced = match file.sync_all() {
        Err(error) if is_unsupported(&error) => rustix::fs::fsync(file).map_err(io::Error::from),
        result => result,
    };
    synced.or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

/// [Syncs](sync) the file at `path`, or the names in that folder.
pub fn sync_path(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| sync(&file)).at(path)
}

/// Removes a file unless it is already gone.
pub fn remove(path: &Path) -> Result<()> {
    present(fs::remove_file(path)).map(drop).at(path)
}

/// Replaces the file at `path` by `bytes`, atomically and durably.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut writer = Writer::create(path, true)?;
    writer.put(bytes)?;
    writer.commit()?;
    sync_path(folder_of(path))
}

/// Replaces the file at `path` by the JSON of `value`, atomically and durably.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_bytes(path, (serde_json::to_string_pretty(value).at(path)? + "\n").as_bytes())
}

/// Writes the JSON of a `value` whose loss would do no harm.
pub fn write_disposable(path: &Path, value: &impl Serialize) -> Result<()> {
    fs::write(path, serde_json::to_vec(value).at(path)?).at(path)
}

/// One of djcane's JSON files, unless it is missing or damaged.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = present(fs::read(path)).at(path)?;
    Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_without_syncs_is_no_failure() {
        let (_reader, pipe) = io::pipe().unwrap();
        let pipe = File::from(std::os::fd::OwnedFd::from(pipe));
        assert!(pipe.sync_all().is_err());
        assert!(sync(&pipe).is_ok());
    }
}
