//! Each learner on a rule that suits it, judged on rows that it did not see.

use super::bins::Bins;
use super::{Row, bayes::Totals, linear::Linear, logistic::Descent, trees::Forest};
use crate::learn::examples::Targets;
use crate::math::random::Random;
use crate::math::sparse::SparseRows;
use crate::math::vector::arg_max;
use crate::progress::Progress;

const ROWS: usize = 3000;
const SEEN: usize = 2400;

/// Rows of six signed values, a third of them zero, and the class that `rule` gives each.
fn examples(rule: fn([f32; 6]) -> bool) -> (SparseRows, Targets) {
    let (mut random, mut rows, mut classes) = (Random::new(&[1]), SparseRows::default(), vec![]);
    for _ in 0..ROWS {
        let values = [(); 6].map(|()| if random.below(3) == 0 { 0.0 } else { random.within(1.0) });
        (0..).zip(values).filter(|cell| cell.1 != 0.0).for_each(|(at, value)| rows.push(at, value));
        rows.end_row();
        classes.push(u32::from(rule(values)));
    }
    (rows, Targets::single(classes, 2))
}

fn accuracy(add_scores: impl Fn(Row, &mut [f32]), (rows, targets): &(SparseRows, Targets)) -> f32 {
    let is_right = |&at: &usize| {
        let mut scores = targets.prior(0..SEEN);
        add_scores(rows.row(at), &mut scores);
        targets.of(at) == [arg_max(&scores) as u32]
    };
    (SEEN..ROWS).filter(is_right).count() as f32 / (ROWS - SEEN) as f32
}

fn logistic_accuracy(examples @ (rows, targets): &(SparseRows, Targets)) -> f32 {
    let mut descent = Descent::new(6, targets.prior(0..SEEN), Random::new(&[1]));
    for _ in 0..5 {
        descent.epoch(rows, targets, &mut Vec::from_iter(0..SEEN), &Progress::default()).unwrap();
    }
    let linear = Linear::side_by_side(&[descent.weights], 2);
    accuracy(|row, scores| linear.add_scores(row, scores), examples)
}

#[test]
fn logistic_regression_finds_a_plane() {
    assert!(logistic_accuracy(&examples(|row| row[0] - 2.0 * row[3] + 0.5 * row[5] > 0.0)) > 0.96);
}

#[test]
fn a_linear_model_gives_the_same_scores_from_dense_rows() {
    let models = [vec![1.0, -0.5, 0.25, 2.0, 0.0, -3.0], vec![0.5, 0.5, -1.0, 1.0, 4.0, 0.0]];
    let linear = Linear::side_by_side(&models, 2);
    let mut sparse = [0.0; 4];
    linear.add_scores((&[0, 2], &[2.0, -1.0]), &mut sparse);
    let dense = linear.dense(4).apply(&[2.0, 0.0, -1.0], 3);
    for ((sparse, dense), exact) in sparse.iter().zip(&dense).zip([2.0, 2.0, -3.0, 1.0]) {
        assert!((sparse - dense).abs() < 1e-5 && (dense - exact).abs() < 0.03);
    }
}

#[test]
fn trees_find_an_interaction_that_no_plane_does() {
    let examples = examples(|row| (row[1] > 0.0) != (row[4] > 0.0) || row[2] < -0.7);
    let bins = Bins::new(&examples.0, 6);
    let members = Vec::from_iter(0..SEEN);
    let forest =
        Forest::fit(&bins, &examples.1, &members, Random::new(&[1]), &Progress::default()).unwrap();
    assert!(accuracy(|row, scores| forest.add_scores(row, scores), &examples) > 0.97);
    assert!(logistic_accuracy(&examples) < 0.8);
}

#[test]
fn naive_bayes_gives_the_smoothed_shares_of_each_class() {
    let mut rows = SparseRows::default();
    rows.push_row((&[0, 1], &[3.0, 1.0]));
    rows.push_row((&[1], &[6.0]));
    let mut totals = Totals::new(3, 2);
    totals.add(&rows, &Targets::single(vec![0, 1], 2), &[0, 1]);
    // The prior adds 0.3 and 0.7 to each class's columns, and the third was never seen.
    let expected = [3.3 / 5.0 / 0.3, 0.3 / 7.0 / 0.3, 1.7 / 5.0 / 0.7, 6.7 / 7.0 / 0.7, 1.0, 1.0];
    for (weight, ratio) in totals.into_weights().into_iter().zip(expected) {
        assert!((weight.exp() - ratio).abs() < 1e-5);
    }
}
