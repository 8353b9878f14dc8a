//! Clusters a sample, and chooses the number of clusters: k-means makes too many, and the two most
//! alike are merged again and again.

use ndarray::{Array2, Axis};

use crate::error::Result;
use crate::math::dense::{product, rows_mut};
use crate::math::vector::{arg_max, set_length};
use crate::progress::Progress;
use crate::similar::{kmeans, nearest_rows};

/// The clusters that merging starts from, and so the most that are chosen unasked.
pub const FIRST_COUNT: usize = 64;
const FEWEST_MEMBERS: usize = 10;
const ROUNDS: usize = 6;
/// Modularity is that of the graph of each row's nearest others.
const NEIGHBOURS: usize = 15;
/// Modularity hardly changes over a wide range of counts. The silhouette decides within it.
const SILHOUETTE_WEIGHT: f32 = 0.3;
/// More clusters must be better by this much.
const MARGIN: f32 = 0.003;

/// The centroids after merging the two clusters whose rows lose the least cosine by it.
fn merge_two(rows: &Array2<f32>, centroids: &Array2<f32>) -> Array2<f32> {
    let count = centroids.nrows();
    let mut sums = kmeans::sums(rows, &kmeans::assign(rows.view(), centroids.view()), count);
    let dots = product(sums.view(), sums.t());
    // The cosines of a cluster's rows with its centroid add up to the length of their sum.
    let loss = |&(a, b): &(usize, usize)| {
        let together = (dots[[a, a]] + dots[[b, b]] + 2.0 * dots[[a, b]]).max(0.0);
        dots[[a, a]].sqrt() + dots[[b, b]].sqrt() - together.sqrt()
    };
    let pairs = (0..count).flat_map(|b| (0..b).map(move |a| (a, b)));
    let (kept, merged) = pairs.min_by(|x, y| loss(x).total_cmp(&loss(y))).expect("there are two");
    let moved = sums.row(merged).to_owned();
    sums.row_mut(kept).scaled_add(1.0, &moved);
    let mut centroids =
        sums.select(Axis(0), &Vec::from_iter((0..count).filter(|&at| at != merged)));
    rows_mut(centroids.view_mut()).for_each(|centroid| set_length(centroid, 1.0));
    centroids
}

/// Equal rows among the first centroids leave clusters empty. Each of those starts again from the
/// row that is furthest from every centroid.
fn restart_empty(rows: &Array2<f32>, mut centroids: Array2<f32>) -> Array2<f32> {
    let clusters = kmeans::assign(rows.view(), centroids.view());
    let distance = |cosines: &[f32]| -cosines[arg_max(cosines)];
    for empty in (0..centroids.nrows()).filter(|&at| !clusters.contains(&(at as u16))) {
        let distances = kmeans::map_cosines(rows.view(), centroids.view(), distance);
        centroids.row_mut(empty).assign(&rows.row(arg_max(&distances)));
    }
    centroids
}

/// How much nearer a row is to its own centroid than to the next, from 0 to 1.
fn silhouette(cosines: &[f32]) -> f32 {
    let insert = |[first, second]: [f32; 2], &cosine: &f32| {
        [first.max(cosine), second.max(first.min(cosine))]
    };
    let [own, next] = cosines.iter().fold([-1.0; 2], insert);
    (own - next) / (1.0 - next).max(1e-6)
}

/// The resolution of modularity: a larger collection can fill more topics. It is a half up to 4,000
/// nodes, and the usual 1 from 64,000.
fn resolution(nodes: usize) -> f32 {
    (nodes as f32 / 64_000.0).powf(0.25).clamp(0.5, 1.0)
}

fn quality(
    rows: &Array2<f32>,
    centroids: &Array2<f32>,
    neighbours: &[Vec<usize>],
    resolution: f32,
) -> f32 {
    let clusters = kmeans::assign(rows.view(), centroids.view());
    let weight = (rows.nrows() as f32).recip();
    let mut shares = vec![0.0; centroids.nrows()];
    let mut inside = 0.0;
    for (&own, near) in clusters.iter().zip(neighbours) {
        shares[own as usize] += weight;
        let alike = near.iter().filter(|&&other| clusters[other] == own).count();
        inside += weight * alike as f32 / near.len() as f32;
    }
    let by_chance: f32 = shares.iter().map(|share| share * share).sum();
    let silhouettes: f32 =
        kmeans::map_cosines(rows.view(), centroids.view(), silhouette).iter().sum();
    inside - resolution * by_chance + SILHOUETTE_WEIGHT * weight * silhouettes
}

/// The centroids of `count` clusters of `rows`, or of as many as suit them. They are a sample of
/// so many `nodes`.
pub fn centroids(
    rows: &Array2<f32>,
    nodes: usize,
    count: Option<usize>,
    progress: &Progress,
) -> Result<Array2<f32>> {
    let fewest = count.unwrap_or(2).min(rows.nrows());
    let first_count = FIRST_COUNT.min(rows.nrows() / FEWEST_MEMBERS).max(fewest);
    let mut centroids =
        restart_empty(rows, kmeans::fit(rows, first_count, 2 * ROUNDS, 0, progress)?);
    let mut choices = Vec::new();
    while centroids.nrows() > fewest {
        let merged = kmeans::refine(rows, merge_two(rows, &centroids), ROUNDS, progress)?;
        choices.push(std::mem::replace(&mut centroids, merged));
    }
    if count.is_none() && !choices.is_empty() {
        choices.push(centroids);
        let neighbours = nearest_rows(rows, NEIGHBOURS);
        let qualities = Vec::from_iter(
            choices.iter().map(|choice| quality(rows, choice, &neighbours, resolution(nodes))),
        );
        let best = qualities.iter().copied().fold(f32::MIN, f32::max);
        centroids = choices
            .swap_remove(qualities.iter().rposition(|&own| own >= best - MARGIN).unwrap_or(0));
    }
    kmeans::refine(rows, centroids, 4 * ROUNDS, progress)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    #[test]
    fn the_number_of_planted_clusters_is_found() {
        for planted in [2, 5, 13, 30] {
            let mut random = Random::new(&[planted as u64]);
            let value =
                |(row, at): (usize, usize)| f32::from(row % planted == at) + random.within(0.12);
            let mut rows = Array2::from_shape_fn((1200, 32), value);
            rows_mut(rows.view_mut()).for_each(|row| set_length(row, 1.0));
            for nodes in [1200, 1_000_000] {
                let found = centroids(&rows, nodes, None, &Progress::default()).unwrap();
                assert_eq!(found.nrows(), planted);
            }
        }
    }
}
