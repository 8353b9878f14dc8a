//! Turns the records of a user's table into numbered, sorted files, in bounded memory.
//!
//! Every table takes the same three steps: read it once under provisional numbers, merge the
//! dictionaries into final numbers, and sort the cells. Each step checkpoints in a journal.
//! [`roles`] then deals the labelled nodes to training and test.

mod assemble;
mod batches;
mod buckets;
pub mod census;
mod content_rows;
mod content_writer;
mod dense_writer;
mod dictionary;
mod distinct;
mod gatherer;
mod giveaways;
mod known_ids;
mod merge;
mod minus_one;
mod numbering;
mod numbers;
mod packed;
pub mod roles;
mod runs;
mod similar_classes;
pub mod source;
mod spill;
mod stage;
pub mod summary;
pub(crate) mod tables;
#[cfg(test)]
mod tests;
mod whole_rows;
pub(crate) mod words;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::numbering::{MOST_NODES, Numbered};
pub use self::stage::Import;
use crate::data::csr::{Graph, Shape};
use crate::data::features::{Features, Profile};
use crate::data::ids::{Ids, Titles};
use crate::data::strings::Strings;
use crate::engine::stage::Files;
use crate::error::Result;
use crate::input::Reading;
use crate::storage::file::FileRef;
use crate::storage::sort::Cell;

/// The column of a record that only says that its node exists.
pub const NO_KEY: u32 = u32::MAX;

/// The column of a label that turned out to stand for none.
const UNLABELLED: u32 = NO_KEY - 1;

const IDS: &str = "ids";
const KEYS: &str = "keys";
const COUNTS: &str = "counts";
const ONE_WAY: &str = "directed";
const BOTH_WAYS: &str = "undirected";
const FEATURES: &str = "features.arrow";
const DENSE: &str = "features.f16";
const FREQUENCIES: &str = "frequencies.u32";
const TITLES: &str = "titles";
const PLACES: &str = "places.u32";
const TABLE: &str = "table.cells";

/// What a table is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Kind {
    /// The graph.
    Edges {
        /// Whether an edge leads one way only.
        directed: bool,
    },
    /// Features and the words of texts.
    Content,
    /// The beginnings of texts.
    Titles,
    /// As much of texts as a sentence encoder reads.
    Texts,
    /// Classes.
    Labels,
    /// Which nodes train, validate and test.
    Split,
    /// When each node appeared.
    Years,
    /// Fixed shuffles of the labelled nodes, a column each.
    Orders,
}

impl Kind {
    /// What the user calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Edges { .. } => "edges",
            Self::Content => "content",
            Self::Titles => "titles",
            Self::Texts => "texts",
            Self::Labels => "labels",
            Self::Split => "split",
            Self::Years => "years",
            Self::Orders => "orders",
        }
    }

    /// Whether it keeps each node's text, which the content has read already.
    pub fn keeps_text(self) -> bool {
        matches!(self, Self::Titles | Self::Texts)
    }

    fn is_edges(self) -> bool {
        matches!(self, Self::Edges { .. })
    }
}

/// What an import found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// The table's nodes.
    pub nodes: Numbered,
    /// Its features, labels or titles.
    pub keys: Numbered,
    /// Its records after merging; undirected edges count once.
    pub cells: usize,
    /// The records that were merged into another.
    pub repeats: usize,
    /// The loops that were dropped.
    pub self_loops: usize,
    /// The edges that were dropped for a weight of zero.
    pub zero_weights: usize,
    /// Its nodes that have no edge.
    pub isolated: usize,
    /// Its nodes that no arc leaves.
    pub dead_ends: usize,
    /// Its labels of -1 that were read as no label.
    pub unlabelled: usize,
    /// How each file was read.
    pub readings: Vec<Reading>,
    /// The first node that was given two values where it can have one.
    conflict: Option<u32>,
    one_way: Shape,
    both_ways: Shape,
    profile: Profile,
    title_bytes: usize,
}

/// An imported table.
#[derive(Clone)]
pub struct Imported {
    /// What was found.
    pub counts: Counts,
    /// The nodes of this table and the earlier ones.
    pub ids: Ids,
    kind: Kind,
    files: Files,
}

/// Cells in order, with the names of their columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CellTable {
    /// The cells.
    pub cells: FileRef,
    /// How many there are.
    pub len: usize,
    /// The name of each column, ascending.
    pub keys: Strings,
}

impl CellTable {
    /// The value that each of `nodes` has, such as its year; NaN for a node that has none.
    pub fn values(&self, nodes: Range<usize>) -> Result<Vec<f32>> {
        let file = self.cells.open()?;
        let mut first = 0..self.len;
        while !first.is_empty() {
            let middle = first.start.midpoint(first.end);
            match (file.item::<Cell>(middle)?.row as usize) < nodes.start {
                true => first.start = middle + 1,
                false => first.end = middle,
            }
        }
        let mut cursor = file.cursor::<Cell>(first.start..self.len, 1 << 16);
        let mut values = vec![f32::NAN; nodes.len()];
        while let Some(cell) = cursor.next_if(|cell| (cell.row as usize) < nodes.end)? {
            if cell.column != NO_KEY {
                values[cell.row as usize - nodes.start] = cell.value();
            }
        }
        Ok(values)
    }
}

impl Imported {
    /// The graph that walks follow.
    pub fn graph(&self) -> Graph {
        match self.kind {
            Kind::Edges { directed: true } => self.citations(),
            _ => self.both_ways(),
        }
    }

    /// The edges in the direction that the files gave.
    pub fn citations(&self) -> Graph {
        Graph::new(&self.files, ONE_WAY, self.counts.one_way)
    }

    /// The graph with every edge in both directions.
    pub fn both_ways(&self) -> Graph {
        Graph::new(&self.files, BOTH_WAYS, self.counts.both_ways)
    }

    /// The content.
    pub fn features(&self) -> Features {
        let (batches, frequencies) = (self.files.get(FEATURES), self.files.get(FREQUENCIES));
        let profile = self.counts.profile;
        let dense = (profile.dense_columns > 0).then(|| self.files.get(DENSE));
        Features { profile, batches, frequencies, dense }
    }

    /// The names of the features or labels, ascending.
    pub fn keys(&self) -> Strings {
        Strings::new(&self.files, KEYS, self.counts.keys.fresh, self.counts.keys.fresh_bytes)
    }

    /// The titles.
    pub fn titles(&self) -> Titles {
        let texts = Strings::new(&self.files, TITLES, self.counts.cells, self.counts.title_bytes);
        Titles { texts, places: self.files.get(PLACES) }
    }

    /// The labels, split, years or orders.
    pub fn table(&self) -> CellTable {
        CellTable { cells: self.files.get(TABLE), len: self.counts.cells, keys: self.keys() }
    }
}
