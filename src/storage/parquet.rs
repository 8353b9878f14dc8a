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
    properties: WriterPropertiesBuilder,
) -> Result<(SerializedFileWriter<&mut Writer>, ArrowRowGroupWriterFactory)> {
    let path = file.path().to_owned();
    ArrowWriter::try_new(file, schema, Some(properties.build()))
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

/// Writes the `columns` of each group. No column may hold more than one leaf.
pub fn write(
    file: &mut Writer,
    schema: Schema,
    properties: WriterPropertiesBuilder,
    Groups { rows, step, at_once }: Groups,
    columns: impl Fn(Range<usize>) -> Result<Vec<ArrayRef>> + Sync,
) -> Result<()> {
    let path = &file.path().to_owned();
    let schema = Arc::new(schema);
    let (mut writer, factory) = begin(file, schema.clone(), properties)?;
    let encode = |columns: Vec<ArrayRef>| -> parquet::errors::Result<Vec<ArrowColumnChunk>> {
        // The group's number matters only to encryption.
        let encoders = factory.create_column_writers(0)?;
        let encode_one = |((mut encoder, field), column): ((ArrowColumnWriter, _), &ArrayRef)| {
            compute_leaves(field, column)?.iter().try_for_each(|leaf| encoder.write(leaf))?;
            encoder.close()
        };
        let fields = schema.fields().iter().map(AsRef::as_ref);
        encoders.into_iter().zip(fields).zip(&columns).map(encode_one).collect()
    };
    let append = |chunks: Vec<ArrowColumnChunk>| {
        let mut group = writer.next_row_group().at(path)?;
        for chunk in chunks {
            chunk.append_to_row_group(&mut group).at(path)?;
        }
        group.close().map(drop).at(path)
    };
    parallel::map_few_in_order(
        0..rows,
        step,
        at_once,
        |piece| encode(columns(piece)?).at(path),
        append,
    )?;
    writer.close().map(drop).at(path)
}
