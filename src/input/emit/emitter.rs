//! The reading of one file. Every format's values are checked and tidied here.

use std::fmt::Display;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;

use super::bookmark::Tracker;
use super::context::TableContext;
use super::sink::Sink;
use crate::error::{Error, Result};
use crate::input::files::opener::Opener;
use crate::input::files::text::{Blocks, excerpt};
use crate::input::limits::NAME_BYTES;
use crate::input::names::expected::Names;
use crate::input::options::Inputs;
use crate::input::record::{
    Fault, FeatureNames, Reading, Record, RowDigest, RowNote, Table, name_hash,
};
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
    /// The digest of the current [whole row](Self::whole_row) so far.
    digest: Option<RowDigest>,
    /// The names of the last [vector](Self::vector)'s values.
    numbered_names: Option<Arc<FeatureNames>>,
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
            numbered_names: None,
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

    /// The id as it is passed on, unless it or the `key` is not valid.
    #[inline(always)]
    fn checked<'n>(&self, node: &'n str, key: &str) -> Result<&'n str> {
        let node = unpadded(node);
        if node.is_empty() {
            return Err(self.fault("a node id is empty or null"));
        }
        if node.len() > NAME_BYTES || (key.len() > NAME_BYTES && self.table != Table::Text) {
            return Err(
                self.fault(format!("an id or a name is over the limit of {NAME_BYTES} bytes"))
            );
        }
        Ok(node)
    }

    /// Lets `give` pass on what counts as so many `records`.
    #[inline(always)]
    fn pass_on(
        &mut self,
        records: u64,
        give: impl FnOnce(&mut dyn Sink) -> Result<()>,
    ) -> Result<()> {
        self.has_emitted = true;
        self.reading.records += records;
        self.tracker.take(give).map_err(|error| self.placed(error))
    }

    #[inline(always)]
    fn emit(&mut self, node: &str, key: &str, value: f32) -> Result<()> {
        let node = self.checked(node, key)?;
        if let Some(digest) = self.digest.as_mut().filter(|_| !key.is_empty()) {
            *digest = digest.with(name_hash(key), value);
        }
        let record = Record { node, key, value, note: None };
        self.pass_on(u64::from(!key.is_empty()), |sink| sink.take(record))
    }

    fn note(&mut self, node: &str, note: RowNote) -> Result<()> {
        let record = Record { node: unpadded(node), key: "", value: 1.0, note: Some(note) };
        self.pass_on(0, |sink| sink.take(record))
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

    #[inline(always)]
    fn check_weight(&self, weight: f32) -> Result<()> {
        if (0.0..=f32::MAX).contains(&weight) {
            return Ok(());
        }
        Err(self.fault(format!("the weight {weight} must be finite and not negative")))
    }

    /// Passes on an edge between two nodes whose ids are these numbers.
    #[inline]
    pub fn numbered_edge(&mut self, ends: [u32; 2], weight: f32) -> Result<()> {
        self.check_weight(weight)?;
        self.pass_on(1, |sink| sink.take_edge(ends, weight))
    }

    /// Passes on an edge. Without a target, it only says that the source exists.
    #[inline]
    pub fn edge(&mut self, source: &str, target: &str, weight: f32) -> Result<()> {
        self.check_weight(weight)?;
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
        let values = cells.map(|cell| self.number("feature value", cell));
        self.vector(node, 0, &values.collect::<Result<Vec<_>>>()?)
    }

    /// Passes on a [whole row](Self::whole_row) of the features 0, 1 and so on.
    pub fn vector(&mut self, node: &str, columns: u32, values: &[f32]) -> Result<()> {
        let earlier = self.numbered_names.take().filter(|it| it.names().len() == values.len());
        let numbers = (0..values.len()).map(|column| column.to_string());
        let Some(names) = earlier.or_else(|| FeatureNames::new(numbers).map(Arc::new)) else {
            return self.whole_row(node, columns, |out| {
                (0..).zip(values).try_for_each(|(at, &value)| out.nth_feature(node, at, value))
            });
        };
        self.named_vector(node, columns, &names, values)?;
        self.numbered_names = Some(names);
        Ok(())
    }

    /// Passes on a [whole row](Self::whole_row) with a value for each of the `names`.
    pub fn named_vector(
        &mut self,
        node: &str,
        columns: u32,
        names: &Arc<FeatureNames>,
        values: &[f32],
    ) -> Result<()> {
        let count = |test: fn(f32) -> bool| values.iter().map(|&it| u32::from(test(it))).sum();
        let filled: u32 = count(|value| value != 0.0);
        if filled == 0 || count(|value| !value.is_finite()) > 0 {
            return self.whole_row(node, columns, |out| {
                names.records(node, values).try_for_each(|it| out.feature(node, it.key, it.value))
            });
        }
        let node = self.checked(node, "")?;
        self.pass_on(filled.into(), |sink| sink.take_row(node, names, values))?;
        self.note(node, names.digest(values).note(columns))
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
        self.digest = Some(RowDigest::default());
        self.has_emitted = false;
        fill(self)?;
        let digest = self.digest.take().unwrap_or_default();
        if !self.has_emitted {
            self.mention(node)?;
        }
        self.note(node, digest.note(columns))
    }

    /// Passes on a word about a node: a neighbour, feature name, text, label, part or year.
    pub fn property(&mut self, node: &str, value: &str) -> Result<()> {
        match self.table {
            Table::Edges => self.edge(node, value, 1.0),
            _ if value.is_empty() => self.mention(node),
            Table::Features => self.named_feature(node, value, 1.0),
            Table::Text => {
                self.emit(node, value, 1.0)?;
                let digest = foldhash::fast::FixedState::default().hash_one(value) as u32;
                self.note(node, RowNote::Text { digest })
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
