//! The records of each kind of import, from the user's tables.

use std::path::Path;

use super::{Kind, words};
use crate::error::Result;
use crate::input::{Dataset, Inputs, Reading, Record, Table};

const TITLE_BYTES: usize = 160;

/// The beginning of a text, which is enough to recognise it by.
pub(super) fn title(text: &str) -> &str {
    &text[..text.floor_char_boundary(TITLE_BYTES)]
}

/// The user's files.
pub struct Source {
    /// Their tables.
    pub dataset: Dataset,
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
    /// Finds the tables. Pipes are copied into `scratch`.
    pub fn open(inputs: &Inputs, scratch: &Path, working: usize) -> Result<Self> {
        Ok(Self { dataset: Dataset::open(inputs, scratch, working)? })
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

    /// Visits the records of that kind. As content, a text is a record for each of its words.
    pub fn read(
        &self,
        kind: Kind,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<Vec<Reading>> {
        let (mut readings, mut lowered) = (Vec::new(), String::new());
        for table in self.tables(kind) {
            readings.extend(self.dataset.read(table, |record| match (kind, table) {
                (Kind::Content, Table::Text) => {
                    visit(Record { key: "", value: 0.0, ..record })?;
                    words::visit(record.key, &mut lowered, |key| visit(Record { key, ..record }))
                }
                (Kind::Titles, _) => visit(Record { key: title(record.key), ..record }),
                _ => visit(record),
            })?);
        }
        Ok(readings)
    }
}
