//! The one pass over a user's table. Its records become cells of provisional numbers; whenever
//! the dictionaries fill the memory they are written out, and a new run begins.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::dictionary::{Dictionary, Texts, same};
use super::source::Source;
use super::{Kind, NO_KEY, TITLES, words};
use crate::budget::MIB;
use crate::error::Result;
use crate::flow::{self, Emit};
use crate::input::{Reading, Record};
use crate::store::file::Writer;
use crate::store::sort::Cell;
use crate::store::stage::Desk;
use crate::store::strings::StringsWriter;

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
    /// How many titles were written, and their total length.
    pub titles: (usize, usize),
}

/// Records on their way from the reader to the dictionaries. Cells point into the texts.
struct Batch {
    nodes: Texts,
    keys: Texts,
    cells: Vec<Cell>,
    last_node: Option<u32>,
}

impl Batch {
    fn new() -> Self {
        let texts = || Texts::with_room(2 * BATCH_RECORDS, BATCH_BYTES);
        Self {
            nodes: texts(),
            keys: texts(),
            cells: Vec::with_capacity(BATCH_RECORDS),
            last_node: None,
        }
    }

    #[inline]
    fn row(&mut self, node: &str) -> u32 {
        // Most files list a node's records together.
        if let Some(last) = self.last_node
            && same(self.nodes.get(last as usize), node.as_bytes())
        {
            return last;
        }
        self.nodes.push(node.as_bytes());
        *self.last_node.insert(self.nodes.count() as u32 - 1)
    }

    #[inline]
    fn push(&mut self, row: u32, key: &str, value: f32, keys_are_nodes: bool) {
        let keys = if keys_are_nodes { &mut self.nodes } else { &mut self.keys };
        let column = if key.is_empty() {
            NO_KEY
        } else {
            keys.push(key.as_bytes());
            keys.count() as u32 - 1
        };
        self.cells.push(Cell::new(row, column, value));
    }

    /// Sends it on if it is full, and says whether it was.
    #[inline]
    fn send_if_full(&mut self, emit: Emit<Self>) -> Result<bool> {
        let bytes = self.nodes.entry_bytes() + self.keys.entry_bytes();
        if self.cells.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            return Ok(false);
        }
        emit(std::mem::replace(self, Self::new())).map(|()| true)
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
    let memory = (desk.memory - source.memory(kind).min(desk.memory)).saturating_sub(8 * MIB);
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
    let mut titles =
        (kind == Kind::Titles).then(|| StringsWriter::create(desk, TITLES)).transpose()?;
    let parse = |emit: Emit<Batch>| {
        let (mut batch, mut lowered) = (Batch::new(), String::new());
        readings = source.read_texts_whole(kind, |Record { node, key, value }, has_words| {
            let mut row = batch.row(node);
            if has_words {
                words::visit(key, &mut lowered, |word| {
                    batch.push(row, word, value, false);
                    if batch.send_if_full(emit)? {
                        row = batch.row(node);
                    }
                    Ok(())
                })?;
            } else if let Some(titles) = &mut titles {
                // Titles stay in the file's order. The cell says which is this node's.
                let payload = titles.push(key.as_bytes())? as u32;
                batch.cells.push(Cell { row, column: NO_KEY, payload });
            } else {
                batch.push(row, key, value, keys_are_nodes);
            }
            batch.send_if_full(emit).map(drop)
        })?;
        emit(batch)
    };
    flow::read_ahead(3, parse, |batch| {
        desk.progress.advance(batch.cells.len() as u64)?;
        spiller.take(batch, keys_are_nodes)
    })?;
    spiller.end_run()?;
    desk.commit(spiller.cells)?;
    desk.commit(spiller.dictionaries)?;
    let titles = titles.map_or(Ok((0, 0)), |titles| titles.finish(desk))?;
    desk.save(INDEX, &Intake { runs: spiller.runs, readings, titles })
}
