//! The rows of one step of the autoencoder, and the columns on which their loss is taken.

use crate::math::random::Random;
use crate::math::sparse::SparseRows;

/// The most rows in a step.
pub const STEP_ROWS: usize = 128;
/// The most columns that a step scores although all its rows are zero there.
pub const SAMPLED_COLUMNS: usize = 512;

/// A few rows, by row and by column.
pub struct Minibatch {
    pub rows: SparseRows,
    /// The scored columns, ascending: those that have a value, and a sample of the rest.
    pub scored: Vec<u32>,
    /// A row for each scored column.
    pub by_column: SparseRows,
    /// How many columns of zeros each sampled one stands for.
    pub zero_weight: f32,
}

impl Minibatch {
    /// Prepares rows of `columns` columns. Every n-th column of zeros is scored, from a random
    /// start and with weight n, so the expected loss is that over all columns.
    pub fn new(rows: SparseRows, columns: usize, random: &mut Random) -> Self {
        let mut by_column = rows.transpose(0..rows.rows(), columns);
        let is_zero = |column: &usize| by_column.row(*column).0.is_empty();
        let stride = (0..columns).filter(is_zero).count().div_ceil(SAMPLED_COLUMNS).max(1);
        let mut zeros = random.below(stride);
        let is_scored = |column: &usize| {
            zeros += usize::from(is_zero(column));
            !is_zero(column) || zeros.is_multiple_of(stride)
        };
        let scored: Vec<_> = (0..columns).filter(is_scored).map(|column| column as u32).collect();
        by_column.ends = scored.iter().map(|&column| by_column.ends[column as usize]).collect();
        Self { rows, scored, by_column, zero_weight: stride as f32 }
    }
}

/// The factor that brings a row's largest value to one, where the sigmoid's range ends.
pub fn peak_scale(values: &[f32]) -> f32 {
    values.iter().copied().fold(1e-20, f32::max).recip()
}
