//! Chooses the columns of a table of edges.

use super::head::Head;
use super::names::{self, find};
use super::printed::is_number;
use super::shape::{Shape, named, no_column};
use crate::error::Result;
use crate::input::job::{Job, whole_number};

/// Whether the rows are named as the columns are, as Gephi and pandas write an adjacency matrix.
fn is_matrix(head: &Head) -> bool {
    let is_row = |(row, name): (&Vec<String>, &String)| {
        row[0] == *name && row[1..].iter().all(|cell| is_number(cell))
    };
    head.width > 3
        && head.is_index(0)
        && (2..head.width).contains(&head.sample.len())
        && head.sample.iter().zip(&head.names[1..]).all(is_row)
        && head.sample.iter().zip(1..).all(|(row, at)| {
            row.get(at).is_some_and(|cell| cell.parse() == Ok(0f32) || cell.parse() == Ok(1f32))
        })
}

/// The column of the source, and the shape of the rest.
pub fn choose(job: &mut Job, head: &Head) -> Result<(usize, Shape)> {
    if head.names.is_empty() && head.width > 2 && head.holds_only(2, |cell| cell.starts_with('{')) {
        return Ok((0, Shape::EdgeWithData));
    }
    if is_matrix(head) {
        return Ok((0, Shape::Adjacency));
    }
    let (inputs, ends) = (job.inputs, names::ends(&head.names));
    let lists = find(&head.names, names::NEIGHBOURS).filter(|_| ends.is_none());
    let flagged = |flag: &Option<String>| named(job, head, flag.as_ref(), &[]);
    let target = flagged(&inputs.target_column)?.or(ends.map(|ends| ends.1));
    let target = target.or(find(&head.names, names::TARGETS)).or(lists);
    let source = flagged(&inputs.source_column)?.or(ends.map(|ends| ends.0));
    let source = source
        .or(find(&head.names, names::SOURCES))
        .or(lists.and(find(&head.names, names::SURE_IDS)));
    // A flag may name the column that would otherwise be the other end.
    let (source, target) = match (source == target, &inputs.source_column) {
        (true, Some(_)) if inputs.target_column.is_none() => (source, None),
        (true, None) => (None, target),
        _ => (source, target),
    };
    let mut weight = named(job, head, inputs.weight_column.as_ref(), names::WEIGHTS)?;
    let taken = [source, target, weight];
    let mut free = head.data_columns().filter(|&column| !taken.contains(&Some(column)));
    let (source, target) = (source.or_else(|| free.next()), target.or_else(|| free.next()));
    let source = source.or(head.index);
    let Some((source, target)) = source.zip(target).filter(|(source, target)| source != target)
    else {
        let wanted = "source and target (see `source-column`, `target-column` and `edge-format`)";
        return Err(no_column(job, head, wanted));
    };
    let unused: Vec<_> = free.collect();
    if weight.is_none() && inputs.weighted {
        weight = unused.first().copied().filter(|_| unused.len() == 1 || head.names.is_empty());
        weight.ok_or_else(|| no_column(job, head, "weights (see `weight-column`)"))?;
    } else if weight.is_none() && !unused.is_empty() {
        let unused = head.listed(unused.into_iter());
        job.notice(&format!(
            "unused column {unused}; for weights use `weighted` or `weight-column`"
        ));
    }
    let is_float = |column| head.holds_only(column, |id| whole_number(id) != id);
    if head.how.contains("separated") && is_float(source) != is_float(target) {
        job.notice("one column spells ids as 1.0, which is another node than 1");
    }
    job.reading.weighted = weight.is_some();
    Ok((source, Shape::Edge { target, weight, prints_lists: lists == Some(target) }))
}
