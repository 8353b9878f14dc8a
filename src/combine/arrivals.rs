//! Rows for nodes that came after a run, from the stored rows of their neighbours.

use ndarray::Array2;

use super::parts::{Part, Parts};
use crate::error::Result;
use crate::learn::examples::rows_per_tile;
use crate::math::dense::rows_mut;
use crate::math::vector::set_length;
use crate::store::matrix::Matrix;

/// How far values travel along links between arrivals.
const ROUNDS: usize = 4;

/// The other end of an arrival's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Neighbour {
    /// A node of the run.
    Old(u32),
    /// An arrival, by its position.
    New(u32),
}

/// Each arrival's neighbours, with the weights of the links.
pub type Links = [Vec<(Neighbour, f32)>];

/// For each arrival, the weighted sum of the rows of its old neighbours.
fn old_sums(stored: Part, links: &Links) -> Result<Array2<f32>> {
    let mut uses = Vec::new();
    for (arrival, links) in links.iter().enumerate() {
        uses.extend(links.iter().filter_map(|&(neighbour, weight)| match neighbour {
            Neighbour::Old(node) => Some((node, arrival, weight)),
            Neighbour::New(_) => None,
        }));
    }
    uses.sort_by_key(|&(node, ..)| node);
    let (mut sums, parts) = (Array2::zeros((links.len(), stored.width)), Parts(vec![stored]));
    let (reader, by_node) = (parts.open()?, uses.chunk_by(|a, b| a.0 == b.0).collect::<Vec<_>>());
    for tile in by_node.chunks(rows_per_tile(parts.width())) {
        let rows = reader.select(&tile.iter().map(|uses| uses[0].0).collect::<Vec<_>>())?;
        for (uses, row) in tile.iter().zip(rows.outer_iter()) {
            uses.iter()
                .for_each(|&(_, arrival, weight)| sums.row_mut(arrival).scaled_add(weight, &row));
        }
    }
    Ok(sums)
}

/// `sums` plus, for each arrival, the weighted `rows` of its new neighbours.
fn with_new(mut sums: Array2<f32>, rows: &Array2<f32>, links: &Links) -> Array2<f32> {
    for (mut sum, links) in sums.outer_iter_mut().zip(links) {
        for &(neighbour, weight) in links {
            if let Neighbour::New(other) = neighbour {
                sum.scaled_add(weight, &rows.row(other as usize));
            }
        }
    }
    sums
}

/// Each arrival's vector of unit length: the mean direction of its neighbours'. It is zero if no
/// short path leads to a node of the run.
pub fn neighbour_means(stored: &Matrix, links: &[Vec<(Neighbour, f32)>]) -> Result<Array2<f32>> {
    let old = old_sums(Part::unit(stored), links)?;
    let mut means = Array2::zeros(old.dim());
    for _ in 0..ROUNDS {
        means = with_new(old.clone(), &means, links);
        rows_mut(means.view_mut()).for_each(|row| set_length(row, 1.0));
    }
    Ok(means)
}
