//! Streams the rows of CSV and its relatives.

use std::path::Path;

use super::Head;
use super::dialect::{self, Dialect};
use super::names::Names;
use super::splitter::{Quoted, SPACES};
use crate::error::{Error, Result};
use crate::input::Table;
use crate::input::limits::{COLUMNS, LINE_BYTES};
use crate::input::text::{Blocks, is_comment, too_long};

/// A delimited file whose dialect is known.
pub struct Delimited<'a> {
    path: &'a Path,
    blocks: Blocks<'a>,
    dialect: Dialect,
    width: usize,
    /// Between spaces an empty last cell can't be seen, so a lone id stands for one.
    allows_lone_ids: bool,
}

impl<'a> Delimited<'a> {
    pub fn open(path: &'a Path, names: Names) -> Result<(Head, Self)> {
        let mut blocks = Blocks::open(path, names.inputs.encoding.as_deref())?;
        let (mut head, mut dialect) = dialect::sniff(&blocks, names);
        while head.width == 0 && !blocks.text().is_empty() {
            let opens_a_quote = |(line, _): &(&str, u64)| line.contains('"') && !is_comment(line);
            if let Some((_, line)) = blocks.lines().find(opens_a_quote) {
                return Err(unclosed(path, line));
            }
            blocks.advance()?;
            (head, dialect) = dialect::sniff(&blocks, names);
        }
        if head.width > COLUMNS {
            return Err(Error::in_file(path, format!("is over the limit of {COLUMNS} columns")));
        }
        let allows_lone_ids = dialect.splitter.delimiter == SPACES
            && head.width == 2
            && matches!(names.table, Table::Labels | Table::Text);
        let width = head.width;
        Ok((head, Self { path, blocks, dialect, width, allows_lone_ids }))
    }

    /// Visits each row of data, which has a cell for every column, with its line number.
    pub fn for_each(mut self, mut visit: impl FnMut(&[&str], u64) -> Result<()>) -> Result<()> {
        let Dialect { splitter, last_skipped_line } = self.dialect;
        let mut quoted = Quoted::new(splitter.delimiter);
        let mut first_line = 0;
        let mut has_begun = false;
        while !self.blocks.text().is_empty() {
            let has_quotes = memchr::memchr(b'"', self.blocks.text().as_bytes()).is_some();
            let mut cells = Vec::with_capacity(self.width);
            for (line, number) in self.blocks.lines() {
                if !quoted.is_open() {
                    if !has_begun && (number <= last_skipped_line || is_remark(line)) {
                        continue;
                    }
                    first_line = number;
                    if !(has_quotes && splitter.needs_quotes(line)) {
                        splitter.split(line, &mut cells);
                        if self.is_data(&mut cells, number)? {
                            has_begun = true;
                            visit(&cells, number)?;
                        }
                        continue;
                    }
                }
                if quoted.push(line) {
                    let mut cells = quoted.cells().collect();
                    if self.is_data(&mut cells, first_line)? {
                        has_begun = true;
                        visit(&cells, first_line)?;
                    }
                } else if quoted.bytes() > LINE_BYTES {
                    return Err(too_long(self.path, first_line));
                }
            }
            self.blocks.advance()?;
        }
        if quoted.is_open() { Err(unclosed(self.path, first_line)) } else { Ok(()) }
    }

    /// Whether the row is data and not blank or a comment. Brings data to the table's width.
    #[inline]
    fn is_data(&self, cells: &mut Vec<&str>, line: u64) -> Result<bool> {
        if cells.iter().all(|cell| cell.is_empty()) {
            return Ok(false);
        }
        if cells.len() == self.width {
            return Ok(true);
        }
        if is_comment(cells[0]) {
            return Ok(false);
        }
        let is_padded = cells.get(self.width..).is_some_and(|extra| extra.concat().is_empty());
        if is_padded || (self.allows_lone_ids && cells.len() == 1) {
            cells.resize(self.width, "");
            return Ok(true);
        }
        let message = format!("expected {} fields but found {}", self.width, cells.len());
        Err(Error::at_line(self.path, line, message))
    }
}

fn unclosed(path: &Path, line: u64) -> Error {
    Error::at_line(path, line, "a quote opens here and is not closed")
}

/// Under a header, `#tag,b` is already data, while `# a remark` is not.
fn is_remark(line: &str) -> bool {
    is_comment(line) && line[1..].starts_with(' ')
}
