//! The blend and its correction, on scores of which only some tell the class.

use super::*;
use crate::learn::testing::assert_gradient;
use crate::math::dense::row;
use crate::math::random::Random;
use crate::math::vector::arg_max;
use crate::progress::Progress;

/// Two models' scores of three classes, and a last value that says which of them `knows`.
fn scores(rows: usize, knows: impl Fn(usize) -> usize) -> (Candidates, Targets) {
    let mut random = Random::new(&[1]);
    let mut candidates = Candidates { per_row: 3, width: 3, ..Candidates::default() };
    for (row, class) in (0..rows).flat_map(|row| (0..3).map(move |class| (row, class))) {
        let mut score = |model| match knows(row) == model {
            true => 2.0 * f32::from(row % 3 == class) + random.within(1.0),
            false => random.within(3.0),
        };
        candidates.values.extend([score(0), score(1), knows(row) as f32]);
        candidates.classes.push(class as u32);
    }
    (candidates, Targets::single((0..rows as u32).map(|row| row % 3).collect(), 3))
}

fn objective<'a>(
    candidates: &'a Candidates,
    positions: &'a Targets,
    members: &'a [usize],
) -> Objective<'a> {
    Objective { candidates, positions, members, prior_weights: &[0.5, 0.5], prior: &[0.0; 4] }
}

#[test]
fn the_gradient_matches_the_numeric_one() {
    let (candidates, targets) = scores(20, |_| 0);
    for link in [Link::Softmax, Link::Sigmoid] {
        let positions = candidates.positions(&Targets { link, ..targets.clone() });
        let objective = objective(&candidates, &positions, &[0, 1, 2, 5, 7, 19]);
        assert_gradient(&[0.2, 0.8, 0.5, 0.1, -0.2, 0.3, 0.0], |point| objective.evaluate(point));
    }
}

#[test]
fn noise_gets_little_weight() {
    let (candidates, targets) = scores(3000, |_| 0);
    let members = Vec::from_iter(0..3000);
    let blend = objective(&candidates, &targets, &members).minimise(&Progress::default()).unwrap();
    assert!(blend.weights[0] > 10.0 * blend.weights[1], "{:?}", blend.weights);
}

#[test]
fn the_correction_learns_when_to_trust_each_model() {
    let (candidates, targets) = scores(9000, |row| row % 2);
    let [seen, unseen] = [0..8000, 8000..9000].map(Vec::from_iter);
    let progress = Progress::default();
    let blend = objective(&candidates, &targets, &seen).minimise(&progress).unwrap();
    let fitted =
        Correction::fit(&candidates, &blend, &targets, &seen, Random::new(&[2]), &progress);
    let [odds, changes] = fitted.unwrap().changes(&candidates, &blend, &unseen);
    let right = |odds| (0..1000).filter(|&at| arg_max(row(odds, at)) == unseen[at] % 3).count();
    let corrected = &odds + changes;
    assert!(right(&odds) < 750 && right(&corrected) > 970);
}
