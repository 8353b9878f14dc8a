//! The command `pack`.
