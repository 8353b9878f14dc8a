//! The nodes around those that changed, which is all that the classifier must see of a large graph.

use serde::Serialize;

use super::graph::Layers;
use super::node_set::{NodeMask, NodeSet};
use super::single_task::SingleTask;
use crate::engine::stage::{Files, Task, TaskContext};
use crate::error::Result;
use crate::math::random::Random;

/// Labels and content carry next to nothing past this many hops.
const MOST_HOPS: usize = 5;
/// Only about so many of a hub's neighbours are followed, or they would crowd out all others.
const HUB_DEGREE: usize = 256;
/// A thinner sample of a hop past the first tells too little to be worth classifying.
const LEAST_SHARE: f64 = 0.25;

/// The stage that searches outwards from `seeds`, a hop at a time.
#[derive(Serialize)]
pub struct FindNeighbourhood {
    pub layers: Layers,
    pub seeds: NodeSet,
    /// About the most nodes to take. The hop that would pass it is sampled.
    pub limit: usize,
}

/// What [`FindNeighbourhood`] found.
pub struct Neighbourhood {
    pub nodes: NodeSet,
    /// The seeds, and the others whose neighbours are all there.
    pub inner: NodeSet,
}

const NODES: &str = "nodes";
const INNER: &str = "inner";

/// Whether `node` is in a sample of that `share`.
fn is_sampled(node: u32, key: u32, share: f64) -> bool {
    share >= 1.0 || Random::new(&[key.into(), node.into()]).unit() < share
}

impl SingleTask for FindNeighbourhood {
    type Sizes = [usize; 2];
    type Output = Neighbourhood;
    const NAME: &'static str = "find-neighbourhood";
    const VERSION: u32 = 2;

    fn memory(&self) -> usize {
        self.layers.memory() + 4 * NodeSet::bytes(self.seeds.universe)
    }

    fn task(&self) -> Task {
        let task = NodeSet::declare(Task::new(self.limit), NODES, self.seeds.universe);
        NodeSet::declare(task, INNER, self.seeds.universe)
    }

    fn write(&self, ctx: &TaskContext) -> Result<[usize; 2]> {
        let mut layers = self.layers.open()?;
        let mut found = self.seeds.mask()?;
        let mut inner = found.clone();
        let mut frontier = found.clone();
        for hop in 0..MOST_HOPS {
            let mut next = NodeMask::new(self.seeds.universe);
            for node in frontier.iter() {
                let row = layers.row(node);
                let share = if hop == 0 { 1.0 } else { HUB_DEGREE as f64 / row.len() as f64 };
                let unseen = row.iter().map(|arc| arc.0).filter(|&other| !found.contains(other));
                next.extend(unseen.filter(|&other| is_sampled(other, node, share)));
                ctx.progress.advance(1)?;
            }
            let room = self.limit.saturating_sub(found.count());
            let share = room as f64 / next.count().max(1) as f64;
            if hop > 0 && share < LEAST_SHARE {
                break;
            }
            found.extend(next.iter().filter(|&node| is_sampled(node, u32::MAX, share)));
            if share < 1.0 {
                break;
            }
            inner.extend(frontier.iter().filter(|&node| layers.row(node).len() <= HUB_DEGREE));
            frontier = next;
        }
        Ok([found.save(ctx, NODES)?, inner.save(ctx, INNER)?])
    }

    fn describe(&self, [nodes, inner]: [usize; 2], files: &Files) -> Neighbourhood {
        Neighbourhood {
            nodes: NodeSet::new(files, NODES, self.seeds.universe, nodes),
            inner: NodeSet::new(files, INNER, self.seeds.universe, inner),
        }
    }
}
