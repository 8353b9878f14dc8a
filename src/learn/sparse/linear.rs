//! Linear models of sparse rows, side by side, at a byte for each weight.

use ndarray::Array2;

use super::Row;
use crate::math::packed::Affine;
use crate::math::vector::add_rows;

/// A row of weights for each column.
pub struct Linear {
    /// The unit of each row's weights.
    pub units: Vec<f32>,
    /// The rows, end to end.
    pub weights: Vec<i8>,
}

impl Linear {
    /// The size of one with so many `columns` and scores.
    pub fn bytes(columns: usize, scores: usize) -> usize {
        columns * (scores + 4)
    }

    /// Rounds some `models`, each with a weight for every column and class.
    pub fn side_by_side(models: &[Vec<f32>], classes: usize) -> Self {
        let columns = models[0].len() / classes;
        let mut weights = Vec::with_capacity(columns * models.len() * classes);
        let round = |column: usize| {
            let row = models.iter().flat_map(|model| &model[column * classes..][..classes]);
            let unit = row.clone().fold(1e-20, |most: f32, weight| most.max(weight.abs())) / 127.0;
            weights.extend(row.map(|weight| (weight / unit + 0.5f32.copysign(*weight)) as i8));
            unit
        };
        Self { units: (0..columns).map(round).collect(), weights }
    }

    /// The same map to so many `scores`, for rows that are mostly filled. It takes four times the
    /// memory, and as much again while it is made.
    pub fn dense(&self, scores: usize) -> Affine {
        let weights = Array2::from_shape_fn((scores, self.units.len()), |(score, column)| {
            self.units[column] * f32::from(self.weights[column * scores + score])
        });
        Affine::new(weights.view(), &vec![0.0; scores])
    }

    /// Adds the scores of one row to `scores`.
    pub fn add_scores(&self, (columns, values): Row, scores: &mut [f32]) {
        let factor = |(&column, value): (&u32, &f32)| value * self.units[column as usize];
        let factors = Vec::from_iter(columns.iter().zip(values).map(factor));
        add_rows(scores, &self.weights, columns, &factors);
    }
}
