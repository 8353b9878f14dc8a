//! The vectors of a few nodes that stand for all.

use ndarray::{Array2, Axis};

use crate::data::matrix::{Matrix, tile_rows};
use crate::data::parts::{Part, Parts};
use crate::error::Result;
use crate::math::dense::rows_mut;
use crate::math::vector::set_length;

/// Further columns would cost time, and hardly change who is near whom.
const MOST_COLUMNS: usize = 256;

/// The rows of `nodes` in `matrices` side by side, with equal weight and of unit length.
pub fn vectors<'a>(
    matrices: impl Iterator<Item = &'a Matrix>,
    nodes: &[u32],
) -> Result<Array2<f32>> {
    let mut parts = Parts(Vec::new());
    let mut read_width = 0;
    for matrix in matrices {
        parts.0.push(Part { width: matrix.width.min(MOST_COLUMNS), ..Part::unit(matrix) });
        read_width += matrix.width;
    }
    let reader = parts.open()?;
    let step = tile_rows(read_width);
    let mut rows = Array2::zeros((nodes.len(), parts.width()));
    for (nodes, mut tile) in nodes.chunks(step).zip(rows.axis_chunks_iter_mut(Axis(0), step)) {
        tile.assign(&reader.select(nodes)?);
    }
    rows_mut(rows.view_mut()).for_each(|row| set_length(row, 1.0));
    Ok(rows)
}
