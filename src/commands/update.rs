//! The command `update`: folds new nodes, edges and labels into a run.
