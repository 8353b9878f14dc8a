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
use crate::parallel::{part, pieces};

const SCORES: &str = "scores";
const SAMPLED_NODES: usize = 10_000;

/// The stage.
#[derive(Serialize)]
pub struct Score {
    /// What the classifier said of every node.
    pub predictions: Predictions,
    /// The labels that the classifier was fitted to.
    pub train: Labels,
    /// The labels to score against.
    pub truth: Labels,
    /// If the score is an estimate for the unlabelled nodes: the number of all nodes.
    pub population: Option<usize>,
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

    /// The interval of the score if each class weighs as much as it is predicted among so many
    /// `nodes`, with Kish's effective number of labels.
    fn reweighted_interval(&self, tally: &Tally, nodes: usize) -> Result<[f64; 2]> {
        let reader = self.predictions.open()?;
        let sampled = nodes.min(SAMPLED_NODES);
        let mut shares = vec![0.0; self.train.classes];
        for tile in pieces(0..sampled, tile_rows(self.predictions.matrix.width)) {
            let sample = Vec::from_iter(tile.map(|at| part(nodes, sampled, at).start as u32));
            let rankings = reader.select(&sample)?;
            for at in 0..sample.len() {
                shares[rankings.likeliest(at).class as usize] += 1.0 / sampled as f64;
            }
        }
        let mut score = 0.0;
        let mut variance = 0.0;
        for (class, share) in shares.into_iter().enumerate() {
            let (_, recall, _, members) = tally.class(class);
            score += share * recall;
            variance += share * share / members.max(1) as f64;
        }
        Ok(wilson_interval(score.min(1.0), variance.recip() as usize))
    }

    fn interval(&self, tally: &Tally) -> Result<[f64; 2]> {
        let [low, high] = wilson_interval(tally.micro_f1(), self.truth.count);
        match self.population.filter(|_| self.truth.are_few_per_class()) {
            Some(nodes) => {
                let [other_low, other_high] = self.reweighted_interval(tally, nodes)?;
                Ok([low.min(other_low), high.max(other_high)])
            }
            None => Ok([low, high]),
        }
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
            interval: self.interval(&tally)?,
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
