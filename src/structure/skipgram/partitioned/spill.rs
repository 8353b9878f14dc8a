//! Sorts the window pairs of some walks into buckets on disk, and reads a bucket back.
//!
//! A spill is a series of runs, each as large as memory allows, with its buckets in order of cell
//! and then as training visits them. Training a cell therefore reads each run from front to back.
//!
//! Two nodes in a window are one pair here, and not two: in each walk, either the earlier or the
//! later is always the centre. The rate makes up for it.

use std::ops::Range;

use rayon::prelude::*;

use super::bucket::PIECE;
use super::grid::Grid;
use crate::engine::stage::TaskContext;
use crate::error::{Error, Result};
use crate::math::pages::Pages;
use crate::math::random::Random;
use crate::parallel::part;
use crate::storage::file::{Cursor, Reader, Writer};
use crate::structure::skipgram::Skipgram;
use crate::structure::walk::corpus::{CorpusReader, GROUP_TOKENS, Group};

/// The names of a spill's pairs and of its index, which holds each run's bucket offsets.
pub fn names(cycle: usize, spill: usize) -> [String; 2] {
    ["pairs", "index"].map(|kind| format!("{kind}-{cycle}-{spill}"))
}

/// The share of the pairs that is trained.
pub const PAIR_SHARE: f64 = 0.5;

/// The size of the pairs of one row group. Their number is random, but varies far less than this.
pub fn pair_bytes(stage: &Skipgram) -> usize {
    (4.0 * GROUP_TOKENS as f64 * 1.03 * PAIR_SHARE * stage.pairs_per_token()) as usize
}

/// The memory that one row group takes in a run.
pub fn group_bytes(stage: &Skipgram) -> usize {
    6 * GROUP_TOKENS + pair_bytes(stage)
}

/// One thread's share of a run.
struct Sorted {
    /// Where each bucket ends.
    ends: Vec<u32>,
    pairs: Pages<u32>,
}

/// Calls `pair` with the bucket and the word of every pair.
#[inline(always)]
fn each_pair(
    stage: &Skipgram,
    grid: &Grid,
    (visit, group): &(usize, Group),
    mut pair: impl FnMut(usize, u32),
) {
    let mut random = Random::new(&[stage.seed, *visit as u64]);
    let bands = grid.bands();
    let row_bits = grid.row_bits();
    let mut places = Vec::new();
    for walk in group.pairing_walks() {
        places.clear();
        places.extend(walk.iter().map(|&node| (node, grid.place(node))));
        if random.below(2) == 0 {
            places.reverse();
        }
        // As in memory, four centres share a window, which also spares mispredicted branches.
        for (block, centres) in places.chunks(4).enumerate() {
            let reach = 1 + random.below(stage.window_size);
            for (&(centre, _), at) in centres.iter().zip(4 * block..) {
                let band = (centre >> grid.band_bits) as usize;
                let high = (centre & (grid.band_rows() as u32 - 1)) << row_bits;
                for &(_, (cell, row)) in &places[at + 1..walk.len().min(at + 1 + reach)] {
                    pair(cell as usize * bands + grid.turn_of(cell as usize, band), high | row);
                }
            }
        }
    }
}

fn sort(
    stage: &Skipgram,
    grid: &Grid,
    corpus: &CorpusReader,
    visits: Range<usize>,
    ctx: &TaskContext,
) -> Result<Sorted> {
    let mut groups = Vec::new();
    let mut ends = vec![0u32; grid.buckets()];
    for visit in visits {
        ctx.progress.check()?;
        let group = (visit, corpus.group(stage.group_at(visit))?);
        each_pair(stage, grid, &group, |bucket, _| ends[bucket] += 1);
        groups.push(group);
    }
    // Each count becomes its bucket's start, and then moves to its end as the bucket fills.
    let total = ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut pairs = Pages::zeroed(total as usize)?;
    let slots = &mut *pairs;
    for group in groups {
        ctx.progress.advance(Skipgram::GROUP_WORK as u64 / 4)?;
        each_pair(stage, grid, &group, |bucket, word| {
            slots[ends[bucket] as usize] = word;
            ends[bucket] += 1;
        });
    }
    Ok(Sorted { ends, pairs })
}

/// Writes one run for each range of visits.
pub fn write(
    stage: &Skipgram,
    grid: &Grid,
    runs: &[Range<usize>],
    [pairs, index]: [&mut Writer; 2],
    ctx: &TaskContext,
) -> Result<()> {
    let corpus = stage.corpus.open()?;
    // The shares are joined in order, so their number changes nothing.
    let count = grid.ways.min(rayon::current_num_threads());
    for run in runs {
        let share = |index| {
            let share = part(run.len(), count, index);
            sort(stage, grid, &corpus, run.start + share.start..run.start + share.end, ctx)
        };
        let shares = (0..count).into_par_iter().map(share).collect::<Result<Vec<_>>>()?;
        for bucket in 0..grid.buckets() {
            index.put(&[pairs.position() / 4])?;
            for Sorted { ends, pairs: words } in &shares {
                let start = bucket.checked_sub(1).map_or(0, |before| ends[before]);
                pairs.put(&words[start as usize..ends[bucket] as usize])?;
            }
            ctx.progress.check()?;
        }
        index.put(&[pairs.position() / 4])?;
    }
    Ok(())
}

/// The spills of one cycle.
pub struct Buckets {
    /// The pairs, the index and the number of runs.
    spills: Vec<(Reader, Reader, usize)>,
    grid: Grid,
}

impl Buckets {
    pub fn open(grid: Grid, cycle: usize, spills: usize, ctx: &TaskContext) -> Result<Self> {
        let open = |spill| {
            let [pairs, index] = names(cycle, spill).map(|name| ctx.file(&name).open());
            let pairs = pairs?;
            let index = index?;
            let runs = index.len::<u64>()? / (grid.buckets() + 1);
            Ok((pairs, index, runs))
        };
        Ok(Self { spills: (0..spills).map(open).collect::<Result<_>>()?, grid })
    }

    /// Opens the buckets of `cell`, from the tile that begins with `band`.
    pub fn of_cell(&self, cell: usize, band: usize) -> Result<CellBuckets<'_>> {
        let grid = &self.grid;
        let all_runs: usize = self.spills.iter().map(|(.., runs)| runs).sum();
        let bytes = CellBuckets::BUFFERS / all_runs;
        let mut readers = Vec::new();
        for (pairs, index, runs) in &self.spills {
            for run in 0..*runs {
                let first = run * (grid.buckets() + 1) + cell * grid.bands();
                let last = first + grid.bands();
                let start = index.item::<u64>(first + band)? as usize;
                let end = index.item::<u64>(last)? as usize;
                readers.push(RunReader {
                    position: start,
                    ends: index.cursor(first + band + 1..last + 1, bytes / 16),
                    pairs: pairs.cursor(start..end, bytes / 2),
                    step: (bytes / 16).max(1),
                });
            }
        }
        Ok(CellBuckets { runs: readers, buffer: Vec::with_capacity(PIECE) })
    }
}

/// One cell's part of a run.
struct RunReader<'a> {
    position: usize,
    /// Where each further bucket ends.
    ends: Cursor<'a, u64>,
    pairs: Cursor<'a, u32>,
    /// The most pairs to take at once, which bounds what the cursor holds.
    step: usize,
}

/// The buckets of one cell, in the order of training.
pub struct CellBuckets<'a> {
    runs: Vec<RunReader<'a>>,
    buffer: Vec<u32>,
}

impl CellBuckets<'_> {
    /// The memory that the readers of all runs share.
    const BUFFERS: usize = 256 << 10;
    /// All that it holds.
    pub const MEMORY: usize = Self::BUFFERS + 4 * PIECE;

    /// Visits the pairs of the next bucket, a piece at a time.
    pub fn next(&mut self, mut visit: impl FnMut(&[u32]) -> Result<()>) -> Result<()> {
        let cut_short = || Error::failed("a file of pairs is cut short");
        self.buffer.clear();
        for run in &mut self.runs {
            let end = run.ends.next()?.ok_or_else(cut_short)? as usize;
            while run.position < end {
                let count = (end - run.position).min(run.step).min(PIECE - self.buffer.len());
                self.buffer.extend_from_slice(run.pairs.take(count)?.ok_or_else(cut_short)?);
                run.position += count;
                if self.buffer.len() == PIECE {
                    visit(&self.buffer)?;
                    self.buffer.clear();
                }
            }
        }
        visit(&self.buffer)
    }
}
