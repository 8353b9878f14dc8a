//! The step of the tables on disk: one centre and its targets.

use fearless_simd::prelude::*;

use super::{LANES, load, store};
use crate::math::vector::sigmoid;

/// The value one in a row. Sixteen bits then reach ±4 in steps of 0.00012.
pub const ONE: f32 = 8192.0;
/// The most targets of a [`step`].
pub const TARGETS: usize = 24;

/// The even and the odd values of a vector, times 2^16.
#[inline(always)]
fn unpack<S: Simd>(packed: S::i16s) -> [S::f32s; 2] {
    // The even value stays in the low bits of the odd one, below its last place.
    let words: S::i32s = packed.bitcast();
    [(words << 16).to_float(), words.to_float()]
}

/// `packed + scale * halves`, rounded, and saturating at the ends of the range.
#[inline(always)]
fn add_packed<S: Simd>(simd: S, packed: S::i16s, scale: S::f32s, halves: [S::f32s; 2]) -> S::i16s {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of the mantissa.
    let round = S::f32s::splat(simd, 12_582_912.0);
    let (even, odd) =
        (scale.mul_add(halves[0], round).to_bits(), scale.mul_add(halves[1], round).to_bits());
    let words = (odd << 16) | (even & S::u32s::splat(simd, 0xffff));
    packed.saturating_add(words.bitcast::<S::i16s>())
}

/// One gradient step for a centre whose first `positives` targets are pairs of weight `rate`, and
/// whose other targets are negatives of weight `negative_rate`.
///
/// # Safety
/// Every row must lie in `table` with the length of `centre`, a multiple of [`super::ROW_STEP`].
#[inline(always)]
pub unsafe fn step<S: Simd>(
    simd: S,
    centre: &mut [i16],
    (table, rows): (&mut [i16], &[u32]),
    positives: usize,
    (rate, negative_rate): (f32, f32),
) {
    const UNPACKED: f32 = 1.0 / 65536.0;
    let (width, lanes, centre, table) =
        (centre.len(), S::i16s::LEN, centre.as_mut_ptr(), table.as_mut_ptr());
    let mut steps = [0.0; 2 * LANES];
    for (step, &row) in steps.iter_mut().zip(rows) {
        let mut sums = S::i32s::splat(simd, 0);
        for first in (0..width).step_by(lanes) {
            // SAFETY: the caller's promise.
            let (left, right): (S::i16s, S::i16s) = unsafe {
                (load(simd, centre.add(first)), load(simd, table.add(row as usize * width + first)))
            };
            sums += left.pairwise_dot_product(right);
        }
        *step = sums.to_float::<S::f32s>().reduce_sum();
    }
    for (steps, first) in steps.as_chunks_mut::<LANES>().0.iter_mut().zip([0, LANES as u32]) {
        if first as usize >= rows.len() {
            break;
        }
        for (step, lane) in steps.iter_mut().zip(0..LANES as u32) {
            let likelihood = sigmoid(*step / (ONE * ONE));
            let is_pair = first + lane < positives as u32;
            *step = UNPACKED
                * if is_pair { rate * (1.0 - likelihood) } else { -negative_rate * likelihood };
        }
    }
    let zero = S::f32s::splat(simd, 0.0);
    for first in (0..width).step_by(lanes) {
        // SAFETY: the caller's promise.
        unsafe {
            let before: S::i16s = load(simd, centre.add(first));
            let (halves, mut moves) = (unpack::<S>(before), [zero; 2]);
            for (&row, &step) in rows.iter().zip(&steps) {
                let (at, step) =
                    (table.add(row as usize * width + first), S::f32s::splat(simd, step));
                let target: S::i16s = load(simd, at);
                let [even, odd] = unpack::<S>(target);
                moves = [step.mul_add(even, moves[0]), step.mul_add(odd, moves[1])];
                store(add_packed(simd, target, step, halves), at);
            }
            store(add_packed(simd, before, S::f32s::splat(simd, 1.0), moves), centre.add(first));
        }
    }
}
