//! The last model of an ensemble: it learns how far to trust each base model.
//!
//! It sees only a row's few likeliest classes, its *candidates*, and treats all classes alike, so
//! neither its size nor its cost grows with their number. A [`Blend`] weighs the base models'
//! scores, and with enough rows a [`Correction`] learns where the blend is wrong.

mod blend;
mod correction;
#[cfg(test)]
mod tests;

pub use self::blend::{Blend, Objective};
pub use self::correction::Correction;
use super::examples::Targets;
use super::link::Link;

/// What is known of some rows' candidates.
#[derive(Clone, Default)]
pub struct Candidates {
    /// The candidates of each row.
    pub per_row: usize,
    /// The values of each candidate: the base models' scores, then what may tell when to trust them.
    pub width: usize,
    /// The class of each. One past the last class stands for all that are no candidate.
    pub classes: Vec<u32>,
    /// Their values, end to end.
    pub values: Vec<f32>,
}

impl Candidates {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.classes.len() / self.per_row
    }

    /// The classes of one row's candidates.
    pub fn classes(&self, row: usize) -> &[u32] {
        &self.classes[row * self.per_row..][..self.per_row]
    }

    /// The values of each of one row's candidates.
    fn values(&self, row: usize) -> std::slice::ChunksExact<'_, f32> {
        let len = self.per_row * self.width;
        self.values[row * len..][..len].chunks_exact(self.width)
    }

    /// The same candidates, with just one model's scores.
    pub fn of_model(&self, model: usize) -> Self {
        let values = self.values.iter().skip(model).step_by(self.width).copied().collect();
        Self { per_row: self.per_row, width: 1, classes: self.classes.clone(), values }
    }

    /// The rows' `targets`, with each class replaced by its position among the candidates.
    pub fn positions(&self, targets: &Targets) -> Targets {
        let positions = |row: usize| {
            let classes = (0..).zip(self.classes(row));
            let found = classes.filter(|(_, class)| targets.of(row).contains(class));
            let mut found: Vec<u32> = found.map(|(position, _)| position).collect();
            if found.is_empty() && targets.link == Link::Softmax {
                found.push(self.per_row as u32 - 1);
            }
            found
        };
        Targets {
            set_of: (0..self.rows() as u32).collect(),
            sets: (0..self.rows()).map(positions).collect(),
            classes: self.per_row,
            link: targets.link,
        }
    }
}
