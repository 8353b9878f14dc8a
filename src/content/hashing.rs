//! Narrows rows that are too wide for the model: frequent columns stay, the rest are hashed.

use serde::{Deserialize, Serialize};

use crate::math::random::mix;
use crate::math::sparse::SparseRows;

/// Whether each of 32 columns is kept, and how many are kept before them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Group {
    kept: u32,
    before: u32,
}

/// A map from the user's columns to slots. Kept columns come first, in their own order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeatureHasher {
    columns: usize,
    slots: usize,
    /// Empty when every column is its own slot.
    groups: Vec<Group>,
}

/// How many of `columns` keep a slot to themselves. If any must share, a quarter is set aside.
fn kept_columns(columns: usize, slots: usize) -> usize {
    if columns <= slots { columns } else { slots - slots.div_ceil(4) }
}

/// How many of `columns` share slots.
pub fn hashed_columns(columns: usize, slots: usize) -> usize {
    columns - kept_columns(columns, slots)
}

/// The least frequency that no more than `count` columns exceed.
fn threshold(frequencies: &[u32], count: usize) -> u32 {
    let (mut low, mut high) = (0, frequencies.iter().copied().max().unwrap_or(0));
    while low < high {
        let middle = low.midpoint(high);
        if count_above(frequencies, middle) <= count { high = middle } else { low = middle + 1 }
    }
    low
}

fn count_above(frequencies: &[u32], threshold: u32) -> usize {
    frequencies.iter().filter(|&&frequency| frequency > threshold).count()
}

impl FeatureHasher {
    /// Fits columns of these frequencies into `slots`.
    pub fn new(frequencies: &[u32], slots: usize) -> Self {
        let (columns, mut groups) = (frequencies.len(), Vec::new());
        if columns > slots {
            let kept = kept_columns(columns, slots);
            let threshold = threshold(frequencies, kept);
            let (mut ties, mut before) = (kept - count_above(frequencies, threshold), 0);
            groups.extend(frequencies.chunks(32).map(|frequencies| {
                let mut group = Group { kept: 0, before };
                for (bit, &frequency) in frequencies.iter().enumerate() {
                    let wins_tie = frequency == threshold && ties > 0;
                    ties -= usize::from(wins_tie);
                    group.kept |= u32::from(frequency > threshold || wins_tie) << bit;
                }
                before += group.kept.count_ones();
                group
            }));
        }
        Self { columns, slots, groups }
    }

    /// An upper bound on its size, in memory or on disk.
    pub fn bytes(columns: usize) -> usize {
        10 * columns.div_ceil(32) + 32
    }

    /// The slot of `column`.
    pub fn slot(&self, column: u32) -> u32 {
        let Some(group) = self.groups.get(column as usize / 32) else { return column };
        let bit = 1 << (column % 32);
        if group.kept & bit != 0 {
            return group.before + (group.kept & (bit - 1)).count_ones();
        }
        let kept = kept_columns(self.columns, self.slots) as u64;
        (kept + mix(column.into()) % (self.slots as u64 - kept)) as u32
    }

    /// Adds a row's cells to the open row of `folded`. Values that share a slot add up, and
    /// columns that the features never had are dropped. `cells` is scratch.
    pub fn fold(
        &self,
        (columns, values): (&[u32], &[f32]),
        cells: &mut Vec<(u32, f32)>,
        folded: &mut SparseRows,
    ) {
        let known = columns.partition_point(|&column| (column as usize) < self.columns);
        if self.groups.is_empty() {
            folded.columns.extend_from_slice(&columns[..known]);
            folded.values.extend_from_slice(&values[..known]);
            return;
        }
        cells.clear();
        cells.extend(
            columns[..known].iter().zip(values).map(|(&at, &value)| (self.slot(at), value)),
        );
        cells.sort_by_key(|cell| cell.0);
        for shared in cells.chunk_by(|a, b| a.0 == b.0) {
            let total: f32 = shared.iter().map(|cell| cell.1).sum();
            folded.push(shared[0].0, total.clamp(f32::MIN, f32::MAX));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_frequent_columns_keep_their_own_slots() {
        let mut frequencies = vec![1; 100];
        for column in [7, 31, 32, 64, 99] {
            frequencies[column] = 50 + column as u32;
        }
        let hasher = FeatureHasher::new(&frequencies, 8);
        let kept: Vec<_> = (0..100).filter(|&column| hasher.slot(column) < 6).collect();
        assert_eq!(kept, [0, 7, 31, 32, 64, 99]);
        assert!(kept.iter().map(|&column| hasher.slot(column)).eq(0..6));

        let mut folded = SparseRows::default();
        let columns: Vec<u32> = (0..101).collect();
        hasher.fold((&columns, &[1.0; 101]), &mut Vec::new(), &mut folded);
        assert!(folded.columns.into_iter().eq(0..8));
        assert_eq!(folded.values.iter().sum::<f32>(), 100.0);
    }
}
