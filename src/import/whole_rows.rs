//! Rows of features that stay whole from the user's file to their place.
//!
//! Their values go to a draft in the order of the files, in 16 bits if that loses nothing. Only a
//! cell that points to each row is sorted.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::UNLABELLED;
use crate::error::Result;
use crate::input::FeatureNames;
use crate::storage::file::Reader;
use crate::storage::sort::Cell;

/// The draft.
pub const ROWS: &str = "provisional.rows";

const SET_BITS: u32 = 13;
/// The bits of a row's place that do not fit into a payload.
const HIGH_BITS: u32 = 10;
/// The columns from here on are those of pointers. Those of one set lie together.
pub const FIRST_POINTER: u32 = UNLABELLED - (1 << (SET_BITS + HIGH_BITS + 1));
/// The most names in all sets.
const MOST_NAMES: usize = FeatureNames::FEWEST << SET_BITS;
/// Rows with no more words than this between them are read at once.
const NEAR_WORDS: usize = 512;

/// Where a row is in the draft.
#[derive(Clone, Copy)]
pub struct Pointer {
    row: u32,
    /// Which of the [`ColumnSets`] it has.
    pub set: u32,
    is_half: bool,
    /// In words of 16 bits.
    start: usize,
}

impl Pointer {
    /// The pointer that a cell is, if it is one.
    #[inline]
    pub fn of(Cell { row, column, payload }: Cell) -> Option<Self> {
        let bits = (FIRST_POINTER..UNLABELLED).contains(&column).then(|| column - FIRST_POINTER)?;
        let high = (bits >> 1) as usize % (1 << HIGH_BITS);
        let start = high << 32 | payload as usize;
        Some(Self { row, set: bits >> (HIGH_BITS + 1), is_half: bits % 2 == 1, start })
    }

    fn cell(self) -> Cell {
        let high = (self.start >> 32) as u32;
        let bits = (self.set << HIGH_BITS | high) << 1 | u32::from(self.is_half);
        Cell { row: self.row, column: FIRST_POINTER + bits, payload: self.start as u32 }
    }
}

/// The distinct lists of names that the rows have. All threads share it.
#[derive(Default)]
pub struct ColumnSets(Mutex<Vec<Vec<String>>>);

impl ColumnSets {
    pub fn new(sets: Vec<Vec<String>>) -> Self {
        Self(sets.into())
    }

    pub fn all(&self) -> MutexGuard<'_, Vec<Vec<String>>> {
        self.0.lock().expect("no holder panics")
    }

    /// The number of the set of these names; none if there is no room for it.
    pub fn number(&self, names: &[String]) -> Option<u32> {
        let mut sets = self.all();
        let number = sets.iter().position(|set| set == names).unwrap_or(sets.len());
        if number == sets.len()
            && sets.iter().map(Vec::len).sum::<usize>() + names.len() <= MOST_NAMES
        {
            sets.push(names.to_vec());
        }
        (number < sets.len()).then_some(number as u32)
    }
}

/// For each set, whether each of its columns has a value other than zero.
pub type UsedColumns = BTreeMap<u32, Vec<bool>>;

/// Adds `more` to the `used` columns of a set.
pub fn add_used(used: &mut UsedColumns, set: u32, more: impl ExactSizeIterator<Item = bool>) {
    let used = used.entry(set).or_insert_with(|| vec![false; more.len()]);
    used.iter_mut().zip(more).for_each(|(used, more)| *used |= more);
}

/// The whole rows of one batch.
#[derive(Default)]
pub struct RowBatch {
    pointers: Vec<Pointer>,
    pub words: Vec<f16>,
    pub used: UsedColumns,
    /// Their values that are not zero.
    pub values: usize,
    rounded: Vec<f32>,
}

impl RowBatch {
    /// Adds a row of that `set`, so many of whose `values` are `filled`.
    pub fn push(&mut self, row: u32, set: u32, values: &[f32], filled: usize) {
        let start = self.words.len();
        self.words.resize(start + values.len(), f16::ZERO);
        self.words[start..].convert_from_f32_slice(values);
        self.rounded.resize(values.len(), 0.0);
        self.words[start..].convert_to_f32_slice(&mut self.rounded);
        let is_half =
            bytemuck::cast_slice::<_, u32>(&self.rounded) == bytemuck::cast_slice::<_, u32>(values);
        if !is_half {
            self.words.truncate(start);
            self.words.extend_from_slice(bytemuck::cast_slice(values));
        }
        add_used(&mut self.used, set, values.iter().map(|&value| value != 0.0));
        self.pointers.push(Pointer { row, set, is_half, start });
        self.values += filled;
    }

    /// The memory of its values.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    /// The cells that point to the rows, once they follow `earlier_bytes` in the draft.
    pub fn cells(&self, earlier_bytes: usize) -> impl ExactSizeIterator<Item = Cell> {
        let earlier = earlier_bytes / size_of::<f16>();
        self.pointers.iter().map(move |&row| Pointer { start: earlier + row.start, ..row }.cell())
    }
}

/// The finished draft.
pub struct RowsReader {
    pub file: Reader,
    /// For each set, the final number of each column; `NO_KEY` for one that holds only zeros.
    pub sets: Vec<Vec<u32>>,
}

impl RowsReader {
    fn end(&self, pointer: &Pointer) -> usize {
        pointer.start + self.sets[pointer.set as usize].len() * if pointer.is_half { 1 } else { 2 }
    }

    /// Visits each row with the columns of its values and those values, in the order of the files.
    pub fn visit(
        &self,
        pointers: &mut [Pointer],
        mut visit: impl FnMut(u32, &[u32], &[f32]) -> Result<()>,
    ) -> Result<()> {
        pointers.sort_unstable_by_key(|pointer| pointer.start);
        let mut values = Vec::new();
        for near in pointers.chunk_by(|a, b| b.start <= self.end(a) + NEAR_WORDS) {
            let first = near[0].start;
            let words: Vec<f16> = self.file.values(first..self.end(&near[near.len() - 1]))?;
            for pointer in near {
                let columns = &self.sets[pointer.set as usize];
                let stored = &words[pointer.start - first..self.end(pointer) - first];
                values.resize(columns.len(), 0.0);
                match pointer.is_half {
                    true => stored.convert_to_f32_slice(&mut values),
                    false => bytemuck::cast_slice_mut(&mut values).copy_from_slice(stored),
                }
                visit(pointer.row, columns, &values)?;
            }
        }
        Ok(())
    }
}
