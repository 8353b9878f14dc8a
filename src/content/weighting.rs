//! Brings raw features to a common scale.

use serde::{Deserialize, Serialize};

use super::channels::Channel;
use super::hashing::FeatureHasher;
use crate::data::features::Profile;
use crate::math::sparse::SparseRows;

/// The weighting that suits a kind of features.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scheme {
    /// For counts and 0/1 values: square root, inverse document frequency, unit length.
    TfIdf,
    /// For sparse fractions, which someone has weighed already: square root, unit length.
    Damped,
    /// For dense values: each column gets mean zero and the same variance.
    Standardised,
    /// For sparse signed values, which centring would make dense: the same mean square.
    Scaled,
    /// The values as they are, from which the statistics of the last two are taken.
    Raw,
}

impl Scheme {
    /// The scheme for features of this profile.
    pub fn of(profile: &Profile) -> Self {
        if 3 * profile.cells >= profile.filled_rows * profile.columns {
            Self::Standardised
        } else {
            Self::of_sparse(profile.least, profile.fractional)
        }
    }

    /// The scheme for sparse values of which this is the `least`.
    pub fn of_sparse(least: f32, fractional: bool) -> Self {
        if least < 0.0 {
            Self::Scaled
        } else if fractional {
            Self::Damped
        } else {
            Self::TfIdf
        }
    }

    /// Whether weighted values can be negative; if not, they lie in `[0, 1]`.
    pub fn is_signed(self) -> bool {
        !matches!(self, Self::TfIdf | Self::Damped)
    }

    /// Its name for the user.
    pub fn name(self) -> &'static str {
        match self {
            Self::TfIdf => "TF-IDF",
            Self::Damped => "square roots in unit rows",
            Self::Standardised => "standardised columns",
            Self::Scaled => "scaled columns",
            Self::Raw => "raw values",
        }
    }
}

/// Turns raw rows into the rows that models read, whose length is about one at most.
pub struct Weighting(pub(super) Vec<(Channel, Scaling)>);

impl Weighting {
    /// The weighted form of `raw`: the channels side by side, with ascending columns.
    pub fn apply(&self, raw: &SparseRows) -> SparseRows {
        if let [(_, only)] = &self.0[..] {
            return only.apply(raw);
        }
        let parts = self.0.iter().map(|(channel, scaling)| scaling.apply(&channel.select(raw)));
        let parts: Vec<_> = parts.collect();
        let mut joined = SparseRows::default();
        for index in 0..raw.rows() {
            let mut first = 0;
            for ((channel, scaling), part) in self.0.iter().zip(&parts) {
                let (slots, values) = part.row(index);
                joined.columns.extend(slots.iter().map(|slot| first + slot));
                joined.values.extend(values.iter().map(|value| value * channel.weight));
                first += scaling.scales.len() as u32;
            }
            joined.end_row();
        }
        joined
    }
}

/// Brings one channel's rows to a length of one, or one on average.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    pub(super) scheme: Scheme,
    pub(super) hasher: FeatureHasher,
    /// The factor of each slot.
    pub(super) scales: Vec<f32>,
    /// The mean of each slot, if the scheme centres.
    pub(super) means: Vec<f32>,
}

impl Scaling {
    /// An upper bound on the size of one from `columns` to `slots`, in memory or on disk.
    pub(super) fn bytes(columns: usize, slots: usize) -> usize {
        FeatureHasher::bytes(columns) + 8 * slots + 32
    }

    /// The weighted form of `raw`, with ascending columns. An empty row stays empty; standardising
    /// fills every other row.
    pub fn apply(&self, raw: &SparseRows) -> SparseRows {
        let mut weighted = SparseRows::default();
        weighted.columns.reserve(raw.columns.len());
        weighted.values.reserve(raw.values.len());
        let mut cells = Vec::new();
        for index in 0..raw.rows() {
            let start = weighted.values.len();
            self.hasher.fold(raw.row(index), &mut cells, &mut weighted);
            if self.scheme == Scheme::Standardised && weighted.values.len() > start {
                self.centre(&mut weighted, start);
            }
            self.scale(&weighted.columns[start..], &mut weighted.values[start..]);
            weighted.end_row();
        }
        weighted
    }

    /// Replaces the open row, which begins at `start`, by its full difference from the means.
    fn centre(&self, rows: &mut SparseRows, start: usize) {
        let (given, slots) = (rows.values.len() - start, self.means.len());
        if given < slots {
            rows.values.resize(start + slots, 0.0);
            // From the back, so that no value is overwritten before it has moved.
            for at in (start..start + given).rev() {
                let value = std::mem::take(&mut rows.values[at]);
                rows.values[start + rows.columns[at] as usize] = value;
            }
            rows.columns.truncate(start);
            rows.columns.extend(0..slots as u32);
        }
        for (value, mean) in rows.values[start..].iter_mut().zip(&self.means) {
            *value = (*value - mean).clamp(f32::MIN, f32::MAX);
        }
    }

    fn scale(&self, slots: &[u32], values: &mut [f32]) {
        let damps = !self.scheme.is_signed();
        if damps {
            // A row that arrives later may hold a negative value where no earlier one did.
            values.iter_mut().for_each(|value| *value = value.max(0.0).sqrt());
        }
        for (value, &slot) in values.iter_mut().zip(slots) {
            *value *= self.scales[slot as usize];
        }
        if damps {
            // In f64, so that neither huge nor tiny values lose their direction.
            let square: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
            let factor = square.max(1e-60).sqrt().recip() as f32;
            values.iter_mut().for_each(|value| *value *= factor);
        }
    }
}
