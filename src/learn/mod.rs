//! Learners that know nothing of graphs or files.
