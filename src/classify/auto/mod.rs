//! The default classifier: several models give class scores, and a last one weighs them.
//!
//! The sources are kernel models of plain and smoothed vectors, models of the uncompressed features
//! and links, and the labels one and two hops away. Each scores a training node without that node's
//! label, so the training labels alone can tell how far to trust it.

mod inputs;
mod kernels;
mod panel;
mod sample;
mod source;
mod sparse;
mod spread;
mod stack;
#[cfg(test)]
mod tests;
mod views;

use serde::{Deserialize, Serialize};

use self::inputs::Input;
pub use self::kernels::FitKernels;
use self::source::Source;
use self::sparse::{FitSparse, Learner};
use self::stack::Stack;
use self::views::Views;
use super::gather::Gather;
use super::{Embeddings, Summary};
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::data::parts::{Part, Parts};
use crate::engine::stage::Driver;
use crate::error::Result;
use crate::propagate::degrees::{Degrees, Neighbourhoods};
use crate::propagate::votes::{Vote, Votes};

/// Every leaf holds a score for each class, and a few leaves can't tell more classes apart.
const MOST_TREE_CLASSES: usize = 64;
/// Votes are three more matrices as large as the probabilities. Past this many values in each,
/// and a few dozen classes, the smoothed vectors alone speak for the graph.
const MOST_VOTES: usize = 250_000_000;
const FEW_CLASSES: usize = 48;
/// A model of links has a weight for each node and class, and few labels to learn each from.
const MOST_LINK_WEIGHTS: usize = 10_000_000;
/// Smoothed scores gain little, and take eleven matrices as large as the probabilities.
const MOST_SPREAD_SCORES: usize = 5_000_000;

/// The fitted models, and the stored rows that they read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ensemble {
    /// The labels that the models learned from.
    sample: Labels,
    views: Views,
    /// One for each of the views' groupings.
    kernels: Vec<Source>,
    /// The models of each kind of sparse rows.
    sparse: Vec<(Input, Vec<Source>)>,
    nearby: Option<Nearby>,
    stacker: Source,
}

/// The sources that come from a node's neighbourhood, and so are stored for every node.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Nearby {
    around: Neighbourhoods,
    votes: Option<Votes>,
    /// The smoothed scores of the first sparse model.
    spread: Option<Matrix>,
}

impl Nearby {
    fn sources(&self) -> impl Iterator<Item = (&'static str, &Matrix)> {
        let votes = self.votes.iter().flat_map(|votes| {
            [("neighbours' labels", &votes.one_hop), ("labels two hops away", &votes.two_hops)]
        });
        votes.chain(self.spread.iter().map(|spread| ("smoothed linear scores", spread)))
    }

    /// Those of any graph, side by side.
    fn parts(nearby: Option<&Self>) -> Parts {
        let sources = nearby.into_iter().flat_map(Self::sources);
        Parts(sources.map(|(_, scores)| Part::raw(scores)).collect())
    }
}

/// An ensemble while its sources are fitted.
struct Fitting<'a, D> {
    driver: &'a mut D,
    nodes: usize,
    sample: &'a Labels,
    seed: u64,
    /// The sources so far, and their held-out scores side by side.
    names: Vec<String>,
    scores: Matrix,
}

impl<D: Driver> Fitting<'_, D> {
    fn add(&mut self, names: impl IntoIterator<Item = String>, held_out: &Matrix) {
        self.names.extend(names);
        self.scores = std::mem::take(&mut self.scores).beside(held_out);
    }

    fn gather(&mut self, name: &str, parts: Parts) -> Result<Matrix> {
        self.driver.stage(name, Gather { parts, labels: self.sample.clone(), shuffle: None })
    }

    fn kernels(&mut self, views: &Views) -> Result<Vec<Source>> {
        let rows = self.gather("gather training rows", views.parts.clone())?;
        let (groupings, nodes, seed) = (views.groupings(), self.nodes, self.seed);
        let stage = FitKernels { rows, labels: self.sample.clone(), groupings, nodes, seed };
        let kernels = self.driver.stage("kernel models", stage)?;
        for (grouping, kernel) in views.groupings().into_iter().zip(&kernels) {
            self.add([grouping.name], &kernel.held_out);
        }
        Ok(kernels)
    }

    fn sparse(
        &mut self,
        input: &Input,
        learner: Learner,
        scored_nodes: usize,
    ) -> Result<(Source, Matrix)> {
        let name = format!("{} of {}", learner.name(), input.name());
        let stage =
            FitSparse { input, labels: self.sample, learner, scored_nodes, seed: self.seed };
        self.driver.stage(&name, stage).inspect(|(source, _)| self.add([name], &source.held_out))
    }

    /// The models of the features, and the linear one's scores smoothed over any graph.
    fn features(
        &mut self,
        input: &Input,
        around: Option<&Neighbourhoods>,
    ) -> Result<(Vec<Source>, Option<Matrix>)> {
        let (nodes, classes) = (self.nodes, self.sample.classes);
        let around = around.filter(|_| nodes * classes <= MOST_SPREAD_SCORES);
        let (linear, by_fold) = self.sparse(input, Learner::Linear, around.map_or(0, |_| nodes))?;
        let mut models = vec![linear];
        if classes <= MOST_TREE_CLASSES {
            models.push(self.sparse(input, Learner::Trees, 0)?.0);
        }
        let spread = |around| spread::spread(self.driver, around, &by_fold, self.sample, self.seed);
        Ok((models, around.map(spread).transpose()?))
    }

    /// The votes count all the `train` labels, and not only the sample.
    fn nearby(
        &mut self,
        around: Neighbourhoods,
        spread: Option<Matrix>,
        train: &Labels,
    ) -> Result<Nearby> {
        let has_votes = train.classes <= FEW_CLASSES || self.nodes * train.classes <= MOST_VOTES;
        let vote = has_votes.then(|| Vote { around: around.clone(), labels: train.clone() });
        let votes = vote.map(|vote| self.driver.stage("count votes", vote)).transpose()?;
        let nearby = Nearby { around, votes, spread };
        if nearby.sources().next().is_some() {
            let rows = self.gather("gather votes", Nearby::parts(Some(&nearby)))?;
            self.add(nearby.sources().map(|(name, _)| name.into()), &rows);
        }
        Ok(nearby)
    }
}

impl Ensemble {
    pub fn fit(
        driver: &mut impl Driver,
        embeddings: &Embeddings,
        train: &Labels,
        seed: u64,
    ) -> Result<(Self, Summary)> {
        let nodes = embeddings.nodes;
        let graph = embeddings.graph.clone().filter(|graph| graph.shape.arcs > 0);
        let degrees = graph.clone().map(|graph| Degrees { graph, nodes });
        let around = degrees.map(|stage| driver.stage("degrees", stage)).transpose()?;
        let views = Views::new(driver, embeddings, around.as_ref())?;
        let sample = sample::draw(driver, train, seed)?;
        let (names, scores) = (Vec::new(), Matrix::default());
        let mut fitting = Fitting { driver, nodes, sample: &sample, seed, names, scores };
        let kernels = fitting.kernels(&views)?;
        let (mut sparse, mut spread) = (Vec::new(), None);
        if let Some(content) = &embeddings.content {
            let input = Input::Features(Box::new(content.clone()));
            let (models, smoothed) = fitting.features(&input, around.as_ref())?;
            sparse.push((input, models));
            spread = smoothed;
        }
        if let Some(graph) = graph.filter(|_| nodes * train.classes <= MOST_LINK_WEIGHTS) {
            let input = Input::Links(graph);
            let (model, _) = fitting.sparse(&input, Learner::Linear, 0)?;
            sparse.push((input, vec![model]));
        }
        let nearby = around.map(|around| fitting.nearby(around, spread, train)).transpose()?;
        let Fitting { names, scores, .. } = fitting;
        let (stacker, summary) =
            driver.stage("weigh sources", Stack { scores, names, labels: &sample, seed })?;
        Ok((Self { sample, views, kernels, sparse, nearby, stacker }, summary))
    }
}
