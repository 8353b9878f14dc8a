//! The stage that learns how far to trust each base model, from scores that none of them could fit.

use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;
use serde::Serialize;

use super::base::Base;
use super::candidates::{self, Scorer, Statistics};
use super::inputs::Inputs;
use super::level::{Level, Stackers, scoring_demand};
use crate::budget::require;
use crate::classify::{Summary, fillable, targets};
use crate::data::labels::FOLDS;
use crate::engine::stage::{Cost, Files, Limits, Parallelism, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::calibration::best_threshold;
use crate::learn::examples::{Targets, shuffled};
use crate::learn::learner::Footprint;
use crate::learn::link::Link;
use crate::learn::stacker::{Blend, Candidates, Correction, Objective};
use crate::learn::tiles::{par_rows, rows_per_tile};
use crate::math::dense::rows_mut;
use crate::math::random::Random;
use crate::parallel::map_in_order;

const STACKERS: &str = "stackers";
const SUMMARY: &str = "summary";
const FEWEST_ROWS: usize = 200;
/// The rows that a blend learns from, and that a correction does. Both have few parameters.
const BLEND_ROWS: usize = 8000;
const CORRECTION_ROWS: Range<usize> = 2000..80_000;
/// The rows that give the spread of each model's scores.
const SPREAD_ROWS: usize = 512;

/// Stackers that learned from many rows hardly differ, so one then speaks for all.
fn voters(rows: usize) -> usize {
    if rows > BLEND_ROWS { 1 } else { FOLDS }
}

#[derive(Serialize)]
pub struct FitStacker<'a> {
    pub inputs: &'a Inputs,
    pub bases: Vec<Base>,
    /// Whether it gives the result, and so gets a correction and a summary.
    pub is_last: bool,
    pub seed: u64,
}

/// The out-of-fold candidates of some training nodes.
struct TrainingSet {
    candidates: Candidates,
    positions: Targets,
    folds: Vec<Option<usize>>,
    /// The rows, in random order.
    order: Vec<usize>,
}

impl TrainingSet {
    /// The `most` first rows in random order that are not in `fold`.
    fn members(&self, fold: Option<usize>, most: usize) -> Vec<usize> {
        self.order.iter().copied().filter(|&row| self.folds[row] != fold).take(most).collect()
    }

    fn log_odds(&self, stackers: &Stackers) -> Result<Array2<f32>> {
        let tile = rows_per_tile(2 * self.candidates.per_row * self.candidates.width);
        par_rows(0..self.folds.len(), self.candidates.per_row, tile, |rows| {
            Ok(stackers.out_of_fold(&self.candidates, rows, &self.folds))
        })
    }

    /// The best threshold for the `odds` of `rows`, and its micro-F1.
    fn judge(&self, mut odds: Array2<f32>, rows: &[usize], classes: usize) -> (Option<f32>, f32) {
        for (odds, &row) in rows_mut(odds.view_mut()).zip(rows) {
            self.positions.link.apply(odds);
            let others = odds.iter_mut().zip(self.candidates.classes(row));
            others
                .filter(|(_, class)| **class as usize == classes)
                .for_each(|(odds, _)| *odds = 0.0);
        }
        best_threshold(&odds, &self.positions.pick(rows.iter().copied()))
    }
}

impl FitStacker<'_> {
    /// The name and usual weight of each model and list.
    fn sources(&self) -> impl Iterator<Item = (&String, f32)> {
        let lists = self.inputs.lists.iter().map(|list| (&list.name, list.prior_weight));
        self.bases.iter().map(|base| (&base.name, base.prior_weight)).chain(lists)
    }

    fn per_row(&self) -> usize {
        candidates::per_row(&self.inputs.labels.labels)
    }

    fn width(&self) -> usize {
        candidates::width(self.sources().count())
    }

    fn corrects(&self, rows: usize) -> bool {
        self.is_last && rows >= CORRECTION_ROWS.start
    }

    fn footprint(&self, rows: usize) -> Footprint {
        let correction = Correction::footprint(self.width());
        Footprint {
            bytes: (FOLDS + 4) * (4 * self.inputs.layout.classes + correction.bytes + 1024),
            flops: usize::from(self.corrects(rows))
                * voters(rows)
                * self.per_row()
                * correction.flops,
        }
    }

    fn tile(&self) -> usize {
        rows_per_tile(scoring_demand(self.inputs, &self.bases, 1).width)
    }

    fn statistics(&self, targets: &Targets) -> Statistics {
        let mut prior = targets.prior(0..targets.rows());
        let others = targets.classes - self.per_row() + 1;
        prior.push(if targets.link == Link::Softmax {
            (others as f32 / targets.classes as f32).ln() / 2.0 - 1.0
        } else {
            0.0
        });
        Statistics {
            link: targets.link,
            shares: targets.shares(),
            prior,
            scales: vec![1.0; self.sources().count()],
        }
    }

    /// One over the spread of each source's scores among the classes of `nodes`.
    fn scales(&self, scorer: &Scorer, nodes: &[u32]) -> Result<Vec<f32>> {
        let classes = self.inputs.layout.classes;
        let mut squares = vec![0.0; self.sources().count()];
        for nodes in nodes.chunks(self.tile()) {
            let mut scored = scorer.score(nodes)?;
            for at in 0..nodes.len() {
                scored.expand(at, scored.rows.folds[at]);
                for (square, scores) in squares.iter_mut().zip(scored.dense.chunks_exact(classes)) {
                    *square += f64::from(ndarray::aview1(scores).var(0.0));
                }
            }
        }
        Ok(squares
            .iter()
            .map(|square| ((square / nodes.len() as f64).sqrt() + 1e-3).recip() as f32)
            .collect())
    }

    fn training_set(&self, count: usize, ctx: &TaskContext) -> Result<(TrainingSet, Statistics)> {
        let (nodes, targets) = targets::load(&self.inputs.labels.labels)?;
        let mut chosen: Vec<_> = shuffled(nodes.len(), self.seed).take(count).collect();
        chosen.sort_unstable();
        let nodes: Vec<u32> = chosen.iter().map(|&position| nodes[position]).collect();
        let mut scorer = Scorer::open(self.inputs, &self.bases, self.statistics(&targets))?;
        let sample: Vec<u32> = nodes.iter().copied().step_by(count.div_ceil(SPREAD_ROWS)).collect();
        scorer.statistics.scales = self.scales(&scorer, &sample)?;
        let mut candidates = scorer.empty();
        candidates.values.reserve_exact(count * candidates.per_row * candidates.width);
        let mut folds = Vec::new();
        let score = |tile: Range<usize>| {
            let mut scored = scorer.score(&nodes[tile.clone()])?;
            let mut found = scorer.empty();
            (0..tile.len()).for_each(|at| scored.push(at, scored.rows.folds[at], &mut found));
            Ok((found, scored.rows.folds))
        };
        map_in_order(0..count, self.tile(), score, |(found, own)| {
            candidates.classes.extend(found.classes);
            candidates.values.extend(found.values);
            folds.extend(&own);
            ctx.progress.advance(own.len() as u64)
        })?;
        let positions = candidates.positions(&targets.pick(chosen));
        let order = shuffled(count, self.seed).collect();
        Ok((TrainingSet { candidates, positions, folds, order }, scorer.statistics))
    }

    /// Adds a correction for each fold, and keeps as much of it as lowers the out-of-fold loss.
    fn correct(&self, stackers: &mut Stackers, set: &TrainingSet, ctx: &TaskContext) -> Result<()> {
        let mut blended = set.log_odds(stackers)?;
        let fit = |(fold, blend): (usize, &Blend)| {
            let members = set.members(Some(fold), usize::MAX);
            let random = Random::new(&[self.seed, fold as u64]);
            Correction::fit(&set.candidates, blend, &set.positions, &members, random, ctx.progress)
        };
        stackers.corrections =
            stackers.blends.par_iter().enumerate().map(fit).collect::<Result<_>>()?;
        stackers.shrinkage = 1.0;
        let changes = set.log_odds(stackers)? - &blended;
        let mut least = f64::INFINITY;
        for quarters in 0..=4 {
            let loss = set.positions.loss(&mut blended.clone(), 0..set.folds.len());
            if loss < least {
                least = loss;
                stackers.shrinkage = quarters as f32 / 4.0;
            }
            blended.scaled_add(0.25, &changes);
        }
        Ok(())
    }

    fn summarise(
        &self,
        stackers: &Stackers,
        set: &TrainingSet,
        ctx: &TaskContext,
    ) -> Result<Summary> {
        let classes = self.inputs.layout.classes;
        let members = set.members(None, BLEND_ROWS / 2);
        let alone = |(model, (name, _)): (usize, (&String, f32))| {
            let candidates = set.candidates.of_model(model);
            let objective = Objective {
                candidates: &candidates,
                positions: &set.positions,
                members: &members,
                prior_weights: &[1.0],
                prior: &stackers.statistics.prior,
            };
            let odds = objective.minimise(ctx.progress)?.all_log_odds(&candidates, &members);
            Ok((name.clone(), set.judge(odds, &members, classes).1))
        };
        let weight = |(model, (name, _))| {
            let total: f32 = stackers.blends.iter().map(|blend| blend.weights[model]).sum::<f32>();
            format!("{name} {:.2}", total / FOLDS as f32)
        };
        let weights: Vec<String> = self.sources().enumerate().map(weight).collect();
        let all = Vec::from_iter(0..set.folds.len());
        Ok(Summary {
            method: format!("auto, with the weights: {}", weights.join(", ")),
            threshold: set.judge(set.log_odds(stackers)?, &all, classes).0,
            losses: Vec::new(),
            sources: self.sources().enumerate().map(alone).collect::<Result<_>>()?,
        })
    }
}

impl Stage for FitStacker<'_> {
    /// How many of the labelled nodes it learns from.
    type Plan = usize;
    type Output = (Level, Summary);
    const NAME: &'static str = "fit-stacker";
    const VERSION: u32 = 3;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let fixed = self.cost(&0).memory;
        let fitting =
            fillable(limits.memory).saturating_sub(fixed) / (self.cost(&1).memory - fixed);
        let most = if self.is_last { CORRECTION_ROWS.end } else { BLEND_ROWS };
        let rows = fitting.clamp(FEWEST_ROWS, most).min(self.inputs.labels.labels.count);
        require("the classifier", self.cost(&rows).memory, limits.memory).map(|()| rows)
    }

    fn is_weaker(&self, rows: &usize, roomier: &usize) -> bool {
        rows < roomier
    }

    fn cost(&self, &rows: &usize) -> Cost {
        let scoring = scoring_demand(self.inputs, &self.bases, 1);
        let fitting = FOLDS * Blend::fitting_bytes(self.inputs.layout.classes)
            + 2 * self.inputs.labels.bytes();
        let row_bytes = 4 * self.per_row() * (self.width() + 4) + 160;
        let learning = 1e-7 * (self.per_row() * self.width() * rows.min(4 * BLEND_ROWS)) as f64;
        Cost {
            memory: scoring.memory + fitting + rows * row_bytes,
            seconds: rows as f64 * (scoring.row_seconds + 1e-5)
                + if self.corrects(rows) { 4.0 * learning } else { learning },
            ..Cost::default()
        }
    }

    fn parallelism(&self, _: &usize) -> Parallelism {
        Parallelism::up_to(FOLDS)
    }

    fn tasks(&self, &rows: &usize) -> Vec<Task> {
        let task = Task::new(rows).writes(STACKERS, Retention::Kept, self.footprint(rows).bytes);
        vec![if self.is_last { task.writes(SUMMARY, Retention::Kept, 4 << 10) } else { task }]
    }

    fn run(&self, &rows: &usize, _: usize, ctx: &TaskContext) -> Result<()> {
        let (set, statistics) = self.training_set(rows, ctx)?;
        let prior_weights: Vec<f32> =
            self.sources().map(|(_, prior_weight)| prior_weight).collect();
        let blend = |fold: usize| {
            let members = &set.members(Some(fold), BLEND_ROWS);
            Objective {
                candidates: &set.candidates,
                positions: &set.positions,
                members,
                prior_weights: &prior_weights,
                prior: &statistics.prior,
            }
            .minimise(ctx.progress)
        };
        let blends = (0..FOLDS).into_par_iter().map(blend).collect::<Result<_>>()?;
        let mut stackers = Stackers {
            statistics,
            blends,
            corrections: Vec::new(),
            shrinkage: 0.0,
            voters: voters(rows),
        };
        if self.corrects(rows) {
            self.correct(&mut stackers, &set, ctx)?;
        }
        if self.is_last {
            ctx.save(SUMMARY, &self.summarise(&stackers, &set, ctx)?)?;
        }
        ctx.save(STACKERS, &stackers)
    }

    fn output(&self, &rows: &usize, files: &Files) -> Result<Self::Output> {
        let level = Level {
            bases: self.bases.clone(),
            stackers: files.get(STACKERS),
            footprint: self.footprint(rows),
            shift: None,
        };
        Ok((level, files.value_or(SUMMARY, Summary::default())?))
    }
}
