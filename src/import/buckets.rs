//! A distribution sort for cells whose number and rows are known.
//!
//! Cells are distributed to buckets of consecutive rows, which spill to the disk as they fill. A bucket
//! is small enough to sort in the cache, so all threads can work, and nothing is left to merge.

use std::ops::Range;

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use super::merge::{Merged, Merger};
use super::spill::{SpillLists, Spilled};
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::parallel;
use crate::storage::file::Mark;
use crate::storage::sort::{Cell, Sorter};

/// The cells of an average bucket, if the memory allows so many buckets.
const BUCKET_CELLS: usize = 1 << 14;
/// More would miss the cache while cells are distributed.
const MOST_BUCKETS: usize = 1 << 12;
/// Smaller writes would be slow.
const LEAST_CHUNK: usize = 256;
/// How many times over a bucket is held between its loading and its last visit.
const COPIES: usize = 4;
/// The buckets are visited in rounds, with room for a checkpoint after each.
const LEAST_ROUNDS: usize = 8;
const MOST_IN_ROUND: usize = 64;

/// What a checkpoint remembers of [`Buckets`].
#[derive(Serialize, Deserialize)]
pub struct BucketsCheckpoint {
    shift: u32,
    spilled: Vec<Spilled>,
    next: usize,
}

/// Collects cells and gives them back in order of row, then column.
pub struct Buckets<'a> {
    ctx: &'a TaskContext<'a>,
    memory: usize,
    /// A row's bucket is the row without this many low bits.
    shift: u32,
    lists: SpillLists,
    /// The first bucket that has not been visited.
    next: usize,
}

/// The bits in which the rows of one bucket differ, for about so many cells in so many rows.
pub fn row_bits(rows: usize, cells: usize, memory: usize) -> u32 {
    let most = (cells / BUCKET_CELLS).min(held(memory) / LEAST_CHUNK).clamp(1, MOST_BUCKETS);
    rows.div_ceil(most).next_power_of_two().ilog2()
}

impl BucketsCheckpoint {
    /// No cells yet, of about so many, whose rows are less than `rows`.
    pub fn empty(rows: usize, cells: usize, memory: usize) -> Self {
        let shift = row_bits(rows, cells, memory);
        Self { shift, spilled: vec![Spilled::default(); rows.div_ceil(1 << shift).max(1)], next: 0 }
    }
}

/// The cells that the open chunks hold together.
fn held(memory: usize) -> usize {
    memory / 2 / size_of::<Cell>()
}

impl<'a> Buckets<'a> {
    /// Buckets for about so many cells, which spill to the file `name`.
    pub fn new(
        BucketsCheckpoint { shift, spilled, next }: BucketsCheckpoint,
        (cells, memory): (usize, usize),
        name: &str,
        ctx: &'a TaskContext,
    ) -> Result<Self> {
        let count = spilled.len();
        let room = (cells / count / 8 * 9 + LEAST_CHUNK).min(held(memory) / count);
        Ok(Self { ctx, memory, shift, lists: SpillLists::new(spilled, room, name, ctx)?, next })
    }

    /// Adds a cell.
    #[inline(always)]
    pub fn push(&mut self, cell: Cell) -> Result<()> {
        self.lists.push(cell.row as usize >> self.shift, cell)
    }

    /// About what a checkpoint must send to the disk.
    pub fn unsaved_bytes(&self) -> usize {
        self.lists.unsaved_bytes(self.next)
    }

    /// Moves the cells that are still needed to the file, for a checkpoint.
    pub fn save(&mut self) -> Result<(BucketsCheckpoint, Mark)> {
        let (spilled, mark) = self.lists.save(self.next..self.lists.count())?;
        Ok((BucketsCheckpoint { shift: self.shift, spilled, next: self.next }, mark))
    }

    /// Sorts a bucket by counting its rows, and then each row by itself. Repeats are put in order
    /// too, so that their sum does not follow the spills.
    fn sorted(&self, index: usize) -> Result<Vec<Cell>> {
        self.ctx.progress.check()?;
        let mut cells = Vec::with_capacity(self.lists.len(index));
        self.lists.visit(index, |chunk| {
            cells.extend_from_slice(chunk);
            Ok(())
        })?;
        let rows = 1usize << self.shift;
        if rows > cells.len() {
            cells.sort_unstable_by_key(|cell| (cell.row, cell.column, cell.payload));
            return Ok(cells);
        }
        let (mut next, mut sorted) = (vec![0u32; rows], vec![Cell::zeroed(); cells.len()]);
        cells.iter().for_each(|cell| next[cell.row as usize & (rows - 1)] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for cell in cells {
            let place = &mut next[cell.row as usize & (rows - 1)];
            sorted[*place as usize] = cell;
            *place += 1;
        }
        next.into_iter().fold(0, |start, end| {
            let key = |cell: &Cell| u64::from(cell.column) << 32 | u64::from(cell.payload);
            sorted[start..end as usize].sort_unstable_by_key(key);
            end as usize
        });
        Ok(sorted)
    }

    /// Visits each distinct position of the next few buckets, and returns whether any is left.
    pub fn visit_some(
        &mut self,
        mut visit: impl FnMut(Merged) -> Result<()> + Send,
    ) -> Result<bool> {
        self.lists.flush()?;
        let count = self.lists.count();
        let round = count.div_ceil(LEAST_ROUNDS).min(MOST_IN_ROUND);
        let indices = Vec::from_iter((self.next..count).take(round));
        let share = self.memory / 4;
        let mut merger = Merger::default();
        let mut merge = |cell| merger.push(cell).map_or(Ok(()), &mut visit);
        let at_once = |index| share / (COPIES * size_of::<Cell>() * self.lists.len(index)).max(1);
        for span in indices.chunk_by(|&a, &b| at_once(a).min(at_once(b)) > 0) {
            let at_once = span.iter().map(|&index| at_once(index)).min().unwrap_or(0);
            // A hub can make its bucket too large for the memory.
            if at_once == 0 {
                let mut sorter = Sorter::new(share, self.ctx.scratch(), self.ctx.progress);
                let push = |chunk: &[Cell]| chunk.iter().try_for_each(|&cell| sorter.push(cell));
                self.lists.visit(span[0], push)?;
                sorter.finish(&mut merge)?;
                continue;
            }
            let sort = |one: Range<usize>| self.sorted(span[one.start]);
            parallel::map_few_in_order(0..span.len(), 1, at_once, sort, |cells| {
                cells.into_iter().try_for_each(&mut merge)
            })?;
        }
        merger.finish().map_or(Ok(()), visit)?;
        self.next += indices.len();
        Ok(self.next < count)
    }
}
