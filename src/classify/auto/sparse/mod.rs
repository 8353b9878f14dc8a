//! The base models of sparse rows: a node's uncompressed features, or its links.

mod fit;

use foldhash::HashMap;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

pub use self::fit::FitSparse;
use super::base::BaseModel;
use super::inputs::{Inputs, NodeRows};
use crate::data::labels::FOLDS;
use crate::error::Result;
use crate::learn::sparse::linear::Linear;
use crate::learn::sparse::trees::Forest;
use crate::math::dense::rows_mut;
use crate::math::sparse::SparseRows;
use crate::storage::file::FileRef;

/// A model's columns, its weights, and its units or trees.
const FILES: [&str; 3] = ["columns.u32", "weights.i8", "model"];

/// What learns, and from which rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Learner {
    Logistic,
    Bayes,
    Trees,
    /// Logistic regression with a column for each neighbour.
    Links,
}

impl Learner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Logistic => "logistic regression on the features",
            Self::Bayes => "naive Bayes on the features",
            Self::Trees => "boosted trees on the features",
            Self::Links => "logistic regression on the links",
        }
    }

    /// Whether its rows exist.
    pub fn suits(self, inputs: &Inputs) -> bool {
        match self {
            Self::Logistic | Self::Trees => inputs.content.is_some(),
            Self::Bayes => inputs.content.as_ref().is_some_and(|content| content.has_counts()),
            Self::Links => inputs.graph.is_some(),
        }
    }

    fn outputs(self, classes: usize) -> usize {
        classes.min([509, 503, 487, 499][self as usize])
    }
}

/// The columns that a model knows, each with its position. They are those of its training rows, so
/// a model's size follows the labels.
struct Columns {
    /// So many first columns are all known, and need no look-up.
    leading: u32,
    others: HashMap<u32, u32>,
}

impl Columns {
    const BYTES_EACH: usize = 24;

    fn new(columns: &[u32]) -> Self {
        let placed = columns.iter().copied().zip(0..);
        let leading = placed.clone().take_while(|(column, position)| column == position).count();
        Self { leading: leading as u32, others: placed.skip(leading).collect() }
    }

    /// `rows` with just these columns, numbered by position.
    fn select(&self, rows: &SparseRows) -> SparseRows {
        let mut known = SparseRows::default();
        for (columns, values) in (0..rows.rows()).map(|at| rows.row(at)) {
            let leading = columns.iter().take_while(|&&column| column < self.leading).count();
            known.columns.extend_from_slice(&columns[..leading]);
            known.values.extend_from_slice(&values[..leading]);
            for (column, &value) in columns.iter().zip(values).skip(leading) {
                let position = (*column < self.leading).then_some(column);
                position
                    .or_else(|| self.others.get(column))
                    .into_iter()
                    .for_each(|&position| known.push(position, value));
            }
            known.end_row();
        }
        known
    }
}

enum Folds {
    Linear(Linear),
    Forests(Vec<Forest>),
}

/// A fitted model of sparse rows.
pub struct SparseModel {
    learner: Learner,
    outputs: usize,
    columns: Columns,
    folds: Folds,
}

impl SparseModel {
    pub fn load(
        learner: Learner,
        [columns, weights, model]: &[FileRef; 3],
        outputs: usize,
    ) -> Result<Self> {
        let folds = match learner {
            Learner::Trees => Folds::Forests(model.value()?),
            _ => Folds::Linear(Linear { units: model.values()?, weights: weights.values()? }),
        };
        Ok(Self { learner, outputs, columns: Columns::new(&columns.values()?), folds })
    }
}

impl BaseModel for SparseModel {
    fn scores(&self, rows: &NodeRows) -> Array2<f32> {
        let given = if self.learner == Learner::Links { &rows.links } else { &rows.features };
        let known = self.columns.select(given);
        let mut scores = Array2::zeros((known.rows(), FOLDS * self.outputs));
        for (at, scores) in rows_mut(scores.view_mut()).enumerate() {
            match &self.folds {
                Folds::Linear(linear) => linear.add_scores(known.row(at), scores),
                Folds::Forests(forests) => {
                    let folds = forests.iter().zip(scores.chunks_exact_mut(self.outputs));
                    folds.for_each(|(forest, scores)| forest.add_scores(known.row(at), scores));
                }
            }
        }
        scores
    }
}
