//! The one pass over a user's table. Its records become cells of provisional numbers; whenever
//! the dictionaries fill the memory they are written out, and a new run begins.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::batches::{self, BatchReader, Place};
use super::dictionary::{Dictionary, Texts};
use super::gatherer::Batch;
use super::numbers::{self, NumberSet};
use super::source::Source;
use super::whole_rows::{ColumnSets, ROWS, UsedColumns, add_used};
use super::{Kind, NO_KEY, TITLES, packed};
use crate::budget::MIB;
use crate::data::strings::StringsWriter;
use crate::engine::journal::Journal;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::input::Reading;
use crate::storage::file::{Mark, Writer};
use crate::storage::sort::Cell;

/// The cells of all runs, in packed chunks that each follow their length.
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
    /// Its bytes in [`CELLS`].
    pub chunks: Range<usize>,
    pub nodes: SortedDictionary,
    /// Empty for edges, whose keys are nodes.
    pub keys: SortedDictionary,
}

/// How much the batches held.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    /// Their cells, with one for each whole row.
    pub cells: usize,
    /// Their features that are cells.
    pub features: usize,
    /// Their features in whole rows, other than zeros.
    pub features_in_rows: usize,
}

impl Totals {
    pub fn add(&mut self, batch: &Batch) {
        self.cells += batch.cells.len() + batch.whole_rows.cells(0).len();
        self.features += batch.features;
        self.features_in_rows += batch.whole_rows.values;
    }
}

/// What the pass found.
#[derive(Debug, Serialize, Deserialize)]
pub struct ParsedRuns {
    pub runs: Vec<Run>,
    /// The ids that are numbers, which all runs share.
    pub numbers: Vec<SortedDictionary>,
    /// For each set of columns of whole rows, their provisional numbers in the last run.
    pub column_sets: Vec<Vec<u32>>,
    pub totals: Totals,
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
    column_sets: Vec<Vec<String>>,
    used_columns: UsedColumns,
    totals: Totals,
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

struct Spiller<'a> {
    kind: Kind,
    nodes: Open,
    keys: Open,
    numbers: NumberSet,
    /// What the dictionaries may hold.
    memory: usize,
    cells: Writer,
    dictionaries: Writer,
    whole_rows: Writer,
    titles: Option<StringsWriter>,
    runs: Vec<Run>,
    column_sets: &'a ColumnSets,
    used_columns: UsedColumns,
    totals: Totals,
}

impl Spiller<'_> {
    /// The provisional numbers of these nodes and keys, which may begin a new run.
    fn number(&mut self, nodes: &Texts, keys: &Texts) -> Result<[Vec<u32>; 2]> {
        let needed =
            self.nodes.dictionary.memory_with(nodes) + self.keys.dictionary.memory_with(keys);
        if needed > self.memory {
            self.end_run()?;
        }
        Ok([self.nodes.dictionary.number(nodes)?, self.keys.dictionary.number(keys)?])
    }

    fn take(&mut self, batch: &mut Batch) -> Result<()> {
        self.totals.add(batch);
        let [nodes, keys] = self.number(&batch.nodes, &batch.keys)?;
        let Batch { cells, whole_rows, titles, .. } = batch;
        cells.extend(whole_rows.cells(self.whole_rows.position() as usize));
        self.whole_rows.put(&whole_rows.words)?;
        for (&set, used) in &whole_rows.used {
            add_used(&mut self.used_columns, set, used.iter().copied());
        }
        if let Some(file) = &mut self.titles {
            for cell in cells.iter_mut() {
                cell.payload = file.push(titles.get(cell.payload as usize))? as u32;
            }
        }
        let columns = if self.kind.is_edges() { &nodes } else { &keys };
        for cell in cells.iter_mut() {
            cell.row = mapped(cell.row, &nodes);
            cell.column = mapped(cell.column, columns);
        }
        self.note_numbers(cells);
        let mut chunk = Vec::new();
        packed::pack(cells, &mut chunk);
        self.cells.put(&[chunk.len() as u32])?;
        self.cells.put(&chunk)
    }

    fn note_numbers(&mut self, cells: &[Cell]) {
        cells.iter().for_each(|cell| self.numbers.insert(cell.row));
        if self.kind.is_edges() {
            cells.iter().for_each(|cell| self.numbers.insert(cell.column));
        }
    }

    /// The provisional number of each column of the whole rows, unless it holds only zeros.
    fn number_column_sets(&mut self) -> Result<Vec<Vec<u32>>> {
        let mut keys = Texts::default();
        let mut sets = Vec::new();
        for (set, names) in (0..).zip(self.column_sets.all().iter()) {
            let used = names.iter().zip(self.used_columns.get(&set).into_iter().flatten());
            let index = |(name, &is_used): (&String, _)| {
                if is_used { keys.push(name.as_bytes()) } else { NO_KEY }
            };
            sets.push(Vec::from_iter(used.map(index)));
        }
        let [_, numbers] = self.number(&Texts::default(), &keys)?;
        sets.iter_mut().flatten().for_each(|column| *column = mapped(*column, &numbers));
        Ok(sets)
    }

    fn end_run(&mut self) -> Result<()> {
        let nodes = self.nodes.end_run(&mut self.dictionaries)?;
        let keys = self.keys.end_run(&mut self.dictionaries)?;
        let first = self.runs.last().map_or(0, |run| run.chunks.end);
        self.runs.push(Run { chunks: first..self.cells.position() as usize, nodes, keys });
        Ok(())
    }

    /// Adds its own part to the reader's part of a checkpoint.
    fn save(&mut self, place: Place) -> Result<(RunsCheckpoint, Vec<Mark>)> {
        let mut marks = vec![self.nodes.mark()?, self.keys.mark()?];
        marks.extend([self.cells.mark()?, self.dictionaries.mark()?, self.whole_rows.mark()?]);
        if let Some(titles) = &mut self.titles {
            marks.extend(titles.marks()?);
        }
        let checkpoint = RunsCheckpoint {
            place,
            runs: self.runs.clone(),
            starts: [self.nodes.start, self.keys.start],
            column_sets: self.column_sets.all().clone(),
            used_columns: self.used_columns.clone(),
            totals: self.totals,
        };
        Ok((checkpoint, marks))
    }

    fn finish(mut self, readings: Vec<Reading>, ctx: &TaskContext) -> Result<ParsedRuns> {
        let column_sets = self.number_column_sets()?;
        self.end_run()?;
        let numbers = self.numbers.write(&mut self.dictionaries)?;
        [self.cells, self.dictionaries, self.whole_rows]
            .into_iter()
            .try_for_each(|file| ctx.commit(file))?;
        let titles = self.titles.map_or(Ok((0, 0)), |titles| titles.finish(ctx))?;
        Ok(ParsedRuns {
            runs: self.runs,
            numbers,
            column_sets,
            totals: self.totals,
            readings,
            titles,
        })
    }
}

/// What the `map` holds for a number. Notes, and ids that are numbers, lie past its end and stay.
#[inline(always)]
pub fn mapped(number: u32, map: &[u32]) -> u32 {
    map.get(number as usize).copied().unwrap_or(number)
}

/// Visits the chunks in these `bytes` of [`CELLS`], each with the place at which it ends.
pub fn visit_chunks(
    bytes: Range<usize>,
    ctx: &TaskContext,
    mut visit: impl FnMut(Vec<Cell>, usize) -> Result<()>,
) -> Result<()> {
    let file = ctx.file(CELLS).open()?;
    let mut end = bytes.start;
    let mut cursor = file.cursor::<u8>(bytes, MIB / 4);
    while let Some(length) = cursor.take(size_of::<u32>())?.map(bytemuck::pod_read_unaligned::<u32>)
    {
        ctx.progress.check()?;
        end += size_of::<u32>() + length as usize;
        visit(packed::unpack(cursor.take(length as usize)?.unwrap_or_default()), end)?;
    }
    Ok(())
}

/// Reads the table from where it was `saved`, and writes [`CELLS`], [`DICTIONARIES`] and [`ROWS`].
pub fn read(
    source: &Source,
    kind: Kind,
    saved: Option<RunsCheckpoint>,
    journal: &Journal,
) -> Result<ParsedRuns> {
    let ctx = journal.ctx;
    let RunsCheckpoint { place, runs, starts, column_sets, used_columns, totals } =
        saved.unwrap_or_default();
    let column_sets = &Arc::new(ColumnSets::new(column_sets));
    let number_limit = numbers::limit(ctx.memory);
    let number_bits = number_limit as usize / 4;
    let huge_pages = 8 * MIB;
    let others =
        source.memory(kind) + batches::threads_memory(ctx.memory) + number_bits + huge_pages;
    let memory = ctx.memory.saturating_sub(others).clamp(2 * MIB, Dictionary::MOST_MEMORY);
    let open = |at: usize| Open::new(OPEN_DICTIONARIES[at], starts[at], memory, ctx);
    let mut spiller = Spiller {
        kind,
        nodes: open(0)?,
        keys: open(1)?,
        numbers: NumberSet::default(),
        memory,
        cells: ctx.create(CELLS)?,
        dictionaries: ctx.create(DICTIONARIES)?,
        whole_rows: ctx.create(ROWS)?,
        titles: kind.keeps_text().then(|| StringsWriter::create(ctx, TITLES)).transpose()?,
        runs,
        column_sets,
        used_columns,
        totals,
    };
    visit_chunks(0..spiller.cells.position() as usize, ctx, |cells, _| {
        spiller.note_numbers(&cells);
        Ok(())
    })?;
    let reader = BatchReader {
        source,
        kind,
        memory: ctx.memory,
        number_limit,
        column_sets,
        progress: ctx.progress,
        is_due: &|| journal.is_due(0),
    };
    let readings = reader.read(place, |mut batch| {
        spiller.take(&mut batch)?;
        ctx.progress.advance(batch.cells.len() as u64)?;
        batch.checkpoint.map_or(Ok(()), |place| journal.save(|| spiller.save(place)))
    })?;
    spiller.finish(readings, ctx)
}
