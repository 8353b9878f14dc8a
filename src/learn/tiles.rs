//! Cuts rows into tiles that a thread's scratch holds.

use std::ops::Range;

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use crate::data::matrix::tile_rows;
use crate::error::Result;

/// How many rows of `width` a thread works on at a time, with room for a few copies.
pub fn rows_per_tile(width: usize) -> usize {
    tile_rows(width).min(128)
}

/// A row of `columns` values for each index in `range`, made `tile` at a time on all threads.
pub fn par_rows(
    range: Range<usize>,
    columns: usize,
    tile: usize,
    make: impl Fn(Range<usize>) -> Result<Array2<f32>> + Sync,
) -> Result<Array2<f32>> {
    let mut rows = Array2::zeros((range.len(), columns));
    let tiles: Vec<_> = rows.axis_chunks_iter_mut(Axis(0), tile).collect();
    tiles.into_par_iter().enumerate().try_for_each(|(index, mut part)| {
        let first = range.start + index * tile;
        make(first..first + part.nrows()).map(|made| part.assign(&made))
    })?;
    Ok(rows)
}
