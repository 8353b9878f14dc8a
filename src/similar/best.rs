//! The nearest nodes so far to one query. Their order is total, so threads may offer in any order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A node that answers a query. The better of two is the lesser.
#[derive(Clone, Copy, Debug)]
pub struct Match {
    /// The node.
    pub node: u32,
    /// How well it answers, such as the cosine of its vector and the query's.
    pub score: f32,
}

impl Ord for Match {
    fn cmp(&self, other: &Self) -> Ordering {
        other.score.total_cmp(&self.score).then(self.node.cmp(&other.node))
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
    k: usize,
    /// The nodes to leave out, ascending.
    excluded: Vec<u32>,
    /// The worst is on top.
    matches: Mutex<BinaryHeap<Match>>,
    /// The bits of the least score that can still get in. Most nodes fail it, with no lock.
    floor: AtomicU32,
}

impl Best {
    /// The memory of a list of `k`, besides its excluded nodes.
    pub fn bytes(k: usize) -> usize {
        160 + size_of::<Match>() * (k + 1)
    }

    pub fn new(k: usize, excluded: Vec<u32>) -> Self {
        let matches = Mutex::new(BinaryHeap::with_capacity(k + 1));
        Self { k, excluded, matches, floor: AtomicU32::new(f32::MIN.to_bits()) }
    }

    /// Considers `nodes`. A score of exactly zero, as a zero vector gives, is no match.
    pub fn offer(&self, nodes: &[u32], scores: &[f32]) {
        let mut floor = f32::from_bits(self.floor.load(Relaxed));
        for (nodes, scores) in nodes.chunks(32).zip(scores.chunks(32)) {
            // Without an early exit, the test of a whole chunk takes vector instructions.
            if !scores.iter().fold(false, |any, &score| any | (score >= floor)) {
                continue;
            }
            for (&node, &score) in nodes.iter().zip(scores) {
                if score >= floor && score != 0.0 && self.excluded.binary_search(&node).is_err() {
                    floor = self.insert(Match { node, score });
                }
            }
        }
    }

    /// Adds a match, and returns the new floor.
    fn insert(&self, found: Match) -> f32 {
        let mut matches = self.matches.lock().expect("no holder panics");
        matches.push(found);
        if matches.len() > self.k {
            matches.pop();
        }
        let worst = matches.peek().filter(|_| matches.len() == self.k);
        let floor = worst.map_or(f32::MIN, |worst| worst.score);
        self.floor.store(floor.to_bits(), Relaxed);
        floor
    }

    /// The best first.
    pub fn into_matches(self) -> Vec<Match> {
        self.matches.into_inner().expect("no holder panics").into_sorted_vec()
    }
}
