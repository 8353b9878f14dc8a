//! Chooses the columns that make up a table.

use std::collections::HashSet;

use super::Head;
use super::names::{self, Names, find, is_among, is_index};
use crate::error::{Error, Result};
use crate::input::Table;
use crate::input::job::Job;

/// Where a row holds what it says about its node.
pub enum Shape {
    Edge {
        target: usize,
        weight: Option<usize>,
    },
    /// An edge with NetworkX's dictionary of attributes in the third column.
    EdgeWithData,
    Long {
        name: usize,
        value: Option<usize>,
    },
    /// Each feature's column and name. A cell may also hold a list.
    Wide(Vec<(usize, String)>),
    Text(Vec<usize>),
    Property(usize),
    /// One value for the whole file, from the name of its folder.
    Partition(String),
}

/// The column of the node's id, and the shape of the rest.
pub fn choose(job: &mut Job, head: &Head) -> Result<(usize, Shape)> {
    Ok(match job.table {
        Table::Edges => edge_shape(job, head)?,
        table => {
            let node = id_column(job, head)?;
            let others: Vec<_> = data_columns(head).filter(|&column| column != node).collect();
            let shape = match table {
                Table::Features => feature_shape(job, head, node, others)?,
                Table::Text => text_shape(job, head, others)?,
                _ => property_shape(job, head, node, &others)?,
            };
            (node, shape)
        }
    })
}

/// The columns other than a data frame's index.
fn data_columns(head: &Head) -> impl Iterator<Item = usize> {
    (0..head.width).filter(|&column| !head.names.get(column).is_some_and(|name| is_index(name)))
}

/// The first few of the columns, by name or number.
pub fn listed(head: &Head, columns: impl ExactSizeIterator<Item = usize>) -> String {
    const SHOWN: usize = 8;
    let more = columns.len().saturating_sub(SHOWN);
    let name = |column: usize| match head.names.get(column) {
        Some(name) if !name.is_empty() => name.chars().take(40).collect(),
        _ => (column + 1).to_string(),
    };
    let shown = columns.take(SHOWN).map(name).collect::<Vec<String>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

fn no_column(job: &Job, head: &Head, wanted: &str) -> Error {
    job.fault(format!("found no {wanted}; the columns are {}", listed(head, 0..head.width)))
}

/// The column that the flag gives, which must exist, or else the one with a usual name.
fn named(
    job: &Job,
    head: &Head,
    flag: Option<&String>,
    usual: &'static [&'static str],
) -> Result<Option<usize>> {
    let Some(flag) = flag else { return Ok(find(&head.names, usual)) };
    let column = names::flagged(head, flag);
    column.map(Some).ok_or_else(|| no_column(job, head, &format!("column {flag}")))
}

fn edge_shape(job: &mut Job, head: &Head) -> Result<(usize, Shape)> {
    if head.names.is_empty() && head.sample[0].get(2).is_some_and(|cell| cell.starts_with('{')) {
        return Ok((0, Shape::EdgeWithData));
    }
    let inputs = job.inputs;
    let source = named(job, head, inputs.source_column.as_ref(), names::SOURCES)?;
    let target = named(job, head, inputs.target_column.as_ref(), names::TARGETS)?;
    let mut weight = named(job, head, inputs.weight_column.as_ref(), names::WEIGHTS)?;
    let taken = [source, target, weight];
    let mut free = data_columns(head).filter(|&column| !taken.contains(&Some(column)));
    let (source, target) = (source.or_else(|| free.next()), target.or_else(|| free.next()));
    let Some((source, target)) = source.zip(target).filter(|(source, target)| source != target)
    else {
        let wanted = "source and target (see --source-column, --target-column and --edge-format)";
        return Err(no_column(job, head, wanted));
    };
    let unused: Vec<_> = free.collect();
    if weight.is_none() && inputs.weighted {
        weight = unused.first().copied().filter(|_| unused.len() == 1 || head.names.is_empty());
        weight.ok_or_else(|| no_column(job, head, "weights (see --weight-column)"))?;
    } else if weight.is_none() && !unused.is_empty() {
        let unused = listed(head, unused.into_iter());
        job.notice(&format!(
            "unused column {unused}; for weights use --weighted or --weight-column"
        ));
    }
    job.reading.weighted = weight.is_some();
    Ok((source, Shape::Edge { target, weight }))
}

fn id_column(job: &Job, head: &Head) -> Result<usize> {
    let first = data_columns(head).next().unwrap_or(0);
    let sure = find(&head.names, names::SURE_IDS);
    // A wide table of words may well have columns called `node` and `id` further on.
    let leading = head.names.get(first).filter(|name| names::is_id(name)).map(|_| first);
    let usual = if job.table == Table::Features { leading.or(sure) } else { sure.or(leading) };
    if let Some(flag) = &job.inputs.id_column {
        // One flag serves several tables, and only some may need it.
        let column = names::flagged(head, flag).or(usual);
        return column.ok_or_else(|| no_column(job, head, &format!("column {flag}")));
    }
    let index = head.names.iter().position(|name| is_index(name));
    let names = Names { table: job.table, inputs: job.inputs };
    let is_value = |column: usize| head.names.get(column).is_some_and(|name| names.is_value(name));
    let is_wide = job.table == Table::Features && find(&head.names, names::FEATURES).is_none();
    let index_is_id = is_wide || is_value(first) || data_columns(head).count() < 2;
    let other = || data_columns(head).find(|&column| !is_value(column));
    usual
        .or(index.filter(|_| index_is_id))
        .or_else(other)
        .ok_or_else(|| no_column(job, head, "node ids (see --id-column)"))
}

fn feature_shape(job: &mut Job, head: &Head, node: usize, mut others: Vec<usize>) -> Result<Shape> {
    let name = find(&head.names, names::FEATURES).filter(|&name| name != node);
    let value = find(&head.names, names::VALUES);
    let is_word = |row: &Vec<String>, column: usize| {
        let is_value = |cell: &str| {
            cell.is_empty()
                || cell.starts_with('[')
                || job.number("", &cell.replace(',', ".")).is_ok()
        };
        row.get(column).is_some_and(|cell| !is_value(cell))
    };
    let mut seen = HashSet::new();
    let has_repeats = !head.sample.iter().all(|row| seen.insert(row.get(node)));
    let looks_long = |name| {
        (has_repeats && (head.names.is_empty() || value.is_some() || others.len() == 1))
            || head.sample.first().is_some_and(|row| is_word(row, name))
    };
    match (name, &others[..]) {
        (Some(name), [_]) if head.sample.iter().all(|row| !row.concat().contains('[')) => {
            return Ok(Shape::Long { name, value: None });
        }
        (Some(name), &[one, two]) => {
            return Ok(Shape::Long { name, value: Some(if one == name { two } else { one }) });
        }
        (None, &[name]) if looks_long(name) => return Ok(Shape::Long { name, value: None }),
        (None, &[name, value]) if looks_long(name) => {
            return Ok(Shape::Long { name, value: Some(value) });
        }
        _ => {}
    }
    if let Some(vector) = find(&head.names, names::VECTORS).filter(|_| others.len() < 8) {
        others = vec![vector];
    }
    // Labels among the features would leak into the scores.
    let label = job.inputs.label_column.as_ref().and_then(|flag| names::flagged(head, flag));
    let is_answer = |column: &mut usize| {
        let answers = &["label", "labels", "class", "target", "split"];
        head.names
            .get(*column)
            .is_some_and(|name| is_among(name, answers) || label == Some(*column))
    };
    let answers: Vec<_> = others.extract_if(.., is_answer).collect();
    if !answers.is_empty() {
        job.notice(&format!(
            "column {} is not used as a feature",
            listed(head, answers.into_iter())
        ));
    }
    if others.is_empty() {
        return Err(no_column(job, head, "features"));
    }
    let with_name = |(place, column): (usize, usize)| {
        (column, head.names.get(column).cloned().unwrap_or_else(|| place.to_string()))
    };
    Ok(Shape::Wide(others.into_iter().enumerate().map(with_name).collect()))
}

fn text_shape(job: &Job, head: &Head, mut others: Vec<usize>) -> Result<Shape> {
    let flags = &job.inputs.text_column;
    if !flags.is_empty() {
        let columns = flags.iter().filter_map(|flag| named(job, head, Some(flag), &[]).transpose());
        return Ok(Shape::Text(columns.collect::<Result<_>>()?));
    }
    let holds = |table, column: usize| {
        let names = Names { table, inputs: job.inputs };
        head.names.get(column).is_some_and(|name| names.is_value(name))
    };
    let label = job.inputs.label_column.as_ref().and_then(|flag| names::flagged(head, flag));
    if others.len() > 1 {
        others.retain(|&column| label != Some(column));
    }
    if others.iter().any(|&column| holds(Table::Text, column)) {
        others.retain(|&column| holds(Table::Text, column));
    }
    others.retain(|&at| ![Table::Labels, Table::Split, Table::Years].iter().any(|&t| holds(t, at)));
    if others.is_empty() {
        return Err(no_column(job, head, "text (see --text-column)"));
    }
    Ok(Shape::Text(others))
}

fn property_shape(job: &Job, head: &Head, node: usize, others: &[usize]) -> Result<Shape> {
    let names = Names { table: job.table, inputs: job.inputs };
    let column = named(job, head, names.value_flags().first(), names.usual_values())
        .map(|column| column.filter(|&column| column != node));
    let partition = super::partition(job.path, job.table, job.inputs);
    match (column, partition, others) {
        (Ok(Some(column)), ..) => Ok(Shape::Property(column)),
        (_, Some(value), _) => Ok(Shape::Partition(value)),
        (Err(error), ..) => Err(error),
        (_, _, &[only]) => Ok(Shape::Property(only)),
        _ => Err(no_column(
            job,
            head,
            match job.table {
                Table::Labels => "labels beside the ids (see --label-column)",
                Table::Years => "years beside the ids (see --year-column)",
                _ => "column called split",
            },
        )),
    }
}
