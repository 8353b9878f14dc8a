//! Sorts a table's cells under their final numbers, into the form that later stages read.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::buckets::{Buckets, BucketsCheckpoint};
use super::content_writer::{ContentCheckpoint, ContentWriter, Layout};
use super::dense_writer::DenseWriter;
use super::merge::{Merging, narrowed};
use super::numbering::Numbering;
use super::runs::{self, ParsedRuns, Totals, mapped};
use super::whole_rows::{Pointer, ROWS, RowsReader};
use super::{
    BOTH_WAYS, Counts, FEATURES, Kind, NO_KEY, ONE_WAY, PLACES, TABLE, UNLABELLED, content_rows,
    numbers,
};
use crate::budget::{self, MIB};
use crate::data::csr::{GraphCheckpoint, GraphWriter, Shape};
use crate::data::dense;
use crate::data::features::Profile;
use crate::engine::journal::Journal;
use crate::error::Result;
use crate::parallel::{self, Emit};
use crate::storage::file::Mark;
use crate::storage::sort::{Cell, Sorter};

/// The file of the buckets.
pub const BUCKETS: &str = "buckets.cells";

/// The last steps of an import.
pub struct Assembly<'a> {
    pub journal: &'a Journal<'a>,
    pub parsed: &'a ParsedRuns,
    pub kind: Kind,
    pub nodes: &'a Numbering,
    pub keys: &'a Numbering,
    /// The nodes of this table and the earlier ones.
    pub rows: usize,
}

/// How far the distribution of the cells is, and what it left out.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Distributed {
    /// In bytes of the provisional cells.
    offered: usize,
    taken: usize,
    loops: usize,
    weightless: usize,
    unlabelled: usize,
}

/// What a checkpoint remembers of a sort, and of the writer of its result once there is one.
#[derive(Serialize, Deserialize)]
struct SortCheckpoint<T> {
    distributed: Distributed,
    buckets: BucketsCheckpoint,
    written: Option<T>,
}

/// A sort in progress.
struct Sort<'a> {
    journal: &'a Journal<'a>,
    distributed: Distributed,
    buckets: Buckets<'a>,
}

impl Sort<'_> {
    /// Takes a checkpoint if one is due. `writer` gives the state and the files of the result.
    fn pause<T: Serialize>(
        &mut self,
        writer: impl FnOnce() -> Result<(Option<T>, Vec<Mark>)>,
    ) -> Result<()> {
        if !self.journal.is_due(self.buckets.unsaved_bytes()) {
            return Ok(());
        }
        self.journal.save(|| {
            let ((buckets, mark), (written, mut marks)) = (self.buckets.save()?, writer()?);
            marks.push(mark);
            Ok((SortCheckpoint { distributed: self.distributed, buckets, written }, marks))
        })
    }
}

/// What a sort needs.
struct Needs {
    /// About how many cells the table's become.
    cells: usize,
    /// The bytes that the writer of the result holds.
    reserved: usize,
}

impl<'a> Assembly<'a> {
    /// Writes the table's files, and completes its counts.
    pub fn run(&self, counts: &mut Counts) -> Result<()> {
        let journal = self.journal;
        match self.kind {
            Kind::Edges { directed } => self.edges(directed, counts)?,
            Kind::Content => {
                let (profile, merging) = journal.step(|saved| self.content(saved))?;
                counts.profile = profile;
                (counts.repeats, counts.conflict) = (merging.repeats, merging.conflict);
                counts.cells = counts.profile.cells;
            }
            Kind::Titles | Kind::Texts => {
                (counts.cells, counts.title_bytes) = self.parsed.titles;
                journal.step(|saved| self.titles(saved))?;
            }
            Kind::Labels | Kind::Split | Kind::Years | Kind::Orders => {
                let merging;
                (counts.cells, merging, counts.unlabelled) =
                    journal.step(|saved| self.table(saved))?;
                (counts.repeats, counts.conflict) = (merging.repeats, merging.conflict);
            }
        }
        Ok(())
    }

    /// What a sort of the table's own cells needs.
    fn plain(&self) -> Needs {
        Needs { cells: self.parsed.totals.cells, reserved: 0 }
    }

    /// Sends the chunks from the byte `first` on, under their final numbers, each with its end.
    fn renumbered(&self, first: usize, emit: Emit<(Vec<Cell>, usize)>) -> Result<()> {
        let ctx = self.journal.ctx;
        let ParsedRuns { runs, numbers, .. } = self.parsed;
        let numbered = self.nodes.map(runs.len()..runs.len() + numbers.len(), ctx)?;
        for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.chunks.end > first) {
            let nodes = self.nodes.map(index..index + 1, ctx)?;
            let keys = self.keys.map(index..index + 1, ctx)?;
            let node = |number: u32| match numbers::id_of(number) {
                Some(id) => numbered[id as usize],
                None => mapped(number, &nodes),
            };
            let is_edges = self.kind.is_edges();
            runs::visit_chunks(
                run.chunks.start.max(first)..run.chunks.end,
                ctx,
                |mut cells, end| {
                    for Cell { row, column, .. } in &mut cells {
                        *row = node(*row);
                        *column = if is_edges { node(*column) } else { mapped(*column, &keys) };
                    }
                    emit((cells, end))
                },
            )?;
        }
        Ok(())
    }

    /// Offers every cell to the buckets. Also returns what was `saved` of the result's writer.
    fn distribute<T: Serialize + DeserializeOwned>(
        &self,
        saved: Option<SortCheckpoint<T>>,
        Needs { cells, reserved }: Needs,
        offer: impl Fn(Cell, &mut Buckets, &mut Distributed) -> Result<()>,
    ) -> Result<(Sort<'a>, Option<T>)> {
        let (journal, ctx) = (self.journal, self.journal.ctx);
        let maps = self.parsed.runs.iter().map(|run| 4 * (run.nodes.len + run.keys.len));
        let numbers_map = self.parsed.numbers.first().map_or(0, |numbers| 4 * numbers.len);
        let reserved = reserved + maps.max().unwrap_or(0) + numbers_map + 3 * MIB;
        budget::require("the import", reserved + Sorter::LEAST_MEMORY, ctx.memory)?;
        let memory = ctx.memory - reserved;
        let SortCheckpoint { distributed, buckets, written } =
            saved.unwrap_or_else(|| SortCheckpoint {
                distributed: Distributed::default(),
                buckets: BucketsCheckpoint::empty(self.rows, cells, memory),
                written: None,
            });
        let buckets = Buckets::new(buckets, (cells, memory), BUCKETS, ctx)?;
        let mut sort = Sort { journal, distributed, buckets };
        let read = |emit: Emit<_>| self.renumbered(distributed.offered, emit);
        parallel::read_ahead(4, read, |(cells, end): (Vec<Cell>, usize)| {
            cells
                .iter()
                .try_for_each(|&cell| offer(cell, &mut sort.buckets, &mut sort.distributed))?;
            sort.distributed.offered = end;
            ctx.progress.advance(cells.len() as u64)?;
            sort.pause(|| Ok((None::<T>, Vec::new())))
        })?;
        Ok((sort, written))
    }

    fn edges(&self, directed: bool, counts: &mut Counts) -> Result<()> {
        let ([both_ways, one_way], distributed) = self.journal.step(|saved| self.graphs(saved))?;
        (counts.both_ways, counts.isolated) = both_ways;
        (counts.one_way, counts.dead_ends) = one_way;
        counts.cells = if directed { counts.one_way.arcs } else { counts.both_ways.arcs / 2 };
        counts.repeats = distributed.taken - counts.cells;
        counts.self_loops = distributed.loops;
        counts.zero_weights = distributed.weightless;
        Ok(())
    }

    /// Writes the graph with every edge both ways, and as the files gave it. Returns the shape of
    /// each, and how many of its nodes no arc leaves.
    fn graphs(
        &self,
        saved: Option<SortCheckpoint<[GraphCheckpoint; 2]>>,
    ) -> Result<([(Shape, usize); 2], Distributed)> {
        let needs = Needs { cells: 2 * self.parsed.totals.cells, reserved: 0 };
        let (mut sort, written) = self.distribute(saved, needs, |cell, buckets, distributed| {
            match cell {
                Cell { column: NO_KEY, .. } => {}
                Cell { row, column, .. } if row == column => distributed.loops += 1,
                _ if cell.value() == 0.0 => distributed.weightless += 1,
                Cell { row, column, .. } => {
                    distributed.taken += 1;
                    buckets.push(cell)?;
                    // No weight is negative, so the sign can mark the reverse of an arc.
                    buckets.push(Cell::new(column, row, -cell.value()))?;
                }
            }
            Ok(())
        })?;
        let weighted = self.parsed.readings.iter().any(|reading| reading.weighted);
        let ctx = self.journal.ctx;
        let open = |at: usize, name| match written {
            Some(written) => GraphWriter::resume(ctx, name, written[at]),
            None => GraphWriter::create(ctx, name, weighted),
        };
        let mut both_ways = open(0, BOTH_WAYS)?;
        let mut one_way = open(1, ONE_WAY)?;
        while sort.buckets.visit_some(|arc| {
            if arc.positive > 0.0 {
                one_way.push(arc.row, arc.column, narrowed(arc.positive))?;
            }
            both_ways.push(arc.row, arc.column, narrowed(arc.positive - arc.negative))
        })? {
            sort.pause(|| {
                let marks = both_ways.marks()?.into_iter().chain(one_way.marks()?).collect();
                Ok((Some([both_ways.written(), one_way.written()]), marks))
            })?;
        }
        let finish = |mut graph: GraphWriter| -> Result<_> {
            graph.end_rows_before(self.rows)?;
            let empty_rows = graph.written().empty_rows;
            Ok((graph.finish(self.rows, ctx)?, empty_rows))
        };
        Ok(([finish(both_ways)?, finish(one_way)?], sort.distributed))
    }

    fn whole_rows(&self) -> Result<RowsReader> {
        let ctx = self.journal.ctx;
        let runs = self.parsed.runs.len();
        let keys = self.keys.map(runs - 1..runs, ctx)?;
        let mut sets = self.parsed.column_sets.clone();
        sets.iter_mut().flatten().for_each(|column| *column = mapped(*column, &keys));
        Ok(RowsReader { file: ctx.file(ROWS).open()?, sets })
    }

    fn content(
        &self,
        saved: Option<SortCheckpoint<ContentCheckpoint>>,
    ) -> Result<(Profile, Merging)> {
        let ctx = self.journal.ctx;
        let Totals { cells, features, features_in_rows } = self.parsed.totals;
        let words = self.keys.found.words;
        let columns = self.keys.found.fresh;
        let is_dense = dense::suits(self.rows, columns - words, features + features_in_rows);
        let dense_columns = if is_dense { columns - words } else { 0 };
        let profile = Profile::empty(self.rows, columns, cells + features_in_rows);
        let index = Profile { rows: self.rows, dense_columns, ..profile }.index_bytes();
        let needs = Needs {
            cells: cells + if is_dense { 0 } else { features_in_rows },
            // A checkpoint holds a packed copy of the columns' counts and of the index.
            reserved: 6 * columns + 3 * index + DenseWriter::memory(dense_columns),
        };
        let whole_rows = &self.whole_rows()?;
        let (mut sort, written) = self.distribute(saved, needs, |cell, buckets, distributed| {
            distributed.taken += usize::from(content_rows::is_key(cell.column));
            let mut push = |cell| buckets.push(content_rows::notes_first(cell));
            match Pointer::of(cell).filter(|_| !is_dense) {
                Some(pointer) => whole_rows.visit(&mut [pointer], |row, columns, values| {
                    let mut filled = columns.iter().zip(values).filter(|&(_, &value)| value != 0.0);
                    filled.try_for_each(|(&column, &value)| push(Cell::new(row, column, value)))
                }),
                None if cell.column == NO_KEY => Ok(()),
                None => push(cell),
            }
        })?;
        // How many notes a node has follows the passes over a file, and so the memory.
        let profile = Profile::empty(self.rows, columns, sort.distributed.taken + features_in_rows);
        let written = written.unwrap_or_else(|| (profile.into(), <_>::default(), <_>::default()));
        ctx.write(FEATURES, |file| {
            let layout = Layout { words, columns, is_dense };
            let mut content = ContentWriter::new(written, layout, file, whole_rows, ctx)?;
            while sort.buckets.visit_some(|merged| content.push(merged))? {
                sort.pause(|| content.save().map(|(written, marks)| (Some(written), marks)))?;
            }
            content.finish(self.rows, ctx)
        })
    }

    fn titles(&self, saved: Option<SortCheckpoint<()>>) -> Result<()> {
        let by_place = |cell: Cell| Cell { column: cell.payload, ..cell };
        let (mut sort, _) =
            self.distribute(saved, self.plain(), |cell, buckets, _| buckets.push(by_place(cell)))?;
        self.journal.ctx.write(PLACES, |places| {
            // A node's first title wins.
            while sort.buckets.visit_some(|cell| {
                let written = (places.position() / 4) as u32;
                (written..=cell.row).try_for_each(|node| {
                    places.put(&[if node == cell.row { cell.column } else { NO_KEY }])
                })
            })? {
                sort.pause(|| Ok((Some(()), vec![places.mark()?])))?;
            }
            Ok(())
        })
    }

    /// Returns the number of cells, what their merging met, and how many labels stood for none.
    fn table(&self, saved: Option<SortCheckpoint<Merging>>) -> Result<(usize, Merging, usize)> {
        let (mut sort, written) =
            self.distribute(saved, self.plain(), |cell, buckets, distributed| {
                distributed.unlabelled += usize::from(cell.column == UNLABELLED);
                match content_rows::is_key(cell.column) {
                    true => buckets.push(cell),
                    // In a shuffle, the node that comes first has only a zero.
                    false if self.kind == Kind::Orders => {
                        buckets.push(Cell::new(cell.row, NO_KEY, 1.0))
                    }
                    false => Ok(()),
                }
            })?;
        let mut merging = written.unwrap_or_default();
        self.journal.ctx.write(TABLE, |file| {
            while sort.buckets.visit_some(|merged| {
                merging.repeats += if merged.column == NO_KEY { 0 } else { merged.count - 1 };
                merging.conflict = merging.conflict.or((!merged.agrees()).then_some(merged.row));
                file.put(&[Cell::new(merged.row, merged.column, merged.least)])
            })? {
                sort.pause(|| Ok((Some(merging), vec![file.mark()?])))?;
            }
            Ok((file.position() as usize / size_of::<Cell>(), merging, sort.distributed.unlabelled))
        })
    }
}
