//! What the readers of JSON share.

use std::borrow::Cow;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::job::whole_number;
use super::limits::JSON_DEPTH;
use crate::error::{Error, Result};

/// Parses one line, which should hold `what`.
pub fn parse<'a, T: Deserialize<'a>>(
    line: &'a str,
    what: &str,
    (path, number): (&Path, u64),
) -> Result<T> {
    serde_json::from_str(line)
        .map_err(|error| Error::at_line(path, number, format!("expected {what}: {error}")))
}

/// Refuses a line that nests too deeply. The parser would pass over that in an unused field.
pub fn check_depth(line: &str, (path, number): (&Path, u64)) -> Result<()> {
    if memchr::memchr2_iter(b'[', b'{', line.as_bytes()).nth(JSON_DEPTH).is_none() {
        return Ok(());
    }
    let (mut bytes, mut depth, mut in_string) = (line.bytes(), 0usize, false);
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\\', _) => drop(bytes.next()),
            (b'"', _) => in_string = !in_string,
            (b'[' | b'{', false) if depth == JSON_DEPTH => {
                let message = format!("the JSON nests deeper than the limit of {JSON_DEPTH}");
                return Err(Error::at_line(path, number, message));
            }
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// A string's content, or any other value as it is spelled, so that long numbers keep their digits.
pub fn text(value: &RawValue) -> serde_json::Result<Cow<'_, str>> {
    match value.get() {
        "null" => Ok(Cow::Borrowed("")),
        string if string.starts_with('"') && string.contains('\\') => {
            serde_json::from_str(string).map(Cow::Owned)
        }
        string if string.starts_with('"') => Ok(Cow::Borrowed(&string[1..string.len() - 1])),
        other => Ok(Cow::Borrowed(whole_number(other))),
    }
}
