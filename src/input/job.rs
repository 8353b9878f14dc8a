//! The reading of one file. Every format's values are checked and tidied here.

use std::fmt::Display;
use std::path::Path;

use super::bookmark::Tracker;
use super::layout::openalex;
use super::limits::NAME_BYTES;
use super::matrix::RowIds;
use super::opener::Opener;
use super::text::{Blocks, excerpt};
use super::{Inputs, Reading, Record, RowNote, Table};
use crate::error::{Error, Result};

/// What an adapter needs to read one table from one file.
pub struct Job<'a> {
    pub path: &'a Path,
    pub table: Table,
    pub inputs: &'a Inputs,
    pub row_ids: &'a RowIds,
    pub opener: Opener<'a>,
    /// Whether the labels are read from this file too.
    pub holds_labels: bool,
    /// The line or row being read; 0 where the format has none.
    pub line: u64,
    /// Whether the current [row](Self::row) gave a record.
    pub has_emitted: bool,
    pub reading: Reading,
    /// Whether any table holds OpenAlex works, whose ids all tables must then spell alike.
    pub shortens_ids: bool,
    pub tracker: Tracker<'a>,
}

impl<'a> Job<'a> {
    /// An error at the place being read.
    #[cold]
    pub fn fault(&self, message: impl Display) -> Error {
        match self.line {
            0 => Error::in_file(self.path, message),
            line => Error::at_line(self.path, line, message),
        }
    }

    /// The error for a format that has no such table.
    pub fn unsuited(&self, format: &str) -> Error {
        Error::in_file(self.path, format!("{format} can't be read as {}", self.table.name()))
    }

    /// Tells the user something, once.
    pub fn notice(&mut self, notice: &str) {
        if !self.reading.notices.iter().any(|earlier| earlier == notice) {
            self.reading.notices.push(notice.to_owned());
        }
    }

    /// Opens the file as text.
    pub fn blocks(&self) -> Result<Blocks<'a>> {
        Blocks::open(self.path, self.opener)
    }

    /// Visits the lines that aren't blank, keeping track of the place.
    pub fn for_each_line(
        &mut self,
        mut visit: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        self.blocks()?.for_each_line(|line, number| {
            self.line = number;
            visit(self, line)
        })?;
        self.line = 0;
        Ok(())
    }

    /// Parses the number in a cell, which holds a `what`.
    #[inline]
    pub fn number(&self, what: &str, cell: &str) -> Result<f32> {
        match cell.as_bytes() {
            [digit @ b'0'..=b'9'] => Ok(f32::from(digit - b'0')),
            [] => Err(self.fault(format!("the {what} is missing"))),
            b"True" | b"TRUE" | b"true" => Ok(1.0),
            b"False" | b"FALSE" | b"false" => Ok(0.0),
            _ => bare_number(cell)
                .parse()
                .map_err(|_| self.fault(format!("the {what} {} is not a number", excerpt(cell)))),
        }
    }

    #[inline(always)]
    fn emit(&mut self, node: &str, key: &str, value: f32) -> Result<()> {
        if node.is_empty() {
            return Err(self.fault("a node id is empty or null"));
        }
        if node.len() > NAME_BYTES || (key.len() > NAME_BYTES && self.table != Table::Text) {
            return Err(
                self.fault(format!("an id or a name is over the limit of {NAME_BYTES} bytes"))
            );
        }
        self.has_emitted = true;
        self.reading.records += u64::from(!key.is_empty());
        self.pass(Record { node, key, value, note: None })
    }

    #[inline(always)]
    fn pass(&mut self, record: Record) -> Result<()> {
        let taken = match self.shortens_ids {
            true => self.tracker.take(openalex::with_short_ids(record, self.table)),
            false => self.tracker.take(record),
        };
        taken.map_err(|error| if let Error::Invalid(why) = error { self.fault(why) } else { error })
    }

    /// Says that the node exists.
    pub fn declare(&mut self, node: &str) -> Result<()> {
        self.emit(node, "", 1.0)?;
        match self.table {
            Table::Features => {
                self.pass(Record { node, key: "", value: 1.0, note: Some(RowNote::Zeros) })
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn edge(&mut self, source: &str, target: &str, weight: f32) -> Result<()> {
        if target.is_empty() {
            return Err(self.fault("the target's id is empty or null"));
        }
        if !(0.0..=f32::MAX).contains(&weight) {
            return Err(self.fault(format!("the weight {weight} must be finite and not negative")));
        }
        self.emit(source, target, weight)
    }

    /// Passes on a feature, unless it is zero.
    #[inline]
    pub fn feature(&mut self, node: &str, name: &str, value: f32) -> Result<()> {
        if !value.is_finite() {
            let (name, node) = (excerpt(name), excerpt(node));
            return Err(self.fault(format!("feature {name} of {node} is {value}, not finite")));
        }
        if value == 0.0 { Ok(()) } else { self.emit(node, name, value) }
    }

    /// Passes on a feature that is named by its place in a row.
    #[inline]
    pub fn nth_feature(&mut self, node: &str, column: u64, value: f32) -> Result<()> {
        if value == 0.0 {
            return Ok(());
        }
        self.feature(node, itoa::Buffer::new().format(column), value)
    }

    /// Passes on a row of cells as the features 0, 1 and so on.
    pub fn numbered_features<'c>(
        &mut self,
        node: &str,
        cells: impl Iterator<Item = &'c str>,
    ) -> Result<()> {
        self.row(node, |job| {
            (0..).zip(cells).try_for_each(|(column, cell)| {
                job.nth_feature(node, column, job.number("feature value", cell)?)
            })
        })
    }

    /// Passes on what `fill` says of the node, and declares the node if that is nothing.
    #[inline]
    pub fn row(&mut self, node: &str, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.has_emitted = false;
        fill(self)?;
        if self.has_emitted { Ok(()) } else { self.declare(node) }
    }

    /// Passes on a word about a node: a neighbour, feature name, text, label, part or year.
    pub fn property(&mut self, node: &str, value: &str) -> Result<()> {
        match self.table {
            Table::Edges => self.edge(node, value, 1.0),
            Table::Features | Table::Text => self.emit(node, value, 1.0),
            _ if value.is_empty() => self.declare(node),
            _ if matches!(
                value,
                "NA" | "NaN" | "nan" | "<NA>" | "#N/A" | "\\N" | "NULL" | "NaT"
            ) =>
            {
                self.notice(&format!("{value} was read as no value"));
                self.declare(node)
            }
            Table::Labels => self.emit(node, whole_number(value), 1.0),
            Table::Split => self.part(node, value),
            Table::Years => {
                let year = self.number("year", year_of(value))?;
                if !year.is_finite() {
                    return Err(self.fault(format!("the year {year} is not finite")));
                }
                self.emit(node, "year", year)
            }
        }
    }

    fn part(&mut self, node: &str, word: &str) -> Result<()> {
        let part = part_named(word).unwrap_or_else(|| {
            self.notice("rows marked other than train, val or test are in no part");
            ""
        });
        self.emit(node, part, 1.0)
    }
}

/// The part of a split that a word, or a column such as `train_mask`, stands for.
pub fn part_named(word: &str) -> Option<&'static str> {
    match word.to_ascii_lowercase().trim_end_matches("_mask") {
        "train" | "training" => Some("train"),
        "val" | "valid" | "validation" | "dev" => Some("val"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}

/// The year of a date in any order, or else the whole text.
fn year_of(date: &str) -> &str {
    date.split(['-', '/', '.', ' '])
        .find(|part| part.len() == 4 && part.parse::<u16>().is_ok())
        .unwrap_or(date)
}

/// `2.0` for `np.float64(2.0)`, as NumPy 2 prints it.
pub fn bare_number(text: &str) -> &str {
    let wrapped = text.strip_prefix("np.").and_then(|call| call.split_once('('));
    wrapped.map_or(text, |(_, number)| number.trim_end_matches(')'))
}

/// `1.0` as `1`: pandas turns an integer column into floats when it has a gap.
pub fn whole_number(text: &str) -> &str {
    text.strip_suffix(".0").filter(|digits| digits.parse::<i128>().is_ok()).unwrap_or(text)
}
