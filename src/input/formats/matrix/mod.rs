//! Matrices, whose nodes are known by their row.

pub mod entries;
pub mod ids;
pub mod market;
pub mod matlab;
mod numbers;
pub mod numpy;
