//! Matrices side by side, each brought to a set length as it is read.

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::element::{Element, round_to_halves};
use super::matrix::{Matrix, MatrixReader};
use crate::error::Result;
use crate::math::dense::{flat_mut, rows_mut};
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
    /// Whether the values are then rounded to half precision, so that a file of them compresses.
    #[serde(default)]
    pub is_rounded: bool,
}

impl Part {
    /// A matrix as it is.
    pub fn raw(matrix: &Matrix) -> Self {
        Self { matrix: matrix.clone(), width: matrix.width, length: None, is_rounded: false }
    }

    /// A matrix with rows of unit length.
    pub fn unit(matrix: &Matrix) -> Self {
        Self { length: Some(1.0), ..Self::raw(matrix) }
    }

    /// A matrix as users get it: rows of unit length, no more precise than they were stored.
    pub fn public(matrix: &Matrix) -> Self {
        Self { is_rounded: matrix.element() == Element::F16, ..Self::unit(matrix) }
    }

    /// The time that reading a row takes, on one core.
    pub fn row_seconds(&self) -> f64 {
        self.matrix.width as f64 * 7e-10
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

    /// Whether every value is rounded to half precision.
    pub fn is_rounded(&self) -> bool {
        self.0.iter().all(|part| part.is_rounded)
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
        let mut joined = Array2::zeros((nodes.len(), self.width()));
        let mut left = 0;
        for (part, reader) in self.parts.0.iter().zip(&self.readers) {
            let mut columns = joined.slice_mut(s![.., left..left + part.width]);
            reader.select_into(nodes, columns.view_mut())?;
            if let Some(length) = part.length {
                rows_mut(columns).for_each(|row| set_length(row, length));
            }
            left += part.width;
        }
        if self.parts.is_rounded() {
            round_to_halves(flat_mut(&mut joined));
        }
        Ok(joined)
    }
}
