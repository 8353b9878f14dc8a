//! The step of the tables on disk, where few pairs in a bucket share a row: pairs side by side.

use fearless_simd::prelude::*;

use super::{LANES, add_moves, gradients, load, sum_lanes};

/// The pairs of one step.
pub const PAIRS: usize = LANES;

/// Takes one gradient step for pairs of a centre and a target. Those with a negative rate are
/// negatives. `meanwhile` is called for each pair, to ask for the rows of later steps.
///
/// # Safety
/// All rows must hold `width` values that no other thread uses, and `width` must be
/// a multiple of [`super::ROW_STEP`].
#[inline(always)]
pub unsafe fn step<S: Simd>(
    simd: S,
    width: usize,
    (rows, rates): (&[[*mut i16; 2]; PAIRS], [f32; PAIRS]),
    dither: u16,
    mut meanwhile: impl FnMut(),
) {
    let mut scores = [0; PAIRS];
    for (rows, scores) in rows.chunks_exact(S::i32s::LEN).zip(scores.chunks_exact_mut(S::i32s::LEN))
    {
        let mut sums = [S::i32s::splat(simd, 0); LANES];
        for pair in 0..S::i32s::LEN {
            for first in (0..width).step_by(S::i16s::LEN) {
                // SAFETY: the caller's promise.
                let (centre, target): (S::i16s, S::i16s) = unsafe {
                    (load(simd, rows[pair][0].add(first)), load(simd, rows[pair][1].add(first)))
                };
                sums[pair] += centre.pairwise_dot_product(target);
            }
        }
        sum_lanes::<S>(sums).store_slice(scores);
    }
    let steps = gradients(scores, rates);
    let dither = S::i32s::splat(simd, dither.into());
    for (&[centre, target], step) in rows.iter().zip(steps) {
        meanwhile();
        // With a zero beside it, the step multiplies only the even values, or only the odd ones.
        let even: S::i16s = S::u32s::splat(simd, step.into()).bitcast();
        let odd: S::i16s = S::u32s::splat(simd, u32::from(step) << 16).bitcast();
        for first in (0..width).step_by(S::i16s::LEN) {
            // SAFETY: the caller's promise.
            unsafe {
                let centre = centre.add(first);
                let target = target.add(first);
                let (u, v): (S::i16s, S::i16s) = (load(simd, centre), load(simd, target));
                add_moves(
                    simd,
                    centre,
                    [dither + v.pairwise_dot_product(even), dither + v.pairwise_dot_product(odd)],
                );
                add_moves(
                    simd,
                    target,
                    [dither + u.pairwise_dot_product(even), dither + u.pairwise_dot_product(odd)],
                );
            }
        }
    }
}
