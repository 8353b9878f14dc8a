//! Checks what a reader finds, and passes it on as records.

pub mod bookmark;
pub mod context;
pub mod emitter;
pub mod pieces;
pub mod sink;
