//! A linear layer whose weights and inputs are rounded to bytes.
//!
//! Each output's weights are `scale * w`, and each token's inputs are `least + step * x`, for bytes
//! `w` and `x`. The output is then `scale * step * Σ w x + least * total + bias`, where `total` is
//! the sum of its weights. A token has a range of its own, so nothing else in a batch affects it.

use bytemuck::Zeroable;
use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::bert::Weights;
use super::kernel::{self, LANES, PANEL, Quads, ROWS};
use crate::error::Result;
use crate::math::vector::{add_scaled, sigmoid, vectorised};
use crate::storage::file::Writer;

/// [`PANEL`] outputs' scales, totals and biases.
type Terms = [[f32; PANEL]; 3];

/// Rows of inputs as bytes, with room for whole tiles.
#[derive(Default)]
pub struct Quantised {
    words: Vec<u32>,
    /// Each row's least value and step.
    ranges: Vec<(f32, f32)>,
}

impl Quantised {
    fn fill(&mut self, rows: &[f32], width: usize) {
        // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of the mantissa.
        const ROUND: f32 = 12_582_912.0;
        self.words.resize(self.words.len().max((rows.len() + ROWS * width) / 4), 0);
        self.ranges.clear();
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        vectorised!(simd => for (row, bytes) in rows.chunks(width).zip(bytes.chunks_mut(width)) {
            let mut least = f32x16::splat(simd, f32::MAX);
            let mut greatest = f32x16::splat(simd, f32::MIN);
            for values in row.as_chunks::<LANES>().0 {
                let values = f32x16::from_slice(simd, values);
                least = least.min(values);
                greatest = greatest.max(values);
            }
            let least = least.reduce_min();
            let step = ((greatest.reduce_max() - least) / 255.0).max(1e-30);
            let factor = step.recip();
            for (byte, value) in bytes.iter_mut().zip(row) {
                *byte = ((value - least) * factor + ROUND).to_bits() as u8;
            }
            self.ranges.push((least, step));
        })
    }
}

/// What becomes of a layer's outputs.
#[derive(Clone, Copy)]
pub enum Output {
    Replace,
    /// They are added to what is there.
    Residual,
    Gelu,
}

/// The usual approximation by a hyperbolic tangent. Its error is far below a byte's step.
#[inline(always)]
fn gelu(x: f32) -> f32 {
    x * sigmoid(x * (1.595_769 + 0.071_354_82 * x * x))
}

pub struct Linear {
    inputs: usize,
    /// One panel after another.
    weights: Vec<Quads>,
    terms: Vec<Terms>,
}

impl Linear {
    /// The size of one, in memory or on disk.
    pub fn bytes(inputs: usize, outputs: usize) -> usize {
        inputs * outputs + outputs / PANEL * size_of::<Terms>()
    }

    /// Rounds a row of `weights` for each `bias`, and writes what [`Self::read`] reads.
    pub fn write(file: &mut Writer, weights: &[f32], biases: &[f32]) -> Result<()> {
        let inputs = weights.len() / biases.len();
        let mut quads = vec![Quads::zeroed(); weights.len() / size_of::<Quads>()];
        let mut terms = vec![Terms::zeroed(); biases.len() / PANEL];
        for (output, (row, &bias)) in weights.chunks(inputs).zip(biases).enumerate() {
            let panel = output / PANEL;
            let lane = output % PANEL;
            let sizes = row.as_chunks().0.iter().flat_map(|&[a, b]| [a, b, a + b].map(f32::abs));
            let scale = sizes.fold(1e-30, f32::max) / 127.0;
            let mut total = 0;
            for (input, weight) in row.iter().enumerate() {
                let byte = (weight / scale + 0.5f32.copysign(*weight)) as i8;
                quads[(panel * inputs + input) / 4].0[lane][input % 4] = byte;
                total += i32::from(byte);
            }
            for (terms, term) in terms[panel].iter_mut().zip([scale, scale * total as f32, bias]) {
                terms[lane] = term;
            }
        }
        file.put(&quads)?;
        file.put(&terms)
    }

    pub fn read(file: &mut Weights, inputs: usize, outputs: usize) -> Result<Self> {
        let weights = file.take(inputs * outputs / size_of::<Quads>())?;
        Ok(Self { inputs, weights, terms: file.take(outputs / PANEL)? })
    }

    /// Turns `rows` into as many rows at the start of `target`.
    pub fn apply(&self, rows: &[f32], bytes: &mut Quantised, output: Output, target: &mut [f32]) {
        bytes.fill(rows, self.inputs);
        let steps = self.inputs / 4;
        let outputs = self.terms.len() * PANEL;
        let mut sums = [[0; PANEL]; ROWS];
        for (index, (panel, terms)) in self.weights.chunks(steps).zip(&self.terms).enumerate() {
            for (tile, ranges) in bytes.ranges.chunks(ROWS).enumerate() {
                // Each of the first four tiles fetches a quarter of the next panel.
                let ahead = panel.as_ptr().wrapping_add(steps + tile.min(3) * steps / 4);
                kernel::multiply(&bytes.words[tile * ROWS * steps..], panel, ahead, &mut sums);
                let target = &mut target[tile * ROWS * outputs + index * PANEL..];
                vectorised!(_ => for (row, (sums, &range)) in sums.iter().zip(ranges).enumerate() {
                    let target = target[row * outputs..].first_chunk_mut().expect("rows are whole");
                    finish(sums, range, terms, output, target);
                })
            }
        }
    }
}

#[inline(always)]
fn finish(
    sums: &[i32; PANEL],
    (least, step): (f32, f32),
    [scales, totals, biases]: &Terms,
    output: Output,
    target: &mut [f32; PANEL],
) {
    let mut values = [0.0; PANEL];
    for at in 0..PANEL {
        values[at] = sums[at] as f32 * step * scales[at] + (least * totals[at] + biases[at]);
    }
    match output {
        Output::Replace => {}
        Output::Residual => add_scaled(&mut values, 1.0, target),
        Output::Gelu => {
            for value in &mut values {
                *value = gelu(*value);
            }
        }
    }
    *target = values;
}
