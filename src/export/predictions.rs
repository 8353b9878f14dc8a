//! From probabilities to named labels.

use ndarray::Array2;

use crate::learn::metrics::decide;
use crate::math::dense::row;
use crate::store::matrix::Matrix;

/// A classifier's verdict on every node.
#[derive(Clone, Debug)]
pub struct Predictions {
    /// A row for each node and a column for each class.
    pub probabilities: Matrix,
    /// The name of each class.
    pub names: Vec<String>,
    /// The probability from which a class is predicted besides the likeliest.
    pub threshold: Option<f32>,
}

impl Predictions {
    /// For each row of probabilities, the predicted labels with theirs.
    pub fn decide(&self, rows: &Array2<f32>) -> Vec<Vec<(&str, f32)>> {
        let mut chosen = Vec::new();
        let decide_row = |at| {
            let row = row(rows, at);
            decide(row, self.threshold, &mut chosen);
            chosen
                .iter()
                .map(|&class| (&*self.names[class as usize], row[class as usize]))
                .collect()
        };
        (0..rows.nrows()).map(decide_row).collect()
    }
}
