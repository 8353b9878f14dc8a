//! The one error type. Its variants tell the user whose move it is.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// A result with djcane's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A fault in a file that the user gave.
    #[error("{place}: {message}")]
    Input {
        /// `FILE` or `FILE:LINE`.
        place: String,
        /// What is wrong there.
        message: String,
    },
    /// Settings or data that can't work, with no single place to point at.
    #[error("{0}")]
    Invalid(String),
    /// The memory budget can't hold a stage.
    #[error("{what} needs a larger memory budget: use `memory` {}MiB or more", .budget.div_ceil(1 << 20))]
    Memory {
        /// What would not fit.
        what: String,
        /// A budget that would do, in bytes.
        budget: u64,
    },
    /// The system failed to read or write a file.
    #[error("{}: {source}{}", .path.display(), advice(.source))]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The caller asked the run to stop.
    #[error("interrupted; run the same command again to continue")]
    Interrupted,
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

fn advice(error: &io::Error) -> &'static str {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            "; make room on the disk, then run the same command again to continue"
        }
        _ => "",
    }
}

impl Error {
    /// A fault in the whole of a user's file.
    pub fn in_file(path: &Path, message: impl Display) -> Self {
        Self::Input { place: path.display().to_string(), message: message.to_string() }
    }

    /// A fault at a one-based line (or row) of a user's file.
    pub fn at_line(path: &Path, line: u64, message: impl Display) -> Self {
        Self::Input { place: format!("{}:{line}", path.display()), message: message.to_string() }
    }

    /// Settings or data that can't work.
    pub fn invalid(message: impl Display) -> Self {
        Self::Invalid(message.to_string())
    }

    /// A failure that the user did not cause.
    pub fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// Whether other input or settings would cure it.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Input { .. } | Self::Invalid(_) | Self::Memory { .. })
    }
}

/// Names the file behind a failure on one of djcane's own files.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> AtPath<T> for Result<T, E> {
    #[inline(always)]
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| io_error(error, path))
    }
}

#[cold]
fn io_error(error: impl std::error::Error + Send + Sync + 'static, path: &Path) -> Error {
    // Arrow and Parquet wrap the system's error, whose kind decides the advice.
    let first: &dyn std::error::Error = &error;
    let kind = std::iter::successors(Some(first), |error| error.source())
        .find_map(|error| error.downcast_ref::<io::Error>())
        .map_or(io::ErrorKind::Other, io::Error::kind);
    Error::Io { path: path.to_owned(), source: io::Error::new(kind, error) }
}
