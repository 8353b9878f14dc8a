//! The default classifier: base models, label propagation, and a stacker that weighs them.
//!
//! Every model exists once for each fold, and never sees that fold's labels. A training node is
//! scored by its own fold's models, and any other node by the mean of all. So the training labels
//! alone can tell how far to trust each. What is fitted depends on the labels, never on the number
//! of nodes. [`Ensemble::fit`] lists the stages.

mod base;
mod candidates;
mod folds;
mod inputs;
mod kernel;
mod level;
mod network;
mod self_training;
mod sparse;
mod stack;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::base::Base;
use self::folds::AssignFolds;
pub use self::inputs::Inputs;
use self::inputs::{ClassList, ListKind};
use self::kernel::FitKernel;
pub use self::level::Level;
pub use self::network::FitNetwork;
use self::network::Reads;
use self::self_training::{PseudoLabel, PseudoLabels};
use self::sparse::{FitSparse, Learner};
use self::stack::FitStacker;
use super::predict::{Predict, Predictor};
use super::{Embeddings, Summary};
use crate::data::labels::{FoldedLabels, Labels};
use crate::data::matrix::Matrix;
use crate::data::parts::{Part, Parts};
use crate::engine::stage::{Driver, Within};
use crate::error::Result;
use crate::propagate::degrees::{Degrees, NormalisedGraph};
use crate::propagate::labels::CountLabels;
use crate::propagate::predictions::PropagatePredictions;
use crate::propagate::shares::Layout;
use crate::propagate::smooth::Smooth;
use crate::storage::file::FileRef;

/// Up to so many labels, an exact kernel model reads the vectors. Past it a network does.
const FEW_LABELS: usize = 3000;
/// From so many labels on, a network can learn how the neighbours' classes bear on a node's.
const LABELS_FOR_CONTEXT: usize = 500;
/// Up to so many labels a class, the models also learn from their surest predictions.
const SELF_TRAINING_LABELS: usize = 60;
/// The share of each class's predictions that each round of self-training takes for labels.
const SELF_TRAINING_SHARES: [f32; 2] = [0.4, 0.7];
/// Every leaf holds a score for each class, and a few leaves can't tell more classes apart.
const MOST_TREE_CLASSES: usize = 16;
/// The length of the plain vectors, beside smoothed ones of unit length.
const PLAIN_LENGTH: f32 = 0.7;

/// The fitted models. They hold nothing of a node but what they learned from its label.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ensemble {
    /// The labels that they learned from.
    labels: FoldedLabels,
    seed: u64,
    /// The levels whose predictions are propagated; none without edges.
    propagated: Vec<Level>,
    /// The level that gives the result.
    pub(super) last: Level,
}

/// The nodes to classify, while the stages add to what is known of them.
struct Nodes {
    inputs: Inputs,
    normalised: Option<NormalisedGraph>,
    /// Few labels must travel further.
    has_few_labels: bool,
}

impl Nodes {
    /// Smooths the content, or else the structure, over any edges.
    fn prepare(
        driver: &mut impl Driver,
        embeddings: &Embeddings,
        labels: FoldedLabels,
        has_few_labels: bool,
    ) -> Result<Self> {
        let nodes = embeddings.nodes;
        let degrees = embeddings.graph.clone().map(|graph| Degrees { graph, nodes });
        let normalised = degrees.map(|stage| driver.stage("degrees", stage)).transpose()?;
        let content = embeddings.content.as_ref().map(|content| &content.vectors);
        let plain = content.into_iter().chain(&embeddings.structure);
        let mut vectors: Vec<_> =
            plain.map(|it| Part { length: Some(PLAIN_LENGTH), ..Part::raw(it) }).collect();
        if let Some(normalised) = normalised.clone() {
            let start = Part::unit(&vectors[0].matrix);
            let stage = Smooth { normalised, start, steps: if has_few_labels { 10 } else { 4 } };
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
        Ok(Self { inputs, normalised, has_few_labels })
    }

    /// Each fold's predictions by `level`; with edges also their mean over the neighbours, and
    /// last the result of label propagation.
    fn propagate(&self, driver: &mut impl Driver, level: &Level) -> Result<Vec<Matrix>> {
        let model = Predictor::ByFold(Box::new((self.inputs.clone(), level.clone())));
        let predictions =
            driver.stage("base predictions", Predict { nodes: self.inputs.nodes, model })?;
        let Some(normalised) = self.normalised.clone() else { return Ok(vec![predictions]) };
        let stage = PropagatePredictions {
            normalised,
            predictions: predictions.clone(),
            labels: self.inputs.labels.clone(),
            layout: self.inputs.layout,
            steps: if self.has_few_labels { 8 } else { 4 },
        };
        let [neighbours, smoothed] = driver.stage("label propagation", stage)?;
        Ok(vec![predictions, neighbours, smoothed])
    }

    /// Adds the nearby labels, and what [`Self::propagate`] gave for the `first` level and, after
    /// self-training, for the `last`.
    fn add_context(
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
        let list = |name: &str, matrix: &Matrix, kind, usual| ClassList {
            name: name.into(),
            matrix: matrix.clone(),
            kind,
            usual,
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

/// Fits the models that read no label but their targets, each with its usual weight.
fn base_models(driver: &mut impl Driver, nodes: &Nodes, seed: u64) -> Result<Vec<Base>> {
    let inputs = &nodes.inputs;
    let vectors = match nodes.has_few_labels {
        true => driver.stage("kernel model", FitKernel { inputs, seed })?,
        false => network::fit(driver, inputs, Reads::Vectors, seed)?,
    };
    let mut bases = vec![Base { usual: 1.1, ..vectors }];
    let has_trees = inputs.layout.classes <= MOST_TREE_CLASSES;
    for (learner, usual) in [
        (Learner::Logistic, 0.4),
        (Learner::Bayes, 0.0),
        (Learner::Trees, 0.0),
        (Learner::Links, 0.0),
    ] {
        if learner.suits(inputs) && (has_trees || learner != Learner::Trees) {
            let stage = FitSparse { inputs, learner, pseudo_labels: None, seed };
            bases.push(Base { usual, ..driver.stage(learner.name(), stage)? });
        }
    }
    Ok(bases)
}

/// One round of self-training: the models of the features learn again, with `pseudo_labels`.
fn self_train(
    driver: &mut impl Driver,
    inputs: &Inputs,
    vectors: &Base,
    pseudo_labels: PseudoLabels,
    seed: u64,
) -> Result<Level> {
    let mut bases = vec![Base { usual: 0.3, ..vectors.clone() }];
    for (learner, usual) in [(Learner::Logistic, 0.95), (Learner::Bayes, 0.25)] {
        if learner.suits(inputs) {
            let stage = FitSparse { inputs, learner, pseudo_labels: Some(&pseudo_labels), seed };
            bases.push(Base { usual, ..driver.stage(learner.name(), stage)? });
        }
    }
    let stage = FitStacker { inputs, bases, is_last: false, seed };
    Ok(Level { shift: Some(pseudo_labels.shift), ..driver.stage("blend base models", stage)?.0 })
}

fn suits_self_training(inputs: &Inputs) -> bool {
    let Labels { count, classes, multi_label, .. } = inputs.labels.labels;
    let with_content = inputs.content.as_ref().map_or(0, |it| it.features.profile.filled_rows);
    !multi_label
        && count <= FEW_LABELS.min(SELF_TRAINING_LABELS * classes)
        && with_content >= 3 * count
}

impl Ensemble {
    /// Fits every model. Also returns what its last level reads of each node.
    pub fn fit(
        driver: &mut impl Driver,
        embeddings: &Embeddings,
        train: &Labels,
        seed: u64,
    ) -> Result<(Self, Inputs, Summary)> {
        let labels = driver.stage(
            "assign folds",
            AssignFolds { labels: train, earlier: None, run_nodes: None, seed },
        )?;
        let mut nodes =
            Nodes::prepare(driver, embeddings, labels.clone(), train.count <= FEW_LABELS)?;
        let mut bases = base_models(driver, &nodes, seed)?;
        let mut levels = Vec::new();
        let self_trains = suits_self_training(&nodes.inputs);
        if self_trains || nodes.normalised.is_some() {
            let stage =
                FitStacker { inputs: &nodes.inputs, bases: bases.clone(), is_last: false, seed };
            levels.push(driver.stage("blend base models", stage)?.0);
            let first = nodes.propagate(driver, &levels[0])?;
            let mut latest = None;
            for (round, share) in (1..).zip(SELF_TRAINING_SHARES).filter(|_| self_trains) {
                let name = format!("self-training {round}");
                let driver = &mut Within(&name, driver);
                let predictions = latest.as_ref().unwrap_or(&first).last().expect("there is one");
                let stage = PseudoLabel { inputs: &nodes.inputs, predictions, share };
                let pseudo_labels = driver.stage("pick labels", stage)?;
                levels.truncate(1);
                levels.push(self_train(driver, &nodes.inputs, &bases[0], pseudo_labels, seed)?);
                latest = Some(nodes.propagate(driver, &levels[1])?);
                bases = levels[1].bases.clone();
            }
            nodes.add_context(driver, &first, latest.as_deref())?;
        }
        let shift = levels.last().and_then(|level| level.shift.clone());
        if nodes.normalised.is_none() {
            levels.clear();
        } else {
            bases.iter_mut().for_each(|base| base.usual *= 0.25);
            if train.count >= LABELS_FOR_CONTEXT {
                let reads = if nodes.has_few_labels { Reads::Context } else { Reads::Both };
                bases.push(network::fit(driver, &nodes.inputs, reads, seed)?);
            }
        }
        let stage = FitStacker { inputs: &nodes.inputs, bases, is_last: true, seed };
        let (last, summary) = driver.stage("stacker", stage)?;
        let ensemble = Self { labels, seed, propagated: levels, last: Level { shift, ..last } };
        Ok((ensemble, nodes.inputs, summary))
    }

    /// What its last level reads of other nodes, by the stages of [`Self::fit`] that learn nothing.
    pub fn inputs(
        &self,
        driver: &mut impl Driver,
        embeddings: &Embeddings,
        train: &Labels,
        run_nodes: Option<&FileRef>,
    ) -> Result<Inputs> {
        let stage =
            AssignFolds { labels: train, earlier: Some(&self.labels), run_nodes, seed: self.seed };
        let labels = driver.stage("assign folds", stage)?;
        let has_few_labels = self.labels.labels.count <= FEW_LABELS;
        let mut nodes = Nodes::prepare(driver, embeddings, labels, has_few_labels)?;
        nodes.inputs.run_nodes = run_nodes.cloned();
        if let Some((first, later)) = self.propagated.split_first() {
            let first = nodes.propagate(driver, first)?;
            let last = later
                .last()
                .map(|level| nodes.propagate(&mut Within("self-trained", driver), level));
            nodes.add_context(driver, &first, last.transpose()?.as_deref())?;
        }
        Ok(nodes.inputs)
    }
}
