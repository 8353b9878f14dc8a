//! From a run's vectors and training labels to every node's class probabilities.

mod auto;
mod fitted;
mod gather;
mod predict;
mod targets;
#[cfg(test)]
mod tests;
mod train;

use std::ops::Range;

use ndarray::Array2;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::auto::Ensemble;
pub use self::auto::FitKernels;
pub use self::predict::Predict;
use self::predict::Predictor;
use self::{gather::Gather, train::Train};
use crate::budget::MIB;
pub use crate::combine::arrivals::{Neighbour, neighbour_means};
use crate::combine::parts::{Part, Parts};
use crate::content::Embedded;
use crate::error::{Error, Result};
use crate::flow::map_in_order;
use crate::graph::csr::Graph;
use crate::graph::labels::Labels;
use crate::math::dense::flat;
use crate::math::sparse::SparseRows;
use crate::store::matrix::Matrix;
use crate::store::stage::{Desk, Driver};

/// How much of the working `memory` a stage may choose to fill. These stages come late in a run,
/// when more of the program's own code is resident than the budget sets aside for it.
fn fillable(memory: usize) -> usize {
    memory - (memory / 6).min(6 * MIB)
}

/// Writes one of a task's files: the `rows` that `make` gives, a `tile` at a time on all threads.
fn write_rows(
    desk: &Desk,
    name: &str,
    rows: Range<usize>,
    tile: usize,
    make: impl Fn(Range<usize>) -> Result<Array2<f32>> + Sync,
) -> Result<()> {
    desk.write(name, |file| map_in_order(rows, tile, make, |rows| file.put(flat(&rows))))
}

/// How nodes are classified.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Classifier {
    /// Several models of content, structure and neighbours, weighed by how well each does.
    Auto,
    /// A support vector machine with an RBF kernel.
    Svm,
    /// The paper's multi-layer perceptron.
    Mlp,
    /// Logistic regression.
    Logistic,
}

/// What is known of the nodes besides their labels. At least one matrix is present.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The number of nodes.
    pub nodes: usize,
    /// The edges, in both directions.
    pub graph: Option<Graph>,
    /// The structure vectors, of any length.
    pub structure: Option<Matrix>,
    /// The content and its vectors.
    pub content: Option<Embedded>,
}

impl Evidence {
    /// Structure, then content, each of unit length.
    pub fn concatenated(&self) -> Parts {
        let content = self.content.as_ref().map(|content| &content.vectors);
        Parts(self.structure.iter().chain(content).map(Part::unit).collect())
    }
}

/// What a classifier says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The method and the settings that it chose.
    pub method: String,
    /// If nodes may have several classes: the probability from which a class is predicted besides
    /// the likeliest. It is learned on the training labels.
    pub threshold: Option<f32>,
    /// The training loss over time.
    pub losses: Vec<f32>,
    /// For `auto`: the out-of-fold micro-F1 of each source of evidence alone.
    pub sources: Vec<(String, f32)>,
}

/// A fitted classifier and its predictions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Classified {
    /// A row for each node and a column for each class. Under `auto`, no row saw its own label.
    pub probabilities: Matrix,
    /// For `auto`: the probabilities of the training nodes, in order, by models that did not see
    /// the node's own label.
    pub out_of_fold: Option<Matrix>,
    /// What the classifier says of itself.
    pub summary: Summary,
    /// The model that gave the probabilities.
    model: Predictor,
}

impl Classified {
    /// The memory that [`extend`] takes for so many arrivals, besides their links and `train`.
    pub fn extending_bytes(&self, arrivals: usize) -> usize {
        let demand = self.model.demand();
        demand.memory + 4 * 3 * demand.width * arrivals
    }
}

/// Nodes that came after a run.
#[derive(Clone, Debug, Default)]
pub struct Arrivals {
    /// Their features, unweighted, in the run's columns; a row for each, which may be empty.
    pub features: SparseRows,
    /// Their content vectors; no columns if the run has none.
    pub content: Array2<f32>,
    /// Their structure vectors; no columns if the run has none.
    pub structure: Array2<f32>,
    /// Their neighbours, with the links' weights. A link between arrivals is listed at both ends.
    pub links: Vec<Vec<(Neighbour, f32)>>,
}

/// Fits `classifier` to the `train` labels, and predicts every node.
pub fn fit(
    driver: &mut impl Driver,
    evidence: &Evidence,
    train: &Labels,
    classifier: Classifier,
    seed: u64,
) -> Result<Classified> {
    let parts = evidence.concatenated();
    if train.count == 0 || parts.width() == 0 {
        return Err(Error::invalid("a classifier needs training labels, and edges or content"));
    }
    let (model, summary) = if classifier == Classifier::Auto {
        let (ensemble, summary) = Ensemble::fit(driver, evidence, train, seed)?;
        (Predictor::Ensemble(Box::new(ensemble)), summary)
    } else {
        let gather = Gather { parts: parts.clone(), labels: train.clone(), shuffle: Some(seed) };
        let rows = driver.stage("gather training rows", gather)?;
        let split = if parts.0.len() > 1 { parts.0[0].width } else { 0 };
        let stage = Train { rows, labels: train.clone(), split, classifier, seed };
        let (fitted, summary) = driver.stage("train classifier", stage)?;
        (Predictor::Single(parts, fitted), summary)
    };
    let probabilities =
        driver.stage("classify", Predict { nodes: evidence.nodes, model: model.clone() })?;
    let out_of_fold = (classifier == Classifier::Auto).then(|| {
        let parts = Parts(vec![Part::raw(&probabilities)]);
        let gather = Gather { parts, labels: train.clone(), shuffle: None };
        driver.stage("gather out-of-fold rows", gather)
    });
    Ok(Classified { out_of_fold: out_of_fold.transpose()?, probabilities, summary, model })
}

/// The probabilities of `arrivals`, by the models that [`fit`] made from `evidence` and `train`.
pub fn extend(
    classified: &Classified,
    evidence: &Evidence,
    train: &Labels,
    arrivals: &Arrivals,
) -> Result<Array2<f32>> {
    match &classified.model {
        Predictor::Ensemble(ensemble) => ensemble.extend(train, arrivals),
        Predictor::Single(_, fitted) => {
            let vectors = [arrivals.structure.view(), arrivals.content.view()];
            let present = vectors.into_iter().filter(|vectors| vectors.ncols() > 0);
            fitted.apply(&evidence.concatenated().join(arrivals.links.len(), present))
        }
    }
}
