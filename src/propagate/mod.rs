//! Brings structure, content and neighbourhoods together into rows that a classifier can read.

pub mod arrivals;
pub mod degrees;
mod hop;
mod slabs;
pub mod smooth;
mod spool;
#[cfg(test)]
mod tests;
pub mod votes;
