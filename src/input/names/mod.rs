//! What the names of columns mean.

pub mod databases;
pub mod expected;
pub mod usual;
pub mod withheld;
