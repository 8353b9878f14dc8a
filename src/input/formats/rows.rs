//! The rows of an open table: one thread reads its pieces, and any can parse them.

use std::ops::Range;

use super::RowParser;
use super::columnar::Slice;
use super::delimited::Carry;
use super::row::Row;
use crate::error::Result;
use crate::input::emit::pieces::Piece;
use crate::input::files::text::Block;

/// Some consecutive rows, not yet parsed.
pub enum TablePiece {
    Lines(Block),
    Slice(Slice),
    /// A file that can't be cut.
    Whole,
}

impl TablePiece {
    /// The numbers of its lines or rows.
    pub fn numbers(&self) -> Range<u64> {
        match self {
            Self::Lines(Block { numbers, .. }) | Self::Slice(Slice { numbers, .. }) => {
                numbers.clone()
            }
            Self::Whole => 0..0,
        }
    }
}

impl Piece for TablePiece {
    fn bytes(&self) -> usize {
        match self {
            Self::Lines(block) => block.bytes(),
            Self::Slice(slice) => slice.batch.get_array_memory_size(),
            Self::Whole => usize::MAX,
        }
    }
}

/// One pass over a table.
pub struct Rows<'t> {
    pub next_piece: Box<dyn FnMut() -> Result<Option<TablePiece>> + 't>,
    pub parser: RowParser<'t>,
    /// What the parser begins with.
    pub carry: Carry,
}

impl Rows<'_> {
    /// Visits each row with its line, on this thread.
    pub fn for_each(mut self, visit: &mut dyn FnMut(Row, u64) -> Result<()>) -> Result<()> {
        while let Some(piece) = (self.next_piece)()? {
            self.parser.parse(&mut self.carry, &piece, &mut *visit)?;
        }
        self.parser.finish(self.carry, visit)
    }
}
