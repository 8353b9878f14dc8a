//! What a run says of itself: its scores, its costs, and a page that shows them.

pub mod metrics;
mod page;
pub mod score;
pub(crate) mod stage;

pub use self::page::{Page, write};
