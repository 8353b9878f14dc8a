//! The command `update`.
