//! Arithmetic that knows nothing of graphs: random streams, vector kernels, matrix products.

pub mod alias;
pub mod dense;
pub mod pages;
pub mod random;
pub mod sparse;
pub mod vector;
