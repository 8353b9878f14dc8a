//! A few nodes that stand for all, and which of them are near each other.

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use crate::data::matrix::{Matrix, tile_rows};
use crate::data::parts::{Part, Parts};
use crate::error::Result;
use crate::math::dense::{flat, product, rows_mut};
use crate::math::random::Permutation;
use crate::math::vector::set_length;

/// Further columns would cost time, and hardly change who is near whom.
const MOST_COLUMNS: usize = 256;

/// At most `most` of `0..len`, at random, ascending.
pub fn positions(len: usize, most: usize) -> Vec<usize> {
    let order = Permutation::new(len, &[0]);
    let mut chosen: Vec<_> = (0..len.min(most)).map(|position| order.at(position)).collect();
    chosen.sort_unstable();
    chosen
}

/// The rows of `nodes` in `matrices` side by side, with equal weight and of unit length.
pub fn vectors<'a>(
    matrices: impl Iterator<Item = &'a Matrix>,
    nodes: &[u32],
) -> Result<Array2<f32>> {
    let (mut parts, mut read_width) = (Parts(Vec::new()), 0);
    for matrix in matrices {
        parts.0.push(Part { width: matrix.width.min(MOST_COLUMNS), ..Part::unit(matrix) });
        read_width += matrix.width;
    }
    let (reader, step) = (parts.open()?, tile_rows(read_width));
    let mut rows = Array2::zeros((nodes.len(), parts.width()));
    for (nodes, mut tile) in nodes.chunks(step).zip(rows.axis_chunks_iter_mut(Axis(0), step)) {
        tile.assign(&reader.select(nodes)?);
    }
    rows_mut(rows.view_mut()).for_each(|row| set_length(row, 1.0));
    Ok(rows)
}

/// The positions of the `k` greatest `scores`, the greatest first, leaving out `own`.
fn greatest(scores: &[f32], own: usize, k: usize) -> Vec<usize> {
    let (mut best, mut floor): (Vec<usize>, _) = (Vec::with_capacity(k + 1), f32::MIN);
    for (at, &score) in scores.iter().enumerate() {
        if score > floor && at != own {
            best.insert(best.partition_point(|&other| scores[other] >= score), at);
            best.truncate(k);
            floor = best.get(k - 1).map_or(floor, |&last| scores[last]);
        }
    }
    best
}

/// For each row, the `k` others with the greatest dot product, the nearest first.
pub fn neighbours(rows: &Array2<f32>, k: usize) -> Vec<Vec<usize>> {
    const TILE: usize = 96;
    let count = rows.nrows();
    let tile = |top: usize| {
        let scores = product(rows.slice(s![top..count.min(top + TILE), ..]), rows.t());
        let lists = flat(&scores).chunks_exact(count).zip(top..);
        lists.map(|(scores, own)| greatest(scores, own, k)).collect::<Vec<_>>()
    };
    (0..count).into_par_iter().step_by(TILE).flat_map_iter(tile).collect()
}
