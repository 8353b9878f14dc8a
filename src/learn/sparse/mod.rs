//! Learners that read sparse rows as they are, and so keep the signal that compression loses.
//!
//! Their scores are log-odds, less those of how common each class is.

pub mod bayes;
pub mod bins;
pub mod linear;
pub mod logistic;
#[cfg(test)]
mod tests;
pub mod trees;

/// The columns and values of one row.
pub type Row<'a> = (&'a [u32], &'a [f32]);
