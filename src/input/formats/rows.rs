//! The rows of an open table: one thread reads its pieces, and any can parse them.

use std::ops::Range;

use super::OpenTable;
use super::columnar::{Columnar, Slice};
use super::delimited::{Carry, DelimitedParser};
use super::graphml::GraphMl;
use super::json_lines::JsonParser;
use super::row::{Need, Row};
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

/// Turns pieces into rows.
pub struct RowParser<'t> {
    format: FormatParser<'t>,
    needs: &'t [Need],
    /// Whether a column that the head lacks is an error.
    needs_all: bool,
}

enum FormatParser<'t> {
    Delimited(&'t DelimitedParser<'t>),
    Json(&'t JsonParser<'t>),
    GraphMl(&'t GraphMl<'t>),
    Columnar(&'t Columnar<'t>),
}

impl OpenTable<'_> {
    /// Begins a pass. If `needs_all`, a column that the head lacks is an error.
    pub fn rows<'t>(&'t mut self, needs: &'t [Need], needs_all: bool) -> Result<Rows<'t>> {
        let mut carry = Carry::BETWEEN_ROWS;
        let (format, next_piece): (_, Box<dyn FnMut() -> _>) = match self {
            Self::Delimited(table) => {
                carry = std::mem::take(&mut table.carry);
                let blocks = &mut table.blocks;
                let next = move || Ok(blocks.take()?.map(TablePiece::Lines));
                (FormatParser::Delimited(&table.parser), Box::new(next))
            }
            Self::Json(table) => {
                let blocks = &mut table.blocks;
                let next = move || Ok(blocks.take()?.map(TablePiece::Lines));
                (FormatParser::Json(&table.parser), Box::new(next))
            }
            Self::GraphMl(table) => {
                let mut whole = Some(TablePiece::Whole);
                (FormatParser::GraphMl(table), Box::new(move || Ok(whole.take())))
            }
            Self::Columnar(table) => {
                let wanted = std::mem::take(&mut table.skipped)..usize::MAX;
                let mut slices = table.slices(needs, wanted)?;
                let next = move || Ok(slices()?.map(TablePiece::Slice));
                (FormatParser::Columnar(table), Box::new(next))
            }
        };
        Ok(Rows { next_piece, parser: RowParser { format, needs, needs_all }, carry })
    }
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

impl RowParser<'_> {
    /// Visits each row that ends in the piece, with its line.
    #[inline]
    pub fn parse(
        &self,
        carry: &mut Carry,
        piece: &TablePiece,
        mut visit: impl FnMut(Row, u64) -> Result<()>,
    ) -> Result<()> {
        match (&self.format, piece) {
            (FormatParser::Delimited(parser), TablePiece::Lines(block)) => {
                parser.parse(carry, block, visit)
            }
            (FormatParser::Json(parser), TablePiece::Lines(block)) => {
                parser.parse(block, self.needs, self.needs_all, visit)
            }
            (FormatParser::Columnar(table), TablePiece::Slice(slice)) => {
                table.parse(slice, self.needs, |cells, row| visit(Row::Cells(cells), row))
            }
            (FormatParser::GraphMl(table), _) => table.for_each(usize::MAX, &mut visit),
            _ => unreachable!("a table gives only its own kind of piece"),
        }
    }

    /// Visits what the last piece left.
    pub fn finish(
        &self,
        carry: Carry,
        visit: &mut dyn FnMut(Row, u64) -> Result<()>,
    ) -> Result<()> {
        match self.format {
            FormatParser::Delimited(parser) => parser.finish(carry, visit),
            _ => Ok(()),
        }
    }
}
