//! Smoothing and votes against dense matrix products.

use ndarray::{Array1, Array2, Axis, s};

use super::arrivals::{Neighbour, Surroundings, neighbour_means};
use super::degrees::{Degrees, Neighbourhoods};
use super::hop::Hops;
use super::smooth::{Mean, Smooth};
use super::votes::Vote;
use crate::budget::MIB;
use crate::data::matrix::Matrix;
use crate::data::parts::Part;
use crate::engine::stage::Driver;
use crate::engine::testing::TestDriver;
use crate::learn::testing::{assert_close, blobs};
use crate::math::random::Random;

const NODES: usize = 60;
/// The nodes from here on have no row in the graph.
const LINKED: usize = 55;

/// A random graph, stored and as dense matrices.
struct Case {
    driver: TestDriver,
    around: Neighbourhoods,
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
        let around = driver.stage("", Degrees { graph, nodes: NODES }).unwrap();
        let degrees = links.mapv(|weight| f32::from(weight > 0.0)).sum_axis(Axis(1));
        let links = normalised(&links) * degrees.view().insert_axis(Axis(1));
        Self { driver, around, links, degrees }
    }

    fn all() -> [Self; 4] {
        [(false, MIB), (true, MIB), (false, 9 * NODES), (true, 40)]
            .map(|(weighted, room)| Self::new(weighted, room))
    }

    fn mean(&self, mean: Mean) -> Array2<f32> {
        match mean {
            Mean::Plain => normalised(&self.links),
            Mean::Damped => normalised(
                &((&self.links + Array2::<f32>::eye(NODES)) / (&self.degrees + 1.0).sqrt()),
            ),
        }
    }

    fn smooth(&mut self, first: &Array2<f32>, mean: Mean) -> Matrix {
        let (around, start) = (self.around.clone(), Part::raw(&self.driver.matrix(first)));
        self.driver.stage("", Smooth { around, start, mean }).unwrap()
    }
}

fn read(matrix: &Matrix) -> Array2<f32> {
    matrix.open().unwrap().rows(0..NODES).unwrap()
}

#[test]
fn smoothing_is_ten_steps_of_personalised_pagerank() {
    let first = blobs(NODES, 21, 3, 1.0).0;
    for mut case in Case::all() {
        for mean in [Mean::Damped, Mean::Plain] {
            let (step, restart) = (case.mean(mean), mean.restart());
            let expected = (0..10).fold(first.clone(), |rows, _| {
                step.dot(&rows) * (1.0 - restart) + &first * restart
            });
            assert_close(&read(&case.smooth(&first, mean)), &expected, 1e-4);
        }
    }
}

#[test]
fn votes_match_their_formulas_and_leave_out_a_nodes_own_label() {
    let known = Array2::from_shape_fn((NODES, 1), |(node, _)| f32::from(node % 2 == 0));
    let ballots =
        Array2::from_shape_fn((NODES, 10), |(node, class)| f32::from(node / 2 % 10 == class) - 0.1)
            * &known;
    for mut case in Case::all() {
        let labels = case
            .driver
            .labels((0..NODES as u32).step_by(2).map(|node| (node, vec![node / 2 % 10])));
        case.driver.limits.memory += labels.bytes();
        let votes = case.driver.stage("", Vote { around: case.around.clone(), labels }).unwrap();
        let voters = case.links.dot(&known).mapv(|count| count.max(1.0).sqrt());
        assert_close(&read(&votes.one_hop), &(case.links.dot(&ballots) * 2.0 / voters), 1e-4);
        let mut twice = case.mean(Mean::Damped).dot(&case.mean(Mean::Damped));
        twice.diag_mut().fill(0.0);
        assert_close(&read(&votes.two_hops), &(twice.dot(&ballots) * 4.0), 1e-4);
    }
}

#[test]
fn an_arrival_with_an_old_nodes_links_and_vector_is_smoothed_like_it() {
    let (mut case, first) = (Case::new(true, MIB), blobs(NODES, 5, 3, 1.0).0);
    let weights = (0..).zip(case.links.row(7).to_vec()).filter(|link| link.1 > 0.0);
    let links = [weights.map(|(node, weight)| (Neighbour::Old(node), 3.0 * weight)).collect()];
    let surroundings = Surroundings::new(&case.around, &links).unwrap();
    for mean in [Mean::Damped, Mean::Plain] {
        let (stored, own) = (case.smooth(&first, mean), s![7..8, ..]);
        let found = surroundings.smooth(mean, &stored, &first.slice(own).to_owned()).unwrap();
        assert_close(&found, &read(&stored).slice(own).to_owned(), 0.02);
    }
}

#[test]
fn a_direction_travels_along_links_between_arrivals() {
    let mut driver = TestDriver::new(MIB);
    let stored = driver.matrix(&ndarray::array![[3.0, 4.0]]);
    let (old, new) = (Neighbour::Old, Neighbour::New);
    let links = [vec![(old(0), 1.0), (new(1), 1.0)], vec![(new(0), 1.0)], vec![]];
    let expected = ndarray::array![[0.6, 0.8], [0.6, 0.8], [0.0, 0.0]];
    assert_close(&neighbour_means(&stored, &links).unwrap(), &expected, 1e-5);
}
