//! The gradient steps of Skip-gram with negative sampling, on rows of 16-bit fixed point.
//!
//! A centre `u` and a target `v` that are a pair have the loss `-log σ(u·v)`, and as a negative
//! `-log σ(-u·v)`. With `g = σ(-u·v)` for a pair and `g = -σ(u·v)` for a negative, descent moves
//! `u` by `g v` and `v` by `g u`. Rows are reached through pointers because a step may name one row
//! twice, and because threads train disjoint rows of one table.
//!
//! Pairs of 16-bit values multiply into exact 32-bit sums, twice as many at once as floats would.
//! Only the last addition to a row rounds. A random `dither` is added to the move's fraction first,
//! so that moves below the last place still add up.
#![allow(unsafe_code)]
// Indexed loops of fixed length are what the compiler unrolls into registers.
#![allow(clippy::needless_range_loop)]

pub mod block;
pub mod pairs;
#[cfg(test)]
mod tests;

use fearless_simd::prelude::*;

use crate::math::vector::sigmoid;

/// The value one in a row. Values then saturate at ±8. A dot product would wrap at ±128, where
/// no gradient leads: the sigmoid is flat from about 12.
pub const ONE: f32 = 4096.0;
/// The default width, for which the loops over a row are compiled apart and unrolled.
pub const USUAL_WIDTH: usize = 128;
/// Rows are padded with zeros to a multiple of this, one of the widest vectors.
pub const ROW_STEP: usize = 32;

/// The most 32-bit lanes in a vector.
const LANES: usize = 16;

/// # Safety
/// `from` must be valid for reading a whole vector.
#[inline(always)]
unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: the caller's promise.
    V::load_array(simd, unsafe { from.cast::<V::Array>().read() })
}

/// # Safety
/// `to` must be valid for writing a whole vector.
#[inline(always)]
unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element) {
    // SAFETY: the caller's promise.
    unsafe { to.cast::<V::Array>().write(vector.to_array()) }
}

/// A vector whose lane `k` is the sum of the lanes of `sums[k]`.
#[inline(always)]
fn sum_lanes<S: Simd>(mut sums: [S::i32s; LANES]) -> S::i32s {
    for half in [8, 4, 2, 1] {
        for k in 0..if half < S::i32s::LEN { half } else { 0 } {
            sums[k] =
                sums[2 * k].unzip_low(sums[2 * k + 1]) + sums[2 * k].unzip_high(sums[2 * k + 1]);
        }
    }
    sums[0]
}

/// For each score, `g` times its rate and 2^16, as the bits of an `i16`. A negative rate stands for
/// a negative.
#[inline(always)]
fn gradients(scores: [i32; LANES], rates: [f32; LANES]) -> [u16; LANES] {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of the mantissa.
    const ROUND: f32 = 12_582_912.0;
    let mut steps = [0; LANES];
    for lane in 0..LANES {
        let score = scores[lane] as f32 * (1.0 / (ONE * ONE)).copysign(-rates[lane]);
        let step = 65536.0 * rates[lane] * sigmoid(score);
        steps[lane] = (step.clamp(-32767.0, 32767.0) + ROUND).to_bits() as u16;
    }
    steps
}

/// Adds to a row the high halves of the moves of its even values and of its odd ones. The row is
/// read again, so that a node that a step names twice gets both moves.
///
/// # Safety
/// `row` must be valid for reading and writing a whole vector.
#[inline(always)]
unsafe fn add_moves<S: Simd>(simd: S, row: *mut i16, [even, odd]: [S::i32s; 2]) {
    let (even, odd): (S::u32s, S::u32s) = (even.bitcast(), odd.bitcast());
    let moves = (even >> 16) | (odd & S::u32s::splat(simd, 0xffff_0000));
    // SAFETY: the caller's promise.
    unsafe { store(load::<S, S::i16s>(simd, row).saturating_add(moves.bitcast::<S::i16s>()), row) }
}
