//! The stage that sorts the columns into channels, each of which is weighted by itself.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::weighting::Scheme;
use crate::budget::require;
use crate::data::features::{Features, Profile};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::sparse::SparseRows;

const CHANNELS: &str = "channels";
/// The batches from which the kinds of columns are judged.
const SAMPLED_BATCHES: usize = 512;
/// The most dense columns that are told apart from sparse ones in one table.
const MOST_LISTED: usize = 4096;
/// Beside a sparse channel, a dense column weighs as one of at least this many. That is about the
/// variance of a leading component of text, so a few columns neither drown it nor vanish.
const FEWEST_DENSE_SHARES: usize = 128;

/// What a channel holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Words,
    Sparse,
    Dense,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Words => "words",
            Self::Sparse => "sparse features",
            Self::Dense => "dense features",
        }
    }
}

/// Columns of one kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Channel {
    pub kind: Kind,
    pub scheme: Scheme,
    /// The columns of the table that it comes from.
    table: Range<u32>,
    /// The dense columns of a table that is otherwise sparse, ascending.
    listed: Vec<u32>,
    /// About how many rows have any of its table.
    pub rows: usize,
    /// The length of its weighted rows.
    pub weight: f32,
}

impl Channel {
    /// All the columns of features with this profile.
    pub fn whole(profile: &Profile) -> Self {
        let scheme = Scheme::of(profile);
        Self {
            kind: if scheme == Scheme::Standardised { Kind::Dense } else { Kind::Sparse },
            scheme,
            table: 0..profile.columns.max(1) as u32,
            listed: Vec::new(),
            rows: profile.filled_rows,
            weight: 1.0,
        }
    }

    fn is_listed(&self) -> bool {
        self.kind == Kind::Dense && !self.listed.is_empty()
    }

    /// The number of its columns.
    pub fn columns(&self) -> usize {
        if self.is_listed() { self.listed.len() } else { self.table.len() }
    }

    /// Its own number for a column of its table, if that is one of its columns.
    fn position(&self, column: u32) -> Option<u32> {
        match self.listed.binary_search(&column) {
            Ok(position) => self.is_listed().then_some(position as u32),
            Err(_) => (!self.is_listed()).then_some(column - self.table.start),
        }
    }

    /// The frequency of each of its columns, given those of all.
    pub fn frequencies(&self, all: &[u32]) -> Vec<u32> {
        let mut own = vec![0; self.columns()];
        for (column, &frequency) in self.table.clone().zip(&all[self.table.start as usize..]) {
            self.position(column).into_iter().for_each(|at| own[at as usize] = frequency);
        }
        own
    }

    /// Its part of `raw`, in its own columns. Dense rows of zeros differ from missing ones.
    pub fn select(&self, raw: &SparseRows) -> SparseRows {
        let mut rows = SparseRows::default();
        for index in 0..raw.rows() {
            let (columns, values) = within(raw.row(index), &self.table);
            let before = rows.values.len();
            for (&column, &value) in columns.iter().zip(values) {
                self.position(column).into_iter().for_each(|at| rows.push(at, value));
            }
            if self.is_listed() && rows.values.len() == before && !columns.is_empty() {
                rows.push(0, 0.0);
            }
            rows.end_row();
        }
        rows
    }
}

fn within<'a>(row: (&'a [u32], &'a [f32]), table: &Range<u32>) -> (&'a [u32], &'a [f32]) {
    let [start, end] = [table.start, table.end].map(|edge| row.0.partition_point(|&at| at < edge));
    (&row.0[start..end], &row.1[start..end])
}

/// What some values are like.
#[derive(Clone, Copy)]
struct Values {
    count: usize,
    magnitude: f64,
    least: f32,
    greatest: f32,
    fractional: bool,
}

impl Values {
    const NONE: Self =
        Self { count: 0, magnitude: 0.0, least: f32::MAX, greatest: f32::MIN, fractional: false };

    fn of(value: f32) -> Self {
        let magnitude = value.abs().into();
        Self {
            count: 1,
            magnitude,
            least: value,
            greatest: value,
            fractional: value.fract() != 0.0,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            magnitude: self.magnitude + other.magnitude,
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            fractional: self.fractional || other.fractional,
        }
    }

    /// Whether a column with these values is of another kind than the `rare` ones. A common word
    /// in a table of counts is not, and a year is.
    fn stand_out_from(self, rare: Self) -> bool {
        let mean = (self.magnitude / self.count.max(1) as f64) as f32;
        mean > rare.greatest.max(-rare.least)
            || (self.least < 0.0 && rare.least >= 0.0)
            || (self.fractional && !rare.fractional)
    }
}

/// The stage.
#[derive(Serialize)]
pub struct FindChannels {
    pub features: Features,
    /// So many first columns are words.
    pub words: usize,
}

impl FindChannels {
    fn table(&self) -> Range<u32> {
        self.words as u32..self.features.profile.columns as u32
    }

    /// Visits the features, without the words, of evenly spaced batches' rows that have content.
    fn sample(&self, ctx: &TaskContext, mut visit: impl FnMut(&[u32], &[f32])) -> Result<()> {
        let profile = &self.features.profile;
        let reader = self.features.open()?;
        let step = profile.batches().div_ceil(SAMPLED_BATCHES).max(1) * profile.batch_rows.max(1);
        for first in (0..profile.rows).step_by(step) {
            ctx.progress.check()?;
            let rows = reader.rows(first..profile.rows.min(first + profile.batch_rows))?;
            let rows = (0..rows.rows()).map(|index| rows.row(index));
            for row in rows.filter(|row| !row.0.is_empty()) {
                let (columns, values) = within(row, &self.table());
                visit(columns, values);
            }
        }
        Ok(())
    }

    /// The channels of the columns that are no words.
    fn split_table(&self, ctx: &TaskContext) -> Result<Vec<Channel>> {
        let profile = self.features.profile;
        let [mut seen, mut given] = [0usize; 2];
        self.sample(ctx, |columns, _| {
            seen += 1;
            given += usize::from(!columns.is_empty());
        })?;
        let rows = (profile.filled_rows * given.max(1)).div_ceil(seen.max(1));
        let frequencies: Vec<u32> = self.features.frequencies.values()?;
        let frequency = |column: u32| frequencies[column as usize] as usize;
        let common = self.table().filter(|&column| 4 * frequency(column) >= rows);
        let mut common: BTreeMap<_, _> =
            common.take(MOST_LISTED).map(|column| (column, Values::NONE)).collect();
        let mut rare = Values::NONE;
        self.sample(ctx, |columns, values| {
            for (column, &value) in columns.iter().zip(values) {
                let seen = common.get_mut(column).unwrap_or(&mut rare);
                *seen = seen.and(Values::of(value));
            }
        })?;
        let all = common.values().copied().fold(rare, Values::and);
        // Where only the ones of a column are listed, it is sparse however common they are.
        let varies = all.least < all.greatest || all.count < given * self.table().len();
        let channel = |kind, scheme, listed: &[u32]| Channel {
            kind,
            scheme,
            table: self.table(),
            listed: listed.into(),
            rows,
            weight: 1.0,
        };
        if varies && 3 * all.count >= given * self.table().len() && given > 0 {
            return Ok(vec![channel(Kind::Dense, Scheme::Standardised, &[])]);
        }
        let is_dense = |values: &Values| rare.count > 0 && values.stand_out_from(rare);
        let listed = common.iter().filter(|(_, values)| is_dense(values));
        let listed: Vec<u32> = listed.map(|(&column, _)| column).collect();
        if listed.is_empty() {
            let scheme = Scheme::of_sparse(profile.least, profile.fractional);
            return Ok(vec![channel(Kind::Sparse, scheme, &[])]);
        }
        let rest = common.into_values().filter(|values| !is_dense(values)).fold(rare, Values::and);
        Ok(vec![
            channel(Kind::Sparse, Scheme::of_sparse(rest.least, rest.fractional), &listed),
            channel(Kind::Dense, Scheme::Standardised, &listed),
        ])
    }

    fn words(&self) -> Option<Channel> {
        (self.words > 0).then(|| Channel {
            kind: Kind::Words,
            scheme: Scheme::TfIdf,
            table: 0..self.words as u32,
            ..Channel::whole(&self.features.profile)
        })
    }
}

impl Stage for FindChannels {
    type Plan = ();
    type Output = Vec<Channel>;
    const NAME: &'static str = "find-channels";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("embedding the content", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let profile = &self.features.profile;
        let frequencies = if self.table().is_empty() { 0 } else { 4 * profile.columns };
        let memory = frequencies + profile.index_bytes() + 16 * profile.largest_batch;
        Cost { memory, seconds: 0.02, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(1).writes(CHANNELS, Retention::Kept, 256 + 10 * MOST_LISTED)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let mut channels = Vec::from_iter(self.words());
        if !self.table().is_empty() {
            channels.extend(self.split_table(ctx)?);
        }
        if let [_, .., last] = &mut channels[..]
            && last.kind == Kind::Dense
        {
            last.weight = (last.columns() as f32 / FEWEST_DENSE_SHARES as f32).min(1.0).sqrt();
        }
        let length = channels.iter().map(|channel| channel.weight.powi(2)).sum::<f32>().sqrt();
        channels.iter_mut().for_each(|channel| channel.weight /= length);
        if channels.is_empty() {
            channels.push(Channel::whole(&self.features.profile));
        }
        ctx.save(CHANNELS, &channels)
    }

    fn output(&self, (): &(), files: &Files) -> Result<Vec<Channel>> {
        files.value_or(CHANNELS, vec![Channel::whole(&self.features.profile)])
    }
}
