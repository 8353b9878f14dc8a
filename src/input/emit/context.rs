//! What the readers of a table's files must know of the table as a whole.

use std::hash::BuildHasher;

use crate::data::ids::IdsReader;
use crate::data::ids::spelling::canonical;
use crate::input::names::withheld::Withheld;
use crate::math::vector::prefetch;

/// What holds for all files of a table.
pub struct TableContext<'a> {
    pub row_ids: RowIds,
    pub withheld: &'a Withheld,
    /// The papers that have a record, if citations of others are dropped.
    pub papers: Option<IdSet>,
    /// The nodes of the run that the table adds to.
    pub known_nodes: IdsReader<'a>,
    /// What stands between the labels in one cell.
    pub label_separator: Option<char>,
    /// The names from a file that holds only the header, as Neo4j has.
    pub header: &'a [String],
}

/// Which node each row is.
pub enum RowIds {
    /// Consecutive numbers.
    Numbered { first: u64 },
    /// The ids of a file, end to end; id `i` runs from `bounds[i]` to `bounds[i + 1]`.
    Listed { text: String, bounds: Vec<usize> },
}

/// Ids in any spelling, as hashes of 64 bits.
#[derive(Default)]
pub struct IdSet {
    /// Ascending.
    hashes: Vec<u64>,
    /// Where the hashes begin that start with each pattern of bits, so that few must be compared.
    starts: Vec<u32>,
}

impl IdSet {
    /// What an id takes, in a vector that may be half empty.
    pub const ID_BYTES: usize = 20;

    #[inline]
    pub fn hash(id: &str) -> u64 {
        foldhash::quality::FixedState::default().hash_one(&*canonical(id))
    }

    pub fn new(mut hashes: Vec<u64>) -> Self {
        hashes.sort_unstable();
        hashes.dedup();
        let buckets = hashes.len() / 2 + 1;
        let mut starts = vec![0; buckets + 1];
        hashes.iter().for_each(|&hash| starts[bucket(hash, buckets) + 1] += 1);
        (0..buckets).for_each(|at| starts[at + 1] += starts[at]);
        Self { hashes, starts }
    }

    /// Asks for what [`Self::contains`] will read for these hashes, so that their misses overlap.
    pub fn fetch(&self, hashes: &[u64]) {
        let start =
            |&hash: &u64| self.starts.get(bucket(hash, self.starts.len().saturating_sub(1)));
        hashes.iter().filter_map(start).for_each(|start| prefetch(start));
        for &start in hashes.iter().filter_map(start) {
            prefetch(self.hashes.as_ptr().wrapping_add(start as usize));
        }
    }

    #[inline]
    pub fn contains(&self, id: &str) -> bool {
        let hash = Self::hash(id);
        match self.starts.get(bucket(hash, self.starts.len().saturating_sub(1))..) {
            Some(&[start, end, ..]) => self.hashes[start as usize..end as usize].contains(&hash),
            _ => false,
        }
    }
}

#[inline]
fn bucket(hash: u64, buckets: usize) -> usize {
    ((u128::from(hash) * buckets as u128) >> 64) as usize
}
