//! Products of rows in sparse form, done as dense ones when every cell is there.

use std::ops::Range;

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use crate::data::matrix::shaped;
use crate::math::dense::{self, View, ViewMut, flat, rows_mut};
use crate::math::sparse::SparseRows;
use crate::math::vector::add_rows;
use crate::parallel::pieces;

/// The rows that one thread takes at a time.
const BAND: usize = 32;
/// With one cell in so many filled, whole vectors of columns are quicker than single cells.
const CROWDED: usize = 24;
/// The columns and rows of a panel, which fits in a core's cache.
const PANEL_COLUMNS: usize = 128;
const PANEL_ROWS: usize = 1024;

/// Removes the rows that have no cell.
pub fn drop_empty_rows(rows: &mut SparseRows) {
    let mut start = 0;
    rows.ends.retain(|&end| std::mem::replace(&mut start, end) < end);
}

/// `rows` as a dense matrix, if each has all `columns`.
fn as_dense(rows: &SparseRows, columns: usize) -> Option<View<'_>> {
    (columns > 0 && rows.values.len() == rows.rows() * columns)
        .then(|| shaped(&rows.values, columns))
}

/// Calls `fill` with each row of `matrix` and its index, on all threads.
fn par_each_row(matrix: ViewMut, fill: impl Fn(usize, &mut [f32]) + Sync) {
    let bands: Vec<_> = matrix.into_axis_chunks_iter_mut(Axis(0), BAND).collect();
    bands.into_par_iter().enumerate().for_each(|(band, rows)| {
        rows_mut(rows).enumerate().for_each(|(at, row)| fill(band * BAND + at, row));
    });
}

/// `sum += rows * table`, on this thread.
pub fn add_product(sum: ViewMut, rows: &SparseRows, table: &Array2<f32>) {
    if let Some(full) = as_dense(rows, table.nrows()) {
        return dense::add_product(sum, 1.0, full, table.view());
    }
    for (index, sum) in rows_mut(sum).enumerate() {
        let (columns, values) = rows.row(index);
        add_rows(sum, flat(table), columns, values);
    }
}

/// `sum += rows * table` for as many rows from `first` as `sum` has, on all threads.
pub fn par_add_product(sum: ViewMut, rows: &SparseRows, first: usize, table: &Array2<f32>) {
    if let Some(full) = as_dense(rows, table.nrows()) {
        let full = full.slice_axis(Axis(0), (first..first + sum.nrows()).into());
        return dense::par_add_product(sum, 1.0, full, table.view());
    }
    par_each_row(sum, |index, sum| {
        let (columns, values) = rows.row(first + index);
        add_rows(sum, flat(table), columns, values);
    });
}

/// `sum += part' * table`, where `part` is as many rows from `first` as `table` has.
pub fn add_transposed_product(sum: ViewMut, rows: &SparseRows, first: usize, table: &Array2<f32>) {
    let range = first..first + table.nrows();
    if let Some(full) = as_dense(rows, sum.nrows()) {
        let part = full.slice_axis(Axis(0), range.into());
        return dense::par_add_product(sum, 1.0, part.t(), table.view());
    }
    let transposed = rows.transpose(range, sum.nrows());
    par_add_product(sum, &transposed, 0, table);
}

/// Adds `rows' * rows` to the lower triangle of `gram`; what lies above it is unspecified.
pub fn add_gram(mut gram: ViewMut, rows: &SparseRows) {
    if let Some(full) = as_dense(rows, gram.nrows()) {
        return dense::add_gram(gram, full);
    }
    if CROWDED * rows.values.len() > rows.rows() * gram.nrows() {
        let parts = pieces(0..rows.rows(), PANEL_ROWS);
        return parts.for_each(|part| add_gram_in_panels(gram.view_mut(), rows, part));
    }
    let transposed = rows.transpose(0..rows.rows(), gram.nrows());
    par_each_row(gram, |column, sums| {
        let (holders, weights) = transposed.row(column);
        // A column past the diagonal is out of bounds, which ends the row with no further test.
        let sums = &mut sums[..=column];
        for (&holder, &weight) in holders.iter().zip(weights) {
            let (columns, values) = rows.row(holder as usize);
            for (&other, &value) in columns.iter().zip(values) {
                let Some(sum) = sums.get_mut(other as usize) else { break };
                *sum += weight * value;
            }
        }
    });
}

/// [`add_gram`] of a `part` of the rows, whose zeros are filled in a panel at a time.
fn add_gram_in_panels(mut gram: ViewMut, rows: &SparseRows, part: Range<usize>) {
    let transposed = rows.transpose(part.clone(), gram.nrows());
    for columns in pieces(0..gram.nrows(), PANEL_COLUMNS) {
        let mut panel = vec![0.0; part.len() * columns.len()];
        for (at, column) in columns.clone().enumerate() {
            let (holders, values) = transposed.row(column);
            for (&holder, &value) in holders.iter().zip(values) {
                panel[holder as usize * columns.len() + at] = value;
            }
        }
        par_each_row(gram.slice_mut(s![columns.start.., columns.clone()]), |below, sums| {
            let (holders, weights) = transposed.row(columns.start + below);
            add_rows(sums, &panel, holders, weights);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::content::tests::sparse;
    use crate::math::random::Random;

    #[test]
    fn the_gram_matrix_is_ndarrays_however_full_the_rows_are() {
        let mut random = Random::new(&[4]);
        for share in [0.01, 0.2, 1.0] {
            let cell = || f32::from(random.unit() < share) * (1 + random.below(3)) as f32;
            let (rows, mut gram) =
                (Array2::from_shape_simple_fn((1100, 150), cell), Array2::zeros((150, 150)));
            add_gram(gram.view_mut(), &sparse(&rows));
            let expected = rows.t().dot(&rows);
            assert!(gram.indexed_iter().all(|((i, j), &sum)| j > i || sum == expected[[i, j]]));
        }
    }
}
