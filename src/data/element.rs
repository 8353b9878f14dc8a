//! How the values of a stored matrix are encoded.

use half::f16;
use half::slice::HalfFloatSliceExt;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::math::vector::vectorised;
use crate::storage::file::{Reader, Writer};

/// The values that are converted at once.
const PIECE: usize = 4096;

/// The type of a stored value, in little-endian order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    /// Any bits, unchanged.
    #[default]
    F32,
    /// Half precision, for rows whose length is about one. Values saturate at ±65,504.
    F16,
}

impl Element {
    /// The size of so many values.
    pub fn bytes(self, values: usize) -> usize {
        values * if self == Self::F16 { size_of::<f16>() } else { size_of::<f32>() }
    }

    /// Appends `values` to `file`.
    pub fn put(self, file: &mut Writer, values: &[f32]) -> Result<()> {
        match self {
            Self::F32 => file.put(values),
            Self::F16 => values
                .chunks(PIECE)
                .try_for_each(|values| file.put(&to_halves(values)[..values.len()])),
        }
    }

    /// The `count` values from position `first` of `file`, as they are stored.
    pub(super) fn read(self, file: &Reader, first: usize, count: usize) -> Result<Stored> {
        Ok(match self {
            Self::F32 => Stored::F32(file.values(first..first + count)?),
            Self::F16 => Stored::F16(file.values(first..first + count)?),
        })
    }
}

/// Values that were read and are not yet converted.
pub(super) enum Stored {
    F32(Vec<f32>),
    F16(Vec<f16>),
}

impl Stored {
    /// Fills `target` with the values from position `first`.
    #[inline]
    pub fn copy(&self, first: usize, target: &mut [f32]) {
        match self {
            Self::F32(values) => target.copy_from_slice(&values[first..][..target.len()]),
            Self::F16(values) => values[first..][..target.len()].convert_to_f32_slice(target),
        }
    }
}

/// Up to a [`PIECE`] of values, followed by zeros.
fn to_halves(values: &[f32]) -> [f16; PIECE] {
    let mut halves = [f16::ZERO; PIECE];
    let used = &mut halves[..values.len()];
    used.convert_from_f32_slice(values);
    // The greatest finite value comes just before infinity.
    vectorised!(_ => for bits in used.reinterpret_cast_mut() {
        *bits -= u16::from(*bits & 0x7fff == f16::INFINITY.to_bits());
    });
    halves
}

/// Replaces each value by the nearest that [`Element::F16`] holds.
pub fn round_to_halves(values: &mut [f32]) {
    for values in values.chunks_mut(PIECE) {
        to_halves(values)[..values.len()].convert_to_f32_slice(values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_keep_eleven_bits_and_saturate() {
        let mut values = [1.0 + 3.0 / 4096.0, -0.1, 1e-9, 1e9, f32::MIN].repeat(PIECE);
        round_to_halves(&mut values);
        let wanted = [1.0 + 1.0 / 1024.0, -1638.0 / 16384.0, 0.0, 65504.0, -65504.0];
        assert_eq!(values, wanted.repeat(PIECE));
    }
}
