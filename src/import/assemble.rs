//! Sorts a table's cells under their final numbers, into the form that later stages read.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::buckets::{Buckets, BucketsCheckpoint};
use super::content_rows::{self, Entry, OpenRow};
use super::merge::narrowed;
use super::numbering::Numbering;
use super::runs::{self, CELLS, ParsedRuns};
use super::{
    BOTH_WAYS, Counts, FEATURES, FREQUENCIES, Kind, NO_KEY, ONE_WAY, PLACES, TABLE, UNLABELLED,
};
use crate::budget::{self, MIB};
use crate::data::csr::{GraphCheckpoint, GraphWriter, Shape};
use crate::data::features::{FeaturesCheckpoint, FeaturesWriter, Profile};
use crate::engine::journal::Journal;
use crate::error::Result;
use crate::parallel::{self, Emit, pieces};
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
    offered: usize,
    taken: usize,
    loops: usize,
    weightless: usize,
    unlabelled: usize,
}

/// What the merging of repeated cells has met.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Merging {
    repeats: usize,
    /// The first node that was given two values where it can have one.
    conflict: Option<u32>,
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
    /// The most cells that one of the table's becomes.
    copies: usize,
    /// The bytes that the writer of the result holds.
    reserved: usize,
}

const PLAIN: Needs = Needs { copies: 1, reserved: 0 };

impl<'a> Assembly<'a> {
    /// Writes the table's files, and completes its counts.
    pub fn run(&self, counts: &mut Counts) -> Result<()> {
        let journal = self.journal;
        match self.kind {
            Kind::Edges { directed } => self.edges(directed, counts)?,
            Kind::Content => {
                let content = journal.step(|saved| self.content(saved))?;
                (counts.profile, counts.repeats, counts.conflict) = content;
                counts.cells = counts.profile.cells;
            }
            Kind::Titles => {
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

    fn given(&self) -> usize {
        self.parsed.runs.last().map_or(0, |run| run.cells.end)
    }

    /// Sends the cells from `first` on, under their final numbers.
    fn renumbered(&self, first: usize, emit: Emit<Vec<Cell>>) -> Result<()> {
        let ctx = self.journal.ctx;
        let cells = ctx.file(CELLS).open()?;
        let runs = self.parsed.runs.iter().enumerate();
        for (index, run) in runs.filter(|(_, run)| run.cells.end > first) {
            let (nodes, keys) = (self.nodes.map(index, ctx)?, self.keys.map(index, ctx)?);
            let columns = if self.kind.is_edges() { &nodes } else { &keys };
            for piece in pieces(run.cells.start.max(first)..run.cells.end, 1 << 14) {
                let mut piece = cells.values(piece)?;
                runs::renumber(&mut piece, &nodes, columns);
                emit(piece)?;
            }
        }
        Ok(())
    }

    /// Offers every cell to the buckets. Also returns what was `saved` of the result's writer.
    fn distribute<T: Serialize + DeserializeOwned>(
        &self,
        saved: Option<SortCheckpoint<T>>,
        Needs { copies, reserved }: Needs,
        offer: impl Fn(Cell, &mut Buckets, &mut Distributed) -> Result<()>,
    ) -> Result<(Sort<'a>, Option<T>)> {
        let (journal, ctx) = (self.journal, self.journal.ctx);
        let maps = self.parsed.runs.iter().map(|run| 4 * (run.nodes.len + run.keys.len));
        let reserved = reserved + maps.max().unwrap_or(0) + 3 * MIB;
        budget::require("the import", reserved + Sorter::LEAST_MEMORY, ctx.memory)?;
        let (cells, memory) = (copies * self.given(), ctx.memory - reserved);
        let SortCheckpoint { distributed, buckets, written } =
            saved.unwrap_or_else(|| SortCheckpoint {
                distributed: Distributed::default(),
                buckets: BucketsCheckpoint::empty(self.rows, cells, memory),
                written: None,
            });
        let buckets = Buckets::new(buckets, (cells, memory), BUCKETS, ctx)?;
        let mut sort = Sort { journal, distributed, buckets };
        let read = |emit: Emit<_>| self.renumbered(distributed.offered, emit);
        parallel::read_ahead(4, read, |cells| {
            cells
                .iter()
                .try_for_each(|&cell| offer(cell, &mut sort.buckets, &mut sort.distributed))?;
            sort.distributed.offered += cells.len();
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
        let needs = Needs { copies: 2, ..PLAIN };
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

    /// Returns the profile, how many records were merged into another, and the first conflict.
    fn content(
        &self,
        saved: Option<SortCheckpoint<(FeaturesCheckpoint, OpenRow, Merging)>>,
    ) -> Result<(Profile, usize, Option<u32>)> {
        let ctx = self.journal.ctx;
        let profile = Profile::empty(self.rows, self.keys.found.fresh, self.given());
        let index = Profile { rows: self.rows, ..profile }.index_bytes();
        // A checkpoint holds a packed copy of the columns' counts and of the index.
        let needs = Needs { reserved: 6 * profile.columns + 3 * index, ..PLAIN };
        let (mut sort, written) = self.distribute(saved, needs, |cell, buckets, distributed| {
            distributed.taken += usize::from(content_rows::is_key(cell.column));
            match cell.column {
                NO_KEY => Ok(()),
                _ => buckets.push(content_rows::notes_first(cell)),
            }
        })?;
        // How many notes a node has follows the passes over a file, and so the memory.
        let profile = Profile::empty(self.rows, profile.columns, sort.distributed.taken);
        let (written, mut open, mut merging) =
            written.unwrap_or_else(|| (profile.into(), OpenRow::default(), Merging::default()));
        let words = self.keys.found.words as u32;
        // One zero tells a row of zeros from a row that was not given.
        let close = |open: OpenRow, features: &mut FeaturesWriter| {
            let needs_zero = open.lacks_cell && (words as usize) < profile.columns;
            if needs_zero { features.push(open.row, words, 0.0) } else { Ok(()) }
        };
        let (profile, frequencies) = ctx.write(FEATURES, |file| {
            let mut features = FeaturesWriter::new(file, written)?;
            while sort.buckets.visit_some(|merged| {
                if merged.row != open.row {
                    close(std::mem::replace(&mut open, OpenRow::new(merged.row)), &mut features)?;
                }
                match open.take(merged, words) {
                    Entry::Value { column, value } => {
                        merging.repeats += if column < words { 0 } else { merged.count - 1 };
                        features.push(merged.row, column, value)?;
                    }
                    Entry::Conflict => merging.conflict = merging.conflict.or(Some(merged.row)),
                    Entry::Nothing => {}
                }
                Ok(())
            })? {
                sort.pause(|| {
                    let (written, mark) = features.save()?;
                    Ok((Some((written, open, merging)), vec![mark]))
                })?;
            }
            close(open, &mut features)?;
            features.finish(self.rows)
        })?;
        ctx.save_values(FREQUENCIES, &frequencies)?;
        Ok((profile, merging.repeats, merging.conflict))
    }

    fn titles(&self, saved: Option<SortCheckpoint<()>>) -> Result<()> {
        let by_place = |cell: Cell| Cell { column: cell.payload, ..cell };
        let (mut sort, _) =
            self.distribute(saved, PLAIN, |cell, buckets, _| buckets.push(by_place(cell)))?;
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
        let (mut sort, written) = self.distribute(saved, PLAIN, |cell, buckets, distributed| {
            distributed.unlabelled += usize::from(cell.column == UNLABELLED);
            buckets.push(if content_rows::is_key(cell.column) {
                cell
            } else {
                Cell::new(cell.row, NO_KEY, 1.0)
            })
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
