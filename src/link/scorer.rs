//! The learned scorer of pairs, which `links` and `recommend` share.

use serde::{Deserialize, Serialize};

use super::features::PairFeatures;
use crate::budget::MIB;
use crate::data::matrix::shaped;
use crate::error::Result;
use crate::learn::binary::BinaryModel;
use crate::math::dense::View;
use crate::math::vector::add_scaled;
use crate::progress::Progress;

/// With fewer edges or non-edges, a fit would do worse than no fit.
pub const FEWEST_EXAMPLES: usize = 50;

/// An ensemble of small perceptrons. Without any, it gives the untrained score.
#[derive(Default, Serialize, Deserialize)]
pub struct PairScorer(Vec<BinaryModel>);

fn matrix(pairs: &[PairFeatures]) -> View<'_> {
    shaped(bytemuck::cast_slice(pairs), PairFeatures::WIDTH)
}

impl PairScorer {
    /// A pair's features are held as they are, centred, scaled and shuffled.
    pub const PAIR_BYTES: usize = 4 * size_of::<PairFeatures>() + 32;
    /// The memory of a fit, besides its pairs.
    pub const FIT_BYTES: usize = 2 * MIB;

    /// Fits so many `members`. One perceptron's ranking is noisy, most of all at its top.
    pub fn fit(
        pairs: &[PairFeatures],
        is_edge: &[bool],
        members: u64,
        seed: u64,
        progress: &Progress,
    ) -> Result<Self> {
        let fit =
            |member| BinaryModel::fit(matrix(pairs), is_edge, seed.wrapping_add(member), progress);
        (0..members).map(fit).collect::<Result<_>>().map(Self)
    }

    pub fn is_trained(&self) -> bool {
        !self.0.is_empty()
    }

    /// The members' mean log-odds that each pair is an edge.
    pub fn scores(&self, pairs: &[PairFeatures]) -> Vec<f32> {
        if !self.is_trained() {
            return pairs.iter().map(PairFeatures::untrained_score).collect();
        }
        let mut mean = vec![0.0; pairs.len()];
        for member in &self.0 {
            add_scaled(&mut mean, (self.0.len() as f32).recip(), &member.scores(matrix(pairs)));
        }
        mean
    }
}
