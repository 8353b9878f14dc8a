//! The loss and gradient of the tied autoencoder.
//!
//! For rows `X` and the one matrix `B`, the codes are `H = relu(X B)`, the output is
//! `Y = f(H B')`, and the loss is `|Y - T|²`. With `D = (Y - T) ∘ f'`, half of its gradient is
//! `D' H` through the decoder plus `X' ((D B) ∘ [H > 0])` through the encoder.

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::minibatch::{Minibatch, STEP_ROWS, peak_scale};
use super::products;
use crate::math::dense::{ViewMut, add_product, product, row, rows_mut};
use crate::math::vector::{dot_inline, sigmoid, vectorised};

/// The columns are shared out to this many lanes at most, whatever the number of threads.
pub const LANES: usize = 8;
/// The columns that a lane decodes at once.
pub const TILE: usize = 128;

/// How the decoder's sums become its output.
pub enum Output {
    /// `f(z) = z`, and the targets are the input.
    Linear,
    /// `f(z) = sigmoid(z + offset)` with a fixed offset for each column, and the targets are the
    /// input with each row's largest value brought to one.
    Sigmoid(Vec<f32>),
}

/// One step, between the encoder and the decoder.
struct Decoder<'a> {
    weights: &'a Array2<f32>,
    output: &'a Output,
    batch: &'a Minibatch,
    codes: Array2<f32>,
    target_scales: Vec<f32>,
}

impl Decoder<'_> {
    /// Replaces the sums of the scored column at `position` by `D`, and returns its loss.
    #[inline(always)]
    fn compare(&self, position: usize, sums: &mut [f32]) -> f32 {
        let (holders, values) = self.batch.by_column.row(position);
        let weight = if holders.is_empty() { self.batch.zero_weight } else { 1.0 };
        let errors = &mut [0.0; STEP_ROWS][..sums.len()];
        for (&holder, value) in holders.iter().zip(values) {
            errors[holder as usize] = -value * self.target_scales[holder as usize];
        }
        let pairs = sums.iter_mut().zip(errors.iter_mut());
        if let Output::Sigmoid(offsets) = self.output {
            let offset = offsets[self.batch.scored[position] as usize];
            for (sum, error) in pairs {
                // Squares of smaller outputs would end as subnormal numbers, which are slow.
                let output = sigmoid((*sum + offset).max(-16.0));
                *error += output;
                *sum = weight * *error * output * (1.0 - output);
            }
        } else {
            for (sum, error) in pairs {
                *error += *sum;
                *sum = weight * *error;
            }
        }
        weight * dot_inline(errors, errors)
    }

    /// Adds `D' H` to the gradient of the scored columns from `first`, and returns their loss and
    /// their share of `D B`.
    fn lane(&self, first: usize, gradient: ViewMut) -> (f32, Array2<f32>) {
        let (mut loss, mut back) = (0.0, Array2::zeros(self.codes.dim()));
        let mut gathered = Array2::zeros((TILE, self.codes.ncols()));
        for (tile, gradient) in gradient.into_axis_chunks_iter_mut(Axis(0), TILE).enumerate() {
            let (first, len) = (first + tile * TILE, gradient.nrows());
            for (copy, &column) in
                rows_mut(gathered.view_mut()).zip(&self.batch.scored[first..][..len])
            {
                copy.copy_from_slice(row(self.weights, column as usize));
            }
            let weights = gathered.slice(s![..len, ..]);
            let mut gradients = product(weights, self.codes.t());
            for (at, sums) in rows_mut(gradients.view_mut()).enumerate() {
                loss += vectorised!(_ => self.compare(first + at, sums));
            }
            add_product(gradient, 1.0, gradients.view(), self.codes.view());
            add_product(back.view_mut(), 1.0, gradients.t(), weights);
        }
        (loss, back)
    }
}

/// Adds half the gradient of the batch's loss to `gradient`, which has a row for each scored
/// column, and returns the loss.
pub fn add_gradient(
    weights: &Array2<f32>,
    output: &Output,
    batch: &Minibatch,
    mut gradient: ViewMut,
) -> f32 {
    let mut codes = Array2::zeros((batch.rows.rows(), weights.ncols()));
    products::par_add_product(codes.view_mut(), &batch.rows, 0, weights);
    codes.mapv_inplace(|code| code.max(0.0));
    let target_scale = |index| match output {
        Output::Linear => 1.0,
        Output::Sigmoid(_) => peak_scale(batch.rows.row(index).1),
    };
    let target_scales = (0..batch.rows.rows()).map(target_scale).collect();
    let decoder = Decoder { weights, output, batch, codes, target_scales };

    let span = batch.scored.len().div_ceil(LANES).next_multiple_of(TILE);
    let lanes: Vec<_> = gradient.axis_chunks_iter_mut(Axis(0), span).enumerate().collect();
    let decode = |(lane, gradient)| decoder.lane(lane * span, gradient);
    let shares: Vec<_> = lanes.into_par_iter().map(decode).collect();
    let add = |(loss, back): (f32, Array2<f32>), share: (f32, _)| (loss + share.0, back + &share.1);
    let (loss, mut back) = shares.into_iter().reduce(add).expect("some column is scored");

    back.zip_mut_with(&decoder.codes, |derivative, &code| {
        *derivative = if code > 0.0 { *derivative } else { 0.0 }
    });
    products::par_add_product(gradient, &batch.by_column, 0, &back);
    loss
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::content::tests::{dense, sparse};
    use crate::math::random::Random;

    /// The loss over every column, straight from the formula.
    fn plain_loss(rows: &Array2<f64>, weights: &Array2<f64>, output: &Output) -> f64 {
        let sums = rows.dot(weights).mapv(|code| code.max(0.0)).dot(&weights.t());
        let error = |((node, column), &sum): ((usize, usize), &f64)| match output {
            Output::Linear => sum - rows[[node, column]],
            Output::Sigmoid(offsets) => {
                let peak = rows.row(node).fold(0.0, |peak: f64, &value| peak.max(value));
                1.0 / (1.0 + (-sum - f64::from(offsets[column])).exp())
                    - rows[[node, column]] / peak
            }
        };
        sums.indexed_iter().map(|cell| error(cell).powi(2)).sum()
    }

    fn problem(columns: usize, share: f64) -> (Array2<f32>, Array2<f32>) {
        let mut random = Random::new(&[3]);
        let mut value =
            || if random.unit() < share { 0.1 + random.unit() as f32 / 4.0 } else { 0.0 };
        let rows = Array2::from_shape_simple_fn((5, columns), &mut value);
        (rows, Array2::from_shape_simple_fn((columns, 6), || random.within(0.4)))
    }

    #[test]
    fn the_gradient_matches_the_numeric_one() {
        let offsets = (0..300).map(|column| column as f32 / -100.0).collect();
        for (output, share) in [(Output::Sigmoid(offsets), 0.1), (Output::Linear, 1.0)] {
            let (rows, weights) = problem(300, share);
            let batch = Minibatch::new(sparse(&rows), 300, &mut Random::new(&[1]));
            let mut gradient = Array2::zeros(weights.dim());
            let loss = add_gradient(&weights, &output, &batch, gradient.view_mut());

            let (rows, weights) = (rows.mapv(f64::from), weights.mapv(f64::from));
            let exact = plain_loss(&rows, &weights, &output);
            assert!((f64::from(loss) / exact - 1.0).abs() < 1e-4);
            for (at, &derivative) in gradient.indexed_iter().step_by(7) {
                let mut moved = weights.clone();
                moved[at] += 1e-7;
                let numeric = (plain_loss(&rows, &moved, &output) - exact) / 2e-7;
                assert!(
                    (f64::from(derivative) - numeric).abs() < 1e-4 * (1.0 + numeric.abs()),
                    "{at:?}"
                );
            }
        }
    }

    #[test]
    fn sampled_columns_give_the_whole_loss_on_average() {
        let (rows, weights) = problem(4000, 0.01);
        let output = Output::Sigmoid(vec![-2.0; 4000]);
        let sampled = |seed| {
            let batch = Minibatch::new(sparse(&rows), 4000, &mut Random::new(&[seed]));
            assert!(batch.scored.len() < 800);
            assert_eq!(dense(&batch.by_column, 5).t(), rows.select(Axis(1), &columns_of(&batch)));
            let mut gradient = Array2::zeros((batch.scored.len(), 6));
            f64::from(add_gradient(&weights, &output, &batch, gradient.view_mut()))
        };
        let exact = plain_loss(&rows.mapv(f64::from), &weights.mapv(f64::from), &output);
        assert!(((0..50).map(sampled).sum::<f64>() / 50.0 / exact - 1.0).abs() < 0.01);
    }

    fn columns_of(batch: &Minibatch) -> Vec<usize> {
        batch.scored.iter().map(|&column| column as usize).collect()
    }
}
