//! Rows that hold a node's largest class shares, so that a hop costs the same for any number of
//! classes.
//!
//! An entry is an `f32`: the share, rounded to 16 bits, with the class in the other 16. A row is
//! filled from the front, and ends at its first zero.

use serde::{Deserialize, Serialize};

/// Added with every share, so that a sum in use is never zero.
const FLOOR: f32 = 1e-30;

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
#[inline]
pub fn entry(class: u32, share: f32) -> f32 {
    f32::from_bits((share.max(FLOOR).to_bits() + 0x8000) & 0xFFFF_0000 | class)
}

/// The classes and shares in `row`.
#[inline]
pub fn entries(row: &[f32]) -> impl Iterator<Item = (usize, f32)> {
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
    classes: Vec<u32>,
    len: usize,
}

impl Sum {
    /// An empty sum.
    pub fn new(layout: Layout) -> Self {
        Self { shares: vec![0.0; layout.classes], classes: vec![0; layout.classes + 1], len: 0 }
    }

    /// Adds to one class.
    #[inline]
    pub fn add(&mut self, class: usize, share: f32) {
        self.classes[self.len] = class as u32;
        self.len += usize::from(self.shares[class] == 0.0);
        self.shares[class] += share + FLOOR;
    }

    /// Adds a row.
    #[inline]
    pub fn add_row(&mut self, row: &[f32], weight: f32) {
        entries(row).for_each(|(class, share)| self.add(class, weight * share));
    }

    /// Moves the largest shares into `row`, and is empty again.
    pub fn take(&mut self, row: &mut [f32]) {
        let words = &mut self.classes[..std::mem::take(&mut self.len)];
        for word in words.iter_mut() {
            *word = entry(*word, std::mem::take(&mut self.shares[*word as usize])).to_bits();
        }
        if words.len() > row.len() {
            // Positive floats sort as their bits do.
            words.select_nth_unstable_by(row.len(), |a, b| b.cmp(a));
        }
        row.fill(0.0);
        row.iter_mut().zip(words).for_each(|(entry, word)| *entry = f32::from_bits(*word));
    }
}
