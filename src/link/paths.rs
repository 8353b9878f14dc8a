//! Weighted counts of the paths of two and three edges from a query, by the directions that they
//! take. The work is bounded: long lists are sampled, and only the query's *peers*, the nodes most
//! like it, lead on to a third edge.

use foldhash::HashMap;

use super::query::Query;
use super::reader::Direction::{self, Citers, References};
use crate::budget::MIB;
use crate::error::Result;
use crate::math::vector::{add_scaled, dot};
use crate::similar::Match;

/// The most neighbours of the query, in each direction, that paths pass through.
const FIRST_STEPS: usize = 128;
/// The most second edges in each direction, shared among those neighbours.
const SECOND_STEPS: usize = 4096;
const PEERS: usize = 64;
/// The most references, and the most citers, of a peer.
const THIRD_STEPS: [usize; 2] = [64, 16];

/// The kinds of paths, as positions in [`Counts`].
pub mod kind {
    // Two edges, divided by the root of the middle node's degree.
    pub const REFERENCE_OF_REFERENCE: usize = 0;
    pub const CITER_OF_REFERENCE: usize = 1;
    pub const REFERENCE_OF_CITER: usize = 2;
    pub const CITER_OF_CITER: usize = 3;
    /// Shared references, each divided by the logarithm of its citations.
    pub const COUPLING: usize = 4;
    /// The chance that a random walk takes two edges there, up to a factor.
    pub const WALK_OF_TWO: usize = 5;

    // The references of peers, weighted by how each peer is related to the query.
    pub const CITED_BY_COUPLED: usize = 6;
    pub const CITED_BY_COUPLED_SHORT_LIST: usize = 7;
    pub const CITED_BY_RARELY_COUPLED: usize = 8;
    pub const CITED_BY_CO_CITED: usize = 9;
    pub const CITED_BY_NEIGHBOUR: usize = 10;
    pub const CITED_BY_CONTEMPORARY: usize = 11;
    pub const CITED_BY_LIKE_CONTENT: usize = 12;
    pub const CITED_BY_NEAREST_CONTENT: usize = 13;

    pub const CITER_OF_PEER: usize = 14;
    pub const WALK_OF_THREE: usize = 15;
}

pub const KINDS: usize = 16;

/// The paths of each kind to one node. They fill a cache line, and add up in one instruction.
pub type Counts = [f32; KINDS];

/// How much a node is like the query, by the paths of two edges.
#[inline]
pub fn likeness(counts: &Counts) -> f32 {
    let direct = counts[kind::REFERENCE_OF_REFERENCE] + counts[kind::CITER_OF_CITER];
    let shared = counts[kind::CITER_OF_REFERENCE] + counts[kind::REFERENCE_OF_CITER];
    counts[kind::COUPLING] + shared + 0.5 * direct
}

/// The `count` best of `matches`, in no order.
fn keep_best(mut matches: Vec<Match>, count: usize) -> Vec<Match> {
    if matches.len() > count {
        matches.select_nth_unstable(count);
        matches.truncate(count);
    }
    matches
}

/// The paths from one query. It is reused for the next, to keep its memory.
#[derive(Default)]
pub struct Paths {
    /// The place of each node that was reached. The query comes first, then its neighbours.
    places: HashMap<u32, u32>,
    nodes: Vec<u32>,
    counts: Vec<Counts>,
    /// The place after the neighbours.
    first_unlinked: usize,
    /// The greatest count of each kind from there on.
    pub greatest: Counts,
}

impl Paths {
    /// An upper bound on its memory.
    pub const BYTES: usize = 3 * MIB;

    #[inline(always)]
    fn add(&mut self, node: u32, weights: &Counts) {
        let place = *self.places.entry(node).or_insert(self.nodes.len() as u32) as usize;
        match self.counts.get_mut(place) {
            Some(counts) => add_scaled(counts, 1.0, weights),
            None => {
                self.nodes.push(node);
                self.counts.push(*weights);
            }
        }
    }

    /// The paths to `node`, if there are any.
    #[inline]
    pub fn to(&self, node: u32) -> Option<&Counts> {
        self.places.get(&node).map(|&place| &self.counts[place as usize])
    }

    /// Replaces its counts by those from `query`.
    pub fn count(&mut self, query: &Query) -> Result<()> {
        self.places.clear();
        self.nodes.clear();
        self.counts.clear();
        let mut neighbours = Vec::new();
        for first in Direction::BOTH {
            query.links.visit(first, FIRST_STEPS, |node| neighbours.push((first, node)));
        }
        self.add(query.node, &[0.0; KINDS]);
        neighbours.iter().for_each(|&(_, node)| self.add(node, &[0.0; KINDS]));
        self.first_unlinked = self.nodes.len();

        let most = (SECOND_STEPS / neighbours.len().max(1)).min(512);
        for &(first, node) in &neighbours {
            self.pass_neighbour(query, first, node, most)?;
        }
        let peer =
            |place: usize| Match { node: place as u32, score: likeness(&self.counts[place]) };
        let peers = (1..self.nodes.len()).map(peer).filter(|peer| peer.score > 0.0);
        for peer in keep_best(peers.collect(), PEERS) {
            self.pass_peer(query, peer.node as usize)?;
        }
        for similar in query.similar {
            let mut weights = [0.0; KINDS];
            weights[kind::CITED_BY_NEAREST_CONTENT] = similar.score.powi(4);
            let links = query.links_of(similar.node)?;
            links.visit(References, THIRD_STEPS[0], |node| self.add(node, &weights));
        }

        // Paths back to the query say nothing.
        self.counts[0] = [0.0; KINDS];
        let greater = |a: Counts, b: &Counts| std::array::from_fn(|kind| a[kind].max(b[kind]));
        self.greatest = self.counts[self.first_unlinked..].iter().fold([1e-6; KINDS], greater);
        Ok(())
    }

    /// Counts the paths of two edges through `neighbour`, which lies in the direction `first`.
    fn pass_neighbour(
        &mut self,
        query: &Query,
        first: Direction,
        neighbour: u32,
        most: usize,
    ) -> Result<()> {
        let links = query.links_of(neighbour)?;
        for second in Direction::BOTH {
            let degree = links.count(second) as f32;
            let mut weights = [0.0; KINDS];
            let path = match (first, second) {
                (References, References) => kind::REFERENCE_OF_REFERENCE,
                (References, Citers) => kind::CITER_OF_REFERENCE,
                (Citers, References) => kind::REFERENCE_OF_CITER,
                (Citers, Citers) => kind::CITER_OF_CITER,
            };
            weights[path] = degree.sqrt().recip();
            weights[kind::WALK_OF_TWO] = (links.all.len() as f32).recip();
            if path == kind::CITER_OF_REFERENCE {
                weights[kind::COUPLING] = (2.0 + degree).ln().recip();
            }
            links.visit(second, most, |node| self.add(node, &weights));
        }
        Ok(())
    }

    /// Counts the paths whose third edge leaves the peer at `place`.
    fn pass_peer(&mut self, query: &Query, place: usize) -> Result<()> {
        let peer = self.nodes[place];
        let counts = self.counts[place];
        let links = query.links_of(peer)?;
        let likeness = likeness(&counts);
        let damping = (4.0 + links.count(References) as f32).recip();
        let years_apart = query.years_since(peer).map_or(0.0, |years| years.abs() as f32);
        let cosine = dot(&query.content, &query.reader.content(peer)?).max(0.0);

        let mut both = [0.0; KINDS];
        both[kind::WALK_OF_THREE] = counts[kind::WALK_OF_TWO] / links.all.len() as f32;
        let mut cited = both;
        cited[kind::CITED_BY_COUPLED] = counts[kind::COUPLING].powi(2);
        cited[kind::CITED_BY_COUPLED_SHORT_LIST] =
            (counts[kind::COUPLING].powi(2) * damping).powi(2);
        cited[kind::CITED_BY_RARELY_COUPLED] = counts[kind::CITER_OF_REFERENCE].powi(2) * damping;
        cited[kind::CITED_BY_CO_CITED] = counts[kind::REFERENCE_OF_CITER].powi(2) * damping.sqrt();
        cited[kind::CITED_BY_NEIGHBOUR] =
            if place < self.first_unlinked { likeness * damping.sqrt() } else { 0.0 };
        cited[kind::CITED_BY_CONTEMPORARY] =
            likeness.powi(2) * damping / (1.0 + years_apart).powi(2);
        cited[kind::CITED_BY_LIKE_CONTENT] = likeness * cosine.powi(2);
        links.visit(References, THIRD_STEPS[0], |node| self.add(node, &cited));
        both[kind::CITER_OF_PEER] = likeness.powi(2) / (4.0 + links.count(Citers) as f32);
        links.visit(Citers, THIRD_STEPS[1], |node| self.add(node, &both));
        Ok(())
    }

    /// The `count` nodes with the most paths that `query` may cite, in no order.
    pub fn candidates(&self, query: &Query, count: usize) -> impl Iterator<Item = u32> {
        let mut scales = self.greatest.map(f32::recip);
        // The nodes that cite the same references are many, and are seldom cited themselves.
        scales[kind::COUPLING] *= 0.3;
        scales[kind::CITER_OF_REFERENCE] *= 0.5;
        let reached = self.nodes.iter().zip(&self.counts).skip(self.first_unlinked);
        let allowed = reached.filter(|&(&node, _)| query.may_cite(node));
        let scored = allowed.map(|(&node, counts)| Match {
            node,
            score: counts.iter().zip(&scales).map(|(count, scale)| count * scale).sum(),
        });
        keep_best(scored.collect(), count).into_iter().map(|candidate| candidate.node)
    }
}
