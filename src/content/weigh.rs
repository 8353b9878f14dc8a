//! The stage that fits the [`Weighting`], and decides how many columns the model can afford.

use serde::{Deserialize, Serialize};

use super::channels::{Channel, Kind};
use super::hashing::{FeatureHasher, hashed_columns};
use super::products::drop_empty_rows;
use super::sample::Sample;
use super::weighting::{Scaling, Scheme, Weighting};
use crate::budget;
use crate::data::features::Features;
use crate::engine::stage::{Cost, Files, Limits, Parallelism, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::storage::file::FileRef;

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

/// A channel with the scaling that was fitted to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaled {
    pub channel: Channel,
    /// The number of its columns after weighting.
    pub slots: usize,
    /// A [`Scaling`].
    pub scaling: FileRef,
}

/// Features with the weighting that was fitted to them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weighted {
    pub features: Features,
    pub channels: Vec<Scaled>,
    /// The number of columns after weighting.
    pub columns: usize,
}

impl Weighted {
    /// Loads the weighting.
    pub fn weighting(&self) -> Result<Weighting> {
        let load = |scaled: &Scaled| Ok((scaled.channel.clone(), scaled.scaling.value()?));
        self.channels.iter().map(load).collect::<Result<_>>().map(Weighting)
    }

    /// The columns that every weighted row with features has.
    fn dense_columns(&self) -> usize {
        let dense = self.channels.iter().filter(|scaled| scaled.channel.kind == Kind::Dense);
        dense.map(|scaled| scaled.slots).sum()
    }

    /// The most cells in one batch, before or after weighting.
    pub fn batch_cells(&self) -> usize {
        let profile = &self.features.profile;
        let filled = profile.batch_rows * self.dense_columns();
        let given = profile.largest_batch;
        if self.is_dense() { given.max(filled) } else { given + filled }.max(1)
    }

    /// The cells of an average row that is not empty.
    pub fn row_cells(&self) -> f64 {
        let profile = &self.features.profile;
        let given = profile.cells as f64 / profile.filled_rows.max(1) as f64;
        given.clamp(self.dense_columns() as f64, self.columns as f64)
    }

    /// Whether weighted rows are full.
    pub fn is_dense(&self) -> bool {
        self.dense_columns() == self.columns
    }

    /// Whether weighted values can be negative; if not, they lie in `[0, 1]`.
    pub fn is_signed(&self) -> bool {
        self.channels.iter().any(|scaled| scaled.channel.scheme.is_signed())
    }

    /// The rare columns that share hashed ones.
    pub fn hashed_columns(&self) -> usize {
        self.channels.iter().map(|it| hashed_columns(it.channel.columns(), it.slots)).sum()
    }

    /// How each channel is weighted, in words.
    pub fn describe(&self) -> String {
        let describe = |Scaled { channel, .. }: &Scaled| {
            format!("{} of {}", channel.scheme.name(), channel.kind.name())
        };
        Vec::from_iter(self.channels.iter().map(describe)).join(" and ")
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
        self.channels.iter().map(|it| Scaling::bytes(it.channel.columns(), it.slots)).sum()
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
    pub channels: Vec<Channel>,
    pub footprint: Footprint,
    pub seed: u64,
}

fn name(channel: usize) -> String {
    format!("scaling-{channel}")
}

/// `1 + ln((1 + n) / (1 + df))` for each slot, as scikit-learn has it.
fn idf(frequencies: &[u32], rows: usize, hasher: &FeatureHasher, slots: usize) -> Vec<f32> {
    let mut counts = vec![0u32; slots];
    for (column, &frequency) in frequencies.iter().enumerate() {
        let count = &mut counts[hasher.slot(column as u32) as usize];
        *count = count.saturating_add(frequency);
    }
    let rows = rows as f32;
    let idf = |count: u32| 1.0 + ((1.0 + rows) / (1.0 + rows.min(count as f32))).ln();
    counts.into_iter().map(idf).collect()
}

impl Weigh {
    fn all_columns(&self) -> usize {
        self.channels.iter().map(Channel::columns).sum()
    }

    /// The output for about so many `columns`, before its files exist. A channel that needs less
    /// than an equal share leaves the rest to the wider ones.
    fn weighted(&self, columns: usize) -> Weighted {
        let scaled = |channel: &Channel| Scaled {
            channel: channel.clone(),
            slots: 0,
            scaling: FileRef::default(),
        };
        let mut channels: Vec<_> = self.channels.iter().map(scaled).collect();
        let mut narrowest_first: Vec<_> = channels.iter_mut().collect();
        narrowest_first.sort_by_key(|scaled| scaled.channel.columns());
        let mut left = columns;
        for (sharing, scaled) in (1..=self.channels.len()).rev().zip(narrowest_first) {
            scaled.slots = scaled.channel.columns().min(if columns < self.all_columns() {
                left / sharing
            } else {
                left
            });
            left -= scaled.slots;
        }
        Weighted { features: self.features.clone(), channels, columns: columns - left }
    }

    /// The rows that give means and variances, if a scheme needs them.
    fn sample(&self, input: &Weighted) -> Option<Sample> {
        input.is_signed().then(|| Sample::for_statistics(input, self.seed))
    }

    fn fit(&self, input: &Weighted, scaled: &Scaled, ctx: &TaskContext) -> Result<Scaling> {
        let Scaled { channel, slots, .. } = scaled;
        let mut frequencies: Vec<u32> = self.features.frequencies.values()?;
        if self.channels.len() > 1 {
            frequencies = channel.frequencies(&frequencies);
        }
        let hasher = FeatureHasher::new(&frequencies, *slots);
        let scales = match channel.scheme {
            Scheme::TfIdf => idf(&frequencies, channel.rows, &hasher, *slots),
            _ => vec![1.0; *slots],
        };
        drop(frequencies);
        let mut scaling = Scaling { scheme: channel.scheme, hasher, scales, means: Vec::new() };
        if let Some(sample) = self.sample(input).filter(|_| channel.scheme.is_signed()) {
            standardise(&mut scaling, channel, input, sample, ctx)?;
        }
        Ok(scaling)
    }
}

/// Sets the scales, and the means if the scheme centres, so that the mean squared length of a row
/// is one. A constant column is ignored.
fn standardise(
    scaling: &mut Scaling,
    channel: &Channel,
    input: &Weighted,
    sample: Sample,
    ctx: &TaskContext,
) -> Result<()> {
    scaling.scheme = Scheme::Raw;
    let slots = scaling.scales.len();
    let (mut sums, mut count) = (vec![[0f64; 2]; slots], 0);
    let reader = input.features.open()?;
    for chunk in 0..sample.chunks {
        let mut rows = scaling.apply(&channel.select(&sample.read_raw(&reader, 0, chunk)?));
        drop_empty_rows(&mut rows);
        for (&slot, &value) in rows.columns.iter().zip(&rows.values) {
            let [sum, squares] = &mut sums[slot as usize];
            (*sum, *squares) = (*sum + f64::from(value), *squares + f64::from(value).powi(2));
        }
        count += rows.rows();
        ctx.progress.advance(1)?;
    }
    scaling.scheme = channel.scheme;
    for (scale, sums) in scaling.scales.iter_mut().zip(sums) {
        let [mean, mut square] = sums.map(|sum| sum / count.max(1) as f64);
        let noise = 1e-11 * square + 1e-60;
        if channel.kind == Kind::Dense {
            scaling.means.push(mean as f32);
            square -= mean * mean;
        }
        *scale = if square > noise { (square * slots as f64).powf(-0.5) as f32 } else { 0.0 };
    }
    Ok(())
}

impl Stage for Weigh {
    /// The number of columns after weighting.
    type Plan = usize;
    type Output = Weighted;
    const NAME: &'static str = "weigh-content";
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let needed = |columns: usize| {
            let fitting = self.weighted(columns).fitting_bytes(self.footprint);
            fitting.max(self.cost(&columns).memory)
        };
        let all = self.all_columns();
        let mut fits = all.min(FEWEST_COLUMNS.max(self.footprint.fewest_columns));
        budget::require("embedding the content", needed(fits), limits.memory)?;
        let mut too_many = all + 1;
        while fits + 1 < too_many {
            let middle = fits.midpoint(too_many);
            if needed(middle) <= limits.memory { fits = middle } else { too_many = middle }
        }
        Ok(fits)
    }

    fn is_weaker(&self, columns: &usize, roomier: &usize) -> bool {
        columns < roomier
    }

    fn cost(&self, &columns: &usize) -> Cost {
        let (input, given) = (self.weighted(columns), self.features.profile.columns);
        let rows = self.sample(&input).map_or(0, |sample| sample.rows);
        Cost {
            // The frequencies are gone before the sample is read.
            memory: (4 * given * self.channels.len().min(2) + input.open_bytes())
                .max(Sample::memory(&input))
                + 32 * columns,
            seconds: 3e-8 * given as f64 + rows as f64 * input.reading_seconds(),
            ..Cost::default()
        }
    }

    fn parallelism(&self, _: &usize) -> Parallelism {
        Parallelism::SERIAL
    }

    fn tasks(&self, &columns: &usize) -> Vec<Task> {
        let input = self.weighted(columns);
        let task = Task::new(1 + self.sample(&input).map_or(0, |sample| sample.chunks));
        let declare = |task: Task, (index, scaled): (usize, &Scaled)| {
            task.writes(
                name(index),
                Retention::Kept,
                Scaling::bytes(scaled.channel.columns(), scaled.slots),
            )
        };
        vec![input.channels.iter().enumerate().fold(task, declare)]
    }

    fn run(&self, &columns: &usize, _: usize, ctx: &TaskContext) -> Result<()> {
        let input = self.weighted(columns);
        for (index, scaled) in input.channels.iter().enumerate() {
            ctx.save(&name(index), &self.fit(&input, scaled, ctx)?)?;
        }
        ctx.progress.advance(1)
    }

    fn output(&self, &columns: &usize, files: &Files) -> Result<Weighted> {
        let mut weighted = self.weighted(columns);
        for (index, scaled) in weighted.channels.iter_mut().enumerate() {
            scaled.scaling = files.get(&name(index));
        }
        Ok(weighted)
    }
}
