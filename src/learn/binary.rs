//! A small perceptron that tells two kinds of rows apart.

use ndarray::{Array1, Axis};
use serde::{Deserialize, Serialize};

use super::examples::Targets;
use super::learner::Learner;
use super::mlp::Mlp;
use super::model::Scorer;
use super::network::Network;
use crate::error::{Error, Result};
use crate::math::dense::View;
use crate::progress::Progress;

/// A network, and what standardises its input.
#[derive(Serialize, Deserialize)]
pub struct BinaryModel {
    means: Array1<f32>,
    spreads: Array1<f32>,
    network: Network,
}

impl BinaryModel {
    /// Fits a few columns of any scale.
    pub fn fit(rows: View, positive: &[bool], seed: u64, progress: &Progress) -> Result<Self> {
        let means =
            rows.mean_axis(Axis(0)).ok_or_else(|| Error::invalid("no rows to learn from"))?;
        let spreads =
            rows.std_axis(Axis(0), 0.0).mapv(|spread| if spread > 1e-12 { spread } else { 1.0 });
        let targets = Targets::single(positive.iter().map(|&is| u32::from(is)).collect(), 2);
        let mlp = Mlp { hidden: vec![32, 16], rate: 5e-3, alpha: 1e-2, seed };
        let trained = mlp.fit(((&rows - &means) / &spreads).view(), &targets, progress)?;
        let Scorer::Network(network) = trained.model.scorer else {
            unreachable!("an MLP is a network")
        };
        Ok(Self { means, spreads, network })
    }

    /// The log-odds that each row is positive. Unlike probabilities, they never round to a tie.
    pub fn scores(&self, rows: View) -> Vec<f32> {
        let mut odds = Vec::with_capacity(rows.nrows());
        for tile in rows.axis_chunks_iter(Axis(0), 1024) {
            let scores = self.network.scores(((&tile - &self.means) / &self.spreads).view());
            odds.extend(scores.outer_iter().map(|pair| pair[1] - pair[0]));
        }
        odds
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::math::random::Random;

    #[test]
    fn a_binary_model_learns_an_interaction_of_badly_scaled_columns() {
        let mut random = Random::new(&[3]);
        let rows = Array2::from_shape_fn((2000, 3), |(_, at)| random.within([1e3, 1e-3, 0.0][at]));
        let positive: Vec<bool> = rows.outer_iter().map(|row| row[0] * row[1] > 0.0).collect();
        let model = BinaryModel::fit(rows.view(), &positive, 1, &Progress::default()).unwrap();
        let verdicts = model.scores(rows.view()).into_iter().zip(positive);
        assert!(verdicts.filter(|&(odds, positive)| (odds > 0.0) == positive).count() > 1900);
    }
}
