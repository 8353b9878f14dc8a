//! The stage that encodes every row, in stripes that need nothing of each other.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::linear_map::LinearMap;
use super::sentences::Sentences;
use super::weigh::Weighted;
use crate::budget::{self, THREAD_SCRATCH};
use crate::data::element::Element;
use crate::data::matrix::{Matrix, tile_rows};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::flat;
use crate::parallel::{map_in_order, part_of_tiles, pieces};
use crate::storage::file::FileRef;

/// The bytes of a cell in a decoded batch, as a raw row and as a weighted row.
pub const CELL_BYTES: usize = 24;
/// The cells that fit in half of a thread's scratch; its vectors take the rest.
const TILE_CELLS: usize = THREAD_SCRATCH / 2 / CELL_BYTES;

/// Writes the content vector of every row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encode {
    pub(super) input: Weighted,
    pub(super) encoder: FileRef,
    pub(super) sentences: Option<Sentences>,
    pub(super) width: usize,
}

fn name(stripe: usize) -> String {
    format!("vectors-{stripe}.f16")
}

impl Encode {
    /// The rows encoded at once: whole batches, unless one batch's vectors are too large.
    fn tile(&self) -> usize {
        let (batch, most) = (self.input.features.profile.batch_rows.max(1), tile_rows(self.width));
        let batches = (TILE_CELLS / self.input.batch_cells()).min(most / batch).max(1);
        most.min(batches * batch)
    }

    fn tiles(&self) -> usize {
        self.input.features.profile.rows.div_ceil(self.tile())
    }

    /// Stripes end where tiles do, so their number has no effect on rounding.
    fn stripe(&self, stripes: usize, index: usize) -> Range<usize> {
        part_of_tiles(self.input.features.profile.rows, self.tile(), stripes, index)
    }

    /// Whether a batch is too large for every thread to hold one.
    fn is_serial(&self) -> bool {
        self.input.batch_cells() > TILE_CELLS
    }
}

impl Stage for Encode {
    /// The number of stripes.
    type Plan = usize;
    type Output = Matrix;
    const NAME: &'static str = "encode-content";
    const VERSION: u32 = 2;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let cost = self.cost(&1);
        budget::require("encoding the content", cost.memory, limits.memory)?;
        Ok(limits.tasks_for(cost.seconds, self.tiles()))
    }

    fn cost(&self, _: &usize) -> Cost {
        let (input, profile) = (&self.input, &self.input.features.profile);
        let batch = if self.is_serial() { CELL_BYTES * input.batch_cells() } else { 0 };
        let projection = self.sentences.as_ref().map_or(0, |it| it.projection_bytes(self.width));
        let row_seconds = input.reading_seconds() + input.product_seconds(self.width);
        let writing_seconds = Element::F16.bytes(profile.rows * self.width) as f64 / 0.8e9;
        Cost {
            memory: input.open_bytes()
                + LinearMap::bytes(input.columns, self.width)
                + projection
                + batch,
            seconds: profile.filled_rows as f64 * row_seconds + writing_seconds,
            ..Cost::default()
        }
    }

    fn tasks(&self, &stripes: &usize) -> Vec<Task> {
        let task = |index| {
            let rows = self.stripe(stripes, index).len();
            Task::new(rows).writes(
                name(index),
                Retention::Kept,
                Element::F16.bytes(rows * self.width),
            )
        };
        (0..stripes).map(task).collect()
    }

    fn run(&self, &stripes: &usize, index: usize, ctx: &TaskContext) -> Result<()> {
        let weighting = self.input.weighting()?;
        let (reader, encoder) = (self.input.features.open()?, LinearMap::load(&self.encoder)?);
        let sentences = self.sentences.as_ref().map_or(Ok(None), Sentences::open)?;
        let encode = |rows: Range<usize>| {
            let weighted = weighting.apply(&reader.rows(rows.clone())?);
            ctx.progress.advance(rows.len() as u64)?;
            let mut vectors = encoder.encode(weighted);
            sentences.as_ref().map_or(Ok(()), |it| it.add_to(&mut vectors, rows))?;
            Ok(vectors)
        };
        let rows = self.stripe(stripes, index);
        ctx.write(&name(index), |file| {
            if self.is_serial() {
                return pieces(rows, self.tile())
                    .try_for_each(|rows| Element::F16.put(file, flat(&encode(rows)?)));
            }
            map_in_order(rows, self.tile(), encode, |vectors| {
                Element::F16.put(file, flat(&vectors))
            })
        })
    }

    fn output(&self, &stripes: &usize, files: &Files) -> Result<Matrix> {
        let stripe = |index| (files.get(&name(index)), self.stripe(stripes, index));
        Ok(Matrix::of_stripes(self.width, (0..stripes).map(stripe)).stored_as(Element::F16))
    }
}
