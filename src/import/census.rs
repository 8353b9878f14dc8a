//! How large a table is before it is imported, for forecasts.

use std::sync::Arc;
use std::time::Instant;

use super::batches::{BatchReader, Place};
use super::content_rows::is_key;
use super::distinct::{Distinct, KEPT_HASHES};
use super::gatherer::Batch;
use super::known_ids::spellings;
use super::numbering::Numbered;
use super::runs::Totals;
use super::source::Source;
use super::whole_rows::ColumnSets;
use super::{Counts, Kind, numbers};
use crate::data::csr::Shape;
use crate::data::dense;
use crate::data::features::Profile;
use crate::error::Result;
use crate::progress::Progress;

/// The length that is assumed of a feature's name or a label.
const NAME_BYTES: usize = 12;

/// The size of a table, before repeats are merged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// Its records, where a whole row of features is two.
    pub records: usize,
    /// Its edges, features, words, labels or titles.
    pub values: usize,
    /// Those of them that are features and no words.
    pub features: usize,
    /// Those among these that are in whole rows.
    pub features_in_rows: usize,
    /// The size of its whole rows.
    pub row_bytes: usize,
    /// The nodes of this table and the earlier ones.
    pub nodes: usize,
    /// The mean length of an id.
    pub id_bytes: usize,
    /// How often it names a node other than the one before.
    pub mentions: usize,
    /// A bound above its ids, if all are whole numbers.
    pub numbers_end: Option<usize>,
    /// Its distinct features, words or labels.
    pub keys: usize,
    /// Those of them that are words.
    pub words: usize,
    /// The mean length of a key.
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

/// The nodes of the tables that were counted so far.
#[derive(Default)]
pub struct CountedNodes {
    distinct: Distinct,
    has_texts: bool,
    numbers_end: usize,
}

/// The counting of one table.
struct Counter<'a> {
    kind: Kind,
    census: Census,
    totals: Totals,
    nodes: &'a mut CountedNodes,
    /// The keys that are no words, and the words.
    keys: [Distinct; 2],
    column_sets: &'a ColumnSets,
}

impl Counter<'_> {
    fn add_node(&mut self, provisional: u32) {
        self.census.mentions += 1;
        if let Some(id) = numbers::id_of(provisional) {
            self.nodes.distinct.add(id, || id.max(1).ilog10() as usize + 1);
            self.nodes.numbers_end = self.nodes.numbers_end.max(id as usize + 1);
        }
    }

    fn add_key(&mut self, key: &[u8]) {
        self.keys[usize::from(key[0] <= b' ')].add(key, || key.len());
    }

    fn add(&mut self, batch: &Batch) {
        self.totals.add(batch);
        self.nodes.has_texts |= batch.nodes.count() > 0;
        for (canonical, given) in batch.nodes.iter().map(spellings) {
            self.nodes.distinct.add(canonical, || given.len());
        }
        batch.keys.iter().for_each(|key| self.add_key(key));
        let sets = self.column_sets.all();
        for (&set, used) in &batch.whole_rows.used {
            let used = sets[set as usize].iter().zip(used).filter(|&(_, &is_used)| is_used);
            used.for_each(|(name, _)| self.add_key(name.as_bytes()));
        }
        drop(sets);
        batch.cells.chunk_by(|a, b| a.row == b.row).for_each(|cells| self.add_node(cells[0].row));
        for cell in batch.cells.iter().filter(|cell| is_key(cell.column)) {
            self.census.values += 1;
            if self.kind.is_edges() {
                self.add_node(cell.column);
            }
        }
        self.census.values += batch.whole_rows.values + batch.titles.count();
        self.census.row_bytes += batch.whole_rows.bytes();
        self.census.title_bytes += batch.titles.iter().map(<[u8]>::len).sum::<usize>();
    }
}

impl Census {
    /// Counts a table in one pass. `nodes` holds the nodes of the earlier tables.
    pub fn take(
        source: &Source,
        kind: Kind,
        nodes: &mut CountedNodes,
        progress: &Progress,
    ) -> Result<Self> {
        let started = Instant::now();
        source.dataset.prepare(None, progress)?;
        let column_sets = &Arc::default();
        let reader = BatchReader {
            source,
            kind,
            memory: source.working,
            number_limit: numbers::HIGHEST_LIMIT,
            column_sets,
            progress,
            is_due: &|| false,
        };
        let mut counter = Counter {
            kind,
            census: Self::default(),
            totals: Totals::default(),
            nodes,
            keys: Default::default(),
            column_sets,
        };
        let readings = reader.read(Place::default(), |batch| {
            counter.add(&batch);
            progress.check()
        })?;
        let Counter { census, totals, nodes, keys, .. } = counter;
        let [(others, other_bytes), (words, word_bytes)] = keys.map(|keys| keys.estimate());
        let numbers_end = (!nodes.has_texts).then_some(nodes.numbers_end);
        let (count, id_bytes) = nodes.distinct.estimate();
        Ok(Self {
            records: totals.cells,
            features: totals.features + totals.features_in_rows,
            features_in_rows: totals.features_in_rows,
            nodes: count.min(numbers_end.unwrap_or(count)),
            id_bytes,
            numbers_end,
            keys: others + words,
            words,
            key_bytes: (others * other_bytes + words * word_bytes)
                .div_ceil((others + words).max(1)),
            weighted: readings.iter().any(|reading| reading.weighted),
            reading_seconds: started.elapsed().as_secs_f64(),
            reader_bytes: source.dataset.take_most_held(),
            prepared_bytes: source.dataset.prepared_bytes(),
            ..census
        })
    }

    /// A table with so many `values` of so many `keys`, whose `nodes` are numbered from zero. If
    /// it has dense features, they are whole rows of 32 bits.
    pub fn of_size(kind: Kind, nodes: usize, values: usize, keys: usize) -> Self {
        let table = Self {
            records: values,
            values,
            nodes,
            id_bytes: nodes.max(1).ilog10() as usize + 1,
            mentions: if kind.is_edges() { 2 * values } else { values.min(nodes) },
            numbers_end: Some(nodes),
            keys,
            key_bytes: NAME_BYTES,
            ..Self::default()
        };
        match kind {
            Kind::Content if dense::suits(nodes, keys, values) => Self {
                records: 2 * nodes,
                features: values,
                features_in_rows: values,
                row_bytes: size_of::<f32>() * nodes * keys,
                ..table
            },
            Kind::Content => Self { features: values, ..table },
            _ => table,
        }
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
        let max_degree = (2 * self.values).isqrt().saturating_mul(10).min(nodes);
        let both_ways = Shape { nodes, arcs: 2 * self.values, max_degree, weighted: self.weighted };
        let empty = Profile::empty(nodes, self.keys, self.values);
        let features = self.keys - self.words;
        Counts {
            nodes: numbered(nodes - known, self.id_bytes),
            keys: numbered(self.keys, self.key_bytes),
            cells: self.values,
            one_way: Shape { arcs: self.values, ..both_ways },
            both_ways,
            profile: Profile {
                rows: nodes,
                filled_rows: nodes.min(self.values),
                dense_columns: if dense::suits(nodes, features, self.features) {
                    features
                } else {
                    0
                },
                cells: self.values,
                largest_batch: 2 * empty.batch_rows * self.values.div_ceil(nodes.max(1)),
                greatest: 1.0,
                ..empty
            },
            title_bytes: self.title_bytes,
            ..Counts::default()
        }
    }
}
