//! The stage that fits the [`Weighting`], and decides how many columns the model can afford.

use serde::{Deserialize, Serialize};

use super::hashing::FeatureHasher;
use super::sample::Sample;
use super::weighting::{Scheme, Weighting};
use crate::budget;
use crate::data::features::Features;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::storage::file::FileRef;

const WEIGHTING: &str = "weighting";
/// Hashing into fewer columns than this loses too much to be worth running.
const FEWEST_COLUMNS: usize = 1024;

/// The memory that fitting a model takes, besides the stream of its input.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Footprint {
    /// What it takes however narrow its input is.
    pub fixed: usize,
    /// What each column of input adds.
    pub per_column: usize,
    /// The fewest columns that it can be given in place of more.
    pub fewest_columns: usize,
}

/// Features with the weighting that was fitted to them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weighted {
    pub features: Features,
    pub weighting: FileRef,
    pub scheme: Scheme,
    /// The number of columns after weighting.
    pub columns: usize,
}

impl Weighted {
    /// The most cells in one batch, before or after weighting.
    pub fn batch_cells(&self) -> usize {
        let profile = &self.features.profile;
        let filled = if self.is_dense() { profile.batch_rows * self.columns } else { 0 };
        profile.largest_batch.max(filled).max(1)
    }

    /// The cells of an average row that is not empty.
    pub fn row_cells(&self) -> f64 {
        let profile = &self.features.profile;
        let given = profile.cells as f64 / profile.filled_rows.max(1) as f64;
        if self.is_dense() { self.columns as f64 } else { given.min(self.columns as f64) }
    }

    /// Whether weighted rows are full.
    pub fn is_dense(&self) -> bool {
        self.scheme == Scheme::Standardised
    }

    /// The time to read and weigh an average row.
    pub fn reading_seconds(&self) -> f64 {
        let is_folded = self.columns < self.features.profile.columns;
        4e-8 + self.row_cells() * if is_folded { 3e-8 } else { 4e-9 }
    }

    /// The time to multiply an average row by a matrix of `width` columns.
    pub fn product_seconds(&self, width: usize) -> f64 {
        2.0 * self.row_cells() * width as f64 / if self.is_dense() { 80e9 } else { 25e9 }
    }

    /// The size of the weighting, in memory or on disk.
    pub fn weighting_bytes(&self) -> usize {
        Weighting::bytes(self.features.profile.columns, self.columns)
    }

    /// The memory of the open features and the loaded weighting.
    pub fn open_bytes(&self) -> usize {
        self.features.profile.index_bytes() + self.weighting_bytes()
    }

    /// The memory of fitting a model to it.
    pub fn fitting_bytes(&self, footprint: Footprint) -> usize {
        Sample::memory(self) + footprint.fixed + footprint.per_column * self.columns
    }
}

/// Fits a weighting whose output suits a model of this footprint.
#[derive(Serialize)]
pub struct Weigh {
    pub features: Features,
    pub footprint: Footprint,
    pub seed: u64,
}

impl Weigh {
    /// The output for so many `columns`, before the weighting's file exists.
    fn weighted(&self, columns: usize) -> Weighted {
        let (scheme, weighting) = (Scheme::of(&self.features.profile), FileRef::default());
        Weighted { features: self.features.clone(), weighting, scheme, columns }
    }

    /// The rows that give means and variances, if the scheme needs them.
    fn sample(&self, input: &Weighted) -> Option<Sample> {
        input.scheme.is_signed().then(|| Sample::for_statistics(input, self.seed))
    }

    /// `1 + ln((1 + n) / (1 + df))` for each slot, as scikit-learn has it.
    fn idf(&self, frequencies: &[u32], hasher: &FeatureHasher, slots: usize) -> Vec<f32> {
        let mut counts = vec![0u32; slots];
        for (column, &frequency) in frequencies.iter().enumerate() {
            let count = &mut counts[hasher.slot(column as u32) as usize];
            *count = count.saturating_add(frequency);
        }
        let rows = self.features.profile.filled_rows as f32;
        let idf = |count: u32| 1.0 + ((1.0 + rows) / (1.0 + rows.min(count as f32))).ln();
        counts.into_iter().map(idf).collect()
    }
}

/// Sets the scales, and the means if the scheme centres, so that the mean squared length of a row
/// is one. A constant column is ignored.
fn standardise(
    weighting: &mut Weighting,
    input: &Weighted,
    sample: Sample,
    ctx: &TaskContext,
) -> Result<()> {
    weighting.scheme = Scheme::Raw;
    let (mut sums, mut count) = (vec![[0f64; 2]; input.columns], 0);
    let reader = input.features.open()?;
    for chunk in 0..sample.chunks {
        let rows = sample.read(&reader, weighting, 0, chunk)?;
        for (&slot, &value) in rows.columns.iter().zip(&rows.values) {
            let [sum, squares] = &mut sums[slot as usize];
            (*sum, *squares) = (*sum + f64::from(value), *squares + f64::from(value).powi(2));
        }
        count += rows.rows();
        ctx.progress.advance(1)?;
    }
    weighting.scheme = input.scheme;
    for (scale, sums) in weighting.scales.iter_mut().zip(sums) {
        let [mean, mut square] = sums.map(|sum| sum / count.max(1) as f64);
        let noise = 1e-11 * square + 1e-60;
        if input.is_dense() {
            weighting.means.push(mean as f32);
            square -= mean * mean;
        }
        *scale =
            if square > noise { (square * input.columns as f64).powf(-0.5) as f32 } else { 0.0 };
    }
    Ok(())
}

impl Stage for Weigh {
    /// The number of columns after weighting.
    type Plan = usize;
    type Output = Weighted;
    const NAME: &'static str = "weigh-content";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let needed = |columns: usize| {
            let fitting = self.weighted(columns).fitting_bytes(self.footprint);
            fitting.max(self.cost(&columns).memory)
        };
        let all = self.features.profile.columns.max(1);
        let mut fits = all.min(FEWEST_COLUMNS.max(self.footprint.fewest_columns));
        budget::require("embedding the content", needed(fits), limits.memory)?;
        let mut too_many = all + 1;
        while fits + 1 < too_many {
            let middle = fits.midpoint(too_many);
            if needed(middle) <= limits.memory { fits = middle } else { too_many = middle }
        }
        Ok(fits)
    }

    fn cost(&self, &columns: &usize) -> Cost {
        let (input, given) = (self.weighted(columns), self.features.profile.columns);
        let rows = self.sample(&input).map_or(0, |sample| sample.rows);
        Cost {
            // The frequencies are gone before the sample is read.
            memory: (4 * given + input.open_bytes()).max(Sample::memory(&input)) + 32 * columns,
            seconds: 3e-8 * given as f64 + rows as f64 * input.reading_seconds(),
            ..Cost::default()
        }
    }

    fn tasks(&self, &columns: &usize) -> Vec<Task> {
        let input = self.weighted(columns);
        let task = Task::new(1 + self.sample(&input).map_or(0, |sample| sample.chunks));
        vec![task.writes(WEIGHTING, Retention::Kept, input.weighting_bytes())]
    }

    fn run(&self, &columns: &usize, _: usize, ctx: &TaskContext) -> Result<()> {
        let input = self.weighted(columns);
        let frequencies: Vec<u32> = self.features.frequencies.values()?;
        let hasher = FeatureHasher::new(&frequencies, columns);
        let scales = match input.scheme {
            Scheme::TfIdf => self.idf(&frequencies, &hasher, columns),
            _ => vec![1.0; columns],
        };
        drop(frequencies);
        let mut weighting = Weighting { scheme: input.scheme, hasher, scales, means: Vec::new() };
        if let Some(sample) = self.sample(&input) {
            standardise(&mut weighting, &input, sample, ctx)?;
        }
        ctx.save(WEIGHTING, &weighting)?;
        ctx.progress.advance(1)
    }

    fn output(&self, &columns: &usize, files: &Files) -> Result<Weighted> {
        Ok(Weighted { weighting: files.get(WEIGHTING), ..self.weighted(columns) })
    }
}
