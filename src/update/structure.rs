//! Structure vectors for nodes that have none: the mean direction of their neighbours'. The run's
//! own vectors stay as they are, so whatever was built on them still holds.

use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;
use serde::Serialize;

use super::graph::Layers;
use super::node_set::{NodeIndex, NodeMask, NodeSet};
use super::single_task::SingleTask;
use super::vectors::Patch;
use crate::data::csr::Graph;
use crate::data::matrix::{Matrix, tile_rows};
use crate::data::parts::{Part, Parts};
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::{flat, flat_mut, row, rows_mut};
use crate::math::vector::{add_scaled, set_length};
use crate::parallel::pieces;
use crate::storage::file::Reader;

/// How far vectors travel along the edges between nodes that have none.
const ROUNDS: usize = 4;
/// A mean of more neighbours would hardly differ, so evenly spaced ones stand for a hub's.
const MOST_NEIGHBOURS: usize = 128;
/// The nodes of one piece of work, and the pieces whose arcs are held at once.
const TILE_NODES: usize = 32;
const TILES: usize = 32;

const NODES: &str = "nodes";
const VECTORS: &str = "vectors.f32";

/// A neighbour, the row of the sum that it goes into, and its weight.
type Term = (u32, u32, f32);

/// The stage.
#[derive(Serialize)]
pub struct InferStructure {
    pub base: Matrix,
    /// The whole graph.
    pub layers: Layers,
    /// The edges that the run lacks.
    pub added: Graph,
}

impl InferStructure {
    fn universe(&self) -> usize {
        self.added.shape.nodes
    }

    fn most_rows(&self) -> usize {
        self.added.shape.arcs.min(self.universe())
    }

    /// The nodes that have an added edge and no vector.
    fn lacking(&self, ctx: &TaskContext) -> Result<NodeMask> {
        let mut added = Layers(vec![self.added.clone()]).open()?;
        let mut linked = (0..self.universe() as u32).filter(|&node| !added.row(node).is_empty());
        let base = self.base.open()?;
        let lacking_among = |nodes: &[u32]| {
            let rows = base.select(nodes)?;
            let zeros = rows.outer_iter().map(|row| row.iter().all(|&value| value == 0.0));
            Ok(nodes
                .iter()
                .zip(zeros)
                .filter(|(_, is_zero)| *is_zero)
                .map(|(&node, _)| node)
                .collect())
        };
        let mut lacking = NodeMask::new(self.universe());
        loop {
            ctx.progress.check()?;
            let nodes = Vec::from_iter(linked.by_ref().take(1 << 14));
            if nodes.is_empty() {
                return Ok(lacking);
            }
            let tiles = nodes.par_chunks(tile_rows(self.base.width)).map(lacking_among);
            lacking.extend(tiles.collect::<Result<Vec<Vec<u32>>>>()?.into_iter().flatten());
        }
    }

    /// Calls `work` on all threads, with tiles of the lacking nodes and their terms, ascending.
    fn each_tile(
        &self,
        lacking: &NodeIndex,
        ctx: &TaskContext,
        work: impl Fn(Range<usize>, Vec<Term>) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut layers = self.layers.open()?;
        for rows in pieces(0..lacking.mask.count(), TILES * TILE_NODES) {
            ctx.progress.check()?;
            let with_terms = |tile: Range<usize>| {
                let mut terms = Vec::new();
                for (sum, node) in (0..).zip(lacking.nodes(tile.clone())) {
                    let arcs = layers.row(node);
                    let heaviest = arcs.iter().fold(f32::MIN_POSITIVE, |most, arc| most.max(arc.1));
                    let taken = arcs.iter().step_by(arcs.len().div_ceil(MOST_NEIGHBOURS));
                    terms.extend(taken.map(|&(other, weight)| (other, sum, weight / heaviest)));
                }
                (tile, terms)
            };
            let tiles = Vec::from_iter(pieces(rows, TILE_NODES).map(with_terms));
            tiles.into_par_iter().try_for_each(|(tile, mut terms)| {
                terms.sort_unstable_by_key(|&(other, sum, _)| (other, sum));
                work(tile, terms)
            })?;
        }
        ctx.progress.advance(1)
    }

    /// For each lacking node, the sum of the unit vectors that its neighbours have in the run.
    fn known_sums(&self, lacking: &NodeIndex, ctx: &TaskContext) -> Result<Reader> {
        let width = self.base.width;
        let base = Parts(vec![Part::unit(&self.base)]).open()?;
        let file = Reader::anonymous(ctx.scratch())?;
        self.each_tile(lacking, ctx, |tile, terms| {
            let mut sums = vec![0.0; tile.len() * width];
            for terms in terms.chunks(tile_rows(2 * width)) {
                let vectors = base.select(&Vec::from_iter(terms.iter().map(|term| term.0)))?;
                for (at, &(_, sum, weight)) in terms.iter().enumerate() {
                    add_scaled(
                        &mut sums[sum as usize * width..][..width],
                        weight,
                        row(&vectors, at),
                    );
                }
            }
            file.write(tile.start * width, &sums)
        })?;
        Ok(file)
    }

    /// The directions of the `known` sums, with the `previous` round's vectors added.
    fn round(
        &self,
        lacking: &NodeIndex,
        known: &Reader,
        previous: Option<&Reader>,
        ctx: &TaskContext,
    ) -> Result<Reader> {
        let width = self.base.width;
        let file = Reader::anonymous(ctx.scratch())?;
        self.each_tile(lacking, ctx, |tile, terms| {
            let mut sums = Array2::zeros((tile.len(), width));
            known.read(tile.start * width, flat_mut(&mut sums))?;
            let mut vector = vec![0.0; width];
            for (other, sum, weight) in terms {
                if let Some((previous, position)) = previous.zip(lacking.position(other)) {
                    previous.read(position as usize * width, &mut vector)?;
                    let sum = &mut flat_mut(&mut sums)[sum as usize * width..][..width];
                    add_scaled(sum, weight, &vector);
                }
            }
            rows_mut(sums.view_mut()).for_each(|sum| set_length(sum, 1.0));
            file.write(tile.start * width, flat(&sums))
        })?;
        Ok(file)
    }
}

impl SingleTask for InferStructure {
    type Sizes = usize;
    type Output = Patch;
    const NAME: &'static str = "infer-structure";

    fn memory(&self) -> usize {
        let terms = 2 * TILES * TILE_NODES * MOST_NEIGHBOURS * size_of::<Term>();
        self.layers.memory() + NodeSet::bytes(self.universe()) + terms
    }

    fn task(&self) -> Task {
        let task = NodeSet::declare(Task::new(1 + ROUNDS), NODES, self.universe());
        task.writes(VECTORS, Retention::Kept, 4 * self.most_rows() * self.base.width)
    }

    fn write(&self, ctx: &TaskContext) -> Result<usize> {
        let lacking = NodeIndex::from(self.lacking(ctx)?);
        let known = self.known_sums(&lacking, ctx)?;
        let mut vectors = self.round(&lacking, &known, None, ctx)?;
        for _ in 1..ROUNDS {
            vectors = self.round(&lacking, &known, Some(&vectors), ctx)?;
        }
        let mut values = pieces(0..vectors.len::<f32>()?, 1 << 16);
        ctx.write(VECTORS, |file| values.try_for_each(|at| file.put(&vectors.values::<f32>(at)?)))?;
        lacking.mask.save(ctx, NODES)
    }

    fn describe(&self, count: usize, files: &Files) -> Patch {
        let stripe = (files.get(VECTORS), 0..count);
        let nodes = NodeSet::new(files, NODES, self.universe(), count);
        Patch::of(nodes, Matrix::of_stripes(self.base.width, [stripe].into_iter()))
    }
}
