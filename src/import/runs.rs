//! The one pass over a user's table. Its records become cells of provisional numbers; whenever
//! the dictionaries fill the memory they are written out, and a new run begins.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Kind;
use super::batches::{self, Batch, Place};
use super::dictionary::Dictionary;
use super::source::Source;
use crate::budget::MIB;
use crate::engine::journal::Journal;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::input::Reading;
use crate::parallel::{self, Emit};
use crate::storage::file::{Mark, Writer};
use crate::storage::sort::Cell;

/// The cells of all runs.
pub const CELLS: &str = "provisional.cells";
/// The sorted dictionaries of all runs.
pub const DICTIONARIES: &str = "dictionaries";
/// The unsorted dictionaries of nodes and of keys, of the runs that were open at a checkpoint.
pub const OPEN_DICTIONARIES: [&str; 2] = ["open-nodes", "open-keys"];

/// One sorted dictionary in [`DICTIONARIES`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SortedDictionary {
    pub bytes: Range<usize>,
    pub len: usize,
}

/// The records between two spills of the dictionaries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub cells: Range<usize>,
    pub nodes: SortedDictionary,
    /// Empty for edges, whose keys are nodes.
    pub keys: SortedDictionary,
}

/// What the pass found.
#[derive(Debug, Serialize, Deserialize)]
pub struct ParsedRuns {
    pub runs: Vec<Run>,
    pub readings: Vec<Reading>,
    /// How many titles were written, and their total length.
    pub titles: (usize, usize),
}

/// What a checkpoint remembers of the pass.
#[derive(Default, Serialize, Deserialize)]
pub struct RunsCheckpoint {
    place: Place,
    runs: Vec<Run>,
    /// Where the open run begins in each of [`OPEN_DICTIONARIES`].
    starts: [usize; 2],
}

/// A dictionary whose new entries are appended to a file at each checkpoint. Ending the run there
/// would cost a sort, and a longer merge.
struct Open {
    dictionary: Dictionary,
    file: Writer,
    /// Where its first entry is in the file.
    start: usize,
}

impl Open {
    fn new(name: &str, start: usize, memory: usize, ctx: &TaskContext) -> Result<Self> {
        let file = ctx.create(name)?;
        let entries = start..file.position() as usize;
        let mut dictionary = Dictionary::new(memory.max(entries.len() + 1))?;
        dictionary.restore(&mut ctx.file(name).open()?.cursor(entries, MIB / 8))?;
        Ok(Self { dictionary, file, start })
    }

    fn mark(&mut self) -> Result<Mark> {
        let written = self.file.position() as usize - self.start;
        self.file.put(&self.dictionary.entries()[written..])?;
        self.file.mark()
    }

    fn end_run(&mut self, dictionaries: &mut Writer) -> Result<SortedDictionary> {
        self.start = self.file.position() as usize;
        let start = dictionaries.position() as usize;
        let len = self.dictionary.write_run(dictionaries)?;
        Ok(SortedDictionary { bytes: start..dictionaries.position() as usize, len })
    }
}

struct Spiller {
    nodes: Open,
    keys: Open,
    memory: usize,
    cells: Writer,
    dictionaries: Writer,
    runs: Vec<Run>,
}

impl Spiller {
    fn take(&mut self, batch: &mut Batch, keys_are_nodes: bool) -> Result<()> {
        let (nodes, keys) = (&self.nodes.dictionary, &self.keys.dictionary);
        if nodes.memory_with(&batch.nodes) + keys.memory_with(&batch.keys) > self.memory {
            self.end_run()?;
        }
        let nodes = self.nodes.dictionary.number(&batch.nodes)?;
        let keys = self.keys.dictionary.number(&batch.keys)?;
        renumber(&mut batch.cells, &nodes, if keys_are_nodes { &nodes } else { &keys });
        self.cells.put(&batch.cells)
    }

    fn end_run(&mut self) -> Result<()> {
        let nodes = self.nodes.end_run(&mut self.dictionaries)?;
        let keys = self.keys.end_run(&mut self.dictionaries)?;
        let first = self.runs.last().map_or(0, |run| run.cells.end);
        let cells = first..self.cells.position() as usize / size_of::<Cell>();
        self.runs.push(Run { cells, nodes, keys });
        Ok(())
    }

    /// Adds its own part to the reader's part of a checkpoint.
    fn save(
        &mut self,
        (place, mut marks): (Place, Vec<Mark>),
    ) -> Result<(RunsCheckpoint, Vec<Mark>)> {
        marks.extend([self.nodes.mark()?, self.keys.mark()?]);
        marks.extend([self.cells.mark()?, self.dictionaries.mark()?]);
        let starts = [self.nodes.start, self.keys.start];
        Ok((RunsCheckpoint { place, runs: self.runs.clone(), starts }, marks))
    }
}

/// Replaces each cell's row and column by what the maps hold there. A note keeps its column.
pub fn renumber(cells: &mut [Cell], rows: &[u32], columns: &[u32]) {
    for cell in cells {
        cell.row = rows[cell.row as usize];
        cell.column = columns.get(cell.column as usize).copied().unwrap_or(cell.column);
    }
}

/// Reads the table from where it was `saved`, and writes [`CELLS`] and [`DICTIONARIES`].
pub fn read(
    source: &Source,
    kind: Kind,
    saved: Option<RunsCheckpoint>,
    journal: &Journal,
) -> Result<ParsedRuns> {
    let (ctx, RunsCheckpoint { place, runs, starts }) = (journal.ctx, saved.unwrap_or_default());
    // The rest is the reader's, and room for rounding up to huge pages.
    let memory = (ctx.memory - source.memory(kind).min(ctx.memory)).saturating_sub(8 * MIB);
    let memory = memory.clamp(2 * MIB, Dictionary::MOST_MEMORY);
    let open = |at: usize| Open::new(OPEN_DICTIONARIES[at], starts[at], memory, ctx);
    let (cells, dictionaries) = (ctx.create(CELLS)?, ctx.create(DICTIONARIES)?);
    let mut spiller =
        Spiller { nodes: open(0)?, keys: open(1)?, memory, cells, dictionaries, runs };
    let (mut readings, mut titles) = (Vec::new(), None);
    let parse = |emit: Emit<Batch>| {
        (readings, titles) = batches::parse((source, kind), place, journal, emit)?;
        Ok(())
    };
    parallel::read_ahead(3, parse, |mut batch| {
        spiller.take(&mut batch, kind.is_edges())?;
        ctx.progress.advance(batch.cells.len() as u64)?;
        batch.checkpoint.map_or(Ok(()), |begun| journal.save(|| spiller.save(begun)))
    })?;
    spiller.end_run()?;
    ctx.commit(spiller.cells)?;
    ctx.commit(spiller.dictionaries)?;
    let titles = titles.map_or(Ok((0, 0)), |titles| titles.finish(ctx))?;
    Ok(ParsedRuns { runs: spiller.runs, readings, titles })
}
