//! From the base models' scores and the class lists to each node's few likeliest classes.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::base::{Base, BaseModel};
use super::inputs::{Inputs, InputsReader, ListKind, NodeRows};
use crate::data::labels::{FOLDS, Labels};
use crate::error::Result;
use crate::learn::link::Link;
use crate::learn::stacker::Candidates;
use crate::math::dense::row;
use crate::math::select::{LANES, largest_positions};
use crate::math::vector::{add_scaled, vectorised};

/// The values of a candidate besides its scores: its share of the labels one and two hops away,
/// the totals of those, the share of neighbours with a label, the degree, and the prior.
const CONTEXT_VALUES: usize = 7;

/// What the training labels say of the classes, and the unit of each score.
#[derive(Clone, Serialize, Deserialize)]
pub struct Statistics {
    pub link: Link,
    /// The share of the labels that has each class.
    pub shares: Vec<f32>,
    /// The log-odds of each class, and of all that are no candidate.
    pub prior: Vec<f32>,
    /// One over the spread of each model's and list's scores.
    pub scales: Vec<f32>,
}

/// The candidates of a node. If a node has one class, a last one stands for all the others.
pub fn per_row(labels: &Labels) -> usize {
    labels.classes.min(if labels.multi_label { 48 } else { 11 })
}

/// The values of a candidate with so many scores.
pub fn width(scores: usize) -> usize {
    scores + CONTEXT_VALUES
}

/// Open inputs and loaded base models.
pub struct Scorer<'a> {
    inputs: &'a Inputs,
    reader: InputsReader,
    models: Vec<Box<dyn BaseModel>>,
    pub statistics: Statistics,
    /// The score of each class in a list of predictions that lacks it.
    unlisted: Vec<f32>,
    /// The mean number of classes that a label has.
    classes_each: f32,
}

/// The scores of a few nodes.
pub struct Scored<'a> {
    scorer: &'a Scorer<'a>,
    pub rows: NodeRows,
    scores: Vec<Array2<f32>>,
    /// For one node: every class's score by each model and list, then their sum.
    pub dense: Vec<f32>,
    order: Vec<u32>,
    keys: Vec<[u32; LANES]>,
}

impl<'a> Scorer<'a> {
    pub fn open(inputs: &'a Inputs, bases: &[Base], statistics: Statistics) -> Result<Self> {
        let models = bases.iter().map(|base| base.load(inputs)).collect::<Result<_>>()?;
        Ok(Self {
            inputs,
            reader: inputs.open()?,
            models,
            unlisted: statistics.unlisted(),
            classes_each: statistics.shares.iter().sum(),
            statistics,
        })
    }

    /// The candidates of no node.
    pub fn empty(&self) -> Candidates {
        let scores = self.statistics.scales.len();
        Candidates {
            per_row: per_row(&self.inputs.labels.labels),
            width: width(scores),
            ..Candidates::default()
        }
    }

    /// Applies every model to ascending `nodes`, on this thread.
    pub fn score(&self, nodes: &[u32]) -> Result<Scored<'_>> {
        let rows = self.reader.rows(nodes)?;
        let scores = self.models.iter().map(|model| model.scores(&rows)).collect();
        let dense = vec![0.0; (self.statistics.scales.len() + 1) * self.statistics.shares.len()];
        Ok(Scored { scorer: self, rows, scores, dense, order: Vec::new(), keys: Vec::new() })
    }
}

impl Scorer<'_> {
    /// Turns the `entries` of a list into a score for each class. An empty list says nothing.
    /// `scores` and `shares` must be zero, and the latter is left so.
    #[inline(always)]
    fn score_list(
        &self,
        kind: ListKind,
        entries: impl Iterator<Item = (usize, f32)> + Clone,
        shares: &mut [f32],
        scores: &mut [f32],
    ) {
        let common = &self.statistics.shares;
        let total = entries.clone().fold(0.0, |total, (class, share)| {
            shares[class] += share;
            total + share
        });
        if total == 0.0 {
            return;
        }
        let scale =
            if kind == ListKind::OneHop { f32::max(total, 1.0).sqrt().recip() } else { 1.0 };
        if kind == ListKind::Predicted {
            scores.copy_from_slice(&self.unlisted);
        } else {
            add_scaled(scores, -scale * total / self.classes_each, common);
        }
        entries.for_each(|(class, _)| {
            let share = std::mem::take(&mut shares[class]);
            if kind != ListKind::Predicted {
                scores[class] += scale * share;
            } else if share != 0.0 {
                scores[class] = log_ratio(share, common[class]);
            }
        });
    }
}

/// The log of a probability over how `common` its class is, with a floor under both.
fn log_ratio(probability: f32, common: f32) -> f32 {
    let floor = 0.003 + 0.02 * common;
    ((probability + floor) / (common + floor)).ln()
}

impl Statistics {
    fn unlisted(&self) -> Vec<f32> {
        self.shares.iter().map(|&common| log_ratio(0.0, common)).collect()
    }
}

impl Scored<'_> {
    /// Fills [`Self::dense`] for the node `at`, from one fold's models or the mean of all.
    pub fn expand(&mut self, at: usize, fold: Option<usize>) {
        vectorised!(_ => self.expand_inline(at, fold))
    }

    #[inline(always)]
    fn expand_inline(&mut self, at: usize, fold: Option<usize>) {
        let Scorer { inputs, statistics, .. } = self.scorer;
        let classes = statistics.shares.len();
        self.dense.fill(0.0);
        let (all, sum) = self.dense.split_at_mut(classes * statistics.scales.len());
        let mut dense = all.chunks_exact_mut(classes);
        let folds = fold.map_or(0..FOLDS, |fold| fold..fold + 1);
        for (scores, dense) in self.scores.iter().zip(&mut dense) {
            let outputs = scores.ncols() / FOLDS;
            let (first, wrapped) = dense.split_at_mut(outputs);
            for fold in folds.clone() {
                add_scaled(first, (folds.len() as f32).recip(), &row(scores, at)[fold * outputs..]);
            }
            wrapped.chunks_mut(outputs).for_each(|next| next.copy_from_slice(&first[..next.len()]));
        }
        for (index, (list, dense)) in inputs.lists.iter().zip(dense).enumerate() {
            self.scorer.score_list(list.kind, self.rows.shares(index, at), sum, dense);
        }
        sum.copy_from_slice(&statistics.prior[..classes]);
        for (scores, &scale) in all.chunks_exact(classes).zip(&statistics.scales) {
            add_scaled(sum, scale, scores);
        }
    }

    /// Adds the candidates of the node `at`.
    pub fn push(&mut self, at: usize, fold: Option<usize>, candidates: &mut Candidates) {
        self.expand(at, fold);
        let Statistics { link, shares, prior, scales } = &self.scorer.statistics;
        let classes = shares.len();
        let sums = &self.dense[classes * scales.len()..];
        if classes > candidates.per_row {
            largest_positions(sums, candidates.per_row, &mut self.keys, &mut self.order);
        } else {
            self.order.clear();
            self.order.extend(0..classes as u32);
        }
        let first = candidates.values.len();
        candidates.values.resize(first + candidates.per_row * candidates.width, 0.0);
        let values = &mut candidates.values[first..];
        for (source, (scores, scale)) in self.dense.chunks_exact(classes).zip(scales).enumerate() {
            let scores = self.order.iter().map(|&class| scale * scores[class as usize]);
            let top =
                if *link == Link::Softmax { scores.clone().fold(f32::MIN, f32::max) } else { 0.0 };
            values
                .chunks_exact_mut(candidates.width)
                .zip(scores)
                .for_each(|(values, score)| values[source] = score - top);
        }
        if classes > candidates.per_row && *link == Link::Softmax {
            self.order[candidates.per_row - 1] = classes as u32;
        }
        let nearby = |list: usize| {
            (list < self.rows.lists()).then(|| self.rows.shares(list, at)).into_iter().flatten()
        };
        let totals = [0, 1].map(|list| nearby(list).map(|entry| entry.1).sum::<f32>());
        let degree = self.rows.degrees[at];
        let of_node = [totals[0].ln_1p(), totals[1], totals[0] / degree.max(1.0), degree.ln_1p()];
        for (values, &class) in values.chunks_exact_mut(candidates.width).zip(&self.order) {
            values[scales.len() + 2..][..4].copy_from_slice(&of_node);
            values[scales.len() + 6] = prior[class as usize];
        }
        for (list, total) in totals.into_iter().enumerate() {
            for (class, share) in nearby(list) {
                if let Some(place) = self.order.iter().position(|&other| other as usize == class) {
                    values[place * candidates.width + scales.len() + list] = (share / total).sqrt();
                }
            }
        }
        candidates.classes.extend(&self.order);
    }
}
