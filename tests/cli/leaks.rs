//! No label reaches the content.
