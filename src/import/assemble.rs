//! Sorts a table's cells under their final numbers, into the form that later stages read.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::buckets::{self, Buckets};
use super::intake::{self, CELLS, Intake};
use super::numbering::Numbering;
use super::{BOTH_WAYS, Counts, FEATURES, FREQUENCIES, GRAPH, Kind, NO_KEY, PLACES, TABLE};
use crate::budget::{self, MIB};
use crate::data::csr::{self, GraphWriter, Shape};
use crate::data::features::{self, FeaturesWriter, Profile};
use crate::engine::journal::Journal;
use crate::error::Result;
use crate::parallel::{self, Emit, pieces};
use crate::storage::file::Mark;
use crate::storage::sort::{Cell, Sorter};

/// The buckets of a table, or of a graph with every edge in both directions.
pub const BUCKETS: &str = "buckets.cells";
/// The buckets of a directed graph.
pub const ONE_WAY_BUCKETS: &str = "one-way-buckets.cells";

/// The last steps of an import.
pub struct Assembly<'a> {
    pub journal: &'a Journal<'a>,
    pub intake: &'a Intake,
    pub kind: Kind,
    pub nodes: &'a Numbering,
    pub keys: &'a Numbering,
    /// The nodes of this table and the earlier ones.
    pub rows: usize,
}

/// How far the dealing of the cells is, and what it left out.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Dealt {
    offered: usize,
    taken: usize,
    loops: usize,
    weightless: usize,
}

/// What a checkpoint remembers of a sort, and of the writer of its result once there is one.
#[derive(Serialize, Deserialize)]
struct Saved<T> {
    dealt: Dealt,
    buckets: buckets::Saved,
    written: Option<T>,
}

/// A sort in progress.
struct Sort<'a> {
    journal: &'a Journal<'a>,
    dealt: Dealt,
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
            Ok((Saved { dealt: self.dealt, buckets, written }, marks))
        })
    }
}

/// What a sort needs.
struct Needs {
    file: &'static str,
    /// The most cells that one of the table's becomes.
    copies: usize,
    /// The bytes that the writer of the result holds.
    reserved: usize,
}

const PLAIN: Needs = Needs { file: BUCKETS, copies: 1, reserved: 0 };

impl<'a> Assembly<'a> {
    /// Writes the table's files, and completes its counts.
    pub fn run(&self, counts: &mut Counts) -> Result<()> {
        let journal = self.journal;
        match self.kind {
            Kind::Edges { directed } => self.edges(directed, counts)?,
            Kind::Content => {
                (counts.profile, counts.repeats) = journal.step(|saved| self.content(saved))?;
                counts.cells = counts.profile.cells;
            }
            Kind::Titles => {
                (counts.cells, counts.title_bytes) = self.intake.titles;
                journal.step(|saved| self.titles(saved))?;
            }
            Kind::Labels | Kind::Split | Kind::Years | Kind::Orders => {
                (counts.cells, counts.repeats) = journal.step(|saved| self.table(saved))?;
            }
        }
        Ok(())
    }

    fn given(&self) -> usize {
        self.intake.runs.last().map_or(0, |run| run.cells.end)
    }

    /// Sends the cells from `first` on, under their final numbers.
    fn renumbered(&self, first: usize, emit: Emit<Vec<Cell>>) -> Result<()> {
        let ctx = self.journal.ctx;
        let cells = ctx.file(CELLS).open()?;
        let runs = self.intake.runs.iter().enumerate();
        for (index, run) in runs.filter(|(_, run)| run.cells.end > first) {
            let (nodes, keys) = (self.nodes.map(index, ctx)?, self.keys.map(index, ctx)?);
            let columns = if self.kind.is_edges() { &nodes } else { &keys };
            for piece in pieces(run.cells.start.max(first)..run.cells.end, 1 << 14) {
                let mut piece = cells.values(piece)?;
                intake::renumber(&mut piece, &nodes, columns);
                emit(piece)?;
            }
        }
        Ok(())
    }

    /// Offers every cell to the buckets. Also returns what was `saved` of the result's writer.
    fn deal<T: Serialize + DeserializeOwned>(
        &self,
        saved: Option<Saved<T>>,
        Needs { file, copies, reserved }: Needs,
        offer: impl Fn(Cell, &mut Buckets, &mut Dealt) -> Result<()>,
    ) -> Result<(Sort<'a>, Option<T>)> {
        let (journal, ctx) = (self.journal, self.journal.ctx);
        let maps = self.intake.runs.iter().map(|run| 4 * (run.nodes.len + run.keys.len));
        let reserved = reserved + maps.max().unwrap_or(0) + 3 * MIB;
        budget::require("the import", reserved + Sorter::LEAST_MEMORY, ctx.memory)?;
        let (cells, memory) = (copies * self.given(), ctx.memory - reserved);
        let Saved { dealt, buckets, written } = saved.unwrap_or_else(|| Saved {
            dealt: Dealt::default(),
            buckets: buckets::Saved::empty(self.rows, cells, memory),
            written: None,
        });
        let buckets = Buckets::new(buckets, (cells, memory), file, ctx)?;
        let mut sort = Sort { journal, dealt, buckets };
        let read = |emit: Emit<_>| self.renumbered(dealt.offered, emit);
        parallel::read_ahead(4, read, |cells| {
            cells.iter().try_for_each(|&cell| offer(cell, &mut sort.buckets, &mut sort.dealt))?;
            sort.dealt.offered += cells.len();
            ctx.progress.advance(cells.len() as u64)?;
            sort.pause(|| Ok((None::<T>, Vec::new())))
        })?;
        Ok((sort, written))
    }

    fn edges(&self, directed: bool, counts: &mut Counts) -> Result<()> {
        let graph = |both_ways| self.journal.step(|saved| self.graph(saved, both_ways));
        let both_ways = graph(true)?;
        (counts.both_ways, counts.isolated, _) = both_ways;
        let dealt;
        (counts.graph, counts.dead_ends, dealt) = if directed { graph(false)? } else { both_ways };
        counts.cells = if directed { counts.graph.arcs } else { counts.graph.arcs / 2 };
        counts.repeats = dealt.taken - counts.cells;
        (counts.self_loops, counts.zero_weights) = (dealt.loops, dealt.weightless);
        Ok(())
    }

    /// Returns the graph's shape, and how many of its nodes no arc leaves.
    fn graph(
        &self,
        saved: Option<Saved<csr::Tally>>,
        both_ways: bool,
    ) -> Result<(Shape, usize, Dealt)> {
        let (name, needs) = match both_ways {
            true => (BOTH_WAYS, Needs { copies: 2, ..PLAIN }),
            false => (GRAPH, Needs { file: ONE_WAY_BUCKETS, ..PLAIN }),
        };
        let (mut sort, written) = self.deal(saved, needs, |cell, buckets, dealt| {
            match cell {
                Cell { column: NO_KEY, .. } => {}
                Cell { row, column, .. } if row == column => dealt.loops += 1,
                _ if cell.value() == 0.0 => dealt.weightless += 1,
                Cell { row, column, payload } => {
                    dealt.taken += 1;
                    buckets.push(cell)?;
                    if both_ways {
                        buckets.push(Cell { row: column, column: row, payload })?;
                    }
                }
            }
            Ok(())
        })?;
        let weighted = self.intake.readings.iter().any(|reading| reading.weighted);
        let ctx = self.journal.ctx;
        let mut graph = match written {
            Some(tally) => GraphWriter::resume(ctx, name, tally)?,
            None => GraphWriter::create(ctx, name, weighted)?,
        };
        while sort.buckets.visit_some(|cell, _| graph.push(cell.row, cell.column, cell.value()))? {
            sort.pause(|| Ok((Some(graph.tally()), graph.marks()?)))?;
        }
        graph.end_rows_before(self.rows)?;
        let empty_rows = graph.tally().empty_rows;
        Ok((graph.finish(self.rows, ctx)?, empty_rows, sort.dealt))
    }

    /// Returns the profile, and how many records were merged into another.
    fn content(&self, saved: Option<Saved<(features::Tally, usize)>>) -> Result<(Profile, usize)> {
        let ctx = self.journal.ctx;
        let profile = Profile::empty(self.rows, self.keys.found.fresh, self.given());
        let index = Profile { rows: self.rows, ..profile }.index_bytes();
        // A checkpoint holds a packed copy of the columns' counts and of the index.
        let needs = Needs { reserved: 6 * profile.columns + 3 * index, ..PLAIN };
        let (mut sort, written) = self.deal(saved, needs, |cell, buckets, dealt| {
            dealt.taken += usize::from(cell.column != NO_KEY);
            if cell.column == NO_KEY { Ok(()) } else { buckets.push(cell) }
        })?;
        // How often a node is merely declared follows the passes over a file, and so the memory.
        let profile = Profile::empty(self.rows, profile.columns, sort.dealt.taken);
        let (tally, mut merged) = written.unwrap_or_else(|| (profile.into(), 0));
        let (profile, frequencies) = ctx.write(FEATURES, |file| {
            let mut features = FeaturesWriter::new(file, tally)?;
            while sort.buckets.visit_some(|cell, repeats| {
                merged += repeats - 1;
                match cell.value() {
                    0.0 => Ok(()),
                    value => features.push(cell.row, cell.column, value),
                }
            })? {
                sort.pause(|| {
                    let (tally, mark) = features.save()?;
                    Ok((Some((tally, merged)), vec![mark]))
                })?;
            }
            features.finish(self.rows)
        })?;
        ctx.save_values(FREQUENCIES, &frequencies)?;
        Ok((profile, merged))
    }

    fn titles(&self, saved: Option<Saved<()>>) -> Result<()> {
        let by_place = |cell: Cell| Cell { column: cell.payload, ..cell };
        let (mut sort, _) =
            self.deal(saved, PLAIN, |cell, buckets, _| buckets.push(by_place(cell)))?;
        self.journal.ctx.write(PLACES, |places| {
            // A node's first title wins.
            while sort.buckets.visit_some(|cell, _| {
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

    /// Returns the number of cells, and how many records were merged into another.
    fn table(&self, saved: Option<Saved<usize>>) -> Result<(usize, usize)> {
        let (mut sort, written) = self.deal(saved, PLAIN, |cell, buckets, _| buckets.push(cell))?;
        let mut merged = written.unwrap_or(0);
        self.journal.ctx.write(TABLE, |file| {
            while sort.buckets.visit_some(|cell, repeats| {
                merged += if cell.column == NO_KEY { 0 } else { repeats - 1 };
                // A repeated year or rank is still that year or rank.
                file.put(&[Cell::new(cell.row, cell.column, cell.value() / repeats as f32)])
            })? {
                sort.pause(|| Ok((Some(merged), vec![file.mark()?])))?;
            }
            Ok((file.position() as usize / size_of::<Cell>(), merged))
        })
    }
}
