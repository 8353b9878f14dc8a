//! Many lists of cells that grow at once, in one file that is only appended to.
//!
//! Each list fills a chunk in memory. A full one is packed behind a header that points to the
//! list's previous chunk, so no index grows with the file.

use std::io::Write;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::packed;
use crate::engine::stage::TaskContext;
use crate::error::{AtPath, Result};
use crate::math::pages::Pages;
use crate::storage::file::{Mark, Reader, Writer};
use crate::storage::sort::Cell;

/// The system is taken to have written all but this much of a file by itself.
const MOST_CACHED: u64 = 4 << 30;

/// The most cells in a chunk, which is held a second time while it is packed or unpacked.
const MOST_ROOM: usize = 1 << 15;

/// The part of a list that is in the file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spilled {
    /// Where its last chunk begins, and ends.
    last: [usize; 2],
    /// The cells in all its chunks.
    total: usize,
}

impl Spilled {
    /// Visits the cells, from the last chunk to the first.
    pub fn visit(self, file: &Reader, mut visit: impl FnMut(&[Cell]) -> Result<()>) -> Result<()> {
        let [mut start, mut end] = self.last;
        while start < end {
            let chunk: Vec<u8> = file.values(start..end)?;
            let (previous, cells) = chunk.split_at(size_of_val(&self.last));
            visit(&packed::unpack(cells))?;
            [start, end] = bytemuck::pod_read_unaligned(previous);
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
        let (room, open) = (room.clamp(1, MOST_ROOM), vec![0; spilled.len()]);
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
        let mut chunk = bytemuck::bytes_of(&before.last).to_vec();
        packed::pack(&self.chunks[index * self.room..][..last], &mut chunk);
        let start = self.writer.position() as usize;
        self.spilled[index] =
            Spilled { last: [start, start + chunk.len()], total: before.total + last };
        self.writer.put(&chunk)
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
