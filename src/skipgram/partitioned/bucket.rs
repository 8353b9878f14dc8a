//! Trains the pairs of one bucket: a band of centres against a cell of contexts.
#![allow(unsafe_code)]

use fearless_simd::Simd;

use super::grid::Grid;
use crate::math::alias::Alias;
use crate::math::random::Random;
use crate::math::vector::{prefetch_run, vectorised};
use crate::skipgram::Pace;
use crate::skipgram::kernel::pairs::{self, PAIRS};
use crate::skipgram::kernel::{ROW_STEP, USUAL_WIDTH};

/// The most pairs that are read at once.
pub const PIECE: usize = 1 << 17;

/// The pairs that share a step of negatives. Each two bring one, of twice the weight.
const ROUND: usize = 2 * PAIRS;
/// A round takes its negatives from a pool of so many, which stay cached. It slides along the drawn
/// ones by `FRESH` each round.
const POOL: usize = 32;
const FRESH: usize = 4;
/// The rounds whose negatives are drawn at once.
const DRAWN_ROUNDS: usize = 128;

/// The rows and settings of one bucket.
pub struct Trainer<'a> {
    pub grid: &'a Grid,
    pub width: usize,
    pub centres: &'a mut [i16],
    pub contexts: &'a mut [i16],
    pub noise: &'a Alias,
    pub pace: Pace,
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
        let tables = Tables { centres, contexts, width, row_bits: self.grid.row_bits() };
        for start in (0..pairs.len()).step_by(DRAWN_ROUNDS * ROUND) {
            // Drawn together, the negatives' cache misses overlap.
            let rounds = DRAWN_ROUNDS.min((pairs.len() - start).div_ceil(ROUND));
            let mut drawn = [0; POOL + FRESH * DRAWN_ROUNDS];
            drawn[..POOL + FRESH * rounds].fill_with(|| self.noise.sample(&mut self.random));
            for round in 0..rounds {
                let (rest, pool) = (&pairs[start + round * ROUND..], &drawn[FRESH * round..]);
                for &row in &pool[if round == 0 { 0 } else { POOL }..POOL + FRESH] {
                    prefetch_run(tables.context(row), width);
                }
                // SAFETY: the caller's promise.
                unsafe { self.train_round(simd, tables, rest, &pool[..POOL]) };
            }
        }
    }

    /// Trains the first round of `pairs` and its negatives, and asks for the rows of the second.
    ///
    /// # Safety
    /// As for [`Self::train_rounds`].
    #[inline(always)]
    unsafe fn train_round<S: Simd>(
        &mut self,
        simd: S,
        tables: Tables,
        pairs: &[u32],
        pool: &[u32],
    ) {
        let (len, Pace { rate, negatives, turns }) = (ROUND.min(pairs.len()), self.pace);
        let mut coming = pairs[len..pairs.len().min(2 * ROUND)].iter();
        let mut rows = [tables.rows(pairs[0]); ROUND + PAIRS];
        for (rows, &pair) in rows.iter_mut().zip(&pairs[..len]) {
            *rows = tables.rows(pair);
        }
        for step in 0..ROUND / PAIRS + turns {
            let bits = self.random.bits();
            let (first, len, rate) = if step < ROUND / PAIRS {
                (step * PAIRS, PAIRS.min(len.saturating_sub(step * PAIRS)), rate)
            } else {
                let (odd, offset) = (bits as usize & 1, (bits >> 1) as usize % POOL);
                for at in 0..PAIRS {
                    rows[ROUND + at] =
                        [rows[2 * at + odd][0], tables.context(pool[(offset + at) % POOL])];
                }
                (ROUND, (len + 1 - odd) / 2, -2.0 * negatives)
            };
            let rows = &rows.as_chunks().0[first / PAIRS];
            // SAFETY: the caller's promise.
            unsafe {
                pairs::step(
                    simd,
                    tables.width,
                    (rows, len),
                    (rate, (bits >> 48) as u16),
                    #[inline(always)]
                    || {
                        if let Some(&pair) = coming.next() {
                            let [centre, context] = tables.rows(pair);
                            prefetch_run(centre, tables.width);
                            prefetch_run(context, tables.width);
                        }
                    },
                )
            }
        }
    }
}

/// Where the rows of a bucket lie.
#[derive(Clone, Copy)]
struct Tables {
    centres: *mut i16,
    contexts: *mut i16,
    width: usize,
    row_bits: u32,
}

impl Tables {
    #[inline(always)]
    fn context(self, row: u32) -> *mut i16 {
        self.contexts.wrapping_add(row as usize * self.width)
    }

    #[inline(always)]
    fn rows(self, pair: u32) -> [*mut i16; 2] {
        let centre = self.centres.wrapping_add((pair >> self.row_bits) as usize * self.width);
        [centre, self.context(pair & ((1 << self.row_bits) - 1))]
    }
}
