//! Cuts a matrix into slabs of columns that fit in memory.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::hop::Hops;
use crate::budget::{MIB, require};
use crate::data::csr::Shape;
use crate::data::element::Element;
use crate::data::matrix::{Block, Matrix};
use crate::engine::stage::{Cost, Limits};
use crate::error::Result;
use crate::storage::file::FileRef;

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
    /// Whether a row holds class shares, and so can't be cut.
    pub holds_shares: bool,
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
        let columns = self.columns;
        let narrowest = if self.holds_shares { columns } else { NARROWEST.min(columns) };
        let least = Slabs { columns, width: narrowest, window: self.nodes.div_ceil(MOST_WINDOWS) };
        require("smoothing over the graph", self.memory(least), limits.memory)?;
        let cells = (limits.memory - self.memory(Slabs { window: 0, ..least })) / 4;
        let whole = Slabs { columns, width: columns, window: self.nodes };
        let tasks = limits.tasks_for(self.seconds(whole), columns.div_ceil(16));
        let fitting = cells / self.nodes;
        let width = match fitting.min(columns.div_ceil(tasks).next_multiple_of(8)).max(narrowest) {
            width if width >= columns => columns,
            width @ 32.. => width / 32 * 32,
            width @ 8.. => width / 8 * 8,
            _ => narrowest,
        };
        Ok(Slabs { columns, width, window: self.nodes.min(cells / width) })
    }

    fn memory(self, slabs: Slabs) -> usize {
        let table = 4 * slabs.window * slabs.width;
        // A table in huge pages is rounded up to one.
        self.reserved + Hops::graph_bytes(self.graph) + table + 2 * MIB
    }

    fn seconds(self, slabs: Slabs) -> f64 {
        let column = if self.holds_shares { 10.0 } else { 1.0 } * self.columns as f64;
        let passes = slabs.count() * self.nodes.div_ceil(slabs.window);
        let arc = 4e-9 * passes as f64 + 1e-10 * column;
        let node = 4e-8 * passes as f64 + 2e-9 * column;
        self.hops as f64 * (self.graph.arcs as f64 * arc + self.nodes as f64 * node)
    }

    /// What the job takes, if it keeps so many `spools` of one slab.
    pub fn cost(self, slabs: Slabs, spools: usize) -> Cost {
        // The partial sums between windows take one more.
        let spools = spools + usize::from(slabs.window < self.nodes);
        let spill = 4 * spools * self.nodes * slabs.width;
        Cost { memory: self.memory(slabs), elastic: 0, spill, seconds: self.seconds(slabs) }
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
    pub(super) fn matrix(self, nodes: usize, file: impl Fn(usize) -> FileRef) -> Matrix {
        let block = |index| Block {
            file: file(index),
            rows: 0..nodes,
            columns: self.at(index),
            element: Element::F32,
        };
        Matrix { blocks: (0..self.count()).map(block).collect(), width: self.columns }
    }
}
