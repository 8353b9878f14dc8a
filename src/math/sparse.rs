//! Sparse rows held in memory.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Consecutive rows of a sparse matrix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SparseRows {
    /// Where each row ends in `columns` and `values`.
    pub ends: Vec<u32>,
    /// The column of each value.
    pub columns: Vec<u32>,
    /// The values that are not zero.
    pub values: Vec<f32>,
}

impl SparseRows {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.ends.len()
    }

    /// The columns and values of one row.
    #[inline]
    pub fn row(&self, index: usize) -> (&[u32], &[f32]) {
        let start = if index == 0 { 0 } else { self.ends[index - 1] as usize };
        let cells = start..self.ends[index] as usize;
        (&self.columns[cells.clone()], &self.values[cells])
    }

    /// Adds a value to the row being built.
    #[inline]
    pub fn push(&mut self, column: u32, value: f32) {
        self.columns.push(column);
        self.values.push(value);
    }

    /// Ends the row being built.
    #[inline]
    pub fn end_row(&mut self) {
        self.ends.push(self.columns.len() as u32);
    }

    /// Adds a whole row.
    pub fn push_row(&mut self, (columns, values): (&[u32], &[f32])) {
        self.columns.extend_from_slice(columns);
        self.values.extend_from_slice(values);
        self.end_row();
    }

    /// A copy of the rows at `indices`.
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut rows = Self::default();
        indices.into_iter().for_each(|index| rows.push_row(self.row(index)));
        rows
    }

    /// The transpose of the rows in `range`, which have `columns` columns and are numbered from zero.
    pub fn transpose(&self, range: Range<usize>, columns: usize) -> Self {
        let mut ends = vec![0u32; columns];
        for index in range.clone() {
            self.row(index).0.iter().for_each(|&column| ends[column as usize] += 1);
        }
        // Each end is put at the start of its row, and reaches its place as the row fills.
        let cells =
            ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start)) as usize;
        let mut transposed = Self { ends, columns: vec![0; cells], values: vec![0.0; cells] };
        for (position, (columns, values)) in range.map(|index| self.row(index)).enumerate() {
            for (&column, &value) in columns.iter().zip(values) {
                let end = &mut transposed.ends[column as usize];
                transposed.columns[*end as usize] = position as u32;
                transposed.values[*end as usize] = value;
                *end += 1;
            }
        }
        transposed
    }
}
