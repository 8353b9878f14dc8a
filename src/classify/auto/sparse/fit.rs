//! The stage that fits a model to sparse rows, once for each fold.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Columns, FILES, Learner};
use crate::budget::require;
use crate::classify::auto::base::{Base, ModelFiles};
use crate::classify::auto::inputs::{Inputs, InputsReader};
use crate::classify::auto::self_training::PseudoLabels;
use crate::classify::{fillable, targets};
use crate::data::labels::{FOLDS, UNKNOWN};
use crate::engine::stage::{Cost, Files, Limits, Parallelism, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::examples::{Targets, shuffled};
use crate::learn::learner::Footprint;
use crate::learn::sparse::bayes::Totals;
use crate::learn::sparse::bins::Bins;
use crate::learn::sparse::linear::Linear;
use crate::learn::sparse::logistic::Descent;
use crate::learn::sparse::trees::{Forest, TREES};
use crate::learn::tiles::rows_per_tile;
use crate::math::random::Random;
use crate::math::sparse::SparseRows;
use crate::parallel::{map_in_order, part};

const FEWEST_ROWS: usize = 200;
const FEWEST_COLUMNS: usize = 64;
/// The labelled nodes are often those with the most words and links. Rows get this many times the
/// average room, and the few that still find none are left out.
const SLACK: usize = 3;
/// Trees learn from a sample that takes about so long on one core.
const TREE_SECONDS: f64 = 10.0;
/// Rows seen, past which more labels bring fewer epochs.
const MOST_ROWS_SEEN: usize = 2_000_000;

#[derive(Serialize)]
pub struct FitSparse<'a> {
    pub inputs: &'a Inputs,
    pub learner: Learner,
    pub pseudo_labels: Option<&'a PseudoLabels>,
    pub seed: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    /// The most columns that the model knows; the rarest are left out.
    columns: usize,
    /// The rows are learned in so many random parts, one in memory at a time.
    parts: usize,
}

/// The nodes to learn from, ascending, and their targets in each fold: [`UNKNOWN`] where the fold
/// must not see them.
struct TrainingSet {
    nodes: Vec<u32>,
    folds: Vec<Targets>,
}

fn members(targets: &Targets) -> Vec<usize> {
    (0..targets.rows()).filter(|&row| targets.set_of[row] != UNKNOWN).collect()
}

/// A fold's model in training.
enum Training {
    Descent(Descent),
    Totals(Totals),
}

impl FitSparse<'_> {
    fn rows(&self) -> usize {
        self.inputs.labels.labels.count + self.pseudo_labels.map_or(0, |labels| labels.most)
    }

    fn outputs(&self) -> usize {
        self.learner.outputs(self.inputs.layout.classes)
    }

    fn row_cells(&self) -> usize {
        match self.learner {
            Learner::Links => self.inputs.link_cells(),
            _ => self.inputs.feature_cells(),
        }
    }

    fn all_columns(&self) -> usize {
        match (self.learner, &self.inputs.content) {
            (Learner::Links, _) | (_, None) => self.inputs.nodes,
            (_, Some(content)) => content.columns,
        }
    }

    /// The room for the cells of one of so many `parts`.
    fn part_cells(&self, parts: usize) -> usize {
        let rows = SLACK * self.rows().div_ceil(parts) + FEWEST_ROWS;
        rows.min(self.inputs.nodes).saturating_mul(self.row_cells()).min(u32::MAX as usize / 2)
    }

    fn epochs(&self) -> usize {
        if self.pseudo_labels.is_some() { 3 } else { (MOST_ROWS_SEEN / self.rows()).clamp(1, 5) }
    }

    fn row_seconds(&self) -> f64 {
        let (cells, outputs) = (self.row_cells(), self.outputs());
        let each_fold = match self.learner {
            Learner::Logistic | Learner::Links => self.epochs() * (cells + 4) * (outputs + 24) / 3,
            Learner::Bayes => 4 * cells,
            Learner::Trees => TREES * (cells + 24) * (outputs + 4) / 4,
        };
        1e-9 * (FOLDS * each_fold) as f64
    }

    fn footprint(&self, plan: &Plan) -> Footprint {
        let scores = FOLDS * self.outputs();
        let Footprint { bytes, flops } = match self.learner {
            Learner::Trees => Forest::footprint(FOLDS * TREES, self.outputs()),
            learner if learner.is_dense(self.inputs, plan.columns) => Footprint {
                bytes: 9 * Linear::bytes(plan.columns, scores.next_multiple_of(64)),
                flops: 2 * plan.columns * (scores + 800),
            },
            _ => Footprint {
                bytes: Linear::bytes(plan.columns, scores),
                flops: 8 * self.row_cells() * (scores + 200),
            },
        };
        Footprint { bytes: bytes + Columns::BYTES_EACH * plan.columns, flops }
    }

    fn training_set(&self) -> Result<TrainingSet> {
        let (nodes, mut targets) = targets::load(&self.inputs.labels.labels)?;
        let folds: Vec<u8> = self.inputs.labels.folds.values()?;
        let sets = |(&set, own): (&u32, u8)| -> [u32; FOLDS] {
            std::array::from_fn(|fold| if fold == own as usize { UNKNOWN } else { set })
        };
        let mut rows: Vec<_> =
            nodes.into_iter().zip(targets.set_of.iter().zip(folds).map(sets)).collect();
        if let Some(pseudo_labels) = self.pseudo_labels {
            let first = targets.sets.len() as u32;
            targets.sets.extend((0..targets.classes as u32).map(|class| vec![class]));
            let set = |class: u32| class.saturating_add(first);
            rows.extend(
                pseudo_labels.load()?.into_iter().map(|(node, classes)| (node, classes.map(set))),
            );
            rows.sort_unstable();
        }
        let targets = Targets { set_of: Vec::new(), ..targets }.wrapped(self.outputs());
        let of_fold = |fold| Targets {
            set_of: rows.iter().map(|row| row.1[fold]).collect(),
            ..targets.clone()
        };
        Ok(TrainingSet {
            folds: (0..FOLDS).map(of_fold).collect(),
            nodes: rows.iter().map(|row| row.0).collect(),
        })
    }

    /// Gives `visit` the rows of `nodes`, a tile at a time.
    fn read(
        &self,
        reader: &InputsReader,
        nodes: &[u32],
        ctx: &TaskContext,
        mut visit: impl FnMut(SparseRows) + Send,
    ) -> Result<()> {
        let read = |nodes| match self.learner {
            Learner::Links => reader.links(nodes).map(|(rows, _)| rows),
            _ => reader.features(nodes),
        };
        map_in_order(
            0..nodes.len(),
            rows_per_tile(8 * self.row_cells()),
            |tile| read(&nodes[tile]),
            |rows| {
                visit(rows);
                ctx.progress.check()
            },
        )
    }

    /// The `most` frequent columns in the rows of `nodes`, ascending.
    fn frequent_columns(
        &self,
        reader: &InputsReader,
        nodes: &[u32],
        most: usize,
        ctx: &TaskContext,
    ) -> Result<Vec<u32>> {
        let mut counts = vec![0u8; self.all_columns()];
        self.read(reader, nodes, ctx, |rows| {
            rows.columns
                .iter()
                .for_each(|&at| counts[at as usize] = counts[at as usize].saturating_add(1));
        })?;
        let mut quotas = [0usize; 256];
        counts.iter().for_each(|&count| quotas[count as usize] += 1);
        let mut left = most;
        for quota in quotas[1..].iter_mut().rev() {
            *quota = left.min(*quota);
            left -= *quota;
        }
        quotas[0] = 0;
        let mut take = |count: u8| {
            let quota = &mut quotas[count as usize];
            quota.checked_sub(1).map(|less| *quota = less).is_some()
        };
        Ok((0..).zip(counts).filter(|&(_, count)| take(count)).map(|(column, _)| column).collect())
    }

    /// The rows of one part of `set`, and each fold's targets for them.
    fn load(
        &self,
        reader: &InputsReader,
        columns: &Columns,
        set: &TrainingSet,
        [index, parts]: [usize; 2],
        ctx: &TaskContext,
    ) -> Result<(SparseRows, Vec<Targets>)> {
        let range = part(set.nodes.len(), parts, index);
        let mut chosen: Vec<_> =
            shuffled(set.nodes.len(), self.seed).take(range.end).skip(range.start).collect();
        chosen.sort_unstable();
        let room = self.part_cells(parts);
        let mut rows = SparseRows::default();
        rows.columns.reserve_exact(room);
        rows.values.reserve_exact(room);
        let mut is_full = false;
        self.read(reader, &Vec::from_iter(chosen.iter().map(|&at| set.nodes[at])), ctx, |tile| {
            let tile = columns.select(&tile);
            for row in (0..tile.rows()).map(|at| tile.row(at)) {
                is_full |= rows.values.len() + row.1.len() > room;
                if !is_full {
                    rows.push_row(row);
                }
            }
        })?;
        chosen.truncate(rows.rows());
        Ok((rows, set.folds.iter().map(|targets| targets.pick(chosen.iter().copied())).collect()))
    }

    fn random(&self, fold: usize) -> Random {
        Random::new(&[self.seed, fold as u64])
    }

    fn start(&self, columns: usize, fold: usize, targets: &Targets) -> Training {
        match self.learner {
            Learner::Bayes => Training::Totals(Totals::new(columns, self.outputs())),
            _ => Training::Descent(Descent::new(
                columns,
                targets.prior(members(targets)),
                self.random(fold),
            )),
        }
    }

    fn learn(
        &self,
        training: &mut Training,
        rows: &SparseRows,
        targets: &Targets,
        ctx: &TaskContext,
    ) -> Result<()> {
        let mut members = members(targets);
        match training {
            Training::Totals(totals) => totals.add(rows, targets, &members),
            Training::Descent(descent) => (0..self.epochs())
                .try_for_each(|_| descent.epoch(rows, targets, &mut members, ctx.progress))?,
        }
        ctx.progress.advance(1)
    }
}

impl Stage for FitSparse<'_> {
    type Plan = Plan;
    type Output = Base;
    const NAME: &'static str = "fit-sparse";
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<Plan> {
        let memory = fillable(limits.memory);
        let wanted = self.all_columns().min(self.part_cells(1)).max(1);
        let mut plan = Plan { columns: wanted, parts: self.rows().div_ceil(FEWEST_ROWS) };
        // Prediction holds three such models and others, and the rows need a quarter here.
        let fits = |plan: &Plan| {
            6 * self.footprint(plan).bytes <= memory && 4 * self.cost(plan).memory <= 3 * memory
        };
        while plan.columns > FEWEST_COLUMNS && !fits(&plan) {
            plan.columns = plan.columns * 15 / 16;
        }
        require("the classifier", self.cost(&plan).memory, limits.memory)?;
        let seconds = if self.learner == Learner::Trees {
            self.rows() as f64 * self.row_seconds()
        } else {
            0.0
        };
        let fewest = ((seconds / TREE_SECONDS).ceil() as usize).max(1);
        let parts =
            (fewest..plan.parts).find(|&parts| self.cost(&Plan { parts, ..plan }).memory <= memory);
        Ok(Plan { parts: parts.unwrap_or(plan.parts), ..plan })
    }

    fn is_weaker(&self, plan: &Plan, roomier: &Plan) -> bool {
        plan.columns < roomier.columns
            || (self.learner == Learner::Trees && plan.parts > roomier.parts)
    }

    fn cost(&self, plan: &Plan) -> Cost {
        let cells = self.part_cells(plan.parts);
        let part_rows = self.rows().div_ceil(plan.parts);
        let (learning, rows) = match self.learner {
            Learner::Trees => (
                Bins::bytes(cells, plan.columns)
                    + FOLDS * part_rows * Forest::row_bytes(self.outputs()),
                part_rows,
            ),
            _ => (4 * FOLDS * plan.columns * (self.outputs() + 1), self.rows()),
        };
        let targets = (FOLDS + 1) * self.inputs.labels.bytes() + 28 * self.rows();
        let loaded = 8 * cells + 16 * (FOLDS + 1) * part_rows + self.footprint(plan).bytes;
        let reading = 2.0 * self.rows() as f64 * (2e-6 + 2e-8 * self.row_cells() as f64);
        Cost {
            memory: self.inputs.reading_bytes()
                + targets
                + self.all_columns().max(loaded + learning),
            seconds: reading
                + rows as f64 * self.row_seconds()
                + 2e-8 * (plan.columns * self.outputs()) as f64,
            ..Cost::default()
        }
    }

    fn parallelism(&self, _: &Plan) -> Parallelism {
        Parallelism::up_to(FOLDS)
    }

    fn tasks(&self, plan: &Plan) -> Vec<Task> {
        let work = FOLDS * if self.learner == Learner::Trees { 1 } else { plan.parts };
        let bytes = self.footprint(plan).bytes;
        let sizes = match self.learner {
            Learner::Trees => [4 * plan.columns, 0, 2 * bytes],
            _ => [4 * plan.columns, bytes, 4 * plan.columns],
        };
        let declare = |task: Task, (name, bytes)| task.writes(name, Retention::Kept, bytes);
        vec![FILES.into_iter().zip(sizes).fold(Task::new(work), declare)]
    }

    fn run(&self, plan: &Plan, _: usize, ctx: &TaskContext) -> Result<()> {
        let reader = self.inputs.open()?;
        let set = self.training_set()?;
        let known = self.frequent_columns(&reader, &set.nodes, plan.columns, ctx)?;
        ctx.save_values(FILES[0], &known)?;
        let columns = Columns::new(&known);
        let load = |index| self.load(&reader, &columns, &set, [index, plan.parts], ctx);
        if self.learner == Learner::Trees {
            let (rows, folds) = load(0)?;
            let bins = Bins::new(&rows, known.len());
            let fit = |(fold, targets)| {
                ctx.progress.advance(1)?;
                Forest::fit(&bins, targets, &members(targets), self.random(fold), ctx.progress)
            };
            let forests: Vec<_> = folds.par_iter().enumerate().map(fit).collect::<Result<_>>()?;
            ctx.save_values::<i8>(FILES[1], &[])?;
            return ctx.save(FILES[2], &forests);
        }
        let start = |(fold, targets)| self.start(known.len(), fold, targets);
        let mut trainings: Vec<_> = set.folds.iter().enumerate().map(start).collect();
        for index in 0..plan.parts {
            let (rows, folds) = load(index)?;
            let learn = |(training, targets)| self.learn(training, &rows, targets, ctx);
            trainings.par_iter_mut().zip(&folds).try_for_each(learn)?;
        }
        let weights = trainings.into_par_iter().map(|training| match training {
            Training::Descent(descent) => descent.weights,
            Training::Totals(totals) => totals.into_weights(),
        });
        let linear = Linear::side_by_side(&weights.collect::<Vec<_>>(), self.outputs());
        ctx.save_values(FILES[1], &linear.weights)?;
        ctx.save_values(FILES[2], &linear.units)
    }

    fn output(&self, plan: &Plan, files: &Files) -> Result<Base> {
        Ok(Base {
            name: self.learner.name().into(),
            files: ModelFiles::Sparse(self.learner, FILES.map(|name| files.get(name))),
            outputs: self.outputs(),
            footprint: self.footprint(plan),
            prior_weight: 0.0,
        })
    }
}
