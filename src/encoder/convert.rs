//! The stage that copies a published model into the run, with its weights rounded.

use std::fs;
use std::ops::Range;
use std::path::Path;

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde::Serialize;

use super::TextEncoder;
use super::bert::Bert;
use super::config::{Config, ModelFiles};
use super::linear::Linear;
use super::tokenizer::Tokenizer;
use crate::budget::{MIB, require};
use crate::data::element::Element;
use crate::data::matrix::tile_rows;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::{Error, Result};
use crate::math::vector::add_scaled;
use crate::parallel::pieces;
use crate::storage::file::{Reader, Writer};

const TOKENIZER: &str = "tokenizer.json";
const TOKENS: &str = "tokens.f16";
const LAYERS: &str = "layers";
/// Many times the header of any encoder.
const LONGEST_HEADER: usize = MIB;

/// An open safetensors file. It is read in parts, since it may be larger than the budget.
struct Tensors<'a> {
    path: &'a Path,
    file: Reader,
    header: Metadata,
    /// Where the values begin.
    start: usize,
}

impl<'a> Tensors<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let file = Reader::open(path)?;
        let damaged = || Error::in_file(path, "this is not a whole safetensors file");
        let length = file.item::<u64>(0).ok().filter(|&length| length <= LONGEST_HEADER as u64);
        let start = 8 + length.ok_or_else(damaged)? as usize;
        let header = file.values(8..start).map_err(|_| damaged())?;
        let header: Metadata = serde_json::from_slice(&header).map_err(|_| damaged())?;
        if file.len::<u8>()? - start != header.data_len() {
            return Err(damaged());
        }
        Ok(Self { path, file, header, start })
    }

    /// Some `rows` of a tensor of that `width`.
    fn rows(&self, name: &str, rows: Range<usize>, width: usize) -> Result<Vec<f32>> {
        let fault = |fault| Error::in_file(self.path, format!("the tensor {name} {fault}"));
        // Checkpoints with a head have a prefix, and the oldest have other names in a LayerNorm.
        let old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
        let names = [name.into(), format!("bert.{name}"), format!("bert.{old}"), old];
        let tensor = names.iter().find_map(|name| self.header.info(name));
        let tensor = tensor.ok_or_else(|| fault("is missing"))?;
        let values: usize = tensor.shape.iter().product();
        if tensor.shape.last() != Some(&width) || values < rows.end * width {
            return Err(fault("does not have the shape that config.json gives"));
        }
        let byte =
            |row| self.start + tensor.data_offsets.0 + row * width * tensor.dtype.bitsize() / 8;
        let bytes: Vec<u8> = self.file.values(byte(rows.start)..byte(rows.end))?;
        let halves = bytes.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
        let values: Vec<f32> = match tensor.dtype {
            Dtype::F32 => bytemuck::pod_collect_to_vec(&bytes),
            Dtype::F16 => halves.map(|bits| f16::from_bits(bits).to_f32()).collect(),
            Dtype::BF16 => halves.map(|bits| bf16::from_bits(bits).to_f32()).collect(),
            _ => return Err(fault("does not hold floats of 16 or 32 bits")),
        };
        let is_finite = values.iter().all(|value| value.is_finite());
        if is_finite { Ok(values) } else { Err(fault("has a value that is not finite")) }
    }

    fn write_norm(&self, file: &mut Writer, module: &str, width: usize) -> Result<()> {
        file.put(&self.rows(&format!("{module}.LayerNorm.weight"), 0..1, width)?)?;
        file.put(&self.rows(&format!("{module}.LayerNorm.bias"), 0..1, width)?)
    }

    /// Writes some `modules` of one shape as a single layer with the outputs of all.
    fn write_linear(
        &self,
        file: &mut Writer,
        modules: &[String],
        [inputs, outputs]: [usize; 2],
    ) -> Result<()> {
        let mut weights = Vec::with_capacity(modules.len() * inputs * outputs);
        let mut biases = Vec::new();
        for module in modules {
            for rows in pieces(0..outputs, tile_rows(inputs)) {
                weights.extend(self.rows(&format!("{module}.weight"), rows, inputs)?);
            }
            biases.extend(self.rows(&format!("{module}.bias"), 0..1, outputs)?);
        }
        Linear::write(file, &weights, &biases)
    }

    fn write_layer(&self, file: &mut Writer, layer: usize, config: &Config) -> Result<()> {
        let Config { width, inner_width, .. } = *config;
        let name = |module: &str| format!("encoder.layer.{layer}.{module}");
        let projections = ["query", "key", "value"].map(|it| name(&format!("attention.self.{it}")));
        self.write_linear(file, &projections, [width, width])?;
        self.write_linear(file, &[name("attention.output.dense")], [width, width])?;
        self.write_norm(file, &name("attention.output"), width)?;
        self.write_linear(file, &[name("intermediate.dense")], [width, inner_width])?;
        self.write_linear(file, &[name("output.dense")], [inner_width, width])?;
        self.write_norm(file, &name("output"), width)
    }

    fn write_embeddings(&self, file: &mut Writer, config: &Config) -> Result<()> {
        let Config { width, most_tokens, .. } = *config;
        let first_type = self.rows("embeddings.token_type_embeddings.weight", 0..1, width)?;
        for rows in pieces(0..most_tokens, tile_rows(width)) {
            let mut positions = self.rows("embeddings.position_embeddings.weight", rows, width)?;
            positions.chunks_mut(width).for_each(|row| add_scaled(row, 1.0, &first_type));
            file.put(&positions)?;
        }
        self.write_norm(file, "embeddings", width)
    }
}

/// The stage.
#[derive(Serialize)]
pub struct ConvertModel(pub ModelFiles);

impl ConvertModel {
    fn token_bytes(&self) -> usize {
        Element::F16.bytes(self.0.config.vocabulary * self.0.config.width)
    }
}

impl Stage for ConvertModel {
    type Plan = ();
    type Output = TextEncoder;
    const NAME: &'static str = "convert-encoder";
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<()> {
        // What running it takes is known now, and a budget should be refused only once.
        let running = self.output(&(), &Files::default())?.bytes() + super::stage::TILE_BYTES;
        require("this encoder", self.cost(&()).memory.max(running), limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let Config { width, inner_width, tokenizer_bytes, .. } = self.0.config;
        let largest_layer = 5 * width * inner_width.max(3 * width);
        Cost {
            memory: Tokenizer::bytes(tokenizer_bytes).max(largest_layer) + 2 * MIB,
            seconds: (self.token_bytes() + 4 * Bert::bytes(&self.0.config)) as f64 / 300e6,
            ..Cost::default()
        }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let config = &self.0.config;
        let task = Task::new(config.layers)
            .writes(TOKENIZER, Retention::Kept, config.tokenizer_bytes)
            .writes(TOKENS, Retention::Kept, self.token_bytes())
            .writes(LAYERS, Retention::Kept, Bert::bytes(config));
        vec![task]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let ModelFiles { config, tokenizer, weights, .. } = &self.0;
        Tokenizer::load(tokenizer, config)?;
        let json = fs::read(tokenizer).map_err(|error| Error::in_file(tokenizer, error));
        ctx.save_values(TOKENIZER, &json?)?;
        let tensors = Tensors::open(weights)?;
        ctx.write(TOKENS, |file| {
            pieces(0..config.vocabulary, tile_rows(config.width)).try_for_each(|rows| {
                ctx.progress.check()?;
                let rows = tensors.rows("embeddings.word_embeddings.weight", rows, config.width)?;
                Element::F16.put(file, &rows)
            })
        })?;
        ctx.write(LAYERS, |file| {
            tensors.write_embeddings(file, config)?;
            (0..config.layers).try_for_each(|layer| {
                tensors.write_layer(file, layer, config)?;
                ctx.progress.advance(1)
            })
        })
    }

    fn output(&self, (): &(), files: &Files) -> Result<TextEncoder> {
        let [tokenizer, tokens, layers] = [TOKENIZER, TOKENS, LAYERS].map(|name| files.get(name));
        Ok(TextEncoder { config: self.0.config, tokenizer, tokens, layers })
    }
}
