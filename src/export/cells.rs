//! How ids, labels and numbers are spelled in text files.

use std::borrow::Cow;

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
