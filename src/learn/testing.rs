//! Generated examples and numeric checks, for unit tests.

use ndarray::Array2;

use super::examples::Targets;
use crate::math::random::Random;

/// Rows scattered by `noise` around a centre for each class.
pub fn blobs(rows: usize, width: usize, classes: usize, noise: f32) -> (Array2<f32>, Targets) {
    let mut random = Random::new(&[width as u64]);
    let centres = Array2::from_shape_simple_fn((classes, width), || random.within(1.0));
    let value = |(row, column)| centres[[row % classes, column]] + random.within(noise);
    let class_of = (0..rows).map(|row| (row % classes) as u32).collect();
    (Array2::from_shape_fn((rows, width), value), Targets::single(class_of, classes))
}

/// Compares two matrices, value by value.
#[track_caller]
pub fn assert_close(found: &Array2<f32>, expected: &Array2<f32>, tolerance: f32) {
    assert_eq!(found.dim(), expected.dim());
    assert!((found - expected).iter().all(|error| error.abs() < tolerance), "{found}\n{expected}");
}

/// Compares the gradient of `objective` at `point` with central differences.
#[track_caller]
pub fn assert_gradient(point: &[f32], objective: impl Fn(&[f32]) -> (f64, Vec<f32>)) {
    for (index, derivative) in objective(point).1.into_iter().enumerate() {
        let loss_at = |shift: f32| {
            let mut moved = point.to_vec();
            moved[index] += shift;
            objective(&moved).0
        };
        let numeric = ((loss_at(1e-3) - loss_at(-1e-3)) / 2e-3) as f32;
        assert!(
            (numeric - derivative).abs() < 0.02 * (1.0 + derivative.abs()),
            "{index}: {numeric}, {derivative}"
        );
    }
}

/// Runs `work` in a pool of that many threads.
pub fn on_threads<T: Send>(count: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap().install(work)
}
