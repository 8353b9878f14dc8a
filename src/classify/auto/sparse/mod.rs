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
use crate::learn::sparse::Row;
use crate::learn::sparse::linear::Linear;
use crate::learn::sparse::trees::Forest;
use crate::math::dense::{flat, rows_mut};
use crate::math::packed::Affine;
use crate::math::sparse::SparseRows;
use crate::storage::file::FileRef;

/// A model's columns, its weights, and its units or trees.
const FILES: [&str; 3] = ["columns.u32", "weights.i8", "model"];
/// A model with more weights keeps them as bytes.
const MOST_DENSE_WEIGHTS: usize = 1 << 20;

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

    /// Whether its rows fill so many of a model's `columns` that dense products are quicker.
    fn is_dense(self, inputs: &Inputs, columns: usize) -> bool {
        let weights = columns * FOLDS * self.outputs(inputs.layout.classes);
        self == Self::Logistic
            && columns <= 2 * inputs.feature_cells()
            && (1..=MOST_DENSE_WEIGHTS).contains(&weights)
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
    /// A linear model of so many columns.
    Dense(Affine, usize),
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
        inputs: &Inputs,
    ) -> Result<Self> {
        let columns: Vec<u32> = columns.values()?;
        let linear =
            || -> Result<_> { Ok(Linear { units: model.values()?, weights: weights.values()? }) };
        let folds = match learner {
            Learner::Trees => Folds::Forests(model.value()?),
            _ if learner.is_dense(inputs, columns.len()) => {
                Folds::Dense(linear()?.dense(FOLDS * outputs), columns.len())
            }
            _ => Folds::Linear(linear()?),
        };
        Ok(Self { learner, outputs, columns: Columns::new(&columns), folds })
    }
}

impl BaseModel for SparseModel {
    fn scores(&self, rows: &NodeRows) -> Array2<f32> {
        let given = if self.learner == Learner::Links { &rows.links } else { &rows.features };
        let known = self.columns.select(given);
        let by_row = |width, fill: &dyn Fn(Row, &mut [f32])| {
            let mut all = Array2::zeros((known.rows(), width));
            rows_mut(all.view_mut()).enumerate().for_each(|(at, row)| fill(known.row(at), row));
            all
        };
        match &self.folds {
            Folds::Linear(linear) => {
                by_row(FOLDS * self.outputs, &|row, scores| linear.add_scores(row, scores))
            }
            &Folds::Dense(ref affine, width) => {
                let dense = by_row(width, &|(columns, values), row| {
                    columns.iter().zip(values).for_each(|(&at, value)| row[at as usize] += value)
                });
                affine.apply(flat(&dense), width)
            }
            Folds::Forests(forests) => by_row(FOLDS * self.outputs, &|row, scores| {
                let folds = forests.iter().zip(scores.chunks_exact_mut(self.outputs));
                folds.for_each(|(forest, scores)| forest.add_scores(row, scores));
            }),
        }
    }
}
