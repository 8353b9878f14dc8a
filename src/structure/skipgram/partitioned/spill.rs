//! Sorts the window pairs of some walks into buckets on disk, and reads a bucket back.
//!
//! A spill is a series of runs, each as large as memory allows, with its buckets in order of cell
//! and then band. Training a cell therefore reads each run from front to back.

use std::ops::Range;

use rayon::prelude::*;

use super::grid::Grid;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::math::pages::Pages;
use crate::math::random::Random;
use crate::parallel::part;
use crate::storage::file::{Reader, Writer};
use crate::structure::skipgram::Skipgram;
use crate::structure::walk::corpus::{CorpusReader, GROUP_TOKENS, Group};

/// The names of a spill's pairs and of its index, which holds each run's bucket offsets.
pub fn names(cycle: usize, spill: usize) -> [String; 2] {
    ["pairs", "index"].map(|kind| format!("{kind}-{cycle}-{spill}"))
}

/// The memory that one row group takes in a run.
pub fn group_bytes(stage: &Skipgram) -> usize {
    (4.0 * GROUP_TOKENS as f64 * (1.5 + 1.02 * stage.pairs_per_token())) as usize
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
        places.extend(
            walk.iter()
                .map(|&node| grid.place(node))
                .map(|(cell, row)| (cell as usize * bands, row)),
        );
        // As in memory, four centres share a window, which also spares mispredicted branches.
        for (block, centres) in walk.chunks(4).enumerate() {
            let reach = 1 + random.below(stage.window_size);
            for (&centre, at) in centres.iter().zip(4 * block..) {
                let band = (centre >> grid.band_bits) as usize;
                let high = (centre & (grid.band_rows() as u32 - 1)) << row_bits;
                for side in [at.saturating_sub(reach)..at, at + 1..walk.len().min(at + 1 + reach)] {
                    for &(first_bucket, row) in &places[side] {
                        pair(first_bucket + band, high | row);
                    }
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
    for run in runs {
        let share = |way| {
            let share = part(run.len(), grid.ways, way);
            sort(stage, grid, &corpus, run.start + share.start..run.start + share.end, ctx)
        };
        let shares = (0..grid.ways).into_par_iter().map(share).collect::<Result<Vec<_>>>()?;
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

    /// Visits a bucket's pairs, a full `buffer` at a time and then the rest.
    pub fn read(
        &self,
        cell: usize,
        band: usize,
        buffer: &mut [u32],
        mut visit: impl FnMut(&[u32]) -> Result<()>,
    ) -> Result<()> {
        let mut filled = 0;
        for (pairs, index, runs) in &self.spills {
            for run in 0..*runs {
                let mut span = [0u64; 2];
                index.read(
                    run * (self.grid.buckets() + 1) + cell * self.grid.bands() + band,
                    &mut span,
                )?;
                let [mut next, end] = span.map(|offset| offset as usize);
                while next < end {
                    let count = (end - next).min(buffer.len() - filled);
                    pairs.read(next, &mut buffer[filled..filled + count])?;
                    (next, filled) = (next + count, filled + count);
                    if filled == buffer.len() {
                        visit(&buffer[..std::mem::take(&mut filled)])?;
                    }
                }
            }
        }
        visit(&buffer[..filled])
    }
}
