//! Embeds and classifies the nodes of large attributed graphs inside a fixed RAM budget.

pub mod budget;
pub mod error;
pub mod input;
pub mod learn;
pub mod math;
pub mod progress;
