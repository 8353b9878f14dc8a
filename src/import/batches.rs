//! Reads a table as a series of batches. One thread reads the files, and others parse their pieces.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Kind;
use super::gatherer::{Batch, Gatherer, Outlet, Rules};
use super::source::Source;
use super::whole_rows::ColumnSets;
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::input::{Bookmark, FeatureNames, Fork, Reading, Record, Sink, Table};
use crate::parallel::{self, Emit};
use crate::progress::Progress;

/// The most that the batches of one piece hold, in vectors that may be half empty.
const PIECE_BYTES: usize = 3 * MIB;
/// What a parsing thread holds: two pieces, their batches, and the reader of a small file.
const THREAD_BYTES: usize = 2 * PIECE_BYTES + 3 * MIB;

/// How far the reading has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    /// The finished tables, and how their files were read.
    tables: usize,
    readings: Vec<Reading>,
    bookmark: Bookmark,
}

/// The threads that parse within `memory`. With fewer than two, the reading thread does.
fn threads(memory: usize) -> usize {
    let threads = rayon::current_num_threads().min(memory / 4 / THREAD_BYTES);
    if threads < 2 { 0 } else { threads }
}

/// What the parsing threads hold, of `memory`.
pub fn threads_memory(memory: usize) -> usize {
    THREAD_BYTES * threads(memory)
}

/// One reading of a table.
pub struct BatchReader<'a> {
    pub source: &'a Source,
    pub kind: Kind,
    /// The working memory of the import.
    pub memory: usize,
    /// The ids that are numbers below this need no dictionary.
    pub number_limit: u32,
    pub column_sets: &'a Arc<ColumnSets>,
    pub progress: &'a Progress,
    /// Whether the next batch should bring a checkpoint.
    pub is_due: &'a (dyn Fn() -> bool + Sync),
}

impl BatchReader<'_> {
    /// Has `consume` take the batches after `place`. Returns how each file was read.
    pub fn read(
        &self,
        place: Place,
        consume: impl FnMut(Batch) -> Result<()>,
    ) -> Result<Vec<Reading>> {
        let threads = threads(self.memory);
        let mut readings = Vec::new();
        let produce = |emit: Emit<Batch>| {
            let column_sets = self.column_sets.clone();
            let rules = Rules {
                kind: self.kind,
                has_words: false,
                number_limit: self.number_limit,
                column_sets,
            };
            let tables = self.source.tables(self.kind).skip(place.tables);
            let mut sink = Gatherer::new(rules, Channel { reader: self, threads, emit, place });
            for table in tables {
                sink.rules.has_words = (self.kind, table) == (Kind::Content, Table::Text);
                let bookmark = std::mem::take(&mut sink.outlet.place.bookmark);
                let more = self.source.dataset.read_from(table, bookmark, &mut sink)?;
                sink.outlet.place.readings.extend(more);
                sink.outlet.place.tables += 1;
            }
            sink.send()?;
            readings = sink.outlet.place.readings;
            Ok(())
        };
        parallel::read_ahead(3, produce, consume).map(|()| readings)
    }
}

/// The outlet of the reading thread.
struct Channel<'a> {
    reader: &'a BatchReader<'a>,
    threads: usize,
    emit: Emit<'a, Batch>,
    place: Place,
}

impl Outlet for Channel<'_> {
    fn send(&mut self, batch: Batch) -> Result<()> {
        (self.emit)(batch)
    }
}

/// The outlet of a parsing thread.
#[derive(Default)]
struct Held {
    batches: Vec<Batch>,
    bytes: usize,
}

impl Outlet for Held {
    fn send(&mut self, batch: Batch) -> Result<()> {
        self.bytes += 2 * (batch.bytes() + size_of_val(&*batch.cells));
        self.batches.push(batch);
        if self.bytes > PIECE_BYTES { Err(Error::Interrupted) } else { Ok(()) }
    }
}

macro_rules! gather_records {
    () => {
        fn take(&mut self, record: Record) -> Result<()> {
            Gatherer::take(self, record)
        }

        fn take_edge(&mut self, ends: [u32; 2], weight: f32) -> Result<()> {
            Gatherer::take_edge(self, ends, weight)
        }

        fn take_row(
            &mut self,
            node: &str,
            names: &Arc<FeatureNames>,
            values: &[f32],
        ) -> Result<()> {
            Gatherer::take_row(self, node, names, values)
        }
    };
}

impl Sink for Gatherer<Held> {
    gather_records!();
}

impl Fork for Gatherer<Held> {}

impl Sink for Gatherer<Channel<'_>> {
    gather_records!();

    fn check(&self) -> Result<()> {
        self.outlet.reader.progress.check()
    }

    fn pass(&mut self, bookmark: &Bookmark) -> Result<()> {
        if !(self.outlet.reader.is_due)() {
            return self.check();
        }
        let place = Place { bookmark: bookmark.clone(), ..self.outlet.place.clone() };
        self.batch.checkpoint = Some(place);
        self.send()
    }

    fn threads(&self) -> usize {
        self.outlet.threads
    }

    fn fork(&self) -> Option<Box<dyn Fork>> {
        (self.threads() > 0)
            .then(|| Box::new(Gatherer::new(self.rules.clone(), Held::default())) as _)
    }

    fn join(&mut self, fork: Box<dyn Fork>) -> Result<()> {
        let fork = (fork as Box<dyn Any>).downcast::<Gatherer<Held>>().expect("it made the fork");
        let earlier = std::mem::take(&mut self.batch);
        let batches = [earlier].into_iter().chain(fork.outlet.batches).chain([fork.batch]);
        batches
            .filter(|batch| !batch.cells.is_empty() || batch.bytes() > 0)
            .try_for_each(&mut *self.outlet.emit)
    }
}
