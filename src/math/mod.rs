//! Arithmetic that knows nothing of graphs: random streams, vector kernels, matrix products.

pub mod alias;
pub mod dense;
pub mod packed;
pub mod pages;
pub mod random;
pub mod select;
pub mod sparse;
pub mod vector;
