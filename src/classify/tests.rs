//! Every classifier, from stored vectors to probabilities.

use ndarray::Array2;

use super::*;
use crate::engine::testing::TestDriver;
use crate::learn::metrics::{Reliability, Tally, decide};
use crate::learn::testing::{blobs, on_threads};
use crate::math::dense::row;

const CLASSIFIERS: [Classifier; 4] =
    [Classifier::Auto, Classifier::Svm, Classifier::Mlp, Classifier::Logistic];

/// Nodes whose even ones are labelled for training.
pub(super) struct Case {
    pub driver: TestDriver,
    pub embeddings: Embeddings,
    pub train: Labels,
    pub truth: Vec<Vec<u32>>,
}

impl Case {
    /// Structure vectors that show each node's number modulo 3.
    fn new(nodes: usize, classes: impl Fn(u32) -> Vec<u32>) -> Self {
        let mut driver = TestDriver::new(24 * MIB);
        let structure = Some(driver.matrix(&blobs(nodes, 12, 3, 1.3).0));
        let truth: Vec<_> = (0..nodes as u32).map(classes).collect();
        let train = driver.labels((0..).zip(truth.iter().cloned()).step_by(2));
        Self {
            driver,
            embeddings: Embeddings { nodes, graph: None, structure, content: None },
            train,
            truth,
        }
    }

    pub fn fit(&mut self, classifier: Classifier) -> (Classified, Array2<f32>) {
        let classified =
            fit(&mut self.driver, &self.embeddings, &self.train, classifier, 1).unwrap();
        let rankings =
            classified.predictions.open().unwrap().rows(0..self.embeddings.nodes).unwrap();
        let mut rows = Array2::zeros((self.embeddings.nodes, self.train.classes));
        for node in 0..self.embeddings.nodes {
            rankings
                .candidates(node)
                .for_each(|it| rows[[node, it.class as usize]] = it.probability);
        }
        (classified, rows)
    }

    pub fn assert_applies_again(&mut self, classifier: Classifier) {
        let (fitted, _) = self.fit(classifier);
        let again = apply(&mut self.driver, &fitted, &self.embeddings, &self.train, None).unwrap();
        let digest = |it: &Classified| it.predictions.matrix.blocks[0].file.digest.clone();
        assert_eq!(digest(&again), digest(&fitted));
    }

    pub fn assert_reproducible(&mut self, classifier: Classifier) {
        (self.driver.limits.task_seconds, self.driver.limits.spread) = (45.0, 1);
        let whole = on_threads(1, || self.fit(classifier).1);
        (self.driver.limits.task_seconds, self.driver.limits.spread) = (0.002, 3);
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
    case.driver.limits.memory = 2 * MIB;
    assert!(case.fit(Classifier::Svm).0.summary.method.contains("landmarks"));
    assert!(case.score(Classifier::Svm).0 > 0.85);
    case.driver.limits.memory = MIB / 4;
    let refusal = fit(&mut case.driver, &case.embeddings, &case.train, Classifier::Svm, 1);
    assert!(matches!(refusal, Err(Error::Memory { .. })));
}

#[test]
fn a_fitted_classifier_gives_its_own_nodes_the_same_predictions_again() {
    let mut case = Case::new(300, |node| vec![node % 3]);
    for classifier in CLASSIFIERS {
        case.assert_applies_again(classifier);
    }
}
