//! Answers many queries in batches that fit the memory, by an exact scan or through an index.

use std::path::Path;

use ndarray::{ArrayView1, Axis};

use super::best::{Best, Match};
use super::index::Index;
use super::sample;
use super::space::Space;
use crate::budget::{MIB, require};
use crate::data::csr::Graph;
use crate::error::Result;
use crate::progress::Progress;

/// In an exact scan, more queries at once would save no more reading, and delay the first answers.
const MOST_SCANNED_QUERIES: usize = 4096;
/// An index repays its building from this many queries, and this many pairs of query and node.
const INDEXED_QUERIES: usize = 20_000;
const INDEXED_PAIRS: usize = 50_000 * 50_000;
/// The queries that choose the number of probes. As many others then measure the recall.
const CALIBRATION_QUERIES: usize = 1000;

/// Finds the `k` nearest other nodes, the nearest first and ties in the nodes' order. A node whose
/// vector is zero has no direction, and matches nothing.
pub struct Finder<'a> {
    space: &'a Space,
    k: usize,
    /// The graph whose neighbours of a query are left out.
    linked: Option<&'a Graph>,
    index: Option<Index>,
    working: usize,
    progress: &'a Progress,
}

impl<'a> Finder<'a> {
    /// One that scans every node.
    pub fn new(
        space: &'a Space,
        k: usize,
        linked: Option<&'a Graph>,
        working: usize,
        progress: &'a Progress,
    ) -> Result<Self> {
        let k = k.min(space.nodes);
        require("the search", Self::least_memory(space.width(), k, linked), working)?;
        Ok(Self { space, k, linked, index: None, working, progress })
    }

    /// The memory in which it can answer any one query.
    pub fn least_memory(width: usize, k: usize, linked: Option<&Graph>) -> usize {
        let neighbours = linked.map_or(0, |graph| graph.shape.max_degree);
        MIB + 4 * width + Best::bytes(k) + 8 * neighbours
    }

    /// The memory that it takes besides, if it is to answer so many `queries` quickly.
    pub fn index_memory(queries: usize, nodes: usize) -> usize {
        let is_worth_it =
            queries >= INDEXED_QUERIES && queries.saturating_mul(nodes) > INDEXED_PAIRS;
        if is_worth_it { Index::least_memory(nodes) } else { 0 }
    }

    /// From now on scans just enough clusters of an index to find a share of about `recall` of the
    /// true matches. Returns the share that it finds for a sample of `queries`.
    pub fn build_index(&mut self, queries: &[u32], recall: f64, scratch: &Path) -> Result<f64> {
        let least = Self::least_memory(self.space.width(), self.k, self.linked);
        require("the index", least + Index::least_memory(self.space.nodes), self.working)?;
        let mut index = Index::build(self.space, scratch, self.working, self.progress)?;
        self.working -= index.bytes();

        let most = (self.working / 4 / Best::bytes(2 * self.k)).clamp(2, 2 * CALIBRATION_QUERIES);
        let chosen = sample(queries.len(), most, 1).into_iter().map(|at| queries[at as usize]);
        let chosen = Vec::from_iter(chosen);
        let mut needed = [Vec::new(), Vec::new()];
        for (half, needed) in needed.iter_mut().enumerate() {
            let queries = Vec::from_iter(chosen.iter().copied().skip(half).step_by(2));
            self.batches(&queries, |queries, truth| {
                needed.extend(index.probes_needed(self.space.select(queries)?.view(), &truth));
                Ok(())
            })?;
        }
        let [mut choosing, measuring] = needed;
        choosing.sort_unstable();
        let enough = choosing.get((recall * choosing.len() as f64) as usize);
        index.probes = enough.map_or(index.probes, |&probes| probes.max(1));
        let missed = measuring.iter().filter(|&&needed| needed > index.probes).count();
        self.index = Some(index);
        Ok(1.0 - missed as f64 / measuring.len().max(1) as f64)
    }

    /// Gives `found` some of `queries` at a time, in order, with the matches of each.
    pub fn batches(
        &self,
        mut queries: &[u32],
        mut found: impl FnMut(&[u32], Vec<Vec<Match>>) -> Result<()>,
    ) -> Result<()> {
        let least = Self::least_memory(self.space.width(), self.k, self.linked);
        let indexing = self.index.as_ref().map_or(0, Index::query_bytes);
        let query_bytes = 4 * self.space.width() + Best::bytes(self.k) + indexing;
        let most = if self.index.is_some() { usize::MAX } else { MOST_SCANNED_QUERIES };
        let graph = self.linked.map(|graph| graph.neighbours(false)).transpose()?;
        while !queries.is_empty() {
            let mut lists = Vec::new();
            let mut held = 0;
            for &query in queries.iter().take(most) {
                let linked = graph.as_ref().map(|graph| graph.of(query)).transpose()?;
                let linked = linked.unwrap_or_default();
                let (before, after) = linked.split_at(linked.partition_point(|&node| node < query));
                held += query_bytes + 4 * linked.len();
                lists.push(Best::new(self.k, [before, &[query], after].concat()));
                if held + least > self.working {
                    break;
                }
            }
            let batch = queries.split_off(..lists.len()).expect("each list has a query");
            let vectors = self.space.select(batch)?;
            match &self.index {
                Some(index) => index.scan(&lists, vectors.view(), self.progress)?,
                None => self.space.scan(&lists, vectors.view(), self.progress)?,
            }
            drop(vectors);
            found(batch, lists.into_iter().map(Best::into_matches).collect())?;
        }
        Ok(())
    }

    /// The matches of a `vector` of unit length, by an exact scan.
    pub fn nearest_to(&self, vector: &[f32]) -> Result<Vec<Match>> {
        let lists = [Best::new(self.k, Vec::new())];
        self.space.scan(&lists, ArrayView1::from(vector).insert_axis(Axis(0)), self.progress)?;
        let [list] = lists;
        Ok(list.into_matches())
    }
}
