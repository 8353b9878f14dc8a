//! The stage that trains the paper's tied autoencoder on shuffled mini-batches.

use std::ops::Range;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::linear_map::LinearMap;
use super::minibatch::{Minibatch, SAMPLED_COLUMNS, STEP_ROWS, peak_scale};
use super::sample::Sample;
use super::segments::{self, CURVE_POINTS, Fitted, Segments};
use super::tied::{self, LANES, Output, TILE};
use super::weigh::{Footprint, Weighted};
use super::weighting::Weighting;
use crate::budget;
use crate::data::features::FeaturesReader;
use crate::engine::stage::{Cost, Files, Limits, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::adam::Adam;
use crate::math::dense::flat_mut;
use crate::math::random::Random;
use crate::parallel::{Emit, part, read_ahead};

/// Adam's rate for the first half of training, after which it falls to zero. A higher one lowers
/// the loss further on small graphs, by fitting single rows, and the codes classify worse.
const RATE: f32 = 0.003;
/// The weights start uniform within this. Whatever is left of them is noise in the codes.
const START: f32 = 0.01;
/// Training sees this many rows times the square root of their number.
const EFFORT: f64 = 500.0;
/// Every row is seen once unless there are more than this.
const MOST_ROWS: usize = 5_000_000;
/// The rows from which the output's offsets are taken.
const OFFSET_ROWS: usize = 1 << 16;

/// Trains an autoencoder whose codes have `width` columns.
#[derive(Serialize)]
pub struct Autoencoder {
    pub input: Weighted,
    pub width: usize,
    pub seed: u64,
}

/// What training carries along besides the weights.
#[derive(Serialize, Deserialize)]
struct State {
    adam: Adam,
    /// The loss and the rows behind each point of the curve.
    curve: Vec<(f64, f64)>,
}

/// A message from the reader to the trainer.
enum Message {
    /// A batch, and the share of the training that lies before it.
    Step(Minibatch, f64),
    EndOfChunk,
}

/// The open input.
struct Source<'a> {
    stage: &'a Autoencoder,
    reader: FeaturesReader,
    weighting: Weighting,
}

impl Source<'_> {
    /// Without offsets, the tied weights spend themselves on pushing nearly every output to zero,
    /// and the codes say little. Each is the log-odds of its column's mean target.
    fn output(&self, ctx: &TaskContext) -> Result<Output> {
        let Autoencoder { input, seed, .. } = self.stage;
        if input.is_signed() {
            return Ok(Output::Linear);
        }
        let sample = Sample::new(input, OFFSET_ROWS, *seed);
        let (mut totals, mut count) = (vec![0.0; input.columns], 0.0);
        for chunk in 0..sample.chunks {
            ctx.progress.check()?;
            let rows = sample.read(&self.reader, &self.weighting, 0, chunk)?;
            for (columns, values) in (0..rows.rows()).map(|index| rows.row(index)) {
                let scale = peak_scale(values);
                for (&column, value) in columns.iter().zip(values) {
                    totals[column as usize] += scale * value;
                }
                count += 1.0;
            }
        }
        let log_odds = |total: f32| ((total + 0.5) / ((count - total).max(0.0) + 0.5)).ln();
        Ok(Output::Sigmoid(totals.into_iter().map(log_odds).collect()))
    }

    /// Sends the mini-batches of `chunks`, which are numbered through all epochs.
    fn send(&self, chunks: Range<usize>, emit: Emit<Message>) -> Result<()> {
        let (stage, sample) = (self.stage, self.stage.sample());
        for chunk in chunks {
            let (epoch, position) = (chunk / sample.chunks, chunk % sample.chunks);
            let pool = sample.read(&self.reader, &self.weighting, epoch, position)?;
            let mut random = Random::new(&[stage.seed, 1, chunk as u64]);
            let mut order: Vec<_> = (0..pool.rows()).collect();
            random.shuffle(&mut order);
            let steps = order.len().div_ceil(STEP_ROWS);
            for step in 0..steps {
                let rows = pool.select(order[part(order.len(), steps, step)].iter().copied());
                let done = (chunk as f64 + step as f64 / steps as f64) / stage.chunks() as f64;
                emit(Message::Step(Minibatch::new(rows, stage.input.columns, &mut random), done))?;
            }
            emit(Message::EndOfChunk)?;
        }
        Ok(())
    }
}

impl State {
    /// Moves the weights of the scored columns; the others and their averages stay as they are.
    fn update(&mut self, weights: &mut Array2<f32>, scored: &[u32], mut gradient: &mut [f32]) {
        let width = weights.ncols();
        for run in scored.chunk_by(|a, b| a + 1 == *b) {
            let (first, len) = (run[0] as usize * width, run.len() * width);
            let gradients = gradient.split_off_mut(..len).expect("a row for each scored column");
            let apply = if run.len() < TILE { Adam::apply } else { Adam::par_apply };
            apply(&mut self.adam, first, &mut flat_mut(weights)[first..first + len], gradients);
        }
    }

    fn record(&mut self, done: f64, loss: f32, rows: usize) {
        let point = &mut self.curve[(done * CURVE_POINTS as f64) as usize];
        *point = (point.0 + f64::from(loss), point.1 + rows as f64);
    }

    fn losses(&self) -> Vec<f32> {
        let reached = self.curve.iter().filter(|(_, rows)| *rows > 0.0);
        reached.map(|(loss, rows)| (loss / rows) as f32).collect()
    }
}

impl Autoencoder {
    /// A weight comes with its gradient and two averages.
    pub fn footprint(width: usize) -> Footprint {
        let fixed = 4 * width * (STEP_ROWS + LANES * (STEP_ROWS + TILE));
        Footprint { fixed, per_column: 16 * width + 48, fewest_columns: width }
    }

    fn sample(&self) -> Sample {
        Sample::new(&self.input, usize::MAX, self.seed)
    }

    /// The rows that training sees, counting repeats.
    fn rows_seen(&self) -> f64 {
        let rows = self.sample().rows;
        (EFFORT * (rows as f64).sqrt()).max(rows as f64).min(MOST_ROWS as f64)
    }

    /// The chunks that training reads, counting repeats.
    fn chunks(&self) -> usize {
        let sample = self.sample();
        let chunks = sample.chunks as f64 * self.rows_seen() / sample.rows.max(1) as f64;
        chunks.ceil().max(1.0) as usize
    }

    fn checkpoint_bytes(&self) -> [usize; 2] {
        let weights = 4 * self.input.columns * self.width;
        [weights, 2 * weights + 16 * CURVE_POINTS + 64]
    }

    fn seconds(&self) -> f64 {
        let (input, columns) = (&self.input, self.input.columns as f64);
        // Words repeat, so a step has about half as many columns with a value as it has cells.
        let scored =
            columns.min(input.row_cells() * (STEP_ROWS / 2) as f64 + SAMPLED_COLUMNS as f64);
        let decoding = scored * (6.0 * self.width as f64 / 70e9 + 1e-9);
        let sweeping = 5e-9 * columns / STEP_ROWS as f64;
        let encoding = 3.0 * input.reading_seconds() + 2.0 * input.product_seconds(self.width);
        self.rows_seen() * (decoding + sweeping + encoding)
    }

    fn start(&self, segment: usize, ctx: &TaskContext) -> Result<(Array2<f32>, State)> {
        let shape = (self.input.columns, self.width);
        if segment > 0 {
            return segments::resume(segment, shape, ctx);
        }
        let mut random = Random::new(&[self.seed]);
        let weights = Array2::from_shape_simple_fn(shape, || random.within(START));
        let state = State { adam: Adam::new(weights.len()), curve: vec![(0.0, 0.0); CURVE_POINTS] };
        Ok((weights, state))
    }

    fn train(
        &self,
        chunks: Range<usize>,
        weights: &mut Array2<f32>,
        state: &mut State,
        ctx: &TaskContext,
    ) -> Result<()> {
        let (reader, weighting) = (self.input.features.open()?, self.input.weighting()?);
        let source = Source { stage: self, reader, weighting };
        let (output, mut gradient) = (source.output(ctx)?, Array2::zeros(weights.dim()));
        let step = |message| {
            let Message::Step(batch, done) = message else { return ctx.progress.advance(1) };
            let scored = gradient.slice_mut(s![..batch.scored.len(), ..]);
            let loss = tied::add_gradient(weights, &output, &batch, scored);
            state.adam.begin_step(RATE * (2.0 - 2.0 * done as f32).min(1.0));
            state.update(weights, &batch.scored, flat_mut(&mut gradient));
            state.record(done, loss, batch.rows.rows());
            ctx.progress.check()
        };
        read_ahead(1, |emit| source.send(chunks, emit), step)
    }
}

impl Stage for Autoencoder {
    type Plan = Segments;
    type Output = Fitted;
    const NAME: &'static str = "autoencoder";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<Segments> {
        let bytes = self.checkpoint_bytes().iter().sum();
        let segments = Segments::new(self.chunks(), self.seconds(), bytes, limits);
        budget::require("the autoencoder", self.cost(&segments).memory, limits.memory)?;
        Ok(segments)
    }

    fn cost(&self, _: &Segments) -> Cost {
        let memory = self.input.fitting_bytes(Self::footprint(self.width));
        Cost { memory, seconds: self.seconds(), ..Cost::default() }
    }

    fn tasks(&self, segments: &Segments) -> Vec<Task> {
        segments.tasks(self.checkpoint_bytes(), LinearMap::bytes(self.input.columns, self.width))
    }

    fn run(&self, segments: &Segments, segment: usize, ctx: &TaskContext) -> Result<()> {
        let (mut weights, mut state) = self.start(segment, ctx)?;
        self.train(segments.steps(segment), &mut weights, &mut state, ctx)?;
        if !segments.is_last(segment) {
            return segments::pause(segment, weights, &state, ctx);
        }
        let encoder = LinearMap { weights, bias: vec![0.0; self.width], rectified: true };
        Fitted::save(&encoder, &state.losses(), ctx)
    }

    fn output(&self, _: &Segments, files: &Files) -> Result<Fitted> {
        Fitted::new(files)
    }
}
