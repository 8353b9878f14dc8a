//! Dense linear algebra on `ndarray` views, done by faer.
//!
//! Each faer call runs on one thread, and work is cut into tiles by shape alone, so results do
//! not depend on the number of threads.
#![allow(unsafe_code)]

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor;
use faer::linalg::{matmul::matmul, triangular_solve};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use crate::error::{Error, Result};

/// A borrowed matrix.
pub type View<'a> = ArrayView2<'a, f32>;
/// A matrix borrowed for writing.
pub type ViewMut<'a> = ArrayViewMut2<'a, f32>;

/// Tiles this large run near the peak, and keep faer's packing buffer inside a thread's scratch.
const TILE: usize = 256;

fn to_faer(view: View<'_>) -> MatRef<'_, f32> {
    let (rows, columns, strides) = (view.nrows(), view.ncols(), view.strides());
    // SAFETY: the pointer, shape and strides are those of a live view with the same lifetime.
    unsafe { MatRef::from_raw_parts(view.as_ptr(), rows, columns, strides[0], strides[1]) }
}

fn to_faer_mut(mut view: ViewMut<'_>) -> MatMut<'_, f32> {
    let (rows, columns) = view.dim();
    let strides = (view.strides()[0], view.strides()[1]);
    // SAFETY: as in `to_faer`; the view is consumed, so the result is the only access.
    unsafe { MatMut::from_raw_parts_mut(view.as_mut_ptr(), rows, columns, strides.0, strides.1) }
}

/// The values of a matrix in standard layout.
pub fn flat(matrix: &Array2<f32>) -> &[f32] {
    matrix.as_slice().expect("matrices are made in standard layout")
}

/// The values of a matrix in standard layout, for writing.
pub fn flat_mut(matrix: &mut Array2<f32>) -> &mut [f32] {
    matrix.as_slice_mut().expect("matrices are made in standard layout")
}

/// One row of a matrix in standard layout.
#[inline]
pub fn row(matrix: &Array2<f32>, index: usize) -> &[f32] {
    &flat(matrix)[index * matrix.ncols()..][..matrix.ncols()]
}

/// The rows of a matrix whose rows are contiguous, for writing.
pub fn rows_mut(matrix: ViewMut<'_>) -> impl Iterator<Item = &mut [f32]> {
    matrix.into_outer_iter_mut().map(|row| row.into_slice().expect("rows are contiguous"))
}

/// Copies a matrix into some columns of another. Each has contiguous rows.
pub fn copy_into(target: ViewMut, source: View) {
    for (target, source) in rows_mut(target).zip(source.outer_iter()) {
        target.copy_from_slice(source.as_slice().expect("rows are contiguous"));
    }
}

fn tiles(sum: ViewMut<'_>) -> Vec<(usize, usize, ViewMut<'_>)> {
    let even = |len: usize| len.div_ceil(len.div_ceil(TILE).max(1)).next_multiple_of(16).max(1);
    let (height, width) = (even(sum.nrows()), even(sum.ncols()));
    let mut tiles = Vec::new();
    for (down, band) in sum.into_axis_chunks_iter_mut(Axis(0), height).enumerate() {
        for (across, tile) in band.into_axis_chunks_iter_mut(Axis(1), width).enumerate() {
            tiles.push((down * height, across * width, tile));
        }
    }
    tiles
}

fn add_tile((top, first, tile): (usize, usize, ViewMut), scale: f32, left: View, right: View) {
    let left = left.slice_move(s![top..top + tile.nrows(), ..]);
    let right = right.slice_move(s![.., first..first + tile.ncols()]);
    // faer is fastest on column-major results, which is what the transposed product gives it.
    let (left, right) = (to_faer(left).transpose(), to_faer(right).transpose());
    matmul(to_faer_mut(tile).transpose_mut(), Accum::Add, right, left, scale, Par::Seq);
}

/// `sum += scale * left * right`, on this thread.
pub fn add_product(sum: ViewMut, scale: f32, left: View, right: View) {
    tiles(sum).into_iter().for_each(|tile| add_tile(tile, scale, left, right));
}

/// `sum += scale * left * right`, on all threads.
pub fn par_add_product(sum: ViewMut, scale: f32, left: View, right: View) {
    tiles(sum).into_par_iter().for_each(|tile| add_tile(tile, scale, left, right));
}

/// `left * right`, on this thread.
pub fn product(left: View, right: View) -> Array2<f32> {
    let mut result = Array2::zeros((left.nrows(), right.ncols()));
    add_product(result.view_mut(), 1.0, left, right);
    result
}

/// `left * right`, on all threads.
pub fn par_product(left: View, right: View) -> Array2<f32> {
    let mut result = Array2::zeros((left.nrows(), right.ncols()));
    par_add_product(result.view_mut(), 1.0, left, right);
    result
}

/// Adds `rows' * rows` to the lower triangle of `gram`; what lies above it is unspecified.
pub fn add_gram(gram: ViewMut, rows: View) {
    let mut lower = tiles(gram);
    lower.retain(|(top, first, _)| first <= top);
    lower.into_par_iter().with_max_len(1).for_each(|tile| add_tile(tile, 1.0, rows.t(), rows));
}

/// Replaces the lower triangle of a positive definite matrix by its Cholesky factor `L`.
pub fn cholesky(matrix: ViewMut) -> Result<()> {
    let size = matrix.nrows();
    let scratch = factor::cholesky_in_place_scratch::<f32>(size, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut scratch);
    factor::cholesky_in_place(to_faer_mut(matrix), <_>::default(), Par::Seq, stack, <_>::default())
        .map(drop)
        .map_err(|_| Error::failed("a kernel matrix is not positive definite"))
}

/// Replaces each row `x` by `L⁻¹ x`, for the lower triangle `L` of `factor`.
pub fn solve_rows(factor: View, rows: ViewMut) {
    let (factor, columns) = (to_faer(factor), to_faer_mut(rows).transpose_mut());
    triangular_solve::solve_lower_triangular_in_place(factor, columns, Par::Seq);
}

/// Replaces each row `x` by `L'⁻¹ x`, for the lower triangle `L` of `factor`.
pub fn solve_rows_transposed(factor: View, rows: ViewMut) {
    let (factor, columns) = (to_faer(factor).transpose(), to_faer_mut(rows).transpose_mut());
    triangular_solve::solve_upper_triangular_in_place(factor, columns, Par::Seq);
}

/// The `count` largest eigenvalues of a symmetric matrix, read from its lower triangle, and
/// their eigenvectors as columns.
pub fn top_eigenvectors(matrix: View, count: usize) -> Result<(Vec<f32>, Array2<f32>)> {
    let size = matrix.nrows();
    let lower = Mat::from_fn(size, size, |i, j| matrix[[i.max(j), i.min(j)]]);
    let eigen = lower
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| Error::failed("an eigenvalue decomposition did not converge"))?;
    let values = (0..count).map(|rank| eigen.S()[size - 1 - rank]).collect();
    Ok((values, Array2::from_shape_fn((size, count), |(i, rank)| eigen.U()[(i, size - 1 - rank)])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    fn random(rows: usize, columns: usize) -> Array2<f32> {
        let mut random = Random::new(&[rows as u64]);
        Array2::from_shape_simple_fn((rows, columns), || random.within(1.0))
    }

    fn close(left: &Array2<f32>, right: &Array2<f32>) -> bool {
        (left - right).iter().all(|difference| difference.abs() < 2e-3)
    }

    #[test]
    fn tiled_products_match_ndarray() {
        let (left, right) = (random(300, 70), random(530, 70));
        assert!(close(&par_product(left.view(), right.t()), &left.dot(&right.t())));
    }

    #[test]
    fn the_two_solves_invert_a_gram_matrix() {
        let rows = random(900, 300);
        let mut factor = Array2::zeros((300, 300));
        add_gram(factor.view_mut(), rows.view());
        cholesky(factor.view_mut()).unwrap();
        let mut solved = rows.t().dot(&rows);
        solve_rows(factor.view(), solved.view_mut());
        solve_rows_transposed(factor.view(), solved.view_mut());
        assert!(close(&solved, &Array2::eye(300)));
    }
}
