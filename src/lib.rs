//! Embeds and classifies the nodes of large attributed graphs inside a fixed RAM budget.
//!
//! A [`pipeline::Job`] turns files into a run folder, and [`pipeline::Finished`] reads one.

mod budget;
mod classify;
#[doc(hidden)]
pub mod cli;
mod commands;
mod content;
mod data;
mod encoder;
mod engine;
pub mod error;
mod export;
pub mod generate;
mod import;
#[doc(hidden)]
pub mod input;
mod learn;
mod link;
mod math;
mod method;
mod outcome;
mod parallel;
pub mod progress;
mod propagate;
mod report;
mod settings;
mod similar;
mod storage;
mod structure;
mod topics;
mod update;
mod upgrade;

/// Jobs that fill a run folder, and finished runs.
pub mod pipeline {
    pub use crate::commands::*;
}

/// For djcane's own tests, and no part of its interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::math::random::Random;

    /// The readers of files.
    pub mod input {
        pub use crate::input::*;
    }
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..<_>::default() }
}
