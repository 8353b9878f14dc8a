//! Writing a file whole or not at all, and telling later that it is unchanged.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};

pub use super::reader::{Cursor, Reader};
use crate::error::{AtPath, Result};
use crate::progress::Progress;

/// How the name of every unfinished file begins.
pub const PARTIAL: &str = ".djcane-partial-";

pub(super) const BUFFER: usize = 128 << 10;

/// A committed file. Stages refer to each other's output through these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// Where it is now; no part of its identity.
    pub path: PathBuf,
    /// The hash of its content.
    pub digest: String,
}

impl Stored {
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
pub struct Seal {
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

fn hex(hasher: &blake3::Hasher) -> String {
    hasher.finalize().to_hex()[..32].to_owned()
}

/// The digest of a text.
pub fn digest_of(text: &str) -> String {
    hex(blake3::Hasher::new().update(text.as_bytes()))
}

fn modified(metadata: &fs::Metadata) -> i64 {
    metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec())
}

impl Seal {
    /// Hashes the file at `path`.
    pub fn of(path: &Path, progress: &Progress) -> Result<Self> {
        let file = File::open(path).at(path)?;
        let metadata = file.metadata().at(path)?;
        let mut hasher = blake3::Hasher::new();
        for _ in 0..metadata.len().div_ceil(64 << 20) {
            progress.check()?;
            hasher.update_reader((&file).take(64 << 20)).at(path)?;
        }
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

/// The file under a [`Writer`]'s buffer. Hashing here gives the hasher long inputs, which it needs
/// for its vector instructions.
struct Hashed {
    file: File,
    hasher: blake3::Hasher,
    durable: bool,
    flushed: u64,
}

impl Write for Hashed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(&bytes[..bytes.len().min(4 * BUFFER)])?;
        self.hasher.update(&bytes[..written]);
        if self.durable && self.hasher.count() - self.flushed >= 8 << 20 {
            start_writeback(&self.file, self.flushed..self.hasher.count());
            self.flushed = self.hasher.count();
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets the disk work while we compute, so that the final sync has little left to wait for.
#[allow(unsafe_code, unused_variables)]
fn start_writeback(file: &File, bytes: Range<u64>) {
    // SAFETY: the descriptor is open for the whole call, which reads none of our memory.
    #[cfg(target_os = "linux")]
    unsafe {
        let (start, len) = (bytes.start as _, (bytes.end - bytes.start) as _);
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        libc::sync_file_range(descriptor, start, len, libc::SYNC_FILE_RANGE_WRITE);
    }
}

/// A file being written under a temporary name, which is deleted unless it is committed.
pub struct Writer {
    buffer: BufWriter<Hashed>,
    temporary: TempPath,
    path: PathBuf,
    position: u64,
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

impl Writer {
    /// Begins the file at `path`. A `durable` one is on the disk before it gets its name.
    pub fn create(path: &Path, durable: bool) -> Result<Self> {
        let (file, temporary) = temporary_in(folder_of(path))?.into_parts();
        let hashed = Hashed { file, hasher: blake3::Hasher::new(), durable, flushed: 0 };
        let buffer = BufWriter::with_capacity(BUFFER, hashed);
        Ok(Self { buffer, temporary, path: path.to_owned(), position: 0 })
    }

    /// The name that it will have.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The bytes written so far.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Appends an array.
    #[inline]
    pub fn put<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        self.position += size_of_val(values) as u64;
        self.buffer.write_all(bytemuck::cast_slice(values)).at(&self.path)
    }

    /// Appends a value in a compact binary form.
    pub fn value(&mut self, value: &impl Serialize) -> Result<()> {
        // postcard would hide a full disk behind its own error, so it gets no file.
        self.put(&postcard::to_stdvec(value).at(&self.path)?)
    }

    /// Gives the file its name.
    pub fn commit(self) -> Result<Seal> {
        let path = &self.path;
        let hashed = self.buffer.into_inner().map_err(|error| error.into_error()).at(path)?;
        if hashed.durable {
            hashed.file.sync_all().at(path)?;
        }
        let modified = modified(&hashed.file.metadata().at(path)?);
        self.temporary.persist(path).map_err(|error| error.error).at(path)?;
        Ok(Seal { bytes: self.position, modified, digest: hex(&hashed.hasher) })
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.write(bytes).inspect(|&written| self.position += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Replaces the file at `path` by `text`, atomically and durably.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    let mut writer = Writer::create(path, true)?;
    writer.put(text.as_bytes())?;
    writer.commit()?;
    sync_folder(folder_of(path))
}

/// Replaces the file at `path` by the JSON of `value`, atomically and durably.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_text(path, &(serde_json::to_string_pretty(value).at(path)? + "\n"))
}

/// Writes the JSON of a `value` whose loss would do no harm.
pub fn write_disposable(path: &Path, value: &impl Serialize) -> Result<()> {
    fs::write(path, serde_json::to_vec(value).at(path)?).at(path)
}

/// Reads one of djcane's JSON files.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).at(path)?).at(path)
}
