//! Multi-head self-attention within one text.
//!
//! A vector holds one value for each of [`LANES`] queries, so the softmax over the keys needs no
//! sum across lanes, and a title's queries take a single vector.
// Indexed loops of fixed length are what the compiler unrolls into registers.
#![allow(clippy::needless_range_loop)]

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::config::Config;
use super::kernel::{LANES, Lanes};
use crate::math::vector::{exp, prefetch_run, vectorised};

/// The keys, or the columns of a head, whose sums are held at once.
pub const TILE: usize = 8;

/// Room for one head of one text.
pub struct Attention {
    width: usize,
    head_width: usize,
    /// A column of the head after another.
    queries: Vec<Lanes>,
    /// For each tile of keys, a column of the head after another.
    keys: Vec<[f32; TILE]>,
    /// For each tile of the head's columns, a token after another.
    values: Vec<[f32; TILE]>,
    /// A key after another.
    weights: Vec<Lanes>,
}

/// `Σ factors[k][j] * vectors[k]`, for each `j`.
#[inline(always)]
fn weighted_sums<S: Simd>(
    simd: S,
    factors: &[[f32; TILE]],
    vectors: &[Lanes],
) -> [f32x16<S>; TILE] {
    let mut sums = [f32x16::splat(simd, 0.0); TILE];
    // Narrower vectors take two registers for each sum, so half of the sums wait their turn.
    let held = if S::f32s::LEN == LANES { TILE } else { TILE / 2 };
    for part in 0..TILE / held {
        for (factors, vector) in factors.iter().zip(vectors) {
            let vector = f32x16::from_slice(simd, &vector.0);
            for at in part * held..(part + 1) * held {
                sums[at] = vector.mul_add(factors[at], sums[at]);
            }
        }
    }
    sums
}

impl Attention {
    pub fn bytes(config: &Config) -> usize {
        let head_width = config.width / config.heads;
        4 * (config.most_tokens + LANES) * (2 * head_width + LANES)
    }

    pub fn new(config: &Config) -> Self {
        let head_width = config.width / config.heads;
        let tokens = config.most_tokens.next_multiple_of(TILE);
        Self {
            width: config.width,
            head_width,
            queries: vec![Lanes::default(); head_width],
            keys: vec![[0.0; TILE]; tokens * head_width / TILE],
            values: vec![[0.0; TILE]; tokens * head_width / TILE],
            weights: vec![Lanes::default(); tokens],
        }
    }

    /// Writes a row of `context` for each row of `projected`: a token's query, key and value.
    pub fn apply(&mut self, projected: &[f32], context: &mut [f32]) {
        let width = self.width;
        let tokens = projected.len() / (3 * width);
        for first in (0..width).step_by(self.head_width) {
            vectorised!(_ => self.gather(projected, first));
            let blocks = projected.chunks(LANES * 3 * width).zip(context.chunks_mut(LANES * width));
            for (projected, context) in blocks {
                vectorised!(simd => self.attend(simd, projected, first, tokens, context));
            }
        }
    }

    /// Copies the keys and values of the head whose columns begin at `first`.
    #[inline(always)]
    fn gather(&mut self, projected: &[f32], first: usize) {
        let Self { width, head_width, .. } = *self;
        let tokens = projected.len() / (3 * width);
        for (token, row) in projected.chunks(3 * width).enumerate() {
            for next_head in [0, width, 2 * width].map(|part| part + first + head_width) {
                prefetch_run(row.as_ptr().wrapping_add(next_head), head_width);
            }
            let keys = &mut self.keys[token / TILE * head_width..][..head_width];
            for (keys, &key) in keys.iter_mut().zip(&row[width + first..]) {
                keys[token % TILE] = key;
            }
            let (values, _) = row[2 * width + first..][..head_width].as_chunks();
            for (tile, values) in values.iter().enumerate() {
                self.values[tile * tokens + token] = *values;
            }
        }
    }

    /// Attends from up to [`LANES`] rows to all the text's `tokens`. Unused lanes and keys hold
    /// leftovers, whose results are dropped.
    #[inline(always)]
    fn attend<S: Simd>(
        &mut self,
        simd: S,
        projected: &[f32],
        first: usize,
        tokens: usize,
        context: &mut [f32],
    ) {
        let Self { width, head_width, .. } = *self;
        for (lane, row) in projected.chunks(3 * width).enumerate().take(LANES) {
            for (queries, &query) in self.queries.iter_mut().zip(&row[first..]) {
                queries.0[lane] = query;
            }
        }
        let tiles = self.weights.as_chunks_mut::<TILE>().0.iter_mut().take(tokens.div_ceil(TILE));
        for (weights, keys) in tiles.zip(self.keys.chunks(head_width)) {
            let scores = weighted_sums(simd, keys, &self.queries);
            for at in 0..TILE {
                scores[at].store_slice(&mut weights[at].0);
            }
        }

        let weights = &mut self.weights[..tokens];
        let mut top = f32x16::splat(simd, f32::MIN);
        for scores in weights.iter() {
            top = top.max(f32x16::from_slice(simd, &scores.0));
        }
        let scale = (head_width as f32).sqrt().recip();
        let mut total = f32x16::splat(simd, 0.0);
        for weights in weights.iter_mut() {
            ((f32x16::from_slice(simd, &weights.0) - top) * scale).store_slice(&mut weights.0);
        }
        bytemuck::cast_slice_mut::<_, f32>(weights).iter_mut().for_each(|it| *it = exp(*it));
        for weights in weights.iter() {
            total += f32x16::from_slice(simd, &weights.0);
        }
        let share = f32x16::splat(simd, 1.0) / total;

        for (tile, values) in self.values.chunks(tokens).take(head_width / TILE).enumerate() {
            let sums = weighted_sums(simd, values, weights);
            let mut columns = [[0.0; LANES]; TILE];
            for at in 0..TILE {
                (sums[at] * share).store_slice(&mut columns[at]);
            }
            for (lane, row) in context.chunks_mut(width).enumerate().take(LANES) {
                let row = &mut row[first + tile * TILE..][..TILE];
                (0..TILE).for_each(|at| row[at] = columns[at][lane]);
            }
        }
    }
}
