//! Gathers records into batches of cells, on any thread.

use std::sync::Arc;

use super::batches::Place;
use super::dictionary::{Texts, same};
use super::known_ids::dictionary_entry;
use super::whole_rows::{ColumnSets, RowBatch};
use super::{Kind, NO_KEY, content_rows, numbers, words};
use crate::error::Result;
use crate::input::{FeatureNames, Record, Sink};
use crate::storage::sort::Cell;

const BATCH_CELLS: usize = 1 << 13;
const BATCH_BYTES: usize = 256 << 10;
/// The beginning of a text is enough to recognise it by.
const TITLE_BYTES: usize = 160;
/// Many times what the longest input of a BERT takes.
const TEXT_BYTES: usize = 16 << 10;

/// Records on their way from the reader to the dictionaries. Cells point into the texts.
#[derive(Default)]
pub struct Batch {
    pub nodes: Texts,
    pub keys: Texts,
    pub cells: Vec<Cell>,
    /// Those of its cells that are features.
    pub features: usize,
    pub whole_rows: RowBatch,
    /// The title of each cell, in a table of titles.
    pub titles: Texts,
    /// If a checkpoint is to follow it, the reader's part of that.
    pub checkpoint: Option<Place>,
    last_node: Option<u32>,
}

impl Batch {
    /// The memory of what it holds beside its cells.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        let texts = self.nodes.entry_bytes() + self.keys.entry_bytes() + self.titles.entry_bytes();
        texts + self.whole_rows.bytes()
    }
}

/// What becomes of a table's records.
#[derive(Clone)]
pub struct Rules {
    pub kind: Kind,
    /// Whether a key is a text that stands for its words.
    pub has_words: bool,
    /// The ids that are numbers below this need no dictionary.
    pub number_limit: u32,
    pub column_sets: Arc<ColumnSets>,
}

/// Where full batches go.
pub trait Outlet {
    fn send(&mut self, batch: Batch) -> Result<()>;
}

/// Fills one batch after another.
pub struct Gatherer<O> {
    pub rules: Rules,
    pub outlet: O,
    pub batch: Batch,
    lowered: String,
    /// The names of the last whole row, and the number of their set.
    last_set: Option<(Arc<FeatureNames>, Option<u32>)>,
}

impl<O: Outlet> Gatherer<O> {
    pub fn new(rules: Rules, outlet: O) -> Self {
        Self { rules, outlet, batch: Batch::default(), lowered: String::new(), last_set: None }
    }

    #[inline(always)]
    fn numbered(&self, id: &str) -> Option<u32> {
        numbers::provisional(numbers::parse(id)?, self.rules.number_limit)
    }

    #[inline(always)]
    fn row(&mut self, node: &str) -> u32 {
        if let Some(row) = self.numbered(node) {
            return row;
        }
        let Batch { nodes, last_node, .. } = &mut self.batch;
        let node = dictionary_entry(node);
        // Most files list a node's records together.
        match *last_node {
            Some(last) if same(nodes.get(last as usize), node.as_bytes()) => last,
            _ => *last_node.insert(nodes.push(node.as_bytes())),
        }
    }

    #[inline(always)]
    fn column(&mut self, key: &str) -> u32 {
        if key.is_empty() {
            return NO_KEY;
        }
        if !self.rules.kind.is_edges() {
            self.batch.features += usize::from(!self.rules.has_words);
            return self.batch.keys.push(key.as_bytes());
        }
        self.numbered(key)
            .unwrap_or_else(|| self.batch.nodes.push(dictionary_entry(key).as_bytes()))
    }

    /// Sends the batch on if it is full, and says whether it was.
    #[inline(always)]
    fn send_if_full(&mut self) -> Result<bool> {
        if self.batch.cells.len() < BATCH_CELLS && self.batch.bytes() < BATCH_BYTES {
            return Ok(false);
        }
        self.send().map(|()| true)
    }

    /// Sends the batch on.
    #[cold]
    pub fn send(&mut self) -> Result<()> {
        self.outlet.send(std::mem::take(&mut self.batch))
    }

    fn take_words(&mut self, node: &str, text: &str, value: f32) -> Result<()> {
        let mut row = self.row(node);
        // A text may have no word.
        self.batch.cells.push(Cell::new(row, NO_KEY, value));
        let mut lowered = std::mem::take(&mut self.lowered);
        words::visit(text, &mut lowered, |word| {
            let column = self.batch.keys.push(word.as_bytes());
            self.batch.cells.push(Cell::new(row, column, value));
            if self.send_if_full()? {
                row = self.row(node);
            }
            Ok(())
        })?;
        self.lowered = lowered;
        Ok(())
    }

    fn set_of(&mut self, names: &Arc<FeatureNames>) -> Option<u32> {
        let last = self.last_set.take().filter(|(last, _)| Arc::ptr_eq(last, names));
        let number = || (names.clone(), self.rules.column_sets.number(names.names()));
        let known = last.unwrap_or_else(number);
        self.last_set.insert(known).1
    }

    #[inline]
    pub fn take(&mut self, Record { node, key, value, note }: Record) -> Result<()> {
        match note {
            Some(_) if self.rules.kind.keeps_text() => {}
            Some(note) => {
                let row = self.row(node);
                self.batch.cells.push(content_rows::noted(row, note));
            }
            None if self.rules.has_words => self.take_words(node, key, value)?,
            None if self.rules.kind.keeps_text() => {
                // Titles stay in the file's order. The cell says which is this node's.
                let most = if self.rules.kind == Kind::Texts { TEXT_BYTES } else { TITLE_BYTES };
                let title = &key[..key.floor_char_boundary(most)];
                let payload = self.batch.titles.push(title.as_bytes());
                let row = self.row(node);
                self.batch.cells.push(Cell { row, column: NO_KEY, payload });
            }
            None => {
                let cell = Cell::new(self.row(node), self.column(key), value);
                self.batch.cells.push(cell);
            }
        }
        self.send_if_full().map(drop)
    }

    #[inline]
    pub fn take_edge(&mut self, ends: [u32; 2], weight: f32) -> Result<()> {
        let [Some(row), Some(column)] =
            ends.map(|end| numbers::provisional(end, self.rules.number_limit))
        else {
            return (|record: Record| self.take(record)).take_edge(ends, weight);
        };
        self.batch.cells.push(Cell::new(row, column, weight));
        if self.batch.cells.len() < BATCH_CELLS { Ok(()) } else { self.send() }
    }

    pub fn take_row(
        &mut self,
        node: &str,
        names: &Arc<FeatureNames>,
        values: &[f32],
    ) -> Result<()> {
        let filled: u32 = values.iter().map(|&value| u32::from(value != 0.0)).sum();
        // A row that is mostly zeros is smaller as cells.
        let stays_whole = self.rules.kind == Kind::Content && 8 * filled as usize >= values.len();
        let Some(set) = stays_whole.then(|| self.set_of(names)).flatten() else {
            return names.records(node, values).try_for_each(|record| self.take(record));
        };
        let row = self.row(node);
        self.batch.whole_rows.push(row, set, values, filled as usize);
        self.send_if_full().map(drop)
    }
}
