//! Numbers and lists as programs and people print them into one cell.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::json::{self, Fields};
use super::words::{bare_number, is_missing};
use crate::data::ids::spelling::is_doi;

/// Whether the cell is one number, in any notation that is read.
pub fn is_number(cell: &str) -> bool {
    cell.parse::<f32>().is_ok()
        || localised(cell, true).is_some()
        || matches!(cell, "True" | "False" | "TRUE" | "FALSE" | "true" | "false")
}

/// The value of a number as a locale prints it. `1,234` could be two things, unless the file is
/// known to use decimal commas.
pub fn localised(cell: &str, decimal_commas: bool) -> Option<f32> {
    if !cell.is_ascii() {
        // Spreadsheets print a true minus sign, and group digits with no-break spaces.
        let plain = cell.replace('\u{2212}', "-").replace(['\u{a0}', '\u{202f}'], "");
        return plain
            .parse()
            .ok()
            .or_else(|| localised(plain.is_ascii().then_some(&plain)?, decimal_commas));
    }
    let (before, after) = cell.rsplit_once(',')?;
    if after.contains('.') {
        let is_grouped = cell
            .split([',', '.'])
            .rev()
            .skip(1)
            .take(cell.matches(',').count())
            .all(|group| group.len() == 3);
        return cell.replace(',', "").parse().ok().filter(|_| is_grouped);
    }
    let is_sure = decimal_commas
        || after.len() != 3
        || before.contains('.')
        || before.trim_start_matches('-') == "0";
    format!("{}.{after}", before.replace('.', "")).parse().ok().filter(|_| is_sure)
}

/// What lies between the brackets of a list, a tuple, a set or R's `c()`.
fn inside(cell: &str) -> Option<&str> {
    let between = |open, close| cell.strip_prefix(open)?.strip_suffix(close);
    // A label may well be in parentheses.
    let has_items = |inside: &&str| inside.is_empty() || inside.contains([',', '\'', '"']);
    let others = || {
        [("(", ')'), ("c(", ')'), ("{", '}')]
            .into_iter()
            .find_map(|(open, close)| between(open, close))
    };
    between("[", ']').or_else(|| others().filter(has_items))
}

/// The items of a list as JSON, Python, NumPy, R or DuckDB prints it.
pub fn list(cell: &str) -> Option<Vec<Cow<'_, str>>> {
    let mut rest = inside(cell)?.trim_ascii();
    let objects = rest.starts_with('{').then(|| json::from_python(cell));
    if let Some(Ok(objects)) =
        objects.as_ref().map(|json| serde_json::from_str::<Vec<Fields>>(json))
    {
        return objects.iter().map(|object| id_of(object).map(Cow::Owned)).collect();
    }
    if let Ok(values) = serde_json::from_str::<Vec<&RawValue>>(cell) {
        let is_flat = |value: &&RawValue| !value.get().starts_with(['[', '{']);
        return values
            .into_iter()
            .map(|value| json::text(Some(value).filter(is_flat)?).ok())
            .collect();
    }
    let is_bare = !rest.contains([',', '\'', '"']);
    if is_bare && rest.split_ascii_whitespace().all(|item| item == "..." || is_number(item)) {
        return Some(rest.split_ascii_whitespace().map(Cow::Borrowed).collect());
    }
    let mut items = Vec::new();
    while !rest.is_empty() {
        let (item, after) = match rest.chars().next() {
            Some(quote @ ('\'' | '"')) => rest[1..].split_once(quote)?,
            _ => rest.split_once(',').unwrap_or((rest, "")),
        };
        items.push(bare_number(item.trim_ascii()).trim_matches('\'').into());
        rest = after.trim_start_matches([',', ' ', '\n']);
    }
    Some(items)
}

/// The id of a reference that an API gives as an object; empty if it was not resolved.
fn id_of(object: &Fields) -> Option<String> {
    const IDS: [&str; 3] = ["\"paperId\"", "\"lens_id\"", "\"id\""];
    let found = IDS.iter().find_map(|id| object.0.iter().find(|(key, _)| key.get() == *id));
    let is_reference = object.get("text").is_some();
    found.map_or(is_reference.then(String::new), |(_, id)| json::text(id).ok().map(Cow::into_owned))
}

/// The items of a list without brackets, cut at the first of `separators` that the cell has.
pub fn separated<'a>(cell: &'a str, separators: &[char]) -> Vec<&'a str> {
    // Dimensions gives each reference as a row of fields in brackets, one of them its id.
    if cell.contains("[pub.") {
        return cell.split(['[', ']']).filter(|field| field.starts_with("pub.")).collect();
    }
    // A DOI may hold a separator, but never one that a space or another DOI follows.
    let cuts = |&separator: &char| {
        let mut start = 0;
        let is_cut = move |&at: &usize| {
            let next = &cell[at + 1..];
            let is_cut = separator == ' '
                || !is_doi(cell[start..at].trim_ascii())
                || next.is_empty()
                || next.starts_with(' ')
                || is_doi(next);
            start = if is_cut { at + 1 } else { start };
            is_cut
        };
        Some(Vec::from_iter(cell.match_indices(separator).map(|(at, _)| at).filter(is_cut)))
            .filter(|cuts| !cuts.is_empty())
    };
    let mut start = 0;
    let ends = separators.iter().find_map(cuts).into_iter().flatten().chain([cell.len()]);
    let items = ends.map(|end| cell[std::mem::replace(&mut start, end + 1)..end].trim_ascii());
    items.filter(|item| !item.is_empty()).collect()
}

/// The numbers of a vector that has no brackets, as in `0.1 0.2` or Neo4j's `0.1;0.2`.
pub fn bare_vector(cell: &str) -> Option<Vec<Cow<'_, str>>> {
    let items: Vec<_> = cell.split([' ', ';', ',', '|']).filter(|item| !item.is_empty()).collect();
    let is_vector =
        items.len() > 1 && !is_number(cell) && items.iter().all(|item| item.parse::<f32>().is_ok());
    is_vector.then(|| items.into_iter().map(Cow::Borrowed).collect())
}

/// Whether the cell starts as a list or a map does, or is a bare vector.
pub fn is_compound(cell: &str) -> bool {
    cell.starts_with(['[', '{'])
        || (cell.contains(',') && inside(cell).is_some())
        || bare_vector(cell).is_some()
}

/// Whether the cell is text, and not a number, a list or a mark for a missing value.
pub fn is_word(cell: &str) -> bool {
    !cell.is_empty() && !is_missing(cell) && !is_number(cell) && !is_compound(cell)
}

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
