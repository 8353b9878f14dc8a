//! Tests of the stages together, on synthetic features.

use ndarray::{Array2, Axis, array, s};

use super::*;
use crate::budget::MIB;
use crate::engine::any_stage::AnyStage;
use crate::engine::stage::{Files, Limits};
use crate::engine::testing::TestDriver;
use crate::learn::testing::{assert_close, on_threads};
use crate::math::dense::top_eigenvectors;
use crate::math::random::Random;

pub fn sparse(matrix: &Array2<f32>) -> SparseRows {
    let mut rows = SparseRows::default();
    for row in matrix.rows() {
        let cells = (0..).zip(row).filter(|(_, value)| **value != 0.0);
        cells.for_each(|(column, &value)| rows.push(column, value));
        rows.end_row();
    }
    rows
}

pub fn dense(rows: &SparseRows, columns: usize) -> Array2<f32> {
    let mut matrix = Array2::zeros((rows.rows(), columns));
    for index in 0..rows.rows() {
        let (columns, values) = rows.row(index);
        columns.iter().zip(values).for_each(|(&at, &value)| matrix[[index, at as usize]] = value);
    }
    matrix
}

/// Word counts of four topics, sorted by topic as users' files often are. Every 50th row is empty.
fn documents(rows: usize, columns: usize) -> SparseRows {
    let (mut random, mut documents) = (Random::new(&[5]), SparseRows::default());
    for index in 0..rows {
        let mut word = |at: usize| match at % 2 {
            0 => 4 * random.below(12) + 4 * index / rows,
            _ => random.below(columns),
        };
        let mut words: Vec<_> = (0..if index % 50 == 7 { 0 } else { 24 }).map(&mut word).collect();
        words.sort_unstable();
        words
            .chunk_by(|a, b| a == b)
            .for_each(|same| documents.push(same[0] as u32, same.len() as f32));
        documents.end_row();
    }
    documents
}

/// Signed values of four topics, on columns of very different scales.
fn measurements(rows: usize, columns: usize) -> SparseRows {
    let mut random = Random::new(&[6]);
    sparse(&Array2::from_shape_fn((rows, columns), |(index, column)| {
        let signal = f32::from(column % 4 == 4 * index / rows);
        if index % 50 == 7 { 0.0 } else { (signal + random.within(0.7)) * (1 + column) as f32 }
    }))
}

fn run(
    driver: &mut TestDriver,
    rows: &SparseRows,
    columns: usize,
    method: Method,
    width: usize,
) -> (Embedded, Array2<f32>) {
    let features = driver.features(rows, columns);
    let embedded = embed(driver, &features, 0, method, width, 1).unwrap();
    let vectors = embedded.vectors.open().unwrap().rows(0..rows.rows()).unwrap();
    (embedded, vectors)
}

/// The share of rows with content that lie nearest to the mean of their own quarter.
fn topic_accuracy(vectors: &Array2<f32>) -> f64 {
    let quarter = vectors.nrows() / 4;
    let topics = vectors.axis_chunks_iter(Axis(0), quarter);
    let means: Vec<_> = topics.map(|rows| rows.mean_axis(Axis(0)).unwrap()).collect();
    let is_right = |index: &usize| {
        let distance = |topic: usize| (&vectors.row(*index) - &means[topic]).pow2().sum();
        (0..4).all(|topic| distance(index / quarter) <= distance(topic))
    };
    let filled: Vec<_> = (0..vectors.nrows()).filter(|index| index % 50 != 7).collect();
    filled.iter().copied().filter(is_right).count() as f64 / filled.len() as f64
}

#[test]
fn counts_get_scikit_learns_tf_idf_of_their_square_roots() {
    let mut counts = Array2::zeros((3, 9));
    counts.slice_mut(s![.., ..3]).assign(&array![
        [4.0, 1.0, 0.0],
        [1.0, 0.0, 0.0],
        [2.0, 0.0, 9.0]
    ]);
    let mut driver = TestDriver::new(24 * MIB);
    let (embedded, _) = run(&mut driver, &sparse(&counts), 9, Method::Pca, 2);
    let weighted = dense(&embedded.weighting().unwrap().apply(&sparse(&counts)), 3);
    assert_close(
        &weighted,
        &array![[0.76323, 0.64613, 0.0], [1.0, 0.0, 0.0], [0.26822, 0.0, 0.96336]],
        1e-5,
    );
}

#[test]
fn dense_values_get_scikit_learns_standardised_components() {
    let values = array![[2020., -1., 0.], [2021., 0.5, 3.], [2025., 2., 1.], [2019., 0., 7.]];
    let mut driver = TestDriver::new(24 * MIB);
    let (embedded, vectors) = run(&mut driver, &sparse(&values), 3, Method::Pca, 8);
    assert_eq!(
        embedded.summary.method,
        "standardised columns of dense features, then PCA to 3 columns"
    );
    assert_close(
        &(vectors * 3f32.sqrt()),
        &array![
            [-0.76182, -1.54447, 0.0312],
            [-0.04229, 0.13638, -0.117],
            [2.30804, 0.24839, 0.03879],
            [-1.50394, 1.1597, 0.04701]
        ],
        1e-3,
    );
}

#[test]
fn both_solvers_find_the_leading_variances() {
    for columns in [90, 700] {
        let (mut driver, rows) = (TestDriver::new(64 * MIB), documents(600, columns));
        let (embedded, vectors) = run(&mut driver, &rows, columns, Method::Pca, 64);
        let filled: Vec<_> = (0..600).filter(|index| index % 50 != 7).collect();
        let weighted = dense(&embedded.weighting().unwrap().apply(&rows), columns);
        let weighted = weighted.select(Axis(0), &filled);
        let centred = &weighted - &weighted.mean_axis(Axis(0)).unwrap();
        let (exact, _) = top_eigenvectors(centred.t().dot(&centred).view(), 64).unwrap();
        let found = vectors.t().dot(&vectors);
        assert_close(&found, &Array2::from_diag(&found.diag()), 2e-3);
        assert!(found.diag().iter().is_sorted_by(|a, b| a >= b));
        assert!((found[[0, 0]] / exact[0] - 1.0).abs() < 1e-3);
        assert!(found.diag().sum() > 0.98 * exact.iter().sum::<f32>());
    }
}

#[test]
fn vectors_keep_the_topics_and_later_rows_get_the_same() {
    for method in [Method::Pca, Method::Autoencoder] {
        for (rows, columns) in [(documents(600, 1500), 1500), (measurements(600, 20), 20)] {
            let mut driver = TestDriver::new(24 * MIB);
            let (embedded, vectors) = run(&mut driver, &rows, columns, method, 16);
            assert!(topic_accuracy(&vectors) > 0.95, "{}", embedded.summary.method);
            assert!(vectors.row(57).iter().all(|&value| value == 0.0));
            let mut first = SparseRows::default();
            first.push_row(rows.row(0));
            let again = Array2::from_shape_vec((1, 16), embedded.encode("", &first).unwrap());
            assert_close(&again.unwrap(), &vectors.slice(ndarray::s![..1, ..]).to_owned(), 1e-3);
            let losses = embedded.summary.losses;
            assert!(
                method == Method::Pca || losses[losses.len() - 1] < 0.95 * losses[0],
                "{losses:?}"
            );
        }
    }
}

/// `rows`, each followed by these further cells.
fn beside(rows: &SparseRows, first: u32, more: impl Fn(usize) -> Vec<f32>) -> SparseRows {
    let mut joined = SparseRows::default();
    for index in 0..rows.rows() {
        let (columns, values) = rows.row(index);
        columns.iter().zip(values).for_each(|(&column, &value)| joined.push(column, value));
        (first..).zip(more(index)).for_each(|(column, value)| joined.push(column, value));
        joined.end_row();
    }
    joined
}

#[test]
fn dense_columns_beside_words_or_counts_leave_their_weighting_alone() {
    let counts = documents(600, 1500);
    let noise = |index: usize| Random::new(&[index as u64]).within(50.0);
    let signed = beside(&counts, 1500, |index| vec![noise(index), noise(index + 600)]);
    let year = beside(&counts, 1500, |index| vec![(2000.0 + noise(index)).round()]);
    for (rows, columns, words) in [(&signed, 1502, 1500), (&signed, 1502, 0), (&year, 1501, 0)] {
        let mut driver = TestDriver::new(24 * MIB);
        let features = driver.features(rows, columns);
        let embedded = embed(&mut driver, &features, words, Method::Pca, 16, 1).unwrap();
        let method = &embedded.summary.method;
        assert!(
            method.starts_with("TF-IDF of ") && method.contains("of dense features"),
            "{method}"
        );
        let vectors = embedded.vectors.open().unwrap().rows(0..600).unwrap();
        assert!(topic_accuracy(&vectors) > 0.95);
        let again = embedded.encode_rows(&mut driver, &features).unwrap().vectors;
        assert_eq!(again.open().unwrap().rows(0..600).unwrap(), vectors);
    }
}

#[test]
fn neither_threads_nor_tasks_change_the_bytes() {
    for method in [Method::Pca, Method::Autoencoder] {
        for (rows, columns) in [(documents(9000, 600), 600), (measurements(5000, 40), 40)] {
            let on = |threads, task_seconds, spread| {
                let mut driver = TestDriver::new(24 * MIB);
                driver.limits = Limits { task_seconds, spread, ..driver.limits };
                let (embedded, vectors) =
                    on_threads(threads, || run(&mut driver, &rows, columns, method, 8));
                assert!(embedded.vectors.blocks.len() >= spread);
                (vectors, embedded.summary.losses)
            };
            assert!(on(1, 45.0, 1) == on(3, 1e-3, 3));
        }
    }
}

#[test]
fn a_million_columns_are_hashed_into_a_small_budget() {
    let (mut driver, rows) = (TestDriver::new(24 * MIB), documents(400, 1_000_000));
    for method in [Method::Pca, Method::Autoencoder] {
        let (embedded, vectors) = run(&mut driver, &rows, 1_000_000, method, 64);
        assert!(embedded.summary.hashed_columns > 970_000);
        assert!(topic_accuracy(&vectors) > 0.95);
    }
}

#[test]
fn degenerate_features_give_finite_vectors() {
    let mut few_directions = Array2::zeros((6, 2000));
    few_directions.slice_mut(s![..;2, ..;100]).fill(1.0);
    few_directions[[1, 3]] = 3e38;
    let extremes = array![[3e38, 1e-40], [-3e38, 1e-41], [3e38, 0.0]];
    let signed = Array2::eye(40) * -2.0;
    for values in [few_directions, extremes, signed, Array2::ones((1, 1)), Array2::zeros((3, 0))] {
        for method in [Method::Pca, Method::Autoencoder] {
            let mut driver = TestDriver::new(24 * MIB);
            let (_, vectors) = run(&mut driver, &sparse(&values), values.ncols(), method, 16);
            assert!(vectors.iter().all(|value| value.abs() < 100.0), "{values}\n{vectors}");
        }
    }
}

#[test]
fn a_forecast_reads_no_file() {
    struct Forecast(Limits);
    impl Driver for Forecast {
        fn drive(&mut self, _: &str, stage: &dyn AnyStage) -> Result<(serde_json::Value, Files)> {
            let planned = stage.planned(stage.new_plan(self.0)?)?;
            assert!(planned.cost.memory <= self.0.memory && !planned.tasks.is_empty());
            Ok((planned.plan, Files::default()))
        }
    }
    let mut features = Features::default();
    let profile = &mut features.profile;
    (profile.rows, profile.filled_rows, profile.cells) = (5_000_000, 5_000_000, 100_000_000);
    (profile.columns, profile.batch_rows, profile.largest_batch) = (1_000_000, 256, 6000);
    let forecast =
        |memory| Forecast(Limits { memory, task_seconds: 45.0, spread: 1, has_scratch: false });
    for method in [Method::Pca, Method::Autoencoder] {
        let embedded = embed(&mut forecast(24 * MIB), &features, 0, method, 64, 1).unwrap();
        assert_eq!(embedded.vectors.width, 64);
        let refused = embed(&mut forecast(4 * MIB), &features, 0, method, 64, 1);
        assert!(matches!(refused, Err(Error::Memory { .. })));
    }
}
