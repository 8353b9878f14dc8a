//! The command `recommend`.
