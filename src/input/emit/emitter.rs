//! The reading of one file. Every format's values are checked and tidied here.

use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::path::Path;

use super::bookmark::Tracker;
use super::context::TableContext;
use crate::error::{Error, Result};
use crate::input::files::opener::Opener;
use crate::input::files::text::{Blocks, excerpt};
use crate::input::limits::NAME_BYTES;
use crate::input::names::expected::Names;
use crate::input::options::Inputs;
use crate::input::record::{Fault, Reading, Record, RowNote, Table};
use crate::input::values::printed;
use crate::input::values::words::{is_missing, part_named, plain_number, tidied, whole_number};
use crate::input::values::years::year_of;

/// More would only repeat themselves.
const MOST_NOTICES: usize = 8;

/// What a reader needs to read one table from one file, and where it puts what it finds.
pub struct Emitter<'a> {
    pub path: &'a Path,
    pub table: Table,
    pub inputs: &'a Inputs,
    pub context: &'a TableContext<'a>,
    pub opener: Opener<'a>,
    /// The line or row being read; 0 where the format has none.
    pub line: u64,
    pub reading: Reading,
    pub tracker: Tracker<'a>,
    /// Whether the current [row](Self::row) gave a record.
    has_emitted: bool,
    /// The sum of the hashes of the current [whole row](Self::whole_row)'s features.
    digest: Option<u64>,
}

fn hash(value: impl Hash) -> u64 {
    foldhash::fast::FixedState::default().hash_one(value)
}

/// An id without the no-break spaces that a spreadsheet may leave around it.
#[inline(always)]
fn unpadded(id: &str) -> &str {
    match id.as_bytes() {
        [0xc2, ..] | [.., 0xa0] => id.trim_matches(['\u{a0}', ' ']),
        _ => id,
    }
}

impl<'a> Emitter<'a> {
    pub fn new(
        path: &'a Path,
        (table, inputs): (Table, &'a Inputs),
        context: &'a TableContext<'a>,
        opener: Opener<'a>,
        tracker: Tracker<'a>,
    ) -> Self {
        let reading = Reading::default();
        Self {
            path,
            table,
            inputs,
            context,
            opener,
            line: 0,
            reading,
            tracker,
            has_emitted: false,
            digest: None,
        }
    }

    /// The names to expect in the file's header.
    pub fn names(&self) -> Names<'a> {
        Names { table: self.table, inputs: self.inputs, withheld: self.context.withheld }
    }

    /// Gives the place being read to an error that has none.
    #[cold]
    pub fn placed(&self, error: Error) -> Error {
        if let Error::Invalid(message) = error { self.fault(message) } else { error }
    }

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
        let notices = &self.reading.notices;
        if notices.len() < MOST_NOTICES && !notices.iter().any(|earlier| earlier == notice) {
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
        plain_number(cell).ok_or_else(|| match cell {
            "" => self.fault(format!("the {what} is missing")),
            _ => self.fault(format!("the {what} {} is not a number", excerpt(cell))),
        })
    }

    #[inline(always)]
    fn emit(&mut self, node: &str, key: &str, value: f32) -> Result<()> {
        let node = unpadded(node);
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
        if let Some(digest) = &mut self.digest {
            *digest = digest.wrapping_add(hash((key, value.to_bits())));
        }
        self.tracker
            .take(Record { node, key, value, note: None })
            .map_err(|error| self.placed(error))
    }

    fn note(&mut self, node: &str, note: RowNote) -> Result<()> {
        let record = Record { node: unpadded(node), key: "", value: 1.0, note: Some(note) };
        self.tracker.take(record).map_err(|error| self.placed(error))
    }

    /// Says that the node exists, and nothing more.
    pub fn mention(&mut self, node: &str) -> Result<()> {
        self.emit(node, "", 1.0)
    }

    /// Says that the node has a row. Of features, those that it is not given are then zero.
    pub fn declare(&mut self, node: &str) -> Result<()> {
        self.mention(node)?;
        if self.table == Table::Features { self.note(node, RowNote::Zeros) } else { Ok(()) }
    }

    /// Passes on an edge. Without a target, it only says that the source exists.
    #[inline]
    pub fn edge(&mut self, source: &str, target: &str, weight: f32) -> Result<()> {
        if !(0.0..=f32::MAX).contains(&weight) {
            return Err(self.fault(format!("the weight {weight} must be finite and not negative")));
        }
        let target = unpadded(target);
        self.reading.left_out.empty_targets += u64::from(target.is_empty());
        self.emit(source, target, weight)
    }

    /// Passes on a paper's reference, unless it leads out of the data set.
    #[inline]
    pub fn citation(&mut self, citing: &str, cited: &str, weight: f32) -> Result<()> {
        let TableContext { papers, known_nodes, .. } = self.context;
        let is_outside =
            !cited.is_empty() && papers.as_ref().is_some_and(|papers| !papers.contains(cited));
        if is_outside && known_nodes.find(cited)?.is_none() {
            self.reading.left_out.outside_citations += 1;
            return Ok(());
        }
        self.edge(citing, cited, weight)
    }

    /// Passes on a feature that a cell names, unless that name stands for the labels.
    #[inline]
    pub fn named_feature(&mut self, node: &str, name: &str, value: f32) -> Result<()> {
        let withheld = self.context.withheld;
        if withheld.has(name) || (value == 1.0 && withheld.may_be_one_hot(name)) {
            self.notice("features that are named after the labels are not used");
            return Ok(());
        }
        self.feature(node, &tidied(name), value)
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
        self.whole_row(node, 0, |out| {
            (0..).zip(cells).try_for_each(|(column, cell)| {
                out.nth_feature(node, column, out.number("feature value", cell)?)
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

    /// A [row](Self::row) that holds all the node's features in some `columns`, given as a hash.
    /// The importer takes a second such row for a copy, and does not add it.
    #[inline]
    pub fn whole_row(
        &mut self,
        node: &str,
        columns: u32,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.table != Table::Features {
            return self.row(node, fill);
        }
        self.digest = Some(0);
        self.has_emitted = false;
        fill(self)?;
        let digest = self.digest.take().unwrap_or(0) as u32;
        if !self.has_emitted {
            self.mention(node)?;
        }
        self.note(node, RowNote::Features { columns, digest })
    }

    /// Passes on a word about a node: a neighbour, feature name, text, label, part or year.
    pub fn property(&mut self, node: &str, value: &str) -> Result<()> {
        match self.table {
            Table::Edges => self.edge(node, value, 1.0),
            _ if value.is_empty() => self.mention(node),
            Table::Features => self.named_feature(node, value, 1.0),
            Table::Text => {
                self.emit(node, value, 1.0)?;
                self.note(node, RowNote::Text { digest: hash(value) as u32 })
            }
            Table::Labels => self.label(node, whole_number(&tidied(value))),
            _ if is_missing(value) => self.mention(node),
            Table::Split => self.part(node, &tidied(value)),
            Table::Years => self.year(node, &tidied(value)),
        }
    }

    /// Passes on the labels in the text of one cell.
    pub fn labels(&mut self, node: &str, cell: &str) -> Result<()> {
        if let Some(labels) = printed::list(cell) {
            return self
                .row(node, |out| labels.iter().try_for_each(|label| out.property(node, label)));
        }
        if let Some(separator) = self.context.label_separator {
            return cell.split(separator).try_for_each(|label| self.property(node, label));
        }
        if !self.inputs.multi_label && cell.contains([';', '|']) {
            self.notice(
                "a label has a semicolon or a bar in it; `multi-label` would split it there",
            );
        }
        self.property(node, cell)
    }

    fn label(&mut self, node: &str, label: &str) -> Result<()> {
        let is_among = |labels: &[String]| labels.iter().any(|given| whole_number(given) == label);
        let Inputs { keep_label, missing_label, .. } = self.inputs;
        if is_among(missing_label) || (is_missing(label) && !is_among(keep_label)) {
            self.reading.left_out.missing_labels += 1;
            return self.mention(node);
        }
        self.emit(node, label, 1.0)
    }

    fn year(&mut self, node: &str, date: &str) -> Result<()> {
        if let Some(year) = year_of(date) {
            return self.emit(node, "year", year);
        }
        let error = self.fault(format!(
            "the year of {} can't be told; give it as a year, such as 2019",
            excerpt(date)
        ));
        self.defer(error)?;
        self.mention(node)
    }

    /// Keeps a fault in years that nobody asked for, until a split uses them. Returns any other.
    pub fn defer(&mut self, error: Error) -> Result<()> {
        match error {
            Error::Input { place, message }
                if self.table == Table::Years && !self.inputs.requires_years() =>
            {
                self.notice("some years can't be read, and are left out");
                self.reading.fault.get_or_insert(Fault { place, message });
                Ok(())
            }
            other => Err(other),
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
