//! Counts distinct values in little memory.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};

/// So many values are counted exactly.
pub const KEPT_HASHES: usize = 1 << 14;

/// Counts distinct texts from their smallest hashes: exactly up to [`KEPT_HASHES`], and beyond
/// that within 1%.
#[derive(Default)]
pub struct Distinct {
    smallest: BTreeSet<u64>,
    full_at: Option<u64>,
    texts: usize,
    bytes: usize,
}

impl Distinct {
    /// Adds a value whose text has so many bytes.
    #[inline]
    pub(super) fn add(&mut self, value: impl Hash, bytes: impl FnOnce() -> usize) {
        let hash = foldhash::quality::FixedState::default().hash_one(value);
        if self.full_at.is_none_or(|limit| hash < limit) && self.smallest.insert(hash) {
            self.texts += 1;
            self.bytes += bytes();
            if self.smallest.len() > KEPT_HASHES {
                self.full_at = self.smallest.pop_last();
            }
        }
    }

    /// The count, rounded up by four standard errors, and the mean length.
    pub(super) fn estimate(&self) -> (usize, usize) {
        let scaled = |limit: u64| KEPT_HASHES as f64 * (u64::MAX as f64 / limit as f64) * 1.03;
        let count = self.full_at.map_or(self.smallest.len(), |limit| scaled(limit) as usize);
        (count, self.bytes.div_ceil(self.texts.max(1)))
    }
}
