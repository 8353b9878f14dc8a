//! Turns a table's rows into records.

use std::collections::BTreeMap;

use super::arrays::Need;
use super::features::features;
use super::head::{Added, Head};
use super::shape::{self, Shape};
use super::{Cell, printed};
use crate::error::Result;
use crate::input::Table;
use crate::input::bookmark::Landmark;
use crate::input::job::Job;
use crate::input::matrix::{self, with_id};

/// The rows between two landmarks.
const LANDMARK_STEP: u64 = 1 << 10;

/// The part that each column plays.
pub struct Mapping<'a> {
    head: &'a Head,
    /// None if a node is known by its row.
    node: Option<usize>,
    shape: Shape,
    /// Whether several columns hold features.
    is_wide: bool,
    /// Neo4j's APOC puts nodes and edges into one table. Its columns of their ids.
    mixed: Option<[usize; 2]>,
    /// Which pass over the file this is, and the memory that each pass has.
    pass: (usize, usize),
    rows: u64,
    /// The length of the vectors in each column of them.
    lengths: BTreeMap<usize, usize>,
}

impl<'a> Mapping<'a> {
    pub fn choose(job: &mut Job, head: &'a Head) -> Result<Self> {
        let (node, shape) = shape::choose(job, head)?;
        let is_wide = matches!(&shape, Shape::Wide(columns) if columns.len() > 1);
        let mixed = head.flagged("_id").zip(head.flagged("_start")).map(Into::into);
        let (pass, lengths) = ((0, 0), BTreeMap::new());
        Ok(Self { head, node, shape, is_wide, mixed, pass, rows: 0, lengths })
    }

    /// Takes up what an earlier reading knew at the row that this one begins with.
    pub fn resume(&mut self, job: &mut Job, landmark: Option<Landmark>) {
        if let Some(Landmark { rows_before, vector_lengths, reading, .. }) = landmark {
            (self.rows, self.lengths, job.reading) = (rows_before, vector_lengths, reading);
        }
    }

    #[cold]
    fn set_landmark(&self, job: &mut Job) {
        job.tracker.set_landmark(Landmark {
            pass: self.pass.0,
            pass_memory: self.pass.1,
            line: job.line,
            rows_before: self.rows,
            vector_lengths: self.lengths.clone(),
            reading: job.reading.clone(),
        });
    }

    pub fn is_wide(&self) -> bool {
        self.is_wide
    }

    /// Shares out wide features among passes over the file, each with `memory` bytes of `pages`.
    pub fn in_passes(self, pages: &[usize], memory: usize) -> Vec<Self> {
        let Shape::Wide(columns) = &self.shape else { return vec![self] };
        let bytes = |column: usize| pages.get(column).copied().unwrap_or(0);
        let (mut held, room) = (0, memory.saturating_sub(self.node.map_or(0, bytes)));
        let passes = columns.chunk_by(|&(last, _), &(next, _)| {
            held += bytes(last);
            let fits = held + bytes(next) <= room;
            held *= usize::from(fits);
            fits
        });
        passes
            .enumerate()
            .map(|(pass, columns)| Self {
                pass: (pass, memory),
                shape: Shape::Wide(columns.to_vec()),
                lengths: BTreeMap::new(),
                ..self
            })
            .collect()
    }

    /// The columns in use, the node's first.
    fn used(&self) -> Vec<(usize, Need)> {
        let numeric = |column: &usize| (*column, Need::Number);
        let mut used = Vec::from_iter(self.node.map(|node| (node, Need::Text)));
        match &self.shape {
            Shape::Edge { target: key, weight: value, .. } | Shape::Long { name: key, value } => {
                used.push((*key, Need::Words));
                used.extend(value.iter().map(numeric));
            }
            Shape::EdgeWithData => used.extend([(1, Need::Text), (2, Need::Text)]),
            Shape::Adjacency => used.extend((1..self.head.width).map(|column| numeric(&column))),
            Shape::Wide(columns) => used.extend(columns.iter().map(|(column, _)| numeric(column))),
            Shape::Text(columns) => used.extend(columns.iter().map(|&at| (at, Need::Words))),
            Shape::Property(column) => used.push((*column, Need::Words)),
            Shape::Marks(columns) => used.extend(columns.iter().map(numeric)),
        }
        used
    }

    /// What each of the file's columns is needed as.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = vec![Need::Nothing; self.head.width];
        self.mixed.into_iter().flatten().for_each(|column| needs[column] = Need::Text);
        self.used().into_iter().rev().for_each(|(column, need)| needs[column] = need);
        needs.truncate(self.head.stored());
        needs
    }

    pub fn describe(&self) -> String {
        let layout = match self.shape {
            Shape::Long { .. } => "long; ",
            Shape::Wide(_) if self.is_wide => "wide; ",
            Shape::Adjacency => "adjacency matrix; ",
            _ => "",
        };
        let ids = if self.node.is_none() { "no ids, so a node is its row; " } else { "" };
        format!(
            "{layout}{ids}columns {}",
            self.head.listed(self.used().into_iter().map(|(column, _)| column))
        )
    }

    /// Passes on the records of the next row, which begins at `line`.
    #[inline]
    pub fn emit<'c>(
        &mut self,
        job: &mut Job,
        line: u64,
        stored: impl Fn(usize) -> Cell<'c>,
    ) -> Result<()> {
        let (head, row) = (self.head, self.rows);
        job.line = line;
        if row.is_multiple_of(LANDMARK_STEP) {
            self.set_landmark(job);
        }
        self.rows += 1;
        if let (Some(node), [], None) = (self.node, &head.added[..], self.mixed) {
            return self.emit_for(job, single(job, stored(node))?, stored);
        }
        let added = head.added.iter().map(|added| match added {
            Added::Constant(value) => value.clone(),
            Added::Range { start, step } => {
                start.wrapping_add(step.wrapping_mul(row as i64)).to_string()
            }
        });
        let added: Vec<_> = added.collect();
        let cell = |column: usize| match column.checked_sub(head.stored()) {
            Some(at) => Cell::Text(&added[at]),
            None => stored(column),
        };
        match (self.node, self.mixed.map(|columns| columns.map(|column| cell(column).text()))) {
            (_, Some([node, ""])) if job.table == Table::Edges => job.declare(node),
            (_, Some(["", _])) if job.table != Table::Edges => Ok(()),
            (Some(node), _) => self.emit_for(job, single(job, cell(node))?, cell),
            // Blank lines at the end of a file are no nodes.
            _ if head.width == 1 && matches!(cell(0), Cell::Text("")) => Ok(()),
            _ => with_id(job, row, |job, node| self.emit_for(job, node, cell)),
        }
    }

    #[inline]
    fn emit_for<'c>(
        &mut self,
        job: &mut Job,
        node: &str,
        cell: impl Fn(usize) -> Cell<'c>,
    ) -> Result<()> {
        let head = self.head;
        match &self.shape {
            &Shape::Edge { target, weight, prints_lists } => {
                let weight_of =
                    |job: &Job| weight.map_or(Ok(1.0), |at| number(job, head, "weight", cell(at)));
                match cell(target) {
                    Cell::Text(target) if !prints_lists => job.edge(node, target, weight_of(job)?),
                    targets => job.row(node, |job| {
                        visit_items(job, targets, true, |job, target| {
                            job.edge(node, target, weight_of(job)?)
                        })
                    }),
                }
            }
            Shape::EdgeWithData => {
                let given = cell(2).text().split_once("'weight':");
                let given = given.and_then(|(_, rest)| rest.split([',', '}']).next());
                job.reading.weighted |= given.is_some();
                let weight =
                    given.map_or(Ok(1.0), |weight| job.number("weight", weight.trim_ascii()))?;
                job.edge(node, cell(1).text(), weight)
            }
            Shape::Adjacency => job.row(node, |job| {
                head.names.iter().enumerate().skip(1).try_for_each(|(at, target)| {
                    let value = number(job, head, "weight", cell(at))?;
                    let weight = (value != 0.0).then(|| matrix::weight(job, value.into()));
                    weight.map_or(Ok(()), |weight| job.edge(node, target, weight))
                })
            }),
            &Shape::Long { name, value } => job.row(node, |job| {
                let name = single(job, cell(name))?;
                if name.is_empty() && value.is_none_or(|at| matches!(cell(at), Cell::Text(""))) {
                    return Ok(());
                }
                let value = value.map_or(Ok(1.0), |at| number(job, head, "value", cell(at)))?;
                if name.is_empty() {
                    return Err(job.fault("the feature's name is missing"));
                }
                job.feature(node, name, value)
            }),
            Shape::Wide(columns) => job.row(node, |job| {
                columns.iter().try_for_each(|(at, name)| {
                    let length = features(job, head, (node, name), self.is_wide, cell(*at))?;
                    match length.map(|length| (length, *self.lengths.entry(*at).or_insert(length)))
                    {
                        Some((length, first)) if length != first => Err(job.fault(format!(
                            "this vector has {length} values, and the first had {first}"
                        ))),
                        _ => Ok(()),
                    }
                })
            }),
            Shape::Text(columns) => {
                if let [only] = columns[..]
                    && let Cell::Text(text) = cell(only)
                {
                    return job.property(node, text);
                }
                let mut text = String::new();
                for &column in columns {
                    visit_items(job, cell(column), false, |_, part| {
                        text.extend([part, " "]);
                        Ok(())
                    })?;
                }
                job.property(node, text.trim_ascii_end())
            }
            &Shape::Property(column) => job.row(node, |job| match cell(column) {
                Cell::Text(text)
                    if job.table == Table::Labels
                        && job.inputs.multi_label
                        && printed::list(text).is_none() =>
                {
                    text.split([',', ';', '|'])
                        .try_for_each(|label| job.property(node, label.trim_ascii()))
                }
                values => visit_items(job, values, job.table == Table::Labels, |job, value| {
                    job.property(node, value)
                }),
            }),
            Shape::Marks(columns) => {
                job.row(node, |job| {
                    columns.iter().try_for_each(|&at| match cell(at) {
                        Cell::Text("") => Ok(()),
                        mark => match number(job, head, "mark", mark)? {
                            0.0 => Ok(()),
                            1.0 => job.property(node, &head.names[at]),
                            _ => Err(job
                                .fault("a column named after a class or a part must hold 0 or 1")),
                        },
                    })
                })
            }
        }
    }
}

/// The text of a cell that must not be a list.
#[inline]
fn single<'c>(job: &Job, cell: Cell<'c>) -> Result<&'c str> {
    match cell {
        Cell::Text(text) => Ok(text),
        _ => {
            Err(job.fault("expected one value, not a list or an object; a table has a row a line"))
        }
    }
}

#[inline]
pub fn number(job: &Job, head: &Head, what: &str, cell: Cell) -> Result<f32> {
    match cell {
        Cell::Number(number) => Ok(number),
        other => {
            let text = single(job, other)?;
            job.number(what, text)
                .or_else(|error| printed::localised(text, head.decimal_commas).ok_or(error))
        }
    }
}

/// Visits the value of a cell, or each item of its list, unless it is empty.
fn visit_items(
    job: &mut Job,
    cell: Cell,
    prints_lists: bool,
    mut visit: impl FnMut(&mut Job, &str) -> Result<()>,
) -> Result<()> {
    let items = match cell {
        Cell::Words(words) => return words.iter().try_for_each(|word| visit(job, word)),
        Cell::Json(text) => text.starts_with('[').then(|| printed::list(text)).flatten(),
        Cell::Text(text) if prints_lists => printed::list(text),
        _ => None,
    };
    match items {
        Some(items) => items.iter().try_for_each(|item| visit(job, item)),
        None => Some(single(job, cell)?)
            .filter(|text| !text.is_empty())
            .map_or(Ok(()), |text| visit(job, text)),
    }
}
