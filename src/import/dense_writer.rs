//! Gathers sorted cells and whole rows into the stripes of the dense features, on all threads.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::whole_rows::{Pointer, RowsReader};
use crate::data::dense::{DenseRows, Statistics, stripe_rows};
use crate::error::Result;
use crate::parallel;
use crate::storage::file::Writer;
use crate::storage::sort::Cell;

/// So many cells wait before their stripes are written.
const WAITING_CELLS: usize = 1 << 15;

/// What a [`DenseWriter`] has been given.
#[derive(Default, Serialize, Deserialize)]
pub struct DenseCheckpoint {
    /// The rows in the file.
    rows: usize,
    pub statistics: Statistics,
    /// The cells of later rows.
    waiting: Vec<[u32; 3]>,
}

/// Writes the dense features from cells in order.
pub struct DenseWriter<'a> {
    pub file: Writer,
    pub written: DenseCheckpoint,
    /// Which columns of the content they are.
    pub columns: Range<usize>,
    pub whole_rows: &'a RowsReader,
}

impl DenseWriter<'_> {
    /// The most that one holds for so many columns, with its copy in a checkpoint.
    pub fn memory(columns: usize) -> usize {
        2 * size_of::<Cell>() * (WAITING_CELLS + stripe_rows(columns) * columns)
    }

    /// Adds the next value, or pointer to a whole row.
    #[inline]
    pub fn push(&mut self, cell: Cell) -> Result<()> {
        if self.written.waiting.len() >= WAITING_CELLS {
            let row = cell.row as usize;
            self.write_rows_before(row - row % stripe_rows(self.columns.len()))?;
        }
        self.written.waiting.push(bytemuck::cast(cell));
        Ok(())
    }

    /// Writes the rows before `end`, at which a stripe or the file must end.
    pub fn write_rows_before(&mut self, end: usize) -> Result<()> {
        let Self { file, columns, whole_rows, .. } = self;
        let DenseCheckpoint { rows, statistics, waiting } = &mut self.written;
        if end == *rows {
            return Ok(());
        }
        let cells: &[Cell] = bytemuck::cast_slice(waiting);
        let first_cell = |row: usize| cells.partition_point(|cell| (cell.row as usize) < row);
        let encode = |rows: Range<usize>| {
            let cells = &cells[first_cell(rows.start)..first_cell(rows.end)];
            Ok(gather(cells, rows, columns, whole_rows)?.encode())
        };
        parallel::map_in_order(
            *rows..end,
            stripe_rows(columns.len()),
            encode,
            |(stripe, more)| {
                statistics.add(&more);
                file.put(&stripe)
            },
        )?;
        let written = first_cell(end);
        waiting.drain(..written);
        *rows = end;
        Ok(())
    }
}

/// The `rows` that these cells make.
fn gather(
    cells: &[Cell],
    rows: Range<usize>,
    columns: &Range<usize>,
    whole_rows: &RowsReader,
) -> Result<DenseRows> {
    let mut stripe = DenseRows::missing(rows.len(), columns.len());
    let mut add = |row: u32, places: &[u32], values: &[f32]| {
        let row = stripe.give(row as usize - rows.start);
        for (&column, &value) in places.iter().zip(values) {
            // A column of zeros has no place.
            if let Some(sum) = row.get_mut(column as usize - columns.start) {
                // Files that order their columns differently may hold copies of one row.
                *sum = if *sum == value { value } else { *sum + value };
            }
        }
        Ok(())
    };
    let mut pointers = Vec::new();
    for &cell in cells {
        match Pointer::of(cell) {
            Some(pointer) => pointers.push(pointer),
            None => add(cell.row, &[cell.column], &[cell.value()])?,
        }
    }
    whole_rows.visit(&mut pointers, add)?;
    Ok(stripe)
}
