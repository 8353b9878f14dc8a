//! The exact SVM, by working sets that all classes share.
//!
//! A step solves for some rows that are not yet optimal, then updates every row's scores by
//! tiled matrix products. So there is no kernel cache, and the rows may stay on disk.

use ndarray::{Array2, ArrayView1, Axis};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::dual::{Dual, best_change, bias, sign};
use super::tuning::{Search, Tuned};
use crate::error::Result;
use crate::learn::examples::{Examples, Size, Targets, copy_rows, shuffled};
use crate::learn::kernel::{Kernel, KernelModel};
use crate::learn::learner::{Learner, Needs, Trained};
use crate::learn::model::Scorer;
use crate::learn::tiles::rows_per_tile;
use crate::math::dense::row;
use crate::progress::Progress;

const WORKING_SET: usize = 768;
/// It stops when no weight would move by this much; a margin is 1.
const TOLERANCE: f32 = 0.02;

/// An exact SVM whose settings this search chooses.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Svm(pub Search);

/// An SVM in training: a weight and a score for each row and class.
#[derive(Serialize, Deserialize)]
pub struct Solution {
    tuned: Tuned,
    weights: Array2<f32>,
    scores: Array2<f32>,
    steps: u64,
}

impl Solution {
    /// Some rows whose weights are not optimal, ascending. They are drawn at random: the worst
    /// ones all err the same way, and fixing just those makes the scores swing back and forth.
    fn working_set(&mut self, targets: &Targets) -> Vec<usize> {
        let would_move = |&at: &usize| {
            let values = row(&self.weights, at).iter().zip(row(&self.scores, at));
            values.enumerate().any(|(class, (&weight, &score))| {
                let sign = sign(targets, at, class);
                best_change(weight, score, sign, self.tuned.settings.c).abs() > TOLERANCE
            })
        };
        let order = shuffled(targets.rows(), self.steps);
        let mut chosen: Vec<usize> = order.filter(would_move).take(WORKING_SET).collect();
        chosen.sort_unstable();
        self.steps += 1;
        chosen
    }

    /// The changes that make the weights of the `chosen` rows optimal, given their `kernel`.
    fn changes(&self, chosen: &[usize], kernel: &Array2<f32>, targets: &Targets) -> Array2<f32> {
        let mut changes = Array2::zeros((chosen.len(), targets.classes));
        let columns: Vec<_> = changes.axis_iter_mut(Axis(1)).collect();
        columns.into_par_iter().enumerate().for_each(|(class, mut column)| {
            let of = |values: &Array2<f32>| chosen.iter().map(|&at| values[[at, class]]).collect();
            let signs = chosen.iter().map(|&at| sign(targets, at, class)).collect();
            let mut dual = Dual { signs, weights: of(&self.weights), scores: of(&self.scores) };
            let all = (0..chosen.len()).collect();
            dual.descend(kernel, all, self.tuned.settings.c, TOLERANCE / 4.0);
            for ((change, weight), &at) in column.iter_mut().zip(dual.weights).zip(chosen) {
                *change = weight - self.weights[[at, class]];
            }
        });
        changes
    }
}

/// The rows that have a weight for any class.
fn weighted_rows(weights: &Array2<f32>) -> Vec<usize> {
    (0..weights.nrows()).filter(|&at| row(weights, at).iter().any(|w| w.abs() > 1e-6)).collect()
}

impl Learner for Svm {
    type State = Solution;

    fn needs(&self, size: Size) -> Needs {
        let (set, sweep) = (WORKING_SET.min(size.rows), size.rows.div_ceil(WORKING_SET));
        let working = 4 * set * (set + 3 * size.width + 2 * size.classes) + 16 * size.rows;
        let model = KernelModel::footprint(size.rows, size.width, size.classes);
        Needs {
            most_steps: 20 * sweep + 30,
            usual_steps: 2 * sweep + 2,
            step_flops: set * model.flops,
            state: 8 * (size.rows + 1) * size.classes + 4 * size.width + 256,
            // The search is over before the model exists.
            scratch: working.max(self.0.bytes(size).saturating_sub(model.bytes)),
            model,
        }
    }

    fn start(&self, examples: Examples, progress: &Progress) -> Result<Solution> {
        let (tuned, size) = (self.0.run(examples, progress)?, examples.size());
        let weights = Array2::zeros((size.rows, size.classes));
        let scores = &weights + &ArrayView1::from(&bias(examples.targets));
        Ok(Solution { tuned, weights, scores, steps: 0 })
    }

    fn step(&self, state: &mut Solution, examples: Examples) -> Result<bool> {
        let chosen = state.working_set(examples.targets);
        let (rows, rates) = (examples.rows.pick(&chosen)?, &state.tuned.rates);
        let matrix = Kernel::new(rows.clone(), rates.clone()).matrix(rows.view());
        let changes = state.changes(&chosen, &matrix, examples.targets);
        for (&at, change) in chosen.iter().zip(changes.outer_iter()) {
            state.weights.row_mut(at).scaled_add(1.0, &change);
        }
        let moved = weighted_rows(&changes);
        let kernel = Kernel::new(copy_rows(rows.view(), &moved), rates.clone());
        let (changes, tile) = (copy_rows(changes.view(), &moved), rows_per_tile(rows.ncols()));
        let tiles: Vec<_> = state.scores.axis_chunks_iter_mut(Axis(0), tile).collect();
        tiles.into_par_iter().enumerate().try_for_each(|(index, scores)| {
            let rows = examples.rows.read(index * tile..index * tile + scores.nrows());
            rows.map(|rows| kernel.add_sums(rows.view(), changes.view(), scores))
        })?;
        Ok(!moved.is_empty())
    }

    fn finish(&self, state: Solution, examples: Examples) -> Result<Trained> {
        let (support, tuned) = (weighted_rows(&state.weights), state.tuned);
        let kernel = Kernel::new(examples.rows.pick(&support)?, tuned.rates);
        let weights = copy_rows(state.weights.view(), &support);
        let model = KernelModel { kernel, weights, bias: bias(examples.targets).into() };
        let method = format!("RBF SVM with {} support vectors, {}", support.len(), tuned.settings);
        Ok(tuned.calibrator.on(Scorer::Kernel(model), method, Vec::new()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::testing::blobs;

    #[test]
    fn the_solution_closes_the_duality_gap() {
        let (rows, targets) = blobs(2000, 6, 3, 1.5);
        let (examples, svm) =
            (Examples { rows: &rows, targets: &targets }, Svm(Search { split: 2, rows: 200 }));
        let mut state = svm.start(examples, &Progress::default()).unwrap();
        while svm.step(&mut state, examples).unwrap() {}
        let sums =
            Kernel::new(rows.clone(), state.tuned.rates).matrix(rows.view()).dot(&state.weights);
        let (bias, mut primal, mut dual) = (bias(&targets), 0.0, 0.0);
        for ((at, class), &weight) in state.weights.indexed_iter() {
            let (sign, sum) = (sign(&targets, at, class), sums[[at, class]]);
            let hinge = (1.0 - sign * (sum + bias[class])).max(0.0);
            primal += weight * sum / 2.0 + state.tuned.settings.c * hinge;
            dual += weight * (sign - bias[class] - sum / 2.0);
        }
        assert!((primal - dual).abs() < 0.01 * primal, "{primal} against {dual}");
    }
}
