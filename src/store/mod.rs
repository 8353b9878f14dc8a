//! Files that never change once they are committed, and the tasks that make them.

mod desk;
pub mod file;
pub mod fresh;
pub mod journal;
pub mod lock;
pub mod mapped;
pub mod matrix;
pub mod parquet;
mod reader;
pub mod record;
pub mod schedule;
pub mod shelf;
pub mod sort;
pub mod stage;
pub mod strings;
#[cfg(test)]
pub(crate) mod testing;
mod writer;
