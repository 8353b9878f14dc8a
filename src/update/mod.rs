//! Joins what arrives later to a finished run.
//!
//! [`batches`] imports the files, with the run's nodes numbered first. [`extended`] lays them over
//! the run without copying it, and cuts out a [`neighbourhood`] for the classifier. `predict` stops
//! there; `update` also cuts out the whole graph, and commits it. `explain` gives the classifier
//! copies of a neighbourhood with parts left out ([`ablation`]).

pub(crate) mod ablation;
pub(crate) mod annotations;
pub(crate) mod batches;
pub(crate) mod columns;
mod content;
pub(crate) mod extended;
mod graph;
pub(crate) mod labels;
pub(crate) mod neighbourhood;
pub(crate) mod node_set;
mod sentences;
mod single_task;
mod structure;
pub(crate) mod vectors;
