//! What the models read of each node.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::content::{Embedded, Weighting};
use crate::data::csr::{Graph, Neighbours};
use crate::data::features::FeaturesReader;
use crate::data::labels::{FOLDS, FoldedLabels};
use crate::data::matrix::{Matrix, MatrixReader};
use crate::data::parts::{Parts, PartsReader};
use crate::error::Result;
use crate::math::dense::row;
use crate::math::sparse::SparseRows;
use crate::propagate::shares::{Layout, entries};
use crate::storage::file::FileRef;

/// A hub is described by an even sample of this many links.
const MOST_LINKS: usize = 512;
/// Consecutive nodes share one read of the graph if they have no more arcs than this.
const SHARED_READ_ARCS: u64 = 1 << 15;

/// What the shares in a [`ClassList`] are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ListKind {
    /// How many neighbours have each label.
    OneHop,
    /// The labels after two damped means.
    TwoHops,
    /// Each fold's probabilities, side by side.
    Predicted,
}

/// Some class [shares](crate::propagate::shares) for every node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassList {
    pub name: String,
    pub matrix: Matrix,
    pub kind: ListKind,
    /// Its weight in a stacker that has few rows to go by.
    pub prior_weight: f32,
}

/// The stored rows of the nodes to classify.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs {
    pub(super) nodes: usize,
    pub(super) labels: FoldedLabels,
    pub(super) layout: Layout,
    /// Content, structure and the smoothed vectors.
    pub(super) vectors: Parts,
    pub(super) content: Option<Embedded>,
    pub(super) graph: Option<Graph>,
    /// `u32`: each node's number in the run that was fitted, if it differs.
    pub(super) run_nodes: Option<FileRef>,
    pub(super) lists: Vec<ClassList>,
}

impl Inputs {
    /// The cells in an average row of weighted features.
    pub(super) fn feature_cells(&self) -> usize {
        self.content.as_ref().map_or(0, Embedded::row_cells)
    }

    /// The cells in an average row of links.
    pub(super) fn link_cells(&self) -> usize {
        let shape = self.graph.as_ref().map(|graph| graph.shape);
        shape.map_or(0, |shape| MOST_LINKS.min(1 + shape.arcs.div_ceil(shape.nodes.max(1))))
    }

    /// The values of one node in the largest array that is read.
    pub(super) fn row_width(&self) -> usize {
        self.vectors.width().max(4 * (self.feature_cells() + self.link_cells()))
    }

    /// The memory of an open reader.
    pub(super) fn reading_bytes(&self) -> usize {
        let content = self.content.as_ref().map_or(0, Embedded::reading_bytes);
        let hub = self.graph.as_ref().map_or(0, |graph| 16 * graph.shape.max_degree);
        self.labels.bytes() + content + hub + self.run_nodes.as_ref().map_or(0, |_| 4 * self.nodes)
    }

    /// The time that reading a node takes, on one core.
    pub(super) fn row_seconds(&self) -> f64 {
        let lists: usize = self.lists.iter().map(|list| list.matrix.width).sum();
        let cells = self.feature_cells() + self.link_cells();
        self.vectors.row_seconds() + 2e-9 * lists as f64 + 8e-9 * cells as f64
    }

    pub(super) fn open(&self) -> Result<InputsReader> {
        let (labelled, folds) = self.labels.load()?;
        let content = |content: &Embedded| Ok((content.features.open()?, content.weighting()?));
        Ok(InputsReader {
            labelled: labelled.nodes,
            folds,
            layout: self.layout,
            vectors: self.vectors.open()?,
            content: self.content.as_ref().map(content).transpose()?,
            graph: self.graph.as_ref().map(|graph| graph.neighbours(false)).transpose()?,
            run_nodes: self.run_nodes.as_ref().map(FileRef::values).transpose()?,
            lists: self.lists.iter().map(|list| list.matrix.open()).collect::<Result<_>>()?,
        })
    }
}

/// Open [`Inputs`], for any thread. It is quickest on ascending nodes.
pub struct InputsReader {
    labelled: Vec<u32>,
    folds: Vec<u8>,
    layout: Layout,
    vectors: PartsReader,
    content: Option<(FeaturesReader, Weighting)>,
    graph: Option<Neighbours>,
    run_nodes: Option<Vec<u32>>,
    lists: Vec<MatrixReader>,
}

/// The inputs of a few nodes.
pub struct NodeRows {
    /// The fold of each that has a training label.
    pub folds: Vec<Option<usize>>,
    pub vectors: Array2<f32>,
    /// The weighted features, before any compression.
    pub features: SparseRows,
    /// A column for each node; a row marks the node itself and its neighbours.
    pub links: SparseRows,
    pub degrees: Vec<f32>,
    lists: Vec<Array2<f32>>,
    list_width: usize,
}

impl NodeRows {
    /// The number of class lists.
    pub fn lists(&self) -> usize {
        self.lists.len()
    }

    /// The shares of the node `at` in one of the lists: its own fold's, or a part of every fold's.
    pub fn shares(&self, list: usize, at: usize) -> impl Iterator<Item = (usize, f32)> + Clone {
        let mut all = row(&self.lists[list], at);
        if let Some(fold) = self.folds[at].filter(|_| all.len() == FOLDS * self.list_width) {
            all = &all[fold * self.list_width..][..self.list_width];
        }
        let part = self.list_width as f32 / all.len() as f32;
        all.chunks(self.list_width)
            .flat_map(entries)
            .map(move |(class, share)| (class, part * share))
    }
}

impl InputsReader {
    pub fn features(&self, nodes: &[u32]) -> Result<SparseRows> {
        let Some((reader, weighting)) = &self.content else { return Ok(SparseRows::default()) };
        Ok(weighting.apply(&reader.select(nodes.iter().copied())?))
    }

    /// Visits the neighbours of each of `nodes`.
    fn visit_neighbours(
        graph: &Neighbours,
        nodes: &[u32],
        mut visit: impl FnMut(u32, &[u32]),
    ) -> Result<()> {
        for run in nodes.chunk_by(|a, b| a + 1 == *b) {
            let first = run[0] as usize;
            if let Neighbours::Read { nodes, offsets, targets } = graph
                && first + run.len() <= *nodes
                && let ends = offsets.values::<u64>(first..first + run.len() + 1)?
                && ends[run.len()] - ends[0] <= SHARED_READ_ARCS
            {
                let targets: Vec<u32> =
                    targets.values(ends[0] as usize..ends[run.len()] as usize)?;
                let place = |at: usize| (ends[at] - ends[0]) as usize;
                (0..run.len()).for_each(|at| visit(run[at], &targets[place(at)..place(at + 1)]));
            } else {
                run.iter().try_for_each(|&node| graph.of(node).map(|all| visit(node, &all)))?;
            }
        }
        Ok(())
    }

    /// The rows of links, of unit length, and each node's degree.
    pub fn links(&self, nodes: &[u32]) -> Result<(SparseRows, Vec<f32>)> {
        let mut rows = SparseRows::default();
        let mut degrees = Vec::new();
        let Some(graph) = &self.graph else { return Ok((rows, vec![0.0; nodes.len()])) };
        let column = |node: u32| self.run_nodes.as_ref().map_or(node, |all| all[node as usize]);
        Self::visit_neighbours(graph, nodes, |node, neighbours| {
            let sample = neighbours.iter().step_by(neighbours.len().div_ceil(MOST_LINKS).max(1));
            let value = (1.0 + sample.len() as f32).sqrt().recip();
            let own = (!neighbours.is_empty()).then_some(&node);
            sample.chain(own).for_each(|&other| rows.push(column(other), value));
            rows.end_row();
            degrees.push(neighbours.len() as f32);
        })?;
        Ok((rows, degrees))
    }

    pub fn rows(&self, nodes: &[u32]) -> Result<NodeRows> {
        let fold = |node| self.labelled.binary_search(node).ok().map(|at| self.folds[at].into());
        let (links, degrees) = self.links(nodes)?;
        Ok(NodeRows {
            folds: nodes.iter().map(fold).collect(),
            vectors: self.vectors.select(nodes)?,
            features: self.features(nodes)?,
            links,
            degrees,
            lists: self.lists.iter().map(|list| list.select(nodes)).collect::<Result<_>>()?,
            list_width: self.layout.width,
        })
    }
}
