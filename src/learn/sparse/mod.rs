//! Learners that read sparse rows as they are, and so keep the signal that compression loses.
//!
//! Their scores are log-odds, less those of how common each class is.

pub mod bins;
pub mod linear;
pub mod trees;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use self::linear::Linear;
use self::trees::Forest;
use crate::math::dense::rows_mut;
use crate::math::sparse::SparseRows;

/// The columns and values of one row.
pub type Row<'a> = (&'a [u32], &'a [f32]);

/// A fitted model of sparse rows.
#[derive(Serialize, Deserialize)]
pub enum SparseModel {
    /// Logistic regression.
    Linear(Linear),
    /// Boosted trees.
    Forest(Forest),
}

impl SparseModel {
    /// Adds the scores of one row to `scores`.
    pub fn add_scores(&self, row: Row, scores: &mut [f32]) {
        match self {
            Self::Linear(linear) => linear.add_scores(row, scores),
            Self::Forest(forest) => forest.add_scores(row, scores),
        }
    }

    /// The scores of `rows`, on this thread.
    pub fn scores(&self, rows: &SparseRows, classes: usize) -> Array2<f32> {
        let mut scores = Array2::zeros((rows.rows(), classes));
        for (index, scores) in rows_mut(scores.view_mut()).enumerate() {
            self.add_scores(rows.row(index), scores);
        }
        scores
    }

    /// The model whose scores are the mean of some `models` that one learner made.
    pub fn mean(models: Vec<Self>) -> Self {
        let share = (models.len() as f32).recip();
        let sum = models.into_iter().reduce(|sum, model| match (sum, model) {
            (Self::Linear(sum), Self::Linear(model)) => Self::Linear(sum.plus(&model)),
            (Self::Forest(sum), Self::Forest(model)) => Self::Forest(sum.plus(model)),
            _ => unreachable!("one learner makes one kind of model"),
        });
        let mut mean = sum.expect("there is a model");
        let values = match &mut mean {
            Self::Linear(linear) => &mut linear.weights,
            Self::Forest(forest) => &mut forest.leaves,
        };
        values.iter_mut().for_each(|value| *value *= share);
        mean
    }
}

#[cfg(test)]
mod tests;
