//! What metrics.json holds.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::engine::usage::StageUsage;
use crate::{classify, content};

/// The scores and costs of a run: metrics.json.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    /// How the scores were measured, in words.
    pub protocol: String,
    /// The scores, under `test`, `val`, `out_of_fold` or `hold_out`.
    pub scores: BTreeMap<String, Scores>,
    /// The labelled nodes that the classifier was fitted to.
    pub training_nodes: usize,
    /// How the structure vectors were made.
    pub structure: Option<String>,
    /// How the content vectors were made.
    pub content: Option<content::Summary>,
    /// What the classifier chose.
    pub classifier: Option<classify::Summary>,
    /// The memory budget, in bytes.
    pub memory_budget: u64,
    /// The threads that worked.
    pub threads: usize,
    /// What each stage took, in order.
    pub stages: Vec<StageUsage>,
}

impl Metrics {
    /// The name and value of the score that best stands for the run.
    pub fn headline(&self) -> Option<(&'static str, &Scores)> {
        let names = ["test", "out_of_fold", "hold_out", "val"];
        names.into_iter().find_map(|name| Some((name, self.scores.get(name)?)))
    }
}

/// Predictions against the true labels of some nodes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Scores {
    /// The nodes that were scored.
    pub nodes: usize,
    /// The F1 score of all decisions together.
    pub micro_f1: f64,
    /// Where micro-F1 would lie on 19 of 20 other sets of such nodes (Wilson's interval). For a few
    /// training labels, it also covers the score with each class weighted by its predicted size.
    #[serde(default)]
    pub interval: [f64; 2],
    /// The mean F1 score of the classes.
    pub macro_f1: f64,
    /// The share of nodes whose labels are exactly right.
    pub accuracy: f64,
    /// For single labels: the expected calibration error, over 15 bands of confidence.
    pub calibration_error: Option<f64>,
    /// For several labels: micro- and macro-F1 if each node is told how many labels it has.
    pub top_k: Option<[f64; 2]>,
    /// The classes of the training nodes, then any that only scored nodes have.
    pub classes: Vec<ClassScores>,
    /// For single labels: the true class, the predicted class, and the number of such nodes.
    /// Classes are positions in `classes`.
    pub confusion: Vec<[usize; 3]>,
}

/// The scores of one class.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClassScores {
    /// Its name.
    pub label: String,
    /// The share of its predictions that are right.
    pub precision: f64,
    /// The share of its members that were found.
    pub recall: f64,
    /// Their harmonic mean.
    pub f1: f64,
    /// Its members among the scored nodes.
    pub nodes: usize,
}
