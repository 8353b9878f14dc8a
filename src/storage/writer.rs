//! Appending to a file while hashing it.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::file::{
    BUFFER, Checksum, folder_of, hash_start, hex, modified, present, remove, sync, temporary_in,
};
use crate::error::{AtPath, Result};
use crate::progress::Progress;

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
        let start = bytes.start as _;
        let len = (bytes.end - bytes.start) as _;
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        libc::sync_file_range(descriptor, start, len, libc::SYNC_FILE_RANGE_WRITE);
    }
}

/// How far a file had got at a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub(crate) name: String,
    bytes: u64,
    digest: String,
}

/// A file being written.
pub struct Writer {
    buffer: BufWriter<Hashed>,
    temporary: Option<TempPath>,
    path: PathBuf,
    position: u64,
}

impl Writer {
    /// Begins the file at `path` under a temporary name, which is deleted unless it is committed.
    /// A `durable` one is on the disk before it gets its name.
    pub fn create(path: &Path, durable: bool) -> Result<Self> {
        let (file, temporary) = temporary_in(folder_of(path))?.into_parts();
        Ok(Self { temporary: Some(temporary), ..Self::after(file, path, durable, <_>::default()) })
    }

    /// Begins the file at `path` under that name, so that a later process can go on with it.
    pub(crate) fn in_place(path: &Path, durable: bool) -> Result<Self> {
        // A reader may have the old file mapped, so it is replaced and not emptied.
        remove(path)?;
        Ok(Self::after(File::create_new(path).at(path)?, path, durable, <_>::default()))
    }

    /// Goes on with the file at `path` from `mark`, unless it has changed before there.
    pub(crate) fn reopen(path: &Path, mark: &Mark, progress: &Progress) -> Result<Option<Self>> {
        let opened = File::options().read(true).write(true).open(path);
        let Some(file) = present(opened).at(path)? else { return Ok(None) };
        let hasher = hash_start((&file, path), mark.bytes, progress)?;
        if hex(&hasher) != mark.digest {
            return Ok(None);
        }
        file.set_len(mark.bytes).at(path)?;
        Ok(Some(Self::after(file, path, true, hasher)))
    }

    /// Gives the file at `path` a copy of its content up to `mark`. Whoever still has the old file
    /// open can then do no harm.
    pub(crate) fn detach(path: &Path, mark: &Mark) -> Result<()> {
        let Some(old) = present(File::open(path)).at(path)? else { return Ok(()) };
        let mut copy = temporary_in(folder_of(path))?;
        io::copy(&mut old.take(mark.bytes), copy.as_file_mut()).at(path)?;
        sync(copy.as_file()).at(path)?;
        copy.persist(path).map(drop).map_err(|error| error.error).at(path)
    }

    /// Appends to `file`, whose content so far `hasher` has seen.
    fn after(file: File, path: &Path, durable: bool, hasher: blake3::Hasher) -> Self {
        let position = hasher.count();
        let hashed = Hashed { file, hasher, durable, flushed: position };
        let buffer = BufWriter::with_capacity(BUFFER, hashed);
        Self { buffer, temporary: None, path: path.to_owned(), position }
    }

    /// Stops sending it to the disk as it is written, and at its commit.
    pub fn leave_to_the_system(&mut self) {
        self.buffer.get_mut().durable = false;
    }

    /// The name that it will have.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The bytes written so far.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Appends an array.
    #[inline(always)]
    pub fn put<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        self.position += size_of_val(values) as u64;
        self.buffer.write_all(bytemuck::cast_slice(values)).at(&self.path)
    }

    /// Appends a value in a compact binary form.
    pub fn value(&mut self, value: &impl Serialize) -> Result<()> {
        // postcard would hide a full disk behind its own error, so it gets no file.
        self.put(&postcard::to_stdvec(value).at(&self.path)?)
    }

    /// Empties the buffer, so that a reader finds all that was put, and says how much that is.
    pub fn mark(&mut self) -> Result<Mark> {
        self.buffer.flush().at(&self.path)?;
        let digest = hex(&self.buffer.get_ref().hasher);
        Ok(Mark { name: self.name(), bytes: self.position, digest })
    }

    /// Gives the file its name.
    pub fn commit(self) -> Result<Checksum> {
        let path = &self.path;
        let hashed = self.buffer.into_inner().map_err(|error| error.into_error()).at(path)?;
        if hashed.durable {
            sync(&hashed.file).at(path)?;
        }
        let modified = modified(&hashed.file.metadata().at(path)?);
        if let Some(temporary) = self.temporary {
            temporary.persist(path).map_err(|error| error.error).at(path)?;
        }
        Ok(Checksum { bytes: self.position, modified, digest: hex(&hashed.hasher) })
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.write(bytes).inspect(|&written| self.position += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.buffer.flush()
    }
}
