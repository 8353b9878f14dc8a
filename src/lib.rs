//! Embeds and classifies the nodes of large attributed graphs inside a fixed RAM budget.

pub mod budget;
pub mod classify;
pub mod cli;
pub mod commands;
pub mod content;
pub mod data;
pub mod engine;
pub mod error;
pub mod export;
pub mod generate;
pub mod import;
pub mod input;
pub mod learn;
pub mod link;
pub mod math;
mod method;
mod outcome;
pub mod parallel;
pub mod progress;
pub mod propagate;
pub mod report;
pub mod settings;
pub mod similar;
pub mod storage;
pub mod structure;
mod topics;
mod update;
mod upgrade;

/// Jobs that fill a run folder, and finished runs.
pub mod pipeline {
    pub use crate::commands::*;
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..<_>::default() }
}
