//! The labels of some nodes.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::storage::file::FileRef;

/// The set of a node whose label is not known.
pub const UNKNOWN: u32 = u32::MAX;

/// Labelled nodes, at 8 bytes each: nodes with the same classes share one set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labelled {
    /// The nodes, ascending.
    pub nodes: Vec<u32>,
    /// Which of `sets` each node has.
    pub set_of: Vec<u32>,
    /// The distinct sets of classes, each ascending and not empty.
    pub sets: Vec<Vec<u32>>,
    /// The name of each class, ascending.
    pub names: Vec<String>,
}

impl Labelled {
    /// The classes of the labelled node at `position`.
    #[inline]
    pub fn classes(&self, position: usize) -> &[u32] {
        &self.sets[self.set_of[position] as usize]
    }

    /// The classes of `node`, if it is labelled.
    pub fn classes_of(&self, node: u32) -> Option<&[u32]> {
        self.nodes.binary_search(&node).ok().map(|position| self.classes(position))
    }

    /// The set of each of the first `nodes` nodes, or [`UNKNOWN`].
    pub fn set_by_node(&self, nodes: usize) -> Vec<u32> {
        let mut sets = vec![UNKNOWN; nodes];
        for (&node, &set) in self.nodes.iter().zip(&self.set_of) {
            if let Some(slot) = sets.get_mut(node as usize) {
                *slot = set;
            }
        }
        sets
    }
}

/// Builds a [`Labelled`] from ascending nodes.
#[derive(Default)]
pub struct LabelledBuilder {
    labelled: Labelled,
    known_sets: HashMap<Vec<u32>, u32>,
}

impl LabelledBuilder {
    /// Adds a node with its ascending classes.
    pub fn push(&mut self, node: u32, classes: &[u32]) {
        let set = self.known_sets.get(classes).copied().unwrap_or_else(|| {
            self.labelled.sets.push(classes.to_vec());
            self.known_sets.insert(classes.to_vec(), self.known_sets.len() as u32);
            self.known_sets.len() as u32 - 1
        });
        self.labelled.nodes.push(node);
        self.labelled.set_of.push(set);
    }

    /// Renumbers the classes so that just those in use remain. No other node's label can then
    /// show in the result, not even as a gap in the numbering.
    pub fn finish(self, name: impl Fn(u32) -> Result<String>) -> Result<Labelled> {
        let mut labelled = self.labelled;
        let mut used: Vec<u32> = labelled.sets.iter().flatten().copied().collect();
        used.sort_unstable();
        used.dedup();
        for class in labelled.sets.iter_mut().flatten() {
            *class = used.partition_point(|other| other < class) as u32;
        }
        labelled.names = used.into_iter().map(name).collect::<Result<_>>()?;
        Ok(labelled)
    }
}

/// The file of a [`Labelled`], and its size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Labels {
    /// The file.
    pub file: FileRef,
    /// The number of labelled nodes.
    pub count: usize,
    /// The number of classes.
    pub classes: usize,
    /// The number of distinct sets of classes.
    pub sets: usize,
    /// Whether a node may have several classes.
    pub multi_label: bool,
}

impl Labels {
    /// Reads them.
    pub fn load(&self) -> Result<Labelled> {
        self.file.value()
    }

    /// The memory that they take once read.
    pub fn bytes(&self) -> usize {
        8 * self.count + 64 * (self.sets + self.classes)
    }

    /// Whether they are so few that they may have been picked class by class, unlike other nodes.
    pub fn are_few_per_class(&self) -> bool {
        !self.multi_label && self.count <= 60 * self.classes
    }
}

/// The number of folds.
pub const FOLDS: usize = 5;

/// Labels, each in one fold. A fold's models learn from the labels of all the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoldedLabels {
    /// The labels.
    pub labels: Labels,
    /// `u8`: the fold of each.
    pub folds: FileRef,
}

impl FoldedLabels {
    /// Reads the labels and their folds.
    pub fn load(&self) -> Result<(Labelled, Vec<u8>)> {
        Ok((self.labels.load()?, self.folds.values()?))
    }

    /// The memory that they take once read.
    pub fn bytes(&self) -> usize {
        self.labels.bytes() + self.labels.count
    }
}
