//! Runs stages in a run folder: their tasks, commits, resume, forecasts and clusters.

pub(crate) mod cluster;
pub(crate) mod command;
mod context;
pub(crate) mod document;
pub(crate) mod folder;
pub(crate) mod forecast;
pub mod journal;
pub mod lock;
pub(crate) mod manifest;
pub(crate) mod publish;
pub mod record;
pub(crate) mod runner;
pub(crate) mod saved;
pub mod schedule;
pub mod stage;
pub mod stage_dir;
#[cfg(test)]
pub(crate) mod testing;
mod usage;
