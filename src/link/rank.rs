//! The stage that ranks the pairs by each scorer, and measures the rankings.

use rayon::prelude::*;
use serde::Serialize;

use super::ScorerScores;
use super::clues::Clues;
use super::describe::Described;
use super::learn::Committee;
use super::ranking::Ranking;
use crate::budget::{MIB, require};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::flat;
use crate::parallel::pieces;
use crate::storage::file::FileRef;
use crate::storage::sort::{Cell, Sorter};

/// A scorer's name, and how it scores without a model. The sigmoid of the dot product ranks as the
/// product does, and would only round the best pairs to a tie.
type Scorer = (&'static str, fn(&Clues) -> f32);
const SCORERS: [Scorer; 3] = [
    ("learned", |clues| clues.structure_cosine + clues.content_cosine),
    ("dot_product", |clues| clues.dot_product),
    ("adamic_adar", |clues| clues.adamic_adar),
];

#[derive(Serialize)]
pub struct Rank {
    pub cases: Described,
    /// The first scorer's [`Committee`].
    pub model: Option<FileRef>,
}

/// A key that ascends as `score` descends.
fn descending(score: f32) -> u32 {
    // Adding zero makes the two zeros one.
    let bits = (score + 0.0).to_bits();
    if bits >> 31 == 0 { !bits & (u32::MAX >> 1) } else { bits }
}

impl Stage for Rank {
    type Plan = ();
    type Output = Vec<ScorerScores>;
    const NAME: &'static str = "rank-links";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("ranking pairs of nodes", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let pairs = self.cases.pairs.count();
        let (sorted, seconds) = (size_of::<Cell>() * pairs, 1e-6 * pairs as f64);
        Cost { memory: MIB + Sorter::LEAST_MEMORY, elastic: sorted, spill: sorted, seconds }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let task = |(name, _): Scorer| {
            Task::new(self.cases.pairs.count()).writes(name, Retention::Kept, 1024)
        };
        SCORERS.map(task).into()
    }

    fn run(&self, (): &(), index: usize, ctx: &TaskContext) -> Result<()> {
        let ((name, formula), mut sorted) = (SCORERS[index], ctx.sorter(MIB));
        let model = self.model.as_ref().filter(|_| index == 0);
        let model: Option<Committee> = model.map(FileRef::value).transpose()?;
        let score = |tile| -> Result<Vec<Cell>> {
            let (clues, is_edge) = self.cases.read(tile)?;
            ctx.progress.advance(is_edge.len() as u64)?;
            let by_formula = || bytemuck::cast_slice(flat(&clues)).iter().map(formula).collect();
            let scores = model.as_ref().map_or_else(by_formula, |model| model.scores(clues.view()));
            let cell = |(score, is_edge): (f32, bool)| Cell {
                row: descending(score),
                column: is_edge.into(),
                payload: 0,
            };
            Ok(scores.into_iter().zip(is_edge).map(cell).collect())
        };
        for wave in pieces(0..self.cases.pairs.count(), 1 << 16) {
            let tiles = Vec::from_iter(pieces(wave, 2048)).into_par_iter().map(score);
            let tiles = tiles.collect::<Result<Vec<_>>>()?;
            tiles.into_iter().flatten().try_for_each(|cell| sorted.push(cell))?;
        }
        let mut ranking = Ranking::new(self.cases.pairs.edges);
        sorted.finish(|cell| {
            ranking.add(cell.row, cell.column == 1);
            Ok(())
        })?;
        ctx.save(name, &ranking.finish(name))
    }

    fn output(&self, (): &(), files: &Files) -> Result<Vec<ScorerScores>> {
        SCORERS.iter().map(|(name, _)| files.value_or(name, ScorerScores::default())).collect()
    }
}
