//! Asks the classifier about one node many times, each time with something left out.
//!
//! Every variant is a copy of the node's neighbourhood. No edge joins two copies, so one pass of the
//! classifier over all of them answers for each.

use serde::Serialize;

use super::content::{declare_features, write_features, written_features};
use super::extended::Extended;
use super::graph::Layers;
use super::labels::{SelectLabels, SelectedLabels};
use super::neighbourhood::FindNeighbourhood;
use super::node_set::Union;
use super::single_task::SingleTask;
use crate::classify::{self, Embeddings};
use crate::data::csr::{Graph, GraphWriter, Shape};
use crate::data::features::Profile;
use crate::data::matrix::Matrix;
use crate::data::predictions::Rankings;
use crate::engine::driver::{Driver, Within};
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::row;
use crate::outcome::{Model, Outcome};

/// About the most nodes and feature values of all copies together.
const MOST_NODES: usize = 20_000;
const MOST_CELLS: usize = 4_000_000;
/// The fewest nodes that a copy is allowed, however many copies there are.
const FEWEST_NODES: usize = 32;

const GRAPH: &str = "graph";
const STRUCTURE: &str = "structure.f32";
const SENTENCES: &str = "sentences.f32";

/// What the node keeps in one copy. A training node keeps its label, so that the models of its own
/// fold answer, which never saw it.
#[derive(Clone, Copy, Serialize)]
pub struct Variant {
    pub content: bool,
    pub structure: bool,
    pub neighbours: bool,
    /// A column of its content that is left out.
    pub without_column: Option<u32>,
}

impl Variant {
    pub const WHOLE: Self =
        Self { content: true, structure: true, neighbours: true, without_column: None };
}

/// What `model` says of `node` in each of the `variants`.
pub fn predict_variants(
    driver: &mut impl Driver,
    run: &Outcome,
    model: &Model,
    node: u32,
    variants: &[Variant],
) -> Result<Rankings> {
    let whole = Extended::of(run);
    let profile = run.embeddings.content.as_ref().map(|content| content.features.profile);
    let row_cells = profile.map_or(1, |profile| profile.cells / profile.filled_rows.max(1));
    let limit = (MOST_NODES.min(MOST_CELLS / row_cells.max(1)) / variants.len()).max(FEWEST_NODES);
    let ranges = Vec::from_iter(std::iter::once(node as usize..node as usize + 1));
    let seeds =
        driver.stage("node", Union { universe: whole.universe, sets: Vec::new(), ranges })?;
    let search = FindNeighbourhood { layers: whole.layers(), seeds, limit };
    let nodes = driver.stage("neighbourhood", search)?.nodes;
    let position = nodes.index()?.position(node).expect("a seed is in its neighbourhood");

    let stage = CopyNeighbourhood {
        embeddings: whole.select(&mut Within("neighbourhood", driver), &nodes)?,
        position,
        variants: variants.to_vec(),
    };
    let mut copies = driver.stage("copies", stage)?;
    if let Some(content) = &mut copies.content {
        *content = content.encode_rows(driver, &content.features)?;
    }
    let stage =
        SelectLabels { train: model.train.clone(), nodes: nodes.clone(), copies: variants.len() };
    let SelectedLabels { train, run_nodes } = driver.stage("labels", stage)?;
    let classified = classify::apply(driver, &model.classified, &copies, &train, Some(&run_nodes))?;
    let rows = (0..variants.len()).map(|copy| (copy * nodes.count) as u32 + position);
    classified.predictions.open()?.select(&Vec::from_iter(rows))
}

/// The stage that writes the copies, but for their content vectors.
#[derive(Serialize)]
struct CopyNeighbourhood {
    /// Those of the neighbourhood.
    embeddings: Embeddings,
    /// Which of its nodes is explained.
    position: u32,
    variants: Vec<Variant>,
}

impl CopyNeighbourhood {
    fn rows(&self) -> usize {
        self.embeddings.nodes * self.variants.len()
    }

    /// Each row of the copies: its node in the neighbourhood, its copy's first row, and its variant.
    fn each_row(&self) -> impl Iterator<Item = (u32, u32, Variant)> {
        let count = self.embeddings.nodes as u32;
        let copies = (0..).step_by(count as usize).zip(self.variants.iter().copied());
        copies.flat_map(move |(first, variant)| (0..count).map(move |node| (node, first, variant)))
    }

    fn shape(&self) -> Shape {
        let shape = self.embeddings.graph.as_ref().map(|graph| graph.shape).unwrap_or_default();
        Shape { nodes: self.rows(), arcs: shape.arcs * self.variants.len(), ..shape }
    }

    fn profile(&self) -> Profile {
        let content = self.embeddings.content.as_ref();
        content.map(|content| content.features.profile).unwrap_or_default()
    }

    /// The vectors that can't be made from the features, each with the name of its copies.
    fn matrices(&self) -> impl Iterator<Item = (&'static str, &Matrix)> {
        let sentences = self.embeddings.content.iter().flat_map(|content| &content.sentences);
        let structure = self.embeddings.structure.iter().map(|vectors| (STRUCTURE, vectors));
        structure.chain(sentences.map(|sentences| (SENTENCES, &sentences.vectors)))
    }

    fn layers(&self) -> Layers {
        Layers(Vec::from_iter(self.embeddings.graph.clone()))
    }

    fn write_graph(&self, ctx: &TaskContext) -> Result<Shape> {
        let mut layers = self.layers().open()?;
        let mut graph = GraphWriter::create(ctx, GRAPH, self.shape().weighted)?;
        for (node, first, variant) in self.each_row() {
            for &(other, weight) in layers.row(node) {
                if variant.neighbours || ![node, other].contains(&self.position) {
                    graph.push(first + node, first + other, weight)?;
                }
            }
        }
        graph.finish(self.rows(), ctx)
    }

    fn write_vectors(&self, name: &str, matrix: &Matrix, ctx: &TaskContext) -> Result<()> {
        let vectors = matrix.open()?.rows(0..self.embeddings.nodes)?;
        let zeros = vec![0.0; matrix.width];
        ctx.write(name, |file| {
            self.each_row().try_for_each(|(node, _, variant)| {
                let keeps = if name == STRUCTURE { variant.structure } else { variant.content };
                let is_kept = keeps || node != self.position;
                file.put(if is_kept { row(&vectors, node as usize) } else { &zeros })
            })
        })
    }

    fn write_content(&self, ctx: &TaskContext) -> Result<Profile> {
        let Profile { columns, batch_rows, .. } = self.profile();
        write_features(ctx, Profile { columns, batch_rows, ..Profile::default() }, |writer| {
            let Some(content) = &self.embeddings.content else { return Ok(0) };
            let rows = content.features.open()?.rows(0..self.embeddings.nodes)?;
            for (node, first, variant) in self.each_row() {
                let (columns, values) = rows.row(node as usize);
                for (&column, &value) in columns.iter().zip(values) {
                    let is_kept = variant.content && variant.without_column != Some(column);
                    if is_kept || node != self.position {
                        writer.push(first + node, column, value)?;
                    }
                }
            }
            Ok(self.rows())
        })
    }
}

impl SingleTask for CopyNeighbourhood {
    type Sizes = (Shape, Profile);
    type Output = Embeddings;
    const NAME: &'static str = "copy-neighbourhood";

    fn memory(&self) -> usize {
        let content = 16 * self.profile().cells + 4 * self.profile().columns;
        let width: usize = self.matrices().map(|(_, matrix)| matrix.width).sum();
        self.layers().memory().max(content).max(4 * self.embeddings.nodes * width)
    }

    fn task(&self) -> Task {
        let Profile { columns, cells, .. } = self.profile();
        let task = Graph::declare(Task::new(1), GRAPH, self.shape());
        let task = declare_features(task, self.rows(), columns, cells * self.variants.len());
        self.matrices().fold(task, |task, (name, matrix)| {
            task.writes(name, Retention::Kept, 4 * self.rows() * matrix.width)
        })
    }

    fn write(&self, ctx: &TaskContext) -> Result<Self::Sizes> {
        self.matrices().try_for_each(|(name, matrix)| self.write_vectors(name, matrix, ctx))?;
        Ok((self.write_graph(ctx)?, self.write_content(ctx)?))
    }

    fn describe(&self, (shape, profile): Self::Sizes, files: &Files) -> Self::Output {
        let mut copies = Embeddings { nodes: self.rows(), ..self.embeddings.clone() };
        if let Some(graph) = &mut copies.graph {
            *graph = Graph::new(files, GRAPH, shape);
        }
        let copy = |name, matrix: &mut Matrix| {
            let stripe = (files.get(name), 0..self.rows());
            *matrix = Matrix::of_stripes(matrix.width, [stripe].into_iter());
        };
        copies.structure.iter_mut().for_each(|vectors| copy(STRUCTURE, vectors));
        if let Some(content) = &mut copies.content {
            content.sentences.iter_mut().for_each(|it| copy(SENTENCES, &mut it.vectors));
            content.features = written_features(profile, files);
        }
        copies
    }
}
