//! The default classifier, end to end.
