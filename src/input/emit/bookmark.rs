//! Where the reading of a table has got to, so that another process can go on from there.
//!
//! Finished files are not opened again. In the unfinished one, a table of rows skips to its last
//! [`RowPosition`]; from there, or in other formats from the start, the records that were already
//! passed on are read and dropped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::input::record::{Reading, Record};

/// The sink is asked about a bookmark after so many records.
const ASKING_STEP: u64 = 1 << 12;

/// After so many files, one that is read as an earlier one was shares its line of the summary.
const LISTED_FILES: usize = 3;
/// After so many lines, every file does.
const MOST_READINGS: usize = 32;

/// Receives the records of a table. Its errors stop the reading. One that says only what is
/// invalid is given the record's file and line.
pub trait Sink {
    /// Takes the next record.
    fn take(&mut self, record: Record) -> Result<()>;

    /// Fails if the reading should stop. It is asked while no record comes.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Hears of a place between two records, from which a later reading could go on.
    fn pass(&mut self, _: &Bookmark) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut(Record) -> Result<()>> Sink for F {
    fn take(&mut self, record: Record) -> Result<()> {
        self(record)
    }
}

/// A place in the reading of a table; by default its beginning.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    /// The finished files.
    pub(in crate::input) files: usize,
    /// How they were read.
    pub(in crate::input) readings: Vec<Reading>,
    /// The records of the next file that were passed on.
    passed: u64,
    /// A row of that file, and the records before it.
    position: Option<(RowPosition, u64)>,
}

/// All that the reader of a table knew when it came to some row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowPosition {
    /// The pass over the file, and the memory that decided the columns of each.
    pub pass: usize,
    pub pass_memory: usize,
    pub line: u64,
    pub rows_before: u64,
    pub vector_lengths: BTreeMap<usize, usize>,
    pub reading: Reading,
}

/// Moves a [`Bookmark`] along as records are passed to a [`Sink`].
pub struct Tracker<'a> {
    pub sink: &'a mut dyn Sink,
    pub bookmark: Bookmark,
    /// The records of the current file so far.
    seen: u64,
}

impl<'a> Tracker<'a> {
    pub fn new(bookmark: Bookmark, sink: &'a mut dyn Sink) -> Self {
        Self { sink, bookmark, seen: 0 }
    }

    /// Passes on the next record, unless an earlier reading did.
    #[inline(always)]
    pub fn take(&mut self, record: Record) -> Result<()> {
        self.seen += 1;
        if self.seen <= self.bookmark.passed {
            return self.sink.check();
        }
        self.sink.take(record)?;
        if self.seen.is_multiple_of(ASKING_STEP) {
            self.bookmark.passed = self.seen;
            self.sink.pass(&self.bookmark)?;
        }
        Ok(())
    }

    /// The row that the reader of the current file should skip to.
    pub fn position(&self) -> Option<&RowPosition> {
        self.bookmark.position.as_ref().map(|(position, _)| position)
    }

    /// Notes that the reader has skipped to that row.
    pub fn skip_to_position(&mut self) {
        self.seen = self.bookmark.position.as_ref().map_or(0, |&(_, records)| records);
    }

    pub fn set_position(&mut self, position: RowPosition) {
        self.bookmark.position = Some((position, self.seen));
    }

    pub fn end_file(&mut self, reading: Reading) -> Result<()> {
        let Bookmark { files, mut readings, .. } = std::mem::take(&mut self.bookmark);
        let is_full = readings.len() >= MOST_READINGS;
        let is_alike = |earlier: &&mut Reading| {
            is_full || (earlier.how == reading.how && earlier.notices == reading.notices)
        };
        match readings.iter_mut().rfind(is_alike).filter(|_| files >= LISTED_FILES) {
            Some(earlier) => earlier.absorb(reading),
            None => readings.push(reading),
        }
        self.bookmark = Bookmark { files: files + 1, readings, ..Bookmark::default() };
        self.seen = 0;
        self.sink.pass(&self.bookmark)
    }
}
