//! Limited-memory BFGS with a backtracking line search. The caller evaluates the function, so the
//! search can be saved between any two evaluations.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::math::vector::{add_scaled, dot};

const HISTORY: usize = 10;
/// The share of the slope's promise that a step must deliver (Armijo's condition).
const SUFFICIENT: f64 = 1e-4;
/// A step this short that still fails is lost in rounding.
const SHORTEST: f32 = 1e-3;

/// When a search ends.
#[derive(Clone, Copy)]
pub struct Stop {
    /// The most evaluations of the function.
    pub passes: usize,
    /// The share of the loss below which a move's gain is not worth another.
    pub tolerance: f64,
}

/// One past move, and how it changed the gradient.
#[derive(Serialize, Deserialize)]
struct Move {
    shift: Vec<f32>,
    change: Vec<f32>,
    curvature: f32,
}

/// The state of a minimisation.
#[derive(Serialize, Deserialize)]
pub struct Lbfgs {
    best: Vec<f32>,
    loss: Option<f64>,
    gradient: Vec<f32>,
    direction: Vec<f32>,
    step: f32,
    /// One over a guess at the second derivative by each parameter, up to a common factor.
    ease: Vec<f32>,
    history: VecDeque<Move>,
    /// How many moves in a row gained less than the tolerance.
    stalls: usize,
}

impl Lbfgs {
    /// The most memory that a search over so many parameters takes.
    pub fn bytes(parameters: usize) -> usize {
        4 * (parameters + 4) * (2 * HISTORY + 8)
    }

    /// A search from `start`. The nearer `curvatures` are to the second derivatives by each
    /// parameter, the fewer steps it takes.
    pub fn new(start: Vec<f32>, curvatures: impl IntoIterator<Item = f32>) -> Self {
        let (gradient, direction) = (vec![0.0; start.len()], vec![0.0; start.len()]);
        let ease = curvatures.into_iter().take(start.len()).map(f32::recip).collect();
        let history = VecDeque::new();
        Self { best: start, loss: None, gradient, direction, step: 0.0, ease, history, stalls: 0 }
    }

    /// Goes on from the best point with a function of similar curvature.
    pub fn restart(&mut self) {
        (self.loss, self.step, self.stalls) = (None, 0.0, 0);
    }

    /// The best point so far.
    pub fn best(&self) -> &[f32] {
        &self.best
    }

    /// The loss at the best point.
    pub fn loss(&self) -> f64 {
        self.loss.unwrap_or(f64::INFINITY)
    }

    /// The point to evaluate next.
    pub fn trial(&self) -> Vec<f32> {
        let mut point = self.best.clone();
        add_scaled(&mut point, self.step, &self.direction);
        point
    }

    /// Takes the loss and gradient at the [trial](Self::trial), and says whether to go on: not
    /// once two moves in a row lower the loss by less than the share `tolerance`.
    pub fn tell(&mut self, loss: f64, gradient: Vec<f32>, tolerance: f64) -> bool {
        if let Some(before) = self.loss {
            let promise = f64::from(self.step * dot(&self.gradient, &self.direction));
            if loss.is_nan() || loss > before + SUFFICIENT * promise {
                self.step *= 0.3;
                return self.step > SHORTEST;
            }
            let stalled = before - loss <= tolerance * before.abs();
            self.stalls = if stalled { self.stalls + 1 } else { 0 };
            self.remember(&gradient);
        }
        (self.best, self.loss, self.gradient) = (self.trial(), Some(loss), gradient);
        (self.direction, self.step) = (self.descent(), 1.0);
        self.stalls < 2
    }

    fn remember(&mut self, gradient: &[f32]) {
        let shift: Vec<f32> = self.direction.iter().map(|along| self.step * along).collect();
        let change: Vec<f32> = gradient.iter().zip(&self.gradient).map(|(a, b)| a - b).collect();
        let curvature = dot(&shift, &change);
        if curvature > 1e-20 {
            self.history.truncate(HISTORY - 1);
            self.history.push_front(Move { shift, change, curvature });
        }
    }

    /// The two-loop recursion: the estimated inverse Hessian times the negative gradient.
    fn descent(&self) -> Vec<f32> {
        let mut direction: Vec<f32> = self.gradient.iter().map(|derivative| -derivative).collect();
        let mut shares = Vec::new();
        for past in &self.history {
            let share = dot(&past.shift, &direction) / past.curvature;
            add_scaled(&mut direction, -share, &past.change);
            shares.push(share);
        }
        let eased =
            |values: &[f32]| Vec::from_iter(values.iter().zip(&self.ease).map(|(a, b)| a * b));
        direction = eased(&direction);
        let scale = match self.history.front() {
            Some(last) => last.curvature / dot(&last.change, &eased(&last.change)).max(1e-30),
            None => 1.0 / dot(&direction, &direction).sqrt().max(1.0),
        };
        direction.iter_mut().for_each(|along| *along *= scale);
        for (past, share) in self.history.iter().zip(shares).rev() {
            let back = dot(&past.change, &direction) / past.curvature;
            add_scaled(&mut direction, share - back, &past.shift);
        }
        direction
    }

    /// Searches from `start` to the end, for a caller that needs no checkpoint.
    pub fn minimise(
        start: Vec<f32>,
        stop: Stop,
        mut objective: impl FnMut(&[f32]) -> Result<(f64, Vec<f32>)>,
    ) -> Result<Self> {
        let mut search = Self::new(start, std::iter::repeat(1.0));
        for _ in 0..stop.passes {
            let (loss, gradient) = objective(&search.trial())?;
            if !search.tell(loss, gradient, stop.tolerance) {
                break;
            }
        }
        Ok(search)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_curved_valley() {
        let rosenbrock = |point: &[f32]| {
            let (x, off) = (point[0], point[1] - point[0] * point[0]);
            let loss = f64::from((1.0 - x).powi(2) + 10.0 * off * off);
            Ok((loss, vec![2.0 * (x - 1.0) - 40.0 * x * off, 20.0 * off]))
        };
        let stop = Stop { passes: 200, tolerance: 1e-9 };
        let search = Lbfgs::minimise(vec![-1.2, 1.0], stop, rosenbrock).unwrap();
        assert!(search.best().iter().all(|value| (value - 1.0).abs() < 1e-3));
    }
}
