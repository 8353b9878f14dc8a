//! Writing a file whole or not at all, and telling later that it is unchanged.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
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

    /// Whether the file at `path` still has this size and time.
    pub fn looks_like(&self, path: &Path) -> bool {
        fs::metadata(path)
            .is_ok_and(|now| (now.len(), modified(&now)) == (self.bytes, self.modified))
    }

    /// Whether its time lies more than two seconds back, the coarsest tick of a file system.
    pub fn is_settled(&self) -> bool {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        i128::from(self.modified) + 2_000_000_000 < now.as_nanos() as i128
    }

    /// Whether the file at `path` still has this content.
    pub fn holds(&self, path: &Path, check: Check, progress: &Progress) -> Result<bool> {
        if check == Check::Quick && self.bytes > BUFFER as u64 && self.looks_like(path) {
            return Ok(true);
        }
        let same_size = fs::metadata(path).is_ok_and(|now| now.len() == self.bytes);
        Ok(same_size && Self::of(path, progress)?.digest == self.digest)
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

/// Makes the names in `folder` survive a power cut.
pub fn sync_folder(folder: &Path) -> Result<()> {
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Some network file systems can't sync a folder, and commit its changes by themselves.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result.at(folder),
    }
}

/// Removes a file unless it is already gone.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.at(path),
    }
}

/// Replaces the file at `path` by `bytes`, atomically and durably.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut writer = Writer::create(path, true)?;
    writer.put(bytes)?;
    writer.commit()?;
    sync_folder(folder_of(path))
}

/// Replaces the file at `path` by the JSON of `value`, atomically and durably.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_bytes(path, (serde_json::to_string_pretty(value).at(path)? + "\n").as_bytes())
}

/// Writes the JSON of a `value` whose loss would do no harm.
pub fn write_disposable(path: &Path, value: &impl Serialize) -> Result<()> {
    fs::write(path, serde_json::to_vec(value).at(path)?).at(path)
}

/// Reads one of djcane's JSON files.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).at(path)?).at(path)
}
