//! The nodes nearest to some others by the cosine of their vectors, or to a text by its words.

mod best;
mod finder;
mod index;
pub mod kmeans;
mod space;
#[cfg(test)]
mod tests;
mod words;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

pub use self::best::{Best, Match};
pub use self::finder::Finder;
pub use self::space::Space;
pub use self::words::{QueryWords, search_words};
use crate::classify::Embeddings;
use crate::data::matrix::Matrix;
use crate::error::{Error, Result};
use crate::math::random::Permutation;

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
    /// Leave out nodes that an edge joins already
    #[arg(long)]
    pub unlinked: bool,
    /// Compare every pair, even where an approximate index would be much faster
    #[arg(long)]
    pub exact: bool,
}

impl Default for Search {
    fn default() -> Self {
        Self { by: By::Both, k: 10, unlinked: false, exact: false }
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

/// At most `most` of `0..len`, at random, ascending.
pub fn sample(len: usize, most: usize, seed: u64) -> Vec<u32> {
    let order = Permutation::new(len, &[seed]).range(0..len.min(most));
    let mut chosen = Vec::from_iter(order.into_iter().map(|item| item as u32));
    chosen.sort_unstable();
    chosen
}

/// For each of a few `rows`, the `k` others with the greatest dot product, the nearest first.
pub fn nearest_rows(rows: &Array2<f32>, k: usize) -> Vec<Vec<usize>> {
    let all = Vec::from_iter(0..rows.nrows() as u32);
    let nearest = kmeans::map_cosines(rows.view(), rows.view(), |dots| {
        let best = Best::new(k + 1, Vec::new());
        // A dot product of zero would count as no match.
        best.offer(&all, &Vec::from_iter(dots.iter().map(|dot| dot + 2.0)));
        best.into_matches()
    });
    let others = |(own, matches): (usize, Vec<Match>)| {
        matches
            .iter()
            .map(|found| found.node as usize)
            .filter(|&other| other != own)
            .take(k)
            .collect()
    };
    nearest.into_iter().enumerate().map(others).collect()
}
