//! An external merge sort of the cells of a sparse matrix.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::file::Reader;
use crate::budget::MIB;
use crate::error::Result;
use crate::parallel;
use crate::progress::Progress;

/// An edge, a feature value or a label: everything that djcane sorts has this shape.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    /// The minor sort key. It comes first so that both keys load as one little-endian word.
    pub column: u32,
    /// The major sort key.
    pub row: u32,
    /// A weight's bits, or any other payload.
    pub payload: u32,
}

impl Cell {
    /// A cell that holds a number.
    #[inline]
    pub fn new(row: u32, column: u32, value: f32) -> Self {
        Self { column, row, payload: value.to_bits() }
    }

    /// The payload as a number.
    #[inline]
    pub fn value(self) -> f32 {
        f32::from_bits(self.payload)
    }

    /// This position with the sum of several values, kept finite.
    pub fn summed(self, sum: f64) -> Self {
        Self::new(self.row, self.column, (sum as f32).clamp(f32::MIN, f32::MAX))
    }

    #[inline]
    fn key(&self) -> u64 {
        u64::from(self.row) << 32 | u64::from(self.column)
    }
}

/// Splits around the median first, so that all threads sort in place, with no merge buffer.
fn sort(cells: &mut [Cell], ways: usize, progress: &Progress) {
    if progress.check().is_err() {
        return;
    }
    if cells.len() < 1 << 14 || (ways < 2 && cells.len() < 1 << 24) {
        return cells.sort_unstable_by_key(Cell::key);
    }
    let (low, _, high) = cells.select_nth_unstable_by_key(cells.len() / 2, Cell::key);
    [low, high].into_par_iter().for_each(|half| sort(half, ways.div_ceil(2), progress));
}

/// Collects cells and gives them back in order of row, then column.
pub struct Sorter {
    cells: Vec<Cell>,
    memory: usize,
    folder: PathBuf,
    spill: Option<Reader>,
    runs: Vec<Range<usize>>,
    progress: Progress,
}

impl Sorter {
    /// The least memory that sorts at a sensible speed.
    pub const LEAST_MEMORY: usize = 4 * MIB;

    /// A sorter that holds `memory` bytes, and spills the rest into `folder`.
    pub fn new(memory: usize, folder: &Path, progress: &Progress) -> Self {
        let folder = folder.to_owned();
        let progress = progress.clone();
        Self { cells: Vec::new(), memory, folder, spill: None, runs: Vec::new(), progress }
    }

    /// Adds a cell.
    #[inline]
    pub fn push(&mut self, cell: Cell) -> Result<()> {
        if self.cells.len() == self.cells.capacity() {
            self.make_room()?;
        }
        self.cells.push(cell);
        Ok(())
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        // Untouched capacity is not resident, so a few large steps cost less than doubling.
        let most = (self.memory / size_of::<Cell>()).max(1);
        let wanted = if self.cells.is_empty() { 1 << 16 } else { 1 << 28 }.min(most);
        if self.cells.len() < wanted {
            self.cells.reserve_exact(wanted - self.cells.len());
            return Ok(());
        }
        self.spill_run()
    }

    fn spill_run(&mut self) -> Result<()> {
        sort(&mut self.cells, rayon::current_num_threads(), &self.progress);
        self.progress.check()?;
        let spill = match &mut self.spill {
            Some(spill) => spill,
            empty => empty.insert(Reader::anonymous(&self.folder)?),
        };
        let first = self.runs.last().map_or(0, |run| run.end);
        spill.write(first, &self.cells)?;
        self.runs.push(first..first + self.cells.len());
        self.cells.clear();
        Ok(())
    }

    /// Visits the cells in order. Those with equal keys come in no particular order.
    pub fn finish(mut self, mut visit: impl FnMut(Cell) -> Result<()>) -> Result<()> {
        let progress = self.progress.clone();
        let mut visit_all = |cells: &[Cell]| {
            progress.check()?;
            cells.iter().copied().try_for_each(&mut visit)
        };
        if self.runs.is_empty() {
            sort(&mut self.cells, rayon::current_num_threads(), &self.progress);
            return self.cells.chunks(1 << 16).try_for_each(visit_all);
        }
        self.spill_run()?;
        self.cells = Vec::new();
        parallel::read_ahead(2, |emit| self.merge(emit), |cells| visit_all(&cells))
    }

    fn merge(&self, emit: parallel::Emit<Vec<Cell>>) -> Result<()> {
        const BATCH: usize = 1 << 13;
        let spill = self.spill.as_ref().expect("there are runs");
        let buffer = (self.memory / 2 / self.runs.len()).clamp(1 << 10, MIB / 4);
        let mut cursors: Vec<_> =
            self.runs.iter().map(|run| spill.cursor::<Cell>(run.clone(), buffer)).collect();
        // One word an entry makes the heap's comparisons branch-free.
        let entry = |cell: Cell, run: usize| {
            Reverse(u128::from(cell.key()) << 64 | u128::from(cell.payload) << 32 | run as u128)
        };
        let mut heap = BinaryHeap::new();
        for (run, cursor) in cursors.iter_mut().enumerate() {
            heap.extend(cursor.next()?.map(|cell| entry(cell, run)));
        }
        let mut batch = Vec::with_capacity(BATCH);
        while let Some(mut least) = heap.peek_mut() {
            let word = |shift: u32| (least.0 >> shift) as u32;
            batch.push(Cell { row: word(96), column: word(64), payload: word(32) });
            let run = word(0) as usize;
            match cursors[run].next()? {
                Some(cell) => *least = entry(cell, run),
                None => drop(PeekMut::pop(least)),
            }
            if batch.len() == BATCH {
                emit(std::mem::replace(&mut batch, Vec::with_capacity(BATCH)))?;
            }
        }
        emit(batch)
    }

    /// Visits each distinct position once, with the sum of its values and how many there were.
    pub fn finish_summed(self, mut visit: impl FnMut(Cell, usize) -> Result<()>) -> Result<()> {
        // In 64 bits, sums of 32-bit values of like size are exact, and so have no order.
        let mut open: Option<(Cell, f64, usize)> = None;
        let mut close = |(cell, sum, count): (Cell, f64, usize)| visit(cell.summed(sum), count);
        self.finish(|cell| match &mut open {
            Some((first, sum, count)) if first.key() == cell.key() => {
                *sum += f64::from(cell.value());
                *count += 1;
                Ok(())
            }
            _ => open.replace((cell, cell.value().into(), 1)).map_or(Ok(()), &mut close),
        })?;
        open.map_or(Ok(()), close)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(60))]
        #[test]
        fn any_memory_gives_the_sums_of_a_map(
            cells in prop::collection::vec((0u32..9, 0u32..9, 0u8..9), 0..400),
            memory in 12usize..6000,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let mut sorter = Sorter::new(memory, folder.path(), &Progress::default());
            let mut expected = BTreeMap::new();
            for (row, column, value) in cells {
                sorter.push(Cell::new(row, column, value.into())).unwrap();
                *expected.entry((row, column)).or_insert(0.0) += f32::from(value);
            }
            let mut sorted = Vec::new();
            sorter.finish_summed(|cell, _| {
                sorted.push(((cell.row, cell.column), cell.value()));
                Ok(())
            }).unwrap();
            prop_assert_eq!(sorted, expected.into_iter().collect::<Vec<_>>());
        }
    }
}
