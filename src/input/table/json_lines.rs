//! Streams JSON Lines as rows.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Cell;
use super::head::{Head, SAMPLE_ROWS};
use super::names::{NEIGHBOURS, Names, VECTORS, is_among};
use crate::error::{Error, Result};
use crate::input::opener::Opener;
use crate::input::text::{Blocks, excerpt};
use crate::input::{Table, json};

/// Objects with more kinds of field than this are no table; sparse features go in one field.
const MOST_FIELDS: usize = 10_000;

/// The fields of an object, in order.
struct Fields<'a>(Vec<(&'a RawValue, &'a RawValue)>);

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

/// Visits the name and the value of each field, and whether that is a list or an object.
fn visit_fields<'a>(
    line: &'a str,
    place @ (path, number): (&Path, u64),
    mut visit: impl FnMut(&str, Cow<'a, str>, bool) -> Result<()>,
) -> Result<()> {
    json::check_depth(line, place)?;
    let Fields(fields) = json::parse(line, "one JSON object a line", place)?;
    let text = |value| json::text(value).map_err(|error| Error::at_line(path, number, error));
    fields.into_iter().try_for_each(|(name, value)| {
        visit(&text(name)?, text(value)?, value.get().starts_with(['[', '{']))
    })
}

/// A file of one JSON object a line.
pub struct JsonLines<'a> {
    path: &'a Path,
    pub blocks: Blocks<'a>,
}

impl<'a> JsonLines<'a> {
    /// Spark leaves out null fields, so the columns come from a whole block, and from more until
    /// the one that the table needs has been seen.
    pub fn open(path: &'a Path, names: Names, opener: Opener<'a>) -> Result<(Head, Self)> {
        let (mut blocks, mut head) =
            (Blocks::open(path, opener)?, Head::named("JSON Lines", Vec::new()));
        let mut columns = HashMap::new();
        let is_needed = |name: &String| {
            names.is_value(name) || is_among(name, NEIGHBOURS) || is_among(name, VECTORS)
        };
        while !blocks.text().is_empty() {
            for (line, number) in blocks.lines().filter(|(line, _)| !line.trim_ascii().is_empty()) {
                let mut row = Vec::new();
                visit_fields(line, (path, number), |name, value, _| {
                    if !columns.contains_key(name) {
                        columns.insert(name.to_owned(), head.names.len());
                        head.names.push(name.to_owned());
                    }
                    if head.names.len() > MOST_FIELDS {
                        return Err(Error::at_line(
                            path,
                            number,
                            format!("is over the limit of {MOST_FIELDS} fields"),
                        ));
                    }
                    if head.sample.len() < SAMPLE_ROWS {
                        row.resize(head.names.len(), String::new());
                        row[columns[name]] = value[..value.floor_char_boundary(200)].into();
                    }
                    Ok(())
                })?;
                head.sample.extend((!row.is_empty()).then_some(row));
            }
            // Every run looks for years, and most tables have none.
            if head.names.iter().any(is_needed)
                || matches!(names.table, Table::Years | Table::Features)
            {
                break;
            }
            blocks.advance()?;
        }
        head.width = head.names.len();
        drop(blocks);
        Ok((head, Self { path, blocks: Blocks::open(path, opener)? }))
    }

    /// Visits the fields `names` of each line. If `takes_every_key`, any other field is an error.
    pub fn for_each(
        self,
        names: &[String],
        takes_every_key: bool,
        mut visit: impl FnMut(&[Cell], u64) -> Result<()>,
    ) -> Result<()> {
        let columns: foldhash::HashMap<&str, usize> =
            names.iter().map(String::as_str).zip(0..).collect();
        self.blocks.for_each_line(|line, number| {
            let mut values = vec![(Cow::Borrowed(""), false); names.len()];
            visit_fields(line, (self.path, number), |name, value, is_nested| {
                match columns.get(name) {
                    Some(&column) => values[column] = (value, is_nested),
                    None if takes_every_key => {
                        let message = format!("the first lines have no field {}", excerpt(name));
                        return Err(Error::at_line(self.path, number, message));
                    }
                    None => {}
                }
                Ok(())
            })?;
            let cells = values.iter().map(|(text, is_nested)| {
                if *is_nested { Cell::Json(text) } else { Cell::Text(text.trim_ascii()) }
            });
            visit(&cells.collect::<Vec<_>>(), number)
        })
    }
}
