//! Gathers a table's records into batches, on the thread that reads the files.

use serde::{Deserialize, Serialize};

use super::dictionary::{Texts, same};
use super::known_ids::dictionary_entry;
use super::source::{Source, title};
use super::{Kind, NO_KEY, TITLES, content_rows, words};
use crate::data::strings::StringsWriter;
use crate::engine::journal::Journal;
use crate::error::Result;
use crate::input::{Bookmark, Reading, Record, Sink, Table};
use crate::parallel::Emit;
use crate::storage::file::Mark;
use crate::storage::sort::Cell;

const BATCH_RECORDS: usize = 1 << 13;
const BATCH_BYTES: usize = 256 << 10;

/// How far the reading has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    /// The finished tables, and how their files were read.
    tables: usize,
    readings: Vec<Reading>,
    bookmark: Bookmark,
}

/// Records on their way from the reader to the dictionaries. Cells point into the texts.
pub struct Batch {
    pub nodes: Texts,
    pub keys: Texts,
    pub cells: Vec<Cell>,
    /// If a checkpoint is to follow it, the reader's part of that.
    pub checkpoint: Option<(Place, Vec<Mark>)>,
    last_node: Option<u32>,
}

impl Batch {
    fn new() -> Self {
        let texts = || Texts::with_room(2 * BATCH_RECORDS, BATCH_BYTES);
        let cells = Vec::with_capacity(BATCH_RECORDS);
        Self { nodes: texts(), keys: texts(), cells, checkpoint: None, last_node: None }
    }

    #[inline(always)]
    fn row(&mut self, node: &str) -> u32 {
        let node = dictionary_entry(node);
        // Most files list a node's records together.
        if let Some(last) = self.last_node
            && same(self.nodes.get(last as usize), node.as_bytes())
        {
            return last;
        }
        self.nodes.push(node.as_bytes());
        *self.last_node.insert(self.nodes.count() as u32 - 1)
    }

    #[inline(always)]
    fn push(&mut self, row: u32, key: &str, value: f32, keys_are_nodes: bool) {
        let keys = if keys_are_nodes { &mut self.nodes } else { &mut self.keys };
        let column = if key.is_empty() {
            NO_KEY
        } else {
            keys.push(if keys_are_nodes { dictionary_entry(key) } else { key.into() }.as_bytes());
            keys.count() as u32 - 1
        };
        self.cells.push(Cell::new(row, column, value));
    }

    /// Sends it on if it is full, and says whether it was.
    #[inline(always)]
    fn send_if_full(&mut self, emit: Emit<Self>) -> Result<bool> {
        let bytes = self.nodes.entry_bytes() + self.keys.entry_bytes();
        if self.cells.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            return Ok(false);
        }
        self.send(emit).map(|()| true)
    }

    #[cold]
    fn send(&mut self, emit: Emit<Self>) -> Result<()> {
        emit(std::mem::replace(self, Self::new()))
    }
}

struct Parser<'a> {
    journal: &'a Journal<'a>,
    emit: Emit<'a, Batch>,
    keys_are_nodes: bool,
    /// Whether a key is a text that stands for its words.
    has_words: bool,
    place: Place,
    batch: Batch,
    lowered: String,
    titles: Option<StringsWriter>,
}

impl Sink for Parser<'_> {
    fn take(&mut self, Record { node, key, value, note }: Record) -> Result<()> {
        let (batch, emit) = (&mut self.batch, &mut *self.emit);
        let mut row = batch.row(node);
        if let Some(note) = note {
            if self.titles.is_none() {
                batch.cells.push(content_rows::noted(row, note));
            }
        } else if self.has_words {
            words::visit(key, &mut self.lowered, |word| {
                batch.push(row, word, value, false);
                if batch.send_if_full(emit)? {
                    row = batch.row(node);
                }
                Ok(())
            })?;
        } else if let Some(titles) = &mut self.titles {
            // Titles stay in the file's order. The cell says which is this node's.
            let payload = titles.push(title(key).as_bytes())? as u32;
            batch.cells.push(Cell { row, column: NO_KEY, payload });
        } else {
            batch.push(row, key, value, self.keys_are_nodes);
        }
        batch.send_if_full(emit).map(drop)
    }

    fn check(&self) -> Result<()> {
        self.journal.ctx.progress.check()
    }

    fn pass(&mut self, bookmark: &Bookmark) -> Result<()> {
        if !self.journal.is_due(0) {
            return self.check();
        }
        let mut marks = Vec::new();
        if let Some(titles) = &mut self.titles {
            marks.extend(titles.marks()?);
        }
        let place = Place { bookmark: bookmark.clone(), ..self.place.clone() };
        self.batch.checkpoint = Some((place, marks));
        self.batch.send(self.emit)
    }
}

/// Sends the records of `kind` after `place`. Returns how each file was read, and the titles.
pub fn parse(
    (source, kind): (&Source, Kind),
    place: Place,
    journal: &Journal,
    emit: Emit<Batch>,
) -> Result<(Vec<Reading>, Option<StringsWriter>)> {
    let (ctx, keys_are_nodes) = (journal.ctx, kind.is_edges());
    let mut parser = Parser {
        journal,
        emit,
        keys_are_nodes,
        has_words: false,
        place,
        batch: Batch::new(),
        lowered: String::new(),
        titles: (kind == Kind::Titles).then(|| StringsWriter::create(ctx, TITLES)).transpose()?,
    };
    for table in source.tables(kind).skip(parser.place.tables) {
        parser.has_words = (kind, table) == (Kind::Content, Table::Text);
        let bookmark = std::mem::take(&mut parser.place.bookmark);
        let readings = source.dataset.read_from(table, bookmark, &mut parser)?;
        parser.place.readings.extend(readings);
        parser.place.tables += 1;
    }
    (parser.emit)(parser.batch)?;
    Ok((parser.place.readings, parser.titles))
}
