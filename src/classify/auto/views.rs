//! The label-free vectors that the kernel models read, and how each model groups them.

use std::ops::Range;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use crate::classify::{Arrivals, Embeddings};
use crate::data::parts::{Part, Parts};
use crate::engine::stage::Driver;
use crate::error::Result;
use crate::math::dense::View;
use crate::propagate::arrivals::Surroundings;
use crate::propagate::degrees::Neighbourhoods;
use crate::propagate::smooth::{Mean, Smooth};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Content,
    Structure,
    /// The content, or else the structure, smoothed over the graph.
    Smoothed(Mean),
}

/// Every kind of vector that the evidence allows, each of unit length.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Views {
    kinds: Vec<Kind>,
    pub parts: Parts,
}

/// The input and settings of one kernel model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grouping {
    pub name: String,
    /// Some columns of the [`Views`], each range with its weight.
    columns: Vec<(Range<usize>, f32)>,
    /// The kernel of two typical rows is `e^-gamma`.
    pub gamma: f32,
    pub ridge: f32,
}

/// The [`Grouping::gamma`] and [`Grouping::ridge`] of a kernel that reaches far, or only near.
struct Reach {
    gamma: f32,
    ridge: f32,
}

const FAR: Reach = Reach { gamma: 1.0, ridge: 1.0 };
const MIDDLE: Reach = Reach { gamma: 2.0, ridge: 0.3 };
const NEAR: Reach = Reach { gamma: 3.0, ridge: 0.3 };
/// The weight of the vectors that a grouping holds besides its main ones.
const MINOR: f32 = 0.7;

/// Each smoothed column takes a share of every pass over the graph, and stays on disk.
fn smoothed_width(nodes: usize) -> usize {
    match nodes {
        ..500_000 => 256,
        500_000..2_000_000 => 128,
        2_000_000..20_000_000 => 64,
        _ => 32,
    }
}

impl Views {
    pub fn new(
        driver: &mut impl Driver,
        embeddings: &Embeddings,
        around: Option<&Neighbourhoods>,
    ) -> Result<Self> {
        let content = embeddings.content.as_ref().map(|content| &content.vectors);
        let given = [(Kind::Content, content), (Kind::Structure, embeddings.structure.as_ref())];
        let given =
            given.into_iter().filter_map(|(kind, matrix)| Some((kind, Part::unit(matrix?))));
        let (mut kinds, mut parts): (Vec<_>, Vec<_>) = given.unzip();
        let start = Part {
            width: parts[0].width.min(smoothed_width(embeddings.nodes)),
            ..parts[0].clone()
        };
        if let Some(around) = around {
            let means = [
                ("smooth with damped hubs", Mean::Damped),
                ("smooth over neighbours", Mean::Plain),
            ];
            for (name, mean) in means {
                let stage = Smooth { around: around.clone(), start: start.clone(), mean };
                parts.push(Part::unit(&driver.stage(name, stage)?));
                kinds.push(Kind::Smoothed(mean));
            }
        }
        Ok(Self { kinds, parts: Parts(parts) })
    }

    fn columns(&self, kind: Kind) -> Option<Range<usize>> {
        let position = self.kinds.iter().position(|&other| other == kind)?;
        let first = self.parts.0[..position].iter().map(|part| part.width).sum();
        Some(first..first + self.parts.0[position].width)
    }

    /// The groupings whose vectors all exist.
    pub fn groupings(&self) -> Vec<Grouping> {
        let (own, content, structure) = (self.kinds[0], Kind::Content, Kind::Structure);
        let name = if own == content { "content" } else { "structure" };
        let (damped, plain) = (Kind::Smoothed(Mean::Damped), Kind::Smoothed(Mean::Plain));
        let group = |name: &str, kinds: &[(Kind, f32)], Reach { gamma, ridge }| {
            let columns = kinds.iter().map(|&(kind, weight)| Some((self.columns(kind)?, weight)));
            let columns = columns.collect::<Option<_>>()?;
            Some(Grouping { name: name.into(), columns, gamma, ridge })
        };
        let mut groupings = if self.kinds.contains(&damped) {
            let with_structure = format!("smoothed {name} with structure");
            vec![
                group(&format!("own and smoothed {name}"), &[(own, MINOR), (damped, 1.0)], FAR),
                group(&with_structure, &[(damped, 1.0), (structure, MINOR)], MIDDLE),
                group(&format!("neighbours' {name}"), &[(plain, 1.0)], NEAR),
            ]
        } else {
            vec![
                group("content", &[(content, 1.0)], FAR),
                group("content with structure", &[(content, 1.0), (structure, MINOR)], MIDDLE),
                group(&format!("close {name}"), &[(own, 1.0)], NEAR),
            ]
        };
        groupings.push(group("structure", &[(structure, 1.0)], FAR));
        groupings.into_iter().flatten().collect()
    }

    /// The rows that `arrivals` would have had. There are `surroundings` if there was a graph.
    pub fn of_arrivals(
        &self,
        arrivals: &Arrivals,
        surroundings: Option<&Surroundings>,
    ) -> Result<Array2<f32>> {
        let count = arrivals.links.len();
        let given = |kind| {
            if kind == Kind::Content { arrivals.content.view() } else { arrivals.structure.view() }
        };
        let rows =
            self.kinds.iter().zip(&self.parts.0).map(|(&kind, part)| match (kind, surroundings) {
                (Kind::Smoothed(mean), Some(surroundings)) => {
                    let start = Parts(vec![part.clone()]).join(count, [given(self.kinds[0])]);
                    surroundings.smooth(mean, &part.matrix, &start).map(Into::into)
                }
                _ => Ok(ndarray::CowArray::from(given(kind))),
            });
        let rows = rows.collect::<Result<Vec<_>>>()?;
        Ok(self.parts.join(count, rows.iter().map(|rows| rows.view())))
    }
}

impl Grouping {
    pub fn width(&self) -> usize {
        self.columns.iter().map(|(columns, _)| columns.len()).sum()
    }

    /// Its weighted columns, from rows of all the [`Views`].
    pub fn select(&self, rows: View) -> Array2<f32> {
        let (mut selected, mut left) = (Array2::zeros((rows.nrows(), self.width())), 0);
        for (columns, weight) in &self.columns {
            let mut target = selected.slice_mut(s![.., left..left + columns.len()]);
            target.scaled_add(*weight, &rows.slice(s![.., columns.clone()]));
            left += columns.len();
        }
        selected
    }
}
