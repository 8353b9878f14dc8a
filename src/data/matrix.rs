//! Dense matrices on disk, a row for each node.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::math::dense::{View, ViewMut};
use crate::parallel::pieces;
use crate::storage::file::{FileRef, Reader};

/// Some columns of a [`Matrix`] for some rows: little-endian `f32`, row after row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Block {
    /// The file.
    pub file: FileRef,
    /// The rows that it holds.
    pub rows: Range<usize>,
    /// The columns that it holds.
    pub columns: Range<usize>,
}

/// A matrix made of blocks, which separate tasks wrote. Whatever no block covers is zero, such as
/// the structure of a node without edges.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Matrix {
    /// The blocks, which do not overlap.
    pub blocks: Vec<Block>,
    /// The number of columns.
    pub width: usize,
}

/// How many rows of `width` columns make a piece of work that suits a thread's scratch.
pub fn tile_rows(width: usize) -> usize {
    ((64 << 10) / width.max(1)).clamp(1, 4096)
}

impl Matrix {
    /// A matrix from files of whole rows.
    pub fn of_stripes(
        width: usize,
        stripes: impl Iterator<Item = (FileRef, Range<usize>)>,
    ) -> Self {
        let blocks = stripes.map(|(file, rows)| Block { file, rows, columns: 0..width });
        Self { blocks: blocks.collect(), width }
    }

    /// The same rows, with `other`'s columns after its own.
    pub fn beside(mut self, other: &Self) -> Self {
        let shift = self.width;
        self.blocks.extend(other.blocks.iter().cloned().map(|block| Block {
            columns: block.columns.start + shift..block.columns.end + shift,
            ..block
        }));
        self.width += other.width;
        self
    }

    /// Opens it for reading.
    pub fn open(&self) -> Result<MatrixReader> {
        let open = |block: &Block| Ok((block.clone(), block.file.open()?));
        let blocks = self.blocks.iter().map(open).collect::<Result<_>>()?;
        Ok(MatrixReader { blocks, width: self.width })
    }
}

/// An open [`Matrix`].
pub struct MatrixReader {
    blocks: Vec<(Block, Reader)>,
    width: usize,
}

impl MatrixReader {
    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Copies the part whose corner is at `top` and `left` into `target`, which must be zero.
    pub fn read_into(&self, top: usize, left: usize, mut target: ViewMut) -> Result<()> {
        let overlap = |range: &Range<usize>, first: usize, len: usize| {
            range.start.max(first)..range.end.min(first + len)
        };
        let mut buffer = Vec::new();
        for (block, reader) in &self.blocks {
            let columns = overlap(&block.columns, left, target.ncols());
            let (rows, width) = (overlap(&block.rows, top, target.nrows()), block.columns.len());
            for rows in pieces(rows, tile_rows(width)).filter(|_| !columns.is_empty()) {
                let first = (rows.start - block.rows.start) * width;
                let area =
                    s![rows.start - top..rows.end - top, columns.start - left..columns.end - left];
                let mut area = target.slice_mut(area);
                match area.as_slice_mut() {
                    Some(values) if columns.len() == width => reader.read(first, values)?,
                    _ => {
                        buffer.resize(rows.len() * width, 0.0);
                        reader.read(first, &mut buffer)?;
                        let skip = columns.start - block.columns.start;
                        area.assign(
                            &shaped(&buffer, width).slice(s![.., skip..skip + columns.len()]),
                        );
                    }
                }
            }
        }
        Ok(())
    }

    /// The rows in `range`.
    pub fn rows(&self, range: Range<usize>) -> Result<Array2<f32>> {
        let mut rows = Array2::zeros((range.len(), self.width));
        self.read_into(range.start, 0, rows.view_mut())?;
        Ok(rows)
    }

    /// The rows of `nodes`. Ascending nodes that lie close together share one read.
    pub fn select(&self, nodes: &[u32]) -> Result<Array2<f32>> {
        let mut selected = Array2::zeros((nodes.len(), self.width));
        let mut targets = selected.rows_mut().into_iter();
        let reach = tile_rows(self.width) as u32;
        for near in nodes.chunk_by(|a, b| a < b && b - a <= 16 && a / reach == b / reach) {
            let span = self.rows(near[0] as usize..near[near.len() - 1] as usize + 1)?;
            for (node, mut target) in near.iter().zip(&mut targets) {
                target.assign(&span.row((node - near[0]) as usize));
            }
        }
        Ok(selected)
    }
}

/// `values` as rows of `width`.
pub fn shaped(values: &[f32], width: usize) -> View<'_> {
    ArrayView2::from_shape((values.len() / width, width), values).expect("whole rows")
}
