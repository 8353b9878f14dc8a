//! The stage that fits a kernel ridge model to each grouping of the vectors.

use std::ops::Range;

use ndarray::{Array2, CowArray, Ix2};
use serde::{Deserialize, Serialize};

use super::source::Source;
use super::views::Grouping;
use crate::budget::require;
use crate::classify::{fillable, targets};
use crate::data::labels::Labels;
use crate::data::matrix::{Matrix, MatrixReader};
use crate::engine::stage::{Cost, Files, Limits, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::examples::{Examples, Rows, Size};
use crate::learn::folds::Folds;
use crate::learn::kernel::{KernelModel, rate_for};
use crate::learn::learner::{FLOPS, Footprint};
use crate::learn::ridge::{BATCH, System, fit_exact};
use crate::learn::tiles::{par_rows, rows_per_tile};
use crate::math::dense::flat;
use crate::parallel::{map_in_order, pieces};
use crate::storage::file::Writer;

/// Up to here the exact model costs no more than landmarks do.
const MOST_EXACT_ROWS: usize = 3000;
const LANDMARKS: [usize; 6] = [1400, 1000, 700, 500, 250, 100];
/// Every node meets every point of a model, so huge graphs get fewer points, down to a floor.
const MOST_PAIRS: usize = 3_000_000_000;
const POINTS_FLOOR: usize = 500;
/// Brings estimates of class indicators to about the scale of log-odds.
const SCALE: f32 = 4.0;

/// The stage. Each task fits one grouping.
#[derive(Serialize, Deserialize)]
pub struct FitKernels {
    /// The views of the labelled nodes, in order.
    pub(super) rows: Matrix,
    pub(super) labels: Labels,
    pub(super) groupings: Vec<Grouping>,
    /// How many nodes the models will score.
    pub(super) nodes: usize,
    pub(super) seed: u64,
}

/// The stored views, as one grouping sees them.
struct Grouped<'a> {
    views: MatrixReader,
    grouping: &'a Grouping,
}

impl Rows for Grouped<'_> {
    fn width(&self) -> usize {
        self.grouping.width()
    }

    fn read(&self, range: Range<usize>) -> Result<CowArray<'_, f32, Ix2>> {
        Ok(self.grouping.select(self.views.rows(range)?.view()).into())
    }
}

impl FitKernels {
    fn size(&self, grouping: &Grouping) -> Size {
        Size { rows: self.labels.count, width: grouping.width(), classes: self.labels.classes }
    }

    fn footprint(&self, points: usize, grouping: &Grouping) -> Footprint {
        KernelModel::footprint(points, grouping.width(), self.labels.classes)
    }

    fn is_exact(&self, points: usize) -> bool {
        points == self.labels.count
    }

    fn task_bytes(&self, points: usize, grouping: &Grouping) -> usize {
        let (size, model) = (self.size(grouping), self.footprint(points, grouping));
        let working = if self.is_exact(points) {
            4 * points * (points + size.width + 4 * size.classes)
        } else {
            System::bytes(points, size) + System::scratch(points, size)
        };
        2 * self.labels.bytes() + working.max(model.bytes) + model.bytes
    }

    fn task_flops(&self, points: usize, grouping: &Grouping) -> usize {
        let rows = self.labels.count;
        let solving =
            if self.is_exact(points) { points.pow(3) } else { 3 * rows * points * points };
        solving + 2 * rows * self.footprint(points, grouping).flops
    }

    /// Fits the model, and writes the held-out scores. Reports two units of work for each row.
    fn fit(
        &self,
        points: usize,
        grouping: &Grouping,
        file: &mut Writer,
        ctx: &TaskContext,
    ) -> Result<KernelModel> {
        let rows = Grouped { views: self.rows.open()?, grouping };
        let (_, targets) = targets::load(&self.labels)?;
        let (examples, count) = (Examples { rows: &rows, targets: &targets }, self.labels.count);
        let chosen = Folds::new(count, self.seed).sample(points);
        let tile = rows_per_tile(self.rows.width);
        let points = par_rows(0..points, rows.width(), tile, |tile| rows.pick(&chosen[tile]))?;
        let rates = vec![rate_for(points.view(), grouping.gamma); rows.width()];
        let mut put = |scores: Array2<f32>| file.put(flat(&(scores * SCALE)));
        if self.is_exact(points.nrows()) {
            ctx.progress.advance(count as u64)?;
            let (model, held_out) =
                fit_exact(points, &targets, rates, grouping.ridge, ctx.progress)?;
            return put(held_out).map(|()| model);
        }
        let mut system = System::new(points, rates, grouping.ridge, &targets);
        for batch in pieces(0..count, 4 * BATCH) {
            system.add(examples, batch.clone())?;
            ctx.progress.advance(batch.len() as u64)?;
        }
        let solved = system.solve()?;
        let leave_out = |tile: Range<usize>| {
            ctx.progress.advance(tile.len() as u64)?;
            solved.leave_out(examples, tile)
        };
        map_in_order(0..count, solved.tile(examples.size()), leave_out, put)?;
        Ok(solved.into_model())
    }
}

impl Stage for FitKernels {
    /// The points of each model: every row, or so many landmarks.
    type Plan = usize;
    type Output = Vec<Source>;
    const NAME: &'static str = "fit-kernels";
    const VERSION: u32 = 1;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let (rows, most) = (self.labels.count, (MOST_PAIRS / self.nodes).max(POINTS_FLOOR));
        let exact = Some(rows).filter(|&rows| rows <= MOST_EXACT_ROWS);
        let choices = exact.into_iter().chain(LANDMARKS.into_iter().filter(|&count| count < rows));
        // Prediction holds all these models, and needs as much again for the others.
        let needed = |points: &usize| {
            let models =
                self.groupings.iter().map(|grouping| self.footprint(*points, grouping).bytes);
            self.cost(points).memory.max(2 * models.sum::<usize>())
        };
        let best = choices
            .filter(|&points| points <= most)
            .min_by_key(|points| needed(points).max(fillable(limits.memory)));
        let points = best.expect("few rows are exact, and more have landmarks");
        require("the classifier", needed(&points), limits.memory).map(|()| points)
    }

    fn cost(&self, &points: &usize) -> Cost {
        let groupings = self.groupings.iter();
        let memory = groupings.clone().map(|it| self.task_bytes(points, it)).max().unwrap_or(0);
        let flops: usize = groupings.map(|it| self.task_flops(points, it)).sum();
        Cost { memory, seconds: flops as f64 / FLOPS, ..Cost::default() }
    }

    fn tasks(&self, &points: &usize) -> Vec<Task> {
        let task = |(index, grouping)| {
            let footprint = self.footprint(points, grouping);
            Source::task(index, 2 * self.labels.count, footprint, &self.labels)
        };
        self.groupings.iter().enumerate().map(task).collect()
    }

    fn run(&self, &points: &usize, index: usize, ctx: &TaskContext) -> Result<()> {
        let [name, held_out] = Source::names(index);
        let mut model =
            ctx.write(&held_out, |file| self.fit(points, &self.groupings[index], file, ctx))?;
        model.weights *= SCALE;
        model.bias *= SCALE;
        ctx.save(&name, &model)
    }

    fn output(&self, &points: &usize, files: &Files) -> Result<Vec<Source>> {
        let source = |(index, grouping)| {
            Source::output(index, files, self.footprint(points, grouping), &self.labels)
        };
        Ok(self.groupings.iter().enumerate().map(source).collect())
    }
}
