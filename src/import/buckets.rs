//! A distribution sort for cells whose number and rows are known.
//!
//! Cells are dealt to buckets of consecutive rows, which spill to the disk as they fill. A bucket
//! is small enough to sort in the cache, so all threads can work, and nothing is left to merge.

use std::ops::Range;

use bytemuck::Zeroable;

use crate::error::Result;
use crate::flow;
use crate::math::pages::Pages;
use crate::store::file::Reader;
use crate::store::sort::{Cell, Sorter};
use crate::store::stage::Desk;

/// The cells of an average bucket, if the memory allows so many buckets.
const BUCKET_CELLS: usize = 1 << 14;
/// More would miss the cache while cells are dealt.
const MOST_BUCKETS: usize = 1 << 12;
/// Smaller writes would be slow.
const LEAST_CHUNK: usize = 256;
/// How many times over a bucket is held between its loading and its last visit.
const COPIES: usize = 4;

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// The cells in its open chunk.
    open: usize,
    /// Its chunks on the disk.
    spilled: usize,
}

/// Collects cells and gives them back in order of row, then column.
pub struct Buckets<'a> {
    desk: &'a Desk<'a>,
    memory: usize,
    /// A row's bucket is the row without this many low bits.
    shift: u32,
    /// The cells in a chunk. One more comes first, with the number of the bucket's last chunk.
    room: usize,
    buckets: Vec<Bucket>,
    chunks: Pages<Cell>,
    spill: Reader,
    spilled: u32,
}

impl<'a> Buckets<'a> {
    /// Buckets for about so many cells, whose rows are less than `rows`.
    pub fn new(rows: usize, cells: usize, memory: usize, desk: &'a Desk) -> Result<Self> {
        let held = memory / 2 / size_of::<Cell>();
        let most = (cells / BUCKET_CELLS).min(held / LEAST_CHUNK).clamp(1, MOST_BUCKETS);
        let shift = rows.div_ceil(most).next_power_of_two().ilog2();
        let count = rows.div_ceil(1 << shift).max(1);
        let room = (cells / count / 8 * 9 + LEAST_CHUNK).min(held / count);
        let (buckets, chunks) =
            (vec![Bucket::default(); count], Pages::zeroed(count * (room + 1))?);
        let spill = Reader::anonymous(desk.scratch())?;
        Ok(Self { desk, memory, shift, room, buckets, chunks, spill, spilled: 0 })
    }

    fn chunk(&self, index: usize) -> Range<usize> {
        index * (self.room + 1)..(index + 1) * (self.room + 1)
    }

    /// Adds a cell.
    #[inline]
    pub fn push(&mut self, cell: Cell) -> Result<()> {
        let index = cell.row as usize >> self.shift;
        if self.buckets[index].open == self.room {
            self.spill(index)?;
        }
        let bucket = &mut self.buckets[index];
        bucket.open += 1;
        self.chunks[index * (self.room + 1) + bucket.open] = cell;
        Ok(())
    }

    #[cold]
    fn spill(&mut self, index: usize) -> Result<()> {
        let (from, to) = (self.chunk(index), self.chunk(self.spilled as usize));
        self.spill.write(to.start, &self.chunks[from.clone()])?;
        self.chunks[from.start].payload = self.spilled;
        self.spilled += 1;
        self.buckets[index] = Bucket { open: 0, spilled: self.buckets[index].spilled + 1 };
        Ok(())
    }

    fn len(&self, index: usize) -> usize {
        self.buckets[index].open + self.buckets[index].spilled * self.room
    }

    /// Visits a bucket's cells, chunk by chunk.
    fn visit(&self, index: usize, mut visit: impl FnMut(&[Cell]) -> Result<()>) -> Result<()> {
        let (Bucket { open, spilled }, chunk) =
            (self.buckets[index], &self.chunks[self.chunk(index)]);
        visit(&chunk[1..=open])?;
        let mut last = chunk[0].payload;
        for _ in 0..spilled {
            let chunk: Vec<Cell> = self.spill.values(self.chunk(last as usize))?;
            visit(&chunk[1..])?;
            last = chunk[0].payload;
        }
        Ok(())
    }

    /// Sorts a bucket by counting its rows, and then each row by itself.
    fn sorted(&self, index: usize) -> Result<Vec<Cell>> {
        self.desk.progress.check()?;
        let mut cells = Vec::with_capacity(self.len(index));
        self.visit(index, |chunk| {
            cells.extend_from_slice(chunk);
            Ok(())
        })?;
        let rows = 1usize << self.shift;
        if rows > cells.len() {
            cells.sort_unstable_by_key(|cell| (cell.row, cell.column));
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
            sorted[start..end as usize].sort_unstable_by_key(|cell| cell.column);
            end as usize
        });
        Ok(sorted)
    }

    /// Visits each distinct position once, with the sum of its values and how many there were.
    pub fn finish(self, mut visit: impl FnMut(Cell, usize) -> Result<()> + Send) -> Result<()> {
        let (share, indices) = (self.memory / 4, Vec::from_iter(0..self.buckets.len()));
        let at_once = |index: usize| share / (COPIES * size_of::<Cell>() * self.len(index)).max(1);
        for span in indices.chunk_by(|&a, &b| at_once(a).min(at_once(b)) > 0) {
            let at_once = span.iter().map(|&index| at_once(index)).min().unwrap_or(0);
            // A hub can make its bucket too large for the memory.
            if at_once == 0 {
                let mut sorter = Sorter::new(share, self.desk.scratch(), self.desk.progress);
                self.visit(span[0], |chunk| chunk.iter().try_for_each(|&cell| sorter.push(cell)))?;
                sorter.finish_summed(&mut visit)?;
                continue;
            }
            let sort = |one: Range<usize>| self.sorted(span[one.start]);
            flow::map_in_waves(0..span.len(), 1, at_once, sort, |cells| {
                let mut positions = cells.chunk_by(|a, b| (a.row, a.column) == (b.row, b.column));
                positions.try_for_each(|same| match same {
                    &[only] => visit(only, 1),
                    _ => visit(
                        same[0].summed(same.iter().map(|cell| f64::from(cell.value())).sum()),
                        same.len(),
                    ),
                })
            })?;
        }
        Ok(())
    }
}
