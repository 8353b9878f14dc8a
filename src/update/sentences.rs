//! The batches' texts, through the run's sentence encoder.

use serde::Serialize;

use super::node_set::{NodeMask, NodeSet};
use super::single_task::SingleTask;
use super::vectors::Patch;
use crate::content::Sentences;
use crate::data::ids::Titles;
use crate::data::matrix::{Matrix, tile_rows};
use crate::data::strings::{Strings, StringsWriter};
use crate::engine::driver::Driver;
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::parallel::pieces;

const NODES: &str = "nodes";
const TEXTS: &str = "texts";
const PLACES: &str = "places.u32";

/// The vectors of the `batches`' texts. It replaces only those that differ from the `run`'s.
pub fn encode_new_texts(
    driver: &mut impl Driver,
    run: &Sentences,
    batches: &[Titles],
    universe: usize,
) -> Result<Patch> {
    let (held, texts) = driver.stage("new texts", LatestTexts { batches, universe })?;
    let patch = Patch::of(held.clone(), run.encode(driver, texts, held.count)?);
    let stage = ChangedRows { base: &run.vectors, patch: &patch };
    Ok(Patch { replaced: driver.stage("changed texts", stage)?, ..patch })
}

/// The stage that finds the nodes with a text, and the latest of each, numbered from zero.
#[derive(Serialize)]
struct LatestTexts<'a> {
    batches: &'a [Titles],
    universe: usize,
}

impl SingleTask for LatestTexts<'_> {
    /// The number of texts, and their length.
    type Sizes = (usize, usize);
    type Output = (NodeSet, Titles);
    const NAME: &'static str = "latest-texts";

    fn memory(&self) -> usize {
        NodeSet::bytes(self.universe)
    }

    fn task(&self) -> Task {
        let count = self.batches.iter().map(|batch| batch.texts.len).sum();
        let bytes = self.batches.iter().map(|batch| batch.texts.bytes).sum();
        let task = Strings::declare(Task::new(self.universe), TEXTS, count, bytes);
        NodeSet::declare(task, NODES, self.universe).writes(PLACES, Retention::Kept, 4 * count)
    }

    fn write(&self, ctx: &TaskContext) -> Result<(usize, usize)> {
        let mut nodes = NodeMask::new(self.universe);
        let mut texts = StringsWriter::create(ctx, TEXTS)?;
        let mut places = ctx.create(PLACES)?;
        for tile in pieces(0..self.universe, 1 << 12) {
            ctx.progress.advance(tile.len() as u64)?;
            let given = self.batches.iter().map(|batch| batch.places(tile.clone()));
            let given = given.collect::<Result<Vec<_>>>()?;
            for (at, node) in (tile.start as u32..tile.end as u32).enumerate() {
                let mut batches = self.batches.iter().zip(&given);
                if let Some((latest, _)) = batches.rfind(|(_, places)| places[at].is_some()) {
                    nodes.insert(node);
                    places.put(&[texts.push(latest.get(node)?.as_bytes())? as u32])?;
                }
            }
        }
        nodes.save(ctx, NODES)?;
        ctx.commit(places)?;
        texts.finish(ctx)
    }

    fn describe(&self, (count, bytes): (usize, usize), files: &Files) -> Self::Output {
        let texts = Strings::new(files, TEXTS, count, bytes);
        (
            NodeSet::new(files, NODES, self.universe, count),
            Titles { texts, places: files.get(PLACES) },
        )
    }
}

/// The stage that finds the nodes whose row in `patch` differs from that in `base`.
#[derive(Serialize)]
struct ChangedRows<'a> {
    base: &'a Matrix,
    patch: &'a Patch,
}

impl SingleTask for ChangedRows<'_> {
    type Sizes = usize;
    type Output = NodeSet;
    const NAME: &'static str = "changed-rows";

    fn memory(&self) -> usize {
        2 * NodeSet::bytes(self.patch.held.universe)
    }

    fn task(&self) -> Task {
        NodeSet::declare(Task::new(self.patch.held.count), NODES, self.patch.held.universe)
    }

    fn write(&self, ctx: &TaskContext) -> Result<usize> {
        let Patch { held, matrix, .. } = self.patch;
        let index = held.index()?;
        let base = self.base.open()?;
        let patch = matrix.open()?;
        let mut changed = NodeMask::new(held.universe);
        for rows in pieces(0..held.count, tile_rows(matrix.width)) {
            ctx.progress.advance(rows.len() as u64)?;
            let nodes = index.nodes(rows.clone());
            let old = base.select(&nodes)?;
            let new = patch.rows(rows)?;
            changed.extend(
                (0..nodes.len()).filter(|&at| old.row(at) != new.row(at)).map(|at| nodes[at]),
            );
        }
        changed.save(ctx, NODES)
    }

    fn describe(&self, count: usize, files: &Files) -> NodeSet {
        NodeSet::new(files, NODES, self.patch.held.universe, count)
    }
}
