//! Writes a Parquet file whose row groups are made and compressed on all threads.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;

use super::file::Writer;
use super::list_page::{Chunk, ListPage, PAGE_VALUES};
use crate::error::{AtPath, Result};
use crate::parallel;

/// zstd at its fastest level. Dictionaries and statistics cost time and say nothing about vectors.
pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1).expect("a valid level")))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(1 << 14)
}

/// Begins a file that takes row groups which are already encoded.
pub fn begin(
    file: &mut Writer,
    schema: SchemaRef,
) -> Result<(SerializedFileWriter<&mut Writer>, ArrowRowGroupWriterFactory)> {
    let path = file.path().to_owned();
    ArrowWriter::try_new(file, schema, Some(properties().build()))
        .and_then(ArrowWriter::into_serialized_writer)
        .at(&path)
}

/// How a table is cut into row groups.
pub struct Groups {
    /// The rows of the table.
    pub rows: usize,
    /// The rows of a group.
    pub step: usize,
    /// The most groups that are made at once.
    pub at_once: usize,
}

/// A column of a row group.
pub enum Column<'a> {
    /// Values with a single leaf.
    Array(ArrayRef),
    /// Vectors of that width. The function gives those of any rows of the table.
    Vectors(usize, &'a dyn Fn(Range<usize>) -> Result<Vec<f32>>),
}

enum Encoded {
    Array(ArrowColumnChunk),
    Vectors(Chunk),
}

/// Writes the `columns` of each group.
pub fn write<'a>(
    file: &mut Writer,
    schema: Schema,
    Groups { rows, step, at_once }: Groups,
    columns: impl Fn(Range<usize>) -> Result<Vec<Column<'a>>> + Sync,
) -> Result<()> {
    let path = &file.path().to_owned();
    let schema = Arc::new(schema);
    let (mut writer, factory) = begin(file, schema.clone())?;
    let leaves = writer.schema_descr().columns().to_vec();
    let encode = |rows: Range<usize>| -> Result<Vec<Encoded>> {
        // The group's number matters only to encryption.
        let encoders = factory.create_column_writers(0).at(path)?;
        let encode_one = |(index, (mut encoder, column)): (usize, (ArrowColumnWriter, _))| {
            match column {
                Column::Array(array) => compute_leaves(schema.field(index), &array)
                    .and_then(|leaves| leaves.iter().try_for_each(|leaf| encoder.write(leaf)))
                    .and_then(|()| encoder.close().map(Encoded::Array)),
                Column::Vectors(width, vectors) => {
                    let page = |rows| ListPage::of_vectors(&vectors(rows)?, width).at(path);
                    let pages = parallel::pieces(rows.clone(), PAGE_VALUES / width).map(page);
                    let pages = pages.collect::<Result<Vec<_>>>()?;
                    Chunk::of(pages, leaves[index].clone()).map(Encoded::Vectors)
                }
            }
            .at(path)
        };
        encoders.into_iter().zip(columns(rows.clone())?).enumerate().map(encode_one).collect()
    };
    let append = |chunks: Vec<Encoded>| {
        let mut group = writer.next_row_group().at(path)?;
        for chunk in chunks {
            match chunk {
                Encoded::Array(chunk) => chunk.append_to_row_group(&mut group),
                Encoded::Vectors(chunk) => chunk.append_to(&mut group),
            }
            .at(path)?;
        }
        group.close().map(drop).at(path)
    };
    parallel::map_few_in_order(0..rows, step, at_once, encode, append)?;
    writer.close().map(drop).at(path)
}
