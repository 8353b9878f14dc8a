//! Rows for nodes that came after a run, from the stored rows of their neighbours.

use ndarray::Array2;

use super::degrees::{Degree, Neighbourhoods, damping};
use super::smooth::Mean;
use super::votes::{Ballots, TWO_HOPS, Votes, one_hop};
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::data::parts::{Part, Parts};
use crate::error::Result;
use crate::learn::tiles::rows_per_tile;
use crate::math::dense::rows_mut;
use crate::math::vector::set_length;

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

/// For each arrival, the weighted sum of the rows that `read` gives its old neighbours.
fn old_sums(
    links: &Links,
    width: usize,
    read: impl Fn(&[u32]) -> Result<Array2<f32>>,
) -> Result<Array2<f32>> {
    let mut uses = Vec::new();
    for (arrival, links) in links.iter().enumerate() {
        uses.extend(links.iter().filter_map(|&(neighbour, weight)| match neighbour {
            Neighbour::Old(node) => Some((node, arrival, weight)),
            Neighbour::New(_) => None,
        }));
    }
    uses.sort_by_key(|&(node, ..)| node);
    let mut sums = Array2::zeros((links.len(), width));
    let by_node: Vec<_> = uses.chunk_by(|a, b| a.0 == b.0).collect();
    for tile in by_node.chunks(rows_per_tile(width)) {
        let rows = read(&tile.iter().map(|uses| uses[0].0).collect::<Vec<_>>())?;
        for (uses, row) in tile.iter().zip(rows.outer_iter()) {
            for &(_, arrival, weight) in *uses {
                sums.row_mut(arrival).scaled_add(weight, &row);
            }
        }
    }
    Ok(sums)
}

/// The same for stored rows.
fn stored_sums(links: &Links, stored: Part) -> Result<Array2<f32>> {
    let parts = Parts(vec![stored]);
    let reader = parts.open()?;
    old_sums(links, parts.width(), |nodes| reader.select(nodes))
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
pub fn neighbour_means(stored: &Matrix, links: &Links) -> Result<Array2<f32>> {
    let old = stored_sums(links, Part::unit(stored))?;
    let mut means = Array2::zeros(old.dim());
    for _ in 0..ROUNDS {
        means = with_new(old.clone(), &means, links);
        rows_mut(means.view_mut()).for_each(|row| set_length(row, 1.0));
    }
    Ok(means)
}

/// The arrivals' links, weighted for each kind of sum that the run took over its own nodes.
pub struct Surroundings {
    /// The weights of an arrival's links have a mean of one.
    plain: Vec<Vec<(Neighbour, f32)>>,
    /// They add up to one, with a link from each arrival to itself.
    damped: Vec<Vec<(Neighbour, f32)>>,
}

/// The links, with weights that add up to `total`.
fn with_total(mut links: Vec<(Neighbour, f32)>, total: f32) -> Vec<(Neighbour, f32)> {
    let sum = links.iter().map(|link| f64::from(link.1)).sum::<f64>().max(f64::MIN_POSITIVE);
    links.iter_mut().for_each(|link| link.1 = total * (f64::from(link.1) / sum) as f32);
    links
}

impl Surroundings {
    /// Those of arrivals with these `links` into the run's graph.
    pub fn new(around: &Neighbourhoods, links: &Links) -> Result<Self> {
        let plain: Vec<_> =
            links.iter().map(|own| with_total(own.clone(), own.len() as f32)).collect();
        let degrees = around.degrees()?;
        let damp = |(other, weight): (Neighbour, f32)| {
            let degree = match other {
                // The link that it has gained counts too.
                Neighbour::Old(node) => degrees.item::<Degree>(node as usize)?.count as usize + 1,
                Neighbour::New(arrival) => links[arrival as usize].len(),
            };
            Ok((other, weight * damping(degree)))
        };
        let damped = plain.iter().zip(0..).map(|(own, arrival)| {
            let all = own.iter().copied().chain([(Neighbour::New(arrival), 1.0)]);
            Ok(with_total(all.map(damp).collect::<Result<_>>()?, 1.0))
        });
        Ok(Self { damped: damped.collect::<Result<_>>()?, plain })
    }

    /// What smoothing makes of the arrivals' `first` vectors, given its `stored` result.
    pub fn smooth(&self, mean: Mean, stored: &Matrix, first: &Array2<f32>) -> Result<Array2<f32>> {
        let links = if mean == Mean::Damped { &self.damped } else { &self.plain };
        let onward = |own: &Vec<_>| with_total(own.clone(), 1.0 - mean.restart());
        let links: Vec<_> = links.iter().map(onward).collect();
        let mut fixed = stored_sums(&links, Part::raw(stored))?;
        fixed.scaled_add(mean.restart(), first);
        Ok((0..2 * ROUNDS).fold(first.clone(), |rows, _| with_new(fixed.clone(), &rows, &links)))
    }

    /// The votes of the training labels one and two hops away.
    pub fn votes(&self, stored: &Votes, labels: &Labels) -> Result<[Array2<f32>; 2]> {
        let (ballots, classes) = (Ballots::load(labels, 0..labels.classes)?, labels.classes);
        let of = |nodes: &[u32], counted| Ok(ballots.of(nodes.iter().copied(), counted));
        let counted = old_sums(&self.plain, classes + 1, |nodes| of(nodes, true))?;
        let means = old_sums(&self.damped, classes, |nodes| of(nodes, false))?;
        let old = stored_sums(&self.damped, Part::raw(&stored.means))?;
        Ok([one_hop(&counted), with_new(old, &means, &self.damped) * TWO_HOPS])
    }
}
