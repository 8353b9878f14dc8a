//! Trains the pairs of one bucket: a band of centres against a cell of contexts.
#![allow(unsafe_code)]

use fearless_simd::Simd;

use super::grid::Grid;
use crate::math::alias::Alias;
use crate::math::random::Random;
use crate::math::vector::{prefetch_run, vectorised};
use crate::skipgram::kernel::pairs::{self, PAIRS};
use crate::skipgram::kernel::{ROW_STEP, USUAL_WIDTH};

/// The most pairs that are read at once.
pub const PIECE: usize = 1 << 17;

/// The pairs that share a step of negatives. Each two bring one, of twice the weight.
const ROUND: usize = 2 * PAIRS;
/// The negatives that stay cached, and how many of them each round replaces.
const POOL: usize = 32;
const REPLACED: usize = 4;
/// How many pairs ahead their rows are asked for.
const AHEAD: usize = ROUND;

/// The rows and settings of one bucket.
pub struct Trainer<'a> {
    pub grid: &'a Grid,
    pub width: usize,
    pub centres: &'a mut [i16],
    pub contexts: &'a mut [i16],
    pub noise: &'a Alias,
    pub negatives: f32,
    pub rate: f32,
    pub random: Random,
}

impl Trainer<'_> {
    /// Trains `pairs`, in their order.
    pub fn train(&mut self, pairs: &[u32]) {
        let (row_bits, width) = (self.grid.row_bits(), self.width);
        let (centres, contexts) = (self.centres.len() / width, self.contexts.len() / width);
        let is_inside = |pair: &u32| {
            ((pair >> row_bits) < centres as u32)
                & ((pair & ((1 << row_bits) - 1)) < contexts as u32)
        };
        assert!(width.is_multiple_of(ROW_STEP) && self.noise.outcomes() <= contexts);
        // SAFETY: every pair and every negative is checked to lie in the tables.
        vectorised!(simd => unsafe {
            assert!(pairs.iter().fold(true, |all, pair| all & is_inside(pair)));
            match width {
                USUAL_WIDTH => self.train_rounds(simd, USUAL_WIDTH, pairs),
                _ => self.train_rounds(simd, width, pairs),
            }
        });
    }

    /// # Safety
    /// The rows of every pair and of the noise must lie in the tables.
    #[inline(always)]
    unsafe fn train_rounds<S: Simd>(&mut self, simd: S, width: usize, pairs: &[u32]) {
        let (centres, contexts) = (self.centres.as_mut_ptr(), self.contexts.as_mut_ptr());
        let (row_bits, random) = (self.grid.row_bits(), &mut self.random);
        let context = |row: u32| contexts.wrapping_add(row as usize * width);
        // Past the end, the last pair stands in.
        let rows_of = |at: usize| {
            let pair = pairs[at.min(pairs.len() - 1)];
            let centre = centres.wrapping_add((pair >> row_bits) as usize * width);
            [centre, context(pair & ((1 << row_bits) - 1))]
        };
        let draw = |random: &mut Random| {
            let row = context(self.noise.sample(random));
            prefetch_run(row, width);
            row
        };
        let mut pool: [_; POOL] = std::array::from_fn(|_| draw(random));
        for (round, first) in (0..pairs.len()).step_by(ROUND).enumerate() {
            let (len, bits) = (ROUND.min(pairs.len() - first), random.bits());
            let (odd, turn) = (bits as usize & 1, (bits >> 1) as usize % POOL);
            for (part, start) in (0..len + PAIRS).step_by(PAIRS).enumerate() {
                let (mut rows, is_negative) = ([[centres; 2]; PAIRS], start >= len);
                for (at, rows) in rows.iter_mut().enumerate() {
                    *rows = match is_negative {
                        true => [rows_of(first + 2 * at + odd)[0], pool[(turn + at) % POOL]],
                        false => rows_of(first + start + at),
                    };
                }
                let (count, rate) = match is_negative {
                    true => ((len + 1 - odd) / 2, -2.0 * self.negatives * self.rate),
                    false => (PAIRS.min(len - start), self.rate),
                };
                let ask = |at: usize| {
                    if !is_negative {
                        let [centre, context] = rows_of(first + start + at + AHEAD);
                        prefetch_run(centre, width);
                        prefetch_run(context, width);
                    } else if at < REPLACED {
                        pool[(REPLACED * round + at) % POOL] = draw(random);
                    }
                };
                let dither = (bits >> (16 + 16 * part)) as u16;
                // SAFETY: the caller's promise.
                unsafe { pairs::step(simd, width, (&rows, count), (rate, dither), ask) };
            }
        }
    }
}
