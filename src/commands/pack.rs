//! The command `pack`: a small copy of a run.
