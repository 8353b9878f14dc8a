//! Sorts a table's cells under their final numbers, into the form that later stages read.

use super::intake::{self, CELLS, Intake};
use super::{
    BOTH_WAYS, Counts, FEATURES, FREQUENCIES, GRAPH, KEYS, Kind, MAPS, NO_KEY, TABLE, TITLES,
};
use crate::budget::{self, MIB};
use crate::error::Result;
use crate::flow::pieces;
use crate::graph::csr::{GraphWriter, Shape};
use crate::graph::features::{FeaturesWriter, Profile};
use crate::store::sort::{Cell, Sorter};
use crate::store::stage::{Desk, Files};
use crate::store::strings::{Strings, StringsWriter};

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

    /// Offers every cell to a sorter, which leaves `reserved` bytes free.
    fn sorted(
        &self,
        reserved: usize,
        mut offer: impl FnMut(Cell, &mut Sorter) -> Result<()>,
    ) -> Result<Sorter> {
        let runs = &self.intake.runs;
        let largest_map =
            runs.iter().map(|run| 4 * (run.nodes.len + run.keys.len)).max().unwrap_or(0);
        let reserved = reserved + largest_map + 3 * MIB;
        budget::require("the import", reserved + Sorter::LEAST_MEMORY, self.desk.memory)?;
        let mut sorter = self.desk.sorter(reserved);
        let (cells, maps) = (self.desk.file(CELLS).open()?, self.desk.file(MAPS).open()?);
        let (mut next_node, mut next_key) = (0, runs.iter().map(|run| run.nodes.len).sum());
        for run in runs {
            let nodes: Vec<u32> = maps.values(next_node..next_node + run.nodes.len)?;
            let keys: Vec<u32> = maps.values(next_key..next_key + run.keys.len)?;
            (next_node, next_key) = (next_node + nodes.len(), next_key + keys.len());
            for piece in pieces(run.cells.clone(), 1 << 13) {
                self.desk.progress.advance(piece.len() as u64)?;
                let mut piece = cells.values(piece)?;
                intake::renumber(
                    &mut piece,
                    &nodes,
                    if self.kind.is_edges() { &nodes } else { &keys },
                );
                piece.into_iter().try_for_each(|cell| offer(cell, &mut sorter))?;
            }
        }
        Ok(sorter)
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
        let sorter = self.sorted(0, |cell, sorter| {
            match cell {
                Cell { column: NO_KEY, .. } => {}
                Cell { row, column, .. } if row == column => loops += 1,
                _ if cell.value() == 0.0 => weightless += 1,
                Cell { row, column, payload } => {
                    given += 1;
                    sorter.push(cell)?;
                    if both_ways {
                        sorter.push(Cell { row: column, column: row, payload })?;
                    }
                }
            }
            Ok(())
        })?;
        let mut graph = GraphWriter::create(self.desk, name, weighted)?;
        sorter.finish_summed(|cell, _| graph.push(cell.row, cell.column, cell.value()))?;
        graph.end_rows_before(self.nodes)?;
        let empty_rows = graph.empty_rows;
        let shape = graph.finish(self.nodes, self.desk)?;
        counts.cells = if both_ways { shape.arcs / 2 } else { shape.arcs };
        (counts.repeats, counts.self_loops, counts.zero_weights) =
            (given - counts.cells, loops, weightless);
        Ok((shape, empty_rows))
    }

    fn content(&self, counts: &mut Counts) -> Result<()> {
        let given = self.intake.runs.last().map_or(0, |run| run.cells.end);
        let profile = Profile::empty(self.nodes, counts.keys.fresh, given);
        let index = Profile { rows: self.nodes, ..profile }.index_bytes();
        let sorter =
            self.sorted(4 * profile.columns + 2 * index, |cell, sorter| match cell.column {
                NO_KEY => Ok(()),
                _ => sorter.push(cell),
            })?;
        let (profile, frequencies) = self.desk.write(FEATURES, |file| {
            let mut features = FeaturesWriter::new(file, profile)?;
            sorter.finish_summed(|cell, repeats| {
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
        let files = [".text", ".u64"].map(|part| KEYS.to_owned() + part);
        let files = Files(files.map(|name| (name.clone(), self.desk.file(&name))).into());
        let keys = Strings::new(&files, KEYS, counts.keys.fresh, counts.keys.fresh_bytes);
        let (keys, mut titles) = (keys.open()?, StringsWriter::create(self.desk, TITLES)?);
        self.sorted(0, |cell, sorter| sorter.push(cell))?.finish(|cell| {
            while counts.cells <= cell.row as usize {
                let is_its_own = counts.cells == cell.row as usize && cell.column != NO_KEY;
                let title =
                    if is_its_own { keys.get(cell.column as usize)? } else { String::new() };
                counts.cells = titles.push(title.as_bytes())? + 1;
            }
            Ok(())
        })?;
        counts.title_bytes = titles.finish(self.desk)?.1;
        Ok(())
    }

    fn table(&self, counts: &mut Counts) -> Result<()> {
        let sorter = self.sorted(0, |cell, sorter| sorter.push(cell))?;
        self.desk.write(TABLE, |file| {
            sorter.finish_summed(|cell, repeats| {
                counts.cells += 1;
                counts.repeats += repeats - 1;
                // A repeated year or rank is still that year or rank.
                file.put(&[Cell::new(cell.row, cell.column, cell.value() / repeats as f32)])
            })
        })
    }
}
