//! Parquet pages of lists that are never empty or null, encoded here.
//!
//! The library's encoder serves any nested data, and takes longer than making the lists does.

use std::io::Write;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::stream::raw::CParameter;

use crate::math::vector::vectorised;

/// The values in a page of vectors. Each of their four bytes then fills one block of zstd's.
pub const PAGE_VALUES: usize = 128 << 10;

/// Appends a number in groups of seven bits.
pub fn put_varint(page: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        page.push(value as u8 | 0x80);
        value >>= 7;
    }
    page.push(value as u8);
}

/// Appends levels of one bit, given as runs of a level and a length.
fn put_levels(page: &mut Vec<u8>, runs: impl Iterator<Item = (u8, usize)>) {
    let start = page.len() + 4;
    page.resize(start, 0);
    for (level, len) in runs.filter(|&(_, len)| len > 0) {
        put_varint(page, 2 * len as u64);
        page.push(level);
    }
    let bytes = (page.len() - start) as u32;
    page[start - 4..start].copy_from_slice(&bytes.to_le_bytes());
}

/// Appends the repetition and definition levels of lists of these `lengths`.
pub fn put_list_levels(page: &mut Vec<u8>, lengths: impl Iterator<Item = usize> + Clone) {
    put_levels(page, lengths.clone().flat_map(|len| [(0, 1), (1, len - 1)]));
    put_levels(page, [(1, lengths.sum())].into_iter());
}

/// A page of whole lists.
pub struct ListPage {
    /// Its levels and values, after zstd.
    pub compressed: Vec<u8>,
    /// Their size before.
    pub plain_bytes: usize,
    /// How the values are encoded.
    pub encoding: Encoding,
    /// The number of lists.
    pub lists: usize,
    /// The values in all of them.
    pub values: usize,
}

impl ListPage {
    /// A page of vectors of `width`, in the encoding BYTE_STREAM_SPLIT. If the values have half
    /// precision, their four bytes hold 0, 3, 8 and at most 5 bits, and zstd codes each in as many.
    pub fn of_vectors(values: &[f32], width: usize) -> Result<Self> {
        let lists = values.len() / width;
        let mut levels = Vec::new();
        put_list_levels(&mut levels, std::iter::repeat_n(width, lists));
        let plain_bytes = levels.len() + size_of_val(values);
        let mut encoder = zstd::Encoder::new(Vec::with_capacity(plain_bytes / 2), 1)?;
        // What repeats in such bytes is chance, so the search for it is kept as short as can be.
        encoder.set_parameter(CParameter::HashLog(6))?;
        encoder.set_parameter(CParameter::MinMatch(7))?;
        encoder.set_pledged_src_size(Some(plain_bytes as u64))?;
        encoder.write_all(&levels)?;
        let mut stream = vec![0; values.len()];
        for shift in [0, 8, 16, 24] {
            vectorised!(_ => for (byte, value) in stream.iter_mut().zip(values) {
                *byte = (value.to_bits() >> shift) as u8;
            });
            // A new block gets a code of its own.
            encoder.flush()?;
            encoder.write_all(&stream)?;
        }
        let compressed = encoder.finish()?;
        let encoding = Encoding::BYTE_STREAM_SPLIT;
        Ok(Self { compressed, plain_bytes, encoding, lists, values: values.len() })
    }
}

/// The bytes of a row group's column, and what the footer must say of them.
pub struct Chunk(Bytes, ColumnCloseResult);

impl Chunk {
    /// The chunk of these `pages`, which have one encoding.
    pub fn of(pages: Vec<ListPage>, column: ColumnDescPtr) -> Result<Self> {
        let mut bytes = TrackedWrite::new(Vec::new());
        let mut encodings = vec![Encoding::RLE; 2];
        let [mut lists, mut values, mut plain_bytes] = [0; 3];
        for page in pages {
            let data = Page::DataPage {
                buf: page.compressed.into(),
                num_values: page.values as u32,
                encoding: page.encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            let written = SerializedPageWriter::new(&mut bytes)
                .write_page(CompressedPage::new(data, page.plain_bytes))?;
            encodings[1] = page.encoding;
            lists += page.lists;
            values += page.values;
            plain_bytes += written.uncompressed_size;
        }
        let metadata = ColumnChunkMetaData::builder(column)
            .set_encodings(encodings)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_num_values(values as i64)
            .set_total_compressed_size(bytes.bytes_written() as i64)
            .set_total_uncompressed_size(plain_bytes as i64)
            .set_data_page_offset(0)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.bytes_written() as u64,
            rows_written: lists as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(Self(bytes.into_inner()?.into(), closed))
    }

    /// Makes it the next column of `group`.
    pub fn append_to(self, group: &mut SerializedRowGroupWriter<impl Write + Send>) -> Result<()> {
        group.append_column(&self.0, self.1)
    }
}
