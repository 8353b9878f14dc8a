//! One-vs-rest support vector machines with a Gaussian kernel.
//!
//! A class's score is `bias + Σ weight k(row, point)`, with the bias fixed at the mean of its ±1
//! targets. The dual problem then has box constraints only, and coordinate descent solves it.

mod dual;
mod exact;
mod landmark;
mod tuning;

pub use exact::Svm;
pub use landmark::LandmarkSvm;
pub use tuning::Search;
