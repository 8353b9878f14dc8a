//! The nodes nearest to some others by cosine, found by an exact scan of the vectors on disk.

mod best;
mod space;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::best::Best;
pub use self::best::Match;
use self::space::Space;
use crate::budget::{MIB, require};
use crate::classify::Embeddings;
use crate::data::csr::Graph;
use crate::data::matrix::Matrix;
use crate::error::{Error, Result};
use crate::progress::Progress;

/// More queries at once would save no more reading, and delay the first answers.
const MOST_QUERIES: usize = 4096;

/// Which vectors are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// The place in the graph
    Structure,
    /// The features or the text
    Content,
    /// All that the run has, with equal weight
    #[default]
    Both,
}

/// What to look for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Search {
    /// Which vectors to compare
    #[arg(long, value_enum, default_value_t)]
    pub by: By,
    /// How many nodes to list for each
    #[arg(short, value_name = "N", default_value_t = Self::default().k)]
    pub k: usize,
    /// Leave out nodes that an edge joins already, to suggest missing links
    #[arg(long)]
    pub unlinked: bool,
}

impl Default for Search {
    fn default() -> Self {
        Self { by: By::Both, k: 10, unlinked: false }
    }
}

impl Search {
    /// The graph whose neighbours of a query are left out.
    fn links<'a>(&self, embeddings: &'a Embeddings) -> Option<&'a Graph> {
        embeddings.graph.as_ref().filter(|_| self.unlinked)
    }

    /// The memory of one query, besides its neighbours.
    fn query_bytes(&self, embeddings: &Embeddings) -> usize {
        4 * embeddings.concatenated().width() + Best::bytes(self.k.min(embeddings.nodes))
    }

    /// The memory in which it can answer any one query.
    pub fn least_memory(&self, embeddings: &Embeddings) -> usize {
        let neighbours = self.links(embeddings).map_or(0, |graph| graph.shape.max_degree);
        MIB + self.query_bytes(embeddings) + 4 * neighbours
    }
}

impl By {
    /// The vectors that it compares.
    pub fn matrices(self, embeddings: &Embeddings) -> Result<Vec<&Matrix>> {
        let structure = embeddings.structure.as_ref();
        let content = embeddings.content.as_ref().map(|content| &content.vectors);
        let only = |matrix: Option<_>, kind| {
            let missing = || Error::invalid(format!("this run has no {kind} vectors"));
            matrix.map(|matrix| vec![matrix]).ok_or_else(missing)
        };
        match self {
            Self::Structure => only(structure, "structure"),
            Self::Content => only(content, "content"),
            Self::Both => Ok(structure.into_iter().chain(content).collect()),
        }
    }
}

/// Gives `found` each of `queries` in turn with its nearest other nodes, the nearest first and
/// ties in the nodes' order. A node whose vector is zero has no direction, and matches nothing.
pub fn nearest(
    embeddings: &Embeddings,
    queries: &[u32],
    search: Search,
    working: usize,
    progress: &Progress,
    mut found: impl FnMut(u32, &[Match]) -> Result<()>,
) -> Result<()> {
    if search.k == 0 {
        return Err(Error::invalid("-k must be at least 1"));
    }
    let parts = search.by.matrices(embeddings)?.into_iter().map(Matrix::open);
    let space = Space { parts: parts.collect::<Result<_>>()?, nodes: embeddings.nodes };
    let (graph, k) = (search.links(embeddings), search.k.min(embeddings.nodes));
    let (query_bytes, least) = (search.query_bytes(embeddings), search.least_memory(embeddings));
    require("the search", least, working)?;
    progress.start("similar", (queries.len() * space.nodes) as u64);
    let (started, mut queries) = (std::time::Instant::now(), queries.iter().peekable());
    while queries.peek().is_some() {
        let (mut lists, mut held) = (Vec::new(), 0);
        while lists.len() < MOST_QUERIES
            && held + least <= working
            && let Some(&query) = queries.next()
        {
            let linked = graph.map_or(Ok(Vec::new()), |graph| graph.read_neighbours(query))?;
            held += query_bytes + 4 * linked.len();
            lists.push(Best::new(query, k, linked));
        }
        space.scan(&lists, progress)?;
        lists.into_iter().try_for_each(|list| found(list.query, &list.into_matches()))?;
    }
    progress.finish("similar", started.elapsed().as_secs_f64());
    Ok(())
}
