//! Rows that hold a node's largest class shares, so that a hop costs the same for any number of
//! classes.
//!
//! An entry is an `f32`: the share, rounded to 16 bits, with the class in the other 16. A row is
//! filled from the front, and ends at its first zero.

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
}

impl Layout {
    /// Rows for so many classes. Eight entries are half a cache line.
    pub fn new(classes: usize, multi_label: bool) -> Self {
        Self { classes, width: classes.min(if multi_label { 24 } else { 8 }) }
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
    /// The entries of the classes in use, or of all. Until they are taken, the list has only the
    /// classes, and room for one more.
    words: Vec<[u32; LANES]>,
    /// The length of that list; none if all classes are scanned.
    listed: Option<usize>,
    is_empty: bool,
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
        let words = self.words.as_flattened_mut();
        let shares = &mut self.shares[..];
        let used = if let Some(len) = self.listed.as_mut().map(std::mem::take) {
            for word in &mut words[..len] {
                *word = entry(*word, std::mem::take(&mut shares[*word as usize])).to_bits();
            }
            words[len..len.next_multiple_of(LANES)].fill(0);
            len
        } else {
            vectorised!(_ => for (class, (word, share)) in words.iter_mut().zip(shares).enumerate() {
                *word = if *share == 0.0 { 0 } else { entry(class as u32, *share).to_bits() };
                *share = 0.0;
            });
            self.shares.len()
        };
        // Positive floats sort as their bits do.
        fill_largest(&self.words[..used.div_ceil(LANES)], bytemuck::cast_slice_mut(row));
    }
}
