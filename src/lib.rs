//! Embeds and classifies the nodes of large attributed graphs inside a fixed RAM budget.

pub mod budget;
pub mod classify;
pub mod cli;
pub mod combine;
pub mod content;
pub mod error;
pub mod export;
pub mod flow;
pub mod generate;
pub mod graph;
pub mod import;
pub mod input;
pub mod learn;
pub mod link;
pub mod math;
pub mod pipeline;
pub mod progress;
pub mod report;
pub mod similar;
pub mod skipgram;
pub mod store;
pub mod walk;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..<_>::default() }
}
