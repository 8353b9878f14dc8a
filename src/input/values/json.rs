//! What the readers of JSON share.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::words::whole_number;
use crate::error::{Error, Result};
use crate::input::limits::NESTING;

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
    if !may_nest_deeply(line) {
        return Ok(());
    }
    let (mut bytes, mut depth, mut in_string) = (line.bytes(), 0usize, false);
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\\', _) => drop(bytes.next()),
            (b'"', _) => in_string = !in_string,
            (b'[' | b'{', false) if depth == NESTING => {
                let message = format!("the JSON nests deeper than the limit of {NESTING}");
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

/// A quick count of the brackets, which takes those inside strings for real ones.
fn may_nest_deeply(line: &str) -> bool {
    let mut depth = 0usize;
    line.as_bytes().chunks(64).any(|chunk| {
        // A square bracket differs from a curly one in one bit.
        let count =
            |bracket| chunk.iter().fold(0u8, |sum, byte| sum + u8::from(byte | 0x20 == bracket));
        let deepest = depth + usize::from(count(b'{'));
        depth = deepest.saturating_sub(count(b'}').into());
        deepest > NESTING
    })
}

/// The fields of an object, in order.
pub struct Fields<'a>(pub Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Fields<'a> {
    /// The fields of `value`; none if it is no object.
    pub fn of(value: &'a str) -> Self {
        serde_json::from_str(value).unwrap_or(Self(Vec::new()))
    }

    /// The field of that name, unless it is null.
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        let is_named = |key: &RawValue| key.get().get(1..key.get().len() - 1) == Some(name);
        let (_, value) = self.0.iter().find(|(key, _)| is_named(key))?;
        Some(*value).filter(|value| value.get() != "null")
    }

    /// The [`text`] of that field; empty if there is none.
    pub fn text(&self, name: &str) -> Cow<'a, str> {
        self.get(name).and_then(|value| text(value).ok()).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

/// A dictionary that Python printed, as JSON. JSON stays as it is.
pub fn from_python(printed: &str) -> Cow<'_, str> {
    if serde_json::from_str::<&RawValue>(printed).is_ok() {
        return printed.into();
    }
    let mut json = String::new();
    let mut rest = printed;
    while let Some(start) = rest.find(['\'', '"']) {
        json += &constants(&rest[..start]);
        let quote = char::from(rest.as_bytes()[start]);
        let mut letters = rest[start + 1..].chars();
        let mut string = String::new();
        while let Some(letter) = letters.next().filter(|&letter| letter != quote) {
            string.push(if letter == '\\' { unescaped(&mut letters) } else { letter });
        }
        json += &Value::from(string).to_string();
        rest = letters.as_str();
    }
    (json + &constants(rest)).into()
}

fn constants(python: &str) -> String {
    python.replace("None", "null").replace("True", "true").replace("False", "false")
}

/// What follows a backslash. Python escapes only quotes, and letters that print nothing.
fn unescaped(letters: &mut std::str::Chars) -> char {
    let digits = match letters.next() {
        Some(letter @ ('\\' | '\'' | '"')) => return letter,
        Some('x') => 2,
        Some('u') => 4,
        Some('U') => 8,
        _ => 0,
    };
    letters.take(digits).for_each(drop);
    ' '
}
