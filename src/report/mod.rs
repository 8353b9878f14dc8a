//! What a run says of itself: its scores, its costs, and a page that shows them.

pub mod metrics;
pub mod score;
