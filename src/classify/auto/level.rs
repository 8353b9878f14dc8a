//! Some base models with the stacker that weighs them, applied to any nodes.

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::base::Base;
use super::candidates::{self, Scorer, Statistics};
use super::inputs::Inputs;
use crate::classify::gather::SelectRows;
use crate::classify::predict::Demand;
use crate::data::labels::FOLDS;
use crate::data::predictions::{kept_classes, rank};
use crate::error::Result;
use crate::learn::learner::{FLOPS, Footprint};
use crate::learn::stacker::{Blend, Candidates, Correction};
use crate::math::dense::rows_mut;
use crate::propagate::shares::Sum;
use crate::storage::file::FileRef;

/// A stacker for each fold.
#[derive(Serialize, Deserialize)]
pub struct Stackers {
    pub statistics: Statistics,
    pub blends: Vec<Blend>,
    /// None with few labels.
    pub corrections: Vec<Correction>,
    /// How much of the corrections is added.
    pub shrinkage: f32,
    /// How many folds' stackers score a node that has no label.
    pub voters: usize,
}

impl Stackers {
    /// The log-odds of the candidates of some `rows`, by one fold's stacker.
    pub fn log_odds(&self, candidates: &Candidates, fold: usize, rows: &[usize]) -> Array2<f32> {
        let blend = &self.blends[fold];
        let Some(correction) = self.corrections.get(fold) else {
            return blend.all_log_odds(candidates, rows);
        };
        let [mut odds, changes] = correction.changes(candidates, blend, rows);
        odds.scaled_add(self.shrinkage, &changes);
        odds
    }

    /// The log-odds of every row: by its own fold's stacker, or the mean of the voters'.
    pub fn out_of_fold(
        &self,
        candidates: &Candidates,
        rows: std::ops::Range<usize>,
        folds: &[Option<usize>],
    ) -> Array2<f32> {
        let mut all = Array2::zeros((rows.len(), candidates.per_row));
        for fold in 0..FOLDS {
            let is_member = |&at: &usize| folds[at].map_or(fold < self.voters, |own| own == fold);
            let members = rows.clone().filter(is_member);
            let members: Vec<usize> = members.collect();
            for (&at, odds) in
                members.iter().zip(self.log_odds(candidates, fold, &members).outer_iter())
            {
                let part = if folds[at].is_some() { 1.0 } else { (self.voters as f32).recip() };
                all.row_mut(at - rows.start).scaled_add(part, &odds);
            }
        }
        all
    }
}

/// Stored base models and their [`Stackers`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Level {
    pub(super) bases: Vec<Base>,
    pub(super) stackers: FileRef,
    /// The size of the stackers, and their cost for one node.
    pub(super) footprint: Footprint,
    /// `f32`: what to add to the log-odds of each class, for nodes unlike the labelled ones.
    pub(super) shift: Option<FileRef>,
}

/// What applying `bases` to a node of `inputs` takes, if its candidates are found so many `times`.
pub(super) fn scoring_demand(inputs: &Inputs, bases: &[Base], times: usize) -> Demand {
    let scores = bases.len() + inputs.lists.len();
    let outputs: usize = bases.iter().map(|base| FOLDS * base.outputs).sum();
    let values = candidates::per_row(&inputs.labels.labels) * candidates::width(scores);
    let flops: usize = bases.iter().map(|base| base.footprint.flops).sum();
    let choosing = 2e-9 * (inputs.layout.classes * (4 + scores / 2) + values) as f64;
    Demand {
        width: inputs.row_width().max(outputs / 2).max(2 * values),
        memory: inputs.reading_bytes()
            + bases.iter().map(|base| base.footprint.bytes).sum::<usize>(),
        row_seconds: inputs.row_seconds() + flops as f64 / FLOPS + times as f64 * choosing,
    }
}

impl Level {
    pub(in crate::classify) fn demand(&self, inputs: &Inputs, is_by_fold: bool) -> Demand {
        let mut demand = scoring_demand(inputs, &self.bases, if is_by_fold { FOLDS } else { 1 });
        demand.memory += self.footprint.bytes;
        demand.row_seconds += 3.0 * self.footprint.flops as f64 / FLOPS;
        demand
    }

    fn load<'a>(&self, inputs: &'a Inputs) -> Result<(Scorer<'a>, Stackers, Vec<f32>)> {
        let stackers: Stackers = self.stackers.value()?;
        let mut shift = self.shift.as_ref().map_or(Ok(Vec::new()), FileRef::values)?;
        shift.resize(inputs.layout.classes + 1, 0.0);
        Ok((Scorer::open(inputs, &self.bases, stackers.statistics.clone())?, stackers, shift))
    }

    /// Gives each fold's class [shares](crate::propagate::shares), side by side.
    pub(in crate::classify) fn open_by_fold<'a>(
        &self,
        inputs: &'a Inputs,
    ) -> Result<SelectRows<'a>> {
        let (scorer, stackers, shift) = self.load(inputs)?;
        let layout = inputs.layout;
        Ok(Box::new(move |nodes| {
            let mut scored = scorer.score(nodes)?;
            let mut shares = Array2::zeros((nodes.len(), FOLDS * layout.width));
            let mut candidates = scorer.empty();
            let mut odds = vec![0.0; candidates.per_row];
            let mut sum = Sum::new(layout);
            for (at, shares) in rows_mut(shares.view_mut()).enumerate() {
                for (fold, shares) in shares.chunks_exact_mut(layout.width).enumerate() {
                    candidates.classes.clear();
                    candidates.values.clear();
                    scored.push(at, Some(fold), &mut candidates);
                    stackers.blends[fold].log_odds(&candidates, 0, &mut odds);
                    let classes = candidates.classes.iter().map(|&class| class as usize);
                    odds.iter_mut()
                        .zip(classes.clone())
                        .for_each(|(odds, class)| *odds += shift[class]);
                    stackers.statistics.link.apply(&mut odds);
                    let real = classes.zip(&odds).filter(|&(class, _)| class < layout.classes);
                    real.for_each(|(class, &probability)| sum.add(class, probability));
                    sum.take(shares);
                }
            }
            Ok(shares)
        }))
    }

    /// How many columns [`Self::open`] or [`Self::open_by_fold`] gives.
    pub(in crate::classify) fn columns(inputs: &Inputs, is_by_fold: bool) -> usize {
        let labels = &inputs.labels.labels;
        if is_by_fold {
            FOLDS * inputs.layout.width
        } else {
            2 * kept_classes(labels.classes, labels.multi_label)
        }
    }

    /// Gives each node's likeliest classes, as [`rank`] does.
    pub(in crate::classify) fn open<'a>(&self, inputs: &'a Inputs) -> Result<SelectRows<'a>> {
        let (scorer, stackers, shift) = self.load(inputs)?;
        Ok(Box::new(move |nodes| {
            let mut scored = scorer.score(nodes)?;
            let mut candidates = scorer.empty();
            let folds = scored.rows.folds.clone();
            (0..nodes.len()).for_each(|at| scored.push(at, folds[at], &mut candidates));
            let mut odds = stackers.out_of_fold(&candidates, 0..nodes.len(), &folds);
            for (at, odds) in rows_mut(odds.view_mut()).enumerate() {
                if folds[at].is_none() {
                    let classes = candidates.classes(at).iter().map(|&class| class as usize);
                    odds.iter_mut().zip(classes).for_each(|(odds, class)| *odds += shift[class]);
                }
                stackers.statistics.link.apply(odds);
            }
            let real = candidates.per_row
                - usize::from(candidates.classes.last() == Some(&(inputs.layout.classes as u32)));
            let mut ranked = rank(odds.slice(s![.., ..real]), Self::columns(inputs, false) / 2);
            for (at, pairs) in rows_mut(ranked.view_mut()).enumerate() {
                pairs
                    .iter_mut()
                    .step_by(2)
                    .for_each(|place| *place = candidates.classes(at)[*place as usize] as f32);
            }
            Ok(ranked)
        }))
    }
}
