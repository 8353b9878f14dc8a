//! Structure vectors: random walks, and Skip-gram on them.

pub mod skipgram;
pub mod walk;
