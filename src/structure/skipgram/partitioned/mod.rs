//! Skip-gram with the tables on disk, in 16-bit fixed point.
//!
//! Training runs in cycles, each over a share of the walks at a constant rate. A cycle spills its
//! pairs into buckets, then sweeps every stripe of centres past every slice of contexts.

mod bucket;
mod grid;
mod spill;
mod sweep;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::grid::Grid;
use self::spill::{Buckets, CellBuckets};
use self::sweep::{Sweep, Sweeper, TILES_IN_FLIGHT, Versions};
use super::kernel::ONE;
use super::output::Centring;
use super::{COUNTS, Skipgram, vectors_name};
use crate::budget::MIB;
use crate::engine::stage::{Cost, Limits, Parallelism, Retention, Task, TaskContext};
use crate::error::Result;
use crate::parallel::part;
use crate::storage::file::Reader;

const MEAN: &str = "mean";
/// The sweeps that a plan aims to stay under, and the memory that lists one.
const MOST_SWEEPS: usize = 1 << 14;
const SWEEP_BYTES: usize = 1500;
/// A stripe with fewer nodes would cost more in files than it takes to train.
const LEAST_STRIPE: usize = 2048;
/// Beyond this the table's traffic makes a larger budget the only sensible cure.
const MOST_SLICES: usize = 256;
const MOST_WAYS: usize = 32;
/// With fewer pairs in a bucket, threads would spend their time waiting for each other.
const FEWEST_BUCKET_PAIRS: f64 = 768.0;
/// Negatives come from the context's cell, which must offer enough of them.
const FEWEST_CELL_ROWS: usize = 4096;
/// The system soon writes out a table this large, whether or not it is synced.
const WRITTEN_BACK: usize = 1 << 30;

/// The pairs that are trained.
fn pairs(stage: &Skipgram) -> f64 {
    spill::PAIR_SHARE * stage.pairs() as f64
}

/// The partitions, the cycles and the checkpoints.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    grid: Grid,
    cycles: usize,
    /// The runs that hold a cycle's pairs, and the tasks that write them.
    runs: usize,
    spills: usize,
    /// Partitions stay in scratch, but for those that are current after every so many rounds.
    checkpoint_rounds: usize,
}

enum TaskKind {
    Spill { cycle: usize, spill: usize },
    Sweep(Sweep),
    Mean,
    Vectors { stripe: usize },
}

impl Plan {
    /// The plan with the fewest slices that fits, or else the one that needs least memory.
    pub(super) fn new(stage: &Skipgram, limits: Limits) -> Self {
        let stripes = limits.spread.min((stage.corpus.nodes / LEAST_STRIPE).max(2));
        let limits = Limits { spread: stripes, ..limits };
        let plans = (1..=(MOST_SLICES / stripes).max(1))
            .map(|each| Self::with(stage, each * stripes, limits));
        plans
            .min_by_key(|plan| plan.cost(stage).memory.max(limits.memory))
            .expect("there is a plan")
    }

    fn with(stage: &Skipgram, slices: usize, limits: Limits) -> Self {
        let nodes = stage.corpus.nodes;
        let stripes = limits.spread;
        let row_bytes = 2 * stage.width();
        // More cycles mix the walks better and spill less at once, but each moves the tables.
        let balanced = 4.0 * pairs(stage) / (slices * nodes * row_bytes) as f64;
        let cycles = (balanced as usize)
            .min(MOST_SWEEPS / (slices * stripes))
            .clamp(4, 32)
            .min(stage.visits())
            .max(1);
        let row_pairs = |grid: &Grid| pairs(stage) / (cycles * nodes * grid.cells()) as f64;
        let grid_of = |ways: usize| {
            let grid = Grid { nodes, slices, stripes, ways, band_bits: 0 };
            let band_rows = ((bucket::PIECE as f64 / row_pairs(&grid)) as usize)
                .min(limits.memory / 12 / (TILES_IN_FLIGHT * ways * row_bytes))
                .min(nodes / (4 * ways * stripes))
                .clamp(16, 1 << 15);
            Grid { band_bits: band_rows.ilog2().min(32 - grid.row_bits().min(32)), ..grid }
        };
        // As many threads as the budget allows, unless they would thin the buckets too much.
        let is_sound = |grid: &Grid| {
            row_pairs(grid) * grid.band_rows() as f64 >= FEWEST_BUCKET_PAIRS
                && grid.cell_rows() >= FEWEST_CELL_ROWS
                && grid.ways * (4 * grid.buckets() + 4 * MIB) <= limits.memory / 4
        };
        let mut grids = (2..=MOST_WAYS.ilog2()).rev().map(|bits| grid_of(1 << bits));
        let grid = grids.find(is_sound).unwrap_or_else(|| grid_of(2));

        let mut plan = Self { grid, cycles, runs: 1, spills: 1, checkpoint_rounds: 1 };
        let free = limits.memory.saturating_sub(plan.spill_overhead(stage));
        let run_groups =
            (free / spill::group_bytes(stage)).clamp(1, (1 << 33) / spill::group_bytes(stage));
        plan.runs = stage.visits().div_ceil(cycles).div_ceil(run_groups).next_multiple_of(stripes);
        let cycle_seconds = plan.cost(stage).seconds / cycles as f64;
        plan.spills = limits.tasks_for(cycle_seconds / 4.0, plan.runs).max(stripes);
        // Syncing the centres should take a twentieth of the time between checkpoints.
        let interval = limits.task_seconds * (1.0f64).max((nodes * row_bytes) as f64 / 1e9);
        // Where syncing costs nothing more, every round does, and no older copy takes up the disk.
        if limits.has_scratch || nodes * row_bytes < WRITTEN_BACK {
            plan.checkpoint_rounds =
                (2.0 * interval * slices as f64 / cycle_seconds).ceil() as usize;
        }
        plan
    }

    fn spill_overhead(&self, stage: &Skipgram) -> usize {
        stage.corpus.index_bytes()
            + self.grid.ways * (4 * self.grid.buckets() + 2 * MIB)
            + MIB
            + self.list_bytes()
    }

    /// The memory of the list of tasks.
    fn list_bytes(&self) -> usize {
        SWEEP_BYTES * self.cycles * self.grid.slices * self.grid.stripes
    }

    fn slice_bytes(&self, stage: &Skipgram) -> usize {
        self.grid.ways * self.grid.cell_rows() * 2 * stage.width()
    }

    pub(super) fn cost(&self, stage: &Skipgram) -> Cost {
        let grid = &self.grid;
        let row_bytes = 2 * stage.width();
        let run_groups = stage.visits().div_ceil(self.cycles).div_ceil(self.runs);
        let spilling = self.spill_overhead(stage) + run_groups * spill::group_bytes(stage);
        let sweeping = self.slice_bytes(stage)
            + grid.ways * (8 * grid.cell_rows() + CellBuckets::MEMORY)
            + TILES_IN_FLIGHT * grid.tile_rows() * row_bytes
            + self.list_bytes()
            + 2 * MIB;
        let moved = (self.cycles * (grid.slices + grid.stripes) * grid.nodes * row_bytes) as f64;
        let pair_seconds = 1.2e-8 + 2e-8 * stage.width() as f64 / 128.0;
        let seconds = pairs(stage) * pair_seconds + moved * 2.5e-9;
        Cost { memory: spilling.max(sweeping), seconds, ..Cost::default() }
    }

    /// One thread reads the tables and another writes them, while the rest train.
    pub(super) fn parallelism(&self) -> Parallelism {
        Parallelism { serial_share: 0.15, threads: self.grid.ways, tasks: self.grid.stripes }
    }

    pub(super) fn stripes(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.grid.stripes).map(|stripe| self.grid.stripe_nodes(stripe))
    }

    /// The visits of each run in a spill.
    fn runs_of(&self, stage: &Skipgram, cycle: usize, spill: usize) -> Vec<Range<usize>> {
        let visits = part(stage.visits(), self.cycles, cycle);
        let runs =
            part(self.runs, self.spills, spill).map(|run| part(visits.len(), self.runs, run));
        runs.map(|run| visits.start + run.start..visits.start + run.end).collect()
    }

    /// The steps in order, the files that are checkpoints, and the last version of each partition.
    fn steps(&self) -> (Vec<TaskKind>, HashSet<String>, Vec<String>) {
        let grid = &self.grid;
        let mut steps = Vec::new();
        let mut checkpoints = HashSet::new();
        let mut centres = vec![None; grid.stripes];
        let mut contexts = vec![None; grid.slices];
        let renew = |current: &mut Option<String>, after: String| Versions {
            before: current.replace(after.clone()),
            after,
        };
        for cycle in 0..self.cycles {
            steps.extend((0..self.spills).map(|spill| TaskKind::Spill { cycle, spill }));
            for round in 0..grid.slices {
                for stripe in 0..grid.stripes {
                    let slice = grid.slice_for(round, stripe);
                    let centres =
                        renew(&mut centres[stripe], format!("centres-{stripe}-{cycle}-{round}"));
                    let contexts =
                        renew(&mut contexts[slice], format!("contexts-{slice}-{cycle}-{round}"));
                    steps.push(TaskKind::Sweep(Sweep { cycle, stripe, slice, centres, contexts }));
                }
                if (cycle * grid.slices + round + 1).is_multiple_of(self.checkpoint_rounds) {
                    checkpoints.extend(centres.iter().chain(&contexts).flatten().cloned());
                }
            }
        }
        steps.push(TaskKind::Mean);
        steps.extend((0..grid.stripes).map(|stripe| TaskKind::Vectors { stripe }));
        (steps, checkpoints, centres.into_iter().chain(contexts).flatten().collect())
    }

    fn sweep_work(&self, stage: &Skipgram) -> usize {
        Skipgram::GROUP_WORK * stage.visits() / (self.cycles * self.grid.slices * self.grid.stripes)
            + 1
    }

    pub(super) fn tasks(&self, stage: &Skipgram) -> Vec<Task> {
        let (steps, checkpoints, last) = self.steps();
        let grid = &self.grid;
        let retention = |name: &String| {
            if checkpoints.contains(name) { Retention::Checkpoint } else { Retention::Scratch }
        };
        let spilled =
            |cycle| (0..self.spills).flat_map(|spill| spill::names(cycle, spill)).collect();
        let spilled: Vec<Arc<[String]>> = (0..self.cycles).map(spilled).collect();
        let task = |step: TaskKind| match step {
            TaskKind::Spill { cycle, spill } => {
                let runs = self.runs_of(stage, cycle, spill);
                let [pairs, index] = spill::names(cycle, spill);
                let groups: usize = runs.iter().map(Range::len).sum();
                Task::new(Skipgram::GROUP_WORK * groups / 4)
                    .writes(pairs, Retention::Scratch, groups * spill::pair_bytes(stage))
                    .writes(index, Retention::Scratch, 8 * runs.len() * (grid.buckets() + 1))
            }
            TaskKind::Sweep(Sweep { cycle, stripe, centres, contexts, .. }) => {
                Task::new(self.sweep_work(stage))
                    .reads([COUNTS])
                    .reads_like_others(&spilled[cycle])
                    .reads(centres.before.into_iter().chain(contexts.before))
                    .writes(
                        &centres.after,
                        retention(&centres.after),
                        2 * stage.width() * grid.stripe_nodes(stripe).len(),
                    )
                    .writes(&contexts.after, retention(&contexts.after), self.slice_bytes(stage))
            }
            TaskKind::Mean => Task::new(1).reads([COUNTS]).reads(&last).writes(
                MEAN,
                Retention::Scratch,
                8 + 4 * stage.dimensions,
            ),
            TaskKind::Vectors { stripe } => Task::new(1).reads([COUNTS, MEAN]).reads(&last).writes(
                vectors_name(stripe),
                Retention::Kept,
                stage.vector_bytes(grid.stripe_nodes(stripe).len()),
            ),
        };
        steps.into_iter().map(task).collect()
    }

    pub(super) fn run(&self, stage: &Skipgram, index: usize, ctx: &TaskContext) -> Result<()> {
        let (steps, _, last) = self.steps();
        let grid = self.grid;
        match &steps[index] {
            &TaskKind::Spill { cycle, spill } => {
                let [pairs, index] = spill::names(cycle, spill);
                let runs = self.runs_of(stage, cycle, spill);
                ctx.write(&pairs, |pairs| {
                    ctx.write(&index, |index| {
                        spill::write(stage, &grid, &runs, [pairs, index], ctx)
                    })
                })
            }
            TaskKind::Sweep(sweep) => {
                let buckets = Buckets::open(grid, sweep.cycle, self.spills, ctx)?;
                let done = (sweep.cycle as f64 + 0.5) / self.cycles as f64;
                let rate = stage.rate(done) / spill::PAIR_SHARE as f32;
                let work_per_node =
                    (self.sweep_work(stage) * grid.stripes) as f64 / grid.nodes as f64;
                Sweeper { sweep, stage, grid, buckets, rate, work_per_node, ctx }.run()
            }
            step => {
                let files =
                    last.iter().map(|name| ctx.file(name).open()).collect::<Result<Vec<_>>>()?;
                let counts = ctx.file(COUNTS).open()?;
                let rows = |nodes: Range<usize>| {
                    Ok((self.rows(stage, &files, nodes.clone())?, counts.values(nodes)?))
                };
                let &TaskKind::Vectors { stripe } = step else {
                    return ctx
                        .save(MEAN, &Centring::measure(grid.nodes, stage.dimensions, &rows, ctx)?);
                };
                let centring: Centring = ctx.file(MEAN).value()?;
                centring.write(grid.stripe_nodes(stripe), &vectors_name(stripe), &rows, ctx)
            }
        }
    }

    /// The trained rows of `nodes`, from the last version of each stripe and then of each slice.
    fn rows(&self, stage: &Skipgram, files: &[Reader], nodes: Range<usize>) -> Result<Vec<f32>> {
        let grid = &self.grid;
        let width = stage.width();
        let (stripes, slices) = files.split_at(self.grid.stripes);
        let mut sums = vec![0.0; nodes.len() * stage.dimensions];
        let mut add = |node: usize, row: &[i16]| {
            let sum = &mut sums[(node - nodes.start) * stage.dimensions..][..stage.dimensions];
            sum.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f32::from(value) / ONE);
        };
        for (held, file) in self.stripes().zip(stripes) {
            let [start, end] =
                [nodes.start, nodes.end].map(|node| node.clamp(held.start, held.end));
            let centres = file.values((start - held.start) * width..(end - held.start) * width)?;
            centres.chunks_exact(width).zip(start..).for_each(|(row, node)| add(node, row));
        }
        let rows = nodes.start / grid.cells()..nodes.end.div_ceil(grid.cells());
        for cell in 0..grid.cells() {
            let first = cell % grid.ways * grid.cell_rows();
            let contexts = slices[cell / grid.ways]
                .values((first + rows.start) * width..(first + rows.end) * width)?;
            let placed =
                contexts.chunks_exact(width).zip(rows.clone().map(|row| grid.node(cell, row)));
            placed.filter(|(_, node)| nodes.contains(node)).for_each(|(row, node)| add(node, row));
        }
        Ok(sums)
    }
}
