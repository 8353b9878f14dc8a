//! The command `topics`.
