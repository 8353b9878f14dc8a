//! Multinomial naive Bayes, smoothed towards the columns' overall shares (a Dirichlet prior).

use crate::learn::examples::Targets;
use crate::math::sparse::SparseRows;

/// The prior's weight, against that of an average class.
const SMOOTHING: f32 = 0.2;

/// The total of each column in each class.
pub struct Totals {
    totals: Vec<f32>,
    classes: usize,
}

impl Totals {
    /// The totals of no rows.
    pub fn new(columns: usize, classes: usize) -> Self {
        Self { totals: vec![0.0; columns * classes], classes }
    }

    /// Adds the rows at `members`.
    pub fn add(&mut self, rows: &SparseRows, targets: &Targets, members: &[usize]) {
        for &member in members {
            let (columns, values) = rows.row(member);
            for (&column, &value) in columns.iter().zip(values) {
                for &class in targets.of(member) {
                    self.totals[column as usize * self.classes + class as usize] += value.max(0.0);
                }
            }
        }
    }

    /// For each column and class, the log of the column's share there over its share overall.
    pub fn into_weights(mut self) -> Vec<f32> {
        let mut sizes = vec![0.0; self.classes];
        for totals in self.totals.chunks_exact(self.classes) {
            sizes.iter_mut().zip(totals).for_each(|(size, &total)| *size += f64::from(total));
        }
        let all = sizes.iter().sum::<f64>() as f32;
        let prior = SMOOTHING * all / self.classes as f32;
        let weight = |seen: f32, size: f64| ((seen + prior) / (size as f32 + prior)).ln();
        let unseen: Vec<f32> = sizes.iter().map(|&size| weight(0.0, size)).collect();
        for totals in self.totals.chunks_exact_mut(self.classes) {
            let share = totals.iter().sum::<f32>() / all;
            for (class, total) in totals.iter_mut().enumerate().filter(|_| share > 0.0) {
                *total =
                    if *total > 0.0 { weight(*total / share, sizes[class]) } else { unseen[class] };
            }
        }
        self.totals
    }
}
