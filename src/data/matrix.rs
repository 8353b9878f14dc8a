//! Dense matrices on disk, a row for each node.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};
use serde::{Deserialize, Serialize};

use super::element::Element;
use crate::error::Result;
use crate::math::dense::{View, ViewMut, rows_mut};
use crate::parallel::pieces;
use crate::storage::file::{FileRef, Reader};

/// Some columns of a [`Matrix`] for some rows, row after row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Block {
    /// The file.
    pub file: FileRef,
    /// The rows that it holds.
    pub rows: Range<usize>,
    /// The columns that it holds.
    pub columns: Range<usize>,
    /// How its values are stored.
    #[serde(default)]
    pub element: Element,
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
    /// A matrix from files of whole rows of `f32`.
    pub fn of_stripes(
        width: usize,
        stripes: impl Iterator<Item = (FileRef, Range<usize>)>,
    ) -> Self {
        let block = |(file, rows)| Block { file, rows, columns: 0..width, element: Element::F32 };
        Self { blocks: stripes.map(block).collect(), width }
    }

    /// The same matrix, if its files hold values of that type.
    pub fn stored_as(mut self, element: Element) -> Self {
        self.blocks.iter_mut().for_each(|block| block.element = element);
        self
    }

    /// How its first rows are stored.
    pub fn element(&self) -> Element {
        self.blocks.first().map(|block| block.element).unwrap_or_default()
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

    /// Copies the part whose corner is at `top` and `left` into `target`, which must be zero and
    /// have contiguous rows.
    pub fn read_into(&self, top: usize, left: usize, target: ViewMut) -> Result<()> {
        let rows = top..top + target.nrows();
        self.copy(rows, |at| top + at, left, target)
    }

    /// Copies row `source(at)` into row `at` of `target`, from column `left`. The sources ascend,
    /// and all of their `span` is read.
    fn copy(
        &self,
        span: Range<usize>,
        source: impl Fn(usize) -> usize,
        left: usize,
        mut target: ViewMut,
    ) -> Result<()> {
        let overlap = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start)..a.end.min(b.end);
        for (block, file) in &self.blocks {
            let columns = overlap(&block.columns, &(left..left + target.ncols()));
            let rows = overlap(&block.rows, &span);
            if columns.is_empty() || rows.is_empty() {
                continue;
            }
            let width = block.columns.len();
            let skip = columns.start - block.columns.start;
            let area = target.slice_mut(s![.., columns.start - left..columns.end - left]);
            let targets = rows_mut(area).enumerate().map(|(at, row)| (source(at), row));
            let mut targets = targets.skip_while(|(row, _)| *row < rows.start).peekable();
            for tile in pieces(rows.clone(), tile_rows(width)) {
                let first = (tile.start - block.rows.start) * width;
                let stored = block.element.read(file, first, tile.len() * width)?;
                while let Some((row, values)) = targets.next_if(|(row, _)| *row < tile.end) {
                    stored.copy((row - tile.start) * width + skip, values);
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

    /// Copies the first columns of the rows of `nodes` into `target`, as [`Self::read_into`] does.
    /// Ascending nodes that lie close together share one read.
    pub fn select_into(&self, nodes: &[u32], mut target: ViewMut) -> Result<()> {
        let mut top = 0;
        for near in nodes.chunk_by(|a, b| a < b && b - a <= 16) {
            let span = near[0] as usize..near[near.len() - 1] as usize + 1;
            let rows = target.slice_mut(s![top..top + near.len(), ..]);
            self.copy(span, |at| near[at] as usize, 0, rows)?;
            top += near.len();
        }
        Ok(())
    }

    /// The rows of `nodes`; quickest if they ascend.
    pub fn select(&self, nodes: &[u32]) -> Result<Array2<f32>> {
        let mut selected = Array2::zeros((nodes.len(), self.width));
        self.select_into(nodes, selected.view_mut())?;
        Ok(selected)
    }
}

/// `values` as rows of `width`.
pub fn shaped(values: &[f32], width: usize) -> View<'_> {
    ArrayView2::from_shape((values.len() / width, width), values).expect("whole rows")
}

#[cfg(test)]
mod tests {
    use ndarray::Axis;

    use super::*;
    use crate::engine::testing::TestDriver;
    use crate::math::dense::flat;

    #[test]
    fn blocks_of_either_type_are_read_as_one_matrix() {
        let mut driver = TestDriver::new(0);
        let mut whole = Array2::from_shape_fn((9000, 20), |(i, j)| ((7 * i + j) % 2001) as f32);
        whole.slice_mut(s![8000.., 3..]).fill(0.0);
        let layout = [
            (0..9000, 0..3, Element::F16),
            (0..100, 3..20, Element::F32),
            (100..8000, 3..20, Element::F16),
        ];
        let blocks = layout.map(|(rows, columns, element)| {
            let values = whole.slice(s![rows.clone(), columns.clone()]).to_owned();
            let file = driver.file(|file| element.put(file, flat(&values)));
            Block { file, rows, columns, element }
        });
        let reader = Matrix { blocks: blocks.into(), width: 20 }.open().unwrap();
        assert_eq!(reader.rows(0..9000).unwrap(), whole);

        let mut part = Array2::zeros((200, 5));
        reader.read_into(50, 2, part.view_mut()).unwrap();
        assert_eq!(part, whole.slice(s![50..250, 2..7]));

        let nodes = Vec::from_iter((0..9000).step_by(13).chain([5, 5, 8999, 0]));
        let selected = reader.select(&Vec::from_iter(nodes.iter().map(|&node| node as u32)));
        assert_eq!(selected.unwrap(), whole.select(Axis(0), &nodes));
    }
}
