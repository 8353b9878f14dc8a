//! Kernel ridge regression on the classes' indicators.
//!
//! On a few rows it is exact. On more, scores are sums over some landmark rows (Nyström's method),
//! and the rows stream past: with `K` the kernel of rows and landmarks, `L` that of the landmarks
//! and `T` the centred targets, the weights solve `(K'K + ridge L) W = K'T`.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::examples::{Examples, Size, Targets};
use super::kernel::{BAND, Kernel, KernelModel};
use super::tiles::rows_per_tile;
use crate::error::Result;
use crate::math::dense::{
    ViewMut, add_gram, cholesky, par_add_product, product, rows_mut, solve_rows,
    solve_rows_transposed,
};
use crate::math::vector::dot;
use crate::parallel::pieces;

/// The rows whose kernel values exist at once.
pub const BATCH: usize = 1024;
/// Added to the landmarks' kernel, which is singular if two are alike.
const JITTER: f32 = 0.01;
/// Added to the system's diagonal, as a share of it, to outweigh single precision's rounding.
const ROUNDING: f32 = 2e-5;

/// The indicators of the classes of `rows`, less the classes' `shares`.
fn centred(targets: &Targets, shares: &Array1<f32>, rows: Range<usize>) -> Array2<f32> {
    let mut values = Array2::zeros((rows.len(), targets.classes)) - shares;
    for (values, row) in rows_mut(values.view_mut()).zip(rows) {
        targets.of(row).iter().for_each(|&class| values[class as usize] += 1.0);
    }
    values
}

/// Replaces the lower triangle by the Cholesky factor of the matrix plus `ridge` on its diagonal.
/// If rounding has left that indefinite, it tries larger ridges, from a copy in the upper triangle.
fn factorise(matrix: &mut Array2<f32>, mut ridge: f32) -> Result<()> {
    let diagonal = matrix.diag().to_owned();
    mirror(matrix.view_mut());
    loop {
        matrix.diag_mut().assign(&(&diagonal + ridge));
        match cholesky(matrix.view_mut()) {
            Err(_) if ridge < diagonal.sum() => ridge *= 10.0,
            result => return result,
        }
        mirror(matrix.view_mut().reversed_axes());
    }
}

/// Copies the lower triangle to the upper, in bands that stay in the cache.
fn mirror(mut matrix: ViewMut) {
    for band in pieces(0..matrix.nrows(), 16) {
        for column in 0..band.end {
            for row in band.start.max(column + 1)..band.end {
                matrix[[column, row]] = matrix[[row, column]];
            }
        }
    }
}

/// Solves the factorised system for each column of `sides`.
fn solve(factor: &Array2<f32>, mut sides: Array2<f32>) -> Array2<f32> {
    solve_rows(factor.view(), sides.view_mut().reversed_axes());
    solve_rows_transposed(factor.view(), sides.view_mut().reversed_axes());
    sides
}

/// The weights of `rows` in their exact model, whose scores are centred.
pub fn exact_weights(
    rows: Array2<f32>,
    targets: &Targets,
    rates: Vec<f32>,
    ridge: f32,
) -> Result<Array2<f32>> {
    let count = rows.nrows();
    let kernel = Kernel::new(rows.clone(), rates);
    let mut factor = Array2::zeros((count, count));
    let bands: Vec<_> =
        factor.axis_chunks_iter_mut(Axis(0), BAND).zip(pieces(0..count, BAND)).collect();
    bands.into_par_iter().with_max_len(1).for_each(|(values, band)| {
        kernel.fill(rows.slice(s![band.clone(), ..]), values.slice_move(s![.., ..band.end]));
    });
    drop(rows);
    factorise(&mut factor, ridge)?;
    Ok(solve(&factor, centred(targets, &targets.shares().into(), 0..count)))
}

/// The sums over rows that a landmark model is solved from.
#[derive(Serialize, Deserialize)]
pub struct System {
    kernel: Kernel,
    /// About the mean kernel value of each landmark. Without it, `K'K` would spend most of single
    /// precision on a constant.
    centre: Array1<f32>,
    shares: Array1<f32>,
    gram: Array2<f32>,
    moments: Array2<f32>,
    ridge: f32,
}

impl System {
    /// The size of a system of so many landmarks.
    pub fn bytes(landmarks: usize, size: Size) -> usize {
        4 * (landmarks + 2) * (landmarks + size.width + size.classes + 2) + 256
    }

    /// The memory that it works in besides.
    pub fn scratch(landmarks: usize, size: Size) -> usize {
        4 * (BATCH * (landmarks + size.classes)).max(landmarks * size.width)
    }

    /// A system that has seen no rows.
    pub fn new(landmarks: Array2<f32>, rates: Vec<f32>, ridge: f32, targets: &Targets) -> Self {
        let (count, kernel) = (landmarks.nrows(), Kernel::new(landmarks.clone(), rates));
        let mut gram = kernel.matrix(landmarks.view());
        let centre = (gram.sum_axis(Axis(0)) - 1.0) / count as f32;
        gram *= ridge;
        let moments = Array2::zeros((count, targets.classes));
        Self { kernel, centre, shares: targets.shares().into(), gram, moments, ridge }
    }

    /// The centred kernel values of `range`, into `values`.
    fn fill(&self, examples: Examples, range: Range<usize>, mut values: ViewMut) -> Result<()> {
        self.kernel.fill(examples.rows.read(range)?.view(), values.view_mut());
        values -= &self.centre;
        Ok(())
    }

    /// Adds the examples in `range`.
    pub fn add(&mut self, examples: Examples, range: Range<usize>) -> Result<()> {
        let tile = rows_per_tile(examples.rows.width());
        let mut buffer = Array2::zeros((BATCH.min(range.len()), self.kernel.points()));
        for batch in pieces(range, BATCH) {
            let mut values = buffer.slice_mut(s![..batch.len(), ..]);
            let tiles = values.axis_chunks_iter_mut(Axis(0), tile).zip(pieces(batch.clone(), tile));
            let tiles = tiles.collect::<Vec<_>>().into_par_iter();
            tiles.try_for_each(|(values, range)| self.fill(examples, range, values))?;
            add_gram(self.gram.view_mut(), values.view());
            let truth = centred(examples.targets, &self.shares, batch);
            par_add_product(self.moments.view_mut(), 1.0, values.t(), truth.view());
        }
        Ok(())
    }

    /// Solves it, once every row is added.
    pub fn solve(mut self) -> Result<Solved> {
        let ridge = JITTER * self.ridge + ROUNDING * self.gram.diag().mean().unwrap_or(0.0);
        factorise(&mut self.gram, ridge)?;
        let weights = solve(&self.gram, std::mem::take(&mut self.moments));
        Ok(Solved { system: self, weights })
    }
}

/// A landmark model that can still tell how it would score a row without it. Scores are centred.
pub struct Solved {
    system: System,
    weights: Array2<f32>,
}

impl Solved {
    /// How many rows a thread should [leave out](Self::leave_out) at a time.
    pub fn tile(&self, size: Size) -> usize {
        rows_per_tile(size.width.max(size.classes).max(self.system.kernel.points() / 3))
    }

    /// The scores of some added examples, each by a model without it. A row's fitted score holds
    /// the share `leverage` of its own target; this takes it out.
    pub fn leave_out(&self, examples: Examples, range: Range<usize>) -> Result<Array2<f32>> {
        let System { kernel, gram, shares, .. } = &self.system;
        let mut values = Array2::zeros((range.len(), kernel.points()));
        self.system.fill(examples, range.clone(), values.view_mut())?;
        let scores = product(values.view(), self.weights.view());
        solve_rows(gram.view(), values.view_mut());
        let leverage = rows_mut(values.view_mut()).map(|row| dot(row, row).min(0.99));
        let leverage = leverage.collect::<Array1<f32>>().insert_axis(Axis(1));
        Ok((scores - centred(examples.targets, shares, range) * &leverage) / (1.0 - leverage))
    }

    /// The model of all the rows.
    pub fn into_model(self) -> KernelModel {
        let bias = -self.system.centre.dot(&self.weights);
        KernelModel { kernel: self.system.kernel, weights: self.weights, bias }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::examples::copy_rows;
    use crate::learn::testing::{assert_close, blobs};

    const ROWS: usize = 150;

    #[test]
    fn exact_weights_solve_the_penalised_system() {
        let (rows, targets) = blobs(ROWS, 4, 3, 1.0);
        let weights = exact_weights(rows.clone(), &targets, vec![0.7; 4], 0.3).unwrap();
        let kernel = Kernel::new(rows.clone(), vec![0.7; 4]).matrix(rows.view());
        let truth = centred(&targets, &targets.shares().into(), 0..ROWS);
        assert_close(&(kernel.dot(&weights) + &weights * 0.3), &truth, 1e-3);
    }

    #[test]
    fn landmark_held_out_scores_match_refitting() {
        let (rows, targets) = blobs(ROWS, 4, 3, 1.0);
        let examples = Examples { rows: &rows, targets: &targets };
        let fit = |skipped: Range<usize>| {
            let mut system =
                System::new(rows.slice(s![..40, ..]).to_owned(), vec![0.7; 4], 0.3, &targets);
            system.add(examples, 0..skipped.start).unwrap();
            system.add(examples, skipped.end..ROWS).unwrap();
            system.solve().unwrap()
        };
        let held_out = fit(0..0).leave_out(examples, 0..ROWS).unwrap();
        for out in [0, 70, 149] {
            let refitted = fit(out..out + 1).into_model().scores(rows.slice(s![out..=out, ..]));
            assert_close(&copy_rows(held_out.view(), &[out]), &refitted, 1e-3);
        }
    }

    #[test]
    fn an_indefinite_system_gets_a_larger_ridge() {
        let mut matrix = ndarray::array![[1.0, 0.0], [1.05, 1.0]];
        factorise(&mut matrix, 0.01).unwrap();
        assert!((matrix[[0, 0]] * matrix[[1, 0]] - 1.05).abs() < 1e-5);
        assert!((matrix[[0, 0]].powi(2) - 1.1).abs() < 1e-5);
    }
}
