//! The step of the tables in memory: four centres and the targets that they share, as three
//! small matrix products.

use fearless_simd::prelude::*;

use super::{LANES, add_moves, gradients, load, sum_lanes};

/// The centres that share their targets.
pub const CENTRES: usize = 4;
/// So many targets come first, as negatives.
pub const NEGATIVES: usize = 8;

/// Room for the targets of a step.
const TARGETS: usize = 256;
/// The targets whose scores fill the widest vector.
const GROUP: usize = LANES / CENTRES;

/// What one count weighs, with the learning rate.
#[derive(Clone, Copy)]
pub struct Rates {
    pub pair: f32,
    pub negative: f32,
}

/// The rows of one step.
pub struct Block {
    pub centres: [*mut i16; CENTRES],
    /// The first `len` count; the rest must be valid rows, which stay as they are.
    pub targets: [*mut i16; TARGETS],
    pub len: usize,
    /// For each target, how often it meets each centre, as four `u16`.
    pub counts: [u64; TARGETS],
    scores: [[i32; LANES]; TARGETS / GROUP],
    steps: [Steps; TARGETS / GROUP],
}

/// `g` times 2^16 for a group of targets, in the two orders in which the products pair them up.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Steps {
    /// For each target and each two centres.
    by_target: [[u32; CENTRES / 2]; GROUP],
    /// For each two targets and each centre.
    by_centre: [[u32; CENTRES]; GROUP / 2],
}

impl Steps {
    #[inline(always)]
    fn new(scores: [i32; LANES], counts: [u64; GROUP], rate: f32) -> Self {
        let (counts, mut rates): ([u16; LANES], _) = (bytemuck::cast(counts), [rate; LANES]);
        for lane in 0..LANES {
            rates[lane] *= f32::from(counts[lane]);
        }
        let steps = gradients(scores, rates);
        let mut by_centre = [0u16; LANES];
        for lane in 0..LANES {
            by_centre[lane] = steps[lane / 8 * 8 + lane % 2 * CENTRES + lane % 8 / 2];
        }
        Self { by_target: bytemuck::cast(steps), by_centre: bytemuck::cast(by_centre) }
    }
}

impl Block {
    /// A block all of whose rows are `row` for now.
    #[inline(always)]
    pub fn new(row: *mut i16) -> Self {
        Self {
            centres: [row; CENTRES],
            targets: [row; TARGETS],
            len: 0,
            counts: [0; TARGETS],
            scores: [[0; LANES]; TARGETS / GROUP],
            steps: [Steps::default(); TARGETS / GROUP],
        }
    }

    /// Takes one gradient step. `meanwhile` is called between the tiles, to ask for the rows of later
    /// steps.
    ///
    /// # Safety
    /// Every centre and target must point to `width` values that no other thread uses, and `width`
    /// must be a multiple of [`super::ROW_STEP`].
    #[inline(always)]
    pub unsafe fn step<S: Simd>(
        &mut self,
        simd: S,
        width: usize,
        rates: Rates,
        dither: u16,
        mut meanwhile: impl FnMut(),
    ) {
        let groups = self.len.div_ceil(GROUP);
        self.counts[self.len] = 0;
        for (targets, scores) in
            self.targets.as_chunks::<GROUP>().0.iter().zip(&mut self.scores[..groups])
        {
            meanwhile();
            let tiles = targets.chunks_exact(S::i32s::LEN / CENTRES);
            for (targets, scores) in tiles.zip(scores.chunks_exact_mut(S::i32s::LEN)) {
                // SAFETY: the caller's promise.
                unsafe { score_tile(simd, &self.centres, targets, width) }.store_slice(scores);
            }
        }
        let scored = self.scores[..groups].iter().zip(self.counts.as_chunks().0);
        for (group, (steps, (scores, counts))) in self.steps.iter_mut().zip(scored).enumerate() {
            let rate = if group < NEGATIVES / GROUP { -rates.negative } else { rates.pair };
            *steps = Steps::new(*scores, *counts, rate);
        }
        for first in (0..width).step_by(S::i16s::LEN) {
            // SAFETY: the caller's promise.
            unsafe { self.update(simd, first, S::i32s::splat(simd, dither.into())) }
        }
    }

    /// Moves one vector of each centre and target, from the value at `first`.
    ///
    /// # Safety
    /// As for [`Self::step`], and `first` must be a whole number of vectors below the width.
    #[inline(always)]
    unsafe fn update<S: Simd>(&self, simd: S, first: usize, dither: S::i32s) {
        let splat = |steps: u32| S::u32s::splat(simd, steps).bitcast::<S::i16s>();
        // SAFETY: the rows hold a whole vector from `first`.
        unsafe {
            let rows = self.centres.map(|row| row.add(first));
            let centres = [interleave(simd, rows[0], rows[1]), interleave(simd, rows[2], rows[3])];
            let mut moves = [[dither; 2]; CENTRES];
            for (two, targets) in
                self.targets.as_chunks::<2>().0[..self.len.div_ceil(2)].iter().enumerate()
            {
                let steps = &self.steps[two / 2];
                let two = two % 2;
                let targets = targets.map(|row| row.add(first));
                let interleaved = interleave(simd, targets[0], targets[1]);
                for c in 0..CENTRES {
                    for half in 0..2 {
                        moves[c][half] +=
                            interleaved[half].pairwise_dot_product(splat(steps.by_centre[two][c]));
                    }
                }
                for t in 0..2 {
                    let mut sums = [dither; 2];
                    for c in 0..2 {
                        for half in 0..2 {
                            sums[half] += centres[c][half]
                                .pairwise_dot_product(splat(steps.by_target[2 * two + t][c]));
                        }
                    }
                    add_moves(simd, targets[t], sums);
                }
            }
            for c in 0..CENTRES {
                add_moves(simd, rows[c], moves[c]);
            }
        }
    }
}

/// The even values of two rows side by side, and their odd values.
///
/// # Safety
/// Both must be valid for reading a whole vector.
#[inline(always)]
unsafe fn interleave<S: Simd>(simd: S, left: *const i16, right: *const i16) -> [S::i16s; 2] {
    // SAFETY: the caller's promise.
    let (left, right): (S::i16s, S::i16s) = unsafe { (load(simd, left), load(simd, right)) };
    let (left, right): (S::u32s, S::u32s) = (left.bitcast(), right.bitcast());
    let low = S::u32s::splat(simd, 0xffff);
    [((left & low) | (right << 16)).bitcast(), ((left >> 16) | (right & !low)).bitcast()]
}

/// The dot product of each target with each centre, filling one vector.
///
/// # Safety
/// As for [`Block::step`].
#[inline(always)]
unsafe fn score_tile<S: Simd>(
    simd: S,
    centres: &[*mut i16; CENTRES],
    targets: &[*mut i16],
    width: usize,
) -> S::i32s {
    let mut sums = [S::i32s::splat(simd, 0); LANES];
    for first in (0..width).step_by(S::i16s::LEN) {
        for t in 0..S::i32s::LEN / CENTRES {
            // SAFETY: the rows hold `width` values, a whole number of vectors.
            let target: S::i16s = unsafe { load(simd, targets[t].add(first)) };
            for c in 0..CENTRES {
                // SAFETY: as above.
                let centre: S::i16s = unsafe { load(simd, centres[c].add(first)) };
                sums[t * CENTRES + c] += centre.pairwise_dot_product(target);
            }
        }
    }
    sum_lanes::<S>(sums)
}
