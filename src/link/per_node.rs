//! The stage that measures the recommender: how well it finds a node's held-out references among
//! all nodes.

use serde::Serialize;

use super::reader::{Citations, LinkInputs};
use super::recommend::Recommender;
use super::{NodeScores, RecallAt};
use crate::budget::{MIB, require};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::random::Permutation;
use crate::similar::Match;

const SCORES: &str = "scores";
/// So many nodes measure a recall to about a point.
const MOST_NODES: usize = 2000;
const RANKS: [usize; 3] = [1, 10, 50];
const LAST_RANK: usize = RANKS[RANKS.len() - 1];
/// More would not make the training any larger.
const AMPLE_MEMORY: usize = 512 * MIB;

#[derive(Serialize)]
pub struct RankPerNode {
    /// What is left of the graph. The recommender sees nothing else.
    pub inputs: LinkInputs,
    /// The graph with the held-out edges.
    pub whole: Citations,
    pub seed: u64,
}

impl RankPerNode {
    /// A sample of the nodes that have held-out references, ascending, with those references.
    fn truth(&self, recommender: &Recommender) -> Result<Vec<(u32, Vec<u32>)>> {
        let rest = &recommender.reader.graph;
        let whole = self.whole.open(false, rest.is_reversed)?;
        let order = Permutation::new(self.inputs.nodes, &[self.seed]);
        let mut truth = Vec::new();
        for node in (0..self.inputs.nodes).map(|turn| order.at(turn) as u32) {
            let mut held = whole.links(node)?.references();
            let left = rest.neighbours(node)?;
            held.retain(|reference| left.binary_search(reference).is_err());
            if !held.is_empty() {
                truth.push((node, held));
            }
            if truth.len() == MOST_NODES {
                break;
            }
        }
        truth.sort_unstable();
        Ok(truth)
    }
}

impl Stage for RankPerNode {
    /// The memory of the recommender, which decides how much it learns from.
    type Plan = usize;
    type Output = NodeScores;
    const NAME: &'static str = "rank-per-node";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let least = Recommender::least_memory(&self.inputs, LAST_RANK, MOST_NODES);
        require("ranking each node's references", least + MIB, limits.memory)?;
        Ok((limits.memory - MIB).min(least + AMPLE_MEMORY))
    }

    fn cost(&self, &memory: &usize) -> Cost {
        let width = self.inputs.content.as_ref().map_or(0, |content| content.width);
        let queries = self.inputs.nodes.min(10_000);
        let seconds = queries as f64 * (5e-4 + 2e-11 * (self.inputs.nodes * width) as f64);
        Cost { memory: memory + MIB, seconds, ..Cost::default() }
    }

    fn tasks(&self, _: &usize) -> Vec<Task> {
        vec![Task::new(self.inputs.nodes.min(10_000)).writes(SCORES, Retention::Kept, 1024)]
    }

    fn run(&self, &memory: &usize, _: usize, ctx: &TaskContext) -> Result<()> {
        let recommender =
            Recommender::fit(&self.inputs, LAST_RANK, MOST_NODES, memory, ctx.progress)?;
        let (nodes, truth): (Vec<_>, Vec<_>) = self.truth(&recommender)?.into_iter().unzip();
        let recall_at = RANKS.map(|k| RecallAt { k, recall: 0.0 }).into();
        let mut scores = NodeScores { nodes: nodes.len(), mrr: 0.0, recall_at };
        let mut truth = truth.iter();
        recommender.recommend(&nodes, ctx.scratch(), |_, ranked| {
            scores.add(&ranked, truth.next().expect("each node has its references"));
            Ok(())
        })?;
        ctx.save(SCORES, &scores)
    }

    fn output(&self, _: &usize, files: &Files) -> Result<NodeScores> {
        files.value_or(SCORES, NodeScores::default())
    }
}

impl NodeScores {
    /// Adds one node's part of the means. Its `held` references ascend.
    fn add(&mut self, ranked: &[Match], held: &[u32]) {
        let is_held = |found: &Match| held.binary_search(&found.node).is_ok();
        let weight = (self.nodes as f64).recip();
        self.mrr += ranked.iter().position(is_held).map_or(0.0, |rank| weight / (rank + 1) as f64);
        for RecallAt { k, recall } in &mut self.recall_at {
            let found = ranked.iter().take(*k).filter(|found| is_held(found)).count();
            *recall += weight * found as f64 / held.len() as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recall_and_reciprocal_rank_are_means_over_nodes() {
        let recall_at = [1, 3].map(|k| RecallAt { k, recall: 0.0 }).into();
        let mut scores = NodeScores { nodes: 2, mrr: 0.0, recall_at };
        let ranked = [7, 4, 9].map(|node| Match { node, score: 1.0 });
        scores.add(&ranked, &[1, 2, 4, 9]);
        scores.add(&ranked, &[7]);
        assert_eq!(
            [scores.mrr, scores.recall_at[0].recall, scores.recall_at[1].recall],
            [0.75, 0.5, 0.75]
        );
    }
}
