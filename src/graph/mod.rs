//! An imported graph: its adjacency, its ids, its content and its labels.

pub mod csr;
pub mod features;
pub mod ids;
pub mod labels;
#[cfg(test)]
pub(crate) mod testing;
