//! Keeps rows on disk between hops.

use std::ops::Range;

use ndarray::Array2;

use crate::error::Result;
use crate::flow::pieces;
use crate::math::dense::{flat, flat_mut};
use crate::store::file::Reader;
use crate::store::matrix::tile_rows;
use crate::store::stage::Desk;

/// Rows in a file that lives no longer than the task. Any thread may read and write them.
pub struct Spool {
    file: Reader,
    width: usize,
}

impl Spool {
    pub fn new(width: usize, desk: &Desk) -> Result<Self> {
        Ok(Self { file: Reader::anonymous(desk.scratch())?, width })
    }

    pub fn read(&self, range: Range<usize>) -> Result<Array2<f32>> {
        let mut rows = Array2::zeros((range.len(), self.width));
        self.file.read(range.start * self.width, flat_mut(&mut rows))?;
        Ok(rows)
    }

    pub fn write(&self, top: usize, rows: &Array2<f32>) -> Result<()> {
        self.file.write(top * self.width, flat(rows))
    }

    /// Copies its first `rows` to one of the task's files.
    pub fn save(&self, rows: usize, name: &str, desk: &Desk) -> Result<()> {
        desk.write(name, |file| {
            pieces(0..rows, tile_rows(self.width)).try_for_each(|tile| {
                desk.progress.check()?;
                file.put(flat(&self.read(tile)?))
            })
        })
    }
}
