//! Products of rows in sparse form, done as dense ones when every cell is there.

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use crate::math::dense::{self, View, ViewMut, flat, rows_mut};
use crate::math::sparse::SparseRows;
use crate::math::vector::add_rows;
use crate::store::matrix::shaped;

/// The rows that one thread takes at a time.
const BAND: usize = 32;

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
pub fn add_gram(gram: ViewMut, rows: &SparseRows) {
    if let Some(full) = as_dense(rows, gram.nrows()) {
        return dense::add_gram(gram, full);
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
