//! Tests of the `djcane` command, in one binary so that they link once.

mod classify;
mod cluster;
mod encoder;
mod evaluate;
mod explain;
mod export;
mod faults;
mod inputs;
mod layers;
mod leaks;
mod links;
mod memory;
mod pack;
mod predict;
mod recommend;
mod report;
mod resume;
mod run;
mod schemas;
mod similar;
mod support;
mod topics;
mod update;
mod upgrade;
mod versions;
