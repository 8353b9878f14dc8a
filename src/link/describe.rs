//! The stage that writes the features of every pair.

use std::ops::Range;

use serde::Serialize;

use super::features::{CONTENT_SAMPLE, Describer, PairFeatures, thread_bytes};
use super::hold_out::Pairs;
use super::paths::Paths;
use super::query::Query;
use super::reader::LinkInputs;
use crate::budget::require;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::parallel::{map_few_in_order, part};
use crate::storage::file::FileRef;
use crate::storage::sort::Cell;

/// Pairs with their [`PairFeatures`].
#[derive(Serialize)]
pub struct Described {
    pub pairs: Pairs,
    /// Each file of features, and the pairs that it holds.
    stripes: Vec<(FileRef, Range<usize>)>,
}

impl Described {
    /// The features of the pairs in `range`, and whether each is an edge.
    pub fn read(&self, range: Range<usize>) -> Result<(Vec<PairFeatures>, Vec<bool>)> {
        let mut features = Vec::with_capacity(range.len());
        for (file, held) in &self.stripes {
            let overlap = range.start.max(held.start)..range.end.min(held.end);
            if !overlap.is_empty() {
                let places = overlap.start - held.start..overlap.end - held.start;
                features.extend(file.open()?.values::<PairFeatures>(places)?);
            }
        }
        let cells: Vec<Cell> = self.pairs.cells.open()?.values(range)?;
        Ok((features, cells.iter().map(|cell| cell.payload == 1).collect()))
    }
}

/// The lesser node of a pair is its query, so that the order says nothing of an edge.
#[derive(Serialize)]
pub struct Describe {
    pub pairs: Pairs,
    pub inputs: LinkInputs,
}

fn name(stripe: usize) -> String {
    format!("features-{stripe}")
}

impl Stage for Describe {
    /// The number of stripes.
    type Plan = usize;
    type Output = Described;
    const NAME: &'static str = "pair-features";
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let cost = self.cost(&1);
        require("describing pairs of nodes", cost.memory, limits.memory)?;
        Ok(limits.tasks_for(cost.seconds, self.pairs.count()))
    }

    fn cost(&self, _: &usize) -> Cost {
        let reads = 4 + if self.inputs.content.is_some() { CONTENT_SAMPLE[0] } else { 0 };
        let queries = self.pairs.count().min(self.inputs.nodes);
        Cost {
            memory: self.inputs.least_memory() + thread_bytes(&self.inputs),
            elastic: self.inputs.elastic_memory(),
            spill: 0,
            seconds: 8e-7 * (reads * self.pairs.count()) as f64 + 6e-5 * queries as f64,
        }
    }

    fn tasks(&self, &stripes: &usize) -> Vec<Task> {
        let task = |index| {
            let pairs = part(self.pairs.count(), stripes, index).len();
            Task::new(pairs).writes(name(index), Retention::Kept, size_of::<PairFeatures>() * pairs)
        };
        (0..stripes).map(task).collect()
    }

    fn run(&self, &stripes: &usize, index: usize, ctx: &TaskContext) -> Result<()> {
        let thread_bytes = thread_bytes(&self.inputs);
        let reader = self.inputs.open(ctx.memory.saturating_sub(2 * thread_bytes))?;
        let at_once = ctx.memory.saturating_sub(reader.bytes) / thread_bytes;
        let cells = self.pairs.cells.open()?;
        let describe = |tile: Range<usize>| {
            let mut features = Vec::with_capacity(tile.len());
            let mut paths = Paths::default();
            for pairs in cells.values::<Cell>(tile)?.chunk_by(|a, b| a.row == b.row) {
                let query = Query::of_node(&reader, pairs[0].row, &[])?;
                let describer = Describer::new(&query, &mut paths)?;
                for pair in pairs {
                    features.push(describer.features(pair.column)?);
                }
            }
            ctx.progress.advance(features.len() as u64).map(|()| features)
        };
        let stripe = part(self.pairs.count(), stripes, index);
        ctx.write(&name(index), |file| {
            map_few_in_order(stripe, 512, at_once, describe, |features| file.put(&features))
        })
    }

    fn output(&self, &stripes: &usize, files: &Files) -> Result<Described> {
        let stripe = |index| (files.get(&name(index)), part(self.pairs.count(), stripes, index));
        Ok(Described { pairs: self.pairs.clone(), stripes: (0..stripes).map(stripe).collect() })
    }
}
