//! The nodes nearest to some others by cosine, found by an exact scan of the vectors on disk.

mod best;
#[cfg(test)]
mod tests;

use std::ops::Range;

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::best::Best;
pub use self::best::Match;
use crate::budget::{MIB, require};
use crate::classify::Evidence;
use crate::error::{Error, Result};
use crate::flow::pieces;
use crate::math::dense::{ViewMut, add_product, flat_mut, row, rows_mut};
use crate::math::vector::{dot, set_length};
use crate::progress::Progress;
use crate::store::matrix::{Matrix, MatrixReader, tile_rows};

/// The scores of this many queries against this many nodes fit a thread's scratch.
const TILE: usize = 256;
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
    /// The memory of one query, besides its neighbours.
    fn query_bytes(&self, evidence: &Evidence) -> usize {
        4 * evidence.concatenated().width() + Best::bytes(self.k.min(evidence.nodes))
    }

    /// The memory in which it can answer any one query.
    pub fn least_memory(&self, evidence: &Evidence) -> usize {
        let graph = evidence.graph.as_ref().filter(|_| self.unlinked);
        MIB + self.query_bytes(evidence) + graph.map_or(0, |graph| 4 * graph.shape.max_degree)
    }
}

impl By {
    /// The vectors that it compares.
    pub fn matrices(self, evidence: &Evidence) -> Result<Vec<&Matrix>> {
        let structure = evidence.structure.as_ref();
        let content = evidence.content.as_ref().map(|content| &content.vectors);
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

/// The compared vectors: the matrices side by side, each with rows of unit length.
struct Space {
    parts: Vec<MatrixReader>,
    nodes: usize,
}

/// One thread's buffers for a run of nodes.
struct Tile {
    parts: Vec<Array2<f32>>,
    /// For each node, the inverse of its joined vector's length; zero if it has no vector.
    scales: Vec<f32>,
}

impl Tile {
    fn new(space: &Space, rows: usize) -> Self {
        let parts = space.parts.iter().map(|part| Array2::zeros((rows, part.width())));
        Self { parts: parts.collect(), scales: vec![0.0; rows] }
    }

    /// Reads `nodes` into the rows from `top`.
    fn read(&mut self, space: &Space, nodes: Range<usize>, top: usize) -> Result<()> {
        let scales = &mut self.scales[top..top + nodes.len()];
        scales.fill(0.0);
        for (reader, part) in space.parts.iter().zip(&mut self.parts) {
            let mut rows = part.slice_mut(s![top..top + nodes.len(), ..]);
            rows.fill(0.0);
            reader.read_into(nodes.start, 0, rows.view_mut())?;
            for (row, filled_parts) in rows_mut(rows).zip(&mut *scales) {
                set_length(row, 1.0);
                *filled_parts += f32::from(row.iter().any(|&value| value != 0.0));
            }
        }
        scales.iter_mut().filter(|count| **count > 0.0).for_each(|it| *it = it.sqrt().recip());
        Ok(())
    }

    /// Adds the dot products of the `queries` in `range` with its rows to `dots`.
    fn add_dots(&self, queries: &Self, range: Range<usize>, mut dots: ViewMut) {
        for (asked, part) in queries.parts.iter().zip(&self.parts) {
            if range.len() == 1 {
                // A matrix product would spend longer on packing the tile than on arithmetic.
                let query = row(asked, range.start);
                dots.iter_mut().enumerate().for_each(|(at, sum)| *sum += dot(query, row(part, at)));
            } else {
                add_product(dots.view_mut(), 1.0, asked.slice(s![range.clone(), ..]), part.t());
            }
        }
    }
}

impl Space {
    fn width(&self) -> usize {
        self.parts.iter().map(MatrixReader::width).sum()
    }

    /// Offers every node to the list of each query.
    fn scan(&self, lists: &[Best], progress: &Progress) -> Result<()> {
        let mut queries = Tile::new(self, lists.len());
        for (top, node) in lists.iter().map(|list| list.query as usize).enumerate() {
            queries.read(self, node..node + 1, top)?;
        }
        let step = tile_rows(self.width()).min(TILE);
        let buffers = || (Tile::new(self, step), Array2::zeros((lists.len().min(TILE), step)));
        let scan_tile = |(tile, dots): &mut (Tile, Array2<f32>), first: usize| {
            let nodes = first..self.nodes.min(first + step);
            tile.read(self, nodes.clone(), 0)?;
            for range in pieces(0..lists.len(), TILE) {
                flat_mut(dots).fill(0.0);
                let mut dots = dots.slice_axis_mut(Axis(0), (..range.len()).into());
                tile.add_dots(&queries, range.clone(), dots.view_mut());
                for (query, dots) in range.zip(rows_mut(dots)) {
                    let scales = (queries.scales[query], &tile.scales[..nodes.len()]);
                    lists[query].offer(first as u32, dots, scales);
                }
            }
            progress.advance((nodes.len() * lists.len()) as u64)
        };
        let firsts = (0..self.nodes).into_par_iter().step_by(step).with_min_len(16);
        firsts.try_for_each_init(buffers, scan_tile)
    }
}

/// Gives `found` each of `queries` in turn with its nearest other nodes, the nearest first and
/// ties in the nodes' order. A node whose vector is zero has no direction, and matches nothing.
pub fn nearest(
    evidence: &Evidence,
    queries: &[u32],
    search: Search,
    working: usize,
    progress: &Progress,
    mut found: impl FnMut(u32, &[Match]) -> Result<()>,
) -> Result<()> {
    if search.k == 0 {
        return Err(Error::invalid("-k must be at least 1"));
    }
    let parts = search.by.matrices(evidence)?.into_iter().map(Matrix::open);
    let space = Space { parts: parts.collect::<Result<_>>()?, nodes: evidence.nodes };
    let (graph, k) = (evidence.graph.as_ref(), search.k.min(evidence.nodes));
    let graph = graph.filter(|_| search.unlinked);
    let (query_bytes, least) = (search.query_bytes(evidence), search.least_memory(evidence));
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
