//! What the rows of the content say as wholes: which are copies, and which hold only zeros.
//!
//! A reader notes that in cells whose columns lie above every key's.

use serde::{Deserialize, Serialize};

use super::MOST_NODES;
use super::merge::{Merged, narrowed};
use super::whole_rows::{FIRST_POINTER, Pointer};
use crate::input::RowNote;
use crate::storage::sort::Cell;

const ZEROS: u32 = MOST_NODES as u32;
const TEXT: u32 = ZEROS + 1;
/// Each set of feature columns has one of the columns from here on.
const FEATURES: u32 = ZEROS + 2;

/// The cell that stands for a note.
pub fn noted(row: u32, note: RowNote) -> Cell {
    // A positive float, whatever the digest.
    let cell = |column, digest: u32| Cell { row, column, payload: digest >> 2 | 1 << 23 };
    match note {
        RowNote::Zeros => cell(ZEROS, 0),
        RowNote::Text { digest } => cell(TEXT, digest),
        RowNote::Features { columns, digest } => {
            cell(FEATURES + columns % (FIRST_POINTER - FEATURES), digest)
        }
    }
}

/// Whether the column is a key's, and no note's.
#[inline]
pub fn is_key(column: u32) -> bool {
    column < ZEROS
}

/// The cell with its column moved round, so that a row's notes sort before its keys.
#[inline]
pub fn notes_first(cell: Cell) -> Cell {
    Cell { column: cell.column.wrapping_sub(ZEROS), ..cell }
}

/// What is known of the row that is being written.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct OpenRow {
    pub row: u32,
    /// How often its text was given, and its features.
    copies: [usize; 2],
    /// Whether it was given features, and has no cell for any yet.
    pub lacks_cell: bool,
    /// The set of columns of its last whole row.
    last_set: Option<u32>,
}

/// What a position of a row comes to.
pub enum Entry {
    /// A value, or a pointer to a whole row.
    Cell(Cell),
    Nothing,
    /// The features of the row were given twice, and differently.
    Conflict,
}

impl OpenRow {
    pub fn new(row: u32) -> Self {
        Self { row, ..Self::default() }
    }

    /// Takes the next position, as [`notes_first`] sorts them. The first `words` keys are words.
    #[inline]
    pub fn take(&mut self, merged: Merged, words: u32) -> Entry {
        let Merged { row, payload, .. } = merged;
        let first = Cell { row, column: merged.column.wrapping_add(ZEROS), payload };
        match first.column {
            column @ ..ZEROS => {
                let is_feature = column >= words;
                let copies = self.copies[usize::from(is_feature)].clamp(1, merged.count);
                let sum = merged.positive + merged.negative;
                let value = narrowed(if copies == 1 { sum } else { sum / copies as f64 });
                if value != 0.0 {
                    self.lacks_cell &= !is_feature;
                    return Entry::Cell(Cell::new(row, column, value));
                }
            }
            ZEROS => self.lacks_cell = true,
            // Different texts of a node are parts of one.
            TEXT => self.copies[0] = if merged.agrees() { merged.count } else { 1 },
            // The notes have shown that the rows of one set are copies.
            _ if let Some(Pointer { set, .. }) = Pointer::of(first) => {
                self.lacks_cell = false;
                if self.last_set.replace(set) != Some(set) {
                    return Entry::Cell(first);
                }
            }
            _ if !merged.agrees() => return Entry::Conflict,
            _ => {
                self.copies[1] = self.copies[1].max(merged.count);
                self.lacks_cell = true;
            }
        }
        Entry::Nothing
    }
}
