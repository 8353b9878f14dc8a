//! Which of the user's tables each kind of import reads.

use std::path::Path;

use super::Kind;
use crate::error::Result;
use crate::input::{Dataset, Inputs, Table};

/// The user's files.
pub struct Source {
    /// Their tables.
    pub dataset: Dataset,
    /// The working memory of the import.
    pub(super) working: usize,
}

impl Kind {
    /// The tables that it reads, where they exist.
    pub fn tables(self) -> &'static [Table] {
        match self {
            Self::Edges { .. } => &[Table::Edges],
            Self::Content => &[Table::Features, Table::Text],
            Self::Titles | Self::Texts => &[Table::Text],
            Self::Labels => &[Table::Labels],
            Self::Split => &[Table::Split],
            Self::Years => &[Table::Years],
            Self::Orders => &[Table::Features],
        }
    }
}

impl Source {
    /// Finds the tables. Pipes are copied into `scratch`.
    pub fn open(inputs: &Inputs, scratch: &Path, working: usize) -> Result<Self> {
        Ok(Self { dataset: Dataset::open(inputs, scratch, working)?, working })
    }

    /// The most bytes that reading holds.
    pub(super) fn memory(&self, kind: Kind) -> usize {
        self.tables(kind).map(|table| self.dataset.memory(table)).max().unwrap_or(0)
    }

    /// The tables of that kind which the user gave.
    pub fn tables(&self, kind: Kind) -> impl Iterator<Item = Table> {
        kind.tables().iter().copied().filter(|&table| self.dataset.has(table))
    }

    /// Whether there is anything of that kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.tables(kind).next().is_some()
    }
}
