//! The table of new nodes, as a Parquet or CSV file.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use parquet::arrow::ArrowWriter;

use super::cells::{PREDICTIONS_HEADER, csv_cell, vectors_header};
use crate::error::{AtPath, Result};
use crate::storage::file::Writer;
use crate::storage::fresh::replacement;
use crate::storage::parquet::properties;

/// Writes `node`, perhaps `label` and `probability`, and `vector`: as CSV if the name of `path`
/// ends so, and otherwise as Parquet.
pub fn write_table(table: &RecordBatch, path: &Path) -> Result<()> {
    let mut file = replacement(path)?;
    if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv")) {
        write_csv(table, &mut file).at(path)?;
    } else {
        let mut writer =
            ArrowWriter::try_new(&mut file, table.schema(), Some(properties().build())).at(path)?;
        writer.write(table).and_then(|()| writer.close()).at(path)?;
    }
    file.commit().map(drop)
}

/// The labels if there are any, and otherwise the vectors.
fn write_csv(table: &RecordBatch, file: &mut Writer) -> io::Result<()> {
    let vectors = table["vector"].as_fixed_size_list();
    let probabilities = table.column_by_name("probability");
    let header = match probabilities {
        Some(_) => PREDICTIONS_HEADER.into(),
        None => vectors_header(vectors.value_length() as usize),
    };
    file.write_all(header.as_bytes())?;
    for row in 0..table.num_rows() {
        let texts = table.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
        let mut cells: Vec<_> = texts.map(|texts| csv_cell(texts.value(row))).collect();
        let numbers = probabilities.map_or_else(|| vectors.value(row), |all| all.slice(row, 1));
        let numbers = numbers.as_primitive::<Float32Type>().values();
        cells.extend(numbers.iter().map(|number| Cow::Owned(number.to_string())));
        writeln!(file, "{}", cells.join(","))?;
    }
    Ok(())
}
