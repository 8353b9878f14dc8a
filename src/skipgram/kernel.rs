//! The gradient steps of Skip-gram with negative sampling.
//!
//! A centre `u` and a target `v` that are a pair `a` times and a negative `b` times have the loss
//! `-a log σ(u·v) - b log σ(-u·v)`. With `g = a - (a + b) σ(u·v)`, descent moves `u` by `g v` and
//! `v` by `g u`. The rate is folded into `a` and `b`. Rows are reached through pointers because a
//! step may name one row twice, and because threads train disjoint rows of one table.
#![allow(unsafe_code)]
// Indexed loops of fixed length are what the compiler unrolls into registers.
#![allow(clippy::needless_range_loop)]

use std::slice;

use fearless_simd::prelude::*;

use crate::math::vector::{claim_run, sigmoid};

/// The centres that share their targets in [`Block`].
pub const CENTRES: usize = 4;
/// Rows are padded with zeros to a multiple of this, two of the widest vectors.
pub const ROW_STEP: usize = 32;
/// The value one in a fixed-point row. Sixteen bits then reach ±4 in steps of 0.00012.
pub const ONE: f32 = 8192.0;
/// The most targets of [`step_fixed`].
pub const FIXED_TARGETS: usize = 24;

/// The most lanes in a vector.
const LANES: usize = 16;

/// # Safety
/// `from` must be valid for reading a whole vector.
#[inline(always)]
unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: the caller's promise.
    V::from_slice(simd, unsafe { slice::from_raw_parts(from, V::LEN) })
}

/// # Safety
/// `to` must be valid for writing a whole vector.
#[inline(always)]
unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element) {
    // SAFETY: the caller's promise.
    vector.store_slice(unsafe { slice::from_raw_parts_mut(to, V::LEN) });
}

/// A vector whose lane `k` is the sum of the lanes of `sums[k]`.
#[inline(always)]
fn transpose_sums<S: Simd>(mut sums: [S::f32s; LANES]) -> S::f32s {
    for half in [8, 4, 2, 1] {
        for k in 0..if half < S::f32s::LEN { half } else { 0 } {
            sums[k] =
                sums[2 * k].unzip_low(sums[2 * k + 1]) + sums[2 * k].unzip_high(sums[2 * k + 1]);
        }
    }
    sums[0]
}

/// Four centres and the targets that they share: three small matrix products.
pub struct Block {
    pub centres: [*mut f32; CENTRES],
    /// The first `len` count; the rest must be valid rows, whose scores are ignored.
    pub targets: Vec<*mut f32>,
    pub len: usize,
    /// For each target and centre, `a`.
    pub pairs: Vec<[f32; CENTRES]>,
    /// For each target and centre, `a + b`.
    pub totals: Vec<[f32; CENTRES]>,
    steps: Vec<[f32; CENTRES]>,
}

impl Block {
    /// Room for `most` targets, all of them `row` for now.
    pub fn new(most: usize, row: *mut f32) -> Self {
        let most = most.next_multiple_of(LANES / CENTRES);
        let zeros = vec![[0.0; CENTRES]; most];
        let targets = vec![row; most];
        Self {
            centres: [row; CENTRES],
            targets,
            len: 0,
            pairs: zeros.clone(),
            totals: zeros.clone(),
            steps: zeros,
        }
    }

    /// Takes one gradient step, and meanwhile asks for the rows that `coming` gives.
    ///
    /// # Safety
    /// Every centre and target must point to `width` values that no other thread uses, and `width`
    /// must be a multiple of [`ROW_STEP`].
    #[inline(always)]
    pub unsafe fn step<S: Simd>(
        &mut self,
        simd: S,
        width: usize,
        coming: &mut impl Iterator<Item = (*const f32, usize)>,
    ) {
        let across = S::f32s::LEN / CENTRES;
        let padded = self.len.next_multiple_of(across);
        let scores = self.steps[..padded].as_flattened_mut();
        let tiles = self.targets.chunks_exact(across).zip(scores.chunks_exact_mut(S::f32s::LEN));
        for (targets, scores) in tiles {
            if let Some((row, len)) = coming.next() {
                claim_run(row, len);
            }
            // SAFETY: the caller's promise.
            unsafe { score_tile(simd, &self.centres, targets, width) }.store_slice(scores);
        }
        for (row, len) in coming {
            claim_run(row, len);
        }
        // Whole groups of lanes leave the compiler no remainder to do one by one.
        let whole = self.len.next_multiple_of(LANES / CENTRES);
        let steps = self.steps[..whole].as_flattened_mut().as_chunks_mut::<LANES>().0;
        let pairs = self.pairs.as_flattened().as_chunks::<LANES>().0;
        let totals = self.totals.as_flattened().as_chunks::<LANES>().0;
        for ((steps, pairs), totals) in steps.iter_mut().zip(pairs).zip(totals) {
            let (mut held, pairs, totals) = (*steps, *pairs, *totals);
            for lane in 0..LANES {
                held[lane] = pairs[lane] - totals[lane] * sigmoid(held[lane]);
            }
            *steps = held;
        }
        // SAFETY: the caller's promise. Two vectors at once need the 32 registers of AVX-512.
        unsafe {
            if S::f32s::LEN == LANES {
                self.update::<S, 2>(simd, width)
            } else {
                self.update::<S, 1>(simd, width)
            }
        }
    }

    /// Moves the centres and targets, `N` vectors of each row at a time.
    #[inline(always)]
    unsafe fn update<S: Simd, const N: usize>(&self, simd: S, width: usize) {
        let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
        for first in (0..width).step_by(N * lanes) {
            let (mut centres, mut moves) = ([[zero; N]; CENTRES], [[zero; N]; CENTRES]);
            // SAFETY: `first + N * lanes` is at most `width`.
            unsafe {
                for c in 0..CENTRES {
                    for n in 0..N {
                        centres[c][n] = load(simd, self.centres[c].add(first + n * lanes));
                    }
                }
                for (&target, steps) in self.targets[..self.len].iter().zip(&self.steps) {
                    let steps = *steps;
                    for n in 0..N {
                        let before: S::f32s = load(simd, target.add(first + n * lanes));
                        let mut after = before;
                        for c in 0..CENTRES {
                            let step = S::f32s::splat(simd, steps[c]);
                            moves[c][n] = step.mul_add(before, moves[c][n]);
                            after = step.mul_add(centres[c][n], after);
                        }
                        store(after, target.add(first + n * lanes));
                    }
                }
                // Read again, so that a node that is two of the centres gets both moves.
                for c in 0..CENTRES {
                    for n in 0..N {
                        let at = self.centres[c].add(first + n * lanes);
                        store(load::<S, S::f32s>(simd, at) + moves[c][n], at);
                    }
                }
            }
        }
    }
}

/// The dot product of each target with each centre, filling one vector.
#[inline(always)]
unsafe fn score_tile<S: Simd>(
    simd: S,
    centres: &[*mut f32; CENTRES],
    targets: &[*mut f32],
    width: usize,
) -> S::f32s {
    let mut sums = [S::f32s::splat(simd, 0.0); LANES];
    for first in (0..width).step_by(S::f32s::LEN) {
        for t in 0..S::f32s::LEN / CENTRES {
            // SAFETY: the rows hold `width` values, a whole number of vectors.
            let target: S::f32s = unsafe { load(simd, targets[t].add(first)) };
            for c in 0..CENTRES {
                // SAFETY: as above.
                let centre: S::f32s = unsafe { load(simd, centres[c].add(first)) };
                sums[t * CENTRES + c] = centre.mul_add(target, sums[t * CENTRES + c]);
            }
        }
    }
    transpose_sums::<S>(sums)
}

/// The even and the odd values of a fixed-point vector, times 2^16.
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

/// One gradient step on fixed-point rows, for one centre whose first `positives` targets are pairs
/// of weight `rate`, and whose other targets are negatives of weight `negative_rate`.
///
/// # Safety
/// Every row must lie in `table` with the length of `centre`, a multiple of [`ROW_STEP`].
#[inline(always)]
pub unsafe fn step_fixed<S: Simd>(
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

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::math::random::Random;

    const WIDTH: usize = 64;

    /// Every instruction set that this processor has.
    fn levels() -> Vec<Level> {
        #[cfg(target_arch = "x86_64")]
        let older = Level::new().as_avx2().map(|simd| simd.level());
        #[cfg(not(target_arch = "x86_64"))]
        let older = None;
        [Level::new(), Level::baseline()].into_iter().chain(older).collect()
    }

    /// Minus the gradient of the loss over `(centre, target, a, b)`, by central differences.
    fn numeric_descent(table: &[f64], terms: &[(usize, usize, f64, f64)]) -> Vec<f64> {
        let loss = |table: &[f64]| -> f64 {
            let term = |&(u, v, a, b): &(usize, usize, f64, f64)| {
                let score: f64 =
                    (0..WIDTH).map(|at| table[u * WIDTH + at] * table[v * WIDTH + at]).sum();
                a * (-score).exp().ln_1p() + b * score.exp().ln_1p()
            };
            terms.iter().map(term).sum()
        };
        let nudged = |at: usize, by: f64| {
            let mut table = table.to_vec();
            table[at] += by;
            loss(&table)
        };
        (0..table.len()).map(|at| (nudged(at, -1e-5) - nudged(at, 1e-5)) / 2e-5).collect()
    }

    fn table(rows: usize) -> Vec<f32> {
        let mut random = Random::new(&[1]);
        (0..rows * WIDTH).map(|_| (random.within(0.6) * ONE).round() / ONE).collect()
    }

    #[test]
    fn a_block_follows_the_numeric_gradient() {
        let (before, centres) = (table(10), [0, 1, 0, 2]);
        let weights = |t: usize, c: usize| (0.01 * ((t + c) % 3) as f32, 0.02 * (t % 2) as f32);
        let term = |at: usize| {
            let (a, b) = weights(at / 4, at % 4);
            (centres[at % 4], 3 + at / 4, a.into(), b.into())
        };
        let exact: Vec<f64> = before.iter().map(|&value| value.into()).collect();
        let expected = numeric_descent(&exact, &(0..28).map(term).collect::<Vec<_>>());
        for level in levels() {
            let mut after = before.clone();
            let base = after.as_mut_ptr();
            let mut block = Block::new(7, base);
            (block.centres, block.len) = (centres.map(|row| base.wrapping_add(row * WIDTH)), 7);
            for t in 0..7 {
                block.targets[t] = base.wrapping_add((3 + t) * WIDTH);
                block.pairs[t] = std::array::from_fn(|c| weights(t, c).0);
                block.totals[t] = std::array::from_fn(|c| weights(t, c).0 + weights(t, c).1);
            }
            // SAFETY: every row lies in `after`.
            dispatch!(level, simd => unsafe { block.step(simd, WIDTH, &mut std::iter::empty()) });
            for at in 0..after.len() {
                assert!((f64::from(after[at] - before[at]) - expected[at]).abs() < 1e-6);
            }
        }
    }

    #[test]
    fn a_fixed_point_step_follows_the_numeric_gradient() {
        let before = table(20);
        let exact: Vec<f64> = before.iter().map(|&value| value.into()).collect();
        let terms: Vec<_> =
            (1..20).map(|v| if v <= 13 { (0, v, 0.02, 0.0) } else { (0, v, 0.0, 0.2) }).collect();
        let (expected, rows) = (numeric_descent(&exact, &terms), (0..19).collect::<Vec<u32>>());
        for level in levels() {
            let mut after: Vec<i16> = before.iter().map(|value| (value * ONE) as i16).collect();
            let (centre, targets) = after.split_at_mut(WIDTH);
            // SAFETY: every row lies in `targets`.
            dispatch!(level, simd => unsafe { step_fixed(simd, centre, (targets, &rows), 13, (0.02, 0.2)) });
            for at in 0..after.len() {
                let moved = f64::from(f32::from(after[at]) / ONE - before[at]);
                assert!((moved - expected[at]).abs() < 1.5 / f64::from(ONE));
            }
        }
    }
}
