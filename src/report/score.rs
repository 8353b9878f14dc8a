//! Scores predictions against labels. No other stage reads the test labels.

use std::collections::BTreeMap;

use serde::Serialize;

use super::metrics::{ClassScores, Scores};
use crate::budget::{self, MIB};
use crate::error::Result;
use crate::flow::pieces;
use crate::graph::labels::{Labelled, Labels};
use crate::learn::metrics::{Reliability, Tally, decide, top_k};
use crate::math::dense::flat;
use crate::store::matrix::{Matrix, tile_rows};
use crate::store::stage::{Cost, Desk, Files, Life, Limits, Stage, Task};

const SCORES: &str = "scores";

/// The stage.
#[derive(Serialize)]
pub struct Score {
    /// A column for each class of `train`.
    pub probabilities: Matrix,
    /// Whether it has a row for each node of `truth`, and not for every node.
    pub gathered: bool,
    /// The probability from which a further class is predicted.
    pub threshold: Option<f32>,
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

    fn measure(&self, desk: &Desk) -> Result<Scores> {
        let (known, mut truth) = (self.train.load()?.names, self.truth.load()?);
        let (names, reader) = (align(known, &mut truth), self.probabilities.open()?);
        let (mut tally, mut told) = (Tally::new(names.len()), Tally::new(names.len()));
        let (mut reliability, mut confusion) = (Reliability::default(), BTreeMap::new());
        let mut chosen = Vec::new();
        for tile in pieces(0..truth.nodes.len(), tile_rows(reader.width())) {
            let rows = match self.gathered {
                true => reader.rows(tile.clone())?,
                false => reader.select(&truth.nodes[tile.clone()])?,
            };
            for (position, row) in tile.zip(flat(&rows).chunks_exact(reader.width())) {
                let actual = truth.classes(position);
                decide(row, self.threshold, &mut chosen);
                tally.add(actual, &chosen);
                if self.train.multi_label {
                    top_k(row, actual.len(), &mut chosen);
                    told.add(actual, &chosen);
                } else {
                    reliability.add(row[chosen[0] as usize], actual.contains(&chosen[0]));
                    *confusion.entry((actual[0] as usize, chosen[0] as usize)).or_insert(0) += 1;
                }
            }
            desk.progress.advance(rows.nrows() as u64)?;
        }
        let class = |(class, label)| {
            let (precision, recall, f1, nodes) = tally.class(class);
            ClassScores { label, precision, recall, f1, nodes }
        };
        Ok(Scores {
            nodes: truth.nodes.len(),
            micro_f1: tally.micro_f1(),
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

    fn plan(&self, limits: Limits) -> Result<()> {
        budget::require("scoring", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let labels = 2 * self.train.bytes().max(self.truth.bytes());
        Cost {
            memory: MIB + labels + 256 * self.classes() + 80 * self.confusions(),
            seconds: self.truth.count as f64 * (3e-7 + 1e-8 * self.train.classes as f64),
            ..Cost::default()
        }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let bytes = MIB + 256 * self.classes() + 12 * self.confusions();
        vec![Task::new(self.truth.count).writes(SCORES, Life::Kept, bytes)]
    }

    fn run(&self, (): &(), _: usize, desk: &Desk) -> Result<()> {
        desk.save(SCORES, &self.measure(desk)?)
    }

    fn output(&self, (): &(), files: &Files) -> Result<Scores> {
        files.value_or(SCORES, Scores::default())
    }
}
