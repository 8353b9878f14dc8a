//! Brings structure, content and neighbourhoods together into rows that a classifier can read.

pub mod arrivals;
pub mod parts;
