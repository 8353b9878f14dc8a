//! Graphs laid over each other: what the batches add, and any part of the whole.

use serde::Serialize;

use super::node_set::{NodeMask, NodeSet};
use super::single_task::SingleTask;
use crate::budget::MIB;
use crate::data::csr::{Arcs, Csr, Graph, GraphWriter, Shape};
use crate::engine::stage::{Files, Task, TaskContext};
use crate::error::Result;

/// How far a reader moves through a graph's files before it gives their pages back.
const BLOCK_BYTES: usize = MIB;
const GRAPH: &str = "graph";

/// Reads the rows of ascending nodes, with one block resident.
struct RowReader {
    csr: Csr,
    released_at: usize,
}

impl RowReader {
    fn open(graph: &Graph) -> Result<Self> {
        Ok(Self { csr: graph.open()?, released_at: 0 })
    }

    fn arcs(&mut self, node: u32) -> Arcs<'_> {
        if let Some(&first) = self.csr.rows().offsets.get(node as usize) {
            let position = 8 * node as usize + 12 * first as usize;
            if position.abs_diff(self.released_at) > BLOCK_BYTES {
                self.csr.release();
                self.released_at = position;
            }
        }
        self.csr.rows().arcs(node)
    }
}

/// Graphs whose arcs count together. Of two weights for one arc, the later holds.
#[derive(Clone, Default, Serialize)]
pub struct Layers(pub Vec<Graph>);

impl Layers {
    /// An upper bound on the shape of their union.
    fn shape(&self, nodes: usize) -> Shape {
        let shapes = self.0.iter().map(|graph| graph.shape);
        Shape {
            nodes,
            arcs: shapes.clone().map(|shape| shape.arcs).sum(),
            max_degree: shapes.clone().map(|shape| shape.max_degree).sum(),
            weighted: shapes.clone().any(|shape| shape.weighted),
        }
    }

    /// The memory of reading them.
    pub fn memory(&self) -> usize {
        let resident = self.0.iter().map(|graph| graph.shape.resident(BLOCK_BYTES));
        resident.sum::<usize>() + 16 * self.shape(0).max_degree
    }

    pub fn open(&self) -> Result<LayersReader> {
        let readers = self.0.iter().map(RowReader::open).collect::<Result<_>>()?;
        Ok(LayersReader { readers, row: Vec::new() })
    }
}

/// Open [`Layers`], for ascending nodes.
pub struct LayersReader {
    readers: Vec<RowReader>,
    row: Vec<(u32, f32)>,
}

impl LayersReader {
    /// The neighbours of `node`, ascending, with their weights.
    pub fn row(&mut self, node: u32) -> &[(u32, f32)] {
        self.row.clear();
        let mut filled_layers = 0;
        for reader in self.readers.iter_mut().rev() {
            let arcs = reader.arcs(node);
            let targets = arcs.targets.iter().enumerate();
            self.row.extend(targets.map(|(at, &target)| (target, arcs.weight(at) as f32)));
            filled_layers += usize::from(!arcs.targets.is_empty());
        }
        if filled_layers > 1 {
            self.row.sort_by_key(|arc| arc.0);
            self.row.dedup_by_key(|arc| arc.0);
        }
        &self.row
    }
}

/// The stage that finds the arcs of the batches that the run lacks, or has with another weight.
#[derive(Serialize)]
pub struct AddEdges {
    pub base: Layers,
    pub batches: Layers,
    /// The nodes of the run.
    pub known: usize,
    pub universe: usize,
}

/// What [`AddEdges`] found.
#[derive(Clone)]
pub struct AddedEdges {
    pub graph: Graph,
    /// The new nodes that an arc leaves.
    pub new_sources: NodeSet,
    /// The run's nodes that have an added arc to another of them.
    pub relinked: NodeSet,
}

const NEW_SOURCES: &str = "new-sources";
const RELINKED: &str = "relinked";

impl SingleTask for AddEdges {
    type Sizes = (Shape, usize, usize);
    type Output = AddedEdges;
    const NAME: &'static str = "add-edges";

    fn memory(&self) -> usize {
        self.base.memory() + self.batches.memory() + 2 * NodeSet::bytes(self.universe)
    }

    fn task(&self) -> Task {
        let shape = self.batches.shape(self.universe);
        let task = Graph::declare(Task::new(shape.arcs), GRAPH, shape);
        let task = NodeSet::declare(task, NEW_SOURCES, self.universe);
        NodeSet::declare(task, RELINKED, self.universe)
    }

    fn write(&self, ctx: &TaskContext) -> Result<Self::Sizes> {
        let weighted = self.batches.shape(0).weighted;
        let mut base = self.base.open()?;
        let mut batches = self.batches.open()?;
        let mut added = GraphWriter::create(ctx, GRAPH, weighted)?;
        let mut new_sources = NodeMask::new(self.universe);
        let mut relinked = NodeMask::new(self.universe);
        let mut reaches_run = false;
        for node in 0..self.universe as u32 {
            let given = batches.row(node);
            if given.is_empty() {
                continue;
            }
            reaches_run |= (node.min(given[0].0) as usize) < self.known;
            let held = base.row(node);
            for &(target, weight) in given {
                // A stored weight is a difference of running totals, and so may be rounded.
                let is_same = |at: usize| !weighted || (held[at].1 - weight).abs() <= 1e-5 * weight;
                if held.binary_search_by_key(&target, |arc| arc.0).is_ok_and(is_same) {
                    continue;
                }
                added.push(node, target, weight)?;
                if node as usize >= self.known {
                    new_sources.insert(node);
                } else if (target as usize) < self.known {
                    relinked.insert(node);
                }
            }
            ctx.progress.advance(given.len() as u64)?;
        }
        let shape = added.finish(self.universe, ctx)?;
        if shape.arcs > 0 && !reaches_run {
            ctx.progress.note("no new edge reaches a node of the run: are the ids spelled alike?");
        }
        Ok((shape, new_sources.save(ctx, NEW_SOURCES)?, relinked.save(ctx, RELINKED)?))
    }

    fn describe(&self, (shape, new_sources, relinked): Self::Sizes, files: &Files) -> AddedEdges {
        AddedEdges {
            graph: Graph::new(files, GRAPH, shape),
            new_sources: NodeSet::new(files, NEW_SOURCES, self.universe, new_sources),
            relinked: NodeSet::new(files, RELINKED, self.universe, relinked),
        }
    }
}

/// The stage that writes the graph among some nodes, which it numbers from zero.
#[derive(Serialize)]
pub struct SelectGraph {
    pub layers: Layers,
    pub nodes: NodeSet,
}

impl SingleTask for SelectGraph {
    type Sizes = Shape;
    type Output = Graph;
    const NAME: &'static str = "select-graph";

    fn memory(&self) -> usize {
        self.layers.memory() + NodeSet::bytes(self.nodes.universe)
    }

    fn task(&self) -> Task {
        Graph::declare(Task::new(self.nodes.count), GRAPH, self.layers.shape(self.nodes.count))
    }

    fn write(&self, ctx: &TaskContext) -> Result<Shape> {
        let index = self.nodes.index()?;
        let is_all = self.nodes.is_all();
        let mut layers = self.layers.open()?;
        let mut graph = GraphWriter::create(ctx, GRAPH, self.layers.shape(0).weighted)?;
        for (source, node) in (0..).zip(index.mask.iter()) {
            for &(target, weight) in layers.row(node) {
                if let Some(target) = if is_all { Some(target) } else { index.position(target) } {
                    graph.push(source, target, weight)?;
                }
            }
            ctx.progress.advance(1)?;
        }
        graph.finish(self.nodes.count, ctx)
    }

    fn describe(&self, shape: Shape, files: &Files) -> Graph {
        Graph::new(files, GRAPH, shape)
    }
}
