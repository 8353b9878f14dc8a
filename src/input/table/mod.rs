//! Tables with rows and columns, however they are stored.

mod columnar;
mod delimited;
mod dialect;
mod json_lines;
mod mapping;
mod names;
mod shape;
mod splitter;

use std::path::Path;

use self::columnar::{Columnar, Need};
use self::delimited::Delimited;
use self::json_lines::JsonLines;
use self::mapping::Mapping;
use self::names::Names;
use super::job::Job;
use super::source::Format;
use super::{Inputs, Table, paths};
use crate::error::{Error, Result};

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
    Number(f32),
    Numbers(&'a [f32]),
    Words(&'a [&'a str]),
}

impl<'a> Cell<'a> {
    #[inline]
    fn text(self) -> &'a str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

/// What is known of a table before its rows are read.
#[derive(Default)]
struct Head {
    how: String,
    /// Empty if the table has no header.
    names: Vec<String>,
    /// 0 for a file with nothing in it.
    width: usize,
    /// The first rows of a delimited file.
    sample: Vec<Vec<String>>,
    decimal_commas: bool,
}

impl Head {
    fn named(how: &str, names: Vec<String>) -> Self {
        Self { how: how.into(), width: names.len(), names, ..Self::default() }
    }
}

enum Rows<'a> {
    Delimited(Box<Delimited<'a>>),
    JsonLines(JsonLines<'a>),
    Columnar(Columnar<'a>),
}

fn open<'a>(path: &'a Path, storage: Storage, names: Names) -> Result<(Head, Rows<'a>)> {
    Ok(match storage {
        Storage::Delimited => {
            let (head, rows) = Delimited::open(path, names)?;
            (head, Rows::Delimited(Box::new(rows)))
        }
        Storage::JsonLines => {
            let (head, rows) = JsonLines::open(path, names.inputs.encoding.as_deref())?;
            (head, Rows::JsonLines(rows))
        }
        _ => {
            let (head, rows) = Columnar::open(path, storage)?;
            (head, Rows::Columnar(rows))
        }
    })
}

/// Reads the job's table.
pub fn read(job: &mut Job, storage: Storage) -> Result<()> {
    let (head, rows) = open(job.path, storage, Names { table: job.table, inputs: job.inputs })?;
    if head.width == 0 {
        job.reading.how = "empty".into();
        return Ok(());
    }
    let mapping = Mapping::choose(job, &head)?;
    job.reading.how = format!("{}; {}", head.how, mapping.describe());
    let working = job.working;
    let takes_every_key = mapping.is_wide();
    let mut text_row = |cells: &[&str], line| {
        job.line = line;
        mapping.emit(job, |column| Cell::Text(cells[column]))
    };
    match rows {
        Rows::Delimited(rows) => rows.for_each(text_row),
        Rows::JsonLines(rows) => rows.for_each(&head.names, takes_every_key, &mut text_row),
        Rows::Columnar(rows) => rows.for_each(&mapping.needs(), working, &mut |cells, row| {
            job.line = row;
            mapping.emit(job, |column| cells[column])
        }),
    }
}

/// Calls `row(header, cells, line)` for each row of a table that has a header.
#[expect(clippy::type_complexity, reason = "an alias would hide the arguments from the caller")]
pub fn read_cells(
    path: &Path,
    row: &mut dyn FnMut(&[String], &[&str], u64) -> Result<()>,
) -> Result<()> {
    let Format::Table(storage) = Format::detect(path, path, None)? else {
        return Err(Error::in_file(path, "this is not a table"));
    };
    let inputs = Inputs { header: Some(true), ..Inputs::default() };
    let (head, rows) = open(path, storage, Names { table: Table::Split, inputs: &inputs })?;
    let mut text_row = |cells: &[&str], line| row(&head.names, cells, line);
    match rows {
        Rows::Delimited(rows) => rows.for_each(text_row),
        Rows::JsonLines(rows) => rows.for_each(&head.names, false, &mut text_row),
        Rows::Columnar(rows) => {
            rows.for_each(&vec![Need::Text; head.width], usize::MAX, &mut |cells, line| {
                text_row(&cells.iter().map(|cell| cell.text()).collect::<Vec<_>>(), line)
            })
        }
    }
}

/// Whether the table has a column of years. A fault in it is left for its reading to report.
pub fn has_years(path: &Path, storage: Storage, inputs: &Inputs) -> bool {
    let names = Names { table: Table::Years, inputs };
    let has_column = |head: &Head| match &inputs.year_column {
        Some(flag) => names::flagged(head, flag).is_some(),
        None => names::find(&head.names, names.usual_values()).is_some(),
    };
    partition(path, Table::Years, inputs).is_some()
        || open(path, storage, names).is_ok_and(|(head, _)| has_column(&head))
}

/// The value of a column that the writer moved into a folder's name, as in `split=train/`.
pub fn partition(path: &Path, table: Table, inputs: &Inputs) -> Option<String> {
    if !matches!(table, Table::Labels | Table::Split | Table::Years) {
        return None;
    }
    let names = Names { table, inputs };
    let (_, value) = paths::partitions(path).filter(|(key, _)| names.is_value(key)).last()?;
    if matches!(value, "__HIVE_DEFAULT_PARTITION__" | "NULL") {
        return Some(String::new());
    }
    Some(percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned())
}
