//! Streams JSON Lines as rows.

use std::borrow::Cow;
use std::path::Path;

use serde_json::value::RawValue;

use super::head::{Head, SAMPLE_ROWS, sampled};
use super::row::{Cell, Need, Row};
use crate::error::{Error, Result};
use crate::input::files::json_items::Framing;
use crate::input::files::opener::Opener;
use crate::input::files::text::{Block, Blocks, excerpt};
use crate::input::names::databases::Database;
use crate::input::names::expected::Names;
use crate::input::names::usual::{NEIGHBOURS, VECTORS, is_among};
use crate::input::record::Table;
use crate::input::values::json::{self, Fields};

/// Objects with more kinds of field than this are no table; sparse features go in one field.
const MOST_FIELDS: usize = 10_000;

/// Visits the name and the value of each field, and gives their errors the line.
fn visit_fields<'a>(
    line: &'a str,
    place @ (path, number): (&Path, u64),
    mut visit: impl FnMut(&str, &'a RawValue) -> Result<()>,
) -> Result<()> {
    json::check_depth(line, place)?;
    let Fields(fields) = json::parse(line, "one JSON object a line", place)?;
    let visited = fields
        .into_iter()
        .try_for_each(|(name, value)| visit(&json::text(name).map_err(Error::invalid)?, value));
    visited.map_err(|error| Error::at_line(path, number, error))
}

/// A file of one JSON object a line.
pub struct JsonLines<'a> {
    pub blocks: Blocks<'a>,
    pub parser: JsonParser<'a>,
}

/// Turns its blocks into rows.
pub struct JsonParser<'a> {
    path: &'a Path,
    columns: foldhash::HashMap<String, usize>,
}

impl<'a> JsonLines<'a> {
    /// Spark leaves out null fields, so the columns come from a whole block, and from more until
    /// the one that the table needs has been seen.
    pub fn open(
        path: &'a Path,
        framing: Framing,
        names: Names,
        opener: Opener<'a>,
        head: &mut Head,
    ) -> Result<Self> {
        let mut blocks = Blocks::framed(path, framing, opener)?;
        head.how = if framing == Framing::default() { "JSON Lines" } else { "JSON" }.into();
        let mut columns = foldhash::HashMap::default();
        let is_needed = |name: &String| {
            names.is_value(name) || is_among(name, NEIGHBOURS) || is_among(name, VECTORS)
        };
        while !blocks.text().is_empty() {
            for (line, number) in blocks.lines().filter(|(line, _)| !line.trim_ascii().is_empty()) {
                let mut row = Vec::new();
                visit_fields(line, (path, number), |name, value| {
                    if !columns.contains_key(name) {
                        columns.insert(name.to_owned(), head.names.len());
                        head.names.push(name.to_owned());
                    }
                    if head.names.len() > MOST_FIELDS {
                        return Err(Error::invalid(format!(
                            "is over the limit of {MOST_FIELDS} fields"
                        )));
                    }
                    if head.sample.len() < SAMPLE_ROWS {
                        row.resize(head.names.len(), String::new());
                        row[columns[name]] = sampled(&json::text(value).map_err(Error::invalid)?);
                    }
                    Ok(())
                })?;
                head.sample.extend((!row.is_empty()).then_some(row));
            }
            // Every run looks for years, and most tables have none.
            if head.names.iter().any(is_needed)
                || Database::of(&head.names).is_some()
                || matches!(names.table, Table::Years | Table::Features)
            {
                break;
            }
            blocks.advance()?;
        }
        head.width = head.names.len();
        drop(blocks);
        let blocks = Blocks::framed(path, framing, opener)?;
        Ok(Self { blocks, parser: JsonParser { path, columns } })
    }
}

impl JsonParser<'_> {
    /// Visits the needed fields of each line. If `needs_all`, a field that the head lacks is an error.
    pub fn parse(
        &self,
        block: &Block,
        needs: &[Need],
        needs_all: bool,
        mut visit: impl FnMut(Row, u64) -> Result<()>,
    ) -> Result<()> {
        let columns = &self.columns;
        block.filled_lines().try_for_each(|(line, number)| {
            let mut values = vec![(Cow::Borrowed(""), false); columns.len()];
            visit_fields(line, (self.path, number), |name, value| {
                match columns.get(name) {
                    Some(&column) if needs[column] != Need::Nothing => {
                        values[column] = (
                            json::text(value).map_err(Error::invalid)?,
                            value.get().starts_with(['[', '{']),
                        );
                    }
                    None if needs_all => {
                        return Err(Error::invalid(format!(
                            "the first lines have no field {}",
                            excerpt(name)
                        )));
                    }
                    _ => {}
                }
                Ok(())
            })?;
            let cells = values.iter().map(|(text, is_nested)| {
                if *is_nested { Cell::Json(text) } else { Cell::Text(text.trim_ascii()) }
            });
            visit(Row::Cells(&cells.collect::<Vec<_>>()), number)
        })
    }
}
