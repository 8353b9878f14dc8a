//! Streams the rows of Parquet and Arrow IPC files.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, SchemaRef};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use serde::Deserialize;
use serde_json::Value;

use super::arrays::Column;
use super::head::{Added, Head, SAMPLE_ROWS, sampled};
use super::ipc;
use super::pages::PageSizes;
use super::row::{Cell, Need};
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::input::files::opener::{InFile, Opener};
use crate::input::names::withheld::Withheld;

const BATCH_BYTES: usize = 256 << 10;
const MOST_BATCH_ROWS: usize = 8192;
/// Past these first columns, only a few that hold text are sampled.
const SAMPLED_COLUMNS: usize = 4;
const MOST_SAMPLED: usize = 48;
/// How much larger a Parquet footer is once it is parsed.
const FOOTER_GROWTH: usize = 6;
/// Beside a large footer, so much holds the pages of a few columns at a time.
const LEAST_PAGES: usize = 8 * MIB;

type Batches = Box<dyn RecordBatchReader>;

/// The kinds of file that store a table by columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Parquet,
    ArrowFile,
    ArrowStream,
}

/// An open Parquet or Arrow file.
pub struct Columnar<'a> {
    path: &'a Path,
    opener: Opener<'a>,
    container: Container,
    /// The columns as their writer knew them.
    schema: SchemaRef,
    footer: Option<ArrowReaderMetadata>,
    /// The memory that the footer takes, or an Arrow file's largest batch.
    held: usize,
    /// The rows that the next reading leaves out.
    pub skipped: usize,
}

/// Some rows of the needed columns.
pub struct Slice {
    pub batch: RecordBatch,
    /// Their one-based numbers.
    pub numbers: Range<u64>,
}

/// Runs a decoder, which may panic on a damaged file.
fn guarded<T>(path: &Path, decode: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode))
        .map_err(|_| Error::in_file(path, "the file is damaged"))?
        .in_file(path)
}

fn arrow_batches(
    path: &Path,
    container: Container,
    columns: Option<Vec<usize>>,
) -> Result<Batches> {
    guarded(path, || {
        Ok(match (File::open(path)?, container) {
            (file, Container::ArrowFile) => {
                Box::new(FileReader::try_new_buffered(file, columns)?) as Batches
            }
            (file, _) => Box::new(StreamReader::try_new_buffered(file, columns)?),
        })
    })
}

/// The size of a Parquet file's footer; 0 if it has none, which the library then reports.
fn footer_bytes(file: &File) -> std::io::Result<usize> {
    let (mut last, length) = ([0; 4], file.metadata()?.len());
    file.read_exact_at(&mut last, length.saturating_sub(8))?;
    Ok(Some(u32::from_le_bytes(last) as usize)
        .filter(|&bytes| (bytes as u64) < length)
        .unwrap_or(0))
}

fn batch_rows(row_bytes: usize) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, MOST_BATCH_ROWS)
}

impl<'a> Columnar<'a> {
    pub fn open(
        path: &'a Path,
        container: Container,
        opener: Opener<'a>,
        head: &mut Head,
    ) -> Result<Self> {
        let file = File::open(path).in_file(path)?;
        let (how, schema, footer, held);
        if container == Container::Parquet {
            (how, held) = ("Parquet", FOOTER_GROWTH * footer_bytes(&file).in_file(path)?);
            opener.require("the footer", path, held + held.min(LEAST_PAGES))?;
            // Arrow's own types would only have categories and large strings converted twice.
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let loaded = guarded(path, || Ok(ArrowReaderMetadata::load(&file, options)?))?;
            let notes = loaded.metadata().file_metadata().key_value_metadata();
            let declared =
                guarded(path, || Ok(parquet_to_arrow_schema(loaded.parquet_schema(), notes)?));
            schema = declared.map_or_else(|_| loaded.schema().clone(), Arc::new);
            footer = Some(loaded);
        } else {
            (how, held) = (
                "Arrow IPC",
                guarded(path, || ipc::memory(&file, container == Container::ArrowFile))?,
            );
            opener.require("a batch of rows", path, held)?;
            (schema, footer) = (arrow_batches(path, container, None)?.schema(), None);
        }
        *head =
            Head::named(how, schema.fields().iter().map(|field| field.name().clone()).collect());
        Ok(Self { path, opener, container, schema, footer, held, skipped: 0 })
    }

    /// Adds the sample and the index of pandas. A fault is left for the reading to report.
    pub fn describe(&self, head: &mut Head, withheld: &Withheld) {
        let levels = self.pandas_index().unwrap_or_default();
        head.index = levels
            .iter()
            .filter_map(|level| head.names.iter().position(|name| level == name))
            .collect();
        let is_telling = |&column: &usize| {
            column < SAMPLED_COLUMNS
                || head.is_index(column)
                || column + 1 == head.width
                || !self.schema.field(column).data_type().is_numeric()
                || withheld.may_be_one_hot(&head.names[column])
        };
        let columns: Vec<_> = (0..head.width).filter(is_telling).take(MOST_SAMPLED).collect();
        for column in columns {
            let is_nested = self.schema.field(column).data_type().is_nested();
            let mut needs = vec![Need::Nothing; head.width];
            needs[column] = if is_nested { Need::Nothing } else { Need::Text };
            let mut add = |cells: &[Cell], row: u64| {
                head.sample.resize(head.sample.len().max(row as usize), Vec::new());
                let row = &mut head.sample[row as usize - 1];
                row.resize(column, String::new());
                row.push(sampled(if is_nested { "[]" } else { cells[column].text() }));
                Ok(())
            };
            self.sample(&needs, &mut add).ok();
        }
        // A range is not stored. One that counts from zero under no name may only number the rows.
        if let [index] = &levels[..]
            && let Some((start, step)) = index["start"].as_i64().zip(index["step"].as_i64())
            && (index["name"].is_string() || (start, step) != (0, 1))
        {
            head.index = vec![head.width];
            head.add(
                index["name"].as_str().unwrap_or_default().into(),
                Added::Range { start, step },
            );
        }
    }

    /// The name of each index column, or the description of a range.
    fn pandas_index(&self) -> Option<Vec<Value>> {
        #[derive(Deserialize)]
        struct Pandas {
            index_columns: Vec<Value>,
        }
        Some(
            serde_json::from_str::<Pandas>(self.schema.metadata().get("pandas")?)
                .ok()?
                .index_columns,
        )
    }

    /// The memory that the pages of one pass over the file should take.
    pub fn pass_memory(&self) -> usize {
        self.opener.memory().saturating_sub(self.held) / 2
    }

    /// The pages of each needed column and the decoded bytes of a row, at their largest.
    fn sizes(&self, needs: &[Need]) -> Result<(Vec<PageSizes>, usize)> {
        let (mut columns, mut row_bytes) = (vec![PageSizes::default(); needs.len()], 0usize);
        let Some(footer) = &self.footer else { return Ok((columns, 0)) };
        let (schema, file) = (footer.parquet_schema(), File::open(self.path).in_file(self.path)?);
        let size = |claimed: i64| usize::try_from(claimed).unwrap_or(0);
        for leaf in 0..schema.num_columns() {
            let column = schema.get_column_root_idx(leaf);
            if needs.get(column).is_none_or(|&need| need == Need::Nothing) {
                continue;
            }
            let (mut pages, mut decoded) = (PageSizes::default(), 0);
            for group in footer.metadata().row_groups() {
                let (chunk, rows) = (group.column(leaf), size(group.num_rows()));
                pages = pages.max(guarded(self.path, || Ok(PageSizes::of(&file, chunk, rows)?))?);
                let text = size(
                    chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size()),
                );
                decoded = decoded.max(
                    size(chunk.num_values()).saturating_mul(16).saturating_add(text) / rows.max(1),
                );
            }
            columns[column] =
                PageSizes { held: columns[column].held + pages.held, ..columns[column].max(pages) };
            row_bytes = row_bytes.saturating_add(decoded);
        }
        Ok((columns, row_bytes))
    }

    /// The bytes that each needed column holds while it is read.
    pub fn pages(&self, needs: &[Need]) -> Result<Vec<usize>> {
        Ok(self.sizes(needs)?.0.iter().map(|pages| pages.held).collect())
    }

    /// Batches that hold the `wanted` rows, and how many rows come before the first.
    fn batches(&self, needs: &[Need], wanted: &Range<usize>) -> Result<(Batches, usize)> {
        let needed = needed(needs);
        let Some(footer) = &self.footer else {
            return Ok((arrow_batches(self.path, self.container, Some(needed))?, 0));
        };
        let (columns, row_bytes) = self.sizes(needs)?;
        let passing = columns.iter().map(|pages| pages.passing).max().unwrap_or(0);
        let pages = columns.iter().map(|pages| pages.held).sum::<usize>() + passing;
        self.opener.require(
            "a page of each column",
            self.path,
            row_bytes.saturating_add(pages + self.held),
        )?;
        guarded(self.path, || {
            let mask = ProjectionMask::roots(footer.parquet_schema(), needed.iter().copied());
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                File::open(self.path)?,
                footer.clone(),
            );
            let mut builder = builder
                .with_projection(mask)
                .with_batch_size(batch_rows(row_bytes).min(wanted.len()));
            if wanted.start > 0 {
                builder = builder.with_offset(wanted.start);
            }
            Ok((Box::new(builder.build()?) as Batches, wanted.start))
        })
    }

    /// A function that gives the `wanted` rows, a few at a time.
    pub fn slices(
        &self,
        needs: &[Need],
        wanted: Range<usize>,
    ) -> Result<impl FnMut() -> Result<Option<Slice>> + use<'a>> {
        let (mut batches, mut first) = self.batches(needs, &wanted)?;
        let path = self.path;
        let mut next = wanted.start;
        let mut batch = RecordBatch::new_empty(batches.schema());
        Ok(move || {
            while next < wanted.end && next >= first + batch.num_rows() {
                first += batch.num_rows();
                // Two large batches may not fit.
                batch = RecordBatch::new_empty(batch.schema());
                let Some(more) = guarded(path, || batches.next().transpose())? else {
                    return Ok(None);
                };
                batch = more;
            }
            let step = batch_rows(batch.get_array_memory_size() / batch.num_rows().max(1));
            let rows = next..wanted.end.min(first + batch.num_rows()).min(next + step);
            next = next.max(rows.end);
            Ok((!rows.is_empty()).then(|| Slice {
                batch: batch.slice(rows.start - first, rows.len()),
                numbers: rows.start as u64 + 1..rows.end as u64 + 1,
            }))
        })
    }

    /// Visits the rows with their numbers. Columns that aren't needed are empty.
    #[inline]
    pub fn parse(
        &self,
        slice: &Slice,
        needs: &[Need],
        mut visit: impl FnMut(&[Cell], u64) -> Result<()>,
    ) -> Result<()> {
        let needed = needed(needs);
        let convert = |(&column, array): (&usize, &ArrayRef)| {
            Column::new(array, self.schema.field(column), needs[column])
        };
        let columns: Vec<_> =
            guarded(self.path, || needed.iter().zip(slice.batch.columns()).map(convert).collect())?;
        let words: Vec<_> = columns.iter().map(Column::words).collect();
        let mut cells = vec![Cell::Text(""); needs.len()];
        for (row, number) in slice.numbers.clone().enumerate() {
            for ((&at, column), words) in needed.iter().zip(&columns).zip(&words) {
                cells[at] = column.cell(row, words);
            }
            visit(&cells, number)?;
        }
        Ok(())
    }

    /// Visits the first few rows.
    fn sample(
        &self,
        needs: &[Need],
        visit: &mut dyn FnMut(&[Cell], u64) -> Result<()>,
    ) -> Result<()> {
        let mut next = self.slices(needs, 0..SAMPLE_ROWS)?;
        while let Some(slice) = next()? {
            self.parse(&slice, needs, &mut *visit)?;
        }
        Ok(())
    }
}

fn needed(needs: &[Need]) -> Vec<usize> {
    (0..needs.len()).filter(|&at| needs[at] != Need::Nothing).collect()
}
