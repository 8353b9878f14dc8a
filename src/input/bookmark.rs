//! Where the reading of a table has got to, so that another process can go on from there.
//!
//! Finished files are not opened again. In the unfinished one, a table of rows skips to its last
//! [`Landmark`]; from there, or in other formats from the start, the records that were already
//! passed on are read and dropped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::layout::openalex;
use super::{Reading, Record};
use crate::error::Result;

/// The sink is asked about a bookmark after so many records.
const ASKING_STEP: u64 = 1 << 12;

/// Receives the records of a table. Its errors stop the reading and pass through unchanged.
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

    /// Keeps the next entry of an index, which a later reading from a bookmark will want.
    fn keep_entry(&mut self, _: [u64; 3]) -> Result<()> {
        Ok(())
    }

    /// The entries that were kept before the bookmark that this reading began at.
    fn kept_entries(&self) -> Result<Vec<[u64; 3]>> {
        Ok(Vec::new())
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
    /// The files whose works are in the index, and what the finished files left out of it.
    pub(super) indexed_files: usize,
    pub(super) works: openalex::Tally,
    /// How each finished file was read.
    pub(super) readings: Vec<Reading>,
    /// The records of the next file that were passed on.
    passed: u64,
    /// A row of that file, and the records before it.
    landmark: Option<(Landmark, u64)>,
}

/// All that the reader of a table knew when it came to some row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Landmark {
    /// The pass over the file, and the memory that decided the columns of each.
    pub pass: usize,
    pub pass_memory: usize,
    pub line: u64,
    pub rows_before: u64,
    pub vector_lengths: BTreeMap<usize, usize>,
    pub reading: Reading,
}

/// Moves a [`Bookmark`] along as records are passed to a [`Sink`].
pub(super) struct Tracker<'a> {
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
    pub fn skip_to_landmark(&mut self) -> Option<Landmark> {
        let landmark;
        (landmark, self.seen) = self.bookmark.landmark.clone()?;
        Some(landmark)
    }

    pub fn set_landmark(&mut self, landmark: Landmark) {
        self.bookmark.landmark = Some((landmark, self.seen));
    }

    pub fn end_file(&mut self, reading: Reading, works: openalex::Tally) -> Result<()> {
        self.bookmark.readings.push(reading);
        (self.bookmark.works, self.bookmark.landmark) = (works, None);
        (self.bookmark.passed, self.seen) = (0, 0);
        self.sink.pass(&self.bookmark)
    }
}
