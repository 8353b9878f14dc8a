//! Sums a gradient on all threads, with the same bytes on any number of them.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::Result;
use crate::parallel::{part, pieces};

/// Gradients that threads add to apart. Their number is fixed, and so is the order of their sum.
pub struct Lanes(Vec<Vec<f32>>);

impl Lanes {
    /// `count` zero gradients of so many parameters.
    pub fn new(count: usize, parameters: usize) -> Self {
        Self(vec![vec![0.0; parameters]; count])
    }

    /// Lets `add` add to each lane, and returns the sums of its losses and of the lanes. The caller
    /// must zero the latter before it sums again.
    pub fn sum(
        &mut self,
        add: impl Fn(usize, &mut [f32]) -> Result<f64> + Sync,
    ) -> Result<(f64, &mut [f32])> {
        let lanes = self.0.par_iter_mut().enumerate();
        let losses: Vec<f64> =
            lanes.map(|(index, lane)| add(index, lane)).collect::<Result<_>>()?;
        let (total, others) = self.0.split_first_mut().expect("there is a lane");
        for lane in others {
            total
                .iter_mut()
                .zip(lane)
                .for_each(|(sum, derivative)| *sum += std::mem::take(derivative));
        }
        Ok((losses.iter().sum(), total))
    }

    /// The loss and gradient of so many `rows`, which `add` takes a `tile` at a time.
    pub fn sum_tiles(
        mut self,
        rows: usize,
        tile: usize,
        add: impl Fn(Range<usize>, &mut [f32]) -> Result<f64> + Sync,
    ) -> Result<(f64, Vec<f32>)> {
        let count = self.0.len();
        let (loss, gradient) = self.sum(|lane, gradient| {
            pieces(part(rows, count, lane), tile).map(|tile| add(tile, gradient)).sum()
        })?;
        Ok((loss, gradient.to_vec()))
    }
}
