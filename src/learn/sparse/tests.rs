//! Each learner on a rule that suits it, judged on rows that it did not see.

use super::bins::Bins;
use super::*;
use crate::learn::examples::Targets;
use crate::learn::testing::assert_close;
use crate::math::random::Random;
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

fn accuracy(model: &SparseModel, (rows, targets): &(SparseRows, Targets)) -> f32 {
    let scores = model.scores(rows, 2) + ndarray::Array1::from(targets.prior(0..SEEN));
    let guess = |at| arg_max(crate::math::dense::row(&scores, at)) as u32;
    (SEEN..ROWS).filter(|&at| targets.of(at) == [guess(at)]).count() as f32 / (ROWS - SEEN) as f32
}

fn linear((rows, targets): &(SparseRows, Targets), seed: u64) -> SparseModel {
    let (members, random) = ((0..SEEN).collect(), Random::new(&[seed]));
    let linear = Linear::fit(rows, targets, members, 6, random, &Progress::default());
    SparseModel::Linear(linear.unwrap())
}

fn forest((rows, targets): &(SparseRows, Targets), seed: u64) -> SparseModel {
    let (bins, members) = (Bins::new(rows, 6), Vec::from_iter(0..SEEN));
    let forest = Forest::fit(&bins, targets, &members, Random::new(&[seed]), &Progress::default());
    SparseModel::Forest(forest.unwrap())
}

#[test]
fn the_linear_model_finds_a_plane() {
    let examples = examples(|row| row[0] - 2.0 * row[3] + 0.5 * row[5] > 0.0);
    assert!(accuracy(&linear(&examples, 1), &examples) > 0.96);
}

#[test]
fn trees_find_an_interaction_that_no_plane_does() {
    let examples = examples(|row| (row[1] > 0.0) != (row[4] > 0.0) || row[2] < -0.7);
    assert!(accuracy(&forest(&examples, 1), &examples) > 0.97);
    assert!(accuracy(&linear(&examples, 1), &examples) < 0.8);
}

#[test]
fn the_mean_model_gives_the_mean_scores() {
    let examples = examples(|row| row[0] * row[1] > row[2]);
    for fit in [linear, forest] {
        let models = vec![fit(&examples, 1), fit(&examples, 2)];
        let mean = (models[0].scores(&examples.0, 2) + models[1].scores(&examples.0, 2)) / 2.0;
        assert_close(&SparseModel::mean(models).scores(&examples.0, 2), &mean, 1e-4);
    }
}
