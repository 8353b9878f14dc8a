//! The ways in which a table's rows or a matrix's entries are stored.
//!
//! A new way to store rows is a file here, a case of each `match` below, and a line in
//! `layouts::Format::detect`.

mod arrays;
pub mod columnar;
pub mod delimited;
mod dialect;
mod graphml;
pub mod head;
pub mod header;
mod ipc;
mod json_lines;
pub mod matrix;
mod pages;
pub mod row;
pub mod rows;
mod scalars;
mod splitter;

use std::path::Path;

use self::columnar::{Columnar, Container};
use self::delimited::{Carry, Delimited, DelimitedParser};
use self::graphml::GraphMl;
use self::head::{Added, Head};
use self::json_lines::{JsonLines, JsonParser};
use self::row::{Need, Row};
use self::rows::{Rows, TablePiece};
use crate::error::Result;
use crate::input::files::json_items::Framing;
use crate::input::files::opener::Opener;
use crate::input::files::paths;
use crate::input::names::databases::Database;
use crate::input::names::expected::Names;

/// How a table's rows are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Delimited,
    Json(Framing),
    GraphMl,
    Columnar(Container),
}

/// A table whose rows are ready to be read.
pub enum OpenTable<'a> {
    Delimited(Box<Delimited<'a>>),
    Json(JsonLines<'a>),
    GraphMl(GraphMl<'a>),
    Columnar(Columnar<'a>),
}

impl Storage {
    /// Opens a table, with all that tells its columns apart.
    pub fn open<'a>(
        self,
        path: &'a Path,
        names: Names,
        opener: Opener<'a>,
    ) -> Result<(Head, OpenTable<'a>)> {
        let mut head = Head::default();
        let table = match self {
            Self::Delimited => {
                OpenTable::Delimited(Delimited::open(path, names, opener, &mut head)?.into())
            }
            Self::Json(framing) => {
                OpenTable::Json(JsonLines::open(path, framing, names, opener, &mut head)?)
            }
            Self::GraphMl => OpenTable::GraphMl(GraphMl::open(path, names, opener, &mut head)?),
            Self::Columnar(container) => {
                let table = Columnar::open(path, container, opener, &mut head)?;
                table.describe(&mut head, names.withheld);
                OpenTable::Columnar(table)
            }
        };
        for (name, value) in partition_columns(path, names) {
            if head.width > 0 && !head.names.contains(&name) {
                head.add(name, Added::Constant(value));
            }
        }
        head.database = Database::of(&head.names);
        Ok((head, table))
    }
}

impl OpenTable<'_> {
    /// Leaves out the rows before the one at `line`, unless `check` fails. Returns whether it can.
    pub fn skip_to(&mut self, line: u64, check: &dyn Fn() -> Result<()>) -> Result<bool> {
        match self {
            Self::Delimited(table) => table.skip_to(line, check)?,
            Self::Json(table) => table.blocks.skip_to(line, check)?,
            Self::GraphMl(_) => return Ok(false),
            Self::Columnar(table) => table.skipped = line.saturating_sub(1) as usize,
        }
        Ok(true)
    }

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

/// The table's columns that the writer moved into the names of folders, as in `split=train/`.
pub fn partition_columns(path: &Path, names: Names) -> Vec<(String, String)> {
    let column = |(key, value): (&str, &str)| {
        let is_null = matches!(value, "__HIVE_DEFAULT_PARTITION__" | "NULL");
        let value = percent_encoding::percent_decode_str(if is_null { "" } else { value });
        (key.to_owned(), value.decode_utf8_lossy().into_owned())
    };
    paths::partitions(path).filter(|(key, _)| names.is_used(key)).map(column).collect()
}
