//! The Gaussian (RBF) kernel, and models that are sums of it.

use ndarray::{Array1, Array2, ArrayView1, Axis, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::learner::Footprint;
use crate::math::dense::{View, ViewMut, add_product, rows_mut};
use crate::math::vector::{dot_inline, exp, vectorised};
use crate::parallel::pieces;

/// The points that a tile of rows meets at a time.
const POINTS: usize = 256;
/// The rows of a kernel matrix that one thread fills at a time.
pub(super) const BAND: usize = 128;

/// The rate at which the kernel of two typical `rows` is `e^-gamma`.
pub fn rate_for(rows: View, gamma: f32) -> f32 {
    // The floor keeps rounding errors small beside the distances when all rows are alike.
    gamma / (rows.var_axis(Axis(0), 0.0).sum() + 1e-3)
}

/// `k(a, b) = exp(-Σ rate (a - b)² / 2)` against fixed points `b`, with a rate for each column.
#[derive(Serialize, Deserialize)]
pub struct Kernel {
    rates: Vec<f32>,
    /// The points times the rates, so that rows need no scaling.
    points: Array2<f32>,
    half_squares: Vec<f32>,
}

fn half_squares(rows: View, rates: &[f32]) -> Vec<f32> {
    let (rows, mut scaled) = (rows.as_standard_layout(), vec![0.0; rates.len()]);
    let mut squares = Vec::with_capacity(rows.nrows());
    vectorised!(_ => for row in rows.as_slice().expect("standard layout").chunks(rates.len()) {
        for (scaled, (value, rate)) in scaled.iter_mut().zip(row.iter().zip(rates)) {
            *scaled = value * rate;
        }
        squares.push(dot_inline(&scaled, row) / 2.0);
    });
    squares
}

impl Kernel {
    /// The kernel against `points`.
    pub fn new(mut points: Array2<f32>, rates: Vec<f32>) -> Self {
        let half_squares = half_squares(points.view(), &rates);
        points *= &ArrayView1::from(&rates);
        Self { rates, points, half_squares }
    }

    /// The number of points.
    pub fn points(&self) -> usize {
        self.points.nrows()
    }

    /// [`Self::fill`] for the points from `first`, given the rows' half `squares`.
    fn fill_from(&self, first: usize, rows: View, squares: &[f32], mut values: ViewMut) {
        let points = first..first + values.ncols();
        values.fill(0.0);
        add_product(values.view_mut(), 1.0, rows, self.points.slice(s![points.clone(), ..]).t());
        let others = &self.half_squares[points];
        vectorised!(_ => for (values, own) in rows_mut(values).zip(squares) {
            for (value, other) in values.iter_mut().zip(others) {
                // Smaller values would make subnormal products, which are slow.
                *value = exp((*value - own - other).clamp(-25.0, 0.0));
            }
        })
    }

    /// Sets `values` to the kernel of `rows` and as many of the first points as it has columns.
    pub fn fill(&self, rows: View, values: ViewMut) {
        self.fill_from(0, rows, &half_squares(rows, &self.rates), values);
    }

    /// The kernel of `rows` and every point, computed on all threads.
    pub fn matrix(&self, rows: View) -> Array2<f32> {
        let mut matrix = Array2::zeros((rows.nrows(), self.points()));
        let bands = matrix.axis_chunks_iter_mut(Axis(0), BAND);
        let bands: Vec<_> = bands.zip(rows.axis_chunks_iter(Axis(0), BAND)).collect();
        bands.into_par_iter().for_each(|(values, rows)| self.fill(rows, values));
        matrix
    }

    /// `sums += k(rows, points) * weights`, on this thread, without the whole kernel matrix.
    pub fn add_sums(&self, rows: View, weights: View, mut sums: ViewMut) {
        let squares = half_squares(rows, &self.rates);
        let mut values = Array2::zeros((rows.nrows(), POINTS.min(self.points())));
        for points in pieces(0..self.points(), POINTS) {
            let mut values = values.slice_mut(s![.., ..points.len()]);
            self.fill_from(points.start, rows, &squares, values.view_mut());
            add_product(sums.view_mut(), 1.0, values.view(), weights.slice(s![points, ..]));
        }
    }
}

/// Scores that are a bias plus a weighted sum of a kernel over its points.
#[derive(Serialize, Deserialize)]
pub struct KernelModel {
    /// The kernel.
    pub kernel: Kernel,
    /// A row for each point and a column for each class.
    pub weights: Array2<f32>,
    /// A value for each class.
    pub bias: Array1<f32>,
}

impl KernelModel {
    /// The size and cost of a calibrated model of so many points, columns and classes.
    pub fn footprint(points: usize, width: usize, classes: usize) -> Footprint {
        let bytes = 4 * (points + 2) * (width + classes + 1) + 256;
        Footprint { bytes, flops: 2 * points * (width + classes + 24) }
    }

    /// The scores of `rows`, on this thread.
    pub fn scores(&self, rows: View) -> Array2<f32> {
        let mut scores = Array2::zeros((rows.nrows(), self.bias.len())) + &self.bias;
        self.kernel.add_sums(rows, self.weights.view(), scores.view_mut());
        scores
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::testing::{assert_close, blobs};

    #[test]
    fn tiled_sums_match_the_formula() {
        let (points, rates) = (blobs(300, 3, 2, 1.0).0, vec![0.5, 2.0, 1.0]);
        let rows = points.slice(s![..7, ..]);
        let formula = Array2::from_shape_fn((7, 300), |(a, b)| {
            let square = (&points.row(a) - &points.row(b)).pow2().dot(&ArrayView1::from(&rates));
            (-square / 2.0).exp()
        });
        let (kernel, mut sums) = (Kernel::new(points.clone(), rates), Array2::zeros((7, 3)));
        assert_close(&kernel.matrix(rows), &formula, 1e-4);
        kernel.add_sums(rows, points.view(), sums.view_mut());
        assert_close(&sums, &formula.dot(&points), 1e-2);
    }
}
