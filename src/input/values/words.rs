//! Single values as programs spell them: numbers, marks for no value, labels and parts.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// The number in a cell, as programs print it.
#[inline]
pub fn plain_number(cell: &str) -> Option<f32> {
    match cell.as_bytes() {
        [digit @ b'0'..=b'9'] => Some(f32::from(digit - b'0')),
        b"True" | b"TRUE" | b"true" => Some(1.0),
        b"False" | b"FALSE" | b"false" => Some(0.0),
        _ => bare_number(cell).parse().ok(),
    }
}

/// Whether the cell is 0 or 1.
pub fn is_bit(cell: &str) -> bool {
    plain_number(cell).is_some_and(|bit| bit == 0.0 || bit == 1.0)
}

pub fn has_digit(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
}

/// Whether the cell is what some program writes where there is no value.
#[inline]
pub fn is_missing(cell: &str) -> bool {
    matches!(
        cell,
        "NA" | "N/A"
            | "n/a"
            | "<NA>"
            | "#N/A"
            | "NaN"
            | "nan"
            | "NaT"
            | "NULL"
            | "null"
            | "None"
            | "\\N"
    )
}

/// The name with its accents composed, and plain spaces inside it and none around it.
#[inline]
pub fn tidied(name: &str) -> Cow<'_, str> {
    if name.is_ascii() {
        return name.trim_ascii().into();
    }
    let visible = name.chars().filter(|letter| !matches!(letter, '\u{200b}' | '\u{feff}'));
    let spaced = visible.map(|letter| if letter.is_whitespace() { ' ' } else { letter });
    spaced.nfc().collect::<String>().trim_ascii().to_owned().into()
}

/// The part of a split that a word, or a column such as `train_mask`, stands for.
pub fn part_named(word: &str) -> Option<&'static str> {
    match word.to_ascii_lowercase().trim_end_matches("_mask") {
        "train" | "training" => Some("train"),
        "val" | "valid" | "validation" | "dev" => Some("val"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}

/// `2.0` for `np.float64(2.0)`, as NumPy 2 prints it.
pub fn bare_number(text: &str) -> &str {
    let wrapped = text.strip_prefix("np.").and_then(|call| call.split_once('('));
    wrapped.map_or(text, |(_, number)| number.trim_end_matches(')'))
}

/// `1.0` as `1`: pandas turns an integer column into floats when it has a gap.
pub fn whole_number(text: &str) -> &str {
    text.strip_suffix(".0").filter(|digits| digits.parse::<i128>().is_ok()).unwrap_or(text)
}
