//! One file of a synthetic graph.

use std::ops::Range;

use super::model::Model;
use crate::error::Result;
use crate::parallel::map_in_order;
use crate::progress::Progress;
use crate::storage::fresh::Fresh;

/// The lines or numbers that a thread writes at a time.
const TILE_ITEMS: usize = 8192;

pub struct GraphFile {
    /// Its path in the graph's folder.
    pub name: &'static str,
    /// How often it goes over the nodes.
    pub passes: usize,
    pub write: fn(&Model, &mut Fresh, &Progress) -> Result<()>,
}

/// Gives `put` what `push` appends for each node in turn, which is about so many `items`.
pub fn each_node(
    (model, progress): (&Model, &Progress),
    items: usize,
    push: impl Fn(&Model, usize, &mut Vec<u8>) + Sync,
    mut put: impl FnMut(&[u8]) -> Result<()> + Send,
) -> Result<()> {
    let tile = |nodes: Range<usize>| {
        progress.advance(nodes.len() as u64)?;
        let mut bytes = Vec::new();
        nodes.for_each(|node| push(model, node, &mut bytes));
        Ok(bytes)
    };
    map_in_order(0..model.graph.nodes, TILE_ITEMS / items.max(1), tile, |bytes| put(&bytes))
}
