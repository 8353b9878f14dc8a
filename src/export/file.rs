//! A file that the user named as an output, compressed if its name ends in `.gz`.

use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::error::{AtPath, Result};
use crate::storage::file::Writer;
use crate::storage::fresh::replacement;

/// Whether the name of `path` ends in a dot and `ending`, in either case.
pub fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

/// It appears whole when it is committed, or not at all.
pub enum OutputFile {
    Plain(Box<Writer>),
    Gzip(Box<GzEncoder<Writer>>),
}

impl OutputFile {
    pub fn create(path: &Path) -> Result<Self> {
        let file = replacement(path)?;
        Ok(if has_ending(path, "gz") {
            Self::Gzip(Box::new(GzEncoder::new(file, Compression::fast())))
        } else {
            Self::Plain(Box::new(file))
        })
    }

    fn path(&self) -> &Path {
        match self {
            Self::Plain(file) => file.path(),
            Self::Gzip(encoder) => encoder.get_ref().path(),
        }
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).at(self.path())
    }

    pub fn commit(self) -> Result<()> {
        let path = self.path().to_owned();
        let file = match self {
            Self::Plain(file) => *file,
            Self::Gzip(encoder) => encoder.finish().at(&path)?,
        };
        file.commit().map(drop)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
        }
    }

    /// Nothing reads the file before its commit.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
