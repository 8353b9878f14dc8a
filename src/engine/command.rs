//! The commands that write to a run folder.

use serde::{Deserialize, Serialize};

use super::publish::{
    EMBEDDINGS, EVALUATION, IMPORT, LINKS, METRICS, NODES, PREDICTIONS, REPORT, WALKS,
};
use crate::commands::run::Until;

/// A command as the manifest knows it. They sort by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Embed,
    Evaluate,
    Import,
    Links,
    Run,
    Walk,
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
    pub fn name(self) -> &'static str {
        ["embed", "evaluate", "import", "links", "run", "walk"][self as usize]
    }

    /// About how far into a run its stages go.
    pub fn until(self) -> Until {
        match self {
            Self::Import => Until::Import,
            Self::Walk => Until::Walk,
            Self::Embed | Self::Evaluate | Self::Links => Until::Embed,
            Self::Run => Until::Run,
        }
    }

    /// Whether a whole run does all of its work.
    pub fn is_part_of_run(self) -> bool {
        !matches!(self, Self::Evaluate | Self::Links)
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
        }
    }
}
