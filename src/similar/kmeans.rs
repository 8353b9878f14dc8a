//! Spherical k-means: clusters of rows by their cosine with each cluster's mean direction.

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use crate::data::matrix::tile_rows;
use crate::error::Result;
use crate::math::dense::{View, flat, product, row, rows_mut};
use crate::math::random::Permutation;
use crate::math::vector::{add_scaled, arg_max, set_length};
use crate::progress::Progress;

/// `choose` of each row's dot products with the `centroids`, on all threads.
pub fn map_cosines<T: Send>(
    rows: View,
    centroids: View,
    choose: impl Fn(&[f32]) -> T + Sync,
) -> Vec<T> {
    let step = (2 * tile_rows(centroids.nrows())).min(256);
    let tile = |top: usize| {
        let cosines = product(rows.slice(s![top..rows.nrows().min(top + step), ..]), centroids.t());
        Vec::from_iter(flat(&cosines).chunks(centroids.nrows()).map(&choose))
    };
    (0..rows.nrows()).into_par_iter().step_by(step).flat_map_iter(tile).collect()
}

/// The nearest centroid to each row.
pub fn assign(rows: View, centroids: View) -> Vec<u16> {
    map_cosines(rows, centroids, |cosines| arg_max(cosines) as u16)
}

/// The sum of the rows in each of `count` clusters.
pub fn sums(rows: &Array2<f32>, clusters: &[u16], count: usize) -> Array2<f32> {
    let mut sums = Array2::zeros((count, rows.ncols()));
    let mut targets = Vec::from_iter(rows_mut(sums.view_mut()));
    for (at, &cluster) in clusters.iter().enumerate() {
        add_scaled(targets[cluster as usize], 1.0, row(rows, at));
    }
    sums
}

/// Improves `centroids` for `rounds` at most. One that loses all its rows becomes zero.
pub fn refine(
    rows: &Array2<f32>,
    mut centroids: Array2<f32>,
    rounds: usize,
    progress: &Progress,
) -> Result<Array2<f32>> {
    let mut before = Vec::new();
    for _ in 0..rounds {
        progress.check()?;
        let clusters = assign(rows.view(), centroids.view());
        if clusters == before {
            break;
        }
        centroids = sums(rows, &clusters, centroids.nrows());
        rows_mut(centroids.view_mut()).for_each(|centroid| set_length(centroid, 1.0));
        before = clusters;
    }
    Ok(centroids)
}

/// `count` centroids of `rows`, which are at least as many and have unit length.
pub fn fit(
    rows: &Array2<f32>,
    count: usize,
    rounds: usize,
    seed: u64,
    progress: &Progress,
) -> Result<Array2<f32>> {
    let first = Permutation::new(rows.nrows(), &[seed]).range(0..count);
    refine(rows, rows.select(Axis(0), &first), rounds, progress)
}
