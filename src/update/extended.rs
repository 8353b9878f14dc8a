//! A run with batches laid over it.

use super::batches::Batches;
use super::columns::NamedFeatures;
use super::content::{AddContent, AddedContent, SelectFeatures};
use super::graph::{AddEdges, AddedEdges, Layers, SelectGraph};
use super::labels::SelectLabels;
use super::neighbourhood::{FindNeighbourhood, Neighbourhood};
use super::node_set::NodeSet;
use super::sentences::encode_new_texts;
use super::structure::InferStructure;
use super::vectors::{Patch, select_rows};
use crate::classify::{self, Embeddings};
use crate::content::{Embedded, Sentences};
use crate::data::csr::Graph;
use crate::data::labels::Labels;
use crate::engine::driver::{Driver, Within};
use crate::error::Result;
use crate::outcome::{Model, Outcome};

/// A neighbourhood has about this many nodes for each that changed.
const NODES_PER_SEED: usize = 20;
/// The classifier takes a fraction of a second for this many, so they are always allowed.
const FEWEST_NODES: usize = 20_000;

/// The run's files, and small ones that hold what the batches change.
pub struct Extended<'a> {
    run: &'a Outcome,
    /// The number of nodes, old and new.
    pub universe: usize,
    pub edges: Option<AddedEdges>,
    pub content: Option<AddedContent>,
    structure_vectors: Option<Patch>,
    content_vectors: Option<Patch>,
    sentences: Option<Patch>,
}

/// The graph of `base` and the arcs that were `added` to it.
fn layers(base: Option<&Graph>, added: Option<&AddedEdges>) -> Layers {
    let added = added.map(|added| &added.graph).filter(|graph| graph.shape.arcs > 0);
    Layers(base.into_iter().chain(added).cloned().collect())
}

/// The graph among `nodes`.
fn select_graph(
    driver: &mut impl Driver,
    name: &str,
    mut layers: Layers,
    nodes: &NodeSet,
) -> Result<Graph> {
    if nodes.is_all() && layers.0.len() == 1 {
        return Ok(layers.0.remove(0));
    }
    driver.stage(name, SelectGraph { layers, nodes: nodes.clone() })
}

impl<'a> Extended<'a> {
    /// The run as it is.
    pub fn of(run: &'a Outcome) -> Self {
        Self {
            run,
            universe: run.ids.count(),
            edges: None,
            content: None,
            structure_vectors: None,
            content_vectors: None,
            sentences: None,
        }
    }

    /// Finds what `batches` change, and makes the vectors that follow from it.
    pub fn new(driver: &mut impl Driver, run: &'a Outcome, batches: &Batches) -> Result<Self> {
        let Embeddings { graph, structure, content, .. } = &run.embeddings;
        let universe = batches.ids.count();
        let mut extended = Self { universe, ..Self::of(run) };
        extended.edges = extended.add_edges(driver, "new edges", graph.as_ref(), &batches.edges)?;
        if let Some((base, added)) = structure.clone().zip(extended.edges.as_ref()) {
            let stage =
                InferStructure { base, layers: extended.layers(), added: added.graph.clone() };
            extended.structure_vectors = Some(driver.stage("new structure vectors", stage)?);
        }
        if let Some((embedded, names)) = content.as_ref().zip(run.vocabulary.clone())
            && !batches.content.is_empty()
        {
            let base = NamedFeatures { features: embedded.features.clone(), names };
            if let Some(known) = embedded.sentences.as_ref().filter(|_| !batches.texts.is_empty()) {
                extended.sentences =
                    Some(encode_new_texts(driver, known, &batches.texts, universe)?);
            }
            let reworded = extended.sentences.as_ref().map(|patch| patch.replaced.clone());
            let stage = AddContent { base, batches: batches.content.clone(), reworded, universe };
            let added = driver.stage("new content", stage)?;
            if added.changed.count > 0 && !run.is_packed {
                let changed = extended.with_sentences_of(
                    &mut Within("changed", driver),
                    embedded,
                    &added.changed,
                )?;
                let vectors = changed.encode_rows(driver, &added.features)?.vectors;
                extended.content_vectors = Some(Patch::of(added.changed.clone(), vectors));
            }
            extended.content = Some(added);
        }
        Ok(extended)
    }

    fn add_edges(
        &self,
        driver: &mut impl Driver,
        name: &str,
        base: Option<&Graph>,
        batches: &[Graph],
    ) -> Result<Option<AddedEdges>> {
        let stage = AddEdges {
            base: layers(base, None),
            batches: Layers(batches.to_vec()),
            known: self.run.ids.count(),
            universe: self.universe,
        };
        (!batches.is_empty()).then(|| driver.stage(name, stage)).transpose()
    }

    /// The edges that `batches` add, in the direction that their files gave.
    pub fn add_citations(
        &self,
        driver: &mut impl Driver,
        batches: &Batches,
    ) -> Result<Option<AddedEdges>> {
        self.add_edges(driver, "new citations", self.run.citations.as_ref(), &batches.citations)
    }

    /// The run's citations with the `added` ones, if it has any.
    pub fn citations(
        &self,
        driver: &mut impl Driver,
        added: Option<&AddedEdges>,
    ) -> Result<Option<Graph>> {
        let all = NodeSet::all(self.universe);
        let merge = |base| select_graph(driver, "citations", layers(Some(base), added), &all);
        self.run.citations.as_ref().map(merge).transpose()
    }

    /// The whole graph, with every edge both ways.
    pub(super) fn layers(&self) -> Layers {
        layers(self.run.embeddings.graph.as_ref(), self.edges.as_ref())
    }

    /// The surroundings of `seeds`; the whole graph if that is not much more.
    pub fn around(&self, driver: &mut impl Driver, seeds: &NodeSet) -> Result<Neighbourhood> {
        let limit = (NODES_PER_SEED * seeds.count).max(FEWEST_NODES);
        if self.universe <= limit + limit / 4 {
            let all = NodeSet::all(self.universe);
            return Ok(Neighbourhood { nodes: all.clone(), inner: all });
        }
        let stage = FindNeighbourhood { layers: self.layers(), seeds: seeds.clone(), limit };
        driver.stage("neighbourhood", stage)
    }

    /// `embedded`, with just the rows of `nodes` in any sentence vectors.
    fn with_sentences_of(
        &self,
        driver: &mut impl Driver,
        embedded: &Embedded,
        nodes: &NodeSet,
    ) -> Result<Embedded> {
        let mut selected = embedded.clone();
        if let Some(Sentences { vectors, .. }) = &mut selected.sentences {
            *vectors =
                select_rows(driver, "sentence vectors", vectors, self.sentences.as_ref(), nodes)?;
        }
        Ok(selected)
    }

    fn select_content(
        &self,
        driver: &mut impl Driver,
        embedded: &Embedded,
        nodes: &NodeSet,
    ) -> Result<Embedded> {
        let added = self.content.as_ref().filter(|added| added.changed.count > 0);
        let changed = added.map(|added| (added.changed.clone(), added.features.clone()));
        let mut selected = self.with_sentences_of(driver, embedded, nodes)?;
        if changed.is_some() || !nodes.is_all() {
            let base = embedded.features.clone();
            selected.features =
                driver.stage("features", SelectFeatures { base, changed, nodes: nodes.clone() })?;
        }
        if self.run.is_packed {
            return selected.encode_rows(driver, &selected.features);
        }
        let patch = self.content_vectors.as_ref();
        selected.vectors = select_rows(driver, "content vectors", &embedded.vectors, patch, nodes)?;
        Ok(selected)
    }

    /// The graph, content and vectors of `nodes`, numbered from zero.
    pub fn select(&self, driver: &mut impl Driver, nodes: &NodeSet) -> Result<Embeddings> {
        let Embeddings { graph, structure, content, .. } = &self.run.embeddings;
        let graph = graph.as_ref().map(|_| select_graph(driver, "graph", self.layers(), nodes));
        let graph = graph.transpose()?;
        let patch = self.structure_vectors.as_ref();
        let structure = structure
            .as_ref()
            .map(|base| select_rows(driver, "structure vectors", base, patch, nodes))
            .transpose()?;
        let content = content.as_ref().map(|content| self.select_content(driver, content, nodes));
        Ok(Embeddings { nodes: nodes.count, graph, structure, content: content.transpose()? })
    }
}

impl Model {
    /// What it says of `nodes`, whose `embeddings` were [selected](Extended::select), if the labels
    /// of the whole graph are `train`.
    pub fn apply(
        &self,
        driver: &mut impl Driver,
        nodes: &NodeSet,
        embeddings: &Embeddings,
        train: &Labels,
    ) -> Result<Self> {
        let mut train = train.clone();
        let mut run_nodes = None;
        if !nodes.is_all() {
            let stage = SelectLabels { train, nodes: nodes.clone(), copies: 1 };
            let selected = driver.stage("labels", stage)?;
            train = selected.train;
            run_nodes = Some(selected.run_nodes);
        }
        let classified =
            classify::apply(driver, &self.classified, embeddings, &train, run_nodes.as_ref())?;
        Ok(Self { classified, train })
    }
}
