//! Both Skip-gram tables in memory, and the training of one batch on all threads.
#![allow(unsafe_code)]

use std::ops::Range;
use std::slice;

use fearless_simd::Simd;
use rayon::prelude::*;

use super::batch::{Batch, Lane, SHARED_NEGATIVES};
use super::kernel::{Block, CENTRES};
use crate::math::vector::{claim_run, dot_inline, prefetch_run, vectorised};

/// The length that the summed moves of a row's copies may have, unless one alone is longer. At a
/// hub every lane makes the same correction, and their plain sum would overshoot.
const LONGEST_MOVE: f32 = 0.5;

/// How many copies ahead their rows are asked for.
const AHEAD: usize = 2;

/// What a step does.
#[derive(Clone, Copy)]
pub struct Step {
    pub window: usize,
    pub negatives: f32,
    pub rate: f32,
}

/// For each node its centre row, then its context row; then the spare rows.
#[derive(Clone, Copy)]
struct Rows {
    first: *mut f32,
    width: usize,
}

// SAFETY: threads reach only the rows that a `Batch` gives to their lane or their merge.
unsafe impl Sync for Rows {}

impl Rows {
    #[inline(always)]
    fn centre(&self, place: u32) -> *mut f32 {
        self.first.wrapping_add(2 * place as usize * self.width)
    }

    #[inline(always)]
    fn context(&self, place: u32) -> *mut f32 {
        self.centre(place).wrapping_add(self.width)
    }
}

/// Trains `batch` on a table of `nodes` pairs of rows of `width`, followed by spare rows.
pub fn train(table: &mut [f32], (nodes, width): (usize, usize), batch: &Batch, step: Step) {
    let places = table.len() / (2 * width);
    assert!(width.is_multiple_of(super::kernel::ROW_STEP));
    assert!(
        batch.places.iter().chain(&batch.copies).fold(0, |most, &place| place.max(most))
            < places as u32
    );
    let rows = &Rows { first: table.as_mut_ptr(), width };
    batch.lanes.par_iter().for_each(|lane| {
        // SAFETY: every place is in the table. No other lane has this one's places, and no lane
        // writes the rows that copies are made from.
        vectorised!(simd => unsafe {
            for copy in lane.copies.clone() {
                if copy + AHEAD < lane.copies.end {
                    prefetch_run(rows.centre(batch.copies[copy + AHEAD]), 2 * width);
                    claim_run(rows.centre((nodes + copy + AHEAD) as u32), 2 * width);
                }
                let (from, to) = (rows.centre(batch.copies[copy]), rows.centre((nodes + copy) as u32));
                to.copy_from_nonoverlapping(from, 2 * width);
            }
            train_lane(simd, rows, batch, lane, step);
        })
    });
    let merges: Vec<_> = batch.merges.chunk_by(|a, b| a.0 == b.0).collect();
    merges.par_chunks(32).for_each(|merges| {
        let mut moves = vec![0.0; 2 * width];
        // SAFETY: each node is in one group of merges, with spare rows of its own.
        vectorised!(_ => unsafe {
            for (at, copies) in merges.iter().enumerate() {
                if let Some(coming) = merges.get(at + 1) {
                    claim_run(rows.centre(coming[0].0), 2 * width);
                    for &(_, spare) in coming.iter().take(4) {
                        prefetch_run(rows.centre(spare), 2 * width);
                    }
                }
                merge(rows, copies, 0, &mut moves);
                merge(rows, copies, width, &mut moves);
            }
        })
    });
}

/// Adds to one of a node's rows the moves of its copies, in lane order.
#[inline(always)]
unsafe fn merge(rows: &Rows, copies: &[(u32, u32)], side: usize, moves: &mut [f32]) {
    let (sum, own) = moves.split_at_mut(rows.width);
    // SAFETY: the caller owns the node's rows and its copies'.
    let row = unsafe { slice::from_raw_parts_mut(rows.centre(copies[0].0).add(side), rows.width) };
    sum.fill(0.0);
    let mut limit = LONGEST_MOVE * LONGEST_MOVE;
    for &(_, spare) in copies {
        // SAFETY: as above.
        let copy = unsafe { slice::from_raw_parts(rows.centre(spare).add(side), rows.width) };
        for (((sum, own), copy), row) in sum.iter_mut().zip(own.iter_mut()).zip(copy).zip(&*row) {
            *own = copy - row;
            *sum += *own;
        }
        limit = limit.max(dot_inline(own, own));
    }
    let scale = (limit / dot_inline(sum, sum).max(limit)).sqrt();
    crate::math::vector::add_scaled(row, scale, sum);
}

/// Fills `block` with the contexts of `centres`, each distinct node once, and returns how many
/// pairs each centre has.
#[inline(always)]
fn gather_contexts(
    block: &mut Block,
    slot_of: &mut [u16],
    (rows, batch): (&Rows, &Batch),
    (centres, contexts): (Range<usize>, Range<usize>),
    (reach, rate): (usize, f32),
) -> [f32; CENTRES] {
    let (mut weights, mut len) = ([0.0; CENTRES], 0);
    let real: [f32; CENTRES] = std::array::from_fn(|c| if c < centres.len() { rate } else { 0.0 });
    for (offset, position) in contexts.enumerate() {
        let back = usize::from(batch.repeats[position]);
        let is_repeat = back <= offset.min(254);
        let slot = if is_repeat { usize::from(slot_of[offset.saturating_sub(back)]) } else { len };
        (block.targets[len], block.pairs[len]) =
            (rows.context(batch.places[position]), [0.0; CENTRES]);
        slot_of[offset] = slot as u16;
        len += usize::from(!is_repeat);
        let mut pairs = block.pairs[slot];
        for c in 0..CENTRES {
            let distance = (position as i32 - centres.start as i32 - c as i32).abs();
            let weight = if (distance != 0) & (distance <= reach as i32) { real[c] } else { 0.0 };
            pairs[c] += weight;
            weights[c] += weight;
        }
        (block.pairs[slot], block.totals[slot]) = (pairs, pairs);
    }
    block.len = len;
    weights
}

/// # Safety
/// The lane's places must be in the table, and no other thread may use them.
#[inline(always)]
unsafe fn train_lane<S: Simd>(simd: S, rows: &Rows, batch: &Batch, lane: &Lane, step: Step) {
    let (places, mut random) = (&batch.places, lane.random.clone());
    let (tokens, pool) =
        (lane.walks[0].start..lane.negatives.start, &places[lane.negatives.clone()]);
    let most = 2 * step.window + CENTRES;
    let mut block = Block::new(most + SHARED_NEGATIVES, rows.context(pool[0]));
    let mut slot_of = vec![0; most];
    let (mut next_token, mut next_negative) = (tokens.start, 0);
    for walk in &lane.walks {
        for first in walk.clone().step_by(CENTRES) {
            let (centres, reach) =
                (first..walk.end.min(first + CENTRES), 1 + random.below(step.window));
            for c in 0..CENTRES {
                block.centres[c] = rows.centre(places[(first + c).min(centres.end - 1)]);
            }
            let contexts =
                first.saturating_sub(reach).max(walk.start)..walk.end.min(centres.end + reach);
            let weights = gather_contexts(
                &mut block,
                &mut slot_of,
                (rows, batch),
                (centres, contexts),
                (reach, step.rate),
            );

            // The negatives come from a window that slides along the pool, so they stay cached.
            let window = 2 * SHARED_NEGATIVES;
            let start = (pool.len() - window + 1) * (first - tokens.start) / tokens.len();
            let (choice, weights) = (
                random.bits(),
                weights.map(|pairs| pairs * step.negatives / SHARED_NEGATIVES as f32),
            );
            for k in 0..SHARED_NEGATIVES {
                block.targets[block.len] =
                    rows.context(pool[start + 2 * k + (choice >> k & 1) as usize]);
                (block.pairs[block.len], block.totals[block.len]) = ([0.0; CENTRES], weights);
                block.len += 1;
            }

            let until = (
                tokens.end.min(first + 3 * CENTRES + step.window),
                pool.len().min(start + window + 4),
            );
            let nodes = places[next_token.min(until.0)..until.0]
                .iter()
                .map(|&place| (rows.centre(place).cast_const(), 2 * rows.width));
            let negatives = pool[next_negative..until.1]
                .iter()
                .map(|&place| (rows.context(place).cast_const(), rows.width));
            (next_token, next_negative) = until;
            // SAFETY: the caller's promise; leftover targets are earlier rows of this lane.
            unsafe { block.step(simd, rows.width, &mut nodes.chain(negatives)) };
        }
    }
}
