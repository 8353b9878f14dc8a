//! What a learner learns from: rows, in memory or not, and their classes.

use std::ops::Range;

use ndarray::{Array2, CowArray, Ix2, s};

use super::link::Link;
use crate::data::matrix::MatrixReader;
use crate::error::Result;
use crate::math::dense::{View, rows_mut};
use crate::math::random::Permutation;

/// Rows that can be read a few at a time, from any thread.
pub trait Rows: Sync {
    /// The number of columns.
    fn width(&self) -> usize;

    /// The rows in `range`, each contiguous.
    fn read(&self, range: Range<usize>) -> Result<CowArray<'_, f32, Ix2>>;

    /// The rows at `indices`.
    fn pick(&self, indices: &[usize]) -> Result<Array2<f32>> {
        let mut picked = Array2::zeros((indices.len(), self.width()));
        let mut top = 0;
        for run in indices.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(64)) {
            let rows = self.read(run[0]..run[0] + run.len())?;
            picked.slice_mut(s![top..top + run.len(), ..]).assign(&rows);
            top += run.len();
        }
        Ok(picked)
    }
}

impl Rows for Array2<f32> {
    fn width(&self) -> usize {
        self.ncols()
    }

    fn read(&self, range: Range<usize>) -> Result<CowArray<'_, f32, Ix2>> {
        Ok(self.slice(s![range, ..]).into())
    }
}

impl Rows for MatrixReader {
    fn width(&self) -> usize {
        self.width()
    }

    fn read(&self, range: Range<usize>) -> Result<CowArray<'_, f32, Ix2>> {
        Ok(self.rows(range)?.into())
    }
}

/// A copy of the rows at `indices`, in standard layout.
pub fn copy_rows(rows: View, indices: &[usize]) -> Array2<f32> {
    let mut copy = Array2::zeros((indices.len(), rows.ncols()));
    copy.rows_mut().into_iter().zip(indices).for_each(|(mut to, &at)| to.assign(&rows.row(at)));
    copy
}

/// The indices below `len`, in the random order that `seed` names.
pub fn shuffled(len: usize, seed: u64) -> impl Iterator<Item = usize> {
    let order = Permutation::new(len, &[seed]);
    (0..len).map(move |position| order.at(position))
}

/// The classes of each row. Rows with the same classes share one set.
#[derive(Clone, Debug)]
pub struct Targets {
    /// Which of `sets` each row has.
    pub set_of: Vec<u32>,
    /// The distinct sets of classes.
    pub sets: Vec<Vec<u32>>,
    /// The number of classes.
    pub classes: usize,
    /// Whether a row has one class or several.
    pub link: Link,
}

impl Targets {
    /// One class, below `classes`, for each row.
    pub fn single(class_of: Vec<u32>, classes: usize) -> Self {
        let sets = (0..classes as u32).map(|class| vec![class]).collect();
        Self { set_of: class_of, sets, classes, link: Link::Softmax }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.set_of.len()
    }

    /// The classes of one row.
    #[inline]
    pub fn of(&self, row: usize) -> &[u32] {
        &self.sets[self.set_of[row] as usize]
    }

    /// The targets of `rows`, in that order.
    pub fn pick(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let set_of = rows.into_iter().map(|row| self.set_of[row]).collect();
        Self { set_of, sets: self.sets.clone(), ..*self }
    }

    /// The total log loss of the `scores` of `rows`, which it replaces by its derivatives.
    pub fn loss(&self, scores: &mut Array2<f32>, rows: impl IntoIterator<Item = usize>) -> f64 {
        let scored = rows_mut(scores.view_mut()).zip(rows);
        scored.map(|(scores, row)| f64::from(self.link.loss(scores, self.of(row)))).sum()
    }

    /// The same rows, with each class replaced by its remainder among so many `outputs`.
    pub fn wrapped(mut self, outputs: usize) -> Self {
        for set in &mut self.sets {
            set.iter_mut().for_each(|class| *class %= outputs as u32);
            set.sort_unstable();
            set.dedup();
        }
        Self { classes: outputs, ..self }
    }

    /// How many of `rows` have each class, and how many rows there are.
    fn counts(&self, rows: impl IntoIterator<Item = usize>) -> (Vec<usize>, usize) {
        let (mut counts, mut total) = (vec![0; self.classes], 0);
        for row in rows {
            self.of(row).iter().for_each(|&class| counts[class as usize] += 1);
            total += 1;
        }
        (counts, total)
    }

    /// The share of the rows that has each class.
    pub fn shares(&self) -> Vec<f32> {
        let (counts, total) = self.counts(0..self.rows());
        counts.into_iter().map(|count| count as f32 / total.max(1) as f32).collect()
    }

    /// The scores that predict how common each class is among `rows`; finite for an absent class.
    pub fn prior(&self, rows: impl IntoIterator<Item = usize>) -> Vec<f32> {
        let (counts, total) = self.counts(rows);
        let rest = |count| if self.link == Link::Sigmoid { total - count } else { total };
        let odds = |count| (count + 1) as f32 / (rest(count) + 1) as f32;
        counts.into_iter().map(|count| odds(count).ln()).collect()
    }
}

/// Rows and their classes.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    /// The rows.
    pub rows: &'a dyn Rows,
    /// Their classes.
    pub targets: &'a Targets,
}

/// How large some [`Examples`] are.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub width: usize,
    /// The number of classes.
    pub classes: usize,
}

impl Size {
    /// How many of the last rows a learner may set aside to judge itself by: a tenth, if there are
    /// enough to spare, but no more than a few megabytes of scores.
    pub fn spare_rows(&self) -> usize {
        let most = ((1 << 19) / self.classes).clamp(100, 10_000);
        if self.rows < 30 { 0 } else { (self.rows / 10).min(most) }
    }
}

impl Examples<'_> {
    /// How large they are.
    pub fn size(&self) -> Size {
        Size { rows: self.targets.rows(), width: self.rows.width(), classes: self.targets.classes }
    }

    /// The [spare rows](Size::spare_rows).
    pub fn spare(&self) -> Range<usize> {
        self.targets.rows() - self.size().spare_rows()..self.targets.rows()
    }
}
