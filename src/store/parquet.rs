//! Writes a Parquet file whose row groups are made and compressed on all threads.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};

use super::file::Writer;
use crate::error::{AtPath, Result};
use crate::flow;

/// zstd at its fastest level. Dictionaries and statistics cost time and say nothing about walks
/// or vectors.
pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1).expect("a valid level")))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(1 << 14)
}

/// Receives row groups: `range` is cut into pieces of `step`, and the function gives the columns
/// of each.
pub type Groups<'a> = &'a mut dyn FnMut(
    Range<usize>,
    usize,
    &(dyn Fn(Range<usize>) -> Result<Vec<ArrayRef>> + Sync),
) -> Result<()>;

/// Writes the row groups that `fill` gives, making `at_once` of them at most. No column may hold
/// more than one leaf.
pub fn write(
    file: &mut Writer,
    schema: Schema,
    properties: WriterPropertiesBuilder,
    at_once: usize,
    fill: impl FnOnce(Groups) -> Result<()>,
) -> Result<()> {
    let (path, schema) = (&file.path().to_owned(), Arc::new(schema));
    let (mut writer, factory) =
        ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))
            .and_then(ArrowWriter::into_serialized_writer)
            .at(path)?;
    let encode = |columns: Vec<ArrayRef>| -> parquet::errors::Result<Vec<ArrowColumnChunk>> {
        // The group's number matters only to encryption.
        let encoders = factory.create_column_writers(0)?;
        let encode_one = |((mut encoder, field), column): ((_, _), &ArrayRef)| {
            let encoder_ref: &mut parquet::arrow::arrow_writer::ArrowColumnWriter = &mut encoder;
            compute_leaves(field, column)?.iter().try_for_each(|leaf| encoder_ref.write(leaf))?;
            encoder.close()
        };
        let fields = schema.fields().iter().map(AsRef::as_ref);
        encoders.into_iter().zip(fields).zip(&columns).map(encode_one).collect()
    };
    fill(&mut |range, step, columns| {
        let append = |chunks: Vec<ArrowColumnChunk>| {
            let mut group = writer.next_row_group().at(path)?;
            for chunk in chunks {
                chunk.append_to_row_group(&mut group).at(path)?;
            }
            group.close().map(drop).at(path)
        };
        flow::map_in_waves(range, step, at_once, |piece| encode(columns(piece)?).at(path), append)
    })?;
    writer.close().map(drop).at(path)
}
