//! A fitted model of any kind.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::calibration::Calibration;
use super::kernel::KernelModel;
use super::network::Network;
use crate::math::dense::View;

/// What gives each class a score.
#[derive(Serialize, Deserialize)]
pub enum Scorer {
    /// A support vector machine or a kernel ridge model.
    Kernel(KernelModel),
    /// A perceptron or a logistic model.
    Network(Network),
}

/// A fitted model.
#[derive(Serialize, Deserialize)]
pub struct Model {
    /// Its scores.
    pub scorer: Scorer,
    /// How they become probabilities.
    pub calibration: Calibration,
}

impl Model {
    /// The probability of each row and class, computed on this thread.
    pub fn predict(&self, rows: View) -> Array2<f32> {
        let mut scores = match &self.scorer {
            Scorer::Kernel(model) => model.scores(rows),
            Scorer::Network(network) => network.scores(rows),
        };
        self.calibration.apply(scores.view_mut());
        scores
    }
}
