//! The records of each kind of import, from the user's tables.

use std::path::Path;

use super::{Kind, words};
use crate::error::{Error, Result};
use crate::input::{Dataset, Inputs, Reading, Record, Table};

/// The share of the working memory that a reader may hold; the dictionaries get the rest.
const READER_SHARE: usize = 4;
const TITLE_BYTES: usize = 160;

/// The user's files.
pub struct Source {
    /// Their tables.
    pub dataset: Dataset,
}

/// A reader names the budget for itself alone, but it only gets a share.
fn for_whole_budget(error: Error) -> Error {
    match error {
        Error::Memory { what, budget } => {
            Error::Memory { what, budget: budget.saturating_mul(READER_SHARE as u64) }
        }
        other => other,
    }
}

impl Kind {
    /// The tables that it reads, where they exist.
    pub fn tables(self) -> &'static [Table] {
        match self {
            Self::Edges { .. } => &[Table::Edges],
            Self::Content => &[Table::Features, Table::Text],
            Self::Titles => &[Table::Text],
            Self::Labels => &[Table::Labels],
            Self::Split => &[Table::Split],
            Self::Years => &[Table::Years],
            Self::Orders => &[Table::Features],
        }
    }
}

impl Source {
    pub(super) fn reader_memory(working: usize) -> usize {
        working / READER_SHARE
    }

    /// Finds the tables. Pipes are copied into `scratch`.
    pub fn open(inputs: &Inputs, scratch: &Path, working: usize) -> Result<Self> {
        let dataset = Dataset::open(inputs, scratch, Self::reader_memory(working));
        Ok(Self { dataset: dataset.map_err(for_whole_budget)? })
    }

    /// The tables of that kind which the user gave.
    pub fn tables(&self, kind: Kind) -> impl Iterator<Item = Table> {
        kind.tables().iter().copied().filter(|&table| self.dataset.has(table))
    }

    /// Whether there is anything of that kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.tables(kind).next().is_some()
    }

    /// Visits the records of that kind. As content, a text is a record for each of its words.
    pub fn read(
        &self,
        kind: Kind,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<Vec<Reading>> {
        let (mut readings, mut word) = (Vec::new(), String::new());
        for table in self.tables(kind) {
            let read = match (kind, table) {
                (Kind::Content, Table::Text) => {
                    self.dataset.read(table, &mut |Record { node, key, .. }| {
                        visit(Record { node, key: "", value: 0.0 })?;
                        words::visit(key, &mut word, |key| visit(Record { node, key, value: 1.0 }))
                    })
                }
                (Kind::Titles, _) => self.dataset.read(table, &mut |record| {
                    let key = &record.key[..record.key.floor_char_boundary(TITLE_BYTES)];
                    visit(Record { key, ..record })
                }),
                _ => self.dataset.read(table, &mut visit),
            };
            readings.extend(read.map_err(for_whole_budget)?);
        }
        Ok(readings)
    }
}
