//! The command `explain`: why a node has its label.
