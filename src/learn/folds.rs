//! Random folds and samples of rows that stay in their order.

use crate::math::random::Permutation;

/// The number of folds.
pub const FOLDS: usize = 5;

/// Gives each row a random rank, which decides its fold and whether a sample holds it.
#[derive(Clone, Copy)]
pub struct Folds {
    rows: usize,
    ranks: Permutation,
}

impl Folds {
    /// The ranks of so many rows that `seed` names.
    pub fn new(rows: usize, seed: u64) -> Self {
        Self { rows, ranks: Permutation::new(rows, &[seed]) }
    }

    /// The fold of a row. Every sample has folds of equal size.
    pub fn of(&self, row: usize) -> usize {
        self.ranks.at(row) % FOLDS
    }

    /// `count` rows, ascending.
    pub fn sample(&self, count: usize) -> Vec<usize> {
        (0..self.rows).filter(|&row| self.ranks.at(row) < count).collect()
    }
}
