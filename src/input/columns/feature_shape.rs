//! Tells long, wide and listed features apart.

use super::shape::{Columns, RowShape, no_column, withhold};
use crate::error::Result;
use crate::input::formats::head::Head;
use crate::input::names::expected::Names;
use crate::input::names::usual::{self, is_among, is_property};
use crate::input::names::withheld::Withheld;
use crate::input::values::printed::{is_compound, is_measure, is_number, is_word};
use crate::input::values::words::tidied;

/// Names that are never features: labels among them would leak into the scores.
const ANSWERS: usual::List = &["label", "labels", "class", "target", "split"];
/// So many rows of words make a column one of text, and not of numbers with a fault.
const TELLING_ROWS: usize = 3;

/// The columns of a feature's name and value, if a row holds just one feature.
fn long(head: &Head, node: usize, others: &[usize]) -> Option<(usize, Option<usize>)> {
    let found = |list| head.find(list).filter(|column| others.contains(column));
    let (name, value) = (found(usual::FEATURES), found(usual::VALUES));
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
            let is_text = head.is_named(name, usual::is_property) || has_words(last);
            let is_long = has_words(name)
                || (could_name(name)
                    && (has_repeats || head.is_named(last, |name| is_among(name, &["value"]))));
            (is_long && !is_text).then_some((name, Some(last)))
        }
        _ => None,
    }
}

/// The shape of the columns `others` beside that of the id.
pub fn choose(
    head: &Head,
    names: Names,
    node: Option<usize>,
    mut others: Vec<usize>,
) -> Result<Columns> {
    // The columns of a long table have their names whatever the labels' column is called.
    let by_position = Withheld::at(names.withheld.position);
    let is_long =
        head.width < 6 && head.find(usual::FEATURES).and(head.find(usual::VALUES)).is_some();
    let mut unused =
        withhold(head, if is_long { &by_position } else { names.withheld }, &mut others);
    if let Some((name, value)) = node.and_then(|node| long(head, node, &others)) {
        return Ok(Columns { node, shape: RowShape::Long { name, value }, notice: None });
    }
    if let Some(vector) = vector_column(head).filter(|vector| others.contains(vector)) {
        others = vec![vector];
    }
    let is_text = |column: usize| {
        let is_telling = head.sample.len() >= TELLING_ROWS || head.is_named(column, is_property);
        let has_references = head.is_named(column, |name| is_among(name, usual::NEIGHBOURS))
            && !head.values(column).all(is_number);
        (is_telling && head.holds_only(column, is_word)) || has_references
    };
    let is_unused = |&mut column: &mut usize| {
        head.is_named(column, |name| is_among(name, ANSWERS)) || is_text(column)
    };
    unused.extend(others.extract_if(.., is_unused));
    if others.is_empty() {
        return Err(no_column(head, "numeric features (text goes to `text`)"));
    }
    let notice = (!unused.is_empty())
        .then(|| format!("column {} is not used as a feature", head.listed(unused.into_iter())));
    let with_name = |(place, column): (usize, usize)| {
        (
            column,
            head.names.get(column).map_or_else(|| place.to_string(), |name| tidied(name).into()),
        )
    };
    Ok(Columns {
        node,
        shape: RowShape::Wide(others.into_iter().enumerate().map(with_name).collect()),
        notice,
    })
}

/// The column with a usual name that holds a whole vector.
pub fn vector_column(head: &Head) -> Option<usize> {
    head.find(usual::VECTORS)
        .filter(|&column| head.values(column).all(is_compound) && head.width <= 32)
}
