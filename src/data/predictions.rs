//! Each node's likeliest classes.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::matrix::{Matrix, MatrixReader};
use crate::error::Result;
use crate::math::dense::{View, row, rows_mut};

/// A class and its probability.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// Its position among the training labels' names.
    pub class: u32,
    /// Its probability.
    pub probability: f32,
}

/// What a classifier says of every node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predictions {
    /// A row for each node: a class and its probability in turn, the likeliest first.
    pub matrix: Matrix,
    /// Whether a row holds every class's probability instead, as in a run folder of format 1.
    pub is_dense: bool,
    /// If nodes may have several classes: the probability from which one is predicted besides the
    /// likeliest.
    pub threshold: Option<f32>,
}

/// How many of `classes` a node keeps.
pub fn kept_classes(classes: usize, multi_label: bool) -> usize {
    classes.min(if multi_label { 48 } else { 10 })
}

/// The rows of [`Predictions::matrix`] for these `probabilities`. Ties go to the lower class.
pub fn rank(probabilities: View, kept: usize) -> Array2<f32> {
    let mut ranked = Array2::zeros((probabilities.nrows(), 2 * kept));
    for (pairs, probabilities) in rows_mut(ranked.view_mut()).zip(probabilities.outer_iter()) {
        let pairs = pairs.as_chunks_mut::<2>().0;
        pairs.fill([0.0, -1.0]);
        for (class, &probability) in probabilities.iter().enumerate() {
            if probability > pairs[kept - 1][1] {
                let place = pairs.partition_point(|pair| pair[1] >= probability);
                pairs.copy_within(place..kept - 1, place + 1);
                pairs[place] = [class as f32, probability];
            }
        }
    }
    ranked
}

impl Predictions {
    /// Predictions whose rows [`rank`] made.
    pub fn ranked(matrix: Matrix, threshold: Option<f32>) -> Self {
        Self { matrix, is_dense: false, threshold }
    }

    /// How many classes each node keeps.
    pub fn kept(&self) -> usize {
        if self.is_dense {
            kept_classes(self.matrix.width, self.threshold.is_some())
        } else {
            self.matrix.width / 2
        }
    }

    /// Opens them for reading from any thread.
    pub fn open(&self) -> Result<PredictionsReader> {
        Ok(PredictionsReader {
            matrix: self.matrix.open()?,
            kept_of_dense: self.is_dense.then(|| self.kept()),
            threshold: self.threshold,
        })
    }
}

/// Open [`Predictions`].
pub struct PredictionsReader {
    matrix: MatrixReader,
    kept_of_dense: Option<usize>,
    threshold: Option<f32>,
}

impl PredictionsReader {
    fn rankings(&self, rows: Array2<f32>) -> Rankings {
        let ranked = self.kept_of_dense.map(|kept| rank(rows.view(), kept)).unwrap_or(rows);
        Rankings { ranked, threshold: self.threshold }
    }

    /// The rankings of a range of nodes.
    pub fn rows(&self, nodes: Range<usize>) -> Result<Rankings> {
        Ok(self.rankings(self.matrix.rows(nodes)?))
    }

    /// The rankings of `nodes`; quickest if they ascend.
    pub fn select(&self, nodes: &[u32]) -> Result<Rankings> {
        Ok(self.rankings(self.matrix.select(nodes)?))
    }
}

/// Some rows of [`Predictions`], in memory.
pub struct Rankings {
    /// The rows, as [`rank`] makes them.
    pub ranked: Array2<f32>,
    /// See [`Predictions::threshold`].
    pub threshold: Option<f32>,
}

impl Rankings {
    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.ranked.nrows()
    }

    /// The classes that the node at `index` keeps, the likeliest first.
    pub fn candidates(&self, index: usize) -> impl Iterator<Item = Candidate> {
        let pairs = row(&self.ranked, index).as_chunks().0.iter();
        pairs.map(|&[class, probability]| Candidate { class: class as u32, probability })
    }

    /// Its likeliest class.
    pub fn likeliest(&self, index: usize) -> Candidate {
        self.candidates(index).next().expect("a node keeps a class")
    }

    /// Its predicted classes: the likeliest, and any others that reach the threshold.
    pub fn chosen(&self, index: usize) -> impl Iterator<Item = Candidate> {
        let threshold = self.threshold.unwrap_or(f32::INFINITY);
        let others = self.candidates(index).skip(1);
        let others = others.take_while(move |other| other.probability >= threshold);
        [self.likeliest(index)].into_iter().chain(others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_likeliest_classes_are_kept_in_order_and_the_first_is_always_chosen() {
        let ranked = rank(ndarray::array![[0.3, 0.1, 0.4, 0.3]].view(), 3);
        let chosen = |threshold| {
            let rankings = Rankings { ranked: ranked.clone(), threshold };
            Vec::from_iter(rankings.chosen(0).map(|candidate| candidate.class))
        };
        assert_eq!(chosen(None), [2]);
        assert_eq!(chosen(Some(0.5)), [2]);
        assert_eq!(chosen(Some(0.0)), [2, 0, 3]);
    }
}
