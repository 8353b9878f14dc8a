//! Carries vectors, labels and predictions along the edges.

pub mod degrees;
mod hop;
pub mod labels;
pub mod predictions;
pub mod shares;
mod slabs;
pub mod smooth;
mod spool;
#[cfg(test)]
mod tests;
