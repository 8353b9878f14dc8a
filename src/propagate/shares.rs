//! Rows that hold a node's largest class shares, so that a hop costs the same for any number of
//! classes.
//!
//! An entry is an `f32`: the share, rounded to 16 bits, with the class in the other 16. A row is
//! filled from the front, and ends at its first zero.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, u32x8};
use serde::{Deserialize, Serialize};

use crate::math::select::{LANES, fill_largest};
use crate::math::vector::vectorised;

/// Added with every share, so that a sum in use is never zero.
const FLOOR: f32 = 1e-30;
/// Up to so many classes, looking at all of them is quicker than listing those in use.
const MOST_SCANNED: usize = 512;
/// The entries of half a cache line.
const USUAL_WIDTH: usize = 8;
/// The most rows that are added together.
pub const RUN: usize = 32;

/// How such rows are laid out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The number of classes, 65,536 at most.
    pub classes: usize,
    /// The entries in a row.
    pub width: usize,
    /// A share under this part of its row's largest is dropped.
    pub least: f32,
}

impl Layout {
    /// Rows for so many classes.
    pub fn new(classes: usize, multi_label: bool) -> Self {
        Self { classes, width: classes.min(if multi_label { 24 } else { USUAL_WIDTH }), least: 0.0 }
    }

    /// Rows that lose some classes anyway also lose their faint ones, which makes a hop quicker.
    pub fn pruned(self) -> Self {
        Self { least: if self.classes > self.width { 1.0 / 128.0 } else { 0.0 }, ..self }
    }
}

/// The entry of a positive `share`.
#[inline(always)]
pub fn entry(class: u32, share: f32) -> f32 {
    f32::from_bits((share.max(FLOOR).to_bits() + 0x8000) & 0xFFFF_0000 | class)
}

/// The classes and shares in `row`.
#[inline]
pub fn entries(row: &[f32]) -> impl Iterator<Item = (usize, f32)> + Clone {
    let words = row.iter().map(|entry| entry.to_bits()).take_while(|&word| word != 0);
    words.map(|word| (word as usize & 0xFFFF, f32::from_bits(word & 0xFFFF_0000)))
}

/// Multiplies every share in `row` by a positive `factor`.
pub fn scale(row: &mut [f32], factor: f32) {
    for held in row {
        let word = held.to_bits();
        let scaled = entry(word & 0xFFFF, factor * f32::from_bits(word & 0xFFFF_0000));
        *held = if word == 0 { 0.0 } else { scaled };
    }
}

/// A weighted sum of rows.
pub struct Sum {
    shares: Vec<f32>,
    /// The classes in use, and room for one more.
    words: Vec<[u32; LANES]>,
    /// The length of that list; none if all classes are scanned.
    listed: Option<usize>,
    /// The classes and weighted shares of some rows.
    run: Box<([u32; RUN * USUAL_WIDTH], [f32; RUN * USUAL_WIDTH])>,
    is_empty: bool,
    least: f32,
}

impl Sum {
    /// An empty sum.
    pub fn new(layout: Layout) -> Self {
        let listed = (layout.classes > MOST_SCANNED).then_some(0);
        let groups = (layout.classes + usize::from(listed.is_some())).div_ceil(LANES);
        Self {
            shares: vec![0.0; groups * LANES],
            words: vec![[0; LANES]; groups],
            listed,
            run: Box::new(([0; _], [0.0; _])),
            is_empty: true,
            least: layout.least,
        }
    }

    /// Adds to one class.
    #[inline]
    pub fn add(&mut self, class: usize, share: f32) {
        if let Some(len) = &mut self.listed {
            self.words.as_flattened_mut()[*len] = class as u32;
            *len += usize::from(self.shares[class] == 0.0);
        }
        self.shares[class] += share + FLOOR;
        self.is_empty = false;
    }

    /// Adds a row.
    #[inline]
    pub fn add_row(&mut self, row: &[f32], weight: f32) {
        entries(row).for_each(|(class, share)| self.add(class, weight * share));
    }

    /// Adds up to [`RUN`] `rows` of a table of that `width`.
    pub fn add_rows(&mut self, table: &[f32], width: usize, rows: &[u32], weights: &[f32]) {
        let row = |row: u32| &table[row as usize * width..][..width];
        if width != USUAL_WIDTH || self.listed.is_some() {
            let rows = rows.iter().zip(weights);
            return rows.for_each(|(&at, &weight)| self.add_row(row(at), weight));
        }
        // Nothing predicts where a row ends, so their entries are first laid end to end.
        let (classes, terms) = &mut *self.run;
        let len = vectorised!(simd => {
            let table = table.as_chunks::<USUAL_WIDTH>().0;
            // As locals, these stay in registers across the stores below.
            let classes = &mut *classes;
            let terms = &mut *terms;
            let mut len = 0;
            for (&at, &weight) in rows.iter().zip(weights) {
                let words: u32x8<_> = f32x8::from_slice(simd, &table[at as usize]).bitcast();
                let shares: f32x8<_> = (words & 0xFFFF_0000).bitcast();
                (words & 0xFFFF).store_slice(&mut classes[len..][..USUAL_WIDTH]);
                (shares * weight + FLOOR).store_slice(&mut terms[len..][..USUAL_WIDTH]);
                len += shares.simd_gt(0.0).to_bitmask().count_ones() as usize;
            }
            len
        });
        let shares = &mut self.shares[..];
        classes[..len].iter().zip(terms).for_each(|(&class, term)| shares[class as usize] += *term);
        self.is_empty &= len == 0;
    }

    /// Moves the largest shares into `row`, and is empty again.
    pub fn take(&mut self, row: &mut [f32]) {
        if std::mem::replace(&mut self.is_empty, true) {
            return row.fill(0.0);
        }
        let len = match self.listed.as_mut().map(std::mem::take) {
            Some(len) => self.take_listed(len),
            None => self.take_scanned(),
        };
        let words = self.words.as_flattened_mut();
        let row: &mut [u32] = bytemuck::cast_slice_mut(row);
        if len <= row.len() {
            (0..).zip(row).for_each(|(at, held)| *held = if at < len { words[at] } else { 0 });
        } else {
            words[len..len.next_multiple_of(LANES)].fill(0);
            // Positive floats sort as their bits do.
            fill_largest(&self.words[..len.div_ceil(LANES)], row);
        }
    }

    /// Turns a list of `len` classes into the entries that are kept, and counts those.
    fn take_listed(&mut self, len: usize) -> usize {
        let words = &mut self.words.as_flattened_mut()[..len];
        let largest = words.iter().map(|&class| self.shares[class as usize]).fold(0.0, f32::max);
        let mut kept = 0;
        for at in 0..len {
            let share = std::mem::take(&mut self.shares[words[at] as usize]);
            words[kept] = entry(words[at], share).to_bits();
            kept += usize::from(share > self.least * largest);
        }
        kept
    }

    /// Lists the entries that are kept, and counts them.
    fn take_scanned(&mut self) -> usize {
        let words = self.words.as_flattened_mut();
        let groups = self.shares.as_chunks_mut::<LANES>().0;
        vectorised!(simd => {
            let mut largest = f32x16::splat(simd, 0.0);
            for shares in groups.iter() {
                largest = largest.max(f32x16::from_slice(simd, shares));
            }
            let least = self.least * largest.reduce_max();
            let mut kept = 0;
            for (first, groups) in (0..).step_by(64).zip(groups.chunks_mut(64 / LANES)) {
                let mut lanes = 0u64;
                for (group, shares) in groups.iter().enumerate() {
                    let is_kept = f32x16::from_slice(simd, shares).simd_gt(least);
                    lanes |= is_kept.to_bitmask() << (group * LANES);
                }
                let shares = groups.as_flattened_mut();
                while lanes != 0 {
                    let lane = lanes.trailing_zeros();
                    words[kept] = entry(first + lane, shares[lane as usize]).to_bits();
                    kept += 1;
                    lanes &= lanes - 1;
                }
                shares.fill(0.0);
            }
            kept
        })
    }
}
