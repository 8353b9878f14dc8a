//! Tests of the `djcane` command, in one binary so that they link once.

mod cluster;
mod evaluate;
mod export;
mod inputs;
mod layers;
mod links;
mod memory;
mod predict;
mod report;
mod resume;
mod run;
mod schemas;
mod similar;
mod support;
