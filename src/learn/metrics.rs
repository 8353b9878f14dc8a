//! Scores of predictions against the truth.

use crate::math::vector::arg_max;

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    hits: usize,
    predicted: usize,
    actual: usize,
}

impl Counts {
    fn f1(&self) -> f64 {
        ratio(2 * self.hits, self.predicted + self.actual)
    }
}

/// Counts of right and wrong predictions, by class.
#[derive(Clone, Debug)]
pub struct Tally {
    classes: Vec<Counts>,
    all: Counts,
    rows: usize,
    exact: usize,
}

impl Tally {
    /// An empty tally for classes below `classes`.
    pub fn new(classes: usize) -> Self {
        Self { classes: vec![Counts::default(); classes], all: <_>::default(), rows: 0, exact: 0 }
    }

    /// Adds one row's true and predicted classes.
    pub fn add(&mut self, truth: &[u32], predicted: &[u32]) {
        let mut hits = 0;
        for class in predicted {
            let hit = usize::from(truth.contains(class));
            self.classes[*class as usize].predicted += 1;
            self.classes[*class as usize].hits += hit;
            hits += hit;
        }
        truth.iter().for_each(|&class| self.classes[class as usize].actual += 1);
        self.all.hits += hits;
        self.all.predicted += predicted.len();
        self.all.actual += truth.len();
        self.rows += 1;
        self.exact += usize::from(hits == truth.len() && hits == predicted.len());
    }

    /// The F1 score of all decisions together.
    pub fn micro_f1(&self) -> f64 {
        self.all.f1()
    }

    /// The mean F1 score of the classes that occur in the truth or the predictions.
    pub fn macro_f1(&self) -> f64 {
        let seen = self.classes.iter().filter(|counts| counts.predicted + counts.actual > 0);
        seen.clone().fold(0.0, |sum, counts| sum + counts.f1()) / seen.count().max(1) as f64
    }

    /// The share of rows whose classes are exactly right.
    pub fn accuracy(&self) -> f64 {
        ratio(self.exact, self.rows)
    }

    /// The precision, recall, F1 score and number of true members of one class.
    pub fn class(&self, class: usize) -> (f64, f64, f64, usize) {
        let counts @ Counts { hits, predicted, actual } = self.classes[class];
        (ratio(hits, predicted), ratio(hits, actual), counts.f1(), actual)
    }
}

/// Wilson's 95% interval for a `share` of so many `trials`.
pub fn wilson_interval(share: f64, trials: usize) -> [f64; 2] {
    let spread = 1.959_964_f64.powi(2) / trials.max(1) as f64;
    let reach = (spread * (share * (1.0 - share) + spread / 4.0)).sqrt();
    [-reach, reach].map(|side| (share + spread / 2.0 + side) / (1.0 + spread))
}

const BINS: usize = 15;

/// How well confidence matches accuracy.
#[derive(Clone, Debug, Default)]
pub struct Reliability {
    /// For each band of confidence: the total confidence less the number of right answers.
    excess: [f64; BINS],
    rows: usize,
}

impl Reliability {
    /// Adds one prediction.
    pub fn add(&mut self, confidence: f32, correct: bool) {
        let bin = ((confidence * BINS as f32) as usize).min(BINS - 1);
        self.excess[bin] += f64::from(confidence) - f64::from(correct);
        self.rows += 1;
    }

    /// The expected calibration error, over 15 bands of equal width.
    pub fn error(&self) -> f64 {
        self.excess.iter().map(|excess| excess.abs()).sum::<f64>() / self.rows.max(1) as f64
    }
}

/// Sets `classes` to the likeliest class and any others at or above `threshold`, ascending.
pub fn decide(probabilities: &[f32], threshold: Option<f32>, classes: &mut Vec<u32>) {
    let (top, threshold) = (arg_max(probabilities), threshold.unwrap_or(f32::INFINITY));
    let chosen = (0..probabilities.len()).filter(|&at| at == top || probabilities[at] >= threshold);
    classes.clear();
    classes.extend(chosen.map(|class| class as u32));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(found: f64, expected: f64) {
        assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
    }

    #[test]
    fn f1_scores_match_scikit_learn() {
        let mut tally = Tally::new(5);
        for (truth, predicted) in [(0, 0), (1, 2), (2, 1), (0, 0), (1, 0), (2, 3), (2, 2)] {
            tally.add(&[truth], &[predicted]);
        }
        assert_near(tally.micro_f1(), 0.428_571_4);
        assert_near(tally.accuracy(), 0.428_571_4);
        assert_near(tally.macro_f1(), 0.3);
        assert_eq!(tally.class(0), (2.0 / 3.0, 1.0, 0.8, 2));
    }

    #[test]
    fn the_interval_matches_scipy() {
        let [low, high] = wilson_interval(0.64, 50);
        assert_near(low, 0.501_410);
        assert_near(high, 0.758_613);
    }

    #[test]
    fn the_top_class_is_always_chosen() {
        let (probabilities, mut classes) = ([0.3, 0.1, 0.4, 0.3], vec![9]);
        decide(&probabilities, Some(0.5), &mut classes);
        assert_eq!(classes, [2]);
        decide(&probabilities, Some(0.3), &mut classes);
        assert_eq!(classes, [0, 2, 3]);
    }

    #[test]
    fn errors_in_different_bands_do_not_cancel() {
        let mut reliability = Reliability::default();
        for (confidence, correct) in [(1.0, true), (1.0, false), (0.5, true), (0.5, true)] {
            reliability.add(confidence, correct);
        }
        assert_near(reliability.error(), 0.5);
    }
}
