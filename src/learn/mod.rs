//! Supervised learners and their scores. They know rows and classes, and nothing of graphs.

pub mod adam;
pub mod binary;
pub mod calibration;
pub mod dropout;
pub mod examples;
pub mod kernel;
mod lanes;
mod lbfgs;
pub mod learner;
pub mod link;
pub mod logistic;
pub mod metrics;
pub mod mlp;
pub mod model;
pub mod network;
pub mod ridge;
pub mod sparse;
pub mod stacker;
pub mod svm;
#[cfg(test)]
pub mod testing;
pub mod tiles;
