//! The stage that takes edges out of a graph, and lists them with as many non-edges.

use serde::{Deserialize, Serialize};

use super::reader::Citations;
use super::scan::{BLOCK, scan_bytes};
use super::{LinkProtocol, NonEdges, forest, sides};
use crate::budget::{MIB, require};
use crate::data::csr::{Graph, GraphWriter, Shape};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::storage::file::FileRef;
use crate::storage::sort::{Cell, Sorter};

/// The held-out arcs in both directions, ascending. A payload of one marks those to be listed.
const HELD: &str = "held.cells";
const PAIRS: &str = "pairs.cells";
const COUNTS: &str = "counts";
const GRAPHS: [&str; 2] = ["undirected", "directed"];

/// Held-out edges and non-edges.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pairs {
    /// A [`Cell`] for each, ascending, the lesser node as its row. An edge's payload is one.
    pub cells: FileRef,
    /// The number of edges.
    pub edges: usize,
    /// The number of non-edges.
    pub non_edges: usize,
}

impl Pairs {
    /// The number of pairs of both kinds.
    pub fn count(&self) -> usize {
        self.edges + self.non_edges
    }
}

/// A graph less some of its edges.
#[derive(Clone, Debug)]
pub struct HeldOut {
    /// What is left.
    pub rest: Citations,
    /// The pairs to rank.
    pub pairs: Pairs,
}

#[derive(Serialize)]
pub struct HoldOut {
    graph: Citations,
    /// How many edges should go.
    wanted: usize,
    /// The most of them that are listed.
    listed: usize,
    non_edges: NonEdges,
    seed: u64,
}

fn shape_name(graph: usize) -> String {
    format!("{}.shape", GRAPHS[graph])
}

impl HoldOut {
    /// Removes a random share of the edges, or as many as can go without splitting a component.
    pub fn new(graph: &Citations, protocol: LinkProtocol, listed: usize, seed: u64) -> Self {
        let edges = graph.both_ways.shape.arcs / 2;
        let wanted = (edges as f64 * protocol.hold_out).round().max(1.0) as usize;
        let non_edges = protocol.non_edges;
        Self { graph: graph.clone(), wanted, listed: listed.min(wanted), non_edges, seed }
    }

    /// The graphs that [`GRAPHS`] names.
    fn graphs(&self) -> [&Graph; 2] {
        [&self.graph.both_ways, &self.graph.arcs]
    }

    /// Writes the arcs to hold out.
    fn choose(&self, ctx: &TaskContext) -> Result<()> {
        let spare = forest::spare_edges(&self.graph.both_ways, self.seed, ctx)?;
        let count = spare.len::<[u32; 2]>()?;
        let mut arcs = ctx.sorter(MIB);
        let mut left = count.min(self.wanted);
        let mut chosen = spare.cursor::<[u32; 2]>(count - left..count, MIB / 8);
        while let Some([lesser, greater]) = chosen.next()? {
            let is_listed = left <= self.listed;
            arcs.push(Cell { row: lesser, column: greater, payload: is_listed.into() })?;
            arcs.push(Cell { row: greater, column: lesser, payload: 0 })?;
            left -= 1;
        }
        ctx.write(HELD, |file| arcs.finish(|arc| file.put(&[arc])))
    }

    /// Draws the non-edges, and merges them with the listed edges.
    fn list(&self, ctx: &TaskContext) -> Result<()> {
        let held = ctx.file(HELD).open()?;
        let edges = (held.len::<Cell>()? / 2).min(self.listed);
        let drawn = self.non_edges.draw(&self.graph, &held, edges, self.seed, ctx)?;
        ctx.write(PAIRS, |file| {
            let mut held = held.scan::<Cell>()?;
            let mut drawn = drawn.scan::<[u32; 2]>()?;
            loop {
                let edge = held.next()?;
                let is_due = |pair: &_| edge.is_none_or(|edge| *pair < [edge.row, edge.column]);
                while let Some([row, column]) = drawn.next_if(is_due)? {
                    file.put(&[Cell { row, column, payload: 0 }])?;
                }
                let Some(edge) = edge else { return Ok(()) };
                if edge.payload == 1 {
                    file.put(&[edge])?;
                }
            }
        })?;
        ctx.save(COUNTS, &(edges, drawn.len::<[u32; 2]>()?))
    }

    /// Writes one of the graphs without the held-out arcs.
    fn write_rest(&self, index: usize, ctx: &TaskContext) -> Result<()> {
        let graph = self.graphs()[index];
        let held = ctx.file(HELD).open()?;
        let mut rest = GraphWriter::create(ctx, GRAPHS[index], graph.shape.weighted)?;
        let mut held = held.scan::<Cell>()?;
        graph.visit_rows(BLOCK, |node, arcs| {
            for (at, &target) in arcs.targets.iter().enumerate() {
                while held.next_if(|arc| (arc.row, arc.column) < (node, target))?.is_some() {}
                if held.next_if(|arc| (arc.row, arc.column) == (node, target))?.is_none() {
                    rest.push(node, target, arcs.weight(at) as f32)?;
                }
            }
            ctx.progress.advance(arcs.targets.len() as u64 / 4)
        })?;
        ctx.save(&shape_name(index), &rest.finish(graph.shape.nodes, ctx)?)
    }
}

impl Stage for HoldOut {
    type Plan = ();
    type Output = HeldOut;
    const NAME: &'static str = "hold-out-edges";
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("holding out edges", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let Shape { nodes, arcs, .. } = self.graph.both_ways.shape;
        Cost {
            memory: sides::NODE_BYTES * nodes
                + scan_bytes(&self.graph.both_ways)
                + Sorter::LEAST_MEMORY,
            elastic: size_of::<Cell>() * (arcs / 2).max(2 * self.wanted),
            spill: 14 * arcs + 84 * self.wanted,
            seconds: 0.01 + 2e-7 * arcs as f64 + 4e-6 * self.wanted as f64,
        }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let choose = Task::new(self.graph.both_ways.shape.arcs);
        let choose =
            choose.writes(HELD, Retention::Checkpoint, 2 * size_of::<Cell>() * self.wanted);
        let list = Task::new(self.listed).reads([HELD]).writes(COUNTS, Retention::Kept, 32);
        let list = list.writes(PAIRS, Retention::Kept, 2 * size_of::<Cell>() * self.listed);
        let rest = self.graphs().into_iter().enumerate().map(|(index, graph)| {
            let task = Task::new(graph.shape.arcs / 4).reads([HELD]);
            let task = task.writes(shape_name(index), Retention::Kept, 32);
            Graph::declare(task, GRAPHS[index], graph.shape)
        });
        [choose, list].into_iter().chain(rest).collect()
    }

    fn run(&self, (): &(), index: usize, ctx: &TaskContext) -> Result<()> {
        match index {
            0 => self.choose(ctx),
            1 => self.list(ctx),
            _ => self.write_rest(index - 2, ctx),
        }
    }

    fn output(&self, (): &(), files: &Files) -> Result<HeldOut> {
        let rest = |index: usize| -> Result<Graph> {
            let shape = files.value_or(&shape_name(index), self.graphs()[index].shape)?;
            Ok(Graph::new(files, GRAPHS[index], shape))
        };
        let (edges, non_edges) = files.value_or(COUNTS, (self.listed, self.listed))?;
        let pairs = Pairs { cells: files.get(PAIRS), edges, non_edges };
        Ok(HeldOut { rest: Citations { both_ways: rest(0)?, arcs: rest(1)? }, pairs })
    }
}
