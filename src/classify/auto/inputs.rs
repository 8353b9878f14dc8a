//! The sparse rows that describe a node: its features, or its links.

use serde::{Deserialize, Serialize};

use crate::classify::{Arrivals, Neighbour};
use crate::content::Embedded;
use crate::data::csr::Graph;
use crate::error::Result;
use crate::math::sparse::SparseRows;

/// A hub is described by an even sample of this many links.
const MOST_LINKS: usize = 512;

/// A kind of sparse rows, of about unit length.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    /// The weighted features, before any compression.
    Features(Box<Embedded>),
    /// A column for each node; a row marks the node itself and its neighbours.
    Links(Graph),
}

/// Gives the rows of ascending nodes, on any thread.
pub type InputReader = Box<dyn Fn(&[u32]) -> Result<SparseRows> + Sync>;

/// Adds the row of a node with so many `links`, of which those to `known` nodes have a column.
fn push_links(rows: &mut SparseRows, known: &[u32], links: usize) {
    let step = links.div_ceil(MOST_LINKS).max(1);
    let value = (links.div_ceil(step) as f32).sqrt().recip();
    known.iter().step_by(step).for_each(|&node| rows.push(node, value));
    rows.end_row();
}

impl Input {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Features(_) => "features",
            Self::Links(_) => "links",
        }
    }

    pub fn columns(&self) -> usize {
        match self {
            Self::Features(content) => content.columns,
            Self::Links(graph) => graph.shape.nodes,
        }
    }

    /// The rows that are not empty.
    pub fn filled_rows(&self) -> usize {
        match self {
            Self::Features(content) => content.features.profile.filled_rows,
            Self::Links(graph) => graph.shape.nodes,
        }
    }

    /// The cells in an average one of them.
    pub fn row_cells(&self) -> usize {
        match self {
            Self::Features(content) => content.row_cells(),
            Self::Links(graph) => MOST_LINKS.min(1 + graph.shape.arcs.div_ceil(graph.shape.nodes)),
        }
    }

    /// The memory of reading rows, besides the rows.
    pub fn reading_bytes(&self) -> usize {
        match self {
            Self::Features(content) => content.reading_bytes(),
            Self::Links(graph) => 16 * graph.shape.max_degree,
        }
    }

    pub fn open(&self) -> Result<InputReader> {
        match self {
            Self::Features(content) => {
                let (reader, weighting) = (content.features.open()?, content.weighting()?);
                Ok(Box::new(move |nodes| {
                    Ok(weighting.apply(&reader.select(nodes.iter().copied())?))
                }))
            }
            Self::Links(graph) => {
                let reader = graph.neighbours(false)?;
                Ok(Box::new(move |nodes| {
                    let mut rows = SparseRows::default();
                    for &node in nodes {
                        let mut known = reader.of(node)?.into_owned();
                        if !known.is_empty() {
                            known.push(node);
                        }
                        push_links(&mut rows, &known, known.len());
                    }
                    Ok(rows)
                }))
            }
        }
    }

    /// A row for each of the `arrivals`.
    pub fn of_arrivals(&self, arrivals: &Arrivals) -> Result<SparseRows> {
        let mut rows = SparseRows::default();
        match self {
            Self::Features(content) => rows = content.weighting()?.apply(&arrivals.features),
            Self::Links(graph) => {
                for links in &arrivals.links {
                    let old = links.iter().filter_map(|link| match link.0 {
                        Neighbour::Old(node) if (node as usize) < graph.shape.nodes => Some(node),
                        _ => None,
                    });
                    push_links(&mut rows, &Vec::from_iter(old), 1 + links.len());
                }
            }
        }
        (rows.rows()..arrivals.links.len()).for_each(|_| rows.end_row());
        Ok(rows)
    }
}
