//! The compared vectors, and their exact scan.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array1, Array2, Axis, CowArray, Ix2, s};
use rayon::prelude::*;

use super::best::Best;
use crate::data::matrix::{Matrix, MatrixReader, tile_rows};
use crate::error::Result;
use crate::math::dense::{View, product, row, rows_mut};
use crate::math::vector::{dot, set_length};
use crate::parallel::pieces;
use crate::progress::Progress;

/// The scores of this many queries against this many nodes fit a thread's scratch.
pub const TILE: usize = 256;

/// Matrices side by side, with equal weight. A joined row has unit length, or is zero.
pub struct Space {
    parts: Vec<MatrixReader>,
    /// All joined rows, if they were loaded.
    loaded: Option<Array2<f32>>,
    pub nodes: usize,
}

/// Offers `nodes`, whose vectors are `rows`, to each of `lists`, whose vectors are `queries`.
pub fn compare<'a>(
    lists: impl Iterator<Item = &'a Best>,
    queries: View,
    nodes: &[u32],
    rows: View,
) {
    let mut cosines = if queries.nrows() == 1 {
        // A matrix product would spend longer on packing the rows than on arithmetic.
        let query = queries.to_slice().expect("rows are contiguous");
        let rows = rows.to_slice().expect("rows are contiguous").chunks(query.len());
        Array1::from_iter(rows.map(|row| dot(query, row))).insert_axis(Axis(0))
    } else {
        product(queries, rows.t())
    };
    for (list, cosines) in lists.zip(rows_mut(cosines.view_mut())) {
        list.offer(nodes, cosines);
    }
}

impl Space {
    pub fn open(matrices: &[&Matrix], nodes: usize) -> Result<Self> {
        let parts = matrices.iter().map(|matrix| matrix.open()).collect::<Result<_>>()?;
        Ok(Self { parts, loaded: None, nodes })
    }

    pub fn width(&self) -> usize {
        self.parts.iter().map(MatrixReader::width).sum()
    }

    /// The memory that [`Self::load`] takes.
    pub fn bytes(&self) -> usize {
        4 * self.nodes * self.width()
    }

    /// Keeps every row in memory. No result changes.
    pub fn load(&mut self) -> Result<()> {
        self.loaded = Some(self.select(&Vec::from_iter(0..self.nodes as u32))?);
        Ok(())
    }

    /// The nodes that suit a thread's scratch.
    pub fn step(&self) -> usize {
        tile_rows(self.width()).min(TILE)
    }

    fn join(
        &self,
        count: usize,
        read: impl Fn(&MatrixReader) -> Result<Array2<f32>>,
    ) -> Result<Array2<f32>> {
        let mut joined = Array2::zeros((count, self.width()));
        let mut left = 0;
        for reader in &self.parts {
            let mut part = read(reader)?;
            rows_mut(part.view_mut()).for_each(|row| set_length(row, 1.0));
            if self.parts.len() == 1 {
                return Ok(part);
            }
            joined.slice_mut(s![.., left..left + part.ncols()]).assign(&part);
            left += part.ncols();
        }
        rows_mut(joined.view_mut()).for_each(|row| set_length(row, 1.0));
        Ok(joined)
    }

    /// The rows of at most a [step](Self::step) of nodes.
    pub fn rows(&self, nodes: Range<usize>) -> Result<CowArray<'_, f32, Ix2>> {
        match &self.loaded {
            Some(all) => Ok(all.slice(s![nodes, ..]).into()),
            None => Ok(self.join(nodes.len(), |reader| reader.rows(nodes.clone()))?.into()),
        }
    }

    /// The row of `node`.
    #[inline]
    pub fn row(&self, node: u32) -> Result<Cow<'_, [f32]>> {
        match &self.loaded {
            Some(all) => Ok(row(all, node as usize).into()),
            None => {
                let row = self.rows(node as usize..node as usize + 1)?.into_owned();
                Ok(row.into_raw_vec_and_offset().0.into())
            }
        }
    }

    /// The rows of `nodes`; quickest if they ascend.
    pub fn select(&self, nodes: &[u32]) -> Result<Array2<f32>> {
        let mut rows = Array2::zeros((nodes.len(), self.width()));
        let tiles = rows.axis_chunks_iter_mut(Axis(0), self.step()).zip(nodes.chunks(self.step()));
        Vec::from_iter(tiles).into_par_iter().try_for_each(|(mut tile, nodes)| {
            let read = self.join(nodes.len(), |reader| reader.select(nodes));
            read.map(|read| tile.assign(&read))
        })?;
        Ok(rows)
    }

    /// Offers every node to each of `lists`, whose vectors are `queries`.
    pub fn scan(&self, lists: &[Best], queries: View, progress: &Progress) -> Result<()> {
        let firsts = (0..self.nodes).into_par_iter().step_by(self.step());
        firsts.try_for_each(|first| {
            let range = first..self.nodes.min(first + self.step());
            let nodes = Vec::from_iter(range.start as u32..range.end as u32);
            let rows = self.rows(range)?;
            for tile in pieces(0..lists.len(), TILE) {
                compare(
                    lists[tile.clone()].iter(),
                    queries.slice(s![tile, ..]),
                    &nodes,
                    rows.view(),
                );
            }
            progress.check()
        })
    }
}
