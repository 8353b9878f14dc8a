//! Random walks, written as zstd Parquet shards.

pub mod attributes;
pub mod corpus;
mod guide;
mod shard;
#[cfg(test)]
mod tests;
pub mod tokens;
mod walker;

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::corpus::{Corpus, GROUP_TOKENS, Group, Shard};
pub use self::guide::Guidance;
use self::guide::Guide;
use self::shard::ShardWriter;
use self::walker::{SecondOrder, StepRule, WalkContext, Walker};
use crate::budget::{self, MIB};
use crate::data::csr::{Csr, Graph};
use crate::data::labels::Labels;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::random::{Permutation, Random};
use crate::parallel::{part, pieces};

const SHARD_TOKENS: usize = 1 << 23;
const MOST_SHARDS: usize = 1024;

/// What steers a walk, besides the weights of the arcs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Bias {
    /// Nothing: DeepWalk.
    Uniform,
    /// node2vec.
    SecondOrder {
        /// Divides the weight of the way back.
        p: f64,
        /// Divides the weight of a step away from the previous node's neighbours.
        q: f64,
        /// Whether an arc may lack its reverse.
        directed: bool,
    },
    /// GuidedWalk.
    Guided {
        /// Its constants.
        guidance: Guidance,
        /// The training labels.
        labels: Labels,
    },
}

/// The stage that walks a graph.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Walks {
    /// What the shards' names begin with.
    pub prefix: String,
    /// The graph.
    pub graph: Graph,
    /// Walks start from the vertices below this, and leave out the others.
    pub nodes: usize,
    /// What steers them.
    pub bias: Bias,
    /// The walks from each node.
    pub num_walks: usize,
    /// The most nodes in a walk, up to [`GROUP_TOKENS`].
    pub walk_length: usize,
    /// The seed.
    pub seed: u64,
}

/// How the walks are cut into files. The walks themselves do not depend on it.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    shards: usize,
    /// About how often the graph is read, if it does not fit in memory.
    sweeps: usize,
}

/// Walkers with their paths.
struct WalkerBatch {
    walkers: Vec<Walker>,
    paths: Vec<u32>,
}

impl Walks {
    fn count(&self) -> usize {
        self.nodes * self.num_walks
    }

    fn group_walks(&self) -> usize {
        GROUP_TOKENS / self.walk_length
    }

    fn groups(&self) -> usize {
        self.count().div_ceil(self.group_walks())
    }

    fn shard_name(&self, shard: usize) -> String {
        format!("{}-{shard:05}.parquet", self.prefix)
    }

    fn shard_walks(&self, plan: &Plan, shard: usize) -> Range<usize> {
        let groups = part(self.groups(), plan.shards, shard);
        groups.start * self.group_walks()..self.count().min(groups.end * self.group_walks())
    }

    fn group_bytes(&self) -> usize {
        self.group_walks() * (size_of::<Walker>() + 4 * self.walk_length)
    }

    /// What is held besides the graph and the walkers.
    fn fixed_bytes(&self) -> usize {
        let own = match &self.bias {
            Bias::Uniform => 0,
            Bias::SecondOrder { .. } => 8 * self.graph.shape.max_degree,
            Bias::Guided { labels, .. } => 4 * self.nodes + labels.bytes(),
        };
        // The footer of a shard grows with its groups.
        own + 2 * MIB + 1024 * self.groups().min(self.graph.shape.arcs / GROUP_TOKENS + 128)
    }

    fn rule(&self) -> Result<StepRule> {
        Ok(match &self.bias {
            Bias::Uniform => StepRule::Uniform,
            Bias::SecondOrder { p, q, directed } => StepRule::SecondOrder(SecondOrder::new(
                *p,
                *q,
                !directed && !self.graph.shape.weighted,
            )),
            Bias::Guided { guidance, labels } => {
                StepRule::Guided(Guide::new(guidance, labels, self.nodes)?.into())
            }
        })
    }

    fn start(&self, context: &WalkContext, walks: Range<usize>) -> WalkerBatch {
        let mut paths = vec![0; walks.len() * self.walk_length];
        let mut walkers = Vec::with_capacity(walks.len());
        for round in walks.start / self.nodes..walks.end.div_ceil(self.nodes) {
            let first = round * self.nodes;
            let places = walks.start.saturating_sub(first)..self.nodes.min(walks.end - first);
            for node in Permutation::new(self.nodes, &[self.seed, round as u64]).range(places) {
                let random = Random::new(&[self.seed, round as u64, node as u64]);
                let path = &mut paths[walkers.len() * self.walk_length..];
                walkers.push(context.start(node as u32, random, path));
            }
        }
        WalkerBatch { walkers, paths }
    }

    fn group(&self, WalkerBatch { walkers, paths }: &WalkerBatch) -> Group {
        let paths = walkers.iter().zip(paths.chunks_exact(self.walk_length));
        Group::of(paths.map(|(walker, path)| &path[..walker.len as usize]))
    }

    /// With the whole graph resident, each thread walks and compresses a group at a time.
    fn walk_freely(
        &self,
        context: &WalkContext,
        walks: Range<usize>,
        shard: &mut ShardWriter,
        ctx: &TaskContext,
    ) -> Result<()> {
        shard.append(walks, self.group_walks(), |walks| {
            ctx.progress.advance(walks.len() as u64)?;
            let mut batch = self.start(context, walks);
            context.walk_to_end(&mut batch.walkers, &mut batch.paths)?;
            Ok(self.group(&batch))
        })
    }

    /// Otherwise as many walkers as fit share each sweep over the blocks of the graph.
    fn walk_in_sweeps(
        &self,
        (context, csr): (&WalkContext, &Csr),
        walks: Range<usize>,
        shard: &mut ShardWriter,
        ctx: &TaskContext,
    ) -> Result<()> {
        let free = ctx.memory.saturating_sub(self.fixed_bytes());
        let blocks = self.graph.blocks(0..self.graph.shape.nodes, free / 4)?;
        let held = free.saturating_sub(self.graph.shape.resident(free / 4)) / self.group_bytes();
        let even = walks.len().div_ceil(self.group_walks());
        let held = even.div_ceil(even.div_ceil(held.max(1)));
        for walks in pieces(walks, held * self.group_walks()) {
            let starts: Vec<_> = pieces(walks.clone(), self.group_walks()).collect();
            let mut batches: Vec<_> =
                starts.into_par_iter().map(|walks| self.start(context, walks)).collect();
            while !batches.iter().flat_map(|batch| &batch.walkers).all(Walker::has_ended) {
                for block in &blocks {
                    let block = block.start as u32..block.end as u32;
                    batches.par_iter_mut().try_for_each(|WalkerBatch { walkers, paths }| {
                        ctx.progress.check()?;
                        context.advance(walkers, paths, &block)
                    })?;
                    csr.release();
                }
            }
            shard.append(0..batches.len(), 1, |group| Ok(self.group(&batches[group.start])))?;
            ctx.progress.advance(walks.len() as u64)?;
        }
        Ok(())
    }
}

impl Stage for Walks {
    type Plan = Plan;
    type Output = Corpus;
    const NAME: &'static str = "walks";
    const VERSION: u32 = 1;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<Plan> {
        let free = limits.memory.saturating_sub(self.fixed_bytes());
        let batches = (self.groups() * self.group_bytes()).div_ceil((free / 4 * 3).max(1));
        let sweeps =
            if self.graph.shape.bytes() <= free { 0 } else { batches * self.walk_length * 3 / 4 };
        let mut plan = Plan { shards: 1, sweeps };
        let cost = self.cost(&plan);
        budget::require("walking", cost.memory, limits.memory)?;
        // A sweep over a large graph pays only if it advances many walkers.
        let tokens = SHARD_TOKENS.max(self.graph.shape.arcs / 4);
        let by_size = (self.count() * self.walk_length).div_ceil(tokens);
        let most =
            if sweeps > 0 { batches.max(limits.spread).min(MOST_SHARDS) } else { MOST_SHARDS };
        plan.shards = by_size.max(limits.tasks_for(cost.seconds, most)).min(self.groups()).max(1);
        Ok(plan)
    }

    fn cost(&self, plan: &Plan) -> Cost {
        let shape = self.graph.shape;
        let steps = (self.count() * self.walk_length) as f64;
        let hops = if self.nodes < shape.nodes { 2.0 } else { 1.0 };
        let (trials, weighing) =
            if matches!(self.bias, Bias::Uniform) { (1.0, 0.0) } else { (3.0, 2e-8) };
        let step = if shape.bytes() > 32 * MIB { 3e-8 } else { 4e-9 };
        let step = step + if plan.sweeps > 0 { 4e-8 } else { 0.0 };
        let least = shape.bytes().min(shape.resident(2 * MIB) + 8 * self.group_bytes());
        Cost {
            memory: self.fixed_bytes() + least,
            elastic: shape.bytes(),
            spill: 0,
            seconds: steps * (4e-9 + weighing + step * hops * trials)
                + plan.sweeps as f64 * shape.bytes() as f64 * 5e-11 * hops * trials,
        }
    }

    fn tasks(&self, plan: &Plan) -> Vec<Task> {
        let task = |shard| {
            let walks = self.shard_walks(plan, shard).len();
            let bytes = walks * (4 * self.walk_length + self.walk_length / 8 + 8)
                + 512 * walks.div_ceil(self.group_walks())
                + 2048;
            Task::new(walks).writes(self.shard_name(shard), Retention::Kept, bytes)
        };
        (0..plan.shards).map(task).collect()
    }

    fn run(&self, plan: &Plan, shard: usize, ctx: &TaskContext) -> Result<()> {
        let csr = self.graph.open()?;
        let rule = self.rule()?;
        let walks = self.shard_walks(plan, shard);
        let context = WalkContext {
            graph: &self.graph,
            adjacency: csr.rows(),
            rule: &rule,
            length: self.walk_length,
            nodes: self.nodes as u32,
        };
        let fits = self.fixed_bytes() + self.graph.shape.bytes() <= ctx.memory;
        ctx.write(&self.shard_name(shard), |file| {
            let mut shard = ShardWriter::new(file)?;
            match fits {
                true => self.walk_freely(&context, walks, &mut shard, ctx)?,
                false => self.walk_in_sweeps((&context, &csr), walks, &mut shard, ctx)?,
            }
            shard.finish()
        })
    }

    fn output(&self, plan: &Plan, files: &Files) -> Result<Corpus> {
        let shard = |shard| {
            let name = self.shard_name(shard);
            let groups = part(self.groups(), plan.shards, shard).len();
            Shard { file: files.get(&name), name, groups }
        };
        let shards = (0..plan.shards).map(shard).collect();
        Ok(Corpus { shards, nodes: self.nodes, walks: self.count(), length: self.walk_length })
    }
}
