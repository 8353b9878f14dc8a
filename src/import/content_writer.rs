//! Writes the content from its merged cells: the words, and the features as sparse or dense rows.

use serde::{Deserialize, Serialize};

use super::content_rows::{Entry, OpenRow};
use super::dense_writer::{DenseCheckpoint, DenseWriter};
use super::merge::{Merged, Merging};
use super::whole_rows::RowsReader;
use super::{DENSE, FREQUENCIES};
use crate::data::features::{FeaturesCheckpoint, FeaturesWriter, Profile};
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::storage::file::{Mark, Writer};
use crate::storage::sort::Cell;

/// What a [`ContentWriter`] has been given.
pub type ContentCheckpoint = (FeaturesCheckpoint, DenseCheckpoint, RowCounts);

/// The row that is being written, and what the earlier ones came to.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RowCounts {
    open: OpenRow,
    is_filled: bool,
    filled_rows: usize,
    merging: Merging,
}

/// How the columns are stored.
#[derive(Clone, Copy)]
pub struct Layout {
    /// So many first columns are words.
    pub words: usize,
    pub columns: usize,
    /// Whether the others are dense rows.
    pub is_dense: bool,
}

pub struct ContentWriter<'a> {
    layout: Layout,
    sparse: FeaturesWriter<'a>,
    dense: DenseWriter<'a>,
    counts: RowCounts,
}

impl<'a> ContentWriter<'a> {
    /// Goes on with files that hold what was `saved`. The sparse rows go to `file`.
    pub fn new(
        (sparse, written, counts): ContentCheckpoint,
        layout: Layout,
        file: &'a mut Writer,
        whole_rows: &'a RowsReader,
        ctx: &TaskContext,
    ) -> Result<Self> {
        let columns = layout.words..layout.columns;
        let dense = DenseWriter { file: ctx.create(DENSE)?, written, columns, whole_rows };
        Ok(Self { layout, sparse: FeaturesWriter::new(file, sparse)?, dense, counts })
    }

    /// What a checkpoint must record: a [`ContentCheckpoint`], and the files.
    pub fn save(&mut self) -> Result<(impl Serialize, Vec<Mark>)> {
        let (sparse, mark) = self.sparse.save()?;
        let marks = vec![mark, self.dense.file.mark()?];
        Ok(((sparse, &self.dense.written, self.counts), marks))
    }

    /// Takes the next position.
    #[inline]
    pub fn push(&mut self, merged: Merged) -> Result<()> {
        if merged.row != self.counts.open.row {
            self.end_row()?;
            self.counts.open = OpenRow::new(merged.row);
        }
        let merging = &mut self.counts.merging;
        match self.counts.open.take(merged, self.layout.words as u32) {
            Entry::Cell(cell) => {
                merging.repeats +=
                    if (cell.column as usize) < self.layout.words { 0 } else { merged.count - 1 };
                return self.write(cell);
            }
            Entry::Conflict => merging.conflict = merging.conflict.or(Some(merged.row)),
            Entry::Nothing => {}
        }
        Ok(())
    }

    #[inline]
    fn write(&mut self, cell: Cell) -> Result<()> {
        self.counts.is_filled = true;
        match self.layout.is_dense && cell.column as usize >= self.layout.words {
            true => self.dense.push(cell),
            false => self.sparse.push(cell.row, cell.column, cell.value()),
        }
    }

    fn end_row(&mut self) -> Result<()> {
        let Layout { words, columns, .. } = self.layout;
        // One zero tells a row of zeros from a row that was not given.
        if self.counts.open.lacks_cell && words < columns {
            self.write(Cell::new(self.counts.open.row, words as u32, 0.0))?;
        }
        self.counts.filled_rows += usize::from(std::mem::take(&mut self.counts.is_filled));
        Ok(())
    }

    /// Ends a table of so many `rows`.
    pub fn finish(mut self, rows: usize, ctx: &TaskContext) -> Result<(Profile, Merging)> {
        self.end_row()?;
        let Layout { words, is_dense, .. } = self.layout;
        let sparse_rows = if is_dense && words == 0 { 0 } else { rows };
        let (mut profile, mut frequencies) = self.sparse.finish(sparse_rows)?;
        if is_dense {
            self.dense.write_rows_before(rows)?;
            let statistics = &self.dense.written.statistics;
            profile = profile.with_dense(statistics);
            frequencies[words..].copy_from_slice(&statistics.frequencies);
        }
        ctx.commit(self.dense.file)?;
        ctx.save_values(FREQUENCIES, &frequencies)?;
        Ok((Profile { rows, filled_rows: self.counts.filled_rows, ..profile }, self.counts.merging))
    }
}
