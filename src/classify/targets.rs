//! Stored labels, in the form that learners read.

use crate::data::labels::Labels;
use crate::error::Result;
use crate::learn::examples::{Targets, shuffled};
use crate::learn::link::Link;

/// The labelled nodes, ascending, and their classes.
pub fn load(labels: &Labels) -> Result<(Vec<u32>, Targets)> {
    let labelled = labels.load()?;
    let link = if labels.multi_label { Link::Sigmoid } else { Link::Softmax };
    let (set_of, sets) = (labelled.set_of, labelled.sets);
    Ok((labelled.nodes, Targets { set_of, sets, classes: labels.classes, link }))
}

/// The classes of the labelled nodes, in the random order of `seed`.
pub fn load_shuffled(labels: &Labels, seed: u64) -> Result<Targets> {
    let (_, ascending) = load(labels)?;
    let set_of = shuffled(labels.count, seed).map(|position| ascending.set_of[position]).collect();
    Ok(Targets { set_of, ..ascending })
}
