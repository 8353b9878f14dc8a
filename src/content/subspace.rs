//! The arithmetic of PCA: sums over streamed rows, and the components that they give.
//!
//! Rows are never centred, which would make sparse ones dense. With `n` rows `X` of mean `m`, the
//! scatter is `S = X'X - n m m'`, so the mean is taken out after a pass.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::linear_map::LinearMap;
use super::products;
use crate::error::Result;
use crate::math::dense::{self, View, par_product, top_eigenvectors};
use crate::math::sparse::SparseRows;
use crate::parallel::pieces;

/// The rows that are projected at once.
pub const PROJECTED_ROWS: usize = 1024;

/// The sums of one pass.
#[derive(Serialize, Deserialize)]
pub struct Moments {
    /// `X'X`, or its product with a basis.
    second: Array2<f32>,
    totals: Vec<f64>,
    rows: usize,
}

impl Moments {
    /// Empty sums, for a basis of `rank` columns; without a basis the rank is `columns`.
    pub fn new(columns: usize, rank: usize) -> Self {
        Self { second: Array2::zeros((columns, rank)), totals: vec![0.0; columns], rows: 0 }
    }

    /// An upper bound on their size, in memory or on disk.
    pub fn bytes(columns: usize, rank: usize) -> usize {
        columns * (4 * rank + 8) + 64
    }

    fn count(&mut self, rows: &SparseRows) {
        self.rows += rows.rows();
        for (&column, &value) in rows.columns.iter().zip(&rows.values) {
            self.totals[column as usize] += f64::from(value);
        }
    }

    /// Adds to `X'X`.
    pub fn add(&mut self, rows: &SparseRows) {
        self.count(rows);
        products::add_gram(self.second.view_mut(), rows);
    }

    /// Adds to `X'X * basis`.
    pub fn add_projected(&mut self, rows: &SparseRows, basis: &Array2<f32>) {
        self.count(rows);
        for part in pieces(0..rows.rows(), PROJECTED_ROWS) {
            let mut projected = Array2::zeros((part.len(), basis.ncols()));
            products::par_add_product(projected.view_mut(), rows, part.start, basis);
            products::add_transposed_product(self.second.view_mut(), rows, part.start, &projected);
        }
    }

    /// The mean as a row, and the scatter times the basis, if there is one.
    fn centred(mut self, basis: Option<&Array2<f32>>) -> (Array2<f32>, Array2<f32>) {
        let rows = self.rows.max(1) as f64;
        let mean = Array1::from_iter(self.totals.iter().map(|total| (total / rows) as f32));
        let mean = mean.insert_axis(Axis(0));
        let projected = basis.map_or(mean.clone(), |basis| par_product(mean.view(), basis.view()));
        dense::par_add_product(self.second.view_mut(), -rows as f32, mean.t(), projected.view());
        (mean, self.second)
    }

    /// The basis of the next pass, which leans further towards the leading components. Only the
    /// `last` one has to be orthonormal to full precision.
    pub fn next_basis(self, basis: Array2<f32>, last: bool) -> Result<Array2<f32>> {
        let (_, mut next) = self.centred(Some(&basis));
        orthonormalise(&mut next)?;
        if last {
            orthonormalise(&mut next)?;
        }
        Ok(next)
    }

    /// The first `width` principal components, or the best that lie in the span of `basis`.
    pub fn components(self, basis: Option<Array2<f32>>, width: usize) -> Result<LinearMap> {
        let (mean, scatter) = self.centred(basis.as_ref());
        let mut weights = match basis {
            None => top_eigenvectors(scatter.view(), width)?.1,
            Some(basis) => {
                let small = par_product(basis.t(), scatter.view());
                drop(scatter);
                par_product(basis.view(), top_eigenvectors(small.view(), width)?.1.view())
            }
        };
        fix_signs(&mut weights);
        let bias = par_product(mean.view(), weights.view()).iter().map(|shift| -shift).collect();
        Ok(LinearMap { weights, bias, rectified: false })
    }
}

/// Makes the largest weight of each component positive, as scikit-learn does.
fn fix_signs(weights: &mut Array2<f32>) {
    let mut largest = Array1::zeros(weights.ncols());
    for row in weights.rows() {
        largest.zip_mut_with(&row, |largest: &mut f32, &weight| {
            *largest = if weight.abs() > largest.abs() { weight } else { *largest }
        });
    }
    *weights *= &largest.mapv(f32::signum);
}

/// The Cholesky factor of `gram`, with its diagonal raised by a share of itself.
fn raised_factor(gram: View, share: f32) -> Result<Array2<f32>> {
    let mut factor = gram.to_owned();
    factor.diag_mut().mapv_inplace(|square| square * (1.0 + share) + 1e-20);
    dense::cholesky(factor.view_mut()).map(|()| factor)
}

/// Cholesky QR, which is all matrix products. Where the data has fewer directions than the basis,
/// the raised diagonal shortens the spare columns in place of dividing by zero.
fn orthonormalise(basis: &mut Array2<f32>) -> Result<()> {
    let mut gram = Array2::zeros((basis.ncols(), basis.ncols()));
    dense::add_gram(gram.view_mut(), basis.view());
    let first = raised_factor(gram.view(), 1e-6);
    let retry = |tried: Result<_>, share| tried.or_else(|_| raised_factor(gram.view(), share));
    let factor = [1e-5, 1e-4, 1e-3, 1e-1].into_iter().fold(first, retry)?;
    let bands: Vec<_> = basis.axis_chunks_iter_mut(Axis(0), 256).collect();
    bands.into_par_iter().for_each(|band| dense::solve_rows(factor.view(), band));
    Ok(())
}
