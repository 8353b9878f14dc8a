//! What stages store: ids, adjacency, features, labels, matrices and predictions.

pub mod csr;
pub mod dense;
pub mod element;
pub mod features;
pub mod ids;
pub mod labels;
pub mod matrix;
pub mod parts;
pub mod predictions;
pub mod strings;
#[cfg(test)]
pub(crate) mod testing;
