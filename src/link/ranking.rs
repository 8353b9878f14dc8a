//! Measures a ranking as it streams past, best first. Ties count as being in random order.

use super::{PrecisionAt, ScorerScores};

#[derive(Clone, Copy, Default)]
struct Count {
    pairs: f64,
    edges: f64,
}

#[derive(Default)]
pub struct Ranking {
    /// The pairs that outrank the current score, and those that have it.
    above: Count,
    tied: Count,
    score: u32,
    /// How often an edge outranked a non-edge.
    wins: f64,
    precision_sum: f64,
    /// Some ranks, and the edges expected up to each.
    found: Vec<(usize, f64)>,
}

impl Ranking {
    /// Precision is measured at 100, 500, 1000, 5000 and so on, and last at the number of `edges`.
    pub fn new(edges: usize) -> Self {
        let round = (2..19).flat_map(|power| [1, 5].map(|digit| digit * 10usize.pow(power)));
        let ranks = round.take_while(|&k| k < edges).chain([edges]);
        Self { found: ranks.map(|k| (k, 0.0)).collect(), ..Self::default() }
    }

    /// Adds the next pair. `score` only tells ties.
    pub fn add(&mut self, score: u32, is_edge: bool) {
        if score != self.score {
            self.end_tie();
            self.score = score;
        }
        self.tied.pairs += 1.0;
        self.tied.edges += f64::from(is_edge);
    }

    fn end_tie(&mut self) {
        let (above, tied) = (self.above, std::mem::take(&mut self.tied));
        self.above = Count { pairs: above.pairs + tied.pairs, edges: above.edges + tied.edges };
        self.wins += (tied.pairs - tied.edges) * (above.edges + tied.edges / 2.0);
        if tied.edges > 0.0 {
            self.precision_sum += tied.edges * self.above.edges / self.above.pairs;
            for (k, found) in &mut self.found {
                *found += tied.edges * ((*k as f64 - above.pairs) / tied.pairs).clamp(0.0, 1.0);
            }
        }
    }

    pub fn finish(mut self, scorer: &str) -> ScorerScores {
        self.end_tie();
        let Count { pairs, edges } = self.above;
        let precision = |&(k, found): &(usize, f64)| PrecisionAt { k, precision: found / k as f64 };
        ScorerScores {
            scorer: scorer.into(),
            roc_auc: self.wins / (edges * (pairs - edges)),
            average_precision: self.precision_sum / edges,
            precision_at: self.found.iter().map(precision).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tied_rankings_match_scikit_learn() {
        let mut ranking = Ranking::new(3);
        for (score, is_edge) in [(9, 1), (5, 0), (5, 1), (5, 0), (3, 1), (1, 0)] {
            ranking.add(score, is_edge == 1);
        }
        let scores = ranking.finish("");
        let found = [scores.roc_auc, scores.average_precision, scores.precision_at[0].precision];
        for (found, expected) in found.into_iter().zip([0.666_666_7, 0.7, 5.0 / 9.0]) {
            assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
        }
    }
}
