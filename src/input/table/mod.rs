//! Tables with rows and columns, however they are stored.

mod arrays;
mod columnar;
mod delimited;
mod dialect;
mod edge_shape;
mod feature_shape;
mod features;
mod head;
mod header;
mod ipc;
mod json_lines;
mod mapping;
mod names;
mod pages;
mod printed;
mod shape;
mod splitter;

use std::path::Path;

use self::columnar::Columnar;
use self::delimited::{Delimited, Row};
use self::head::{Added, Head};
use self::json_lines::JsonLines;
use self::mapping::Mapping;
pub use self::names::{Names, is_column_name};
use super::job::Job;
use super::opener::Opener;
use super::{Inputs, Table, paths};
use crate::error::Result;

/// How a table's rows are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Delimited,
    JsonLines,
    Parquet,
    ArrowFile,
    ArrowStream,
}

/// One value of a row. A null is empty text.
#[derive(Clone, Copy)]
enum Cell<'a> {
    Text(&'a str),
    /// A list or an object, as JSON spells it.
    Json(&'a str),
    Number(f32),
    Numbers(&'a [f32]),
    Words(&'a [&'a str]),
    /// A map from names to numbers.
    Named(&'a [&'a str], &'a [f32]),
}

impl<'a> Cell<'a> {
    /// The text of a single value.
    #[inline]
    fn text(self) -> &'a str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

enum Rows<'a> {
    Delimited(Box<Delimited<'a>>),
    JsonLines(JsonLines<'a>),
    Columnar(Columnar<'a>),
}

/// Opens a table. Its sample may still be missing.
fn open<'a>(
    path: &'a Path,
    storage: Storage,
    names: Names,
    opener: Opener<'a>,
) -> Result<(Head, Rows<'a>)> {
    Ok(match storage {
        Storage::Delimited => {
            let (head, rows) = Delimited::open(path, names, opener)?;
            (head, Rows::Delimited(Box::new(rows)))
        }
        Storage::JsonLines => {
            let (head, rows) = JsonLines::open(path, names, opener)?;
            (head, Rows::JsonLines(rows))
        }
        _ => {
            let (head, rows) = Columnar::open(path, storage, opener)?;
            (head, Rows::Columnar(rows))
        }
    })
}

/// Opens a table with all that tells its columns apart.
fn examine<'a>(
    path: &'a Path,
    storage: Storage,
    names: Names,
    opener: Opener<'a>,
) -> Result<(Head, Rows<'a>)> {
    let (mut head, rows) = open(path, storage, names, opener)?;
    if let Rows::Columnar(columnar) = &rows {
        columnar.describe(&mut head);
    }
    for (name, value) in partitions(path, names.table, names.inputs) {
        if head.width > 0 && !head.names.contains(&name) {
            head.add(name, Added::Constant(value));
        }
    }
    Ok((head, rows))
}

/// Reads the job's table.
pub fn read(job: &mut Job, storage: Storage) -> Result<()> {
    let names = Names { table: job.table, inputs: job.inputs };
    let (head, rows) = examine(job.path, storage, names, job.opener)?;
    if head.width == 0 {
        job.reading.how = "empty".into();
        return Ok(());
    }
    let mut mapping = Mapping::choose(job, &head)?;
    job.reading.how = format!("{}; {}", head.how, mapping.describe());
    let landmark = job.tracker.skip_to_landmark();
    // How columns are shared out among passes decides the order of the records.
    let pass_memory = landmark.as_ref().map_or(job.opener.memory() / 2, |mark| mark.pass_memory);
    let (first_pass, mut first_line) =
        landmark.as_ref().map_or((0, 0), |mark| (mark.pass, mark.line));
    match rows {
        Rows::Delimited(mut rows) => {
            mapping.resume(job, landmark);
            rows.skip_to(first_line, job.tracker.sink)?;
            rows.for_each(|row, line| match row {
                Row::Data(cells) => mapping.emit(job, line, |column| Cell::Text(cells[column])),
                Row::Header => {
                    job.notice("lines that repeat the header were skipped");
                    Ok(())
                }
            })
        }
        Rows::JsonLines(mut rows) => {
            mapping.resume(job, landmark);
            rows.blocks.skip_to(first_line, job.tracker.sink)?;
            let (names, takes_every_key) = (&head.names[..head.stored()], mapping.is_wide());
            rows.for_each(names, takes_every_key, |cells, line| {
                mapping.emit(job, line, |column| cells[column])
            })
        }
        Rows::Columnar(rows) => {
            let (pages, mut landmark) = (rows.pages(&mapping.needs())?, landmark);
            for mut pass in mapping.in_passes(&pages, pass_memory).into_iter().skip(first_pass) {
                pass.resume(job, landmark.take());
                let skipped = std::mem::take(&mut first_line).saturating_sub(1) as usize;
                rows.for_each(&pass.needs(), skipped..usize::MAX, &mut |cells, row| {
                    pass.emit(job, row, |column| cells[column])
                })?;
            }
            Ok(())
        }
    }
}

/// Whether the file has a column for that table. A fault in it is left for its reading to report.
pub fn has_values(path: &Path, storage: Storage, names: Names, opener: Opener) -> bool {
    let has_column = |head: &Head| match names.value_flags().first() {
        Some(flag) => head.flagged(flag).is_some(),
        None => names::find(&head.names, names.usual_values()).is_some(),
    };
    paths::partitions(path).any(|(key, _)| names.is_value(key))
        || open(path, storage, names, opener).is_ok_and(|(head, _)| has_column(&head))
}

/// Whether the table has no column of ids, so that a node is known by its row.
pub fn lacks_ids(path: &Path, storage: Storage, names: Names, opener: Opener) -> bool {
    examine(path, storage, names, opener)
        .is_ok_and(|(head, _)| head.width > 0 && shape::id_column(&head, names).is_none())
}

/// The table's columns that the writer moved into the names of folders, as in `split=train/`.
pub fn partitions(path: &Path, table: Table, inputs: &Inputs) -> Vec<(String, String)> {
    let names = Names { table, inputs };
    let column = |(key, value): (&str, &str)| {
        let is_null = matches!(value, "__HIVE_DEFAULT_PARTITION__" | "NULL");
        let value = percent_encoding::percent_decode_str(if is_null { "" } else { value });
        (key.to_owned(), value.decode_utf8_lossy().into_owned())
    };
    paths::partitions(path).filter(|(key, _)| names.is_used(key)).map(column).collect()
}
