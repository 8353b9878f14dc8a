//! How ids, labels and numbers are spelled in text files.

use std::borrow::Cow;

use serde::Serialize;

use crate::error::{Error, Result};

/// The first line of a CSV file of vectors.
pub fn vectors_header(width: usize) -> String {
    let columns: String = (0..width).map(|at| format!(",v{at}")).collect();
    format!("node{columns}\n")
}

/// Whether a spreadsheet would run `text`, or would once its leading apostrophes were gone. Guarding
/// the second kind too keeps distinct texts distinct.
fn is_formula(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    let is_number =
        |text: &str| text.parse::<f64>().is_ok() && !text.ends_with(char::is_alphabetic);
    bare.starts_with(['\t', '\r'])
        || (bare.trim_start().starts_with(['=', '+', '-', '@']) && !is_number(bare))
}

/// `text` as a CSV cell. An apostrophe goes before what a spreadsheet would run as a formula.
pub fn csv_cell(text: &str) -> Cow<'_, str> {
    let cell: Cow<str> = if is_formula(text) { format!("'{text}").into() } else { text.into() };
    // Some spreadsheets split at semicolons or tabs, which would begin a new, unguarded cell.
    if cell.contains([',', ';', '\t', '"', '\n', '\r']) {
        return format!("\"{}\"", cell.replace('"', "\"\"")).into();
    }
    cell
}

fn refuse_if<'a>(id: &'a str, is_bad: fn(char) -> bool, fault: &str) -> Result<&'a str> {
    if id.contains(is_bad) {
        let advice = "which this format can't hold; use `format` csv, or the run's Parquet files";
        return Err(Error::invalid(format!("the id {id:?} has {fault}, {advice}")));
    }
    Ok(id)
}

/// An id for a format that splits at white space.
pub fn word(id: &str) -> Result<&str> {
    refuse_if(id, |letter| letter.is_whitespace() || letter.is_control(), "white space")
}

/// Whether some reader would end a line or a TSV cell at `letter`.
fn is_break(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}')
}

/// An id for a line of its own, or for a TSV cell.
pub fn unbroken(id: &str) -> Result<&str> {
    refuse_if(id, is_break, "a line break or a control character")
}

/// A title or label for a TSV cell.
pub fn flattened(text: &str) -> String {
    text.replace(is_break, " ")
}

/// Appends `value` as JSON. Its numbers suit every format here, have the fewest digits that read
/// back the same, and are spelled faster than by `write!`.
pub fn push_json(text: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(text, &value).expect("memory takes any write");
}

/// Appends `values` with `separator` between them, and ends the line.
pub fn push_numbers(text: &mut Vec<u8>, values: &[f32], separator: u8) {
    for (place, value) in values.iter().enumerate() {
        push_json(text, value);
        text.push(if place + 1 < values.len() { separator } else { b'\n' });
    }
}
