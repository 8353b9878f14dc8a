//! Joins nodes that arrive later to a finished run.

pub(crate) mod batches;
pub(crate) mod new_nodes;
