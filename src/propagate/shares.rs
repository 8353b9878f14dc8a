//! Rows that hold a node's largest class shares, so that a hop costs the same for any number of
//! classes.
//!
//! An entry is an `f32`: the share, rounded to 16 bits, with the class in the other 16. A row is
//! filled from the front, and ends at its first zero.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::math::select::{LANES, fill_largest};
use crate::math::vector::vectorised;

/// Added with every share, so that a sum in use is never zero.
const FLOOR: f32 = 1e-30;
/// Up to so many classes, looking at all of them is quicker than listing those in use.
const MOST_SCANNED: usize = 512;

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
    /// Rows for so many classes. Eight entries are half a cache line.
    pub fn new(classes: usize, multi_label: bool) -> Self {
        Self { classes, width: classes.min(if multi_label { 24 } else { 8 }), least: 0.0 }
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
    for held in row.iter_mut().take_while(|held| held.to_bits() != 0) {
        let word = held.to_bits();
        *held = entry(word & 0xFFFF, factor * f32::from_bits(word & 0xFFFF_0000));
    }
}

/// A weighted sum of rows.
pub struct Sum {
    shares: Vec<f32>,
    /// The classes in use, and room for one more.
    words: Vec<[u32; LANES]>,
    /// The length of that list; none if all classes are scanned.
    listed: Option<usize>,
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
        if self.listed.is_some() {
            return entries(row).for_each(|(class, share)| self.add(class, weight * share));
        }
        self.is_empty &= row[0].to_bits() == 0;
        let shares = &mut self.shares[..];
        for (class, share) in entries(row) {
            shares[class] += weight * share + FLOOR;
        }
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
            for (group, shares) in groups.iter_mut().enumerate() {
                let mut lanes = f32x16::from_slice(simd, shares).simd_gt(least).to_bitmask();
                while lanes != 0 {
                    let lane = lanes.trailing_zeros() as usize;
                    words[kept] = entry((group * LANES + lane) as u32, shares[lane]).to_bits();
                    kept += 1;
                    lanes &= lanes - 1;
                }
                *shares = [0.0; LANES];
            }
            kept
        })
    }
}
