//! How large a table is before it is imported, for forecasts.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::time::Instant;

use super::numbering::Numbered;
use super::source::Source;
use super::{Counts, Kind};
use crate::data::csr::Shape;
use crate::data::features::Profile;
use crate::error::Result;
use crate::progress::Progress;

const KEPT_HASHES: usize = 1 << 14;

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
    fn add(&mut self, text: &str) {
        let hash = foldhash::quality::FixedState::default().hash_one(text);
        if self.full_at.is_none_or(|limit| hash < limit) && self.smallest.insert(hash) {
            (self.texts, self.bytes) = (self.texts + 1, self.bytes + text.len());
            if self.smallest.len() > KEPT_HASHES {
                self.full_at = self.smallest.pop_last();
            }
        }
    }

    /// The count, rounded up by four standard errors, and the mean length.
    fn estimate(&self) -> (usize, usize) {
        let scaled = |limit: u64| KEPT_HASHES as f64 * (u64::MAX as f64 / limit as f64) * 1.03;
        let count = self.full_at.map_or(self.smallest.len(), |limit| scaled(limit) as usize);
        (count, self.bytes.div_ceil(self.texts.max(1)))
    }
}

/// The size of a table, before repeats are merged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// Its records.
    pub records: usize,
    /// The nodes of this table and the earlier ones.
    pub nodes: usize,
    /// The mean length of an id.
    pub id_bytes: usize,
    /// Its distinct features, labels or titles.
    pub keys: usize,
    /// The mean length of one.
    pub key_bytes: usize,
    /// Whether its edges have weights.
    pub weighted: bool,
    /// The total length of its titles.
    pub title_bytes: usize,
    /// How long it took to read once. Formats differ a hundredfold in that.
    pub reading_seconds: f64,
    /// The most that its reader holds.
    pub reader_bytes: usize,
    /// The disk that its reader takes.
    pub prepared_bytes: usize,
}

impl Census {
    /// Counts a table in one pass. `nodes` holds the nodes of the earlier tables.
    pub fn take(
        source: &Source,
        kind: Kind,
        nodes: &mut Distinct,
        progress: &Progress,
    ) -> Result<Self> {
        let (mut records, mut title_bytes, mut keys) = (0, 0, Distinct::default());
        let started = Instant::now();
        source.dataset.prepare(None, progress)?;
        let readings = source.read(kind, |record| {
            records += 1;
            nodes.add(record.node);
            if kind == Kind::Titles {
                title_bytes += record.key.len();
            } else if !record.key.is_empty() {
                if kind.is_edges() { &mut *nodes } else { &mut keys }.add(record.key);
            }
            progress.check()
        })?;
        let ((nodes, id_bytes), (keys, key_bytes)) = (nodes.estimate(), keys.estimate());
        let weighted = readings.iter().any(|reading| reading.weighted);
        let reader_bytes = source.dataset.take_most_held();
        let reading_seconds = started.elapsed().as_secs_f64();
        Ok(Self {
            records,
            nodes,
            id_bytes,
            keys,
            key_bytes,
            weighted,
            title_bytes,
            reading_seconds,
            reader_bytes,
            prepared_bytes: source.dataset.prepared_bytes(),
        })
    }

    /// The least that the count of nodes may stand for, since large ones are rounded up.
    pub fn fewest_nodes(&self) -> usize {
        if self.nodes <= KEPT_HASHES { self.nodes } else { self.nodes / 100 * 94 }
    }

    /// What an import would find, after `known` nodes.
    pub(super) fn counts(&self, known: usize) -> Counts {
        let numbered =
            |fresh, mean| Numbered { fresh, fresh_bytes: fresh * mean, ..<_>::default() };
        let nodes = self.nodes.max(known);
        let max_degree = (2 * self.records).isqrt().saturating_mul(10).min(nodes);
        let both_ways =
            Shape { nodes, arcs: 2 * self.records, max_degree, weighted: self.weighted };
        let empty = Profile::empty(nodes, self.keys, self.records);
        Counts {
            nodes: numbered(nodes - known, self.id_bytes),
            keys: numbered(self.keys, self.key_bytes),
            cells: self.records,
            one_way: Shape { arcs: self.records, ..both_ways },
            both_ways,
            profile: Profile {
                rows: nodes,
                filled_rows: nodes.min(self.records),
                cells: self.records,
                largest_batch: 2 * empty.batch_rows * self.records.div_ceil(nodes.max(1)),
                greatest: 1.0,
                ..empty
            },
            title_bytes: self.title_bytes,
            ..Counts::default()
        }
    }
}
