//! The nearest nodes so far to one query. Their order is total, so threads may offer in any order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A node near a query. The nearer of two is the lesser.
#[derive(Clone, Copy, Debug)]
pub struct Match {
    /// The node.
    pub node: u32,
    /// The cosine of its vector and the query's.
    pub similarity: f32,
}

impl Ord for Match {
    fn cmp(&self, other: &Self) -> Ordering {
        other.similarity.total_cmp(&self.similarity).then(self.node.cmp(&other.node))
    }
}

impl PartialOrd for Match {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Match {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Match {}

pub struct Best {
    pub query: u32,
    k: usize,
    /// The nodes to leave out, ascending.
    linked: Vec<u32>,
    /// The farthest is on top.
    matches: Mutex<BinaryHeap<Match>>,
    /// The bits of the least similarity that can still get in. Most nodes fail it, with no lock.
    floor: AtomicU32,
}

impl Best {
    /// The memory of a list of `k`, besides its linked nodes.
    pub fn bytes(k: usize) -> usize {
        128 + size_of::<Match>() * (k + 1)
    }

    pub fn new(query: u32, k: usize, linked: Vec<u32>) -> Self {
        let matches = Mutex::new(BinaryHeap::with_capacity(k + 1));
        Self { query, k, linked, matches, floor: AtomicU32::new(f32::MIN.to_bits()) }
    }

    /// Considers the nodes from `first`. A dot product times the query's and the node's scale is
    /// their cosine.
    pub fn offer(&self, first: u32, dots: &[f32], own_scale: f32, scales: &[f32]) {
        let mut floor = f32::from_bits(self.floor.load(Relaxed));
        for (at, (dot, scale)) in dots.iter().zip(scales).enumerate() {
            let (node, scale) = (first + at as u32, own_scale * scale);
            let similarity = (dot * scale).clamp(-1.0, 1.0);
            if similarity >= floor && scale > 0.0 && self.admits(node) {
                floor = self.insert(Match { node, similarity });
            }
        }
    }

    fn admits(&self, node: u32) -> bool {
        node != self.query && self.linked.binary_search(&node).is_err()
    }

    /// Adds a match, and returns the new floor.
    fn insert(&self, found: Match) -> f32 {
        let mut matches = self.matches.lock().expect("no holder panics");
        matches.push(found);
        if matches.len() > self.k {
            matches.pop();
        }
        let farthest = matches.peek().filter(|_| matches.len() == self.k);
        let floor = farthest.map_or(f32::MIN, |farthest| farthest.similarity);
        self.floor.store(floor.to_bits(), Relaxed);
        floor
    }

    pub fn into_matches(self) -> Vec<Match> {
        self.matches.into_inner().expect("no holder panics").into_sorted_vec()
    }
}
