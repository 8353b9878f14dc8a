//! Scores predictions against labels. No other stage reads the test labels.

use std::collections::BTreeMap;

use serde::Serialize;

use super::metrics::{ClassScores, Scores};
use crate::budget::{self, MIB};
use crate::data::labels::{Labelled, Labels};
use crate::data::matrix::tile_rows;
use crate::data::predictions::{Candidate, Predictions};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::metrics::{Reliability, Tally, wilson_interval};
use crate::parallel::pieces;

const SCORES: &str = "scores";

/// The stage.
#[derive(Serialize)]
pub struct Score {
    /// What the classifier said of every node.
    pub predictions: Predictions,
    /// The labels that the classifier was fitted to.
    pub train: Labels,
    /// The labels to score against.
    pub truth: Labels,
}

/// The known classes and then the unseen ones, with `truth`'s sets renumbered to match.
fn align(known: Vec<String>, truth: &mut Labelled) -> Vec<String> {
    let (count, mut names) = (known.len(), known);
    let position = |name: &String| {
        names[..count].binary_search(name).unwrap_or_else(|_| {
            names.push(name.clone());
            names.len() - 1
        })
    };
    let positions: Vec<usize> = truth.names.iter().map(position).collect();
    truth.sets.iter_mut().flatten().for_each(|class| *class = positions[*class as usize] as u32);
    names
}

impl Score {
    fn classes(&self) -> usize {
        self.train.classes + self.truth.classes
    }

    fn confusions(&self) -> usize {
        self.truth.count.min(self.train.classes * self.truth.classes)
    }

    fn measure(&self, ctx: &TaskContext) -> Result<Scores> {
        let (known, mut truth) = (self.train.load()?.names, self.truth.load()?);
        let (names, reader) = (align(known, &mut truth), self.predictions.open()?);
        let (mut tally, mut told) = (Tally::new(names.len()), Tally::new(names.len()));
        let (mut reliability, mut confusion) = (Reliability::default(), BTreeMap::new());
        let mut chosen = Vec::new();
        for tile in pieces(0..truth.nodes.len(), tile_rows(self.predictions.matrix.width)) {
            let rankings = reader.select(&truth.nodes[tile.clone()])?;
            for (at, position) in tile.enumerate() {
                let actual = truth.classes(position);
                chosen.clear();
                chosen.extend(rankings.chosen(at).map(|candidate| candidate.class));
                tally.add(actual, &chosen);
                if self.train.multi_label {
                    chosen.clear();
                    chosen.extend(rankings.candidates(at).take(actual.len()).map(|it| it.class));
                    told.add(actual, &chosen);
                } else {
                    let Candidate { class, probability } = rankings.likeliest(at);
                    reliability.add(probability, actual.contains(&class));
                    *confusion.entry((actual[0] as usize, class as usize)).or_insert(0) += 1;
                }
            }
            ctx.progress.advance(rankings.nodes() as u64)?;
        }
        let class = |(class, label)| {
            let (precision, recall, f1, nodes) = tally.class(class);
            ClassScores { label, precision, recall, f1, nodes }
        };
        Ok(Scores {
            nodes: truth.nodes.len(),
            micro_f1: tally.micro_f1(),
            interval: wilson_interval(tally.micro_f1(), truth.nodes.len()),
            macro_f1: tally.macro_f1(),
            accuracy: tally.accuracy(),
            calibration_error: (!self.train.multi_label).then(|| reliability.error()),
            top_k: self.train.multi_label.then(|| [told.micro_f1(), told.macro_f1()]),
            classes: names.into_iter().enumerate().map(class).collect(),
            confusion: confusion.into_iter().map(|((a, b), count)| [a, b, count]).collect(),
        })
    }
}

impl Stage for Score {
    type Plan = ();
    type Output = Scores;
    const NAME: &'static str = "score";
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<()> {
        budget::require("scoring", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let labels = 2 * self.train.bytes().max(self.truth.bytes());
        Cost {
            memory: MIB + labels + 256 * self.classes() + 80 * self.confusions(),
            seconds: self.truth.count as f64 * 4e-7,
            ..Cost::default()
        }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let bytes = MIB + 256 * self.classes() + 12 * self.confusions();
        vec![Task::new(self.truth.count).writes(SCORES, Retention::Kept, bytes)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        ctx.save(SCORES, &self.measure(ctx)?)
    }

    fn output(&self, (): &(), files: &Files) -> Result<Scores> {
        files.value_or(SCORES, Scores::default())
    }
}
