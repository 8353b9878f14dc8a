//! Tells long, wide and listed features apart.

use super::head::Head;
use super::names::{self, find, is_among};
use super::printed::{is_compound, is_word};
use super::shape::{Shape, no_column};
use crate::error::Result;
use crate::input::job::Job;

/// Names that are never features: labels among them would leak into the scores.
const ANSWERS: names::List = &["label", "labels", "class", "target", "split"];
/// So many rows of words make a column one of text, and not of numbers with a fault.
const TELLING_ROWS: usize = 3;

/// Whether the cell is a measure or a list, which neither an id nor a feature's name would be.
pub fn is_measure(cell: &str) -> bool {
    let is_arxiv_id = cell
        .split_once('.')
        .is_some_and(|(month, number)| month.len() == 4 && (4..=5).contains(&number.len()));
    let is_fraction = |number: f64| {
        number.is_finite() && !is_arxiv_id && (number.fract() != 0.0 || cell.contains("e+0"))
    };
    is_compound(cell) || cell.replace(',', ".").parse().is_ok_and(is_fraction)
}

/// The columns of a feature's name and value, if a row holds just one feature.
fn long(head: &Head, node: usize, others: &[usize]) -> Option<(usize, Option<usize>)> {
    let found = |list| find(&head.names, list).filter(|column| others.contains(column));
    let (name, value) = (found(names::FEATURES), found(names::VALUES));
    let could_name = |name| !head.values(name).any(is_measure);
    let has_words = |name| head.holds_only(name, is_word);
    let has_repeats = head.has_repeats(node);
    match (name, value, others) {
        (Some(name), _, [_]) if could_name(name) => Some((name, None)),
        (Some(name), _, &[one, two]) if could_name(name) => {
            Some((name, Some(if one == name { two } else { one })))
        }
        (Some(name), Some(_), _) if has_words(name) || has_repeats => Some((name, value)),
        (None, _, &[name]) if has_words(name) || (has_repeats && could_name(name)) => {
            Some((name, None))
        }
        (None, _, &[name, last]) => {
            let is_text = head.is_named(name, names::is_property) || has_words(last);
            let is_long = has_words(name)
                || (could_name(name)
                    && (has_repeats || head.is_named(last, |name| is_among(name, &["value"]))));
            (is_long && !is_text).then_some((name, Some(last)))
        }
        _ => None,
    }
}

/// The shape of the columns other than the id.
pub fn choose(
    job: &mut Job,
    head: &Head,
    node: Option<usize>,
    mut others: Vec<usize>,
) -> Result<Shape> {
    if let Some((name, value)) = node.and_then(|node| long(head, node, &others)) {
        return Ok(Shape::Long { name, value });
    }
    let vector = find(&head.names, names::VECTORS);
    let is_list = |&column: &usize| head.values(column).all(is_compound) && others.len() < 32;
    if let Some(vector) = vector.filter(is_list) {
        others = vec![vector];
    }
    let inputs = job.inputs;
    let label = match &inputs.label_column {
        Some(flag) => {
            head.flagged(flag).filter(|_| flag.parse::<usize>().is_err() || job.holds_labels)
        }
        None => find(&head.names, names::LABELS).filter(|_| job.holds_labels),
    };
    let is_text = |column: usize| {
        let is_telling =
            head.sample.len() >= TELLING_ROWS || head.is_named(column, names::is_property);
        is_telling && head.holds_only(column, is_word)
    };
    let is_unused = |&mut column: &mut usize| {
        label == Some(column)
            || head.is_named(column, |name| is_among(name, ANSWERS))
            || is_text(column)
    };
    let unused: Vec<_> = others.extract_if(.., is_unused).collect();
    if !unused.is_empty() {
        job.notice(&format!("column {} is not used as a feature", head.listed(unused.into_iter())));
    }
    if others.is_empty() {
        return Err(no_column(job, head, "numeric features (text goes to `text`)"));
    }
    let with_name = |(place, column): (usize, usize)| {
        (column, head.names.get(column).cloned().unwrap_or_else(|| place.to_string()))
    };
    Ok(Shape::Wide(others.into_iter().enumerate().map(with_name).collect()))
}
