//! What later commands need of a finished run.

use serde::{Deserialize, Serialize};

use crate::classify::{Classified, Embeddings};
use crate::data::csr::Graph;
use crate::data::ids::{Ids, Titles};
use crate::data::labels::Labels;
use crate::data::strings::Strings;
use crate::import::tables::Tables;
use crate::import::{CellTable, Imported, Kind};
use crate::input::{Content, Inputs};
use crate::settings::Settings;
use crate::settings::method::Method;
use crate::structure::walk::corpus::Corpus;

/// Vectors and the model that was fitted on them. They are saved and replaced together, so a model
/// never meets other vectors.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub ids: Ids,
    pub titles: Option<Titles>,
    pub content: Content,
    /// The names of the features.
    pub vocabulary: Option<Strings>,
    pub corpus: Option<Corpus>,
    pub embeddings: Embeddings,
    pub model: Option<Model>,
    /// The edges as the files gave them, from the citing node to the cited.
    pub citations: Option<Graph>,
    pub years: Option<CellTable>,
    /// How the files were read.
    pub inputs: Inputs,
    /// How the nodes were embedded and classified.
    pub method: Method,
    /// Which labels must not train.
    #[serde(default)]
    pub held_out: HeldOut,
    /// What updates have changed since the run.
    #[serde(default)]
    pub updates: Updates,
    /// Whether `pack` left out the content vectors, which the encoder can make again.
    #[serde(default)]
    pub is_packed: bool,
}

/// What keeps the run's test labels from training when an update gives them again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HeldOut {
    /// All labels so far. A node that has one here and does not train was held out.
    pub labels: Vec<CellTable>,
    /// The first year that tests, if the split is by year.
    pub from_year: Option<i32>,
}

/// The sums over a run's updates.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Updates {
    pub count: usize,
    pub nodes: usize,
    pub edges: usize,
    /// The training labels that were added or corrected since the classifier was fitted.
    pub unfitted_labels: usize,
}

impl Outcome {
    /// What the imported tables and their walks give.
    pub fn new(settings: &Settings, tables: &Tables, corpus: Option<Corpus>) -> Self {
        let nodes = tables.ids.count();
        Self {
            ids: tables.ids.clone(),
            titles: tables.get(Kind::Titles).map(Imported::titles),
            content: tables.content_tables(),
            vocabulary: tables.content().map(Imported::keys),
            corpus,
            embeddings: Embeddings { nodes, graph: None, structure: None, content: None },
            model: None,
            citations: tables.edges().map(Imported::citations),
            years: tables.get(Kind::Years).map(Imported::table),
            inputs: tables.resolved_inputs(&settings.inputs),
            method: settings.method.clone(),
            held_out: HeldOut {
                labels: Vec::from_iter(tables.labels().map(Imported::table)),
                from_year: settings.split.test_from_year,
            },
            updates: Updates::default(),
            is_packed: false,
        }
    }

    /// Whether the run went past its walks.
    pub fn has_vectors(&self) -> bool {
        self.embeddings.structure.is_some() || self.embeddings.content.is_some()
    }
}

/// A classifier with the labels that it learned.
#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    pub train: Labels,
    pub classified: Classified,
}

impl Model {
    /// The files that tell every node's labels.
    pub fn label_files(&self) -> impl Serialize {
        (&self.train, &self.classified.predictions)
    }
}
