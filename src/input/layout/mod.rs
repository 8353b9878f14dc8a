//! Adapters for the layouts in which data sets are published.

pub mod adjacency;
pub mod linqs;
pub mod musae;
pub mod ogb;
pub mod openalex;
pub mod pubmed;
