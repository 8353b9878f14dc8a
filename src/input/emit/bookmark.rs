//! Where the reading of a table has got to, so that another process can go on from there.
//!
//! Finished files are not opened again. In the unfinished one, a table of rows skips to its last
//! [`RowPosition`]; from there, or in other formats from the start, the records that were already
//! passed on are read and dropped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sink::{Fork, Sink};
use crate::error::Result;
use crate::input::record::Reading;

/// The sink is asked about a bookmark after so many records.
const ASKING_STEP: u64 = 1 << 12;

/// After so many files, one that is read as an earlier one was shares its line of the summary.
const LISTED_FILES: usize = 3;
/// After so many lines, every file does.
const MOST_READINGS: usize = 32;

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
    pub earlier_rows: EarlierRows,
    pub reading: Reading,
}

/// What the reading of a row needs to know of the rows before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EarlierRows {
    /// How far a row's line is ahead of its number, where that number is used.
    pub line_lead: Option<u64>,
    /// The length of the vectors in each column of them.
    pub vector_lengths: BTreeMap<usize, usize>,
}

/// Moves a [`Bookmark`] along as records are passed to a [`Sink`].
pub struct Tracker<'a> {
    pub sink: &'a mut dyn Sink,
    pub bookmark: Bookmark,
    /// The records of the current file so far.
    pub seen: u64,
}

impl<'a> Tracker<'a> {
    pub fn new(bookmark: Bookmark, sink: &'a mut dyn Sink) -> Self {
        Self { sink, bookmark, seen: 0 }
    }

    /// Lets `give` pass on the next record, unless an earlier reading did.
    #[inline(always)]
    pub fn take(&mut self, give: impl FnOnce(&mut dyn Sink) -> Result<()>) -> Result<()> {
        self.seen += 1;
        if self.seen <= self.bookmark.passed {
            return self.sink.check();
        }
        give(self.sink)?;
        if self.seen.is_multiple_of(ASKING_STEP) { self.offer_bookmark() } else { Ok(()) }
    }

    fn offer_bookmark(&mut self) -> Result<()> {
        self.bookmark.passed = self.seen;
        self.sink.pass(&self.bookmark)
    }

    /// Whether the next `records` can be taken at once: an earlier reading passed on all or none.
    pub fn can_join(&self, records: u64) -> bool {
        self.bookmark.passed <= self.seen || self.seen + records <= self.bookmark.passed
    }

    /// Passes on the next `records`, which `fork` took, unless an earlier reading did.
    pub fn join(&mut self, fork: Box<dyn Fork>, records: u64) -> Result<()> {
        self.seen += records;
        if self.seen <= self.bookmark.passed {
            return self.sink.check();
        }
        self.sink.join(fork)?;
        self.offer_bookmark()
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
