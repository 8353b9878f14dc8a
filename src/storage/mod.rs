//! Files that never change once they are committed.

pub mod file;
pub mod fresh;
pub mod list_page;
pub mod mapped;
pub mod npy;
pub mod parquet;
mod reader;
pub mod sort;
mod writer;
