//! A matrix that is laid out once, for products with many small tiles of rows.
//!
//! A general product packs its right side anew for each call, which for a few dozen rows takes as
//! long as multiplying them.

use fearless_simd::prelude::*;
use ndarray::Array2;

use super::dense::{View, flat_mut};
use super::vector::vectorised;

/// The columns of a panel: four of the widest vectors.
const PANEL: usize = 64;
/// The rows whose sums are in registers at once.
const ROWS: usize = 6;

/// One input's weights for the outputs of a panel.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Weights([f32; PANEL]);

/// The map `rows * weights + biases`.
pub struct Affine {
    inputs: usize,
    outputs: usize,
    /// For each panel its biases, and then the weights of each input.
    panels: Vec<Weights>,
}

impl Affine {
    /// Lays out `weights`, which has a row for each output.
    pub fn new(weights: View, biases: &[f32]) -> Self {
        let (outputs, inputs) = weights.dim();
        let mut panels = vec![Weights([0.0; PANEL]); outputs.div_ceil(PANEL) * (1 + inputs)];
        for (output, (weights, bias)) in weights.outer_iter().zip(biases).enumerate() {
            let panel = &mut panels[output / PANEL * (1 + inputs)..];
            for (packed, &weight) in panel.iter_mut().zip([bias].into_iter().chain(weights)) {
                packed.0[output % PANEL] = weight;
            }
        }
        Self { inputs, outputs, panels }
    }

    /// The outputs of `rows`, which lie end to end, on this thread. Those of a row do not depend on
    /// the rows beside it. The inputs from `first_sparse` on are skipped where they are zero.
    pub fn apply(&self, rows: &[f32], first_sparse: usize) -> Array2<f32> {
        let first_sparse = first_sparse.min(self.inputs);
        let rows = Vec::from_iter(rows.chunks_exact(self.inputs));
        let mut all = Array2::zeros((rows.len(), self.outputs));
        let results = flat_mut(&mut all);
        vectorised!(simd => {
            let cells = Cells::of(simd, &rows, first_sparse);
            for (index, panel) in self.panels.chunks_exact(1 + self.inputs).enumerate() {
                let left = index * PANEL;
                let columns = PANEL.min(self.outputs - left);
                for top in (0..rows.len()).step_by(ROWS) {
                    let group = std::array::from_fn(|at| rows[(top + at).min(rows.len() - 1)]);
                    let mut sums = dense_sums(simd, group, &panel[..=first_sparse], columns);
                    for (row, sums) in (top..rows.len()).zip(&mut sums) {
                        add_cells(simd, sums, cells.of_row(row), &panel[1..]);
                        results[row * self.outputs + left..][..columns].copy_from_slice(&sums[..columns]);
                    }
                }
            }
        });
        all
    }
}

/// The inputs that are not zero, row after row.
struct Cells {
    cells: Vec<(u32, f32)>,
    starts: Vec<usize>,
}

impl Cells {
    #[inline(always)]
    fn of<S: Simd>(simd: S, rows: &[&[f32]], first: usize) -> Self {
        let mut cells = Vec::new();
        let mut starts = vec![0];
        for row in rows {
            let vectors = row[first..].chunks_exact(S::f32s::LEN);
            let rest = row.len() - vectors.remainder().len()..row.len();
            for (index, values) in vectors.enumerate() {
                let mut filled = S::f32s::from_slice(simd, values).simd_ne(0.0).to_bitmask();
                while filled != 0 {
                    let input = first + index * S::f32s::LEN + filled.trailing_zeros() as usize;
                    cells.push((input as u32, row[input]));
                    filled &= filled - 1;
                }
            }
            cells.extend(rest.map(|input| (input as u32, row[input])));
            starts.push(cells.len());
        }
        Self { cells, starts }
    }

    #[inline(always)]
    fn of_row(&self, row: usize) -> &[(u32, f32)] {
        &self.cells[self.starts[row]..self.starts[row + 1]]
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32; PANEL], vector: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[vector * S::f32s::LEN..][..S::f32s::LEN])
}

/// The first `columns` outputs of a panel, from as many inputs as it has weights for.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "loops of fixed length are unrolled into registers")]
fn dense_sums<S: Simd>(
    simd: S,
    rows: [&[f32]; ROWS],
    panel: &[Weights],
    columns: usize,
) -> [[f32; PANEL]; ROWS] {
    // Only the widest instruction set has registers for four vectors of each row.
    let vectors = if S::f32s::LEN == 16 { 4 } else { 2 };
    let (biases, weights) = (&panel[0].0, &panel[1..]);
    let rows = rows.map(|row| &row[..weights.len()]);
    let mut all = [[0.0; PANEL]; ROWS];
    for part in 0..(PANEL / (vectors * S::f32s::LEN)).min(columns.div_ceil(vectors * S::f32s::LEN))
    {
        let mut sums = [[S::f32s::splat(simd, 0.0); 4]; ROWS];
        for v in 0..vectors {
            for r in 0..ROWS {
                sums[r][v] = load(simd, biases, part * vectors + v);
            }
        }
        for input in 0..weights.len() {
            for r in 0..ROWS {
                let value = S::f32s::splat(simd, rows[r][input]);
                for v in 0..vectors {
                    sums[r][v] = load(simd, &weights[input].0, part * vectors + v)
                        .mul_add(value, sums[r][v]);
                }
            }
        }
        for r in 0..ROWS {
            for v in 0..vectors {
                let first = (part * vectors + v) * S::f32s::LEN;
                sums[r][v].store_slice(&mut all[r][first..][..S::f32s::LEN]);
            }
        }
    }
    all
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "loops of fixed length are unrolled into registers")]
fn add_cells<S: Simd>(simd: S, sums: &mut [f32; PANEL], cells: &[(u32, f32)], weights: &[Weights]) {
    let vectors = PANEL / S::f32s::LEN;
    let mut held = [S::f32s::splat(simd, 0.0); PANEL / 4];
    for v in 0..vectors {
        held[v] = load(simd, sums, v);
    }
    for &(input, value) in cells {
        let weights = &weights[input as usize].0;
        for v in 0..vectors {
            held[v] = load(simd, weights, v).mul_add(value, held[v]);
        }
    }
    for v in 0..vectors {
        held[v].store_slice(&mut sums[v * S::f32s::LEN..][..S::f32s::LEN]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::dense::{flat, product};
    use crate::math::random::Random;

    #[test]
    fn it_gives_the_general_product_for_any_shape() {
        let mut random = Random::new(&[1]);
        for (count, inputs, outputs, first_sparse) in
            [(1, 1, 1, 1), (7, 50, 65, 9), (13, 40, 172, 99), (0, 3, 2, 0)]
        {
            let mut value = |share| if random.unit() < share { random.within(1.0) } else { 0.0 };
            let rows = Array2::from_shape_simple_fn((count, inputs), || value(0.6));
            let weights = Array2::from_shape_simple_fn((outputs, inputs), || value(1.0));
            let biases = ndarray::Array1::from_shape_simple_fn(outputs, || value(1.0));
            let affine = Affine::new(weights.view(), &biases.to_vec());
            let errors = affine.apply(flat(&rows), first_sparse)
                - product(rows.view(), weights.t())
                - &biases;
            assert!(errors.iter().all(|error| error.abs() < 1e-4));
        }
    }
}
