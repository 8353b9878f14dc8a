//! Trains the pairs of one bucket: a band of centres against a cell of contexts.

use fearless_simd::Simd;

use super::grid::Grid;
use crate::math::alias::Alias;
use crate::math::random::Random;
use crate::math::vector::{prefetch_run, vectorised};
use crate::skipgram::kernel::ROW_STEP;
use crate::skipgram::kernel::single::{self, TARGETS};

/// The most pairs that are read at once.
pub const PIECE: usize = 1 << 17;
/// The mean pairs of a centre that are grouped at once. Larger groups are quicker, but a hub then
/// meets the same few negatives all through its turn, which costs half a point of accuracy.
const GROUPED: usize = 2;

/// The contexts of one step. Each two bring one negative, of twice the weight.
const CONTEXTS: usize = TARGETS * 2 / 3;
/// The negatives that stay cached, and how many uses replace one.
const POOL: usize = 32;
const USES: usize = 4;
/// How many pairs ahead their context rows are asked for.
const AHEAD: usize = 20;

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

/// The negatives in use, and how often any was used.
struct Pool {
    rows: [u32; POOL],
    used: usize,
}

impl Trainer<'_> {
    /// Trains `pairs`, a few for each centre at a time.
    pub fn train(&mut self, pairs: &[u32]) {
        if pairs.is_empty() {
            return;
        }
        let mut pool = Pool { rows: std::array::from_fn(|_| self.draw_negative()), used: 0 };
        let mut ends = vec![0; self.grid.band_rows()];
        let mut grouped = vec![0; GROUPED * ends.len().max(128)];
        for pairs in pairs.chunks(grouped.len()) {
            let grouped = &mut grouped[..pairs.len()];
            self.group(pairs, &mut ends, grouped);
            vectorised!(simd => self.train_grouped(simd, &ends, grouped, &mut pool));
        }
    }

    /// Lists the contexts of `pairs` by centre, and where each centre's end.
    fn group(&self, pairs: &[u32], ends: &mut [u32], grouped: &mut [u32]) {
        let row_bits = self.grid.row_bits();
        ends.fill(0);
        for &pair in pairs {
            ends[(pair >> row_bits) as usize] += 1;
        }
        ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut last_row = 0;
        for &pair in pairs {
            let (end, row) = (&mut ends[(pair >> row_bits) as usize], pair & ((1 << row_bits) - 1));
            grouped[*end as usize] = row;
            *end += 1;
            last_row = last_row.max(row);
        }
        assert!(
            (last_row as usize) < self.contexts.len() / self.width
                && self.width.is_multiple_of(ROW_STEP)
        );
    }

    #[inline(always)]
    fn draw_negative(&mut self) -> u32 {
        let row = self.noise.sample(&mut self.random);
        prefetch_run(self.contexts[row as usize * self.width..][..self.width].as_ptr(), self.width);
        row
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn train_grouped<S: Simd>(&mut self, simd: S, ends: &[u32], grouped: &[u32], pool: &mut Pool) {
        let (width, rates) = (self.width, (self.rate, 2.0 * self.rate * self.negatives));
        let (mut rows, mut next, mut asked) = ([0; TARGETS], 0, 0);
        for (centre, &end) in ends.iter().enumerate() {
            while next < end as usize {
                let positives = CONTEXTS.min(end as usize - next);
                for &row in &grouped[asked..grouped.len().min(next + positives + AHEAD)] {
                    prefetch_run(self.contexts.as_ptr().wrapping_add(row as usize * width), width);
                    asked += 1;
                }
                prefetch_run(self.centres.as_ptr().wrapping_add((centre + 4) * width), width);
                match grouped[next..].first_chunk::<CONTEXTS>() {
                    Some(contexts) => rows[..CONTEXTS].copy_from_slice(contexts),
                    None => rows[..positives].copy_from_slice(&grouped[next..next + positives]),
                }
                // An odd pair brings its negative half the time.
                let bits = self.random.bits() as usize;
                let negatives = (positives + (bits & 1)) / 2;
                for k in 0..CONTEXTS / 2 {
                    rows[positives + k] = pool.rows[((bits >> 1) + k) % POOL];
                }
                let (centre, rows) =
                    (&mut self.centres[centre * width..][..width], &rows[..positives + negatives]);
                // SAFETY: `group` checked the contexts' rows, and `draw_negative` the negatives'.
                unsafe { single::step(simd, centre, (self.contexts, rows), positives, rates) };
                if (pool.used + negatives) / USES > pool.used / USES {
                    pool.rows[pool.used / USES % POOL] = self.draw_negative();
                }
                (next, pool.used) = (next + positives, pool.used + negatives);
            }
        }
    }
}
