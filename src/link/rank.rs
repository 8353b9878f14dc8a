//! The stage that ranks the pairs by each scorer, and measures the rankings.

use rayon::prelude::*;
use serde::Serialize;

use super::ScorerScores;
use super::describe::Described;
use super::features::PairFeatures;
use super::ranking::Ranking;
use super::scorer::PairScorer;
use crate::budget::{MIB, require};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::parallel::pieces;
use crate::storage::file::FileRef;
use crate::storage::sort::{Cell, Sorter};

/// A scorer's name, and its formula unless it is learned. The sigmoid of the dot product ranks as
/// the product does, and would only round the best pairs to a tie.
type Scorer = (&'static str, Option<fn(&PairFeatures) -> f32>);

const SCORERS: [Scorer; 3] = [
    ("learned", None),
    ("dot_product", Some(|pair| pair.dot_product)),
    ("adamic_adar", Some(|pair| pair.adamic_adar)),
];

#[derive(Serialize)]
pub struct Rank {
    pub cases: Described,
    /// A [`PairScorer`], if one was trained.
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
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("ranking pairs of nodes", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let pairs = self.cases.pairs.count();
        let sorted = size_of::<Cell>() * pairs;
        let seconds = 1e-6 * pairs as f64;
        Cost { memory: MIB + Sorter::LEAST_MEMORY, elastic: sorted, spill: sorted, seconds }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let task = |(name, _): Scorer| {
            Task::new(self.cases.pairs.count()).writes(name, Retention::Kept, 1024)
        };
        SCORERS.map(task).into()
    }

    fn run(&self, (): &(), index: usize, ctx: &TaskContext) -> Result<()> {
        let (name, formula) = SCORERS[index];
        let mut sorted = ctx.sorter(MIB);
        let model: PairScorer =
            self.model.as_ref().map(FileRef::value).transpose()?.unwrap_or_default();
        let score = |tile| -> Result<Vec<Cell>> {
            let (pairs, is_edge) = self.cases.read(tile)?;
            ctx.progress.advance(is_edge.len() as u64)?;
            let scores = match formula {
                Some(formula) => pairs.iter().map(formula).collect(),
                None => model.scores(&pairs),
            };
            let cell = |(score, is_edge): (f32, bool)| Cell {
                row: descending(score),
                column: is_edge.into(),
                payload: 0,
            };
            Ok(scores.into_iter().zip(is_edge).map(cell).collect())
        };
        for wave in pieces(0..self.cases.pairs.count(), 1 << 16) {
            let tiles = Vec::from_iter(pieces(wave, 1024)).into_par_iter().map(score);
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
