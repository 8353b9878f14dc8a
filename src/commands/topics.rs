//! The command `topics`: named clusters.
