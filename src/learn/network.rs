//! Dense layers with rectified units between them, and their gradient.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2};
use serde::{Deserialize, Serialize};

use super::examples::{Examples, Targets};
use super::learner::{Calibrator, Footprint};
use super::tiles::{par_rows, rows_per_tile};
use crate::data::matrix::shaped;
use crate::error::Result;
use crate::math::dense::{View, add_product, flat, flat_mut, product, rows_mut};
use crate::math::packed::Affine;
use crate::math::random::Random;
use crate::math::vector::{add_scaled, dot, dot_inline, vectorised};

/// A matrix product with so few columns would leave most of each vector register empty.
const FEW_OUTPUTS: usize = 4;

/// Where one layer lies among the parameters: a row of weights for each output, then the biases.
struct Layer {
    inputs: usize,
    weights: Range<usize>,
    biases: Range<usize>,
}

fn layers(widths: &[usize]) -> Vec<Layer> {
    let mut end = 0;
    let layer = |pair: &[usize]| {
        let weights = end..end + pair[0] * pair[1];
        end = weights.end + pair[1];
        Layer { inputs: pair[0], biases: weights.end..end, weights }
    };
    widths.windows(2).map(layer).collect()
}

/// Sets a random share of each layer's inputs to zero, and scales the rest up to match.
pub struct Dropout {
    /// The share of the first layer's inputs.
    pub input: f32,
    /// The share of the later layers' inputs.
    pub hidden: f32,
    /// Draws them.
    pub random: Random,
}

impl Dropout {
    fn apply(&mut self, share: f32, values: &mut [f32]) {
        let words = Vec::from_iter((0..values.len().div_ceil(8)).map(|_| self.random.bits()));
        let draws: &[u8] = bytemuck::cast_slice(&words);
        let least = (share * 256.0) as u8;
        let scale = (1.0 - share).recip();
        vectorised!(_ => for (value, &draw) in values.iter_mut().zip(draws) {
            *value *= if draw < least { 0.0 } else { scale };
        })
    }
}

/// A stack of dense layers. With one layer it is a linear model.
#[derive(Clone, Serialize, Deserialize)]
pub struct Network {
    widths: Vec<usize>,
    /// Its weights and biases.
    pub parameters: Vec<f32>,
}

/// A [`Network`] that is only applied.
pub struct PackedNetwork(Vec<Affine>);

impl PackedNetwork {
    /// The scores of `rows`, on this thread. Their columns from `first_sparse` on are mostly zero.
    pub fn scores(&self, rows: &Array2<f32>, first_sparse: usize) -> Array2<f32> {
        self.0[1..].iter().fold(self.0[0].apply(flat(rows), first_sparse), |mut hidden, layer| {
            flat_mut(&mut hidden).iter_mut().for_each(|value| *value = value.max(0.0));
            layer.apply(flat(&hidden), hidden.ncols())
        })
    }
}

impl Network {
    /// The number of parameters between layers of these widths, the input's first.
    pub fn count(widths: &[usize]) -> usize {
        layers(widths).last().map_or(0, |layer| layer.biases.end)
    }

    /// The size and cost of a calibrated network of these widths.
    pub fn footprint(widths: &[usize]) -> Footprint {
        let count = Self::count(widths);
        Footprint { bytes: 4 * (count + widths[widths.len() - 1]) + 256, flops: 2 * count }
    }

    /// A network whose weights are zero, and whose scores are `prior`.
    pub fn constant(widths: Vec<usize>, prior: &[f32]) -> Self {
        let mut parameters = vec![0.0; Self::count(&widths) - prior.len()];
        parameters.extend(prior);
        Self { widths, parameters }
    }

    /// Draws the weights as Glorot and Bengio do.
    pub fn randomise(&mut self, random: &mut Random) {
        for layer in layers(&self.widths) {
            let limit = (6.0 / (layer.inputs + layer.biases.len()) as f32).sqrt();
            self.parameters[layer.weights].fill_with(|| random.within(limit));
        }
    }

    /// Makes its scores constant again, so that training starts from them.
    pub fn clear_last_layer(&mut self) {
        let last = layers(&self.widths).pop().expect("a network has a layer");
        self.parameters[last.weights].fill(0.0);
    }

    fn weights(&self, layer: &Layer) -> View<'_> {
        shaped(&self.parameters[layer.weights.clone()], layer.inputs)
    }

    /// One layer's outputs, before they are rectified.
    fn sums(&self, layer: &Layer, input: View) -> Array2<f32> {
        let (biases, weights) = (&self.parameters[layer.biases.clone()], self.weights(layer));
        let mut sums = Array2::zeros((input.nrows(), biases.len()));
        rows_mut(sums.view_mut()).for_each(|sums| sums.copy_from_slice(biases));
        match input.as_slice().zip(weights.as_slice()).filter(|_| biases.len() <= FEW_OUTPUTS) {
            Some((input, weights)) => vectorised!(_ => {
                let rows = input.chunks_exact(layer.inputs);
                for (sums, row) in flat_mut(&mut sums).chunks_exact_mut(biases.len()).zip(rows) {
                    for (sum, weights) in sums.iter_mut().zip(weights.chunks_exact(layer.inputs)) {
                        *sum += dot_inline(row, weights);
                    }
                }
            }),
            None => add_product(sums.view_mut(), 1.0, input, weights.t()),
        }
        sums
    }

    /// The outputs of every layer.
    fn forward(&self, rows: View, mut dropout: Option<&mut Dropout>) -> Vec<Array2<f32>> {
        let mut outputs: Vec<Array2<f32>> = Vec::new();
        for layer in layers(&self.widths) {
            let input = outputs.last().map_or(rows.reborrow(), |rows| rows.view());
            let mut output = self.sums(&layer, input);
            if layer.biases.end < self.parameters.len() {
                flat_mut(&mut output).iter_mut().for_each(|value| *value = value.max(0.0));
                if let Some(dropout) = &mut dropout {
                    dropout.apply(dropout.hidden, flat_mut(&mut output));
                }
            }
            outputs.push(output);
        }
        outputs
    }

    /// The scores of `rows`, on this thread.
    pub fn scores(&self, rows: View) -> Array2<f32> {
        self.forward(rows, None).pop().expect("a network has a layer")
    }

    /// Lays it out for scoring many tiles.
    pub fn packed(&self) -> PackedNetwork {
        let pack = |layer: &Layer| {
            Affine::new(self.weights(layer), &self.parameters[layer.biases.clone()])
        };
        PackedNetwork(layers(&self.widths).iter().map(pack).collect())
    }

    /// Calibrates it on the examples in `range`.
    pub fn calibrator(&self, examples: Examples, range: Range<usize>) -> Result<Calibrator> {
        let size = examples.size();
        let tile = rows_per_tile(size.width.max(size.classes));
        let scores = par_rows(range.clone(), size.classes, tile, |range| {
            Ok(self.scores(examples.rows.read(range)?.view()))
        })?;
        Calibrator::fit(scores, &examples.targets.pick(range), 1.0)
    }

    /// Returns the total log loss of `rows`, whose `targets` are at `indices`, and adds its
    /// gradient to `gradient`.
    pub fn add_gradient(
        &self,
        rows: View,
        targets: &Targets,
        indices: impl IntoIterator<Item = usize>,
        gradient: &mut [f32],
    ) -> f64 {
        self.backpropagate(rows, None, |scores| targets.loss(scores, indices), gradient)
    }

    /// [`Self::add_gradient`] with some inputs and hidden units dropped.
    pub fn add_gradient_with_dropout(
        &self,
        mut rows: Array2<f32>,
        targets: &Targets,
        indices: impl IntoIterator<Item = usize>,
        dropout: &mut Dropout,
        gradient: &mut [f32],
    ) -> f64 {
        dropout.apply(dropout.input, flat_mut(&mut rows));
        self.backpropagate(
            rows.view(),
            Some(dropout),
            |scores| targets.loss(scores, indices),
            gradient,
        )
    }

    /// Returns the `loss` of `rows`, which replaces their scores by its derivatives, and adds its
    /// gradient to `gradient`.
    pub fn backpropagate(
        &self,
        rows: View,
        dropout: Option<&mut Dropout>,
        loss: impl FnOnce(&mut Array2<f32>) -> f64,
        gradient: &mut [f32],
    ) -> f64 {
        let scale = dropout.as_ref().map_or(1.0, |dropout| (1.0 - dropout.hidden).recip());
        let mut outputs = self.forward(rows, dropout);
        let mut errors = outputs.pop().expect("a network has a layer");
        let loss = loss(&mut errors);
        for layer in layers(&self.widths).into_iter().rev() {
            let (input, shape) = (outputs.pop(), (errors.ncols(), layer.inputs));
            let gradients = ArrayViewMut2::from_shape(shape, &mut gradient[layer.weights.clone()]);
            let seen = input.as_ref().map_or(rows.reborrow(), |rows| rows.view());
            add_product(gradients.expect("a layer's shape"), 1.0, errors.t(), seen);
            for errors in flat(&errors).chunks(shape.0) {
                add_scaled(&mut gradient[layer.biases.clone()], 1.0, errors);
            }
            let Some(input) = input else { break };
            errors = product(errors.view(), self.weights(&layer));
            for (error, &value) in flat_mut(&mut errors).iter_mut().zip(flat(&input)) {
                *error = if value > 0.0 { scale * *error } else { 0.0 };
            }
        }
        loss
    }

    /// Returns `ridge / 2` times the squared weights, and adds its gradient. Biases go free.
    pub fn add_penalty(&self, ridge: f32, gradient: &mut [f32]) -> f64 {
        let penalise = |layer: Layer| {
            let weights = &self.parameters[layer.weights.clone()];
            add_scaled(&mut gradient[layer.weights], ridge, weights);
            f64::from(ridge / 2.0 * dot(weights, weights))
        };
        layers(&self.widths).into_iter().map(penalise).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::link::Link;
    use crate::learn::testing::{assert_gradient, blobs};

    #[test]
    fn gradients_match_numeric_ones() {
        let (rows, targets) = blobs(12, 5, 3, 1.0);
        for link in [Link::Softmax, Link::Sigmoid] {
            let targets = Targets { link, ..targets.clone() };
            let mut network = Network::constant(vec![5, 6, 4, 3], &[0.1, 0.2, 0.3]);
            network.parameters.fill(0.1);
            network.randomise(&mut Random::new(&[2]));
            assert_gradient(&network.parameters, |point| {
                let moved = Network { parameters: point.into(), ..network.clone() };
                let mut gradient = vec![0.0; point.len()];
                let dropout = &mut Dropout { input: 0.25, hidden: 0.25, random: Random::new(&[3]) };
                (
                    moved.add_gradient_with_dropout(
                        rows.clone(),
                        &targets,
                        0..12,
                        dropout,
                        &mut gradient,
                    ),
                    gradient,
                )
            });
            assert_gradient(&network.parameters, |point| {
                let moved = Network { parameters: point.into(), ..network.clone() };
                let mut gradients = vec![0.0; point.len()];
                let loss = moved.add_gradient(rows.view(), &targets, 0..12, &mut gradients);
                (loss + moved.add_penalty(0.3, &mut gradients), gradients)
            });
        }
    }
}
