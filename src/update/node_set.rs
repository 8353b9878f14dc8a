//! Sets of nodes, at a bit for each node of the graph.

use std::ops::Range;

use serde::Serialize;

use super::single_task::SingleTask;
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::storage::file::FileRef;

/// A set in memory.
#[derive(Clone)]
pub struct NodeMask(Vec<u64>);

impl NodeMask {
    /// An empty set of nodes below `universe`.
    pub fn new(universe: usize) -> Self {
        Self(vec![0; universe.div_ceil(64)])
    }

    pub fn insert(&mut self, node: u32) {
        self.0[node as usize / 64] |= 1 << (node % 64);
    }

    pub fn contains(&self, node: u32) -> bool {
        self.0[node as usize / 64] >> (node % 64) & 1 == 1
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Its nodes, ascending.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().zip(0..).flat_map(|(&word, index): (_, u32)| {
            let nonzero = |rest: u64| (rest != 0).then_some(rest);
            let rests =
                std::iter::successors(nonzero(word), move |rest| nonzero(rest & (rest - 1)));
            rests.map(move |rest| 64 * index + rest.trailing_zeros())
        })
    }

    /// Writes the set that the task [declared](NodeSet::declare), and returns its size.
    pub fn save(&self, ctx: &TaskContext, name: &str) -> Result<usize> {
        ctx.save_values(name, &self.0).map(|()| self.count())
    }
}

impl Extend<u32> for NodeMask {
    fn extend<T: IntoIterator<Item = u32>>(&mut self, nodes: T) {
        nodes.into_iter().for_each(|node| self.insert(node));
    }
}

/// A set in memory that numbers its nodes from zero, in ascending order.
pub struct NodeIndex {
    pub mask: NodeMask,
    /// How many nodes lie before each word of the mask.
    before: Vec<u32>,
}

impl From<NodeMask> for NodeIndex {
    fn from(mask: NodeMask) -> Self {
        let starts = mask.0.iter().scan(0, |total, word| {
            *total += word.count_ones();
            Some(*total - word.count_ones())
        });
        Self { before: starts.collect(), mask }
    }
}

impl NodeIndex {
    /// The number of `node`, if it is in the set.
    #[inline]
    pub fn position(&self, node: u32) -> Option<u32> {
        let word = node as usize / 64;
        let lower = self.mask.0[word] & ((1 << (node % 64)) - 1);
        self.mask.contains(node).then(|| self.before[word] + lower.count_ones())
    }

    /// The node at `position`.
    fn node(&self, position: usize) -> u32 {
        let word = self.before.partition_point(|&before| before as usize <= position) - 1;
        let skipped = self.before[word] as usize..position;
        let rest = skipped.fold(self.mask.0[word], |rest, _| rest & (rest - 1));
        64 * word as u32 + rest.trailing_zeros()
    }

    /// The nodes at some `positions`.
    pub fn nodes(&self, positions: Range<usize>) -> Vec<u32> {
        positions.map(|position| self.node(position)).collect()
    }
}

/// A set on disk.
#[derive(Clone, Serialize)]
pub struct NodeSet {
    /// The mask, unless the set has every node.
    file: Option<FileRef>,
    /// The nodes of the graph.
    pub universe: usize,
    /// Those in the set.
    pub count: usize,
}

impl NodeSet {
    pub fn all(universe: usize) -> Self {
        Self { file: None, universe, count: universe }
    }

    /// The set that a stage wrote under `name`.
    pub fn new(files: &Files, name: &str, universe: usize, count: usize) -> Self {
        Self { file: Some(files.get(name)), universe, count }
    }

    /// Declares that `task` writes a set.
    pub fn declare(task: Task, name: &str, universe: usize) -> Task {
        task.writes(name, Retention::Kept, universe / 8 + 8)
    }

    /// The memory of a mask or an index.
    pub fn bytes(universe: usize) -> usize {
        12 * universe.div_ceil(64)
    }

    pub fn is_all(&self) -> bool {
        self.count == self.universe
    }

    pub fn mask(&self) -> Result<NodeMask> {
        let Some(file) = &self.file else {
            let mut mask = NodeMask::new(self.universe);
            mask.extend(0..self.universe as u32);
            return Ok(mask);
        };
        file.values().map(NodeMask)
    }

    pub fn index(&self) -> Result<NodeIndex> {
        self.mask().map(NodeIndex::from)
    }
}

/// The stage that joins sets and ranges of nodes.
#[derive(Serialize)]
pub struct Union {
    pub universe: usize,
    pub sets: Vec<NodeSet>,
    pub ranges: Vec<Range<usize>>,
}

const NODES: &str = "nodes";

impl SingleTask for Union {
    type Sizes = usize;
    type Output = NodeSet;
    const NAME: &'static str = "node-union";

    fn memory(&self) -> usize {
        2 * NodeSet::bytes(self.universe)
    }

    fn task(&self) -> Task {
        NodeSet::declare(Task::new(1), NODES, self.universe)
    }

    fn write(&self, ctx: &TaskContext) -> Result<usize> {
        let mut union = NodeMask::new(self.universe);
        union.extend(self.ranges.iter().flat_map(|range| range.start as u32..range.end as u32));
        for set in &self.sets {
            union.extend(set.mask()?.iter());
        }
        union.save(ctx, NODES)
    }

    fn describe(&self, count: usize, files: &Files) -> NodeSet {
        NodeSet::new(files, NODES, self.universe, count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(60))]
        #[test]
        fn an_index_numbers_nodes_as_a_sorted_list_does(
            nodes in prop::collection::btree_set(0u32..500, 0..200),
        ) {
            let list = Vec::from_iter(nodes);
            let mut mask = NodeMask::new(500);
            mask.extend(list.iter().copied());
            let index = NodeIndex::from(mask);
            prop_assert_eq!(&Vec::from_iter(index.mask.iter()), &list);
            prop_assert_eq!(&index.nodes(0..list.len()), &list);
            for node in 0..500 {
                let position = list.binary_search(&node).ok().map(|at| at as u32);
                prop_assert_eq!(index.position(node), position);
            }
        }
    }
}
