//! Propagation against dense matrix products.

use ndarray::{Array1, Array2, Axis, s};

use super::degrees::{Degrees, NormalisedGraph};
use super::hop::Hops;
use super::labels::CountLabels;
use super::predictions::PropagatePredictions;
use super::shares::{Layout, Sum, entries, entry};
use super::smooth::Smooth;
use crate::budget::MIB;
use crate::data::labels::{FOLDS, FoldedLabels, Labels};
use crate::data::matrix::Matrix;
use crate::data::parts::Part;
use crate::engine::driver::Driver;
use crate::engine::testing::TestDriver;
use crate::learn::testing::{assert_close, blobs};
use crate::math::dense::row;
use crate::math::random::Random;

const LAYOUT: Layout = Layout { classes: 5, width: 5, least: 0.0 };
const NODES: usize = 60;
/// The nodes from here on have no row in the graph.
const LINKED: usize = 55;

/// A random graph, stored and as dense matrices.
struct Case {
    driver: TestDriver,
    graph: NormalisedGraph,
    /// The weights, with a mean of one in each row.
    links: Array2<f32>,
    degrees: Array1<f32>,
}

/// Each row over its sum, if it has any.
fn normalised(rows: &Array2<f32>) -> Array2<f32> {
    rows / &rows.sum_axis(Axis(1)).mapv(|sum| sum.max(1e-9)).insert_axis(Axis(1))
}

impl Case {
    /// With `room` for only so many values, the rows are cut into slabs and windows.
    fn new(weighted: bool, room: usize) -> Self {
        let (mut random, mut edges) = (Random::new(&[1]), Vec::new());
        let mut links = Array2::zeros((NODES, NODES));
        for (a, b) in (1..LINKED).flat_map(|a| (1..a).map(move |b| (a, b))) {
            if random.below(if b == 1 { 2 } else { 15 }) == 0 {
                let weight = if weighted { 100.0 + random.within(90.0) } else { 1.0 };
                (links[[a, b]], links[[b, a]]) = (weight, weight);
                edges.push((a as u32, b as u32, weight));
            }
        }
        let mut driver = TestDriver::new(0);
        let graph = driver.undirected(LINKED, &edges);
        driver.limits.memory = Hops::graph_bytes(graph.shape) + 2 * MIB + 4 * room;
        let graph = driver.stage("", Degrees { graph, nodes: NODES }).unwrap();
        let degrees = links.mapv(|weight| f32::from(weight > 0.0)).sum_axis(Axis(1));
        let links = normalised(&links) * degrees.view().insert_axis(Axis(1));
        Self { driver, graph, links, degrees }
    }

    fn all() -> [Self; 4] {
        [(false, MIB), (true, MIB), (false, 9 * NODES), (true, 40)]
            .map(|(weighted, room)| Self::new(weighted, room))
    }

    fn damped_mean(&self) -> Array2<f32> {
        normalised(&((&self.links + Array2::<f32>::eye(NODES)) / (&self.degrees + 1.0).sqrt()))
    }

    fn pagerank(&self, first: &Array2<f32>, steps: usize) -> Array2<f32> {
        (0..steps).fold(first.clone(), |rows, _| self.damped_mean().dot(&rows) * 0.9 + first * 0.1)
    }

    /// Labels for the even nodes, stored and as indicators.
    fn labels(&mut self) -> (Labels, Array2<f32>) {
        let labels =
            self.driver.labels((0..NODES as u32).step_by(2).map(|node| (node, vec![node / 2 % 5])));
        self.driver.limits.memory += labels.bytes() + labels.count;
        let is_label = |(node, class)| f32::from(node % 2 == 0 && node / 2 % 5 == class);
        (labels, Array2::from_shape_fn((NODES, 5), is_label))
    }
}

fn read(matrix: &Matrix) -> Array2<f32> {
    matrix.open().unwrap().rows(0..NODES).unwrap()
}

/// One fold's class shares, with a column for each class.
fn shares(matrix: &Matrix, fold: usize) -> Array2<f32> {
    let rows = read(matrix);
    let mut dense = Array2::zeros((NODES, 5));
    for node in 0..NODES {
        entries(&row(&rows, node)[5 * fold..][..5])
            .for_each(|(class, share)| dense[[node, class]] = share);
    }
    dense
}

#[test]
fn smoothing_is_personalised_pagerank() {
    let first = blobs(NODES, 21, 3, 1.0).0;
    for mut case in Case::all() {
        let start = Part::raw(&case.driver.matrix(&first));
        let stage = Smooth { normalised: case.graph.clone(), start, steps: 10, restart: 0.1 };
        assert_close(
            &read(&case.driver.stage("", stage).unwrap()),
            &case.pagerank(&first, 10),
            2e-3,
        );
    }
}

#[test]
fn label_counts_match_their_formulas_and_leave_out_a_nodes_own_label() {
    for mut case in Case::all() {
        let (labels, known) = case.labels();
        let stage = CountLabels { normalised: case.graph.clone(), labels, layout: LAYOUT };
        let [one_hop, two_hops] = case.driver.stage("", stage).unwrap().map(|it| shares(&it, 0));
        assert_close(&one_hop, &case.links.dot(&known), 0.05);
        let mut twice = case.damped_mean().dot(&case.damped_mean());
        twice.diag_mut().fill(0.0);
        let expected = twice.dot(&known);
        assert_close(&two_hops, &expected, 0.015);
        assert!(two_hops.iter().zip(expected).all(|(&found, exact)| exact > 0.0 || found == 0.0));
    }
}

#[test]
fn a_fold_propagates_its_predictions_and_the_other_folds_labels() {
    for mut case in Case::all() {
        let (labels, known) = case.labels();
        let folds = Vec::from_iter((0..30).map(|position| position / 6u8));
        let labels = FoldedLabels { labels, folds: case.driver.file(|file| file.put(&folds)) };
        let packed = Array2::from_shape_fn((NODES, 5 * FOLDS), |(_, at)| entry(at as u32 % 5, 0.2));
        let stage = PropagatePredictions {
            normalised: case.graph.clone(),
            predictions: case.driver.matrix(&packed),
            labels,
            layout: LAYOUT,
            steps: 3,
        };
        let [neighbours, smoothed] = case.driver.stage("", stage).unwrap();
        for fold in 0..FOLDS {
            let mut first = Array2::from_elem((NODES, 5), 0.2);
            for node in (0..NODES).step_by(2).filter(|node| node / 12 != fold) {
                first.slice_mut(s![node, ..]).assign(&known.row(node));
            }
            let mean = normalised(&(&case.links / (&case.degrees + 1.0).sqrt()));
            assert_close(&shares(&neighbours, fold), &mean.dot(&first), 0.02);
            assert_close(&shares(&smoothed, fold), &case.pagerank(&first, 3), 0.02);
        }
    }
}

#[test]
fn a_sum_keeps_the_largest_shares_of_any_number_of_classes() {
    let mut sum = Sum::new(Layout { classes: 20_000, width: 2, least: 0.0 });
    sum.add_row(&[entry(19_999, 0.25), entry(0, 0.5)], 2.0);
    sum.add_row(&[entry(7, 0.75), entry(19_999, 1.0)], 1.0);
    let mut row = [0.0; 2];
    sum.take(&mut row);
    let mut kept = Vec::from_iter(entries(&row));
    kept.sort_by_key(|entry| entry.0);
    assert_eq!(kept, [(0, 1.0), (19_999, 1.5)]);
    sum.take(&mut row);
    assert_eq!(row, [0.0; 2]);
}

#[test]
fn rows_of_any_length_add_up_as_dense_ones_do() {
    let mut random = Random::new(&[2]);
    let layout = Layout::new(172, false);
    let mut table = vec![0.0; 9 * layout.width];
    let mut expected = [0.0; 172];
    let weights = Vec::from_iter((1..=9).map(|weight| weight as f32));
    for (len, (row, weight)) in table.chunks_mut(layout.width).zip(&weights).enumerate() {
        for (held, class) in row[..len].iter_mut().zip([171, 0, 64, 63, 9, 128, 17, 100]) {
            let share = (1 + random.below(16)) as f32;
            *held = entry(class, share);
            expected[class as usize] += weight * share;
        }
    }
    let mut sum = Sum::new(layout);
    sum.add_rows(&table, layout.width, &Vec::from_iter(0..9), &weights);
    let mut row = [0.0; 8];
    sum.take(&mut row);
    assert_eq!(entries(&row).count(), 8);
    assert!(entries(&row).all(|(class, share)| (share / expected[class] - 1.0).abs() < 0.005));
}

#[test]
fn a_pruned_sum_drops_the_faint_shares_unless_all_classes_fit() {
    for (classes, kept) in [(8, 3), (100, 2), (20_000, 2)] {
        let mut sum = Sum::new(Layout::new(classes, false).pruned());
        sum.add_row(&[entry(1, 0.005), entry(3, 1.0), entry(7, 0.01)], 1.0);
        let mut row = [0.0; 8];
        sum.take(&mut row);
        assert_eq!(entries(&row).count(), kept);
        assert_eq!(entries(&row).any(|entry| entry.0 == 1), kept == 3);
    }
}
