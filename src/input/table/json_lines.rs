//! Streams JSON Lines as rows of text.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Head;
use crate::error::{Error, Result};
use crate::input::limits::COLUMNS;
use crate::input::text::{Blocks, excerpt};

/// A file of one JSON object a line.
pub struct JsonLines<'a> {
    path: &'a Path,
    blocks: Blocks<'a>,
}

impl<'a> JsonLines<'a> {
    /// Takes the columns from the whole first block, since Spark leaves out null fields.
    pub fn open(path: &'a Path, encoding: Option<&str>) -> Result<(Head, Self)> {
        let blocks = Blocks::open(path, encoding)?;
        let mut keys = Map::new();
        for (line, number) in blocks.lines().filter(|(line, _)| !line.trim_ascii().is_empty()) {
            let object: Map<_, _> =
                serde_json::from_str(line).map_err(|error| malformed(path, number, error))?;
            keys.extend(object.into_iter().map(|(key, _)| (key, Value::Null)));
        }
        if keys.len() > COLUMNS {
            return Err(Error::in_file(path, format!("is over the limit of {COLUMNS} fields")));
        }
        Ok((Head::named("JSON Lines", keys.keys().cloned().collect()), Self { path, blocks }))
    }

    /// Visits the fields `names` of each line. If `takes_every_key`, any other field is an error.
    pub fn for_each(
        self,
        names: &[String],
        takes_every_key: bool,
        visit: &mut dyn FnMut(&[&str], u64) -> Result<()>,
    ) -> Result<()> {
        self.blocks.for_each_line(|line, number| {
            let fault = |error| malformed(self.path, number, error);
            let mut object: HashMap<String, &RawValue> =
                serde_json::from_str(line).map_err(fault)?;
            let cell = |name| object.remove(name).map_or(Ok(Cow::Borrowed("")), text);
            let cells: Vec<_> = names.iter().map(cell).collect::<Result<_, _>>().map_err(fault)?;
            if let Some(key) = object.keys().min().filter(|_| takes_every_key) {
                let message = format!("the first lines have no field {}", excerpt(key));
                return Err(Error::at_line(self.path, number, message));
            }
            visit(&cells.iter().map(|cell| cell.trim_ascii()).collect::<Vec<_>>(), number)
        })
    }
}

/// A string's content, or any other value as it is spelled, so that long numbers keep their digits.
pub fn text(value: &RawValue) -> serde_json::Result<Cow<'_, str>> {
    match value.get() {
        "null" => Ok(Cow::Borrowed("")),
        string if string.starts_with('"') => serde_json::from_str(string).map(Cow::Owned),
        other => Ok(Cow::Borrowed(other)),
    }
}

fn malformed(path: &Path, line: u64, error: serde_json::Error) -> Error {
    Error::at_line(path, line, format!("expected one JSON object a line: {error}"))
}
