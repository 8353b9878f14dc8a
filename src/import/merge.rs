//! Merges the cells that have the same row and column.

use serde::{Deserialize, Serialize};

use crate::storage::sort::Cell;

/// What the merging of repeated cells has met.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Merging {
    pub repeats: usize,
    /// The first node that was given two values where it can have one.
    pub conflict: Option<u32>,
}

/// The values at one position.
#[derive(Clone, Copy)]
pub struct Merged {
    pub row: u32,
    pub column: u32,
    /// That of the first cell.
    pub payload: u32,
    pub count: usize,
    pub least: f32,
    pub greatest: f32,
    /// The sum of those above zero, and of those below. In 64 bits, sums of 32-bit values of like
    /// size are exact, and so have no order.
    pub positive: f64,
    pub negative: f64,
}

impl Merged {
    #[inline(always)]
    fn new(cell: Cell) -> Self {
        let value = cell.value();
        Self {
            row: cell.row,
            column: cell.column,
            payload: cell.payload,
            count: 1,
            least: value,
            greatest: value,
            positive: value.max(0.0).into(),
            negative: value.min(0.0).into(),
        }
    }

    #[inline]
    fn add(&mut self, value: f32) {
        self.count += 1;
        self.least = self.least.min(value);
        self.greatest = self.greatest.max(value);
        self.positive += f64::from(value.max(0.0));
        self.negative += f64::from(value.min(0.0));
    }

    /// Whether all the values are the same.
    pub fn agrees(&self) -> bool {
        self.least == self.greatest
    }
}

/// A sum as a finite value of 32 bits.
#[inline]
pub fn narrowed(sum: f64) -> f32 {
    (sum as f32).clamp(f32::MIN, f32::MAX)
}

/// Takes cells in order, and gives each position once.
#[derive(Default)]
pub struct Merger(Option<Merged>);

impl Merger {
    /// Takes the next cell. Returns the position before it, if that is now complete.
    #[inline(always)]
    pub fn push(&mut self, cell: Cell) -> Option<Merged> {
        match &mut self.0 {
            Some(open) if (open.row, open.column) == (cell.row, cell.column) => {
                open.add(cell.value());
                None
            }
            open => open.replace(Merged::new(cell)),
        }
    }

    /// The last position.
    pub fn finish(self) -> Option<Merged> {
        self.0
    }
}
