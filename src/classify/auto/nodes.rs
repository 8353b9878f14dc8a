//! The stages that carry vectors, labels and predictions over the edges, for old and new nodes alike.

use serde::{Deserialize, Serialize};

use super::inputs::{ClassList, Inputs, ListKind};
use super::level::Level;
use crate::classify::Embeddings;
use crate::classify::predict::{Predict, Predictor};
use crate::data::labels::FoldedLabels;
use crate::data::matrix::Matrix;
use crate::data::parts::{Part, Parts};
use crate::engine::driver::Driver;
use crate::error::Result;
use crate::propagate::degrees::{Degrees, NormalisedGraph};
use crate::propagate::labels::CountLabels;
use crate::propagate::predictions::PropagatePredictions;
use crate::propagate::shares::Layout;
use crate::propagate::smooth::Smooth;

/// How far things are carried. A fitted ensemble keeps it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Propagation {
    /// The length of the plain vectors, beside smoothed ones of unit length.
    plain_length: f32,
    vector_steps: usize,
    vector_restart: f32,
    label_steps: usize,
}

impl Propagation {
    /// Labels must travel further if they are few, or if there is no content to go by.
    pub fn new(has_few_labels: bool, has_content: bool) -> Self {
        let (vector_steps, vector_restart) = match (has_few_labels, has_content) {
            (true, _) => (10, 0.1),
            (false, true) => (2, 0.0),
            (false, false) => (4, 0.0),
        };
        let label_steps = match (has_few_labels, has_content) {
            (_, false) => 12,
            (true, true) => 8,
            (false, true) => 6,
        };
        Self { plain_length: 0.7, vector_steps, vector_restart, label_steps }
    }
}

/// The nodes to classify, while the stages add to what is known of them.
pub struct Nodes {
    pub inputs: Inputs,
    pub normalised: Option<NormalisedGraph>,
    label_steps: usize,
}

impl Nodes {
    /// Smooths the content, or else the structure, over any edges.
    pub fn prepare(
        driver: &mut impl Driver,
        embeddings: &Embeddings,
        labels: FoldedLabels,
        propagation: Propagation,
    ) -> Result<Self> {
        let nodes = embeddings.nodes;
        let degrees = embeddings.graph.clone().map(|graph| Degrees { graph, nodes });
        let normalised = degrees.map(|stage| driver.stage("degrees", stage)).transpose()?;
        let content = embeddings.content.as_ref().map(|content| &content.vectors);
        let plain = content.into_iter().chain(&embeddings.structure);
        let mut vectors: Vec<_> = plain
            .map(|it| Part { length: Some(propagation.plain_length), ..Part::raw(it) })
            .collect();
        if let Some(normalised) = normalised.clone() {
            let start = Part::unit(&vectors[0].matrix);
            let stage = Smooth {
                normalised,
                start,
                steps: propagation.vector_steps,
                restart: propagation.vector_restart,
            };
            vectors.push(Part::unit(&driver.stage("smooth vectors", stage)?));
        }
        let inputs = Inputs {
            nodes,
            layout: Layout::new(labels.labels.classes, labels.labels.multi_label),
            labels,
            vectors: Parts(vectors),
            content: embeddings.content.clone(),
            graph: embeddings.graph.clone(),
            run_nodes: None,
            lists: Vec::new(),
        };
        Ok(Self { inputs, normalised, label_steps: propagation.label_steps })
    }

    /// Each fold's predictions by `level`; with edges also their mean over the neighbours, and
    /// last the result of label propagation.
    pub fn propagate(&self, driver: &mut impl Driver, level: &Level) -> Result<Vec<Matrix>> {
        let model = Predictor::ByFold(Box::new((self.inputs.clone(), level.clone())));
        let predictions =
            driver.stage("base predictions", Predict { nodes: self.inputs.nodes, model })?;
        let Some(normalised) = self.normalised.clone() else { return Ok(vec![predictions]) };
        let stage = PropagatePredictions {
            normalised,
            predictions: predictions.clone(),
            labels: self.inputs.labels.clone(),
            layout: self.inputs.layout.pruned(),
            steps: self.label_steps,
        };
        let [neighbours, smoothed] = driver.stage("label propagation", stage)?;
        Ok(vec![predictions, neighbours, smoothed])
    }

    /// Adds the nearby labels, and what [`Self::propagate`] gave for the `first` level and, after
    /// self-training, for the `last`.
    pub fn add_context(
        &mut self,
        driver: &mut impl Driver,
        first: &[Matrix],
        last: Option<&[Matrix]>,
    ) -> Result<()> {
        let Some(normalised) = self.normalised.clone() else { return Ok(()) };
        let stage = CountLabels {
            normalised,
            labels: self.inputs.labels.labels.clone(),
            layout: self.inputs.layout,
        };
        let [one_hop, two_hops] = driver.stage("count nearby labels", stage)?;
        let list = |name: &str, matrix: &Matrix, kind, prior_weight| ClassList {
            name: name.into(),
            matrix: matrix.clone(),
            kind,
            prior_weight,
        };
        let latest = last.unwrap_or(first);
        self.inputs.lists = vec![
            list("neighbours' labels", &one_hop, ListKind::OneHop, 0.0),
            list("labels two hops away", &two_hops, ListKind::TwoHops, 0.0),
            list("base models together", &latest[0], ListKind::Predicted, 0.0),
            list("neighbours' predictions", &latest[1], ListKind::Predicted, 0.0),
            list("label propagation", &latest[2], ListKind::Predicted, 1.1),
        ];
        let before =
            list("label propagation before self-training", &first[2], ListKind::Predicted, 0.4);
        self.inputs.lists.extend(last.map(|_| before));
        Ok(())
    }
}
