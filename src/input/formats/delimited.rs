//! Streams the rows of CSV and its relatives.

use std::path::Path;

use super::dialect::{self, Dialect};
use super::head::Head;
use super::row::Row;
use super::splitter::{Quoted, SPACES};
use crate::error::{Error, Result};
use crate::input::emit::pieces::Carried;
use crate::input::files::opener::Opener;
use crate::input::files::text::{
    Block, Blocks, COLUMN_BYTES, check_length, is_comment, is_remark, longest_line,
};
use crate::input::limits::COLUMNS;
use crate::input::names::expected::Names;
use crate::input::record::Table;

/// A delimited file whose dialect is known.
pub struct Delimited<'a> {
    pub blocks: Blocks<'a>,
    pub parser: DelimitedParser<'a>,
    /// What the lines before the blocks leave.
    pub carry: Carry,
}

/// Cuts blocks into rows, and decides which are data.
pub struct DelimitedParser<'a> {
    path: &'a Path,
    opener: Opener<'a>,
    table: Table,
    dialect: Dialect,
    width: usize,
}

/// What one block leaves to the next.
#[derive(Default)]
pub struct Carry {
    /// Whether there was a row of data.
    has_begun: bool,
    open: Option<Box<OpenRecord>>,
}

/// A record whose quotes may run over several lines.
struct OpenRecord {
    quoted: Quoted,
    first_line: u64,
    /// A line of tabs that would be a whole row if the quote that it opens were just text.
    doubtful: Option<String>,
}

impl Carry {
    /// What the lines before a later row of data leave.
    pub const BETWEEN_ROWS: Self = Self { has_begun: true, open: None };

    pub fn is_between_rows(&self) -> bool {
        self.has_begun && self.open.is_none()
    }
}

impl Carried for Carry {
    fn guess(&self) -> Self {
        Self::BETWEEN_ROWS
    }

    fn is_as_guessed(&self, _: &Self) -> bool {
        self.is_between_rows()
    }
}

impl<'a> Delimited<'a> {
    pub fn open(path: &'a Path, names: Names, opener: Opener<'a>, head: &mut Head) -> Result<Self> {
        let mut blocks = Blocks::open(path, opener)?;
        let most_cells = COLUMNS.min(opener.memory() / COLUMN_BYTES);
        let mut dialect;
        (*head, dialect) = dialect::sniff(&blocks, names, most_cells);
        while head.width == 0 && !blocks.text().is_empty() {
            let opens_a_quote = |(line, _): &(&str, u64)| line.contains('"') && !is_comment(line);
            if let Some((_, line)) = blocks.lines().find(opens_a_quote) {
                return Err(unclosed(path, line));
            }
            blocks.advance()?;
            (*head, dialect) = dialect::sniff(&blocks, names, most_cells);
        }
        if head.width > most_cells {
            let cells = |(line, _): (&str, u64)| {
                1 + line.matches(char::from(dialect.splitter.delimiter)).count()
            };
            let width = blocks.lines().map(cells).fold(head.width, usize::max);
            if width > COLUMNS {
                return Err(Error::in_file(
                    path,
                    format!("is over the limit of {COLUMNS} columns"),
                ));
            }
            opener.require(&format!("reading {width} columns"), path, width * COLUMN_BYTES)?;
        }
        opener.hold(head.width * COLUMN_BYTES);
        let parser =
            DelimitedParser { path, opener, table: names.table, dialect, width: head.width };
        Ok(Self { blocks, parser, carry: Carry::default() })
    }

    /// Leaves out the rows before the one that begins at `line`.
    pub fn skip_to(&mut self, line: u64, check: &dyn Fn() -> Result<()>) -> Result<()> {
        self.carry.has_begun = line > 0;
        self.blocks.skip_to(line, check)
    }
}

impl DelimitedParser<'_> {
    /// Visits each row that ends in the block, with its line number.
    #[inline]
    pub fn parse(
        &self,
        Carry { has_begun, open }: &mut Carry,
        block: &Block,
        mut visit: impl FnMut(Row, u64) -> Result<()>,
    ) -> Result<()> {
        let Dialect { splitter, last_skipped_line, has_bare_nulls, .. } = self.dialect;
        // Room for the padding of a spreadsheet, and to say how many cells a long row has.
        let most = self.width + (1 << 14);
        let has_quotes = block.text.contains('"');
        let mut record = open.take();
        let mut cells = Vec::with_capacity(self.width);
        for (line, number) in block.lines() {
            let mut is_open = false;
            if let Some(record) = record.as_mut().filter(|record| record.quoted.is_open()) {
                match record.doubtful.take().filter(|_| self.is_whole(line)) {
                    Some(earlier) => {
                        record.quoted.abandon();
                        *has_begun |= self.offer_plain(&earlier, record.first_line, &mut visit)?;
                    }
                    None if record.quoted.is_misclosed_by(line) => {
                        return Err(unclosed(self.path, record.first_line));
                    }
                    None => is_open = true,
                }
            }
            if !is_open {
                if !*has_begun && (number <= last_skipped_line || is_remark(line)) {
                    continue;
                }
                if !has_quotes {
                    splitter.split_plain(line, &mut cells, most);
                }
                if !has_quotes || splitter.split(line, &mut cells, most) {
                    if has_bare_nulls {
                        let nulls = cells.iter_mut().filter(|cell| is_bare_null(cell, line));
                        nulls.for_each(|cell| *cell = "");
                    }
                    *has_begun |= self.offer(&mut cells, number, &mut visit)?;
                    continue;
                }
            }
            let OpenRecord { quoted, first_line, doubtful } =
                &mut **record.get_or_insert_with(|| {
                    let quoted = Quoted::new(splitter.delimiter);
                    OpenRecord { quoted, first_line: number, doubtful: None }.into()
                });
            if !is_open {
                *first_line = number;
            }
            if quoted.push(line) {
                let cells = &mut quoted.cells().take(most).collect();
                *has_begun |= self.offer(cells, *first_line, &mut visit)?;
            } else if !is_open && is_remark(line) {
                quoted.abandon();
            } else if !is_open {
                *doubtful = self.is_whole(line).then(|| line.to_owned());
            } else if quoted.bytes() > longest_line(self.opener) {
                match check_length(quoted.bytes(), self.opener, self.path, *first_line) {
                    Err(Error::Memory { .. }) => return Err(unclosed(self.path, *first_line)),
                    checked => checked?,
                }
            }
        }
        *open = record.filter(|record| record.quoted.is_open());
        Ok(())
    }

    /// Ends the file, whose last block left `carry`.
    pub fn finish(
        &self,
        carry: Carry,
        mut visit: impl FnMut(Row, u64) -> Result<()>,
    ) -> Result<()> {
        let Some(record) = carry.open else { return Ok(()) };
        match record.doubtful {
            Some(last) if last.matches('"').count() == 1 && !last.starts_with('"') => {
                self.offer_plain(&last, record.first_line, &mut visit).map(drop)
            }
            _ => Err(unclosed(self.path, record.first_line)),
        }
    }

    /// Whether the line has the tabs of a whole row, which text in quotes hardly ever has.
    fn is_whole(&self, line: &str) -> bool {
        // Web of Science ends each row with one more.
        let cells = line.matches('\t').count() + 1;
        self.dialect.splitter.delimiter == b'\t'
            && (cells == self.width || (cells == self.width + 1 && line.ends_with('\t')))
    }

    fn offer_plain(
        &self,
        line: &str,
        number: u64,
        visit: &mut impl FnMut(Row, u64) -> Result<()>,
    ) -> Result<bool> {
        let mut cells = Vec::new();
        self.dialect.splitter.split_plain(line, &mut cells, self.width);
        self.offer(&mut cells, number, visit)
    }

    /// Visits the row at the table's width, unless it is blank or a comment. True for data.
    #[inline]
    fn offer(
        &self,
        cells: &mut Vec<&str>,
        line: u64,
        visit: &mut impl FnMut(Row, u64) -> Result<()>,
    ) -> Result<bool> {
        // In a single column, a blank line is a row without a value.
        if (cells.iter().all(|cell| cell.is_empty()) && self.width > 1)
            || (cells.len() != self.width && !self.fit(cells, line)?)
        {
            return Ok(false);
        }
        if let Some(header @ [_, second, ..]) = self.dialect.known_header.as_deref()
            && cells[1].as_bytes().first() == second.as_bytes().first()
            && cells
                .iter()
                .zip(header)
                .all(|(cell, name)| cell.trim_start_matches('\u{feff}') == name)
        {
            return visit(Row::Header, line).map(|()| false);
        }
        visit(Row::Texts(cells), line).map(|()| true)
    }

    /// Brings a row to the table's width. False for a comment.
    #[cold]
    fn fit(&self, cells: &mut Vec<&str>, line: u64) -> Result<bool> {
        if cells.first().is_some_and(|first| is_comment(first)) {
            return Ok(false);
        }
        let delimiter = self.dialect.splitter.delimiter;
        let is_padded = cells.get(self.width..).is_some_and(|extra| extra.concat().is_empty());
        // Between spaces an empty last cell can't be seen, so a lone id stands for one.
        let is_lone_id = (delimiter, self.width) == (SPACES, 2)
            && cells.len() == 1
            && matches!(self.table, Table::Labels | Table::Text);
        if is_padded || is_lone_id || cells.is_empty() {
            cells.resize(self.width, "");
            return Ok(true);
        }
        let advice = match self.table {
            Table::Labels if cells.len() > 2 && self.dialect.known_header.is_none() => {
                "; for lists of labels use `multi-label`"
            }
            Table::Edges
                if cells.len().max(self.width) > 2 && self.dialect.known_header.is_none() =>
            {
                "; for lists of neighbours use `edge-format` adjlist"
            }
            _ => "",
        };
        let message = format!("expected {} fields but found {}{advice}", self.width, cells.len());
        Err(Error::at_line(self.path, line, message))
    }
}

fn unclosed(path: &Path, line: u64) -> Error {
    Error::at_line(path, line, "a quote opens here and is not closed")
}

/// Whether the cell, which is a part of `line`, is an NA without quotes.
fn is_bare_null(cell: &str, line: &str) -> bool {
    cell == "NA" && !line[..cell.as_ptr().addr() - line.as_ptr().addr()].ends_with('"')
}
