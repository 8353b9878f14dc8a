//! Tests of the `djcane` command, in one binary so that they link once.

mod cluster;
mod evaluate;
mod memory;
mod predict;
mod resume;
mod run;
mod schemas;
mod support;
