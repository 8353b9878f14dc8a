//! Arithmetic that knows nothing of graphs: random streams, vector kernels, matrix products.

pub mod random;
