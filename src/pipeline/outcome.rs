//! What later commands need of a finished run.

use serde::{Deserialize, Serialize};

use crate::classify::{Classified, Evidence};
use crate::export::Predictions;
use crate::graph::ids::{Ids, Titles};
use crate::graph::labels::Labels;
use crate::input::Content;
use crate::store::strings::Strings;
use crate::walk::corpus::Corpus;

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
    pub evidence: Evidence,
    pub model: Option<Model>,
}

impl Outcome {
    /// Whether the run went past its walks.
    pub fn has_vectors(&self) -> bool {
        self.evidence.structure.is_some() || self.evidence.content.is_some()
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
        (&self.train, &self.classified.probabilities)
    }

    /// Its verdict on every node, given the `names` of its classes.
    pub fn predictions(&self, names: Vec<String>) -> Predictions {
        let Classified { probabilities, summary, .. } = &self.classified;
        Predictions { probabilities: probabilities.clone(), names, threshold: summary.threshold }
    }
}
