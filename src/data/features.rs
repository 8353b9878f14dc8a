//! The nodes' content: sparse rows in the batches of an Arrow IPC stream, and [dense](super::dense)
//! rows in a file of their own.
//!
//! The place of each batch follows the stream's end. Arrow's own file format has such an index, but
//! its writer can't go on from a checkpoint.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, UInt32Type};
use arrow_array::{Array, ArrayRef, Float32Array, ListArray, RecordBatch, UInt32Array};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_ipc::reader::FileDecoder;
use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions, write_message};
use arrow_ipc::{Block, MetadataVersion};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::dense::{self, DenseReader};
use crate::error::{AtPath, Error, Result};
use crate::math::sparse::SparseRows;
use crate::storage::file::{FileRef, Mark, Reader, Writer};

/// Where a batch begins, and the lengths of its header and its body.
type Place = [u64; 3];

const END_OF_STREAM: [u32; 2] = [u32::MAX, 0];

/// How large the content is, and what its values are like.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    /// The nodes that have a row, empty or not. Later nodes have no content.
    pub rows: usize,
    /// The rows that are not empty.
    pub filled_rows: usize,
    /// The number of features.
    pub columns: usize,
    /// So many last columns are stored as dense rows: all but the words, or none.
    #[serde(default)]
    pub dense_columns: usize,
    /// The stored values: those that are not zero, and one zero for each row of zeros.
    pub cells: usize,
    /// The rows in a batch; the last may have fewer.
    pub batch_rows: usize,
    /// The most cells in one batch.
    pub largest_batch: usize,
    /// The least value, zeros included.
    pub least: f32,
    /// The greatest value, zeros included.
    pub greatest: f32,
    /// Whether any value is not a whole number.
    pub fractional: bool,
}

impl Profile {
    /// The profile of a matrix of that size, before any of its rows is seen.
    pub fn empty(rows: usize, columns: usize, cells: usize) -> Self {
        // Small batches, so that a few dozen drawn at random make a good shuffle.
        let batch_rows = ((8 << 10) * rows / cells.max(1)).clamp(1, 256);
        Self { columns, batch_rows, ..Self::default() }
    }

    /// The number of batches.
    pub fn batches(&self) -> usize {
        self.rows.div_ceil(self.batch_rows.max(1))
    }

    fn is_all_dense(&self) -> bool {
        self.dense_columns == self.columns && self.columns > 0
    }

    /// The batches in the file of sparse rows.
    fn sparse_batches(&self) -> usize {
        if self.is_all_dense() { 0 } else { self.batches() }
    }

    /// An upper bound on the size of the file of sparse rows, if `cells` are only its own.
    pub fn bytes(&self) -> usize {
        let lists = if self.is_all_dense() { 0 } else { 9 * (self.cells + self.rows) };
        lists + 1024 * (self.sparse_batches() + 2)
    }

    /// The memory of an open [`FeaturesReader`].
    pub fn index_bytes(&self) -> usize {
        2 * size_of::<Place>() * self.sparse_batches()
    }

    /// The profile with dense rows of these statistics beside the sparse ones.
    pub fn with_dense(self, dense: &dense::Statistics) -> Self {
        let dense_columns = dense.frequencies.len();
        Self {
            dense_columns,
            cells: self.cells + dense.cells,
            largest_batch: self.largest_batch + dense.cells.min(self.batch_rows * dense_columns),
            least: self.least.min(dense.least),
            greatest: self.greatest.max(dense.greatest),
            fractional: self.fractional || dense.fractional,
            ..self
        }
    }
}

/// The imported content, as the user gave it. Columns ascend within a row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Features {
    /// Its size and kind.
    pub profile: Profile,
    /// The Arrow stream and its index.
    pub batches: FileRef,
    /// `u32`: in how many rows each column is not zero.
    pub frequencies: FileRef,
    /// The dense rows, if it has dense columns.
    #[serde(default)]
    pub dense: Option<FileRef>,
}

fn item(kind: DataType) -> Arc<Field> {
    Arc::new(Field::new_list_field(kind, false))
}

fn schema() -> SchemaRef {
    let list = |name, kind| Field::new_list(name, item(kind), false);
    Arc::new(Schema::new(vec![
        list("columns", DataType::UInt32),
        list("values", DataType::Float32),
    ]))
}

impl Features {
    /// Opens it for reading from any thread.
    pub fn open(&self) -> Result<FeaturesReader> {
        let (file, path) = (self.batches.open()?, self.batches.path.clone());
        let (end, index) = (file.len::<u64>()?, 3 * self.profile.sparse_batches());
        let places: Vec<u64> = file.values(end - index..end)?;
        let block = |&[start, header, body]: &Place| Block::new(start as _, header as _, body as _);
        let blocks = places.as_chunks().0.iter().map(block).collect();
        let decoder = FileDecoder::new(schema(), MetadataVersion::V5);
        let Profile { rows, dense_columns: columns, .. } = self.profile;
        let dense = self.dense.as_ref().map(FileRef::open).transpose()?;
        let dense = dense.map(|file| DenseReader { file, rows, columns });
        Ok(FeaturesReader { file, path, blocks, decoder, dense, profile: self.profile })
    }
}

/// Open [`Features`].
pub struct FeaturesReader {
    file: Reader,
    path: PathBuf,
    blocks: Vec<Block>,
    decoder: FileDecoder,
    dense: Option<DenseReader>,
    profile: Profile,
}

/// Adds the values of a dense row that are not zero, or one zero, from the column `first` on.
fn push_dense(rows: &mut SparseRows, first: u32, values: &[f32]) {
    let before = rows.values.len();
    if values.iter().fold(true, |is_full, &value| is_full & (value != 0.0)) {
        rows.columns.extend(first..first + values.len() as u32);
        return rows.values.extend_from_slice(values);
    }
    let filled = (first..).zip(values).filter(|&(_, &value)| value != 0.0);
    filled.for_each(|(column, &value)| rows.push(column, value));
    if rows.values.len() == before {
        rows.push(first, 0.0);
    }
}

impl FeaturesReader {
    /// The [dense columns](Profile::dense_columns) as they are stored, if there are any.
    pub fn dense(&self) -> Option<&DenseReader> {
        self.dense.as_ref()
    }

    /// The rows of `nodes`. Ascending nodes decode each batch once.
    pub fn select(&self, nodes: impl IntoIterator<Item = u32>) -> Result<SparseRows> {
        let Some(dense) = &self.dense else { return self.select_sparse(nodes) };
        let nodes = Vec::from_iter(nodes);
        let first = self.profile.columns - self.profile.dense_columns;
        let mut rows = SparseRows::default();
        // A few rows at a time, since many may be missing.
        for nodes in nodes.chunks(dense::stripe_rows(self.profile.dense_columns)) {
            let words =
                (first > 0).then(|| self.select_sparse(nodes.iter().copied())).transpose()?;
            let block = dense.select(nodes.iter().copied())?;
            for index in 0..nodes.len() {
                if let Some((columns, values)) = words.as_ref().map(|words| words.row(index)) {
                    rows.columns.extend_from_slice(columns);
                    rows.values.extend_from_slice(values);
                }
                if block.is_given[index] {
                    push_dense(&mut rows, first as u32, block.row(index));
                }
                rows.end_row();
            }
        }
        Ok(rows)
    }

    fn select_sparse(&self, nodes: impl IntoIterator<Item = u32>) -> Result<SparseRows> {
        let batch_rows = self.profile.batch_rows;
        let mut rows = SparseRows::default();
        let mut nodes = nodes.into_iter().map(|node| node as usize).peekable();
        while let Some(index) = nodes.peek().map(|node| node / batch_rows) {
            let batch = self.batch(index)?;
            let lists = [0, 1].map(|column| batch.column(column).as_list::<i32>());
            let columns = lists[0].values().as_primitive::<UInt32Type>().values();
            let values = lists[1].values().as_primitive::<Float32Type>().values();
            while let Some(node) = nodes.next_if(|node| node / batch_rows == index) {
                let cells = match lists[0].value_offsets().get(node % batch_rows..) {
                    Some(&[start, end, ..]) => start as usize..end as usize,
                    _ => 0..0,
                };
                rows.push_row((&columns[cells.clone()], &values[cells]));
            }
        }
        Ok(rows)
    }

    /// The rows of a range of nodes.
    pub fn rows(&self, nodes: Range<usize>) -> Result<SparseRows> {
        self.select(nodes.start as u32..nodes.end as u32)
    }

    fn batch(&self, index: usize) -> Result<RecordBatch> {
        let Some(block) = self.blocks.get(index) else {
            return Ok(RecordBatch::new_empty(schema()));
        };
        // Arrow pads every block to whole words, and words keep the arrays aligned.
        let first = block.offset() as usize / 8;
        let words = (block.metaDataLength() as usize + block.bodyLength() as usize) / 8;
        let data = Buffer::from_vec(self.file.values::<u64>(first..first + words)?);
        let batch = self.decoder.read_record_batch(block, &data).at(&self.path)?;
        batch.ok_or_else(|| Error::failed("a batch of features is missing"))
    }
}

/// What a [`FeaturesWriter`] has been given.
#[derive(Serialize, Deserialize)]
pub struct FeaturesCheckpoint {
    profile: Profile,
    /// The rows of the next batch.
    open: SparseRows,
    frequencies: Vec<u32>,
    places: Vec<Place>,
}

impl From<Profile> for FeaturesCheckpoint {
    /// Nothing yet, for a matrix with that [empty](Profile::empty) profile.
    fn from(profile: Profile) -> Self {
        let frequencies = vec![0; profile.columns];
        Self { profile, open: SparseRows::default(), frequencies, places: Vec::new() }
    }
}

/// Writes the batches of [`Features`] from cells in order.
pub struct FeaturesWriter<'a> {
    file: &'a mut Writer,
    written: FeaturesCheckpoint,
}

impl<'a> FeaturesWriter<'a> {
    /// Goes on with a file that holds `written`.
    pub fn new(file: &'a mut Writer, written: FeaturesCheckpoint) -> Result<Self> {
        if file.position() == 0 {
            let (options, path) = (IpcWriteOptions::default(), file.path().to_owned());
            let message = IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(
                &schema(),
                &mut DictionaryTracker::new(false),
                &options,
            );
            write_message(&mut *file, message, &options).at(&path)?;
        }
        Ok(Self { file, written })
    }

    /// What a checkpoint must record.
    pub fn save(&mut self) -> Result<(&FeaturesCheckpoint, Mark)> {
        Ok((&self.written, self.file.mark()?))
    }

    /// Adds the next cell.
    #[inline]
    pub fn push(&mut self, row: u32, column: u32, value: f32) -> Result<()> {
        self.end_rows_before(row as usize)?;
        let FeaturesCheckpoint { profile, open, frequencies, .. } = &mut self.written;
        open.push(column, value);
        frequencies[column as usize] += u32::from(value != 0.0);
        profile.least = profile.least.min(value);
        profile.greatest = profile.greatest.max(value);
        profile.fractional |= value != value as i64 as f32;
        Ok(())
    }

    #[inline]
    fn end_rows_before(&mut self, row: usize) -> Result<()> {
        while self.written.profile.rows < row {
            let FeaturesCheckpoint { profile, open, .. } = &mut self.written;
            open.end_row();
            profile.rows += 1;
            profile.filled_rows += usize::from(!open.row(open.rows() - 1).0.is_empty());
            if open.rows() == profile.batch_rows {
                self.write_batch()?;
            }
        }
        Ok(())
    }

    fn write_batch(&mut self) -> Result<()> {
        let FeaturesCheckpoint { profile, open, places, .. } = &mut self.written;
        let SparseRows { ends, columns, values } = std::mem::take(open);
        profile.cells += columns.len();
        profile.largest_batch = profile.largest_batch.max(columns.len());
        let offsets =
            OffsetBuffer::new([0].into_iter().chain(ends).map(|end| end as i32).collect());
        let list = |items: ArrayRef| -> ArrayRef {
            Arc::new(ListArray::new(item(items.data_type().clone()), offsets.clone(), items, None))
        };
        let lists = vec![
            list(Arc::new(UInt32Array::from(columns))),
            list(Arc::new(Float32Array::from(values))),
        ];
        let (start, path) = (self.file.position(), self.file.path().to_owned());
        let (options, mut tracker) = (IpcWriteOptions::default(), DictionaryTracker::new(false));
        let write = |batch: RecordBatch| {
            let generator = IpcDataGenerator::default();
            let (_, message) =
                generator.encode(&batch, &mut tracker, &options, &mut <_>::default())?;
            write_message(&mut *self.file, message, &options)
        };
        let (header, body) = RecordBatch::try_new(schema(), lists).and_then(write).at(&path)?;
        places.push([start, header as u64, body as u64]);
        Ok(())
    }

    /// Ends a file of `rows` rows, and returns its profile and the frequency of each column.
    pub fn finish(mut self, rows: usize) -> Result<(Profile, Vec<u32>)> {
        self.end_rows_before(rows)?;
        if self.written.open.rows() > 0 {
            self.write_batch()?;
        }
        self.file.put(&END_OF_STREAM)?;
        self.file.put(&self.written.places)?;
        Ok((self.written.profile, self.written.frequencies))
    }
}
