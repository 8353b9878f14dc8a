//! Logistic regression by L-BFGS: multinomial, or one-vs-rest when rows have several classes.

use ndarray::Axis;
use serde::{Deserialize, Serialize};

use super::examples::{Examples, Size};
use super::lanes::Lanes;
use super::lbfgs::{Lbfgs, Stop};
use super::learner::{Calibrator, Learner, Needs, Trained};
use super::model::Scorer;
use super::network::Network;
use super::tiles::rows_per_tile;
use crate::error::Result;
use crate::progress::Progress;

/// A usual sum of `p (1 - p)` over a row's classes.
const DOUBT: f32 = 0.2;
const LANES: usize = 16;
/// The fit that is calibrated, without the spare rows.
const TRIAL: Stop = Stop { passes: 80, tolerance: 2e-3 };
/// The whole fit, which goes on from there with every row.
const FINAL: Stop = Stop { passes: 200, tolerance: 1e-4 };

/// The settings of logistic regression.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Logistic {
    /// The inverse of the penalty on squared weights, as in scikit-learn.
    pub c: f32,
}

impl Default for Logistic {
    /// Rows of about unit length need a weaker penalty than standardised ones.
    fn default() -> Self {
        Self { c: 10.0 }
    }
}

/// A logistic regression in progress.
#[derive(Serialize, Deserialize)]
pub struct Descent {
    network: Network,
    search: Lbfgs,
    calibrator: Option<Calibrator>,
    losses: Vec<f32>,
}

impl Logistic {
    /// About the second derivative by each parameter. A bias's is far above a weight's, and those
    /// of principal components differ widely.
    fn curvatures(&self, examples: Examples) -> Result<Vec<f32>> {
        let size = examples.size();
        let rows = examples.rows.read(0..size.rows.min(2 * rows_per_tile(size.width)))?;
        let doubt = DOUBT * size.rows as f32 / size.classes as f32;
        let squares = rows.pow2().sum_axis(Axis(0)) / rows.nrows() as f32;
        let weights = (squares * doubt + 1.0 / self.c).to_vec().repeat(size.classes);
        Ok([weights, vec![doubt; size.classes]].concat())
    }

    /// The penalised loss of the first `rows` examples, and its gradient.
    fn objective(
        &self,
        network: &Network,
        examples: Examples,
        rows: usize,
    ) -> Result<(f64, Vec<f32>)> {
        let size = examples.size();
        let tile = rows_per_tile(size.width.max(size.classes));
        let lanes = Lanes::new(LANES, network.parameters.len());
        let (loss, mut gradient) = lanes.sum_tiles(rows, tile, |tile, gradient| {
            let rows = examples.rows.read(tile.clone())?;
            Ok(network.add_gradient(rows.view(), examples.targets, tile, gradient))
        })?;
        let penalty = network.add_penalty(1.0 / self.c, &mut gradient);
        Ok((loss + penalty, gradient))
    }
}

impl Learner for Logistic {
    type State = Descent;

    fn needs(&self, size: Size) -> Needs {
        let widths = [size.width, size.classes];
        let (count, model) = (Network::count(&widths), Network::footprint(&widths));
        Needs {
            most_steps: FINAL.passes,
            usual_steps: 35,
            // With few classes, reading the rows takes longer than the products.
            step_flops: size.rows * size.width * (4 * size.classes + 80),
            state: Lbfgs::bytes(count) + model.bytes + 4 * FINAL.passes,
            scratch: 4 * count * (LANES + 1) + Calibrator::bytes(size),
            model,
        }
    }

    fn start(&self, examples: Examples, _: &Progress) -> Result<Descent> {
        let size = examples.size();
        let prior = examples.targets.prior(0..size.rows);
        let network = Network::constant(vec![size.width, size.classes], &prior);
        let search = Lbfgs::new(network.parameters.clone(), self.curvatures(examples)?);
        Ok(Descent { network, search, calibrator: None, losses: Vec::new() })
    }

    fn step(&self, state: &mut Descent, examples: Examples) -> Result<bool> {
        let (spare, is_trial) = (examples.spare(), state.calibrator.is_none());
        let (rows, Stop { passes, tolerance }) =
            if is_trial { (spare.start, TRIAL) } else { (spare.end, FINAL) };
        state.network.parameters = state.search.trial();
        let (loss, gradient) = self.objective(&state.network, examples, rows)?;
        let more = state.search.tell(loss, gradient, tolerance) && state.losses.len() < passes;
        state.losses.push(state.search.loss() as f32 / rows as f32);
        state.network.parameters.copy_from_slice(state.search.best());
        if is_trial && !more {
            state.calibrator = Some(state.network.calibrator(examples, spare)?);
            state.search.restart();
        }
        Ok(more || is_trial)
    }

    fn finish(&self, state: Descent, _: Examples) -> Result<Trained> {
        let calibrator = state.calibrator.expect("the trial ends before the last step");
        let method = format!("logistic regression, C = {}", self.c);
        Ok(calibrator.on(Scorer::Network(state.network), method, state.losses))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::learn::examples::Targets;

    #[test]
    fn probabilities_match_scikit_learn() {
        let rows =
            Array2::from_shape_fn((24, 2), |(at, column)| (at as f32 * [0.7, 1.9][column]).sin());
        let class = |at: usize| u32::from(rows[[at, 0]] > 0.0) + u32::from(at.is_multiple_of(3));
        let targets = Targets::single((0..24).map(class).collect(), 3);
        let trained = Logistic::default().fit(rows.view(), &targets, &Progress::default()).unwrap();
        let found = trained.model.predict(array![[0.5, -0.5], [-1.0, 0.2]].view());
        let expected = array![[0.0132, 0.6537, 0.3331], [0.9144, 0.0743, 0.0113]];
        assert!((&found - &expected).iter().all(|error: &f32| error.abs() < 3e-3), "{found}");
    }
}
