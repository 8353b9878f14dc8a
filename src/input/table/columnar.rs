//! Streams the rows of Parquet and Arrow IPC files.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float32Array, RecordBatchReader, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float32Type};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader, read_footer_length};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{Cell, Head, Storage};
use crate::budget::{self, MIB};
use crate::error::{Error, Result};
use crate::input::job::whole_number;
use crate::input::text::{InFile, decompressed};

const BATCH_BYTES: usize = MIB / 2;
const MOST_BATCH_ROWS: usize = 4096;
/// A data page and a dictionary page, at the size that common writers aim for.
const PAGE_BYTES: usize = 2 * MIB;

/// What a column is needed as.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    Text,
    /// Text, or a list of texts.
    Words,
    /// Numbers where the type allows; a list stays a list.
    Number,
}

type Batches = Box<dyn RecordBatchReader>;

/// An open Parquet or Arrow file.
pub struct Columnar<'a> {
    path: &'a Path,
    reader: Reader,
}

enum Reader {
    Parquet(Box<ParquetRecordBatchReaderBuilder<File>>),
    Arrow { batches: Batches, largest_batch: usize },
}

impl<'a> Columnar<'a> {
    pub fn open(path: &'a Path, storage: Storage) -> Result<(Head, Self)> {
        let mut file = File::open(path).in_file(path)?;
        let reader = guarded(path, || {
            Ok(match storage {
                Storage::Parquet => {
                    Reader::Parquet(Box::new(ParquetRecordBatchReaderBuilder::try_new(file)?))
                }
                Storage::ArrowFile => {
                    let largest_batch = largest_batch(&mut file)?;
                    let batches = Box::new(FileReader::try_new_buffered(file, None)?);
                    Reader::Arrow { batches, largest_batch }
                }
                _ => {
                    let bytes = decompressed(path).map_err(std::io::Error::other)?;
                    let batches = Box::new(StreamReader::try_new(BufReader::new(bytes), None)?);
                    Reader::Arrow { batches, largest_batch: 0 }
                }
            })
        })?;
        let (how, schema) = match &reader {
            Reader::Parquet(builder) => ("Parquet", builder.schema().clone()),
            Reader::Arrow { batches, .. } => ("Arrow IPC", batches.schema()),
        };
        let names = schema.fields().iter().map(|field| field.name().clone()).collect();
        Ok((Head::named(how, names), Self { path, reader }))
    }

    /// Visits each row with its one-based number. Columns that aren't needed are empty.
    pub fn for_each(
        self,
        needs: &[Need],
        working: usize,
        visit: &mut dyn FnMut(&[Cell], u64) -> Result<()>,
    ) -> Result<()> {
        let path = self.path;
        let needed: Vec<_> = (0..needs.len()).filter(|&at| needs[at] != Need::Nothing).collect();
        let what = format!("a batch of rows from {}", path.display());
        let (mut batches, places) = match self.reader {
            Reader::Parquet(builder) => {
                let mask = ProjectionMask::roots(builder.parquet_schema(), needed.iter().copied());
                let (row_bytes, page_bytes) = parquet_sizes(&builder, &mask);
                budget::require(&what, row_bytes.saturating_add(page_bytes), working)?;
                let builder = builder.with_projection(mask).with_batch_size(batch_rows(row_bytes));
                let batches: Batches = Box::new(guarded(path, || Ok(builder.build()?))?);
                (batches, (0..needed.len()).collect())
            }
            Reader::Arrow { batches, largest_batch } => {
                budget::require(&what, largest_batch, working)?;
                (batches, needed.clone())
            }
        };
        let mut rows_before = 0;
        while let Some(batch) = guarded(path, || batches.next().transpose())? {
            let step = batch_rows(batch.get_array_memory_size() / batch.num_rows().max(1));
            for start in (0..batch.num_rows()).step_by(step) {
                let rows = step.min(batch.num_rows() - start);
                let convert = |(&column, &place): (&usize, &usize)| {
                    Column::new(&batch.column(place).slice(start, rows), needs[column])
                };
                let columns: Vec<_> =
                    guarded(path, || needed.iter().zip(&places).map(convert).collect())?;
                let words: Vec<_> = columns.iter().map(Column::words).collect();
                let mut cells = vec![Cell::Text(""); needs.len()];
                for row in 0..rows {
                    for ((&at, column), words) in needed.iter().zip(&columns).zip(&words) {
                        cells[at] = column.cell(row, words);
                    }
                    rows_before += 1;
                    visit(&cells, rows_before)?;
                }
            }
        }
        Ok(())
    }
}

/// Runs a decoder, which may panic on a damaged file.
fn guarded<T>(path: &Path, decode: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode))
        .map_err(|_| Error::in_file(path, "the file is damaged"))?
        .in_file(path)
}

fn batch_rows(row_bytes: usize) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, MOST_BATCH_ROWS)
}

/// The decoded bytes of a row, and of the pages held at once, in the heaviest row group.
fn parquet_sizes(
    builder: &ParquetRecordBatchReaderBuilder<File>,
    mask: &ProjectionMask,
) -> (usize, usize) {
    let size = |claimed: i64| usize::try_from(claimed).unwrap_or(0);
    let (mut row_bytes, mut page_bytes) = (0, 0);
    for group in builder.metadata().row_groups() {
        let (mut decoded, mut pages) = (0usize, 0);
        for (_, chunk) in group.columns().iter().enumerate().filter(|c| mask.leaf_included(c.0)) {
            let stored = size(chunk.uncompressed_size());
            decoded =
                decoded.saturating_add(stored.max(size(chunk.num_values()).saturating_mul(8)));
            pages += stored.min(PAGE_BYTES);
        }
        row_bytes = row_bytes.max(decoded / size(group.num_rows()).max(1));
        page_bytes = page_bytes.max(pages);
    }
    (row_bytes, page_bytes)
}

/// The largest batch in an Arrow file, whose reader would allocate whatever the footer claims.
fn largest_batch(file: &mut File) -> Result<usize, ArrowError> {
    let cut_off = || ArrowError::IpcError("the footer does not fit the file".into());
    let mut tail = [0; 10];
    let length = file.seek(SeekFrom::End(-10))?;
    file.read_exact(&mut tail)?;
    let footer_length = read_footer_length(tail)? as u64;
    file.seek(SeekFrom::Start(length.checked_sub(footer_length).ok_or_else(cut_off)?))?;
    let mut footer = Vec::new();
    file.take(footer_length).read_to_end(&mut footer)?;
    let footer = arrow::ipc::root_as_footer(&footer).map_err(|_| cut_off())?;
    let blocks = footer.recordBatches().into_iter().chain(footer.dictionaries()).flatten();
    let sizes = blocks.map(|block| {
        (block.bodyLength() as u64).saturating_add(i64::from(block.metaDataLength()) as u64)
    });
    let largest = sizes.max().unwrap_or(0);
    if largest > length { Err(cut_off()) } else { Ok(largest as usize) }
}

/// Some rows of a column, in the form in which they are needed.
enum Column {
    Text { texts: StringArray, from_floats: bool },
    Numbers(Float32Array),
    List { offsets: OffsetBuffer<i64>, items: Box<Column> },
}

impl Column {
    fn new(array: &ArrayRef, need: Need) -> Result<Self, ArrowError> {
        use DataType::{Dictionary, FixedSizeList, LargeList, List};
        match array.data_type() {
            Dictionary(_, values) => Self::new(&cast(array, values)?, need),
            List(item) | LargeList(item) | FixedSizeList(item, _) if need != Need::Text => {
                let field = Field::new_list_field(item.data_type().clone(), true);
                let lists = cast(array, &LargeList(Arc::new(field)))?;
                let lists = lists.as_list::<i64>();
                // A slice of lists still holds all the batch's items, and a null list may hold some.
                let present = lists.iter().flatten().collect::<Vec<_>>();
                let lengths = lists.iter().map(|list| list.map_or(0, |items| items.len()));
                let items = match &present.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
                    [] => lists.values().slice(0, 0),
                    parts => arrow::compute::concat(parts)?,
                };
                let items = Box::new(Self::flat(&items, need)?);
                Ok(Self::List { offsets: OffsetBuffer::from_lengths(lengths), items })
            }
            _ => Self::flat(array, need),
        }
    }

    fn flat(array: &ArrayRef, need: Need) -> Result<Self, ArrowError> {
        let kind = array.data_type();
        if kind.is_nested() {
            return Err(ArrowError::CastError(format!("a column of type {kind} can't be used")));
        }
        if need == Need::Number && (kind.is_numeric() || *kind == DataType::Boolean) {
            let numbers = cast(array, &DataType::Float32)?;
            let numbers = numbers.as_primitive::<Float32Type>();
            // A null in a list must not pass for whatever its slot holds.
            return Ok(Self::Numbers(match numbers.null_count() {
                0 => numbers.clone(),
                _ => Float32Array::new(
                    numbers.iter().map(|number| number.unwrap_or(f32::NAN)).collect(),
                    numbers.nulls().cloned(),
                ),
            }));
        }
        let texts = cast(array, &DataType::Utf8)?.as_string().clone();
        Ok(Self::Text { texts, from_floats: kind.is_floating() })
    }

    /// All the items of a list of texts.
    fn words(&self) -> Vec<&str> {
        let Self::List { items, .. } = self else { return Vec::new() };
        let Self::Text { texts, .. } = &**items else { return Vec::new() };
        (0..texts.len()).map(|at| items.cell(at, &[]).text()).collect()
    }

    #[inline]
    fn cell<'a>(&'a self, row: usize, words: &'a [&'a str]) -> Cell<'a> {
        match self {
            Self::Text { texts, .. } if texts.is_null(row) => Cell::Text(""),
            Self::Text { texts, from_floats: false } => Cell::Text(texts.value(row)),
            Self::Text { texts, .. } if texts.value(row) == "NaN" => Cell::Text(""),
            Self::Text { texts, .. } => Cell::Text(whole_number(texts.value(row))),
            Self::Numbers(numbers) if numbers.is_null(row) => Cell::Text(""),
            Self::Numbers(numbers) => Cell::Number(numbers.value(row)),
            Self::List { offsets, items } => {
                let range = offsets[row] as usize..offsets[row + 1] as usize;
                match &**items {
                    Self::Numbers(numbers) => Cell::Numbers(&numbers.values()[range]),
                    _ => Cell::Words(&words[range]),
                }
            }
        }
    }
}
