//! Turns a table's rows into records.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::columnar::Need;
use super::shape::{self, Shape, listed};
use super::{Cell, Head, json_lines};
use crate::error::Result;
use crate::input::Table;
use crate::input::job::Job;
use crate::input::text::excerpt;

/// The part that each column plays.
pub struct Mapping<'a> {
    head: &'a Head,
    node: usize,
    shape: Shape,
}

impl<'a> Mapping<'a> {
    pub fn choose(job: &mut Job, head: &'a Head) -> Result<Self> {
        let (node, shape) = shape::choose(job, head)?;
        Ok(Self { head, node, shape })
    }

    pub fn is_wide(&self) -> bool {
        matches!(&self.shape, Shape::Wide(columns) if columns.len() > 1)
    }

    /// The columns in use, the node's first.
    fn used(&self) -> Vec<(usize, Need)> {
        let numeric = |column: &usize| (*column, Need::Number);
        let mut used = vec![(self.node, Need::Text)];
        match &self.shape {
            Shape::Edge { target: key, weight: value } | Shape::Long { name: key, value } => {
                used.push((*key, Need::Text));
                used.extend(value.iter().map(numeric));
            }
            Shape::EdgeWithData => used.extend([(1, Need::Text), (2, Need::Text)]),
            Shape::Wide(columns) => used.extend(columns.iter().map(|(column, _)| numeric(column))),
            Shape::Text(columns) => used.extend(columns.iter().map(|&at| (at, Need::Words))),
            Shape::Property(column) => used.push((*column, Need::Words)),
            Shape::Partition(_) => {}
        }
        used
    }

    /// What each of the table's columns is needed as.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = vec![Need::Nothing; self.head.width];
        self.used().into_iter().rev().for_each(|(column, need)| needs[column] = need);
        needs
    }

    pub fn describe(&self) -> String {
        format!("columns {}", listed(self.head, self.used().into_iter().map(|(column, _)| column)))
    }

    /// Passes on the records of one row.
    #[inline]
    pub fn emit<'c>(&self, job: &mut Job, cell: impl Fn(usize) -> Cell<'c>) -> Result<()> {
        let node = cell(self.node).text();
        match &self.shape {
            &Shape::Edge { target, weight } => {
                let weight = weight.map_or(Ok(1.0), |at| self.number(job, "weight", cell(at)))?;
                job.edge(node, cell(target).text(), weight)
            }
            Shape::EdgeWithData => {
                let given = cell(2).text().split_once("'weight':").map(|(_, rest)| {
                    // NumPy 2 prints its numbers as `np.float64(2.0)`.
                    let value = rest.split([',', '}', ')']).next().unwrap_or_default();
                    value.rsplit('(').next().unwrap_or_default().trim_ascii()
                });
                job.reading.weighted |= given.is_some();
                let weight = given.map_or(Ok(1.0), |weight| job.number("weight", weight))?;
                job.edge(node, cell(1).text(), weight)
            }
            &Shape::Long { name, value } => job.row(node, |job| {
                let name = cell(name).text();
                let value = value.map_or(Ok(1.0), |at| self.number(job, "value", cell(at)))?;
                if name.is_empty() {
                    return Err(job.fault("the feature's name is missing"));
                }
                job.feature(node, name, value)
            }),
            Shape::Wide(columns) => job.row(node, |job| {
                columns.iter().try_for_each(|(at, name)| self.features(job, node, name, cell(*at)))
            }),
            Shape::Text(columns) => {
                let mut parts = Vec::new();
                for &column in columns {
                    match cell(column) {
                        Cell::Words(words) => parts.extend(words),
                        other => parts.push(other.text()),
                    }
                }
                parts.retain(|part| !part.is_empty());
                job.property(node, &parts.join(" "))
            }
            &Shape::Property(column) => match cell(column) {
                Cell::Words(words) => properties(job, node, words.iter().copied()),
                other => property(job, node, other.text()),
            },
            Shape::Partition(value) => job.property(node, value),
        }
    }

    #[inline]
    fn number(&self, job: &Job, what: &str, cell: Cell) -> Result<f32> {
        match cell {
            Cell::Number(number) => Ok(number),
            Cell::Text(text) if self.head.decimal_commas && text.contains(',') => {
                text.replace(',', ".").parse().or_else(|_| job.number(what, text))
            }
            other => job.number(what, other.text()),
        }
    }

    /// Passes on the feature, or the list of features, in one cell of a wide table.
    #[inline]
    fn features(&self, job: &mut Job, node: &str, name: &str, cell: Cell) -> Result<()> {
        let is_alone = !self.is_wide();
        let item = |job: &mut Job, at: u64, value: f32| match is_alone {
            true => job.nth_feature(node, at, value),
            false => job.feature(node, &format!("{name}.{at}"), value),
        };
        match cell {
            Cell::Numbers(values) => (0..).zip(values).try_for_each(|(at, &v)| item(job, at, v)),
            Cell::Words(words) => properties(job, node, words.iter().copied()),
            Cell::Text("") if is_alone => Ok(()),
            Cell::Text(text) if text.starts_with('[') => {
                let items = list_items(text).ok_or_else(|| job.fault("a list is not closed"))?;
                if text.contains(['"', '\'']) {
                    return properties(job, node, items.iter().map(AsRef::as_ref));
                }
                let values = items.iter().flat_map(|item| item.split_ascii_whitespace());
                (0..).zip(values).try_for_each(|(at, value)| {
                    let value = job.number("feature value", value)?;
                    item(job, at, value)
                })
            }
            _ => {
                let value = self.number(job, "feature value", cell).map_err(|_| {
                    let (name, text) = (excerpt(name), excerpt(cell.text()));
                    job.fault(format!("feature {name} is {text}, not a number"))
                })?;
                job.feature(node, name, value)
            }
        }
    }
}

/// Passes on a cell, which for labels may hold several.
fn property(job: &mut Job, node: &str, text: &str) -> Result<()> {
    match list_items(text) {
        _ if job.table != Table::Labels => job.property(node, text),
        Some(items) => properties(job, node, items.iter().map(AsRef::as_ref)),
        None if job.inputs.multi_label => {
            properties(job, node, text.split([',', ';', '|']).map(str::trim_ascii))
        }
        None => job.property(node, text),
    }
}

fn properties<'a>(job: &mut Job, node: &str, words: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut words = words.filter(|word| !word.is_empty());
    job.row(node, |job| words.try_for_each(|word| job.property(node, word)))
}

/// The items of a list as JSON or Python prints it.
fn list_items(text: &str) -> Option<Vec<Cow<'_, str>>> {
    let inside = text.strip_prefix('[')?.strip_suffix(']')?;
    if let Ok(values) = serde_json::from_str::<Vec<&RawValue>>(text) {
        let item = |value| json_lines::text(value).ok();
        let items = values.into_iter().map(item);
        // A null must keep its place among numbers, where it is then refused.
        return items.map(|i| i.map(|i| if i.is_empty() { "NaN".into() } else { i })).collect();
    }
    Some(match inside.contains('\'') {
        true => inside.split('\'').skip(1).step_by(2).map(Cow::Borrowed).collect(),
        false => inside.split(',').map(|item| item.trim_ascii().into()).collect(),
    })
}
