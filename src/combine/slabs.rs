//! Cuts a matrix into slabs of columns that fit in memory, and keeps one on disk between hops.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::hop::Hops;
use crate::budget::{MIB, require};
use crate::error::Result;
use crate::flow::pieces;
use crate::graph::csr::Shape;
use crate::math::dense::{flat, flat_mut};
use crate::store::file::{Reader, Stored};
use crate::store::matrix::{Block, Matrix, tile_rows};
use crate::store::stage::{Desk, Limits};

/// Narrower slabs waste most of each cache line, so the rows are cut into windows instead.
const NARROWEST: usize = 4;
/// Each window is another pass over the graph.
const MOST_WINDOWS: usize = 64;

/// Some hops over a matrix with a row for each node.
#[derive(Clone, Copy)]
pub struct Job {
    pub graph: Shape,
    pub nodes: usize,
    pub columns: usize,
    pub hops: usize,
    /// The columns that every slab has besides its share of the matrix.
    pub extra_columns: usize,
    /// The memory that the stage holds besides.
    pub reserved: usize,
}

/// How a [`Job`] is cut.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slabs {
    /// The number of columns in all.
    pub(super) columns: usize,
    /// The columns of one slab; the last may have fewer.
    pub(super) width: usize,
    /// The rows of a slab that are in memory at once.
    pub(super) window: usize,
}

impl Job {
    /// The widest slabs that fit, and that make tasks short enough.
    pub fn cut(self, limits: Limits) -> Result<Slabs> {
        let (columns, narrowest) = (self.columns, NARROWEST.min(self.columns));
        let least = Slabs { columns, width: narrowest, window: self.nodes.div_ceil(MOST_WINDOWS) };
        require("smoothing over the graph", self.memory(least), limits.memory)?;
        let cells = (limits.memory - self.memory(Slabs { window: 0, ..least })) / 4;
        let whole = Slabs { columns, width: columns, window: self.nodes };
        let tasks = limits.tasks_for(self.seconds(whole), columns.div_ceil(16));
        let fitting = (cells / self.nodes).saturating_sub(self.extra_columns);
        let width = match fitting.min(columns.div_ceil(tasks).next_multiple_of(8)) {
            width if width >= columns => columns,
            width @ 32.. => width / 32 * 32,
            width @ 8.. => width / 8 * 8,
            _ => narrowest,
        };
        Ok(Slabs { columns, width, window: self.nodes.min(cells / (width + self.extra_columns)) })
    }

    /// The memory of the job.
    pub fn memory(self, slabs: Slabs) -> usize {
        let table = 4 * slabs.window * (slabs.width + self.extra_columns);
        // A table in huge pages is rounded up to one.
        self.reserved + Hops::graph_bytes(self.graph) + table + 2 * MIB
    }

    /// Its time on one core.
    pub fn seconds(self, slabs: Slabs) -> f64 {
        let passes = slabs.count() * self.nodes.div_ceil(slabs.window);
        let arc = 4e-9 * passes as f64 + 1e-10 * self.columns as f64;
        let node = 4e-8 * passes as f64 + 2e-9 * self.columns as f64;
        self.hops as f64 * (self.graph.arcs as f64 * arc + self.nodes as f64 * node)
    }

    /// The size of `count` spools of one slab, and of the partial sums between windows.
    pub fn spill(self, slabs: Slabs, count: usize) -> usize {
        let spools = count + usize::from(slabs.window < self.nodes);
        4 * spools * self.nodes * (slabs.width + self.extra_columns)
    }
}

impl Slabs {
    pub(super) fn count(self) -> usize {
        self.columns.div_ceil(self.width)
    }

    /// The columns of one slab.
    pub(super) fn at(self, index: usize) -> Range<usize> {
        index * self.width..self.columns.min((index + 1) * self.width)
    }

    /// The matrix whose slabs are these files.
    pub(super) fn matrix(self, nodes: usize, file: impl Fn(usize) -> Stored) -> Matrix {
        let block = |index| Block { file: file(index), rows: 0..nodes, columns: self.at(index) };
        Matrix { blocks: (0..self.count()).map(block).collect(), width: self.columns }
    }
}

/// Rows in a file that lives no longer than the task. Any thread may read and write them.
pub struct Spool {
    file: Reader,
    width: usize,
}

impl Spool {
    pub fn new(width: usize, desk: &Desk) -> Result<Self> {
        Ok(Self { file: Reader::anonymous(desk.scratch())?, width })
    }

    pub fn read(&self, range: Range<usize>) -> Result<Array2<f32>> {
        let mut rows = Array2::zeros((range.len(), self.width));
        self.file.read(range.start * self.width, flat_mut(&mut rows))?;
        Ok(rows)
    }

    pub fn write(&self, top: usize, rows: &Array2<f32>) -> Result<()> {
        self.file.write(top * self.width, flat(rows))
    }

    /// Copies its first `rows` to one of the task's files.
    pub fn save(&self, rows: usize, name: &str, desk: &Desk) -> Result<()> {
        desk.write(name, |file| {
            pieces(0..rows, tile_rows(self.width)).try_for_each(|tile| {
                desk.progress.check()?;
                file.put(flat(&self.read(tile)?))
            })
        })
    }
}
