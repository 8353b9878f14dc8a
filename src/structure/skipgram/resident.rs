//! Skip-gram with both tables in memory.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, most_places};
use super::kernel::ONE;
use super::output::Centring;
use super::table::{self, StepSettings};
use super::window::Window;
use super::{COUNTS, Skipgram, noise, vectors_name};
use crate::budget::MIB;
use crate::data::matrix::tile_rows;
use crate::engine::stage::{Cost, Limits, Parallelism, Retention, Task, TaskContext};
use crate::error::Result;
use crate::math::alias::Alias;
use crate::math::pages::Pages;
use crate::math::random::Random;
use crate::parallel::{part, pieces};
use crate::structure::walk::corpus::GROUP_TOKENS;

/// The shape of the batches, and the checkpoints.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The lanes of a batch: the most threads that can work at once.
    lanes: usize,
    batch_tokens: usize,
    /// The tasks, each of which ends in a checkpoint.
    segments: usize,
}

fn checkpoint(segment: usize) -> String {
    format!("tables-{segment}.i16")
}

impl Plan {
    pub(super) fn new(stage: &Skipgram, limits: Limits) -> Self {
        // A batch grows with the graph, which keeps the share of rows that need copies about level.
        let batch_tokens = (stage.corpus.nodes / 64).clamp(1280, GROUP_TOKENS / 4);
        let lanes = (batch_tokens / 256).max(16).min(batch_tokens / stage.corpus.length).max(1);
        let mut plan = Self { lanes, batch_tokens, segments: 1 };
        // Writing and reading a checkpoint should take a twentieth of a segment, on two cores.
        let checkpoint_seconds = plan.table_bytes(stage) as f64 / 5e8;
        let segment_seconds = 2.0 * limits.task_seconds * (1.0f64).max(checkpoint_seconds / 2.0);
        plan.segments =
            ((plan.cost(stage).seconds / segment_seconds) as usize + 1).min(stage.visits()).max(1);
        plan
    }

    fn table_bytes(&self, stage: &Skipgram) -> usize {
        4 * stage.width() * stage.corpus.nodes
    }

    fn spare_places(&self, stage: &Skipgram) -> usize {
        most_places(self.batch_tokens + 2 * stage.corpus.length, self.lanes)
            .min(self.lanes * stage.corpus.nodes)
    }

    pub(super) fn cost(&self, stage: &Skipgram) -> Cost {
        let tables = self.table_bytes(stage) + 4 * stage.width() * self.spare_places(stage);
        let per_token = if tables > 32 * MIB { 1.5e-7 } else { 1e-7 };
        Cost {
            memory: tables + 12 * stage.corpus.nodes + stage.corpus.index_bytes() + 8 * MIB,
            seconds: stage.effort() * per_token + tables as f64 * 1e-9,
            ..Cost::default()
        }
    }

    pub(super) fn parallelism(&self) -> Parallelism {
        Parallelism::up_to(self.lanes)
    }

    pub(super) fn tasks(&self, stage: &Skipgram) -> Vec<Task> {
        let task = |segment: usize| {
            let task = Task::new(
                Skipgram::GROUP_WORK * part(stage.visits(), self.segments, segment).len(),
            )
            .reads([COUNTS])
            .reads(segment.checked_sub(1).map(checkpoint));
            if segment + 1 < self.segments {
                return task.writes(
                    checkpoint(segment),
                    Retention::Checkpoint,
                    self.table_bytes(stage),
                );
            }
            task.writes(vectors_name(0), Retention::Kept, stage.vector_bytes(stage.corpus.nodes))
        };
        (0..self.segments).map(task).collect()
    }

    pub(super) fn run(&self, stage: &Skipgram, segment: usize, ctx: &TaskContext) -> Result<()> {
        let nodes = stage.corpus.nodes;
        let width = stage.width();
        let mut table = Pages::<i16>::zeroed(2 * width * (nodes + self.spare_places(stage)))?;
        let tile = tile_rows(2 * width);
        let initialise = stage.initialiser();
        let earlier = segment
            .checked_sub(1)
            .map(|segment| ctx.file(&checkpoint(segment)).open())
            .transpose()?;
        table[..2 * width * nodes].par_chunks_mut(2 * width * tile).enumerate().try_for_each(
            |(index, rows)| {
                ctx.progress.check()?;
                if let Some(earlier) = &earlier {
                    return earlier.read(2 * width * tile * index, rows);
                }
                for (rows, node) in rows.chunks_exact_mut(2 * width).zip(tile * index..) {
                    initialise(node, &mut rows[..width]);
                    rows.copy_within(..width, width);
                }
                Ok(())
            },
        )?;
        let counts: Vec<u32> = ctx.file(COUNTS).values()?;
        if let Some(noise) = noise(counts.iter().copied()) {
            self.train(
                stage,
                &mut table,
                &noise,
                part(stage.visits(), self.segments, segment),
                ctx,
            )?;
        }
        let table = &table[..2 * width * nodes];
        if segment + 1 < self.segments {
            return ctx.write(&checkpoint(segment), |file| {
                table
                    .chunks(4 * MIB)
                    .try_for_each(|piece| ctx.progress.check().and(file.put(piece)))
            });
        }
        let rows = |nodes: Range<usize>| {
            let rows =
                table[2 * width * nodes.start..2 * width * nodes.end].chunks_exact(2 * width);
            let mut sums = Vec::with_capacity(nodes.len() * stage.dimensions);
            for (centre, context) in rows.map(|rows| rows.split_at(width)) {
                let values = centre[..stage.dimensions].iter().zip(context);
                sums.extend(values.map(|(&a, &b)| (f32::from(a) + f32::from(b)) / ONE));
            }
            Ok((sums, counts[nodes].to_vec()))
        };
        let centring = Centring::measure(nodes, stage.dimensions, &rows, ctx)?;
        centring.write(0..nodes, &vectors_name(0), &rows, ctx)
    }

    fn train(
        &self,
        stage: &Skipgram,
        table: &mut [i16],
        noise: &Alias,
        visits: Range<usize>,
        ctx: &TaskContext,
    ) -> Result<()> {
        let corpus = stage.corpus.open()?;
        let window = &Window::new(stage.window_size);
        let lay_out = |visit: usize| -> Result<Vec<Batch>> {
            if !visits.contains(&visit) {
                return Ok(Vec::new());
            }
            let group = corpus.group(stage.group_at(visit))?;
            let walks: Vec<_> = group.pairing_walks().collect();
            let batches = self.cut(&walks).into_par_iter().enumerate().map(|(index, batch)| {
                let random = Random::new(&[stage.seed, visit as u64, index as u64]);
                Batch::new(&walks[batch], self.lanes, stage.corpus.nodes, noise, random)
            });
            Ok(batches.collect())
        };
        let mut train = |visit: usize, batches: &[Batch]| {
            for (index, batch) in batches.iter().enumerate() {
                let done =
                    (visit as f64 + index as f64 / batches.len() as f64) / stage.visits() as f64;
                let step = StepSettings {
                    window,
                    negatives: stage.negatives as f32,
                    rate: stage.rate(done),
                };
                table::train(table, stage.width(), batch, step);
            }
        };
        // A thread outside the pool would take the core of one that the others wait for.
        let mut batches = lay_out(visits.start)?;
        for visit in visits.clone() {
            batches = rayon::join(|| train(visit, &batches), || lay_out(visit + 1)).1?;
            ctx.progress.advance(Skipgram::GROUP_WORK as u64)?;
        }
        Ok(())
    }

    /// The walks of each batch.
    fn cut(&self, walks: &[&[u32]]) -> Vec<Range<usize>> {
        let mut batches = Vec::new();
        let mut first = 0;
        let mut tokens = 0;
        for (index, walk) in walks.iter().enumerate() {
            if tokens > 0 && tokens + walk.len() > self.batch_tokens
                || index - first >= self.lanes
                    && (index - first).is_multiple_of(self.lanes)
                    && tokens + self.lanes * walk.len() > self.batch_tokens
            {
                batches.push(first..index);
                (first, tokens) = (index, 0);
            }
            tokens += walk.len();
        }
        batches.extend(pieces(first..walks.len(), walks.len()));
        batches
    }
}
