//! The stage that draws the training labels that the ensemble's models learn from.

use serde::Serialize;

use crate::budget::require;
use crate::data::labels::{Labelled, Labels};
use crate::engine::stage::{Cost, Driver, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::folds::Folds;

const LABELS: &str = "labels";
/// Models of a fixed size gain little from more rows.
const MOST_ROWS: usize = 200_000;
/// Each source keeps a score for each row and class, so many classes get fewer rows.
const MOST_SCORES: usize = 50_000_000;

#[derive(Serialize)]
struct Sample<'a> {
    labels: &'a Labels,
    count: usize,
    seed: u64,
}

/// The `labels`, or a random part of them if they are very many. The classes keep their numbers.
pub fn draw(driver: &mut impl Driver, labels: &Labels, seed: u64) -> Result<Labels> {
    let count = (MOST_SCORES / labels.classes).clamp(MOST_ROWS / 10, MOST_ROWS);
    if labels.count <= count {
        return Ok(labels.clone());
    }
    driver.stage("sample training labels", Sample { labels, count, seed })
}

impl Stage for Sample<'_> {
    type Plan = ();
    type Output = Labels;
    const NAME: &'static str = "sample-labels";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("the training labels", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let seconds = 5e-8 * self.labels.count as f64;
        Cost { memory: self.labels.bytes() + 32 * self.count, seconds, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(1).writes(LABELS, Retention::Kept, 2 * self.labels.bytes())]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let all = self.labels.load()?;
        let chosen = Folds::new(self.labels.count, self.seed).sample(self.count);
        let pick = |values: &[u32]| chosen.iter().map(|&position| values[position]).collect();
        ctx.save(LABELS, &Labelled { nodes: pick(&all.nodes), set_of: pick(&all.set_of), ..all })
    }

    fn output(&self, (): &(), files: &Files) -> Result<Labels> {
        Ok(Labels { file: files.get(LABELS), count: self.count, ..*self.labels })
    }
}
