//! A matrix with some rows replaced, and any part of it.

use std::ops::Range;

use serde::Serialize;

use super::node_set::NodeSet;
use super::single_task::SingleTask;
use crate::data::matrix::{Matrix, tile_rows};
use crate::engine::driver::Driver;
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::flat;
use crate::parallel::map_in_order;

/// New rows for some nodes.
#[derive(Clone, Serialize)]
pub struct Patch {
    /// The nodes whose rows are replaced.
    pub replaced: NodeSet,
    /// The nodes that `matrix` has a row for, in order.
    pub held: NodeSet,
    pub matrix: Matrix,
}

impl Patch {
    /// A patch that has a row for each of `nodes`, and no other.
    pub fn of(nodes: NodeSet, matrix: Matrix) -> Self {
        Self { replaced: nodes.clone(), held: nodes, matrix }
    }
}

/// The rows of `nodes` in `base` under `patch`, numbered from zero. If those are all the nodes, the
/// rows before the first replaced one stay in their files.
pub fn select_rows(
    driver: &mut impl Driver,
    name: &str,
    base: &Matrix,
    patch: Option<&Patch>,
    nodes: &NodeSet,
) -> Result<Matrix> {
    let mut first = 0;
    if nodes.is_all() {
        let Some(patch) = patch else { return Ok(base.clone()) };
        let Some(node) = patch.replaced.mask()?.iter().next() else { return Ok(base.clone()) };
        first = node as usize;
    }
    let stage =
        SelectRows { base: base.clone(), patch: patch.cloned(), nodes: nodes.clone(), first };
    let written = driver.stage(name, stage)?;
    let mut blocks = base.blocks.clone();
    blocks.retain(|block| block.rows.start < first);
    blocks.iter_mut().for_each(|block| block.rows.end = block.rows.end.min(first));
    blocks.extend(written.blocks);
    Ok(Matrix { blocks, ..written })
}

#[derive(Serialize)]
struct SelectRows {
    base: Matrix,
    patch: Option<Patch>,
    nodes: NodeSet,
    /// The first row to write.
    first: usize,
}

const ROWS: &str = "rows";

impl SelectRows {
    fn rows(&self) -> Range<usize> {
        self.first..self.nodes.count
    }
}

impl SingleTask for SelectRows {
    type Sizes = ();
    type Output = Matrix;
    const NAME: &'static str = "select-rows";
    const VERSION: u32 = 2;

    fn memory(&self) -> usize {
        3 * NodeSet::bytes(self.nodes.universe)
    }

    fn task(&self) -> Task {
        let rows = self.rows().len();
        Task::new(rows).writes(
            ROWS,
            Retention::Kept,
            self.base.element().bytes(rows * self.base.width),
        )
    }

    fn write(&self, ctx: &TaskContext) -> Result<()> {
        let index = self.nodes.index()?;
        let base = self.base.open()?;
        let open = |patch: &Patch| -> Result<_> {
            Ok((patch.replaced.mask()?, patch.held.index()?, patch.matrix.open()?))
        };
        let patch = self.patch.as_ref().map(open).transpose()?;
        let tile = |positions: Range<usize>| {
            ctx.progress.advance(positions.len() as u64)?;
            let nodes = index.nodes(positions);
            let mut rows = base.select(&nodes)?;
            if let Some((replaced, held, matrix)) = &patch {
                let due = nodes.iter().enumerate().filter(|(_, node)| replaced.contains(**node));
                let (places, sources): (Vec<_>, Vec<_>) =
                    due.filter_map(|(at, &node)| Some((at, held.position(node)?))).unzip();
                for (at, row) in places.into_iter().zip(matrix.select(&sources)?.outer_iter()) {
                    rows.row_mut(at).assign(&row);
                }
            }
            Ok(rows)
        };
        let step = tile_rows(2 * self.base.width);
        ctx.write(ROWS, |file| {
            map_in_order(self.rows(), step, tile, |rows| self.base.element().put(file, flat(&rows)))
        })
    }

    fn describe(&self, (): (), files: &Files) -> Matrix {
        Matrix::of_stripes(self.base.width, [(files.get(ROWS), self.rows())].into_iter())
            .stored_as(self.base.element())
    }
}
