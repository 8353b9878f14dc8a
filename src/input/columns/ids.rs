//! Chooses the column of ids in a table about nodes.

use super::shape::{NARROW, flagged, no_column};
use crate::error::Result;
use crate::input::formats::head::Head;
use crate::input::formats::header;
use crate::input::names::expected::Names;
use crate::input::names::usual::{self, is_id, is_property};
use crate::input::options::Inputs;
use crate::input::record::Table;
use crate::input::values::printed::{is_measure, is_number, is_word};
use crate::input::values::words::has_digit;

/// The column that a flag or a usual name gives.
pub fn named_id(head: &Head, names: Names) -> Option<usize> {
    let given = names.inputs.id_column.as_ref().and_then(|flag| head.flagged(flag));
    if let Some(column) = given.or_else(|| head.find(head.database?.ids)) {
        return Some(column);
    }
    let first = head.data_columns().next();
    let leading = first.filter(|&first| {
        head.is_named(first, is_id) && index(head).is_none_or(|index| counts(head, index))
    });
    match names.table {
        Table::Features => {
            // A wide table of words may well have columns called `node` and `id` further on.
            let is_word = |&column: &usize| {
                head.width > 16
                    && Some(column) != first
                    && head.distinct(column) * 2 < head.sample.len()
            };
            leading.or(head
                .find(usual::SURE_IDS)
                .or(head.find(usual::PAPER_IDS))
                .filter(|column| !is_word(column)))
        }
        _ => head.find(usual::SURE_IDS).or(leading).or(head
            .find(usual::PAPER_IDS)
            .filter(|_| index(head).is_none_or(|index| counts(head, index)))),
    }
}

/// A data frame's index.
fn index(head: &Head) -> Option<usize> {
    let unnamed = || {
        (0..head.width)
            .find(|&column| head.is_index(column) && head.values(column).next().is_some())
    };
    head.index.first().copied().or_else(unnamed)
}

/// Whether the column may only number the rows.
fn counts(head: &Head, column: usize) -> bool {
    head.values(column).all(|cell| cell.parse::<u64>().is_ok())
}

/// Whether a column of a table of features holds ids, and not a feature.
fn could_be_ids(head: &Head, column: usize) -> bool {
    // A matrix of counts or marks has few values in its first column.
    let is_count = head.width > NARROW
        && head.distinct(column) * 2 <= head.sample.len()
        && head.holds_only(column, is_number);
    !is_count && !head.values(column).any(is_measure)
}

/// The column of ids; none if a node is known by its row.
pub fn id_column(head: &Head, names: Names) -> Result<Option<usize>> {
    if let Some(column) = named_id(head, names) {
        return Ok(Some(column));
    }
    // One flag serves several tables, and only some may need it.
    let index = index(head);
    if !head.names.is_empty() && index.is_none() {
        flagged(head, names.inputs.id_column.as_ref())?;
    }
    let is_features = names.table == Table::Features;
    let is_long = is_features && head.find(usual::FEATURES).is_some() && head.width < 6;
    let Inputs { label_column, year_column, text_column, .. } = names.inputs;
    let is_value = |column: usize| {
        let is_flagged = |flag: &String| head.flagged(flag) == Some(column);
        let is_named = |name: &str| {
            names.is_value(name)
                || is_property(name)
                || label_column
                    .iter()
                    .chain(year_column)
                    .chain(text_column)
                    .any(|flag| flag.eq_ignore_ascii_case(name))
        };
        names.value_flags().iter().any(is_flagged) || head.is_named(column, is_named)
    };
    let data: Vec<_> = head.data_columns().collect();
    let other = data.iter().copied().find(|&column| !is_value(column));
    let other = other.filter(|&column| {
        data.len() > 1 && (!is_features || is_long || could_be_ids(head, column))
    });
    // Row numbers in a text file give way to a first column of names.
    let is_better = |other: usize| {
        is_long
            || (head.index.is_empty()
                && other == data[0]
                && (!is_features || head.holds_only(other, is_word)))
    };
    if let Some(index) =
        index.filter(|&index| !counts(head, index) || !other.is_some_and(is_better))
    {
        return Ok(Some(index));
    }
    let Some(other) = other else { return Ok(None) };
    // Beside columns of numbers, the first one stands out. Among many of text, none does.
    let is_numeric = is_features
        || data.iter().all(|&column| column == other || head.values(column).all(is_number));
    let is_wide = !head.names.is_empty()
        && data.len() > NARROW
        && !is_numeric
        && !header::is_made_up(&head.names, &head.sample);
    let has_few = head.distinct(other) * 2 <= head.sample.len() && head.sample.len() > 3;
    let is_sentence = |word: &str| word.starts_with(char::is_uppercase) && !has_digit(word);
    let begins_sentences = head.how.starts_with("space")
        && head.names.is_empty()
        && 2 * head.values(other).filter(|word| is_sentence(word)).count() > head.sample.len();
    match is_wide || (names.table == Table::Text && (has_few || begins_sentences)) {
        true => Err(no_column(head, "ids (add a column called id, or see `id-column`)")),
        false => Ok(Some(other)),
    }
}
