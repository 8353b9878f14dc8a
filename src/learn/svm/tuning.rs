//! Chooses an SVM's settings by cross-validation on its first rows.

use std::fmt;

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::dual::{Dual, bias, sign};
use crate::error::Result;
use crate::learn::examples::{Examples, Size, Targets};
use crate::learn::kernel::{Kernel, rate_for};
use crate::learn::learner::Calibrator;
use crate::progress::Progress;

const FOLDS: usize = 4;
/// About the scale that turns an SVM's scores into log-odds.
const SCALE: f32 = 2.5;
/// Loose, since the search only compares.
const TOLERANCE: f32 = 0.05;

/// What a search may vary.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The bound on a row's weight.
    pub c: f32,
    /// The kernel of two typical rows is `e^-gamma`; scikit-learn's "scale" is 2.
    gamma: f32,
    /// The first part's share in that distance, if there are two parts.
    share: Option<f32>,
}

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "C = {}, gamma = {} x scale", self.c, self.gamma / 2.0)?;
        self.share.map_or(Ok(()), |share| {
            write!(out, ", parts weighted {share:.2} to {:.2}", 1.0 - share)
        })
    }
}

/// How an SVM's settings are chosen.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Search {
    /// The columns before this one are one part, and the rest another, whose weights are chosen.
    /// Zero if there is one part.
    pub split: usize,
    /// The most rows to try settings on.
    pub rows: usize,
}

/// The result of a [`Search`].
#[derive(Serialize, Deserialize)]
pub struct Tuned {
    pub settings: Settings,
    /// The kernel's rate for each column.
    pub rates: Vec<f32>,
    /// The calibration of the cross-validated scores.
    pub calibrator: Calibrator,
}

impl Search {
    /// A search on as many rows as make it reliable and quick.
    pub fn new(split: usize) -> Self {
        Self { split, rows: 2000 }
    }

    /// The memory that it takes.
    pub fn bytes(&self, size: Size) -> usize {
        let rows = self.rows.min(size.rows);
        4 * rows * (rows + 2 * size.width + 2 * size.classes)
    }

    /// Varies one setting at a time, and keeps each change that lowers the calibrated log loss,
    /// which is less noisy than accuracy.
    pub(super) fn run(&self, examples: Examples, progress: &Progress) -> Result<Tuned> {
        let first: Vec<usize> = (0..self.rows.min(examples.targets.rows())).collect();
        let (rows, targets) = (examples.rows.pick(&first)?, examples.targets.pick(first));
        let attempt =
            |settings| progress.check().and_then(|()| self.attempt(settings, &rows, &targets));
        let mut best =
            attempt(Settings { c: 1.0, gamma: 2.0, share: (self.split > 0).then_some(0.5) })?;
        let moves: [fn(Settings, f32) -> Settings; 3] = [
            |from, way| Settings { share: from.share.map(|share| share + 0.15 * way), ..from },
            |from, way| Settings { gamma: from.gamma * way.exp2(), ..from },
            |from, way| Settings { c: from.c * way.exp2(), ..from },
        ];
        // With one part there is no share to move.
        for change in &moves[usize::from(self.split == 0)..] {
            let origin = best.settings;
            for way in [-1.0, 1.0] {
                for distance in [1.0, 2.0] {
                    let next = attempt(change(origin, way * distance))?;
                    if next.calibrator.loss >= best.calibrator.loss {
                        break;
                    }
                    best = next;
                }
                if best.settings != origin {
                    break;
                }
            }
        }
        Ok(best)
    }

    fn attempt(&self, settings: Settings, rows: &Array2<f32>, targets: &Targets) -> Result<Tuned> {
        let share = settings.share.unwrap_or(0.0);
        let parts = [(0..self.split, share), (self.split..rows.ncols(), 1.0 - share)];
        let rates = parts.into_iter().flat_map(|(columns, share)| {
            let part = rows.slice(s![.., columns]);
            vec![rate_for(part, settings.gamma * share); part.ncols()]
        });
        let rates: Vec<f32> = rates.collect();
        let kernel = Kernel::new(rows.clone(), rates.clone()).matrix(rows.view());
        let calibrator =
            Calibrator::fit(cross_validate(&kernel, targets, settings.c), targets, SCALE)?;
        Ok(Tuned { settings, rates, calibrator })
    }
}

/// Each row's scores by the machines of the other folds.
fn cross_validate(kernel: &Array2<f32>, targets: &Targets, c: f32) -> Array2<f32> {
    let (count, bias) = (targets.rows(), bias(targets));
    let mut held_out = Array2::zeros((count, targets.classes));
    let columns: Vec<_> = held_out.axis_iter_mut(Axis(1)).collect();
    columns.into_par_iter().enumerate().for_each(|(class, mut column)| {
        let folds = (0..FOLDS).into_par_iter().map(|fold| {
            let signs = (0..count).map(|row| sign(targets, row, class)).collect();
            let mut dual =
                Dual { signs, weights: vec![0.0; count], scores: vec![bias[class]; count] };
            let others = (0..count).filter(|row| row % FOLDS != fold).collect();
            dual.descend(kernel, others, c, TOLERANCE);
            dual.scores
        });
        let folds: Vec<_> = folds.collect();
        (0..count).for_each(|row| column[row] = folds[row % FOLDS][row]);
    });
    held_out
}
