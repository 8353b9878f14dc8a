//! Every classifier, from stored vectors to probabilities.

use ndarray::s;

use super::*;
use crate::learn::metrics::{Reliability, Tally, decide};
use crate::learn::testing::{assert_close, blobs, on_threads};
use crate::math::dense::row;
use crate::store::testing::Bench;

const CLASSIFIERS: [Classifier; 4] =
    [Classifier::Auto, Classifier::Svm, Classifier::Mlp, Classifier::Logistic];

/// Nodes whose even ones are labelled for training.
pub(super) struct Case {
    pub bench: Bench,
    pub evidence: Evidence,
    pub train: Labels,
    pub truth: Vec<Vec<u32>>,
}

impl Case {
    /// Structure vectors that show each node's number modulo 3.
    fn new(nodes: usize, classes: impl Fn(u32) -> Vec<u32>) -> Self {
        let mut bench = Bench::new(24 * MIB);
        let structure = Some(bench.matrix(&blobs(nodes, 12, 3, 1.3).0));
        let truth: Vec<_> = (0..nodes as u32).map(classes).collect();
        let train = bench.labels((0..).zip(truth.iter().cloned()).step_by(2));
        Self {
            bench,
            evidence: Evidence { nodes, graph: None, structure, content: None },
            train,
            truth,
        }
    }

    pub fn fit(&mut self, classifier: Classifier) -> (Classified, Array2<f32>) {
        let classified = fit(&mut self.bench, &self.evidence, &self.train, classifier, 1).unwrap();
        let rows = classified.probabilities.open().unwrap().rows(0..self.evidence.nodes).unwrap();
        (classified, rows)
    }

    pub fn assert_reproducible(&mut self, classifier: Classifier) {
        (self.bench.limits.task_seconds, self.bench.limits.spread) = (45.0, 1);
        let whole = on_threads(1, || self.fit(classifier).1);
        (self.bench.limits.task_seconds, self.bench.limits.spread) = (0.002, 3);
        assert!(whole == on_threads(3, || self.fit(classifier).1), "{classifier:?}");
    }

    /// The micro-F1 and the calibration error on the odd nodes.
    pub fn score(&mut self, classifier: Classifier) -> (f64, f64) {
        let (classified, probabilities) = self.fit(classifier);
        let (mut tally, mut reliability) = (Tally::new(self.train.classes), Reliability::default());
        let mut classes = Vec::new();
        for (node, truth) in self.truth.iter().enumerate().skip(1).step_by(2) {
            decide(row(&probabilities, node), classified.summary.threshold, &mut classes);
            tally.add(truth, &classes);
            reliability
                .add(probabilities[[node, classes[0] as usize]], truth.contains(&classes[0]));
        }
        (tally.micro_f1(), reliability.error())
    }
}

#[test]
fn single_and_multiple_labels_are_learned_with_calibrated_probabilities() {
    let sets: [fn(u32) -> Vec<u32>; 2] =
        [|node| vec![node % 3], |node| (node % 3..3).take(2).collect()];
    for mut case in sets.map(|classes| Case::new(3000, classes)) {
        for classifier in CLASSIFIERS {
            let (f1, error) = case.score(classifier);
            assert!(f1 > 0.85 && error < 0.05, "{classifier:?}: {f1}, {error}");
        }
    }
}

#[test]
fn one_label_one_class_and_a_class_of_one_give_probabilities() {
    let cases = [
        Case::new(2, |_| vec![0]),
        Case::new(90, |_| vec![0]),
        Case::new(90, |node| vec![node.min(1)]),
    ];
    for mut case in cases {
        for classifier in CLASSIFIERS {
            let (_, probabilities) = case.fit(classifier);
            assert!(probabilities.outer_iter().all(|row| (row.sum() - 1.0).abs() < 1e-5));
        }
    }
}

#[test]
fn threads_and_tasks_change_no_byte() {
    let mut case = Case::new(1800, |node| vec![node % 3]);
    for classifier in CLASSIFIERS {
        case.assert_reproducible(classifier);
    }
}

#[test]
fn a_small_budget_brings_landmarks_and_a_tiny_one_a_refusal() {
    let mut case = Case::new(6000, |node| vec![node % 3]);
    case.bench.limits.memory = 2 * MIB;
    assert!(case.fit(Classifier::Svm).0.summary.method.contains("landmarks"));
    assert!(case.score(Classifier::Svm).0 > 0.85);
    case.bench.limits.memory = MIB / 4;
    let refusal = fit(&mut case.bench, &case.evidence, &case.train, Classifier::Svm, 1);
    assert!(matches!(refusal, Err(Error::Memory { .. })));
}

#[test]
fn an_arrival_like_an_old_node_gets_its_probabilities() {
    let mut case = Case::new(300, |node| vec![node % 3]);
    let vectors = case.evidence.structure.as_ref().unwrap().open().unwrap();
    let arrivals =
        Arrivals { structure: vectors.rows(1..2).unwrap(), links: vec![vec![]], ..<_>::default() };
    for classifier in CLASSIFIERS {
        let (classified, probabilities) = case.fit(classifier);
        let found = extend(&classified, &case.evidence, &case.train, &arrivals).unwrap();
        assert_close(&found, &probabilities.slice(s![1..2, ..]).to_owned(), 1e-4);
    }
}
