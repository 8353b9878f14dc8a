//! From a run's vectors and training labels to every node's class probabilities.

mod auto;
mod fitted;
mod gather;
mod predict;
mod targets;
#[cfg(test)]
mod tests;
mod train;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::auto::Ensemble;
pub use self::auto::FitNetwork;
use self::fitted::Fitted;
use self::gather::Gather;
pub use self::predict::Predict;
use self::predict::Predictor;
use self::train::Train;
use crate::budget::MIB;
use crate::content::Embedded;
use crate::data::csr::Graph;
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::data::parts::{Part, Parts};
use crate::data::predictions::{Predictions, kept_classes};
use crate::engine::driver::Driver;
use crate::engine::stage::Stage;
use crate::error::{Error, Result};
use crate::propagate::degrees::Degrees;
use crate::propagate::labels::CountLabels;
use crate::propagate::predictions::PropagatePredictions;
use crate::propagate::smooth::Smooth;
use crate::storage::file::FileRef;

/// The versions of the stages that apply a model. Under any others, it is fitted again.
const MODEL_VERSIONS: [u32; 5] = [
    Degrees::VERSION,
    Smooth::VERSION,
    CountLabels::VERSION,
    PropagatePredictions::VERSION,
    Predict::VERSION,
];

/// How much of the working `memory` a stage may choose to fill. These stages come late in a run,
/// when more of the program's own code is resident than the budget sets aside for it.
fn fillable(memory: usize) -> usize {
    memory - (memory / 6).min(6 * MIB)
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
        Parts(self.structure.iter().chain(content).map(Part::public).collect())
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
    /// For `auto`: the out-of-fold micro-F1 of each base model alone.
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
    model: Option<Model>,
    /// The [`MODEL_VERSIONS`] that it was fitted under.
    #[serde(default)]
    versions: Vec<u32>,
}

/// What [`fit`] made.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Model {
    Single(Fitted),
    Ensemble(Box<Ensemble>),
}

impl Classified {
    /// The results of an earlier release, whose model can't be applied.
    pub fn without_model(predictions: Predictions, is_out_of_fold: bool, summary: Summary) -> Self {
        Self { predictions, is_out_of_fold, summary, model: None, versions: Vec::new() }
    }

    /// Whether it can be [applied](apply) to other nodes.
    pub fn has_model(&self) -> bool {
        self.model.is_some() && self.versions == MODEL_VERSIONS
    }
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
    let (model, predictor, summary) = if classifier == Classifier::Auto {
        let (ensemble, inputs, summary) = Ensemble::fit(driver, embeddings, train, seed)?;
        let predictor = Predictor::Stacked(Box::new((inputs, ensemble.last.clone())));
        (Model::Ensemble(Box::new(ensemble)), predictor, summary)
    } else {
        let gather = Gather { source: parts.clone(), labels: train.clone(), seed };
        let rows = driver.stage("gather training rows", gather)?;
        let split = if parts.0.len() > 1 { parts.0[0].width } else { 0 };
        let stage = Train { rows, labels: train.clone(), split, classifier, seed };
        let (fitted, summary) = driver.stage("train classifier", stage)?;
        let kept = kept_classes(train.classes, train.multi_label);
        (Model::Single(fitted.clone()), Predictor::Single(parts, fitted, kept), summary)
    };
    let ranked = driver.stage("classify", Predict { nodes: embeddings.nodes, model: predictor })?;
    Ok(Classified {
        predictions: Predictions::ranked(ranked, summary.threshold),
        is_out_of_fold: classifier == Classifier::Auto,
        summary,
        model: Some(model),
        versions: MODEL_VERSIONS.into(),
    })
}

/// Applies a fitted classifier to other nodes, with nothing retrained. `train` has the classes that
/// it was fitted to, on the nodes of `embeddings`. If those are numbered otherwise than the run's,
/// `run_nodes` holds the run's number of each, as a `u32`.
pub fn apply(
    driver: &mut impl Driver,
    fitted: &Classified,
    embeddings: &Embeddings,
    train: &Labels,
    run_nodes: Option<&FileRef>,
) -> Result<Classified> {
    let model = match fitted.model.as_ref().filter(|_| fitted.has_model()) {
        Some(Model::Single(model)) => {
            Predictor::Single(embeddings.concatenated(), model.clone(), fitted.predictions.kept())
        }
        Some(Model::Ensemble(ensemble)) => Predictor::Stacked(Box::new((
            ensemble.inputs(driver, embeddings, train, run_nodes)?,
            ensemble.last.clone(),
        ))),
        None => return Err(Error::failed("the classifier must be fitted again")),
    };
    let ranked = driver.stage("classify", Predict { nodes: embeddings.nodes, model })?;
    Ok(Classified {
        predictions: Predictions::ranked(ranked, fitted.summary.threshold),
        ..fitted.clone()
    })
}
