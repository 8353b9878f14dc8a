//! The stage that fits kernel ridge regression to the vectors of a few labelled nodes.

use ndarray::{Array1, Array2};
use rayon::prelude::*;
use serde::Serialize;

use super::base::{Base, BaseModel, ModelFiles};
use super::inputs::{Inputs, NodeRows};
use crate::budget::require;
use crate::classify::{fillable, targets};
use crate::data::labels::FOLDS;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::examples::{copy_rows, shuffled};
use crate::learn::kernel::{Kernel, KernelModel, rate_for};
use crate::learn::learner::{FLOPS, Footprint};
use crate::learn::ridge::exact_weights;
use crate::learn::tiles::{par_rows, rows_per_tile};

const MODEL: &str = "model";
const MOST_OUTPUTS: usize = 241;
const FEWEST_POINTS: usize = 100;
/// The kernel of two typical rows is `e^-GAMMA`.
const GAMMA: f32 = 1.2;
const RIDGE: f32 = 0.5;

impl BaseModel for KernelModel {
    fn scores(&self, rows: &NodeRows) -> Array2<f32> {
        self.scores(rows.vectors.view())
    }
}

#[derive(Serialize)]
pub struct FitKernel<'a> {
    pub inputs: &'a Inputs,
    pub seed: u64,
}

impl FitKernel<'_> {
    fn outputs(&self) -> usize {
        self.inputs.layout.classes.min(MOST_OUTPUTS)
    }

    fn footprint(&self, points: usize) -> Footprint {
        KernelModel::footprint(points, self.inputs.vectors.width(), FOLDS * self.outputs())
    }

    /// The memory of solving one fold.
    fn fold_bytes(&self, points: usize) -> usize {
        let rows = points - points / (FOLDS + 1);
        4 * rows * (rows + 2 * self.inputs.vectors.width() + 2 * self.outputs())
    }
}

impl Stage for FitKernel<'_> {
    /// How many of the labelled nodes it learns from: all, if they fit.
    type Plan = usize;
    type Output = Base;
    const NAME: &'static str = "fit-kernel";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<usize> {
        // Prediction holds this model, and needs thrice as much for the others.
        let needed = |points| self.cost(&points).memory.max(4 * self.footprint(points).bytes);
        let mut points = self.inputs.labels.labels.count;
        while points > FEWEST_POINTS && needed(points) > fillable(limits.memory) {
            points = points * 15 / 16;
        }
        require("the classifier", needed(points), limits.memory).map(|()| points)
    }

    fn is_weaker(&self, points: &usize, roomier: &usize) -> bool {
        points < roomier
    }

    fn cost(&self, &points: &usize) -> Cost {
        let model = self.footprint(points);
        let held = 3 * self.inputs.labels.bytes() + model.bytes;
        Cost {
            memory: held + self.fold_bytes(points).max(model.bytes),
            elastic: (FOLDS - 1) * self.fold_bytes(points),
            spill: 0,
            seconds: (2 * points.pow(3) + 2 * points * model.flops) as f64 / FLOPS,
        }
    }

    fn tasks(&self, &points: &usize) -> Vec<Task> {
        vec![Task::new(FOLDS).writes(MODEL, Retention::Kept, self.footprint(points).bytes)]
    }

    fn run(&self, &count: &usize, _: usize, ctx: &TaskContext) -> Result<()> {
        let (nodes, targets) = targets::load(&self.inputs.labels.labels)?;
        let folds: Vec<u8> = self.inputs.labels.folds.values()?;
        let outputs = self.outputs();
        let mut chosen: Vec<_> = shuffled(nodes.len(), self.seed).take(count).collect();
        chosen.sort_unstable();
        let targets = targets.pick(chosen.iter().copied()).wrapped(outputs);
        let reader = self.inputs.vectors.open()?;
        let points = par_rows(0..count, reader.width(), rows_per_tile(reader.width()), |tile| {
            reader.select(&Vec::from_iter(chosen[tile].iter().map(|&at| nodes[at])))
        })?;
        let rates = vec![rate_for(points.view(), GAMMA); reader.width()];
        let solve = |&fold: &usize| {
            ctx.progress.advance(1)?;
            let members =
                Vec::from_iter((0..count).filter(|&at| folds[chosen[at]] as usize != fold));
            let rows = copy_rows(points.view(), &members);
            let weights =
                exact_weights(rows, &targets.pick(members.iter().copied()), rates.clone(), RIDGE)?;
            Ok((fold, members, weights))
        };
        let room = fillable(ctx.memory).saturating_sub(self.cost(&count).memory);
        let mut all = Array2::zeros((count, FOLDS * outputs));
        for at_once in Vec::from_iter(0..FOLDS).chunks(1 + room / self.fold_bytes(count)) {
            for (fold, members, weights) in
                at_once.par_iter().map(solve).collect::<Result<Vec<_>>>()?
            {
                for (member, weights) in members.into_iter().zip(weights.outer_iter()) {
                    all.slice_mut(ndarray::s![member, fold * outputs..(fold + 1) * outputs])
                        .assign(&weights);
                }
            }
        }
        let bias = Array1::zeros(all.ncols());
        ctx.save(MODEL, &KernelModel { kernel: Kernel::new(points, rates), weights: all, bias })
    }

    fn output(&self, &points: &usize, files: &Files) -> Result<Base> {
        Ok(Base {
            name: "kernel model of the vectors".into(),
            files: ModelFiles::Kernel(files.get(MODEL)),
            outputs: self.outputs(),
            footprint: self.footprint(points),
            prior_weight: 0.0,
        })
    }
}
