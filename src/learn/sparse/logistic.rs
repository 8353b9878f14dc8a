//! Logistic regression by stochastic descent, with an Adagrad rate for each column.

use super::Row;
use crate::error::Result;
use crate::learn::examples::Targets;
use crate::math::random::Random;
use crate::math::sparse::SparseRows;
use crate::math::vector::{add_rows, add_scaled, dot, vectorised};
use crate::progress::Progress;

const RATE: f32 = 0.5;
/// The squared gradient that each column starts with, which bounds its first step.
const FIRST_SQUARE: f32 = 0.01;

/// A model in training. Stopping after a few epochs is the only penalty on its weights.
pub struct Descent {
    /// A weight for each column and class.
    pub weights: Vec<f32>,
    squares: Vec<f32>,
    prior: Vec<f32>,
    random: Random,
}

impl Descent {
    /// A model that scores every row by the `prior`.
    pub fn new(columns: usize, prior: Vec<f32>, random: Random) -> Self {
        let weights = vec![0.0; columns * prior.len()];
        Self { weights, squares: vec![FIRST_SQUARE; columns], prior, random }
    }

    /// Passes once over the rows at `members`.
    pub fn epoch(
        &mut self,
        rows: &SparseRows,
        targets: &Targets,
        members: &mut [usize],
        progress: &Progress,
    ) -> Result<()> {
        let mut errors = self.prior.clone();
        self.random.shuffle(members);
        for batch in members.chunks(1024) {
            progress.check()?;
            for &member in batch {
                let (columns, values) = rows.row(member);
                errors.copy_from_slice(&self.prior);
                add_rows(&mut errors, &self.weights, columns, values);
                targets.link.loss(&mut errors, targets.of(member));
                self.descend((columns, values), &errors);
            }
        }
        Ok(())
    }

    fn descend(&mut self, (columns, values): Row, errors: &[f32]) {
        let square = dot(errors, errors);
        // A row that is right already would only make slow subnormal numbers.
        if square < 1e-10 {
            return;
        }
        vectorised!(_ => for (&column, &value) in columns.iter().zip(values) {
            let column = column as usize;
            self.squares[column] += value * value * square;
            let step = -RATE * value / self.squares[column].sqrt();
            add_scaled(&mut self.weights[column * errors.len()..], step, errors);
        })
    }
}
