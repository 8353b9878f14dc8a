//! Chooses the columns that make up a table.

use super::head::Head;
use super::names::{self, Names, find};
use super::{edge_shape, feature_shape};
use crate::error::{Error, Result};
use crate::input::Table;
use crate::input::job::{Job, part_named};

/// Where a row holds what it says about its node.
#[derive(Clone)]
pub enum Shape {
    Edge {
        target: usize,
        weight: Option<usize>,
        /// Whether text in the target's column may be a list.
        prints_lists: bool,
    },
    /// An edge with NetworkX's dictionary of attributes in the third column.
    EdgeWithData,
    /// A column for each target.
    Adjacency,
    Long {
        name: usize,
        value: Option<usize>,
    },
    /// Each feature's column and name. A cell may also hold a list.
    Wide(Vec<(usize, String)>),
    Text(Vec<usize>),
    Property(usize),
    /// Columns that are named after labels or parts, and hold 0 or 1.
    Marks(Vec<usize>),
}

/// The column of the node's id, unless it is known by its row, and the shape of the rest.
pub fn choose(job: &mut Job, head: &Head) -> Result<(Option<usize>, Shape)> {
    if job.table == Table::Edges {
        return edge_shape::choose(job, head).map(|(source, shape)| (Some(source), shape));
    }
    let node = id_column(head, Names { table: job.table, inputs: job.inputs });
    // One flag serves several tables, and only some may need it.
    if let Some(flag) = &job.inputs.id_column
        && head.flagged(flag).is_none()
        && !head.names.is_empty()
        && !node.is_some_and(|node| head.is_named(node, names::is_id) || head.is_index(node))
    {
        return Err(no_column(job, head, &format!("column {flag}")));
    }
    let others: Vec<_> = head.data_columns().filter(|&column| Some(column) != node).collect();
    let shape = match job.table {
        Table::Features => feature_shape::choose(job, head, node, others)?,
        Table::Text => text_shape(job, head, others)?,
        _ => property_shape(job, head, others)?,
    };
    Ok((node, shape))
}

pub fn no_column(job: &Job, head: &Head, wanted: &str) -> Error {
    job.fault(format!("found no {wanted}; the columns are {}", head.listed(0..head.width)))
}

/// The column that the flag gives, which must exist, or else the one with a usual name.
pub fn named(
    job: &Job,
    head: &Head,
    flag: Option<&String>,
    usual: names::List,
) -> Result<Option<usize>> {
    let Some(flag) = flag else { return Ok(find(&head.names, usual)) };
    head.flagged(flag).map(Some).ok_or_else(|| no_column(job, head, &format!("column {flag}")))
}

/// The column of ids in a table about nodes, if it has one.
pub fn id_column(head: &Head, names: Names) -> Option<usize> {
    if let Some(column) = names.inputs.id_column.as_ref().and_then(|flag| head.flagged(flag)) {
        return Some(column);
    }
    let is_features = names.table == Table::Features;
    let index = head.index.or_else(|| {
        (0..head.width)
            .find(|&column| head.is_index(column) && head.values(column).next().is_some())
    });
    let index_counts = |&index: &usize| head.values(index).all(|cell| cell.parse::<u64>().is_ok());
    let first = head.data_columns().next();
    let leading = first.filter(|&first| {
        head.is_named(first, names::is_id) && index.as_ref().is_none_or(index_counts)
    });
    let sure = find(&head.names, names::SURE_IDS);
    // A wide table of words may well have columns called `node` and `id` further on.
    let is_vocabulary = |&sure: &usize| {
        is_features
            && head.width > 16
            && Some(sure) != first
            && head.distinct(sure) * 2 < head.sample.len()
    };
    let sure = sure.filter(|sure| !is_vocabulary(sure));
    if let Some(usual) = if is_features { leading.or(sure) } else { sure.or(leading) } {
        return Some(usual);
    }

    let is_value = |column: usize| {
        let is_flagged = names.value_flags().iter().any(|flag| head.flagged(flag) == Some(column));
        is_flagged || head.is_named(column, |name| names.is_value(name) || names::is_property(name))
    };
    let is_long = is_features && find(&head.names, names::FEATURES).is_some() && head.width < 6;
    let could_be_ids = |&column: &usize| {
        // A matrix of counts or marks has few values in its first column.
        let is_count = || {
            head.width > 3
                && head.distinct(column) * 2 <= head.sample.len()
                && head.holds_only(column, |cell| cell.parse::<f32>().is_ok())
        };
        let is_feature = || head.values(column).any(feature_shape::is_measure) || is_count();
        head.data_columns().nth(1).is_some() && (!is_features || is_long || !is_feature())
    };
    let other = head.data_columns().find(|&column| !is_value(column)).filter(could_be_ids);
    // Row numbers in a text file give way to a column of names.
    let gives_way = |index: &usize| {
        let has_words =
            |&column: &usize| head.holds_only(column, |cell| cell.parse::<f32>().is_err());
        let is_better = |other: &usize| {
            is_long
                || (head.index.is_none()
                    && Some(*other) == first
                    && (!is_features || has_words(other)))
        };
        index_counts(index) && other.as_ref().is_some_and(is_better)
    };
    index.filter(|index| !gives_way(index)).or(other)
}

fn text_shape(job: &Job, head: &Head, mut others: Vec<usize>) -> Result<Shape> {
    let flags = &job.inputs.text_column;
    if !flags.is_empty() {
        let columns = flags.iter().filter_map(|flag| named(job, head, Some(flag), &[]).transpose());
        return Ok(Shape::Text(columns.collect::<Result<_>>()?));
    }
    let holds = |table, column| {
        head.is_named(column, |name| Names { table, inputs: job.inputs }.is_value(name))
    };
    let label = job.inputs.label_column.as_ref().and_then(|flag| head.flagged(flag));
    if others.len() > 1 {
        others.retain(|&column| label != Some(column));
    }
    if others.iter().any(|&column| holds(Table::Text, column)) {
        others.retain(|&column| holds(Table::Text, column));
    }
    others.retain(|&at| ![Table::Labels, Table::Split, Table::Years].iter().any(|&t| holds(t, at)));
    if others.is_empty() {
        return Err(no_column(job, head, "text (see `text-column`)"));
    }
    Ok(Shape::Text(others))
}

fn property_shape(job: &Job, head: &Head, others: Vec<usize>) -> Result<Shape> {
    let names = Names { table: job.table, inputs: job.inputs };
    if let Some(column) = named(job, head, names.value_flags().first(), &[])? {
        return Ok(Shape::Property(column));
    }
    let mut usual = names::ranked(&head.names, names.usual_values());
    usual.retain(|column| others.contains(column));
    // Gephi's Label is the name that it shows.
    let is_caption =
        |column: usize| head.is_named(column, |name| name == "Label") && !head.has_repeats(column);
    if let Some(&column) = usual.iter().find(|&&column| !is_caption(column)).or(usual.first()) {
        return Ok(Shape::Property(column));
    }
    let is_mark = |&column: &usize| {
        let is_bit = |cell: &str| job.number("", cell).is_ok_and(|mark| mark == 0.0 || mark == 1.0);
        head.values(column).all(is_bit)
            && head
                .is_named(column, |name| job.table == Table::Labels || part_named(name).is_some())
    };
    match (job.table, &others[..]) {
        (_, &[only]) if !head.is_named(only, names::is_id) || head.width > 1 => {
            Ok(Shape::Property(only))
        }
        (Table::Labels | Table::Split, [_, _, ..]) if others.iter().all(is_mark) => {
            Ok(Shape::Marks(others))
        }
        (Table::Labels, _) => {
            Err(no_column(job, head, "labels beside the ids (see `label-column`)"))
        }
        (Table::Years, _) => Err(no_column(job, head, "years beside the ids (see `year-column`)")),
        _ => Err(no_column(job, head, "column called split")),
    }
}
