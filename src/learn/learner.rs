//! The shape of a learner that works in short steps, between which it can be saved.

use ndarray::Array2;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::calibration::{Calibration, best_threshold};
use super::examples::{Examples, Size, Targets, copy_rows, shuffled};
use super::model::{Model, Scorer};
use crate::error::Result;
use crate::math::dense::View;
use crate::progress::Progress;

/// The operations a second that one core sustains on these learners' matrix products.
pub const FLOPS: f64 = 1e11;

/// Upper bounds on a model's size, and what using it costs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    /// Its size, in memory or saved.
    pub bytes: usize,
    /// The operations that predict one row.
    pub flops: usize,
}

/// What a learner takes.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// The steps after which it must stop.
    pub most_steps: usize,
    /// The steps after which it tends to stop.
    pub usual_steps: usize,
    /// The operations in one step.
    pub step_flops: usize,
    /// The size of its state, in memory or saved.
    pub state: usize,
    /// The memory that it uses besides its state and its model.
    pub scratch: usize,
    /// The model that it makes.
    pub model: Footprint,
}

impl Needs {
    /// The peak memory. Saving a value copies it.
    pub fn memory(&self) -> usize {
        let saving = 2 * self.state.max(self.model.bytes);
        saving.max(self.state + self.scratch + self.model.bytes)
    }
}

/// What a learner leaves.
pub struct Trained {
    /// The model, which gives probabilities.
    pub model: Model,
    /// One line on the method and its settings.
    pub method: String,
    /// The probability from which a further class is predicted, if rows may have several.
    pub threshold: Option<f32>,
    /// The training loss over time.
    pub losses: Vec<f32>,
}

/// A calibration and the threshold that suits it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Calibrator {
    calibration: Calibration,
    threshold: Option<f32>,
    /// The mean log loss of the rows that they were fitted on.
    pub loss: f32,
}

impl Calibrator {
    /// An upper bound on the memory of one, and of the scores that it is fitted on.
    pub fn bytes(size: Size) -> usize {
        4 * (size.spare_rows() + 40) * (size.classes + 1)
    }

    /// Fits the `scores` of rows that the model did not learn from, from the scale `guess`.
    pub fn fit(mut scores: Array2<f32>, targets: &Targets, guess: f32) -> Result<Self> {
        let (calibration, loss) = Calibration::fit(&scores, targets, guess)?;
        calibration.apply(scores.view_mut());
        Ok(Self { threshold: best_threshold(&scores, targets).0, calibration, loss })
    }

    /// The finished model.
    pub fn on(self, scorer: Scorer, method: String, losses: Vec<f32>) -> Trained {
        let model = Model { scorer, calibration: self.calibration };
        Trained { model, method, threshold: self.threshold, losses }
    }
}

/// A way to fit a model to examples that are in random order.
pub trait Learner {
    /// Everything that it carries from one step to the next.
    type State: Serialize + DeserializeOwned;

    /// What it takes on examples of that size.
    fn needs(&self, size: Size) -> Needs;
    /// The state before the first step.
    fn start(&self, examples: Examples, progress: &Progress) -> Result<Self::State>;
    /// Works for about a second at most, and says whether more steps would help.
    fn step(&self, state: &mut Self::State, examples: Examples) -> Result<bool>;
    /// The model.
    fn finish(&self, state: Self::State, examples: Examples) -> Result<Trained>;

    /// Fits rows that are in memory, in any order.
    fn fit(&self, rows: View, targets: &Targets, progress: &Progress) -> Result<Trained> {
        let order: Vec<usize> = shuffled(rows.nrows(), 0).collect();
        let examples = Examples { rows: &copy_rows(rows, &order), targets: &targets.pick(order) };
        let mut state = self.start(examples, progress)?;
        for _ in 0..self.needs(examples.size()).most_steps {
            progress.check()?;
            if !self.step(&mut state, examples)? {
                break;
            }
        }
        self.finish(state, examples)
    }
}
