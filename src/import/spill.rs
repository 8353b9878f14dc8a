//! Many lists of cells that grow at once, in one file that is only appended to.
//!
//! Each list fills a chunk in memory. A full one is written behind a header that points to the
//! list's previous chunk, so no index grows with the file.

use std::io::Write;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::engine::stage::TaskContext;
use crate::error::{AtPath, Result};
use crate::math::pages::Pages;
use crate::storage::file::{Mark, Reader, Writer};
use crate::storage::sort::Cell;

/// The system is taken to have written all but this much of a file by itself.
const MOST_CACHED: u64 = 4 << 30;

/// The part of a list that is in the file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spilled {
    /// Where its last chunk begins, in cells.
    start: usize,
    /// The cells in that chunk.
    last: usize,
    /// The cells in all its chunks.
    total: usize,
}

impl Spilled {
    fn as_header(self) -> Cell {
        let (start, payload) = (self.start as u64, self.last as u32);
        Cell { column: start as u32, row: (start >> 32) as u32, payload }
    }

    /// Visits the cells, from the last chunk to the first.
    pub fn visit(self, file: &Reader, mut visit: impl FnMut(&[Cell]) -> Result<()>) -> Result<()> {
        let (mut start, mut len) = (self.start, self.last);
        while len > 0 {
            let chunk: Vec<Cell> = file.values(start..start + 1 + len)?;
            visit(&chunk[1..])?;
            let Cell { column, row, payload } = chunk[0];
            (start, len) = ((u64::from(row) << 32 | u64::from(column)) as usize, payload as usize);
        }
        Ok(())
    }
}

/// Lists that are being filled.
pub struct SpillLists {
    /// The most cells in a chunk.
    room: usize,
    chunks: Pages<Cell>,
    /// The cells in each open chunk.
    open: Vec<usize>,
    spilled: Vec<Spilled>,
    writer: Writer,
    reader: Reader,
    /// The length of the file at the last checkpoint.
    saved: u64,
}

impl SpillLists {
    /// Lists that hold `spilled` in the file `name`, and `room` more cells each in memory.
    pub fn new(spilled: Vec<Spilled>, room: usize, name: &str, ctx: &TaskContext) -> Result<Self> {
        let (room, open) = (room.clamp(1, u32::MAX as usize), vec![0; spilled.len()]);
        let (chunks, mut writer) = (Pages::zeroed(room * spilled.len())?, ctx.create(name)?);
        // They grow faster than a disk writes, and may be gone before a checkpoint needs them.
        writer.leave_to_the_system();
        let (reader, saved) = (ctx.file(name).open()?, writer.position());
        Ok(Self { room, chunks, open, spilled, writer, reader, saved })
    }

    /// Adds a cell to the list at `index`.
    #[inline(always)]
    pub fn push(&mut self, index: usize, cell: Cell) -> Result<()> {
        if self.open[index] == self.room {
            self.spill(index)?;
        }
        self.chunks[index * self.room + self.open[index]] = cell;
        self.open[index] += 1;
        Ok(())
    }

    #[cold]
    fn spill(&mut self, index: usize) -> Result<()> {
        let (before, last) = (self.spilled[index], std::mem::take(&mut self.open[index]));
        if last == 0 {
            return Ok(());
        }
        let start = self.writer.position() as usize / size_of::<Cell>();
        self.spilled[index] = Spilled { start, last, total: before.total + last };
        self.writer.put(&[before.as_header()])?;
        self.writer.put(&self.chunks[index * self.room..][..last])
    }

    /// The number of lists.
    pub fn count(&self) -> usize {
        self.spilled.len()
    }

    /// The cells in the list at `index`.
    pub fn len(&self, index: usize) -> usize {
        self.open[index] + self.spilled[index].total
    }

    /// About what a checkpoint must send to the disk, of the lists from `first` on.
    pub fn unsaved_bytes(&self, first: usize) -> usize {
        let cached = (self.writer.position() - self.saved).min(MOST_CACHED) as usize;
        cached + size_of::<Cell>() * self.open[first..].iter().sum::<usize>()
    }

    /// Lets [`Self::visit`] find every cell so far.
    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush().at(self.writer.path())
    }

    /// Visits the cells of the list at `index`, in no particular order.
    pub fn visit(&self, index: usize, mut visit: impl FnMut(&[Cell]) -> Result<()>) -> Result<()> {
        visit(&self.chunks[index * self.room..][..self.open[index]])?;
        self.spilled[index].visit(&self.reader, visit)
    }

    /// Moves all cells of some lists to the file, for a checkpoint.
    pub fn save(&mut self, indices: Range<usize>) -> Result<(Vec<Spilled>, Mark)> {
        indices.into_iter().try_for_each(|index| self.spill(index))?;
        self.saved = self.writer.position();
        Ok((self.spilled.clone(), self.writer.mark()?))
    }

    /// Commits the file with every cell.
    pub fn finish(mut self, ctx: &TaskContext) -> Result<Vec<Spilled>> {
        self.save(0..self.count())?;
        ctx.commit(self.writer)?;
        Ok(self.spilled)
    }
}
