//! An inverted-file index: the nodes in clusters, of which a query scans only the nearest few.

use std::ops::Range;
use std::path::Path;

use ndarray::Array2;
use rayon::prelude::*;

use super::best::{Best, Match};
use super::space::{Space, TILE, compare};
use super::{kmeans, sample};
use crate::budget::MIB;
use crate::data::matrix::{shaped, tile_rows};
use crate::error::Result;
use crate::learn::examples::copy_rows;
use crate::math::dense::{View, row};
use crate::parallel::{map_in_order, pieces};
use crate::progress::Progress;
use crate::storage::file::Reader;

/// Smaller clusters would make the matrix products slow.
const CLUSTER_NODES: usize = 384;
/// The rows that k-means gets for each cluster, and its rounds.
const SAMPLED_NODES: usize = 32;
const ROUNDS: usize = 6;

pub struct Index {
    centroids: Array2<f32>,
    cluster_of: Vec<u16>,
    /// The nodes, cluster by cluster.
    members: Vec<u32>,
    /// Where each cluster begins among `members`, and where the last ends.
    starts: Vec<usize>,
    /// The vectors of `members`.
    vectors: Reader,
    /// How many clusters a query scans.
    pub probes: usize,
}

/// Where each of some groups begins if they lie end to end, and where the last ends.
fn group_starts(groups: impl Iterator<Item = u16>, count: usize) -> Vec<usize> {
    let mut starts = vec![0; count + 1];
    groups.for_each(|group| starts[group as usize + 1] += 1);
    (0..count).for_each(|group| starts[group + 1] += starts[group]);
    starts
}

/// The `count` clusters with the greatest `cosines`, in no order.
fn nearest_clusters(cosines: &[f32], count: usize) -> Vec<u16> {
    let mut all =
        Vec::from_iter(cosines.iter().zip(0..).map(|(&score, node)| Match { node, score }));
    all.select_nth_unstable(count - 1);
    all[..count].iter().map(|cluster| cluster.node as u16).collect()
}

impl Index {
    /// The least memory that one for so many `nodes` can be built and used in.
    pub fn least_memory(nodes: usize) -> usize {
        8 * MIB + 6 * nodes
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        6 * self.members.len() + 4 * self.centroids.len()
    }

    /// Clusters the nodes, and copies their vectors into a file in `scratch`.
    pub fn build(
        space: &Space,
        scratch: &Path,
        working: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let sampled_rows = working / 2 / (4 * space.width());
        let clusters = (space.nodes / CLUSTER_NODES).min(4 * space.nodes.isqrt());
        let clusters = clusters.min(sampled_rows / 16).clamp(1, 1 << 15);
        let sampled =
            space.select(&sample(space.nodes, sampled_rows.min(SAMPLED_NODES * clusters), 0))?;
        let centroids = kmeans::fit(&sampled, clusters, ROUNDS, 0, progress)?;
        drop(sampled);

        let mut cluster_of = Vec::with_capacity(space.nodes);
        let assign = |nodes| Ok(kmeans::assign(space.rows(nodes)?.view(), centroids.view()));
        map_in_order(0..space.nodes, space.step(), assign, |clusters| {
            cluster_of.extend(&clusters);
            progress.advance(clusters.len() as u64)
        })?;

        let starts = group_starts(cluster_of.iter().copied(), clusters);
        let mut next = starts.clone();
        let mut members = vec![0; space.nodes];
        let vectors = Reader::anonymous(scratch)?;
        let read = |nodes: Range<usize>| Ok((nodes.clone(), space.rows(nodes)?.into_owned()));
        map_in_order(0..space.nodes, space.step(), read, |(nodes, rows)| {
            for (at, node) in nodes.enumerate() {
                let place = &mut next[cluster_of[node] as usize];
                members[*place] = node as u32;
                vectors.write(*place * rows.ncols(), row(&rows, at))?;
                *place += 1;
            }
            progress.check()
        })?;
        Ok(Self { centroids, cluster_of, members, starts, vectors, probes: clusters })
    }

    /// For each true match of each of `queries`: how many clusters must be scanned to find it.
    pub fn probes_needed(&self, queries: View, truth: &[Vec<Match>]) -> Vec<usize> {
        let needed = |(query, matches): (usize, &Vec<Match>)| {
            let cosines = self.centroids.dot(&queries.row(query));
            let rank = |found: &Match| {
                let own = cosines[self.cluster_of[found.node as usize] as usize];
                cosines.iter().filter(|&&other| other >= own).count()
            };
            Vec::from_iter(matches.iter().map(rank))
        };
        truth.par_iter().enumerate().flat_map_iter(needed).collect()
    }

    /// The memory of one query during a [scan](Self::scan).
    pub fn query_bytes(&self) -> usize {
        48 + 6 * self.probes
    }

    /// Offers the nodes of its nearest clusters to each of `lists`, whose vectors are `queries`.
    /// Each cluster is read once, and multiplied with all the queries that probe it.
    pub fn scan(&self, lists: &[Best], queries: View, progress: &Progress) -> Result<()> {
        let (clusters, width) = self.centroids.dim();
        let choose = |cosines: &[f32]| nearest_clusters(cosines, self.probes);
        let probed = kmeans::map_cosines(queries, self.centroids.view(), choose);
        let starts = group_starts(probed.iter().flatten().copied(), clusters);
        let mut next = starts.clone();
        let mut visitors = vec![0; starts[clusters]];
        for (query, probed) in probed.into_iter().enumerate() {
            for cluster in probed {
                visitors[next[cluster as usize]] = query as u32;
                next[cluster as usize] += 1;
            }
        }
        let step = tile_rows(width).min(TILE);
        (0..clusters).into_par_iter().with_max_len(1).try_for_each(|cluster| {
            let visitors = &visitors[starts[cluster]..starts[cluster + 1]];
            let members = self.starts[cluster]..self.starts[cluster + 1];
            for members in pieces(members, 2 * step).filter(|_| !visitors.is_empty()) {
                let rows = self.vectors.values(members.start * width..members.end * width)?;
                for visitors in visitors.chunks(step.div_ceil(2)) {
                    let visitors = Vec::from_iter(visitors.iter().map(|&query| query as usize));
                    let asked = copy_rows(queries, &visitors);
                    let lists = visitors.iter().map(|&query| &lists[query]);
                    compare(
                        lists,
                        asked.view(),
                        &self.members[members.clone()],
                        shaped(&rows, width),
                    );
                }
                progress.check()?;
            }
            Ok(())
        })
    }
}
