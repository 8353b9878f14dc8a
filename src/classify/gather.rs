//! Copies the rows of the labelled nodes into a matrix of their own.

use std::ops::Range;

use ndarray::Array2;
use serde::Serialize;

use super::fillable;
use crate::budget::{MIB, require};
use crate::data::element::Element;
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::data::parts::Parts;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::examples::shuffled;
use crate::learn::tiles::rows_per_tile;
use crate::math::dense::flat;
use crate::parallel::{map_in_order, part};

/// Larger stripes would make long tasks.
const LARGEST_STRIPE: usize = 1024 * MIB;
/// Each stripe is a file that its readers hold open.
const MOST_STRIPES: usize = 256;

/// Gives the rows of ascending nodes, on any thread.
pub type SelectRows<'a> = Box<dyn Fn(&[u32]) -> Result<Array2<f32>> + Sync + 'a>;

/// A row for every node.
pub trait RowSource: Serialize + Sync {
    /// The number of columns.
    fn width(&self) -> usize;

    /// The time that reading a row takes, on one core.
    fn row_seconds(&self) -> f64;

    /// The memory that it takes while it is open.
    fn reading_bytes(&self) -> usize {
        0
    }

    /// Opens it.
    fn open(&self) -> Result<SelectRows<'_>>;
}

impl RowSource for Parts {
    fn width(&self) -> usize {
        self.width()
    }

    fn row_seconds(&self) -> f64 {
        self.row_seconds()
    }

    fn open(&self) -> Result<SelectRows<'_>> {
        let reader = self.open()?;
        Ok(Box::new(move |nodes| reader.select(nodes)))
    }
}

/// The stage. Each task fills one stripe in memory, reading its nodes in ascending order.
#[derive(Serialize)]
pub struct Gather<R> {
    /// A row for every node.
    pub source: R,
    /// The nodes to copy.
    pub labels: Labels,
    /// The seed of their [random order](shuffled).
    pub seed: u64,
}

fn name(stripe: usize) -> String {
    format!("rows-{stripe}")
}

impl<R: RowSource> Gather<R> {
    fn row_bytes(&self) -> usize {
        4 * self.source.width() + 8
    }

    /// The nodes of a stripe, ascending, each with its row there.
    fn members(&self, stripes: usize, index: usize) -> Result<Vec<(u32, u32)>> {
        let (nodes, rows) = (self.labels.load()?.nodes, part(self.labels.count, stripes, index));
        let positions = shuffled(nodes.len(), self.seed).take(rows.end).skip(rows.start);
        let mut members: Vec<_> = positions.map(|at| nodes[at]).zip(0..).collect();
        members.sort_unstable();
        Ok(members)
    }
}

impl<R: RowSource> Stage for Gather<R> {
    /// The number of stripes.
    type Plan = usize;
    type Output = Matrix;
    const NAME: &'static str = "gather-rows";
    const VERSION: u32 = 2;
    const IS_INTERMEDIATE: bool = true;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let (count, fixed) = (self.labels.count, self.labels.bytes() + self.source.reading_bytes());
        let fewest = count.div_ceil(MOST_STRIPES);
        require("the training labels", fixed + fewest * self.row_bytes(), limits.memory)?;
        let rows =
            fillable(limits.memory).saturating_sub(fixed).min(LARGEST_STRIPE) / self.row_bytes();
        Ok(count.div_ceil(rows.max(fewest)))
    }

    fn cost(&self, &stripes: &usize) -> Cost {
        let count = self.labels.count;
        let memory = self.labels.bytes()
            + self.source.reading_bytes()
            + count.div_ceil(stripes) * self.row_bytes();
        Cost {
            memory,
            elastic: self.labels.bytes(),
            seconds: count as f64 * (3e-6 + self.source.row_seconds()),
            ..Cost::default()
        }
    }

    fn tasks(&self, &stripes: &usize) -> Vec<Task> {
        let task = |index| {
            let rows = part(self.labels.count, stripes, index).len();
            Task::new(rows).writes(
                name(index),
                Retention::Kept,
                Element::F16.bytes(rows * self.source.width()),
            )
        };
        (0..stripes).map(task).collect()
    }

    fn run(&self, &stripes: &usize, index: usize, ctx: &TaskContext) -> Result<()> {
        let (members, reader) = (self.members(stripes, index)?, self.source.open()?);
        let mut stripe = Array2::zeros((members.len(), self.source.width()));
        let read = |tile: Range<usize>| {
            let nodes: Vec<u32> = members[tile.clone()].iter().map(|member| member.0).collect();
            Ok((tile, reader(&nodes)?))
        };
        map_in_order(
            0..members.len(),
            rows_per_tile(self.source.width()),
            read,
            |(tile, rows)| {
                for (member, row) in members[tile].iter().zip(rows.outer_iter()) {
                    stripe.row_mut(member.1 as usize).assign(&row);
                }
                ctx.progress.advance(rows.nrows() as u64)
            },
        )?;
        ctx.write(&name(index), |file| Element::F16.put(file, flat(&stripe)))
    }

    fn output(&self, &stripes: &usize, files: &Files) -> Result<Matrix> {
        let stripe = |index| (files.get(&name(index)), part(self.labels.count, stripes, index));
        Ok(Matrix::of_stripes(self.source.width(), (0..stripes).map(stripe))
            .stored_as(Element::F16))
    }
}
