//! The one writer of the tables that commands give the user.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;

use super::file::{OutputFile, has_ending};
use super::lines::TextFormat;
use crate::budget::MIB;
use crate::error::{AtPath, Error, Result};
use crate::parallel::pieces;
use crate::storage::parquet::properties;

/// A Parquet row group is ended once it holds this much memory.
const GROUP_BYTES: usize = 4 * MIB;
/// The rows that are spelled at a time.
const TILE_ROWS: usize = 64;

/// How a table is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableFormat {
    /// Parquet.
    Parquet,
    /// A line for each row.
    Text(TextFormat),
}

impl TableFormat {
    /// The format that the name of `path` asks for.
    pub fn of(path: &Path) -> Result<Self> {
        if has_ending(path, "parquet") {
            return Ok(Self::Parquet);
        }
        let bare = if has_ending(path, "gz") { path.with_extension("") } else { path.to_owned() };
        let formats =
            [("csv", TextFormat::Csv), ("tsv", TextFormat::Tsv), ("jsonl", TextFormat::JsonLines)];
        let named = formats.into_iter().find(|(ending, _)| has_ending(&bare, ending));
        named.map(|(_, format)| Self::Text(format)).ok_or_else(|| {
            let endings = ".parquet, .csv, .tsv or .jsonl (the last three also with .gz)";
            Error::in_file(path, format!("a table's name must end in {endings}"))
        })
    }
}

enum Sink {
    Parquet(Box<ArrowWriter<OutputFile>>),
    Text(TextFormat, OutputFile),
}

/// Streams batches of rows into a file, which appears whole or not at all.
///
/// Columns may hold texts, numbers, truth values, or lists of them, and may have nulls. In CSV and
/// TSV a list of fixed size, such as `vector`, becomes the columns `v0`, `v1` and so on.
pub struct TableWriter {
    path: PathBuf,
    sink: Sink,
}

impl TableWriter {
    /// The memory that it holds, besides the batch that it is given.
    pub const MEMORY: usize = 2 * GROUP_BYTES;

    /// Begins the table at `path`, in the [format](TableFormat::of) that its name asks for.
    pub fn create(path: &Path, schema: SchemaRef) -> Result<Self> {
        let format = TableFormat::of(path)?;
        let mut file = OutputFile::create(path)?;
        let sink = match format {
            TableFormat::Parquet => {
                let writer = ArrowWriter::try_new(file, schema, Some(properties().build()));
                Sink::Parquet(Box::new(writer.at(path)?))
            }
            TableFormat::Text(format) => {
                file.put(&format.header(&schema))?;
                Sink::Text(format, file)
            }
        };
        Ok(Self { path: path.to_owned(), sink })
    }

    /// Appends rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match &mut self.sink {
            Sink::Parquet(writer) => {
                writer.write(batch).at(&self.path)?;
                if writer.memory_size() >= GROUP_BYTES {
                    writer.flush().at(&self.path)?;
                }
                Ok(())
            }
            Sink::Text(format, file) => pieces(0..batch.num_rows(), TILE_ROWS)
                .try_for_each(|rows| file.put(&format.lines(batch, rows).map_err(Error::failed)?)),
        }
    }

    /// Gives the file its name.
    pub fn finish(self) -> Result<()> {
        match self.sink {
            Sink::Parquet(writer) => writer.into_inner().at(&self.path)?.commit(),
            Sink::Text(_, file) => file.commit(),
        }
    }
}
