//! Both Skip-gram tables in memory, and the training of one batch on all threads.
#![allow(unsafe_code)]

use std::hint::select_unpredictable as select;
use std::slice;

use fearless_simd::Simd;
use rayon::prelude::*;

use super::batch::{Batch, Lane};
use super::kernel::block::{Block, CENTRES, NEGATIVES, Rates};
use super::kernel::{ONE, ROW_STEP, USUAL_WIDTH};
use super::window::Window;
use crate::math::vector::{claim_run, prefetch_run, vectorised};

/// The length that the summed moves of a row's copies may have, unless one alone is longer. At a
/// hub every lane makes the same correction, and their plain sum would overshoot.
const LONGEST_MOVE: f32 = 0.5;

/// How many copies ahead their rows are asked for.
const AHEAD: usize = 4;

/// What a step does.
#[derive(Clone, Copy)]
pub struct StepSettings<'a> {
    pub window: &'a Window,
    pub negatives: f32,
    pub rate: f32,
}

/// For each node its centre row, then its context row; then the spare rows.
#[derive(Clone, Copy)]
struct TableRows {
    first: *mut i16,
    width: usize,
}

// SAFETY: threads reach only the rows that a `Batch` gives to their lane or their merge.
unsafe impl Sync for TableRows {}

impl TableRows {
    #[inline(always)]
    fn centre(&self, place: u32) -> *mut i16 {
        self.first.wrapping_add(2 * place as usize * self.width)
    }

    #[inline(always)]
    fn context(&self, place: u32) -> *mut i16 {
        self.centre(place).wrapping_add(self.width)
    }
}

/// Trains `batch` on a table with a pair of rows of `width` for each node, followed by spare rows.
pub fn train(table: &mut [i16], width: usize, batch: &Batch, step: StepSettings) {
    let nodes = batch.nodes;
    assert!(width.is_multiple_of(ROW_STEP));
    assert!(2 * width * (nodes + batch.copies.len()) <= table.len());
    let rows = &TableRows { first: table.as_mut_ptr(), width };
    batch.lanes.par_iter().with_max_len(1).for_each(|lane| {
        // SAFETY: every place is in the table. No other lane has this one's places, and no lane
        // writes the rows that copies are made from.
        vectorised!(simd => unsafe {
            match width {
                USUAL_WIDTH => train_lane(simd, TableRows { width: USUAL_WIDTH, ..*rows }, batch, lane, step),
                _ => train_lane(simd, *rows, batch, lane, step),
            }
        })
    });
    batch.merges.par_chunks(32).for_each(|merges| {
        let mut sums = vec![0; width];
        // SAFETY: each node is in one merge, with spare rows of its own.
        vectorised!(_ => unsafe {
            for (at, &last) in merges.iter().enumerate() {
                if let Some(&coming) = merges.get(at + AHEAD / 2) {
                    claim_run(rows.centre(batch.copies[coming as usize].node), 2 * width);
                    for copy in batch.copies_to(coming).take(3) {
                        prefetch_run(rows.centre((nodes + copy) as u32), 2 * width);
                    }
                }
                for side in [0, width] {
                    let row = |place: usize| rows.centre(place as u32).add(side);
                    let copies = batch.copies_to(last).map(|copy| slice::from_raw_parts(row(nodes + copy), width));
                    let node = batch.copies[last as usize].node as usize;
                    merge(slice::from_raw_parts_mut(row(node), width), copies, &mut sums);
                }
            }
        })
    });
}

/// Adds to a row the moves of its copies.
#[inline(always)]
fn merge<'a>(row: &mut [i16], copies: impl Iterator<Item = &'a [i16]>, sums: &mut [i16]) {
    sums.fill(0);
    let mut limit = (LONGEST_MOVE * ONE).powi(2);
    for copy in copies {
        let mut square = 0i32;
        for ((sum, &after), &before) in sums.iter_mut().zip(copy).zip(&*row) {
            let moved = after.saturating_sub(before);
            *sum = sum.saturating_add(moved);
            square = square.wrapping_add(i32::from(moved) * i32::from(moved));
        }
        limit = limit.max(square as u32 as f32);
    }
    let square: u64 = sums.iter().map(|&sum| (i32::from(sum) * i32::from(sum)) as u64).sum();
    if square as f32 > limit {
        let scale = (limit / square as f32).sqrt();
        sums.iter_mut().for_each(|sum| *sum = (f32::from(*sum) * scale) as i16);
    }
    row.iter_mut().zip(sums).for_each(|(value, sum)| *value = value.saturating_add(*sum));
}

/// Puts the `contexts` behind the negatives of `block`, each distinct node once, and returns how many
/// pairs each centre has. `pairs` says which centres each context is paired with.
#[inline(always)]
fn gather_contexts(
    block: &mut Block,
    rows: TableRows,
    (places, repeats): (&[u32], &[u8]),
    pairs: impl Iterator<Item = u64>,
    slot_of: &mut [u8; 256],
) -> u64 {
    let mut totals = 0;
    let mut len = NEGATIVES as u8;
    for (((&place, &back), pairs), offset) in places.iter().zip(repeats).zip(pairs).zip(0u8..) {
        let (earlier, is_new) = offset.overflowing_sub(back);
        let slot = select(is_new, len, slot_of[usize::from(earlier)]);
        (block.targets[usize::from(len)], block.counts[usize::from(len)]) =
            (rows.context(place), 0);
        slot_of[usize::from(offset)] = slot;
        len += u8::from(is_new);
        block.counts[usize::from(slot)] += pairs;
        totals += pairs;
    }
    block.len = len.into();
    totals
}

/// # Safety
/// The lane's places must be in the table, and no other thread may use them. The rows' width
/// must be a multiple of [`ROW_STEP`].
#[inline(always)]
unsafe fn train_lane<S: Simd>(
    simd: S,
    rows: TableRows,
    batch: &Batch,
    lane: &Lane,
    step: StepSettings,
) {
    for copy in lane.copies.clone() {
        let ends = |copy: usize| {
            [batch.copies[copy].node, (batch.nodes + copy) as u32].map(|place| rows.centre(place))
        };
        if copy + AHEAD < lane.copies.end {
            let [from, to] = ends(copy + AHEAD);
            prefetch_run(from, 2 * rows.width);
            claim_run(to, 2 * rows.width);
        }
        let [from, to] = ends(copy);
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(from, 2 * rows.width) };
    }
    let places = &batch.places;
    let mut random = lane.random.clone();
    let tokens = lane.walks[0].start..lane.negatives.start;
    let pool = &places[lane.negatives.clone()];
    let mut block = Block::new(rows.context(pool[0]));
    let mut slot_of = [0; 256];
    let rates = Rates { pair: step.rate, negative: step.rate * step.negatives / NEGATIVES as f32 };
    let mut next_token = tokens.start;
    let mut next_negative = 0;
    for walk in &lane.walks {
        for first in walk.clone().step_by(CENTRES) {
            let centres = first..walk.end.min(first + CENTRES);
            let reach = 1 + random.below(step.window.size());
            for c in 0..CENTRES {
                block.centres[c] = rows.centre(places[(first + c).min(centres.end - 1)]);
            }
            let contexts =
                first.saturating_sub(reach).max(walk.start)..walk.end.min(centres.end + reach);
            let pairs = step.window.pairs(reach, first - contexts.start, centres.len());
            let contexts = (&places[contexts.clone()], &batch.repeats[contexts]);
            let pairs = gather_contexts(&mut block, rows, contexts, pairs, &mut slot_of);

            // The negatives come from a window that slides along the pool, so they stay cached.
            let window = 2 * NEGATIVES;
            let start = (pool.len() - window + 1) * (first - tokens.start) / tokens.len();
            let choice = random.bits();
            let offered = &pool[start..start + window];
            for k in 0..NEGATIVES {
                block.targets[k] = rows.context(offered[2 * k + (choice >> k & 1) as usize]);
                block.counts[k] = pairs;
            }

            while next_negative < pool.len().min(start + window + 4) {
                claim_run(rows.context(pool[next_negative]), rows.width);
                next_negative += 1;
            }
            let until = tokens.end.min(first + 3 * CENTRES + step.window.size());
            while next_token + CENTRES < until {
                claim_run(rows.centre(places[next_token]), 2 * rows.width);
                next_token += 1;
            }
            let mut claim_next = || {
                claim_run(rows.centre(places[next_token.min(until - 1)]), 2 * rows.width);
                next_token = until.min(next_token + 1);
            };
            // SAFETY: the caller's promise; leftover targets are earlier rows of this lane.
            unsafe { block.step(simd, rows.width, rates, (choice >> 48) as u16, &mut claim_next) };
        }
    }
}
