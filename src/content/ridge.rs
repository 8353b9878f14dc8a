//! Ridge regression of many targets on sparse rows, by conjugate gradients.
//!
//! The weights are `X' A`, where `(X X' + λ I) A = Y`. That has an unknown for each row, and the
//! rows are far fewer than the words.

use ndarray::{Array2, s};

use super::products::par_add_product;
use crate::error::Result;
use crate::math::dense::{View, flat};
use crate::math::sparse::SparseRows;
use crate::math::vector::dot;
use crate::parallel::pieces;
use crate::progress::Progress;

/// λ, for rows of unit length.
const PENALTY: f32 = 0.5;
pub const ITERATIONS: usize = 24;
/// The targets that are solved for together.
const BLOCK: usize = 32;
/// The memory for each column of the rows.
pub const COLUMN_BYTES: usize = 4 * BLOCK + 16;

/// The memory for a row of so many `cells`: it and its transpose, and four vectors of the method.
pub fn row_bytes(cells: usize) -> usize {
    3 * 8 * cells + 4 * 4 * BLOCK
}

/// Adds to `weights` those that best take `rows` to `targets`.
pub fn add_solution(
    weights: &mut Array2<f32>,
    rows: &SparseRows,
    targets: View,
    progress: &Progress,
) -> Result<()> {
    let transposed = rows.transpose(0..rows.rows(), weights.nrows());
    for block in pieces(0..targets.ncols(), BLOCK) {
        let mut by_column = Array2::zeros((weights.nrows(), block.len()));
        let mut solution = Array2::zeros((rows.rows(), block.len()));
        let mut residual = targets.slice(s![.., block.clone()]).as_standard_layout().into_owned();
        let mut direction = residual.clone();
        let mut square = dot(flat(&residual), flat(&residual));
        for _ in 0..ITERATIONS {
            progress.check()?;
            if square < 1e-12 {
                break;
            }
            by_column.fill(0.0);
            par_add_product(by_column.view_mut(), &transposed, 0, &direction);
            let mut image = &direction * PENALTY;
            par_add_product(image.view_mut(), rows, 0, &by_column);
            let step = square / dot(flat(&direction), flat(&image));
            solution.scaled_add(step, &direction);
            residual.scaled_add(-step, &image);
            let before = std::mem::replace(&mut square, dot(flat(&residual), flat(&residual)));
            direction = direction * (square / before) + &residual;
        }
        par_add_product(weights.slice_mut(s![.., block]), &transposed, 0, &solution);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::content::tests::sparse;
    use crate::math::random::Random;

    #[test]
    fn the_solution_has_no_gradient() {
        let mut random = Random::new(&[3]);
        let rows = Array2::from_shape_simple_fn((200, 90), || 0.3 * f32::from(random.unit() < 0.1));
        let targets = Array2::from_shape_simple_fn((200, 40), || random.within(1.0));
        let mut weights = Array2::zeros((90, 40));
        add_solution(&mut weights, &sparse(&rows), targets.view(), &Progress::default()).unwrap();
        let gradient = rows.t().dot(&(rows.dot(&weights) - &targets)) + &weights * PENALTY;
        assert!(gradient.iter().all(|value| value.abs() < 1e-3));
    }
}
