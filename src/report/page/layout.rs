//! Places vectors in the plane so that near ones stay near, as LargeVis and UMAP do: neighbours
//! attract, and random pairs repel.

use ndarray::{Array2, Axis};

use crate::math::dense::product;
use crate::math::random::Random;
use crate::similar::nearest_rows;

pub type Point = [f32; 2];

const NEIGHBOURS: usize = 8;
const ROUNDS: usize = 100;
const REPULSIONS: usize = 2;
/// The weight of each random pair. With less, clusters shrink until their dots hide each other.
const REPULSION: f32 = 6.0;
/// The spread of the first layout, in units of the distance at which attraction is strongest.
const SPREAD: f32 = 5.0;

/// The two principal components, by power iteration. Starting there keeps the large shapes.
fn principal_plane(rows: &Array2<f32>, random: &mut Random) -> Vec<Point> {
    let mut plane = Array2::from_shape_simple_fn((rows.nrows(), 2), || random.within(1.0));
    for _ in 0..8 {
        let axes = product(rows.t(), plane.view());
        // The noise keeps equal rows apart, and an axis alive when the rows span only a line.
        plane = product(rows.view(), axes.view()).mapv(|value| value + random.within(1e-2));
        plane -= &plane.mean_axis(Axis(0)).expect("there are rows");
        for axis in 0..2 {
            let first = plane.column(0).to_owned();
            let mut column = plane.column_mut(axis);
            let overlap = if axis == 0 { 0.0 } else { first.dot(&column) };
            column.scaled_add(-overlap, &first);
            column /= column.dot(&column).sqrt().max(1e-12);
        }
    }
    let scale = SPREAD * (rows.nrows() as f32).sqrt();
    plane.outer_iter().map(|point| [scale * point[0], scale * point[1]]).collect()
}

/// The step of `own` away from `other`: their difference times `force` of its square, bounded.
fn step(own: Point, other: Point, rate: f32, force: impl Fn(f32) -> f32) -> Point {
    let apart = [own[0] - other[0], own[1] - other[1]];
    let force = force(apart[0] * apart[0] + apart[1] * apart[1]);
    apart.map(|apart| rate * (force * apart).clamp(-4.0, 4.0))
}

/// Scales each axis to run from 0 to 1.
fn fill_square(points: &mut [Point]) {
    for axis in 0..2 {
        let values = points.iter().map(|point| point[axis]);
        let least = values.clone().fold(f32::MAX, f32::min);
        let most = values.fold(f32::MIN, f32::max);
        for point in &mut *points {
            point[axis] = if most > least { (point[axis] - least) / (most - least) } else { 0.5 };
        }
    }
}

/// A point in the unit square for each of `rows`, which have unit length.
pub fn place(rows: &Array2<f32>) -> Vec<Point> {
    if rows.is_empty() {
        return Vec::new();
    }
    let mut random = Random::new(&[0]);
    let neighbours = nearest_rows(rows, NEIGHBOURS);
    let mut points = principal_plane(rows, &mut random);
    for round in 0..ROUNDS {
        let rate = 1.0 - round as f32 / ROUNDS as f32;
        // Successive steps move different points, so the processor can overlap them.
        for rank in 0..neighbours[0].len() {
            for (own, other) in neighbours.iter().map(|near| near[rank]).enumerate() {
                // The gradients of ln(q) and ln(1 - q), where q = 1 / (1 + squared distance).
                let pull = step(points[own], points[other], rate, |square| -2.0 / (1.0 + square));
                let mut moved = [0, 1].map(|axis| points[own][axis] + pull[axis]);
                points[other] = [0, 1].map(|axis| points[other][axis] - pull[axis]);
                for _ in 0..REPULSIONS {
                    let force = |square| 2.0 * REPULSION / ((0.01 + square) * (1.0 + square));
                    let push = step(points[own], points[random.below(points.len())], rate, force);
                    moved = [0, 1].map(|axis| moved[axis] + push[axis]);
                }
                points[own] = moved;
            }
        }
    }
    fill_square(&mut points);
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_stay_apart_and_odd_samples_stay_inside() {
        let mut random = Random::new(&[1]);
        let value = |(row, at): (usize, usize)| f32::from(row % 6 == at) + random.within(0.15);
        let points = place(&Array2::from_shape_fn((300, 12), value));
        for (own, [x, y]) in points.iter().enumerate() {
            let distance =
                |&other: &usize| (points[other][0] - x).hypot(points[other][1] - y).to_bits();
            let nearest = (0..300).filter(|&other| other != own).min_by_key(distance);
            assert_eq!(nearest.map(|other| other % 6), Some(own % 6));
        }
        for count in [0, 1, 2, 40] {
            let points = place(&Array2::ones((count, 1)));
            assert!(
                points.len() == count && points.concat().iter().all(|at| (0.0..=1.0).contains(at))
            );
        }
    }
}
