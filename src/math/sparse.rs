//! Sparse rows held in memory.

/// Consecutive rows of a sparse matrix.
#[derive(Clone, Debug, Default, PartialEq)]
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
}
