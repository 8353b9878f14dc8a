//! Sorts a table's cells under their final numbers, into the form that later stages read.

use super::buckets::Buckets;
use super::intake::{self, CELLS, Intake};
use super::{BOTH_WAYS, Counts, FEATURES, FREQUENCIES, GRAPH, Kind, MAPS, NO_KEY, PLACES, TABLE};
use crate::budget::{self, MIB};
use crate::error::Result;
use crate::flow::{self, Emit, pieces};
use crate::graph::csr::{GraphWriter, Shape};
use crate::graph::features::{FeaturesWriter, Profile};
use crate::store::sort::{Cell, Sorter};
use crate::store::stage::Desk;

/// The last task of an import.
pub struct Assembly<'a> {
    pub desk: &'a Desk<'a>,
    pub intake: &'a Intake,
    pub kind: Kind,
    /// The nodes of this table and the earlier ones.
    pub nodes: usize,
}

impl Assembly<'_> {
    /// Writes the table's files, and completes its counts.
    pub fn run(&self, counts: &mut Counts) -> Result<()> {
        match self.kind {
            Kind::Edges { directed } => self.edges(directed, counts),
            Kind::Content => self.content(counts),
            Kind::Titles => self.titles(counts),
            Kind::Labels | Kind::Split | Kind::Years | Kind::Orders => self.table(counts),
        }
    }

    fn given(&self) -> usize {
        self.intake.runs.last().map_or(0, |run| run.cells.end)
    }

    /// Sends all cells under their final numbers.
    fn renumbered(&self, emit: Emit<Vec<Cell>>) -> Result<()> {
        let runs = &self.intake.runs;
        let (cells, maps) = (self.desk.file(CELLS).open()?, self.desk.file(MAPS).open()?);
        let (mut next_node, mut next_key) = (0, runs.iter().map(|run| run.nodes.len).sum());
        for run in runs {
            let nodes: Vec<u32> = maps.values(next_node..next_node + run.nodes.len)?;
            let keys: Vec<u32> = maps.values(next_key..next_key + run.keys.len)?;
            (next_node, next_key) = (next_node + nodes.len(), next_key + keys.len());
            for piece in pieces(run.cells.clone(), 1 << 14) {
                let mut piece = cells.values(piece)?;
                intake::renumber(
                    &mut piece,
                    &nodes,
                    if self.kind.is_edges() { &nodes } else { &keys },
                );
                emit(piece)?;
            }
        }
        Ok(())
    }

    /// Offers every cell to buckets, which get so many `copies` and leave `reserved` bytes free.
    fn sorted(
        &self,
        (copies, reserved): (usize, usize),
        mut offer: impl FnMut(Cell, &mut Buckets) -> Result<()>,
    ) -> Result<Buckets<'_>> {
        let maps = self.intake.runs.iter().map(|run| 4 * (run.nodes.len + run.keys.len));
        let reserved = reserved + maps.max().unwrap_or(0) + 3 * MIB;
        budget::require("the import", reserved + Sorter::LEAST_MEMORY, self.desk.memory)?;
        let memory = self.desk.memory - reserved;
        let mut buckets = Buckets::new(self.nodes, copies * self.given(), memory, self.desk)?;
        flow::read_ahead(
            4,
            |emit| self.renumbered(emit),
            |cells| {
                self.desk.progress.advance(cells.len() as u64)?;
                cells.into_iter().try_for_each(|cell| offer(cell, &mut buckets))
            },
        )?;
        Ok(buckets)
    }

    fn edges(&self, directed: bool, counts: &mut Counts) -> Result<()> {
        let whole;
        (counts.both_ways, whole) = self.graph(BOTH_WAYS, true, counts)?;
        counts.isolated = whole;
        (counts.graph, counts.dead_ends) = match directed {
            true => self.graph(GRAPH, false, counts)?,
            false => (counts.both_ways, whole),
        };
        Ok(())
    }

    /// Returns the graph's shape, and how many of its nodes no arc leaves.
    fn graph(&self, name: &str, both_ways: bool, counts: &mut Counts) -> Result<(Shape, usize)> {
        let weighted = self.intake.readings.iter().any(|reading| reading.weighted);
        let (mut given, mut loops, mut weightless) = (0, 0, 0);
        let buckets = self.sorted((1 + usize::from(both_ways), 0), |cell, buckets| {
            match cell {
                Cell { column: NO_KEY, .. } => {}
                Cell { row, column, .. } if row == column => loops += 1,
                _ if cell.value() == 0.0 => weightless += 1,
                Cell { row, column, payload } => {
                    given += 1;
                    buckets.push(cell)?;
                    if both_ways {
                        buckets.push(Cell { row: column, column: row, payload })?;
                    }
                }
            }
            Ok(())
        })?;
        let mut graph = GraphWriter::create(self.desk, name, weighted)?;
        buckets.finish(|cell, _| graph.push(cell.row, cell.column, cell.value()))?;
        graph.end_rows_before(self.nodes)?;
        let empty_rows = graph.empty_rows;
        let shape = graph.finish(self.nodes, self.desk)?;
        counts.cells = if both_ways { shape.arcs / 2 } else { shape.arcs };
        (counts.repeats, counts.self_loops, counts.zero_weights) =
            (given - counts.cells, loops, weightless);
        Ok((shape, empty_rows))
    }

    fn content(&self, counts: &mut Counts) -> Result<()> {
        let profile = Profile::empty(self.nodes, counts.keys.fresh, self.given());
        let index = Profile { rows: self.nodes, ..profile }.index_bytes();
        let buckets =
            self.sorted((1, 4 * profile.columns + 2 * index), |cell, buckets| match cell.column {
                NO_KEY => Ok(()),
                _ => buckets.push(cell),
            })?;
        let (profile, frequencies) = self.desk.write(FEATURES, |file| {
            let mut features = FeaturesWriter::new(file, profile)?;
            buckets.finish(|cell, repeats| {
                counts.repeats += repeats - 1;
                match cell.value() {
                    0.0 => Ok(()),
                    value => features.push(cell.row, cell.column, value),
                }
            })?;
            features.finish(self.nodes)
        })?;
        (counts.profile, counts.cells) = (profile, profile.cells);
        self.desk.save_values(FREQUENCIES, &frequencies)
    }

    fn titles(&self, counts: &mut Counts) -> Result<()> {
        (counts.cells, counts.title_bytes) = self.intake.titles;
        let buckets = self
            .sorted((1, 0), |cell, buckets| buckets.push(Cell { column: cell.payload, ..cell }))?;
        self.desk.write(PLACES, |places| {
            // A node's first title wins.
            buckets.finish(|cell, _| {
                let written = (places.position() / 4) as u32;
                (written..=cell.row).try_for_each(|node| {
                    places.put(&[if node == cell.row { cell.column } else { NO_KEY }])
                })
            })
        })
    }

    fn table(&self, counts: &mut Counts) -> Result<()> {
        let buckets = self.sorted((1, 0), |cell, buckets| buckets.push(cell))?;
        self.desk.write(TABLE, |file| {
            buckets.finish(|cell, repeats| {
                counts.cells += 1;
                counts.repeats += if cell.column == NO_KEY { 0 } else { repeats - 1 };
                // A repeated year or rank is still that year or rank.
                file.put(&[Cell::new(cell.row, cell.column, cell.value() / repeats as f32)])
            })
        })
    }
}
