//! Moves each node to the topic that its words and its neighbours favour, for a few rounds.
//!
//! The topics thus learn their vocabulary from linked nodes, and pass it on to isolated ones.

use std::ops::Range;

use super::sizes;
use super::words::{NaiveBayes, WordCounts, Words};
use crate::budget::MIB;
use crate::data::csr::Graph;
use crate::error::Result;
use crate::math::random::mix;
use crate::math::vector::arg_max;
use crate::parallel::map_in_order;
use crate::progress::Progress;

pub const ROUNDS: usize = 8;
/// How much of the graph is read at a time.
pub const BLOCK: usize = 2 * MIB;
/// A neighbour's vote in nats, before it is divided by the root of the degree.
const VOTE: f32 = 6.0;
/// What speaks for the topic that its vectors gave a node, if it has no words to judge by.
const VECTOR_VOTE: f32 = 4.0;
/// Once fewer than one node in so many moves, the rounds end.
const SETTLED: usize = 500;

/// A node that changes topic, with its words.
struct Move {
    node: usize,
    topic: u16,
    words: Vec<u32>,
}

/// What one round's choices depend on.
struct Round<'a> {
    number: u64,
    topic_of: &'a [u16],
    log_sizes: Vec<f32>,
    model: Option<NaiveBayes>,
}

impl Round<'_> {
    fn choose(&self, node: usize, words: &[u32], neighbours: &[u32], scores: &mut [f32]) -> u16 {
        let own = self.topic_of[node] as usize;
        // If all moved at once, two neighbours could swap topics for ever.
        if mix(self.number << 32 | node as u64).is_multiple_of(5) {
            return own as u16;
        }
        match self.model.as_ref().filter(|_| !words.is_empty()) {
            Some(model) => {
                model.score(words, own, scores);
                scores.iter_mut().zip(&self.log_sizes).for_each(|(score, size)| *score += size);
            }
            None => {
                scores.fill(0.0);
                scores[own] = VECTOR_VOTE;
            }
        }
        let vote = VOTE / (neighbours.len() as f32).sqrt();
        neighbours.iter().for_each(|&other| scores[self.topic_of[other as usize] as usize] += vote);
        arg_max(scores) as u16
    }
}

/// Improves `topic_of` every node, and keeps the word counts up to date. No topic is emptied,
/// and no words lead to the `blank` one.
pub fn refine(
    topic_of: &mut [u16],
    topics: usize,
    blank: Option<usize>,
    graph: Option<&Graph>,
    mut words: Option<(&Words, &mut WordCounts)>,
    progress: &Progress,
) -> Result<()> {
    let nodes = topic_of.len();
    let reader = words.as_ref().map(|(reader, _)| *reader);
    let step = reader.map_or(1024, |reader| reader.step);
    let csr = graph.map(Graph::open).transpose()?;
    let blocks = graph.map(|graph| graph.blocks(0..nodes, BLOCK)).transpose()?;
    // Blocks end where batches of words do.
    let ends = blocks.iter().flatten().map(|block| block.end / step * step).chain([nodes]);
    let ends = Vec::from_iter(ends);
    let mut sizes = sizes(topic_of, topics);
    for number in 0..ROUNDS as u64 {
        let before = topic_of.to_vec();
        let mut round = Round {
            number,
            topic_of: &before,
            log_sizes: sizes.iter().map(|&size| (size as f32).ln()).collect(),
            model: words.as_ref().map(|(_, counts)| NaiveBayes::new(counts)),
        };
        blank.iter().for_each(|&blank| round.log_sizes[blank] = f32::NEG_INFINITY);
        let moves = |tile: Range<usize>| {
            progress.advance(tile.len() as u64)?;
            let rows = reader.map(|reader| reader.of(tile.start as u32..tile.end as u32));
            let rows = rows.transpose()?.unwrap_or_else(|| vec![Vec::new(); tile.len()]);
            let mut scores = vec![0.0; topics];
            let chosen = tile.zip(rows).map(|(node, words)| {
                let neighbours =
                    csr.as_ref().map_or(&[][..], |csr| csr.rows().arcs(node as u32).targets);
                Move { node, topic: round.choose(node, &words, neighbours, &mut scores), words }
            });
            Ok(Vec::from_iter(chosen.filter(|chosen| chosen.topic != round.topic_of[chosen.node])))
        };
        let mut moved = 0;
        let mut apply = |moves: Vec<Move>| {
            for Move { node, topic, words: own_words } in moves {
                let old = topic_of[node];
                if sizes[old as usize] > 1 {
                    topic_of[node] = topic;
                    sizes[old as usize] -= 1;
                    sizes[topic as usize] += 1;
                    moved += 1;
                    if let Some((_, counts)) = &mut words {
                        counts.add(&own_words, old, -1);
                        counts.add(&own_words, topic, 1);
                    }
                }
            }
            Ok(())
        };
        let mut start = 0;
        for &end in &ends {
            map_in_order(std::mem::replace(&mut start, end)..end, step, moves, &mut apply)?;
            csr.iter().for_each(|csr| csr.release());
        }
        if moved * SETTLED < nodes {
            break;
        }
    }
    Ok(())
}
