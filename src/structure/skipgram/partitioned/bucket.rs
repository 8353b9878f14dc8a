//! Trains the pairs of one bucket: a band of centres against a cell of contexts.
#![allow(unsafe_code)]

use fearless_simd::Simd;

use super::grid::Grid;
use crate::math::alias::Alias;
use crate::math::random::Random;
use crate::math::vector::{prefetch_run, vectorised};
use crate::structure::skipgram::kernel::pairs::{self, PAIRS};
use crate::structure::skipgram::kernel::{ROW_STEP, USUAL_WIDTH};

/// The most pairs that are read at once.
pub const PIECE: usize = 1 << 16;

/// The pairs and the negatives of a step. Were they trained apart, their moves would not cancel at a
/// hub, and training could diverge.
const POSITIVES: usize = 11;
const NEGATIVES: usize = PAIRS - POSITIVES;
/// A step takes its negatives from a pool of so many, which stay cached. It slides along the drawn
/// ones by one each step.
const POOL: usize = 32;
/// The steps whose negatives are drawn at once, so that the cache misses overlap.
const DRAWN_STEPS: usize = 512;
/// How many pairs ahead their rows are asked for.
const AHEAD: usize = 2 * POSITIVES;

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
        let row_bits = self.grid.row_bits();
        let width = self.width;
        let centres = self.centres.len() / width;
        let contexts = self.contexts.len() / width;
        let is_inside = |pair: &u32| {
            ((pair >> row_bits) < centres as u32)
                & ((pair & ((1 << row_bits) - 1)) < contexts as u32)
        };
        assert!(width.is_multiple_of(ROW_STEP) && self.noise.outcomes() <= contexts);
        // SAFETY: every pair and every negative is checked to lie in the tables.
        vectorised!(simd => unsafe {
            assert!(pairs.iter().fold(true, |all, pair| all & is_inside(pair)));
            match width {
                USUAL_WIDTH => self.train_steps(simd, USUAL_WIDTH, pairs),
                _ => self.train_steps(simd, width, pairs),
            }
        });
    }

    /// # Safety
    /// The rows of every pair and of the noise must lie in the tables.
    #[inline(always)]
    unsafe fn train_steps<S: Simd>(&mut self, simd: S, width: usize, pairs: &[u32]) {
        let centres = self.centres.as_mut_ptr();
        let contexts = self.contexts.as_mut_ptr();
        let tables = Tables { centres, contexts, width, row_bits: self.grid.row_bits() };
        for start in (0..pairs.len()).step_by(DRAWN_STEPS * POSITIVES) {
            let steps = DRAWN_STEPS.min((pairs.len() - start).div_ceil(POSITIVES));
            let mut drawn = [0; POOL + DRAWN_STEPS];
            drawn[..POOL + steps].fill_with(|| self.noise.sample(&mut self.random));
            for step in 0..steps {
                prefetch_run(tables.context(drawn[step + POOL]), width);
                let rest = &pairs[start + step * POSITIVES..];
                let pool = &drawn[step..step + POOL];
                // SAFETY: the caller's promise.
                unsafe { self.train_step(simd, tables, rest, pool) };
            }
        }
    }

    /// Trains the first few of `pairs` and their negatives, and asks for the rows of later ones.
    ///
    /// # Safety
    /// As for [`Self::train_steps`].
    #[inline(always)]
    unsafe fn train_step<S: Simd>(&mut self, simd: S, tables: Tables, pairs: &[u32], pool: &[u32]) {
        let len = POSITIVES.min(pairs.len());
        let bits = self.random.bits();
        let mut rows = [tables.rows(pairs[0]); PAIRS];
        let mut rates = [0.0; PAIRS];
        for (at, &pair) in pairs[..len].iter().enumerate() {
            (rows[at], rates[at]) = (tables.rows(pair), self.rate);
        }
        // The negatives go to pairs that are evenly spread, from a random one on.
        let first = ((bits & 0xffff) as usize * len) >> 16;
        let offset = (bits >> 16) as usize % POOL;
        for at in 0..NEGATIVES {
            let pair = first + at * len / NEGATIVES;
            let [centre, _] = rows[if pair < len { pair } else { pair - len }];
            rows[POSITIVES + at] = [centre, tables.context(pool[(offset + at) % POOL])];
            rates[POSITIVES + at] = -self.rate * self.negatives * len as f32 / NEGATIVES as f32;
        }
        let mut coming = pairs.get(AHEAD..pairs.len().min(AHEAD + POSITIVES)).unwrap_or(&[]).iter();
        // SAFETY: the caller's promise.
        unsafe {
            pairs::step(
                simd,
                tables.width,
                (&rows, rates),
                (bits >> 48) as u16,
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
