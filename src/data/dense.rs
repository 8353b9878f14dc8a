//! Dense features on disk, at 16 bits a value.
//!
//! The file is a series of stripes. Each holds an origin and a scale for every column as `f32`, and
//! then its rows as `f16`: a value is `origin + scale * stored`. So a column of very large or tiny
//! values keeps three digits, and one of years or times keeps three digits of their differences.
//! A row that was not given begins with NaN.

use half::f16;
use half::slice::HalfFloatSliceExt;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::storage::file::Reader;

/// The most columns that are stored so.
pub const MOST_COLUMNS: usize = 1 << 13;

/// The scale brings a column's largest value just below `2^15`, and this is the nearest `f16`.
const LARGEST_STORED: f32 = 32752.0;

/// Whether a table that has so many `values` other than zero is stored so.
pub fn suits(rows: usize, columns: usize, values: usize) -> bool {
    (1..=MOST_COLUMNS).contains(&columns) && 4 * values >= rows * columns
}

/// The rows in a stripe; the last may have fewer.
pub fn stripe_rows(columns: usize) -> usize {
    1 << ((1 << 16) / columns.max(1)).clamp(32, 256).ilog2()
}

/// The size of the file.
pub fn bytes(rows: usize, columns: usize) -> usize {
    let codes = 2 * size_of::<f32>() * rows.div_ceil(stripe_rows(columns));
    columns * (codes + size_of::<f16>() * rows)
}

/// Some rows of the dense features.
pub struct DenseRows {
    /// Their values; zeros for a row that was not given.
    pub values: Array2<f32>,
    /// Whether each was given.
    pub is_given: Vec<bool>,
}

/// What the values of some rows are like.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    /// The values that are not zero, and one for each row of zeros.
    pub cells: usize,
    /// In how many rows each column is not zero.
    pub frequencies: Vec<u32>,
    /// The least value, or zero.
    pub least: f32,
    /// The greatest value, or zero.
    pub greatest: f32,
    /// Whether any value is not a whole number.
    pub fractional: bool,
}

impl Statistics {
    /// Adds those of more rows.
    pub fn add(&mut self, other: &Self) {
        self.cells += other.cells;
        self.frequencies.resize(other.frequencies.len(), 0);
        self.frequencies.iter_mut().zip(&other.frequencies).for_each(|(sum, more)| *sum += more);
        self.least = self.least.min(other.least);
        self.greatest = self.greatest.max(other.greatest);
        self.fractional |= other.fractional;
    }
}

/// The origin and the scale of a column. Both leave whole numbers up to 2,048 and zeros exact.
fn code(least: f32, greatest: f32) -> [f32; 2] {
    let origin = match () {
        _ if least > greatest || greatest.max(-least) > f32::MAX / 2.0 => 0.0,
        _ if least > 0.0 && greatest < 2.0 * least => least,
        _ if greatest < 0.0 && least > 2.0 * greatest => greatest,
        _ => 0.0,
    };
    let reach = (greatest - origin).max(origin - least).max(0.0);
    let biased_exponent = (reach.to_bits() >> 23).clamp(15, 254);
    [origin, f32::from_bits((biased_exponent - 14) << 23)]
}

impl DenseRows {
    /// Rows that were not given.
    pub fn missing(rows: usize, columns: usize) -> Self {
        Self { values: Array2::zeros((rows, columns)), is_given: vec![false; rows] }
    }

    /// One row.
    pub fn row(&self, index: usize) -> &[f32] {
        self.values.row(index).to_slice().expect("rows are contiguous")
    }

    /// One row, which is then given.
    pub fn give(&mut self, index: usize) -> &mut [f32] {
        self.is_given[index] = true;
        self.values.row_mut(index).into_slice().expect("rows are contiguous")
    }

    /// The rows as one stripe of the file, and what their values are like.
    pub fn encode(&self) -> (Vec<f16>, Statistics) {
        let (rows, columns) = self.values.dim();
        let mut least = vec![f32::INFINITY; columns];
        let mut greatest = vec![f32::NEG_INFINITY; columns];
        let mut statistics = Statistics { frequencies: vec![0; columns], ..Statistics::default() };
        for row in (0..rows).filter(|&index| self.is_given[index]).map(|index| self.row(index)) {
            let mut filled = 0;
            let seen = least.iter_mut().zip(&mut greatest).zip(&mut statistics.frequencies);
            for (((least, greatest), frequency), &value) in seen.zip(row) {
                *least = least.min(value);
                *greatest = greatest.max(value);
                *frequency += u32::from(value != 0.0);
                filled += u32::from(value != 0.0);
            }
            statistics.cells += filled.max(1) as usize;
            statistics.fractional =
                statistics.fractional || row.iter().any(|&it| it != it as i64 as f32);
        }
        statistics.least = least.iter().copied().fold(0.0, f32::min);
        statistics.greatest = greatest.iter().copied().fold(0.0, f32::max);

        let codes = least.iter().zip(&greatest).map(|(&least, &greatest)| code(least, greatest));
        let (origins, scales): (Vec<f32>, Vec<f32>) = codes.map(<(f32, f32)>::from).unzip();
        let mut stripe: Vec<f16> = bytemuck::pod_collect_to_vec(&[&origins[..], &scales].concat());
        let header = stripe.len();
        stripe.resize(header + rows * columns, f16::NAN);
        let mut scaled = vec![0.0; columns];
        let stored_rows = stripe[header..].chunks_mut(columns).enumerate();
        for (index, stored) in stored_rows.filter(|&(index, _)| self.is_given[index]) {
            let coded = self.row(index).iter().zip(origins.iter().zip(&scales));
            for (scaled, (value, (origin, scale))) in scaled.iter_mut().zip(coded) {
                *scaled = ((value - origin) / scale).clamp(-LARGEST_STORED, LARGEST_STORED);
            }
            stored.convert_from_f32_slice(&scaled);
        }
        (stripe, statistics)
    }
}

/// The open file.
pub struct DenseReader {
    pub(super) file: Reader,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl DenseReader {
    /// The rows of `nodes`. Ascending nodes that lie close together share one read.
    pub fn select(&self, nodes: impl IntoIterator<Item = u32>) -> Result<DenseRows> {
        let nodes = Vec::from_iter(nodes.into_iter().map(|node| node as usize));
        let columns = self.columns;
        let stripe_rows = stripe_rows(columns);
        let mut selected = DenseRows::missing(nodes.len(), columns);
        let mut targets = 0..;
        let is_near = |&a: &usize, &b: &usize| {
            a <= b && b - a <= 16 && a / stripe_rows == b / stripe_rows && b < self.rows
        };
        for near in nodes.chunk_by(is_near) {
            let first = near[0];
            if first >= self.rows {
                targets.next();
                continue;
            }
            let stripe = bytes(first - first % stripe_rows, columns);
            let codes_start = stripe / size_of::<f32>();
            let codes: Vec<f32> = self.file.values(codes_start..codes_start + 2 * columns)?;
            let (origins, scales) = codes.split_at(columns);
            let start =
                (stripe + size_of_val(&*codes)) / size_of::<f16>() + first % stripe_rows * columns;
            let span = near[near.len() - 1] + 1 - first;
            let stored: Vec<f16> = self.file.values(start..start + span * columns)?;
            for (node, target) in near.iter().zip(&mut targets) {
                let stored = &stored[(node - first) * columns..][..columns];
                if stored[0].is_nan() {
                    continue;
                }
                let row = selected.give(target);
                stored.convert_to_f32_slice(row);
                for (value, (origin, scale)) in row.iter_mut().zip(origins.iter().zip(scales)) {
                    *value = origin + scale * *value;
                }
            }
        }
        Ok(selected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    #[test]
    fn each_kind_of_column_keeps_its_differences() {
        // A column's value for a share between 0 and 1, and the error that it may have.
        type Column = fn(f32) -> f32;
        let kinds: [(Column, f32); 8] = [
            (|share| share - 0.5, 3e-4),
            (|share| share * 1e-30, 5e-34),
            (|share| (share - 0.5) * 2.0 * f32::MAX, f32::MAX / 1e3),
            (|share| 1.7e9 + share * 1e6, 500.0),
            (|share| -1990.0 - (30.0 * share).floor(), 0.0),
            (|share| (2048.0 * share).floor(), 0.0),
            (|share| f16::from_f32(share * 100.0 - 1.0).to_f32(), 0.0),
            (|_| 0.1, 0.0),
        ];
        let mut random = Random::new(&[1]);
        let folder = tempfile::tempdir().unwrap();
        let file = Reader::anonymous(folder.path()).unwrap();
        let mut given = Vec::new();
        for rows in [256, 256, 77] {
            let mut stripe = DenseRows::missing(rows, kinds.len());
            let start = bytes(given.len(), kinds.len()) / size_of::<f16>();
            for row in 0..rows {
                let values =
                    kinds.map(|(kind, _)| kind(random.below(1 << 20) as f32 / 1_048_576.0));
                given.push(
                    (row % 7 != 3)
                        .then(|| stripe.give(row).copy_from_slice(&values))
                        .map(|()| values),
                );
            }
            file.write(start, &stripe.encode().0).unwrap();
        }
        let reader = DenseReader { file, rows: given.len(), columns: kinds.len() };
        let nodes = Vec::from_iter((0..600).chain([300, 300, 2, 9999, 40]));
        let read = reader.select(nodes.iter().copied()).unwrap();
        for (index, &node) in nodes.iter().enumerate() {
            let values = given.get(node as usize).copied().flatten();
            assert_eq!(read.is_given[index], values.is_some());
            for ((read, value), (_, error)) in
                read.row(index).iter().zip(values.unwrap_or_default()).zip(kinds)
            {
                assert!((read - value).abs() <= error, "{read} for {value}");
            }
        }
    }
}
