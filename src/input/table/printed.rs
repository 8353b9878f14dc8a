//! Numbers and lists as programs and people print them into one cell.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::input::job::bare_number;
use crate::input::json;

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
    let is_missing = matches!(cell, "" | "NA" | "<NA>" | "#N/A" | "n/a" | "NULL" | "null" | "None");
    !is_missing && !is_number(cell) && !is_compound(cell)
}
