//! The stage that writes the clues of every pair.

use std::ops::Range;

use serde::Serialize;

use super::clues::{Clues, SAMPLE, Witness};
use super::hold_out::{HeldOut, Pairs};
use super::scan::{BLOCK, scan_bytes};
use crate::budget::require;
use crate::classify::Embeddings;
use crate::data::csr::Graph;
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::parallel::{map_few_in_order, part};
use crate::storage::sort::Cell;

/// Pairs with a row of [`Clues`] each.
#[derive(Serialize)]
pub struct Described {
    pub pairs: Pairs,
    pub clues: Matrix,
}

impl Described {
    /// The clues of the pairs in `range`, and whether each is an edge.
    pub fn read(&self, range: Range<usize>) -> Result<(ndarray::Array2<f32>, Vec<bool>)> {
        let cells: Vec<Cell> = self.pairs.cells.open()?.values(range.clone())?;
        Ok((self.clues.open()?.rows(range)?, cells.iter().map(|cell| cell.payload == 1).collect()))
    }
}

#[derive(Serialize)]
pub struct Describe {
    pairs: Pairs,
    both_ways: Graph,
    structure: Option<Matrix>,
    content: Option<Matrix>,
}

fn name(stripe: usize) -> String {
    format!("clues-{stripe}")
}

impl Describe {
    pub fn new(held: &HeldOut, embeddings: Embeddings) -> Self {
        let (structure, content) = (embeddings.structure, embeddings.content.map(|it| it.vectors));
        Self { pairs: held.pairs.clone(), both_ways: held.both_ways.clone(), structure, content }
    }

    /// A thread holds the neighbours of both ends, and of one node between them.
    fn thread_bytes(&self) -> usize {
        3 * 4 * self.both_ways.shape.max_degree + 1
    }

    fn fixed_bytes(&self) -> usize {
        4 * self.both_ways.shape.nodes + scan_bytes(&self.both_ways)
    }
}

impl Stage for Describe {
    /// The number of stripes.
    type Plan = usize;
    type Output = Described;
    const NAME: &'static str = "pair-features";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let cost = self.cost(&1);
        require("describing pairs of nodes", cost.memory, limits.memory)?;
        Ok(limits.tasks_for(cost.seconds, self.pairs.count()))
    }

    fn cost(&self, _: &usize) -> Cost {
        let reads = 4 + SAMPLE * if self.content.is_some() { 3 } else { 1 };
        Cost {
            memory: self.fixed_bytes() + self.thread_bytes(),
            elastic: self.both_ways.shape.bytes(),
            spill: 0,
            seconds: 8e-7 * (reads * self.pairs.count()) as f64,
        }
    }

    fn tasks(&self, &stripes: &usize) -> Vec<Task> {
        let task = |index| {
            let pairs = part(self.pairs.count(), stripes, index).len();
            Task::new(pairs).writes(name(index), Retention::Kept, size_of::<Clues>() * pairs)
        };
        (0..stripes).map(task).collect()
    }

    fn run(&self, &stripes: &usize, index: usize, ctx: &TaskContext) -> Result<()> {
        let mut degrees = Vec::with_capacity(self.both_ways.shape.nodes);
        self.both_ways.visit_rows(BLOCK, |_, arcs| {
            degrees.push(arcs.targets.len() as u32);
            ctx.progress.check()
        })?;
        let room = ctx.memory.saturating_sub(self.fixed_bytes());
        let is_mapped = self.both_ways.shape.bytes() <= room;
        let at_once = if is_mapped { usize::MAX } else { room / self.thread_bytes() };
        let open = |matrix: &Option<Matrix>| matrix.as_ref().map(Matrix::open).transpose();
        let (structure, content) = (open(&self.structure)?, open(&self.content)?);
        let witness = Witness {
            neighbours: &self.both_ways.neighbours(is_mapped)?,
            degrees: &degrees,
            structure: structure.as_ref(),
            content: content.as_ref(),
        };
        let cells = self.pairs.cells.open()?;
        let describe = |tile: Range<usize>| {
            let mut clues = Vec::with_capacity(tile.len());
            for pairs in cells.values::<Cell>(tile)?.chunk_by(|a, b| a.row == b.row) {
                let first = witness.end(pairs[0].row)?;
                for pair in pairs {
                    clues.push(witness.clues(&first, &witness.end(pair.column)?)?);
                }
            }
            ctx.progress.advance(clues.len() as u64).map(|()| clues)
        };
        let stripe = part(self.pairs.count(), stripes, index);
        ctx.write(&name(index), |file| {
            map_few_in_order(stripe, 512, at_once, describe, |clues| file.put(&clues))
        })
    }

    fn output(&self, &stripes: &usize, files: &Files) -> Result<Described> {
        let stripe = |index| (files.get(&name(index)), part(self.pairs.count(), stripes, index));
        let clues = Matrix::of_stripes(Clues::WIDTH, (0..stripes).map(stripe));
        Ok(Described { pairs: self.pairs.clone(), clues })
    }
}
