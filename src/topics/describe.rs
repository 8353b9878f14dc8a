//! What is told of each topic besides its words: its central nodes and its years.

use std::collections::BTreeMap;

use super::refine::BLOCK;
use crate::data::csr::Graph;
use crate::error::Result;
use crate::import::CellTable;
use crate::progress::Progress;
use crate::similar::Best;

pub const CENTRAL_NODES: usize = 5;
/// The recent years are the last ones that hold at least this share of the nodes.
const RECENT_SHARE: f64 = 0.25;

pub fn lists(topics: usize) -> Vec<Best> {
    (0..topics).map(|_| Best::new(CENTRAL_NODES, Vec::new())).collect()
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
