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
mod nodes;
mod self_training;
mod sparse;
mod stack;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::base::{Base, ModelFiles};
use self::folds::AssignFolds;
pub use self::inputs::Inputs;
use self::kernel::FitKernel;
pub use self::level::Level;
pub use self::network::FitNetwork;
use self::network::Reads;
use self::nodes::{Nodes, Propagation};
use self::self_training::{PseudoLabel, PseudoLabels};
use self::sparse::{FitSparse, Learner};
use self::stack::FitStacker;
use super::{Embeddings, Summary};
use crate::data::labels::{FoldedLabels, Labels};
use crate::engine::driver::{Driver, Within};
use crate::error::Result;
use crate::storage::file::FileRef;

/// Up to so many labels, an exact kernel model reads the vectors. Past it a network does.
const FEW_LABELS: usize = 3000;
/// From so many labels on, a network can learn how the neighbours' classes bear on a node's.
const LABELS_FOR_CONTEXT: usize = 500;
/// The share of each class's predictions that each round of self-training takes for labels.
const SELF_TRAINING_SHARES: [f32; 2] = [0.4, 0.7];
/// Every leaf holds a score for each class, and a few leaves can't tell more classes apart.
const MOST_TREE_CLASSES: usize = 16;

/// The fitted models. They hold nothing of a node but what they learned from its label.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ensemble {
    /// The labels that they learned from.
    labels: FoldedLabels,
    seed: u64,
    propagation: Propagation,
    /// The levels whose predictions are propagated; none without edges.
    propagated: Vec<Level>,
    /// The level that gives the result.
    pub(super) last: Level,
}

/// Fits the models that read no label but their targets, each with its usual weight.
fn base_models(driver: &mut impl Driver, inputs: &Inputs, seed: u64) -> Result<Vec<Base>> {
    let vectors = match inputs.labels.labels.count <= FEW_LABELS {
        true => driver.stage("kernel model", FitKernel { inputs, seed })?,
        false => network::fit(driver, inputs, Reads::Vectors, seed)?,
    };
    let mut bases = vec![Base { prior_weight: 1.1, ..vectors }];
    let has_trees = inputs.layout.classes <= MOST_TREE_CLASSES;
    for (learner, prior_weight) in [
        (Learner::Logistic, 0.4),
        (Learner::Bayes, 0.0),
        (Learner::Trees, 0.0),
        (Learner::Links, 0.0),
    ] {
        if learner.suits(inputs) && (has_trees || learner != Learner::Trees) {
            let stage = FitSparse { inputs, learner, pseudo_labels: None, seed };
            bases.push(Base { prior_weight, ..driver.stage(learner.name(), stage)? });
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
    let mut bases = vec![Base { prior_weight: 0.3, ..vectors.clone() }];
    for (learner, prior_weight) in [(Learner::Logistic, 0.95), (Learner::Bayes, 0.25)] {
        if learner.suits(inputs) {
            let stage = FitSparse { inputs, learner, pseudo_labels: Some(&pseudo_labels), seed };
            bases.push(Base { prior_weight, ..driver.stage(learner.name(), stage)? });
        }
    }
    let stage = FitStacker { inputs, bases, is_last: false, seed };
    Ok(Level { shift: Some(pseudo_labels.shift), ..driver.stage("blend base models", stage)?.0 })
}

/// Self-training teaches the models words that the labelled nodes lack. Where each class's labels
/// already cover the vocabulary, it only repeats their errors.
fn suits_self_training(inputs: &Inputs) -> bool {
    let labels @ &Labels { count, classes, .. } = &inputs.labels.labels;
    let Some(content) = &inputs.content else { return false };
    let covers_words =
        content.has_counts() && count * content.row_cells() >= classes * content.columns;
    labels.are_few_per_class()
        && !covers_words
        && count <= FEW_LABELS
        && content.features.profile.filled_rows >= 3 * count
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
        // 1. Smoothing
        let propagation = Propagation::new(train.count <= FEW_LABELS, embeddings.content.is_some());
        let mut nodes = Nodes::prepare(driver, embeddings, labels.clone(), propagation)?;
        // 2. Base models
        let mut bases = base_models(driver, &nodes.inputs, seed)?;
        // 3. Label propagation, and with few labels self-training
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
        // 4. Context
        if nodes.normalised.is_none() {
            levels.clear();
        } else {
            // Propagation has taken them in, and now carries most of the weight.
            bases.iter_mut().for_each(|base| base.prior_weight *= 0.25);
            // The network of the vectors is slow to apply again, and adds nothing to their blend.
            bases.retain(|base| !matches!(base.files, ModelFiles::Networks(..)));
            if train.count >= LABELS_FOR_CONTEXT {
                bases.push(network::fit(driver, &nodes.inputs, Reads::Context, seed)?);
            }
        }
        // 5. Stacking
        let stage = FitStacker { inputs: &nodes.inputs, bases, is_last: true, seed };
        let (last, summary) = driver.stage("stacker", stage)?;
        let ensemble =
            Self { labels, seed, propagation, propagated: levels, last: Level { shift, ..last } };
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
        let mut nodes = Nodes::prepare(driver, embeddings, labels, self.propagation)?;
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
