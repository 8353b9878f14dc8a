//! Matrices side by side, each brought to a set length as it is read.

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::matrix::{Matrix, MatrixReader};
use crate::error::Result;
use crate::math::dense::{View, rows_mut};
use crate::math::vector::set_length;

/// The first columns of a matrix.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// The matrix.
    pub matrix: Matrix,
    /// How many of its columns count.
    pub width: usize,
    /// The length that each row is given, if any.
    pub length: Option<f32>,
}

impl Part {
    /// A matrix as it is.
    pub fn raw(matrix: &Matrix) -> Self {
        Self { matrix: matrix.clone(), width: matrix.width, length: None }
    }

    /// A matrix with rows of unit length.
    pub fn unit(matrix: &Matrix) -> Self {
        Self { length: Some(1.0), ..Self::raw(matrix) }
    }

    /// The time that reading a row takes, on one core.
    pub fn row_seconds(&self) -> f64 {
        self.matrix.width as f64 * 1.5e-9
    }
}

/// Parts side by side.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parts(pub Vec<Part>);

impl Parts {
    /// The number of columns.
    pub fn width(&self) -> usize {
        self.0.iter().map(|part| part.width).sum()
    }

    /// The time that reading a row takes, on one core.
    pub fn row_seconds(&self) -> f64 {
        self.0.iter().map(Part::row_seconds).sum()
    }

    /// Joins rows that stand for those of each part's matrix.
    pub fn join<'a>(&self, count: usize, rows: impl IntoIterator<Item = View<'a>>) -> Array2<f32> {
        let (mut joined, mut left) = (Array2::zeros((count, self.width())), 0);
        for (part, rows) in self.0.iter().zip(rows) {
            let mut columns = joined.slice_mut(s![.., left..left + part.width]);
            columns.assign(&rows.slice(s![.., ..part.width]));
            if let Some(length) = part.length {
                rows_mut(columns).for_each(|row| set_length(row, length));
            }
            left += part.width;
        }
        joined
    }

    /// Opens them for reading from any thread.
    pub fn open(&self) -> Result<PartsReader> {
        let readers = self.0.iter().map(|part| part.matrix.open()).collect::<Result<_>>()?;
        Ok(PartsReader { parts: self.clone(), readers })
    }
}

/// Open [`Parts`].
pub struct PartsReader {
    parts: Parts,
    readers: Vec<MatrixReader>,
}

impl PartsReader {
    /// The number of columns.
    pub fn width(&self) -> usize {
        self.parts.width()
    }

    /// The rows of a few `nodes`; quickest if they ascend.
    pub fn select(&self, nodes: &[u32]) -> Result<Array2<f32>> {
        let rows = self.readers.iter().map(|reader| reader.select(nodes));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        Ok(self.parts.join(nodes.len(), rows.iter().map(|rows| rows.view())))
    }
}
