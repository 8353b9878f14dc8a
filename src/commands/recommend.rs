//! The command `recommend`: missing citations.
