//! The columns that trees may split on, each cut into a few bins.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::math::sparse::SparseRows;

pub(super) const BINS: usize = 8;
/// Rarer columns seldom make the best split of a shallow tree.
pub(super) const MOST_COLUMNS: usize = 2048;
/// The values that a column's quantiles are read from.
const QUANTILE_SAMPLE: usize = 1024;

pub(super) struct Column {
    /// Its number in the rows.
    pub id: u32,
    /// Ascending. A value's bin is the number of these that it exceeds.
    pub thresholds: Vec<f32>,
    /// The bin of zero, and so of every row that `cells` lacks.
    pub zero_bin: usize,
    /// A row's number times [`BINS`], plus its bin.
    cells: Vec<u32>,
}

impl Column {
    fn new(id: usize, (rows, values): (&[u32], &[f32])) -> Self {
        let step = values.len().div_ceil(QUANTILE_SAMPLE);
        let mut sorted: Vec<f32> = values.iter().copied().step_by(step).collect();
        sorted.sort_unstable_by(f32::total_cmp);
        let quantiles = (1..BINS - 1).map(|cut| sorted[cut * sorted.len() / (BINS - 1)]);
        let mut thresholds: Vec<f32> = quantiles.chain([0.0]).collect();
        thresholds.sort_unstable_by(f32::total_cmp);
        thresholds.dedup();
        let bin = |value: f32| thresholds.partition_point(|&threshold| threshold < value);
        let zero_bin = bin(0.0);
        let mut cells = Vec::with_capacity(rows.len());
        let binned = rows.iter().zip(values).map(|(&row, &value)| (row, bin(value)));
        let apart = binned.filter(|cell| cell.1 != zero_bin);
        cells.extend(apart.map(|(row, bin)| row * BINS as u32 + bin as u32));
        Self { id: id as u32, thresholds, zero_bin, cells }
    }

    /// The rows outside the bin of zero, each with its bin.
    pub fn cells(&self) -> impl Iterator<Item = (usize, usize)> {
        self.cells.iter().map(|&cell| (cell as usize / BINS, cell as usize % BINS))
    }
}

/// The most frequent columns of some rows, ascending.
pub struct Bins(pub(super) Vec<Column>);

impl Bins {
    /// The memory of binning so many cells of so many columns.
    pub fn bytes(cells: usize, columns: usize) -> usize {
        12 * cells + 12 * columns + 128 * MOST_COLUMNS
    }

    /// Bins `rows`, which have so many `columns`.
    pub fn new(rows: &SparseRows, columns: usize) -> Self {
        let by_column = rows.transpose(0..rows.rows(), columns);
        let frequency = |column: usize| by_column.row(column).0.len();
        let mut ids: Vec<usize> = (0..columns).filter(|&column| frequency(column) > 1).collect();
        ids.sort_unstable_by_key(|&column| (Reverse(frequency(column)), column));
        ids.truncate(MOST_COLUMNS);
        ids.sort_unstable();
        Self(ids.into_par_iter().map(|id| Column::new(id, by_column.row(id))).collect())
    }
}
