//! The titles and years of a run and its batches, as one table each. The latest holds.

use serde::Serialize;

use super::single_task::SingleTask;
use crate::data::ids::Titles;
use crate::data::strings::{Strings, StringsWriter};
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::import::{CellTable, NO_KEY};
use crate::parallel::pieces;
use crate::storage::sort::Cell;

const TILE_NODES: usize = 1 << 14;
const TEXTS: &str = "titles";
const PLACES: &str = "places.u32";
const YEARS: &str = "years.cells";

/// The stage that joins titles.
#[derive(Serialize)]
pub struct MergeTitles {
    pub tables: Vec<Titles>,
    pub universe: usize,
}

impl MergeTitles {
    /// The number of texts, and their length.
    fn size(&self) -> (usize, usize) {
        let lists = self.tables.iter().map(|table| &table.texts);
        (lists.clone().map(|list| list.len).sum(), lists.map(|list| list.bytes).sum())
    }

    /// Where the titles of `nodes` are among the texts of all tables, end to end.
    fn places(&self, nodes: std::ops::Range<usize>) -> Result<Vec<u32>> {
        let mut merged = vec![NO_KEY; nodes.len()];
        let mut first = 0;
        for Titles { texts, places } in &self.tables {
            let places = places.open()?;
            let end = nodes.end.min(places.len::<u32>()?);
            for (merged, place) in
                merged.iter_mut().zip(places.values::<u32>(nodes.start.min(end)..end)?)
            {
                if (place as usize) < texts.len {
                    *merged = first + place;
                }
            }
            first += texts.len as u32;
        }
        Ok(merged)
    }
}

impl SingleTask for MergeTitles {
    type Sizes = ();
    type Output = Titles;
    const NAME: &'static str = "merge-titles";

    fn memory(&self) -> usize {
        8 * TILE_NODES
    }

    fn task(&self) -> Task {
        let (count, bytes) = self.size();
        let task = Strings::declare(Task::new(count), TEXTS, count, bytes);
        task.writes(PLACES, Retention::Kept, 4 * self.universe)
    }

    fn write(&self, ctx: &TaskContext) -> Result<()> {
        let mut texts = StringsWriter::create(ctx, TEXTS)?;
        let mut text = Vec::new();
        for table in &self.tables {
            let reader = table.texts.open()?;
            let mut next = reader.scan()?;
            while next(&mut text)? {
                texts.push(&text)?;
                ctx.progress.advance(1)?;
            }
        }
        texts.finish(ctx)?;
        let mut tiles = pieces(0..self.universe, TILE_NODES);
        ctx.write(PLACES, |file| tiles.try_for_each(|nodes| file.put(&self.places(nodes)?)))
    }

    fn describe(&self, (): (), files: &Files) -> Titles {
        let (count, bytes) = self.size();
        Titles { texts: Strings::new(files, TEXTS, count, bytes), places: files.get(PLACES) }
    }
}

/// The stage that joins years. It also says how many nodes got a new one.
#[derive(Serialize)]
pub struct MergeYears {
    pub base: Option<CellTable>,
    /// At least one table that has a year.
    pub batches: Vec<CellTable>,
    pub universe: usize,
}

impl SingleTask for MergeYears {
    type Sizes = [usize; 2];
    type Output = (CellTable, usize);
    const NAME: &'static str = "merge-years";

    fn memory(&self) -> usize {
        32 * TILE_NODES
    }

    fn task(&self) -> Task {
        Task::new(self.universe).writes(YEARS, Retention::Kept, size_of::<Cell>() * self.universe)
    }

    fn write(&self, ctx: &TaskContext) -> Result<[usize; 2]> {
        let mut cells = 0;
        let mut changed = 0;
        ctx.write(YEARS, |file| {
            for nodes in pieces(0..self.universe, TILE_NODES) {
                ctx.progress.advance(nodes.len() as u64)?;
                let old = match &self.base {
                    Some(base) => base.values(nodes.clone())?,
                    None => vec![f32::NAN; nodes.len()],
                };
                let mut years = old.clone();
                for batch in &self.batches {
                    let given = years.iter_mut().zip(batch.values(nodes.clone())?);
                    given.filter(|(_, new)| !new.is_nan()).for_each(|(year, new)| *year = new);
                }
                for ((node, year), old) in nodes.zip(years).zip(old) {
                    if !year.is_nan() {
                        file.put(&[Cell::new(node as u32, 0, year)])?;
                        cells += 1;
                        changed += usize::from(year != old);
                    }
                }
            }
            Ok(())
        })?;
        Ok([cells, changed])
    }

    fn describe(&self, [len, changed]: [usize; 2], files: &Files) -> Self::Output {
        (CellTable { cells: files.get(YEARS), len, keys: self.batches[0].keys.clone() }, changed)
    }
}
