//! The memory that reading a Parquet column takes. Pages are decoded whole, and writers differ a
//! hundredfold in their size.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};

use parquet::column::page::PageReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

/// A decoder's own state, with zstd's the largest.
const DECODER_BYTES: usize = 200 << 10;
/// Smaller chunks are taken to be one page, unseen.
const SMALL_CHUNK: usize = 256 << 10;
const DICTIONARY_PAGE: usize = 2;

/// The pages of a column.
#[derive(Clone, Copy, Default)]
pub struct PageSizes {
    /// Its dictionary and its current page.
    pub held: usize,
    /// What comes on top while the next page is read.
    pub passing: usize,
}

impl PageSizes {
    /// The pages of whichever takes more.
    pub fn max(self, other: Self) -> Self {
        Self { held: self.held.max(other.held), passing: self.passing.max(other.passing) }
    }

    /// Walks the page headers of one chunk.
    pub fn of(file: &File, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let (whole, stored) =
            (chunk.uncompressed_size() as usize, chunk.compressed_size() as usize);
        if stored as u64 > file.len() {
            return Err(ParquetError::General("a column is longer than the file".into()));
        }
        let (dictionary, page, passing) = if whole.max(stored) < SMALL_CHUNK {
            (0, whole, whole + stored)
        } else {
            let headers =
                Arc::new(HeaderReader { file: file.try_clone()?, seen: Mutex::default() });
            let mut pages = SerializedPageReader::new(headers.clone(), chunk, rows, None)?;
            while pages.peek_next_page()?.is_some() {
                pages.skip_next_page()?;
            }
            *headers.seen.lock().expect("no holder panics")
        };
        Ok(Self { held: dictionary + page + DECODER_BYTES, passing })
    }
}

/// Notes the sizes in each page header that the library reads, since it does not tell them.
struct HeaderReader {
    file: File,
    /// The largest dictionary, data page, and page with its stored form.
    seen: Mutex<(usize, usize, usize)>,
}

/// A header's first three fields: the page's type, its size, and its stored size. In Thrift's
/// compact form, each is a tag and a zigzag varint.
fn first_fields(header: &[u8]) -> Option<[usize; 3]> {
    let mut fields = header.split_inclusive(|&byte| byte < 0x80).skip(1).step_by(2);
    let value = |field: &[u8]| {
        field.iter().take(5).rev().fold(0, |value, &byte| value << 7 | usize::from(byte & 0x7f)) / 2
    };
    Some([value(fields.next()?), value(fields.next()?), value(fields.next()?)])
}

impl Length for HeaderReader {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for HeaderReader {
    type T = BufReader<File>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut reader = self.file.get_read(start)?;
        if let Some([kind, size, stored]) = first_fields(reader.fill_buf()?) {
            let (dictionary, page, passing) = &mut *self.seen.lock().expect("no holder panics");
            let largest = if kind == DICTIONARY_PAGE { dictionary } else { page };
            (*largest, *passing) = (size.max(*largest), (size + stored).max(*passing));
        }
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes> {
        self.file.get_bytes(start, length)
    }
}
