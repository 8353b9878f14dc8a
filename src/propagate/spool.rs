//! Keeps rows on disk between hops.

use std::ops::Range;

use ndarray::Array2;

use crate::data::element::Element;
use crate::data::matrix::tile_rows;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::math::dense::{flat, flat_mut};
use crate::parallel::pieces;
use crate::storage::file::Reader;

/// Rows in a file that lives no longer than the task. Any thread may read and write them.
pub struct Spool {
    file: Reader,
    width: usize,
}

impl Spool {
    pub fn new(width: usize, ctx: &TaskContext) -> Result<Self> {
        Ok(Self { file: Reader::anonymous(ctx.scratch())?, width })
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
    pub fn save(&self, rows: usize, name: &str, ctx: &TaskContext) -> Result<()> {
        self.save_as(Element::F32, rows, name, ctx)
    }

    /// [`Self::save`], with values of that type.
    pub fn save_as(
        &self,
        element: Element,
        rows: usize,
        name: &str,
        ctx: &TaskContext,
    ) -> Result<()> {
        ctx.write(name, |file| {
            pieces(0..rows, tile_rows(self.width)).try_for_each(|tile| {
                ctx.progress.check()?;
                element.put(file, flat(&self.read(tile)?))
            })
        })
    }
}
