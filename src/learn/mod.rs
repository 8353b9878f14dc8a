//! Supervised learners and their scores. They know rows and classes, and nothing of graphs.

pub mod adam;
