//! The one pass over a user's table. Its records become cells of provisional numbers; whenever
//! the dictionaries fill the memory they are written out, and a new run begins.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::dictionary::{Dictionary, LONGEST_TEXT, Texts};
use super::source::Source;
use super::{Kind, NO_KEY};
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::flow::{self, Emit};
use crate::input::{Reading, Record};
use crate::store::file::Writer;
use crate::store::sort::Cell;
use crate::store::stage::Desk;

/// The cells of all runs.
pub const CELLS: &str = "provisional.cells";
/// The sorted dictionaries of all runs.
pub const DICTIONARIES: &str = "dictionaries";
/// An [`Intake`].
pub const INDEX: &str = "intake";

const BATCH_RECORDS: usize = 1 << 13;
const BATCH_BYTES: usize = 256 << 10;

/// One sorted dictionary in [`DICTIONARIES`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub bytes: Range<usize>,
    pub len: usize,
}

/// The records between two spills of the dictionaries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub cells: Range<usize>,
    pub nodes: Listing,
    /// Empty for edges, whose keys are nodes.
    pub keys: Listing,
}

/// What the pass found.
#[derive(Debug, Serialize, Deserialize)]
pub struct Intake {
    pub runs: Vec<Run>,
    pub readings: Vec<Reading>,
}

/// Records on their way from the reader to the dictionaries. Cells point into the texts.
#[derive(Default)]
struct Batch {
    nodes: Texts,
    keys: Texts,
    cells: Vec<Cell>,
    last_node: Option<usize>,
}

impl Batch {
    #[inline]
    fn push(&mut self, record: Record, keys_are_nodes: bool) -> Result<()> {
        for text in [record.node, record.key] {
            if text.len() > LONGEST_TEXT {
                let start: String = text.chars().take(40).collect();
                return Err(Error::invalid(format!(
                    "{start:?}... is over {LONGEST_TEXT} bytes long"
                )));
            }
        }
        // Most files list a node's records together.
        let node = record.node.as_bytes();
        let row =
            self.last_node.filter(|&last| self.nodes.get(last) == node).unwrap_or_else(|| {
                self.nodes.push(node);
                self.nodes.count() - 1
            });
        self.last_node = Some(row);
        let keys = if keys_are_nodes { &mut self.nodes } else { &mut self.keys };
        let column = if record.key.is_empty() {
            NO_KEY
        } else {
            keys.push(record.key.as_bytes());
            keys.count() as u32 - 1
        };
        self.cells.push(Cell::new(row as u32, column, record.value));
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.cells.len() == BATCH_RECORDS
            || self.nodes.entry_bytes() + self.keys.entry_bytes() > BATCH_BYTES
    }
}

struct Spiller {
    nodes: Dictionary,
    keys: Dictionary,
    memory: usize,
    cells: Writer,
    dictionaries: Writer,
    runs: Vec<Run>,
}

impl Spiller {
    fn take(&mut self, mut batch: Batch, keys_are_nodes: bool) -> Result<()> {
        if self.nodes.memory_with(&batch.nodes) + self.keys.memory_with(&batch.keys) > self.memory {
            self.end_run()?;
        }
        let (nodes, keys) = (self.nodes.number(&batch.nodes)?, self.keys.number(&batch.keys)?);
        renumber(&mut batch.cells, &nodes, if keys_are_nodes { &nodes } else { &keys });
        self.cells.put(&batch.cells)
    }

    fn end_run(&mut self) -> Result<()> {
        let mut list = |dictionary: &mut Dictionary| -> Result<Listing> {
            let start = self.dictionaries.position() as usize;
            let len = dictionary.write_run(&mut self.dictionaries)?;
            Ok(Listing { bytes: start..self.dictionaries.position() as usize, len })
        };
        let (nodes, keys) = (list(&mut self.nodes)?, list(&mut self.keys)?);
        let first = self.runs.last().map_or(0, |run| run.cells.end);
        let cells = first..self.cells.position() as usize / size_of::<Cell>();
        self.runs.push(Run { cells, nodes, keys });
        Ok(())
    }
}

/// Replaces each cell's row and column by what the maps hold there.
pub fn renumber(cells: &mut [Cell], rows: &[u32], columns: &[u32]) {
    for cell in cells {
        cell.row = rows[cell.row as usize];
        cell.column = columns.get(cell.column as usize).copied().unwrap_or(NO_KEY);
    }
}

/// Reads the table, and writes [`CELLS`], [`DICTIONARIES`] and [`INDEX`].
pub fn read(source: &Source, kind: Kind, desk: &Desk) -> Result<()> {
    // The rest is the reader's, and room for rounding up to huge pages.
    let memory = (desk.memory - Source::reader_memory(desk.memory)).saturating_sub(8 * MIB);
    let memory = memory.clamp(2 * MIB, Dictionary::MOST_MEMORY);
    let mut spiller = Spiller {
        nodes: Dictionary::new(memory)?,
        keys: Dictionary::new(memory)?,
        memory,
        cells: desk.create(CELLS)?,
        dictionaries: desk.create(DICTIONARIES)?,
        runs: Vec::new(),
    };
    let (keys_are_nodes, mut readings) = (kind.is_edges(), Vec::new());
    let parse = |emit: Emit<Batch>| {
        let mut batch = Batch::default();
        readings = source.read(kind, |record| {
            batch.push(record, keys_are_nodes)?;
            if batch.is_full() { emit(std::mem::take(&mut batch)) } else { Ok(()) }
        })?;
        emit(batch)
    };
    flow::read_ahead(2, parse, |batch| {
        desk.progress.advance(batch.cells.len() as u64)?;
        spiller.take(batch, keys_are_nodes)
    })?;
    spiller.end_run()?;
    desk.commit(spiller.cells)?;
    desk.commit(spiller.dictionaries)?;
    desk.save(INDEX, &Intake { runs: spiller.runs, readings })
}
