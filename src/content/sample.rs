//! Draws the batches of the features in a seeded order, a few at a time.

use super::products::drop_empty_rows;
use super::weigh::Weighted;
use super::weighting::Weighting;
use crate::data::features::FeaturesReader;
use crate::error::Result;
use crate::math::random::Permutation;
use crate::math::sparse::SparseRows;
use crate::parallel::part;

/// A chunk holds at most this many cells, unless one batch has more.
const CHUNK_CELLS: usize = 96 << 10;
/// A chunk holds at most this many rows: sixteen of the longest batches, enough for a shuffle.
const CHUNK_ROWS: usize = 4096;
/// More rows than this no longer move a mean or a leading component.
const STATISTICS_ROWS: usize = 1 << 19;

/// Some or all of the batches, cut into chunks by the shape of the features alone.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    seed: u64,
    all_batches: usize,
    batches: usize,
    batch_rows: usize,
    /// The number of chunks, at least one.
    pub chunks: usize,
    /// About how many rows they hold, not counting empty ones.
    pub rows: usize,
}

impl Sample {
    /// Batches that hold about `rows` rows with content, or all of them.
    pub fn new(input: &Weighted, rows: usize, seed: u64) -> Self {
        let profile = &input.features.profile;
        let (all_batches, batch_rows) = (profile.batches(), profile.batch_rows.max(1));
        let rows = rows.min(profile.filled_rows);
        let batches =
            (all_batches as u128 * rows as u128).div_ceil(profile.filled_rows.max(1) as u128);
        let group = (CHUNK_CELLS / input.batch_cells()).min(CHUNK_ROWS / batch_rows).max(1);
        let chunks = (batches as usize).div_ceil(group).max(1);
        Self { seed, all_batches, batches: batches as usize, batch_rows, chunks, rows }
    }

    /// As many batches as means, variances and principal components need.
    pub fn for_statistics(input: &Weighted, seed: u64) -> Self {
        Self::new(input, STATISTICS_ROWS, seed)
    }

    /// The memory of streaming `input`: one chunk being read, one in a channel and one in use,
    /// each with a rearranged copy, and one from which mini-batches are cut.
    pub fn memory(input: &Weighted) -> usize {
        input.open_bytes() + 7 * (8 * CHUNK_CELLS.max(input.batch_cells()) + 4 * CHUNK_ROWS)
    }

    /// The weighted rows of one chunk, without the empty ones. Each `shuffle` draws the batches in
    /// another order.
    pub fn read(
        &self,
        reader: &FeaturesReader,
        weighting: &Weighting,
        shuffle: usize,
        chunk: usize,
    ) -> Result<SparseRows> {
        let mut rows = weighting.apply(&self.read_raw(reader, shuffle, chunk)?);
        drop_empty_rows(&mut rows);
        Ok(rows)
    }

    /// The rows of that chunk, as they were given.
    pub fn read_raw(
        &self,
        reader: &FeaturesReader,
        shuffle: usize,
        chunk: usize,
    ) -> Result<SparseRows> {
        let order = Permutation::new(self.all_batches, &[self.seed, shuffle as u64]);
        reader.select(part(self.batches, self.chunks, chunk).flat_map(|position| {
            let first = order.at(position) * self.batch_rows;
            (first..first + self.batch_rows).filter_map(|node| u32::try_from(node).ok())
        }))
    }
}
