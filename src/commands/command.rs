//! The commands that write to a run folder.

use crate::engine::publish::{
    EMBEDDINGS, EVALUATION, IMPORT, LINKS, METRICS, NODES, PREDICTIONS, REPORT, WALKS,
};
use crate::settings::Until;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Import,
    Walk,
    Embed,
    Run,
    Evaluate,
    Links,
    Update,
}

impl From<Until> for Command {
    fn from(until: Until) -> Self {
        match until {
            Until::Import => Self::Import,
            Until::Walk => Self::Walk,
            Until::Embed => Self::Embed,
            Until::Run => Self::Run,
        }
    }
}

impl Command {
    /// The commands all of whose work a whole run does.
    pub const PARTS_OF_RUN: [Self; 4] = [Self::Import, Self::Walk, Self::Embed, Self::Run];

    pub fn name(self) -> &'static str {
        ["import", "walk", "embed", "run", "evaluate", "links", "update"][self as usize]
    }

    /// About how far into a run its stages go.
    pub fn until(self) -> Until {
        match self {
            Self::Import => Until::Import,
            Self::Walk => Until::Walk,
            Self::Embed | Self::Evaluate | Self::Links => Until::Embed,
            Self::Run | Self::Update => Until::Run,
        }
    }

    /// The names that it may publish.
    pub fn public_names(self) -> &'static [&'static str] {
        match self {
            Self::Import => &[METRICS, IMPORT, NODES],
            Self::Walk => &[METRICS, IMPORT, NODES, WALKS],
            Self::Embed => &[METRICS, IMPORT, NODES, WALKS, EMBEDDINGS],
            Self::Run => &[METRICS, IMPORT, NODES, WALKS, EMBEDDINGS, PREDICTIONS, REPORT],
            Self::Evaluate => &[EVALUATION],
            Self::Links => &[LINKS],
            Self::Update => &[NODES, EMBEDDINGS, PREDICTIONS],
        }
    }
}
