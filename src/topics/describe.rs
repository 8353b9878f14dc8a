//! What is told of each topic besides its words: its central nodes and its years.

use std::collections::BTreeMap;

use super::refine::BLOCK;
use super::words::Words;
use crate::data::csr::Graph;
use crate::error::Result;
use crate::import::CellTable;
use crate::progress::Progress;
use crate::similar::{Best, Match};

const CENTRAL_NODES: usize = 5;
/// The best linked nodes, and the most typical ones, that they are chosen from.
const CANDIDATES: usize = 32;
/// The recent years are the last ones that hold at least this share of the nodes.
const RECENT_SHARE: f64 = 0.25;

pub fn lists(topics: usize) -> Vec<Best> {
    (0..topics).map(|_| Best::new(CANDIDATES, Vec::new())).collect()
}

/// For each topic, the nodes with the most neighbours in it.
pub fn best_linked(
    graph: &Graph,
    topic_of: &[u16],
    topics: usize,
    progress: &Progress,
) -> Result<Vec<Best>> {
    let lists = lists(topics);
    graph.visit_rows(BLOCK, |node, arcs| {
        let own = topic_of[node as usize];
        let inside = arcs.targets.iter().filter(|&&other| topic_of[other as usize] == own).count();
        lists[own as usize].offer(&[node], &[inside as f32]);
        progress.check()
    })?;
    Ok(lists)
}

/// The nodes that stand for a topic: those with many neighbours in it, or else with typical
/// vectors, that have many of its distinctive words.
pub fn central_nodes(
    linked: Best,
    typical: Best,
    words: Option<(&Words, &[u32])>,
) -> Result<Vec<u32>> {
    let linked = linked
        .into_matches()
        .into_iter()
        .map(|node| Match { score: (3.0 + node.score).ln(), ..node });
    let typical = typical
        .into_matches()
        .into_iter()
        .map(|node| Match { score: 1.0 + 0.1 * node.score, ..node });
    let mut candidates = Vec::from_iter(linked.chain(typical));
    candidates.sort_by_key(|candidate| candidate.node);
    candidates.dedup_by_key(|candidate| candidate.node);
    if let Some((words, distinctive)) = words {
        let rows = words.of(candidates.iter().map(|candidate| candidate.node))?;
        for (candidate, row) in candidates.iter_mut().zip(rows) {
            let shared = row.iter().filter(|word| distinctive.contains(word)).count();
            candidate.score *= (0.1 + shared as f32).sqrt();
        }
    }
    candidates.sort_unstable();
    Ok(candidates.iter().take(CENTRAL_NODES).map(|candidate| candidate.node).collect())
}

/// For each year, the number of nodes in each topic.
#[derive(Default)]
pub struct Timeline(BTreeMap<i32, Vec<usize>>);

impl Timeline {
    /// Counts the ascending `nodes`, which are in `topic_of` so many `topics`.
    pub fn count(
        years: &CellTable,
        nodes: &[u32],
        topic_of: &[u16],
        topics: usize,
    ) -> Result<Self> {
        let mut counts = BTreeMap::new();
        let mut topic_of = topic_of.iter();
        for near in nodes.chunk_by(|a, b| a >> 12 == b >> 12) {
            let years = years.values(near[0] as usize..near[near.len() - 1] as usize + 1)?;
            for (node, &topic) in near.iter().zip(&mut topic_of) {
                let year = years[(node - near[0]) as usize];
                if year.is_finite() {
                    counts.entry(year as i32).or_insert_with(|| vec![0; topics])[topic as usize] +=
                        1;
                }
            }
        }
        Ok(Self(counts))
    }

    /// Each year, with the topic's nodes from it.
    pub fn of(&self, topic: usize) -> Vec<(i32, usize)> {
        self.0.iter().map(|(&year, counts)| (year, counts[topic])).collect()
    }

    /// The first of the recent years, unless there are no earlier ones.
    pub fn recent_from(&self) -> Option<i32> {
        let all: usize = self.0.values().flatten().sum();
        let mut recent = 0;
        let mut latest_first = self.0.iter().rev();
        let (&year, _) = latest_first.find(|(_, counts)| {
            recent += counts.iter().sum::<usize>();
            recent as f64 >= RECENT_SHARE * all as f64
        })?;
        latest_first.next().map(|_| year)
    }

    /// The topic's share of the recent nodes, over its share of the earlier ones.
    pub fn trend(&self, topic: usize) -> Option<f64> {
        let year = self.recent_from()?;
        let [earlier, recent] = [self.0.range(..year), self.0.range(year..)].map(|years| {
            let own: usize = years.clone().map(|(_, counts)| counts[topic]).sum();
            // Half a node keeps the ratio finite for a new topic.
            (own as f64).max(0.5) / years.flat_map(|(_, counts)| counts).sum::<usize>() as f64
        });
        Some(recent / earlier)
    }
}
