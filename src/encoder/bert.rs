//! BERT's forward pass over a batch of texts, which lie end to end without padding.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::TextEncoder;
use super::attention::Attention;
use super::config::{Config, Pooling};
use super::kernel::{LANES, Lanes, ROWS};
use super::linear::{Linear, Output, Quantised};
use crate::error::Result;
use crate::math::vector::{add_scaled, set_length, vectorised};
use crate::parallel::pieces;
use crate::storage::file::Reader;

/// The tokens that pass through a layer's weights together. They stay in the cache meanwhile.
const BLOCK: usize = 16 * ROWS;

/// The stored arrays, one after another.
pub struct Weights {
    file: Reader,
    position: usize,
}

impl Weights {
    pub fn take<T: Pod>(&mut self, count: usize) -> Result<Vec<T>> {
        let mut values: Vec<T> = bytemuck::zeroed_vec(count);
        self.file.read::<u8>(self.position, bytemuck::cast_slice_mut(&mut values))?;
        self.position += count * size_of::<T>();
        Ok(values)
    }
}

struct LayerNorm {
    gains: Vec<f32>,
    biases: Vec<f32>,
    epsilon: f32,
}

impl LayerNorm {
    fn read(file: &mut Weights, config: &Config) -> Result<Self> {
        let gains = file.take(config.width)?;
        Ok(Self { gains, biases: file.take(config.width)?, epsilon: config.epsilon })
    }

    fn apply(&self, rows: &mut [f32]) {
        let width = self.gains.len();
        vectorised!(simd => for row in rows.chunks_mut(width) {
            let mut sums = f32x16::splat(simd, 0.0);
            for values in row.as_chunks::<LANES>().0 {
                sums += f32x16::from_slice(simd, values);
            }
            let mean = sums.reduce_sum() / width as f32;
            let mut squares = f32x16::splat(simd, 0.0);
            for values in row.as_chunks::<LANES>().0 {
                let centred = f32x16::from_slice(simd, values) - mean;
                squares = centred.mul_add(centred, squares);
            }
            let scale = (squares.reduce_sum() / width as f32 + self.epsilon).sqrt().recip();
            for ((value, gain), bias) in row.iter_mut().zip(&self.gains).zip(&self.biases) {
                *value = (*value - mean) * scale * gain + bias;
            }
        })
    }
}

struct Layer {
    /// To queries, keys and values.
    project: Linear,
    join_heads: Linear,
    attention_norm: LayerNorm,
    expand: Linear,
    contract: Linear,
    output_norm: LayerNorm,
}

/// What one thread holds of a batch.
pub struct Scratch {
    hidden: Vec<Lanes>,
    projected: Vec<Lanes>,
    context: Vec<Lanes>,
    inner: Vec<Lanes>,
    bytes: Quantised,
    attention: Attention,
}

impl Scratch {
    /// The most tokens in a batch.
    pub fn tokens(config: &Config) -> usize {
        config.most_tokens.max(3 * BLOCK)
    }

    pub fn bytes(config: &Config) -> usize {
        let batch = 4 * Self::tokens(config) * 5 * config.width;
        let block = 6 * BLOCK * config.inner_width.max(config.width);
        batch + block + Attention::bytes(config)
    }

    pub fn new(config: &Config) -> Self {
        let rows = |count: usize, width: usize| vec![Lanes::default(); count * width / LANES];
        let tokens = Self::tokens(config);
        Self {
            hidden: rows(tokens, config.width),
            projected: rows(tokens, 3 * config.width),
            context: rows(tokens, config.width),
            inner: rows(BLOCK, config.inner_width),
            bytes: Quantised::default(),
            attention: Attention::new(config),
        }
    }
}

impl Layer {
    fn read(file: &mut Weights, config: &Config) -> Result<Self> {
        let Config { width, inner_width, .. } = *config;
        Ok(Self {
            project: Linear::read(file, width, 3 * width)?,
            join_heads: Linear::read(file, width, width)?,
            attention_norm: LayerNorm::read(file, config)?,
            expand: Linear::read(file, width, inner_width)?,
            contract: Linear::read(file, inner_width, width)?,
            output_norm: LayerNorm::read(file, config)?,
        })
    }

    /// Changes the hidden states of the `texts`, each of which is a range of tokens.
    fn apply(&self, config: &Config, texts: &[Range<usize>], scratch: &mut Scratch) {
        let Scratch { hidden, projected, context, inner, bytes, attention } = scratch;
        let [hidden, projected, context, inner] =
            [hidden, projected, context, inner].map(|it| floats(it));
        let Config { width, inner_width, .. } = *config;
        let blocks = || pieces(0..texts.last().map_or(0, |text| text.end), BLOCK);
        for block in blocks() {
            let target = &mut projected[values(&block, 3 * width)];
            self.project.apply(&hidden[values(&block, width)], bytes, Output::Replace, target);
        }
        for text in texts {
            attention.apply(&projected[values(text, 3 * width)], &mut context[values(text, width)]);
        }
        for block in blocks() {
            let hidden = &mut hidden[values(&block, width)];
            let inner = &mut inner[..block.len() * inner_width];
            self.join_heads.apply(&context[values(&block, width)], bytes, Output::Residual, hidden);
            self.attention_norm.apply(hidden);
            self.expand.apply(hidden, bytes, Output::Gelu, inner);
            self.contract.apply(inner, bytes, Output::Residual, hidden);
            self.output_norm.apply(hidden);
        }
    }
}

fn floats(lanes: &mut [Lanes]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lanes)
}

/// Where some `tokens` lie among rows of that `width`.
fn values(tokens: &Range<usize>, width: usize) -> Range<usize> {
    tokens.start * width..tokens.end * width
}

pub struct Bert {
    pub config: Config,
    tokens: Reader,
    /// A row for each position, with that of the first token type added.
    positions: Vec<f32>,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Bert {
    /// The size of all but the tokens' rows, in memory or on disk.
    pub fn bytes(config: &Config) -> usize {
        let Config { width, inner_width, .. } = *config;
        let norm = 2 * 4 * width;
        let attention = Linear::bytes(width, 4 * width);
        let feed_forward = Linear::bytes(width, inner_width) + Linear::bytes(inner_width, width);
        4 * config.most_tokens * width
            + norm
            + config.layers * (attention + feed_forward + 2 * norm)
    }

    /// The time that a text of so many tokens takes, on one core.
    pub fn seconds(config: &Config, tokens: f64) -> f64 {
        let Config { width, inner_width, layers, .. } = *config;
        let linear = (width * (4 * width + 2 * inner_width)) as f64 / 330e9;
        let attention = 2.0 * tokens * width as f64 / 60e9;
        tokens * layers as f64 * (linear + attention)
    }

    pub fn load(stored: &TextEncoder) -> Result<Self> {
        let config = stored.config;
        let file = &mut Weights { file: stored.layers.open()?, position: 0 };
        Ok(Self {
            config,
            tokens: stored.tokens.open()?,
            positions: file.take(config.most_tokens * config.width)?,
            norm: LayerNorm::read(file, &config)?,
            layers: (0..config.layers)
                .map(|_| Layer::read(file, &config))
                .collect::<Result<_>>()?,
        })
    }

    fn embed(&self, tokens: &[u32], hidden: &mut [f32]) -> Result<()> {
        let width = self.config.width;
        let mut halves = vec![f16::ZERO; width];
        for (&token, row) in tokens.iter().zip(hidden.chunks_mut(width)) {
            self.tokens.read(token as usize * width, &mut halves)?;
            halves.convert_to_f32_slice(row);
        }
        add_scaled(hidden, 1.0, &self.positions);
        self.norm.apply(hidden);
        Ok(())
    }

    /// Writes the vector of each text's tokens. In all they must fit the `scratch`.
    pub fn encode(&self, batch: Vec<(Vec<u32>, &mut [f32])>, scratch: &mut Scratch) -> Result<()> {
        let width = self.config.width;
        let mut texts: Vec<Range<usize>> = Vec::new();
        for (tokens, _) in &batch {
            let start = texts.last().map_or(0, |text| text.end);
            let text = start..start + tokens.len();
            self.embed(tokens, &mut floats(&mut scratch.hidden)[values(&text, width)])?;
            texts.push(text);
        }
        self.layers.iter().for_each(|layer| layer.apply(&self.config, &texts, scratch));
        for (text, (_, vector)) in texts.iter().zip(batch) {
            let (first, rest) = floats(&mut scratch.hidden)[values(text, width)].split_at(width);
            vector.copy_from_slice(first);
            for row in rest.chunks(width) {
                match self.config.pooling {
                    Pooling::First => break,
                    Pooling::Mean => add_scaled(vector, 1.0, row),
                    Pooling::Max => vector.iter_mut().zip(row).for_each(|(a, b)| *a = a.max(*b)),
                }
            }
            set_length(vector, 1.0);
        }
        Ok(())
    }
}
