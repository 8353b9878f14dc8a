//! Spells the rows of a table as CSV, TSV or JSON Lines.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{ArrowError, DataType, Schema};

use super::cells::{csv_cell, push_json};

/// A format with a line for each row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextFormat {
    /// Cells between commas.
    Csv,
    /// Cells between tabs, quoted as in CSV.
    Tsv,
    /// A JSON object for each row.
    JsonLines,
}

/// The items of the list in a cell, if it holds one.
fn items(column: &dyn Array, row: usize) -> Option<ArrayRef> {
    let fixed = column.as_fixed_size_list_opt().map(|lists| lists.value(row));
    fixed.or_else(|| column.as_list_opt::<i32>().map(|lists| lists.value(row)))
}

fn push_json_cell(text: &mut Vec<u8>, column: &dyn Array, row: usize) -> Result<(), ArrowError> {
    if column.is_null(row) {
        text.extend(b"null");
    } else if let Some(items) = items(column, row) {
        text.push(b'[');
        for item in 0..items.len() {
            text.extend((item > 0).then_some(b','));
            push_json_cell(text, &items, item)?;
        }
        text.push(b']');
    } else {
        match column.data_type() {
            DataType::Utf8 => push_json(text, column.as_string::<i32>().value(row)),
            DataType::Float32 => push_json(text, column.as_primitive::<Float32Type>().value(row)),
            DataType::Float64 => push_json(text, column.as_primitive::<Float64Type>().value(row)),
            _ => text.extend(array_value_to_string(column, row)?.bytes()),
        }
    }
    Ok(())
}

/// Appends a cell, or one for each item of a list of fixed size, with `separator` after each.
fn push_cells(
    text: &mut Vec<u8>,
    column: &dyn Array,
    row: usize,
    separator: u8,
) -> Result<(), ArrowError> {
    if let Some(lists) = column.as_fixed_size_list_opt() {
        let items = lists.value(row);
        return (0..items.len()).try_for_each(|item| push_cells(text, &items, item, separator));
    }
    if column.is_valid(row) {
        if let Some(texts) = column.as_string_opt::<i32>() {
            text.extend(csv_cell(texts.value(row)).bytes());
        } else if let Some(items) = items(column, row) {
            let items = (0..items.len()).map(|item| array_value_to_string(&items, item));
            text.extend(csv_cell(&items.collect::<Result<Vec<_>, _>>()?.join(", ")).bytes());
        } else {
            push_json_cell(text, column, row)?;
        }
    }
    text.push(separator);
    Ok(())
}

impl TextFormat {
    fn separator(self) -> Option<u8> {
        match self {
            Self::Csv => Some(b','),
            Self::Tsv => Some(b'\t'),
            Self::JsonLines => None,
        }
    }

    /// The line of column names, if the format has one.
    pub(super) fn header(self, schema: &Schema) -> Vec<u8> {
        let Some(separator) = self.separator() else { return Vec::new() };
        let mut names = Vec::new();
        for field in schema.fields() {
            match field.data_type() {
                DataType::FixedSizeList(_, width) => {
                    names.extend((0..*width).map(|item| format!("{:.1}{item}", field.name())));
                }
                _ => names.push(field.name().clone()),
            }
        }
        (names.join(&char::from(separator).to_string()) + "\n").into_bytes()
    }

    /// The lines of some `rows` of a batch.
    pub(super) fn lines(
        self,
        batch: &RecordBatch,
        rows: Range<usize>,
    ) -> Result<Vec<u8>, ArrowError> {
        let mut text = Vec::new();
        for row in rows {
            if let Some(separator) = self.separator() {
                for column in batch.columns() {
                    push_cells(&mut text, column, row, separator)?;
                }
                text.pop();
            } else {
                for (place, field) in batch.schema_ref().fields().iter().enumerate() {
                    text.push(if place == 0 { b'{' } else { b',' });
                    push_json(&mut text, field.name());
                    text.push(b':');
                    push_json_cell(&mut text, batch.column(place), row)?;
                }
                text.push(b'}');
            }
            text.push(b'\n');
        }
        Ok(text)
    }
}
