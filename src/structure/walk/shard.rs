//! Writes walks as Parquet, each row group as one page that is encoded here.
//!
//! The page follows Parquet's specification of the encoding DELTA_BINARY_PACKED.

use std::ops::Range;
use std::path::PathBuf;

use parquet::basic::Encoding;
use parquet::errors::Result as ParquetResult;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use super::corpus::{self, Group};
use crate::error::{AtPath, Result};
use crate::math::vector::vectorised;
use crate::parallel;
use crate::storage::file::Writer;
use crate::storage::list_page::{Chunk, ListPage, put_list_levels, put_varint};
use crate::storage::parquet as table;

/// The indices are already packed into as many bits as they need, so zstd would find little more.
const ZSTD_LEVEL: i32 = -50;

/// The differences that share a least value, and the parts that each state their width in bits.
const BLOCK: usize = 128;
const MINIBLOCKS: usize = 4;
const MINIBLOCK: usize = BLOCK / MINIBLOCKS;

fn put_signed(page: &mut Vec<u8>, value: i32) {
    put_varint(page, u64::from(((value << 1) ^ (value >> 31)) as u32));
}

/// Appends the differences between neighbouring `values`, of which there are [`BLOCK`] at most.
#[inline(always)]
fn put_block(page: &mut Vec<u8>, values: &[u32]) {
    let differences = values[1..].iter().zip(values).map(|(&b, &a)| b.wrapping_sub(a) as i32);
    let least = differences.clone().fold(i32::MAX, i32::min);
    let mut excesses = [0u32; BLOCK];
    for (excess, difference) in excesses.iter_mut().zip(differences) {
        *excess = difference.wrapping_sub(least) as u32;
    }
    let width = 32 - excesses.iter().fold(0, |all, excess| all | excess).leading_zeros() as usize;
    put_signed(page, least);
    let used = (values.len() - 1).div_ceil(MINIBLOCK);
    page.extend((0..MINIBLOCKS).map(|part| if part < used { width as u8 } else { 0 }));
    // Each store writes a whole word, of which the next keeps the finished bytes.
    let mut packed = [0; 4 * BLOCK + 8];
    let mut word = 0u64;
    for (at, &excess) in excesses.iter().enumerate() {
        let byte = at * width / 8 % (4 * BLOCK);
        let bit = at * width % 8;
        word |= u64::from(excess) << bit;
        packed[byte..byte + 8].copy_from_slice(&word.to_le_bytes());
        word >>= (bit + width) & !7;
    }
    page.extend_from_slice(&packed[..used * MINIBLOCK * width / 8]);
}

/// The levels and the values of a group's page.
fn encode(group: &Group) -> Vec<u8> {
    let mut page = Vec::with_capacity(3 * group.tokens.len());
    let tokens = &group.tokens;
    put_list_levels(&mut page, group.walks().map(<[u32]>::len));
    for count in [BLOCK, MINIBLOCKS, tokens.len()] {
        put_varint(&mut page, count as u64);
    }
    put_signed(&mut page, tokens[0] as i32);
    vectorised!(_ => for first in (0..tokens.len() - 1).step_by(BLOCK) {
        put_block(&mut page, &tokens[first..tokens.len().min(first + BLOCK + 1)]);
    });
    page
}

fn chunk(group: &Group, column: ColumnDescPtr) -> ParquetResult<Chunk> {
    let plain = encode(group);
    let page = ListPage {
        compressed: zstd::bulk::compress(&plain, ZSTD_LEVEL)?,
        plain_bytes: plain.len(),
        encoding: Encoding::DELTA_BINARY_PACKED,
        lists: group.walks().count(),
        values: group.tokens.len(),
    };
    Chunk::of(vec![page], column)
}

/// A shard being written.
pub struct ShardWriter<'a> {
    writer: SerializedFileWriter<&'a mut Writer>,
    path: PathBuf,
}

impl<'a> ShardWriter<'a> {
    pub fn new(file: &'a mut Writer) -> Result<Self> {
        let path = file.path().to_owned();
        let (writer, _) = table::begin(file, corpus::schema().into())?;
        Ok(Self { writer, path })
    }

    /// Cuts `range` into pieces of `step`, and appends the group that `make` gives for each. They
    /// are made and compressed on all threads. No group and no walk may be empty.
    pub fn append(
        &mut self,
        range: Range<usize>,
        step: usize,
        make: impl Fn(Range<usize>) -> Result<Group> + Sync,
    ) -> Result<()> {
        let column = self.writer.schema_descr().column(0);
        let path = &self.path;
        let compress = |piece| chunk(&make(piece)?, column.clone()).at(path);
        parallel::map_in_order(range, step, compress, |chunk| {
            let mut group = self.writer.next_row_group().at(path)?;
            chunk.append_to(&mut group).and_then(|()| group.close()).map(drop).at(path)
        })
    }

    pub fn finish(self) -> Result<()> {
        self.writer.close().map(drop).at(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::testing::TestDriver;
    use crate::structure::walk::corpus::{Corpus, Shard};

    proptest! {
            #![proptest_config(crate::seeded_cases(150))]
            #[test]
            fn the_library_reads_back_indices_of_any_width(
                walks in prop::collection::vec(prop::collection::vec(any::<u32>(), 1..150), 1..6),
                spare_bits in 0..=32,
            ) {
                let narrowed = |walk: &Vec<u32>| walk.iter().map(|node| node.unbounded_shr(spare_bits as u32)).collect();
                let walks: Vec<Vec<u32>> = walks.iter().map(narrowed).collect();
                let group = Group::of(walks.iter().map(Vec::as_slice));
    let mut driver = TestDriver::new(0);
                let file = driver.file(|file| {
                    let mut shard = ShardWriter::new(file)?;
                    shard.append(0..2, 1, |_| Ok(group.clone()))?;
                    shard.finish()
                });
                let shards = vec![Shard { name: String::new(), file, groups: 2 }];
                let corpus = Corpus { shards, ..Corpus::default() };
                prop_assert_eq!(corpus.open().unwrap().group(1).unwrap(), group);
            }
        }
}
