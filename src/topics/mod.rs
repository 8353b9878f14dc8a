//! Clusters of nodes, found without labels.
