//! The user's files that a run has read, known by their content.
//!
//! A data set may have many thousands of files, so each is kept as a few hashes.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::record;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::storage::file::Checksum;

/// The coarsest tick of a file system's clock, in seconds.
const TICK: i64 = 2;

type Hash = [u8; 16];

fn hash(bytes: &[u8]) -> Hash {
    *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

fn path_hash(path: &Path) -> Hash {
    hash(path.as_os_str().as_encoded_bytes())
}

/// Changes whenever the file is written or replaced. A program can set a file's size and time of
/// modification back, but neither its inode nor its change time.
fn stamp(file: &Metadata) -> Hash {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    hash(bytemuck::cast_slice(&[times, [file.len() as i64, file.ino() as i64, 0, 0]]))
}

/// A file as it was when it was last hashed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Hashed {
    /// None if it had just changed, and so may have changed again within one tick.
    stamp: Option<Hash>,
    bytes: u64,
    digest: Hash,
}

impl Hashed {
    fn of(path: &Path, before: &Metadata, progress: &Progress) -> Result<Self> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        let Checksum { bytes, digest, .. } = Checksum::of(path, progress)?;
        Ok(Self {
            stamp: (before.mtime().max(before.ctime()) + TICK < now).then(|| stamp(before)),
            bytes,
            digest: u128::from_str_radix(&digest, 16).map_err(Error::failed)?.to_be_bytes(),
        })
    }
}

/// The inputs of a run folder's commands.
#[derive(Default)]
pub struct InputFiles {
    /// By the hash of the canonical path.
    hashed: BTreeMap<Hash, Hashed>,
    /// The files of this command, each with its stamp from before it was hashed.
    in_use: Vec<(Box<Path>, Hash)>,
}

impl InputFiles {
    /// Those saved at `path`, and the `others`.
    pub fn load<'a>(path: &Path, others: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let saved = record::read_binary(path)?.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        let mut hashed: BTreeMap<_, _> = saved.unwrap_or_default();
        for other in others {
            hashed.entry(path_hash(other)).or_default();
        }
        Ok(Self { hashed, in_use: Vec::new() })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        record::write_binary(path, &self.hashed)
    }

    /// The digest of a file, which is hashed again only if it was touched.
    pub fn digest_of(&mut self, file: &Path, progress: &Progress) -> Result<String> {
        let unreadable = |error| Error::in_file(file, error);
        let path = fs::canonicalize(file).map_err(unreadable)?;
        let metadata = fs::metadata(&path).map_err(unreadable)?;
        let hashed = self.hashed.entry(path_hash(&path)).or_default();
        if hashed.stamp != Some(stamp(&metadata)) {
            *hashed = Hashed::of(&path, &metadata, progress).map_err(|error| match error {
                Error::Io { source, .. } => unreadable(source),
                other => other,
            })?;
        }
        self.in_use.push((file.into(), stamp(&metadata)));
        Ok(format!("{:032x}", u128::from_be_bytes(hashed.digest)))
    }

    /// Fails if a file of this command was touched after it was hashed.
    pub fn check_unchanged(&self) -> Result<()> {
        for (file, before) in &self.in_use {
            if !fs::metadata(file).is_ok_and(|now| stamp(&now) == *before) {
                let message = "it changed while it was being read; run the same command again";
                return Err(Error::in_file(file, message));
            }
        }
        Ok(())
    }

    /// Ends the watch over this command's files, once they are read.
    pub fn finish_reading(&mut self) {
        self.in_use = Vec::new();
    }

    /// Whether the file at the canonical `path` is one of them, or one that was moved or copied.
    pub fn contains(&self, path: &Path, progress: &Progress) -> Result<bool> {
        if self.hashed.contains_key(&path_hash(path)) {
            return Ok(true);
        }
        let Ok(metadata) = fs::metadata(path) else { return Ok(false) };
        let alike = self.hashed.values().filter(|file| file.bytes == metadata.len());
        let digests: HashSet<Hash> = alike.map(|file| file.digest).collect();
        if digests.is_empty() || metadata.len() == 0 || !metadata.is_file() {
            return Ok(false);
        }
        Ok(digests.contains(&Hashed::of(path, &metadata, progress)?.digest))
    }
}
