//! Runs stages in a run folder: their tasks, commits, resume, forecasts and clusters.
//!
//! It knows no particular stage or command. [`stage`] has the trait, [`runner`] runs it, and
//! [`commit`] makes a task's files count.

pub mod any_stage;
pub mod cluster;
mod commit;
mod context;
pub mod document;
pub mod driver;
pub mod folder;
pub mod forecast;
pub mod group;
pub mod input_files;
pub mod journal;
pub mod lock;
pub mod log;
pub mod manifest;
mod parallelism;
pub mod planner;
pub mod publish;
pub mod record;
pub mod runner;
pub mod saved;
pub mod schedule;
pub mod stage;
pub mod stage_dir;
mod task;
#[cfg(test)]
pub mod testing;
pub mod usage;
