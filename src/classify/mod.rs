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
use crate::content::Embedded;
use crate::data::csr::Graph;
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::data::parts::{Part, Parts};
use crate::data::predictions::{Predictions, kept_classes};
use crate::engine::stage::{Driver, TaskContext};
use crate::error::{Error, Result};
use crate::math::dense::flat;
use crate::math::sparse::SparseRows;
use crate::parallel::map_in_order;
pub use crate::propagate::arrivals::{Neighbour, neighbour_means};

/// How much of the working `memory` a stage may choose to fill. These stages come late in a run,
/// when more of the program's own code is resident than the budget sets aside for it.
fn fillable(memory: usize) -> usize {
    memory - (memory / 6).min(6 * MIB)
}

/// Writes one of a task's files: the `rows` that `make` gives, a `tile` at a time on all threads.
fn write_rows(
    ctx: &TaskContext,
    name: &str,
    rows: Range<usize>,
    tile: usize,
    make: impl Fn(Range<usize>) -> Result<Array2<f32>> + Sync,
) -> Result<()> {
    ctx.write(name, |file| map_in_order(rows, tile, make, |rows| file.put(flat(&rows))))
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
pub struct Embeddings {
    /// The number of nodes.
    pub nodes: usize,
    /// The edges, in both directions.
    pub graph: Option<Graph>,
    /// The structure vectors, of any length.
    pub structure: Option<Matrix>,
    /// The content and its vectors.
    pub content: Option<Embedded>,
}

impl Embeddings {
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
    /// Every node's likeliest classes.
    pub predictions: Predictions,
    /// Whether each training node was predicted by models that did not see its label.
    pub is_out_of_fold: bool,
    /// What the classifier says of itself.
    pub summary: Summary,
    /// The model that gave the probabilities.
    model: Option<Predictor>,
}

impl Classified {
    /// The results of an earlier release, whose model can't be applied.
    pub fn without_model(predictions: Predictions, is_out_of_fold: bool, summary: Summary) -> Self {
        Self { predictions, is_out_of_fold, summary, model: None }
    }

    /// Whether it can be [applied](apply) to other nodes.
    pub fn has_model(&self) -> bool {
        self.model.is_some()
    }

    fn model(&self) -> Result<&Predictor> {
        self.model.as_ref().ok_or_else(|| Error::failed("the classifier must be fitted again"))
    }

    /// The memory that [`extend`] takes for so many arrivals, besides their links and `train`.
    pub fn extending_bytes(&self, arrivals: usize) -> usize {
        let Some(demand) = self.model.as_ref().map(Predictor::demand) else { return 0 };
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
    embeddings: &Embeddings,
    train: &Labels,
    classifier: Classifier,
    seed: u64,
) -> Result<Classified> {
    let parts = embeddings.concatenated();
    if train.count == 0 || parts.width() == 0 {
        return Err(Error::invalid("a classifier needs training labels, and edges or content"));
    }
    let (model, summary) = if classifier == Classifier::Auto {
        let (ensemble, summary) = Ensemble::fit(driver, embeddings, train, seed)?;
        (Predictor::Ensemble(Box::new(ensemble)), summary)
    } else {
        let gather = Gather { parts: parts.clone(), labels: train.clone(), shuffle: Some(seed) };
        let rows = driver.stage("gather training rows", gather)?;
        let split = if parts.0.len() > 1 { parts.0[0].width } else { 0 };
        let stage = Train { rows, labels: train.clone(), split, classifier, seed };
        let (fitted, summary) = driver.stage("train classifier", stage)?;
        (Predictor::Single(parts, fitted), summary)
    };
    let kept = kept_classes(train.classes, train.multi_label);
    let ranked = driver
        .stage("classify", Predict { nodes: embeddings.nodes, model: model.clone(), kept })?;
    let predictions = Predictions::ranked(ranked, summary.threshold);
    Ok(Classified {
        predictions,
        is_out_of_fold: classifier == Classifier::Auto,
        summary,
        model: Some(model),
    })
}

/// Applies a fitted classifier to other nodes, with nothing retrained. `train` has the classes that
/// it was fitted to, on the nodes of `embeddings`.
pub fn apply(
    driver: &mut impl Driver,
    fitted: &Classified,
    embeddings: &Embeddings,
    train: &Labels,
) -> Result<Classified> {
    let Predictor::Single(_, model) = fitted.model()? else {
        return fit(driver, embeddings, train, Classifier::Auto, 0);
    };
    let model = Predictor::Single(embeddings.concatenated(), model.clone());
    let stage = Predict { nodes: embeddings.nodes, model, kept: fitted.predictions.kept() };
    let predictions =
        Predictions::ranked(driver.stage("classify", stage)?, fitted.summary.threshold);
    Ok(Classified { predictions, ..fitted.clone() })
}

/// The probabilities of `arrivals`, by the models that [`fit`] made from `embeddings` and `train`.
pub fn extend(
    classified: &Classified,
    embeddings: &Embeddings,
    train: &Labels,
    arrivals: &Arrivals,
) -> Result<Array2<f32>> {
    match classified.model()? {
        Predictor::Ensemble(ensemble) => ensemble.extend(train, arrivals),
        Predictor::Single(_, fitted) => {
            let vectors = [arrivals.structure.view(), arrivals.content.view()];
            let present = vectors.into_iter().filter(|vectors| vectors.ncols() > 0);
            fitted.apply(&embeddings.concatenated().join(arrivals.links.len(), present))
        }
    }
}
