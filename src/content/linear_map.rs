//! The fitted map from weighted rows to vectors.

use ndarray::{Array2, s};

use super::products::{add_product, drop_empty_rows};
use crate::error::{AtPath, Result};
use crate::math::dense::{flat, flat_mut};
use crate::math::sparse::SparseRows;
use crate::storage::file::{FileRef, Writer};

/// `x * weights + bias`, with negative values cut off if it is `rectified`.
pub struct LinearMap {
    pub weights: Array2<f32>,
    pub bias: Vec<f32>,
    pub rectified: bool,
}

impl LinearMap {
    /// The size of one, in memory or on disk.
    pub fn bytes(columns: usize, width: usize) -> usize {
        4 * (2 + (columns + 1) * width)
    }

    /// Writes its width and kind, its bias and its weights as plain arrays, which takes no copy.
    pub fn write(&self, file: &mut Writer) -> Result<()> {
        file.put(&[self.bias.len() as u32, self.rectified.into()])?;
        file.put(&self.bias)?;
        file.put(flat(&self.weights))
    }

    /// Reads what [`Self::write`] wrote.
    pub fn load(file: &FileRef) -> Result<Self> {
        let reader = file.open()?;
        let [width, rectified] = reader.item::<[u32; 2]>(0)?.map(|word| word as usize);
        let weights = reader.values(2 + width..reader.len::<f32>()?)?;
        let weights = Array2::from_shape_vec((weights.len() / width, width), weights);
        let bias = reader.values(2..2 + width)?;
        Ok(Self { weights: weights.at(&file.path)?, bias, rectified: rectified == 1 })
    }

    /// The vectors of weighted rows, on this thread. An empty row gives zeros.
    pub fn encode(&self, mut rows: SparseRows) -> Array2<f32> {
        let width = self.bias.len();
        let mut vectors = Array2::zeros((rows.rows(), width));
        let filled: Vec<_> = (0..rows.rows()).filter(|&at| !rows.row(at).0.is_empty()).collect();
        // Without the empty rows, dense input is a whole matrix.
        drop_empty_rows(&mut rows);
        for vector in flat_mut(&mut vectors).chunks_exact_mut(width).take(filled.len()) {
            vector.copy_from_slice(&self.bias);
        }
        add_product(vectors.slice_mut(s![..filled.len(), ..]), &rows, &self.weights);
        let values = flat_mut(&mut vectors);
        for (from, to) in filled.into_iter().enumerate().rev().take_while(|(from, to)| from < to) {
            values.copy_within(from * width..(from + 1) * width, to * width);
            values[from * width..][..width].fill(0.0);
        }
        if self.rectified {
            values.iter_mut().for_each(|value| *value = value.max(0.0));
        }
        vectors
    }
}
