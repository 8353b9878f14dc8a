//! The default classifier: several models give class scores, and a last one weighs them.
//!
//! The sources are kernel models of plain and smoothed vectors, models of the uncompressed
//! features, and the labels one and two hops away. Each scores a training node without that node's
//! label, so the training labels alone can tell how far to trust it.

mod features;
mod kernels;
mod panel;
mod sample;
mod source;
mod stack;
#[cfg(test)]
mod tests;
mod views;

use serde::{Deserialize, Serialize};

use self::features::{FitFeatures, Learner};
pub use self::kernels::FitKernels;
use self::source::Source;
use self::stack::Stack;
use self::views::Views;
use super::gather::Gather;
use super::{Evidence, Summary};
use crate::combine::degrees::{Degrees, Neighbourhoods};
use crate::combine::parts::{Part, Parts};
use crate::combine::votes::{Vote, Votes};
use crate::content::Embedded;
use crate::error::Result;
use crate::graph::labels::Labels;
use crate::store::matrix::Matrix;
use crate::store::stage::Driver;

/// Every leaf holds a score for each class, and a few leaves can't tell more classes apart.
const MOST_TREE_CLASSES: usize = 64;
/// Votes are three more matrices as large as the probabilities. Past this many values in each,
/// and a few dozen classes, the smoothed vectors alone speak for the graph.
const MOST_VOTES: usize = 250_000_000;
const FEW_CLASSES: usize = 48;

/// The fitted models, and the stored rows that they read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ensemble {
    around: Option<Neighbourhoods>,
    views: Views,
    content: Option<Embedded>,
    /// The labels that the models learned from.
    sample: Labels,
    /// One for each of the views' groupings.
    kernels: Vec<Source>,
    feature_models: Vec<Source>,
    votes: Option<Votes>,
    stacker: Source,
}

/// The votes that are sources, side by side.
fn counted(votes: Option<&Votes>) -> Parts {
    Parts(votes.iter().flat_map(|votes| [&votes.one_hop, &votes.two_hops]).map(Part::raw).collect())
}

impl Ensemble {
    pub fn fit(
        driver: &mut impl Driver,
        evidence: &Evidence,
        train: &Labels,
        seed: u64,
    ) -> Result<(Self, Summary)> {
        let (nodes, classes) = (evidence.nodes, train.classes);
        let graph = evidence.graph.clone().filter(|graph| graph.shape.arcs > 0);
        let around =
            graph.map(|graph| driver.stage("degrees", Degrees { graph, nodes })).transpose()?;
        let views = Views::new(driver, evidence, around.as_ref())?;
        let sample = sample::draw(driver, train, seed)?;
        let gather = |parts| Gather { parts, labels: sample.clone(), shuffle: None };

        let (rows, groupings) =
            (driver.stage("gather training rows", gather(views.parts.clone()))?, views.groupings());
        let mut names: Vec<String> =
            groupings.iter().map(|grouping| grouping.name.clone()).collect();
        let kernels = driver.stage(
            "kernel models",
            FitKernels { rows, labels: sample.clone(), groupings, nodes, seed },
        )?;

        let mut feature_models = Vec::new();
        if let Some(content) = &evidence.content {
            for learner in [Learner::Linear]
                .into_iter()
                .chain((classes <= MOST_TREE_CLASSES).then_some(Learner::Trees))
            {
                names.push(learner.name().into());
                feature_models.push(driver.stage(
                    learner.name(),
                    FitFeatures { content, labels: &sample, learner, seed },
                )?);
            }
        }
        let held_out = kernels.iter().chain(&feature_models).map(|source| &source.held_out);
        let mut scores = held_out.fold(Matrix::default(), Matrix::beside);

        let voters =
            around.clone().filter(|_| classes <= FEW_CLASSES || nodes * classes <= MOST_VOTES);
        let votes = voters
            .map(|around| driver.stage("count votes", Vote { around, labels: train.clone() }))
            .transpose()?;
        if votes.is_some() {
            names.extend(["neighbours' labels", "labels two hops away"].map(String::from));
            scores = scores.beside(&driver.stage("gather votes", gather(counted(votes.as_ref())))?);
        }
        let (stacker, summary) =
            driver.stage("weigh sources", Stack { scores, names, labels: &sample, seed })?;
        let content = evidence.content.clone();
        Ok((
            Self { around, views, content, sample, kernels, feature_models, votes, stacker },
            summary,
        ))
    }
}
