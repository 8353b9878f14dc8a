//! Turns a table's rows into records.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use super::cells::{features_in, number_in, plain_numbers, plain_vector, single};
use super::shape::{Columns, RowShape};
use crate::error::Result;
use crate::input::emit::emitter::Emitter;
use crate::input::formats::head::{Added, Head};
use crate::input::formats::matrix::entries::{matrix_weight, with_id};
use crate::input::formats::row::{Cell, Need};
use crate::input::record::{FeatureNames, Table};
use crate::input::values::json;
use crate::input::values::openalex::{Abstract, topic_at};
use crate::input::values::printed::{self, separated};
use crate::input::values::words::is_missing;

/// What is kept from one row to the next.
pub struct RowState {
    /// The next row's number.
    pub number: u64,
    /// The length of the vectors in each column of them.
    pub vector_lengths: BTreeMap<usize, usize>,
    /// Room for a row's features.
    pub values: Vec<f32>,
}

impl RowState {
    fn check_length(&mut self, out: &Emitter, column: usize, length: usize) -> Result<()> {
        match *self.vector_lengths.entry(column).or_insert(length) {
            first if first == length => Ok(()),
            first => {
                Err(out
                    .fault(format!("this vector has {length} values, and the first had {first}")))
            }
        }
    }
}

/// The part that each column plays.
pub struct Mapping<'a> {
    head: &'a Head,
    columns: Columns,
    /// A hash of the names of the wide features.
    names_digest: u32,
    /// Whether several columns hold features.
    is_wide: bool,
    /// Neo4j's APOC puts nodes and edges into one table. Its columns of their ids.
    mixed: Option<[usize; 2]>,
    /// The names of the wide features, if their rows can stay whole.
    feature_names: Option<Arc<FeatureNames>>,
    /// Which pass over the file this is, and the memory that each pass has.
    pub pass: usize,
    pub pass_memory: usize,
}

impl<'a> Mapping<'a> {
    pub fn new(head: &'a Head, columns: Columns) -> Self {
        let features =
            if let RowShape::Wide(features) = &columns.shape { &features[..] } else { &[] };
        let hash = |(_, name): &(usize, String)| {
            foldhash::fast::FixedState::default().hash_one(name) as u32
        };
        Self {
            head,
            names_digest: features.iter().map(hash).fold(0, u32::wrapping_add),
            is_wide: features.len() > 1,
            feature_names: FeatureNames::new(features.iter().map(|(_, name)| name.clone()))
                .map(Arc::new),
            columns,
            mixed: head.flagged("_id").zip(head.flagged("_start")).map(Into::into),
            pass: 0,
            pass_memory: 0,
        }
    }

    /// Whether a row's records depend on its number.
    pub fn numbers_rows(&self) -> bool {
        let is_range = |added: &Added| matches!(added, Added::Range { .. });
        self.columns.node.is_none() || self.head.added.iter().any(is_range)
    }

    pub fn is_wide(&self) -> bool {
        self.is_wide
    }

    /// Shares out wide features among passes over the file, each with `memory` bytes of `pages`.
    pub fn in_passes(self, pages: &[usize], memory: usize) -> Vec<Self> {
        let RowShape::Wide(columns) = &self.columns.shape else { return vec![self] };
        let bytes = |column: usize| pages.get(column).copied().unwrap_or(0);
        let (mut held, room) = (0, memory.saturating_sub(self.columns.node.map_or(0, bytes)));
        let passes = columns.chunk_by(|&(last, _), &(next, _)| {
            held += bytes(last);
            let fits = held + bytes(next) <= room;
            held *= usize::from(fits);
            fits
        });
        passes
            .enumerate()
            .map(|(pass, features)| {
                let columns = Columns {
                    node: self.columns.node,
                    shape: RowShape::Wide(features.to_vec()),
                    notice: None,
                };
                Self {
                    pass,
                    pass_memory: memory,
                    is_wide: self.is_wide,
                    ..Self::new(self.head, columns)
                }
            })
            .collect()
    }

    /// What each of the file's columns is needed as.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = vec![Need::Nothing; self.head.width];
        self.mixed.into_iter().flatten().for_each(|column| needs[column] = Need::Text);
        self.columns
            .used(self.head)
            .into_iter()
            .rev()
            .for_each(|(column, need)| needs[column] = need);
        needs.truncate(self.head.stored());
        needs
    }

    pub fn describe(&self) -> String {
        let layout = match self.columns.shape {
            RowShape::Long { .. } => "long; ",
            RowShape::Wide(_) if self.is_wide => "wide; ",
            RowShape::Adjacency => "adjacency matrix; ",
            _ => "",
        };
        let source = self
            .head
            .database
            .map_or(String::new(), |database| format!("{} export, ", database.name));
        let ids = if self.columns.node.is_none() { "no ids, so a node is its row; " } else { "" };
        format!(
            "{source}{}; {layout}{ids}columns {}",
            self.head.how,
            self.head.listed(self.columns.used(self.head).into_iter().map(|(column, _)| column))
        )
    }

    /// Passes on the records of the next row.
    #[inline]
    pub fn emit<'c>(
        &self,
        out: &mut Emitter,
        state: &mut RowState,
        stored: impl Fn(usize) -> Cell<'c>,
    ) -> Result<()> {
        let (head, row) = (self.head, state.number);
        state.number += 1;
        if let (Some(node), [], None) = (self.columns.node, &head.added[..], self.mixed) {
            return self.emit_for(out, state, single(out, stored(node))?, stored);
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
        match (
            self.columns.node,
            self.mixed.map(|columns| columns.map(|column| cell(column).text())),
        ) {
            (_, Some([node, ""])) if out.table == Table::Edges => out.declare(node),
            (_, Some(["", _])) if out.table != Table::Edges => Ok(()),
            (Some(node), _) => self.emit_for(out, state, single(out, cell(node))?, cell),
            // Blank lines at the end of a file are no nodes.
            _ if head.width == 1 && matches!(cell(0), Cell::Text("")) => Ok(()),
            _ => with_id(out, row, |out, node| self.emit_for(out, state, node, cell)),
        }
    }

    #[inline]
    fn emit_for<'c>(
        &self,
        out: &mut Emitter,
        state: &mut RowState,
        node: &str,
        cell: impl Fn(usize) -> Cell<'c>,
    ) -> Result<()> {
        let head = self.head;
        match &self.columns.shape {
            &RowShape::Edge { target, weight, targets } => {
                let weight_of = |out: &Emitter| {
                    weight.map_or(Ok(1.0), |at| number_in(out, head, "weight", cell(at)))
                };
                match cell(target) {
                    Cell::Text(target) if targets.separators.is_none() => {
                        match targets.id(target) {
                            "" => out.edge(node, "", 1.0),
                            target => out.edge(node, target, weight_of(out)?),
                        }
                    }
                    list => out.row(node, |out| {
                        visit_items(out, list, targets.separators, |out, target| {
                            out.citation(node, targets.id(target), weight_of(out)?)
                        })
                    }),
                }
            }
            RowShape::EdgeWithData => {
                let given = cell(2).text().split_once("'weight':");
                let given = given.and_then(|(_, rest)| rest.split([',', '}']).next());
                out.reading.weighted |= given.is_some();
                let weight =
                    given.map_or(Ok(1.0), |weight| out.number("weight", weight.trim_ascii()))?;
                out.edge(node, cell(1).text(), weight)
            }
            RowShape::Adjacency => out.row(node, |out| {
                head.names.iter().enumerate().skip(1).try_for_each(|(at, target)| {
                    let value = number_in(out, head, "weight", cell(at))?;
                    let weight = (value != 0.0).then(|| matrix_weight(out, value.into()));
                    weight.map_or(Ok(()), |weight| out.edge(node, target, weight))
                })
            }),
            &RowShape::Long { name, value } => {
                let name = single(out, cell(name))?;
                if name.is_empty() && value.is_none_or(|at| matches!(cell(at), Cell::Text(""))) {
                    return out.mention(node);
                }
                let value = value.map_or(Ok(1.0), |at| number_in(out, head, "value", cell(at)))?;
                if name.is_empty() {
                    return Err(out.fault("the feature's name is missing"));
                }
                out.row(node, |out| out.named_feature(node, name, value))
            }
            RowShape::Wide(columns)
                if !self.is_wide
                    && matches!(cell(columns[0].0), Cell::Text("") | Cell::Numbers([])) =>
            {
                out.mention(node)
            }
            RowShape::Wide(columns) => {
                let values = &mut state.values;
                if let Some(names) = &self.feature_names
                    && plain_numbers(columns.iter().map(|&(at, _)| cell(at)), values)
                {
                    return out.named_vector(node, self.names_digest, names, values);
                }
                if !self.is_wide && plain_vector(cell(columns[0].0), values) {
                    let length = values.len();
                    state.check_length(out, columns[0].0, length)?;
                    return out.vector(node, self.names_digest, &state.values);
                }
                out.whole_row(node, self.names_digest, |out| {
                    columns.iter().try_for_each(|(at, name)| {
                        let length = features_in(out, head, (node, name), self.is_wide, cell(*at))?;
                        length.map_or(Ok(()), |length| state.check_length(out, *at, length))
                    })
                })
            }
            RowShape::Text(columns) => {
                if let [(only, false)] = columns[..]
                    && let Cell::Text(text) = cell(only)
                {
                    return out.property(node, text_in(text));
                }
                let mut text = String::new();
                for &(column, is_index) in columns {
                    if is_index && cell(column).text().starts_with('{') {
                        let index = json::from_python(cell(column).text());
                        let Abstract(words) =
                            serde_json::from_str(&index).map_err(|error| out.fault(error))?;
                        text += &words;
                        continue;
                    }
                    visit_items(out, cell(column), None, |_, part| {
                        text.extend([text_in(part), " "]);
                        Ok(())
                    })?;
                }
                out.property(node, text.trim_ascii())
            }
            &RowShape::Property(column) => {
                out.row(node, |out| match (cell(column), head.ragged_at) {
                    (Cell::Text(text), Some(separator)) => text
                        .split([separator, '\t'])
                        .try_for_each(|labels| out.labels(node, labels)),
                    (Cell::Text(text), _) if out.table == Table::Labels => out.labels(node, text),
                    (values, _) => {
                        visit_items(out, values, None, |out, value| out.property(node, value))
                    }
                })
            }
            &RowShape::Topic(column, level) => {
                let [_, name] = topic_at(&json::from_python(cell(column).text()), level);
                out.property(node, &name)
            }
            RowShape::Marks(columns) => {
                out.row(node, |out| {
                    columns.iter().try_for_each(|&at| match cell(at) {
                        Cell::Text("") => Ok(()),
                        mark => match number_in(out, head, "mark", mark)? {
                            0.0 => Ok(()),
                            1.0 => out.property(node, &head.names[at]),
                            _ => Err(out
                                .fault("a column named after a class or a part must hold 0 or 1")),
                        },
                    })
                })
            }
        }
    }
}

/// The text, unless it only says that there is none.
fn text_in(cell: &str) -> &str {
    if is_missing(cell) || cell == "[No abstract available]" { "" } else { cell }
}

/// Visits the value of a cell, or each item of its list, unless it is empty. With `separators`,
/// text may be a list too.
fn visit_items(
    out: &mut Emitter,
    cell: Cell,
    separators: Option<&[char]>,
    mut visit: impl FnMut(&mut Emitter, &str) -> Result<()>,
) -> Result<()> {
    let items = match (cell, separators) {
        (Cell::Words(words), _) => return words.iter().try_for_each(|word| visit(out, word)),
        (Cell::Json(text), _) => text.starts_with('[').then(|| printed::list(text)).flatten(),
        (Cell::Text(text), Some(separators)) => {
            match printed::list(text).filter(|_| !text.contains("[pub.")) {
                None if text.starts_with("['") || text.starts_with("[\"") => {
                    return Err(out.fault("this list is cut off"));
                }
                None => {
                    return separated(text, separators)
                        .into_iter()
                        .try_for_each(|item| visit(out, item));
                }
                items => items,
            }
        }
        _ => None,
    };
    match items {
        Some(items) => items.iter().try_for_each(|item| visit(out, item)),
        None => Some(single(out, cell)?)
            .filter(|text| !text.is_empty())
            .map_or(Ok(()), |text| visit(out, text)),
    }
}
