//! Walks as Parquet shards: their schema, and reading them back a row group at a time.

use std::fs::File;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use serde::{Deserialize, Serialize};

use crate::error::{AtPath, Result};
use crate::storage::file::FileRef;

/// The most nodes in a row group, and so in one walk. Encoding this many fits a thread's scratch.
pub const GROUP_TOKENS: usize = 1 << 16;

/// The schema of a shard.
pub fn schema() -> Schema {
    Schema::new(vec![Field::new_list(
        "walk",
        Field::new_list_field(DataType::UInt32, false),
        false,
    )])
}

/// The walks of one row group, end to end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// The nodes.
    pub tokens: Vec<u32>,
    /// Where each walk begins, and where the last ends.
    pub offsets: Vec<i32>,
}

impl Group {
    /// A group of these walks.
    pub fn of<'a>(walks: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut group = Self { tokens: Vec::with_capacity(GROUP_TOKENS), offsets: vec![0] };
        for walk in walks {
            group.tokens.extend_from_slice(walk);
            group.offsets.push(group.tokens.len() as i32);
        }
        group
    }

    /// Its walks.
    pub fn walks(&self) -> impl Iterator<Item = &[u32]> + Clone {
        self.offsets.windows(2).map(|ends| &self.tokens[ends[0] as usize..ends[1] as usize])
    }

    /// Its walks that hold a pair.
    pub fn pairing_walks(&self) -> impl Iterator<Item = &[u32]> + Clone {
        self.walks().filter(|walk| walk.len() > 1)
    }
}

/// One Parquet file of walks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    /// Its name in the public folder.
    pub name: String,
    /// The file.
    pub file: FileRef,
    /// Its row groups.
    pub groups: usize,
}

/// All the walks that one Skip-gram trains on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Corpus {
    /// The files.
    pub shards: Vec<Shard>,
    /// One more than the greatest node that may appear.
    pub nodes: usize,
    /// The number of walks.
    pub walks: usize,
    /// The most nodes in one walk.
    pub length: usize,
}

impl Corpus {
    /// Its walks and `other`'s.
    pub fn and(mut self, other: Self) -> Self {
        self.shards.extend(other.shards);
        let nodes = self.nodes.max(other.nodes);
        let length = self.length.max(other.length);
        Self { shards: self.shards, nodes, walks: self.walks + other.walks, length }
    }

    /// Its nodes end to end, if no walk meets a dead end.
    pub fn tokens(&self) -> usize {
        self.walks * self.length
    }

    /// Its row groups.
    pub fn groups(&self) -> usize {
        self.shards.iter().map(|shard| shard.groups).sum()
    }

    /// The memory of an open [`CorpusReader`].
    pub fn index_bytes(&self) -> usize {
        800 * self.groups()
    }

    /// Reads the footers.
    pub fn open(&self) -> Result<CorpusReader<'_>> {
        let mut footers = Vec::new();
        let mut groups = 0;
        for shard in &self.shards {
            let path = &shard.file.path;
            let footer = ArrowReaderMetadata::load(&File::open(path).at(path)?, <_>::default());
            groups += shard.groups;
            footers.push((groups, shard, footer.at(path)?));
        }
        Ok(CorpusReader(footers))
    }
}

/// An open [`Corpus`]: for each shard, the groups up to its end, and its footer.
pub struct CorpusReader<'a>(Vec<(usize, &'a Shard, ArrowReaderMetadata)>);

impl CorpusReader<'_> {
    /// The row group at `index`.
    pub fn group(&self, index: usize) -> Result<Group> {
        let (end, shard, footer) = &self.0[self.0.partition_point(|(end, ..)| *end <= index)];
        let path = &shard.file.path;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            File::open(path).at(path)?,
            footer.clone(),
        )
        .with_row_groups(vec![index + shard.groups - end])
        .with_batch_size(GROUP_TOKENS);
        let Some(batch) = reader.build().at(path)?.next() else { return Ok(Group::default()) };
        let batch = batch.at(path)?;
        let walks = batch.column(0).as_list::<i32>();
        let tokens = walks.values().as_primitive::<UInt32Type>().values().to_vec();
        Ok(Group { tokens, offsets: walks.value_offsets().to_vec() })
    }
}
