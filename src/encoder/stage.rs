//! The stage that encodes the nodes' texts, in stripes that need nothing of each other.

use std::ops::Range;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::TextEncoder;
use super::bert::{Bert, Scratch};
use crate::budget::{MIB, require};
use crate::data::element::Element;
use crate::data::ids::Titles;
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::flat;
use crate::parallel::{map_few_in_order, part};

/// The rows that a thread encodes at a time.
const TILE: usize = 64;
/// The memory of their texts, words and vectors.
pub(super) const TILE_BYTES: usize = 2 * MIB;
/// About the length of a token of English.
const TOKEN_BYTES: f64 = 5.0;

/// Writes a vector of unit length for each row whose node has a text, and zeros for the others.
#[derive(Clone, Serialize, Deserialize)]
pub struct EncodeTexts {
    pub encoder: TextEncoder,
    pub texts: Titles,
    pub nodes: usize,
    /// With fewer rows than nodes, they are an even sample: see [`Self::node`].
    pub rows: usize,
    /// Whether a blank text counts as none.
    pub skips_blanks: bool,
}

fn name(stripe: usize) -> String {
    format!("sentences-{stripe}.f16")
}

impl EncodeTexts {
    /// The node that `row` stands for, among so many `nodes` and `rows`.
    pub fn node(nodes: usize, rows: usize, row: usize) -> u32 {
        part(nodes, rows, row).start as u32
    }

    fn thread_bytes(&self) -> usize {
        Scratch::bytes(&self.encoder.config) + TILE_BYTES
    }

    fn read(&self, rows: Range<usize>) -> Result<Vec<Option<String>>> {
        let nodes = rows.map(|row| Self::node(self.nodes, self.rows, row));
        let texts = self.texts.select(&Vec::from_iter(nodes))?.into_iter();
        let counts = |text: &String| !(self.skips_blanks && text.trim().is_empty());
        Ok(texts.map(|text| text.filter(counts)).collect())
    }
}

impl Stage for EncodeTexts {
    /// The number of stripes.
    type Plan = usize;
    type Output = Matrix;
    const NAME: &'static str = "encode-texts";
    const VERSION: u32 = 1;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let cost = self.cost(&1);
        require("this encoder", cost.memory, limits.memory)?;
        Ok(limits.tasks_for(cost.seconds, self.rows.div_ceil(TILE)))
    }

    fn cost(&self, _: &usize) -> Cost {
        let config = &self.encoder.config;
        let texts = &self.texts.texts;
        let tokens = 2.0 + texts.bytes as f64 / texts.len.max(1) as f64 / TOKEN_BYTES;
        let encoded =
            texts.len.min(self.nodes) as f64 * self.rows as f64 / self.nodes.max(1) as f64;
        Cost {
            memory: self.encoder.loaded_bytes() + self.thread_bytes(),
            elastic: (rayon::current_num_threads() - 1) * self.thread_bytes(),
            seconds: encoded * Bert::seconds(config, tokens.min(config.most_tokens as f64)),
            ..Cost::default()
        }
    }

    fn tasks(&self, &stripes: &usize) -> Vec<Task> {
        let task = |index| {
            let rows = part(self.rows, stripes, index).len();
            let bytes = Element::F16.bytes(rows * self.encoder.width());
            Task::new(rows).writes(name(index), Retention::Kept, bytes)
        };
        (0..stripes).map(task).collect()
    }

    fn run(&self, &stripes: &usize, index: usize, ctx: &TaskContext) -> Result<()> {
        let loaded = self.encoder.load()?;
        let at_once = ctx.memory.saturating_sub(self.encoder.loaded_bytes()) / self.thread_bytes();
        let spare = Mutex::new(Vec::new());
        let spare = || spare.lock().expect("no holder panics");
        let encode = |rows: Range<usize>| {
            let scratch = spare().pop();
            let mut scratch = scratch.unwrap_or_else(|| Scratch::new(&self.encoder.config));
            let vectors = loaded.encode(&self.read(rows.clone())?, &mut scratch, ctx.progress)?;
            spare().push(scratch);
            ctx.progress.advance(rows.len() as u64).map(|()| vectors)
        };
        ctx.write(&name(index), |file| {
            let rows = part(self.rows, stripes, index);
            map_few_in_order(rows, TILE, at_once, encode, |it| Element::F16.put(file, flat(&it)))
        })
    }

    fn output(&self, &stripes: &usize, files: &Files) -> Result<Matrix> {
        let stripe = |index| (files.get(&name(index)), part(self.rows, stripes, index));
        Ok(Matrix::of_stripes(self.encoder.width(), (0..stripes).map(stripe))
            .stored_as(Element::F16))
    }
}
