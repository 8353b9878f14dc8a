//! gat2vec's bipartite graph between the nodes and their attributes.

use serde::Serialize;

use crate::budget::{self, MIB};
use crate::data::csr::{Graph, GraphWriter, Shape};
use crate::data::features::Features;
use crate::data::labels::Labels;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::{Error, Result};
use crate::parallel::pieces;
use crate::storage::sort::{Cell, Sorter};

const GRAPH: &str = "bipartite";
const SHAPE: &str = "shape";

/// The stage that links each node to its features, and each training node to its classes. The
/// nodes keep their indices, and the attributes follow them.
#[derive(Serialize)]
pub struct AttributeGraph {
    /// The number of nodes.
    pub nodes: usize,
    /// The features. Each positive value is a link of that weight.
    pub features: Option<Features>,
    /// The training labels, for gat2vec-wl.
    pub labels: Option<Labels>,
}

impl AttributeGraph {
    fn columns(&self) -> usize {
        self.features.as_ref().map_or(0, |features| features.profile.columns)
    }

    fn expected(&self) -> Shape {
        let profile = self.features.as_ref().map(|features| features.profile).unwrap_or_default();
        let (labelled, classes) =
            self.labels.as_ref().map_or((0, 0), |labels| (labels.count, labels.classes));
        Shape {
            nodes: self.nodes + profile.columns + classes,
            arcs: 2 * (profile.cells + labelled),
            max_degree: self.nodes / 2,
            weighted: profile.fractional || profile.greatest > 1.0,
        }
    }

    fn reserved(&self) -> usize {
        let profile = self.features.as_ref().map(|features| features.profile).unwrap_or_default();
        let labels = self.labels.as_ref().map_or(0, Labels::bytes);
        3 * MIB + profile.index_bytes() + 24 * profile.largest_batch + labels
    }

    fn links(
        &self,
        ctx: &TaskContext,
        mut link: impl FnMut(u32, usize, f32) -> Result<()>,
    ) -> Result<()> {
        if let Some(features) = &self.features {
            let reader = features.open()?;
            for nodes in pieces(0..features.profile.rows, features.profile.batch_rows) {
                let rows = reader.rows(nodes.clone())?;
                for (row, node) in nodes.enumerate() {
                    let (columns, values) = rows.row(row);
                    let mut cells = columns.iter().zip(values);
                    cells.try_for_each(|(&column, &value)| {
                        link(node as u32, column as usize, value)
                    })?;
                }
                ctx.progress.advance(rows.values.len() as u64)?;
            }
        }
        let labelled = self.labels.as_ref().map(Labels::load).transpose()?.unwrap_or_default();
        for (position, &node) in labelled.nodes.iter().enumerate() {
            let mut classes = labelled.classes(position).iter();
            classes.try_for_each(|&class| link(node, self.columns() + class as usize, 1.0))?;
        }
        Ok(())
    }
}

impl Stage for AttributeGraph {
    type Plan = ();
    type Output = Graph;
    const NAME: &'static str = "attribute-graph";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        if self.features.as_ref().is_some_and(|features| features.profile.least < 0.0) {
            return Err(Error::invalid(
                "gat2vec walks over attributes such as words or tags, but these features have negative values",
            ));
        }
        budget::require("the attribute graph", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let arcs = self.expected().arcs;
        let memory = self.reserved() + Sorter::LEAST_MEMORY;
        let bytes = size_of::<Cell>() * arcs;
        Cost { memory, elastic: bytes, spill: bytes, seconds: arcs as f64 * 6e-8 }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let task = Task::new(self.expected().arcs).writes(SHAPE, Retention::Kept, 64);
        vec![Graph::declare(task, GRAPH, self.expected())]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let mut sorter = ctx.sorter(self.reserved());
        self.links(ctx, |node, attribute, weight| {
            let attribute = (self.nodes + attribute) as u32;
            sorter.push(Cell::new(node, attribute, weight))?;
            sorter.push(Cell::new(attribute, node, weight))
        })?;
        let mut graph = GraphWriter::create(ctx, GRAPH, self.expected().weighted)?;
        sorter.finish(|cell| graph.push(cell.row, cell.column, cell.value()))?;
        ctx.save(SHAPE, &graph.finish(self.expected().nodes, ctx)?)
    }

    fn output(&self, (): &(), files: &Files) -> Result<Graph> {
        Ok(Graph::new(files, GRAPH, files.value_or(SHAPE, self.expected())?))
    }
}
