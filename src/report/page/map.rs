//! The map: a sample of the nodes in the plane, coloured by predicted class.

use std::cmp::Reverse;

use ndarray::Axis;
use serde::Serialize;

use super::units::clip;
use super::{Page, Taught, layout, sample};
use crate::error::Result;
use crate::math::dense::row;
use crate::progress::Progress;

const MOST_DOTS: usize = 1500;
/// The style table has this many colours, and then grey.
const COLOURS: usize = 12;
/// The drawing's size inside its margin, as the template has it.
const SIZE: [f32; 2] = [1200.0, 900.0];

#[derive(Serialize)]
struct Dot {
    x: u32,
    y: u32,
    colour: usize,
    id: String,
    title: String,
    label: String,
}

#[derive(Serialize)]
pub struct Map {
    dots: Vec<Dot>,
    /// The class of each colour.
    legend: Vec<String>,
    has_grey: bool,
}

impl Map {
    /// The colour of the class with this clipped name.
    pub fn colour(&self, label: &str) -> usize {
        self.legend.iter().position(|other| other == label).unwrap_or(COLOURS)
    }
}

/// The likeliest class of each of `nodes`.
fn predicted(taught: &Taught, nodes: &[u32]) -> Result<Vec<usize>> {
    let rankings = taught.classified.predictions.open()?.select(nodes)?;
    Ok((0..nodes.len()).map(|at| rankings.likeliest(at).class as usize).collect())
}

/// The classes that get a colour: the commonest, in the order of their names.
fn coloured(mut classes: Vec<usize>) -> Vec<usize> {
    classes.sort_unstable();
    let mut runs: Vec<_> = classes.chunk_by(usize::eq).collect();
    runs.sort_by_key(|run| Reverse(run.len()));
    let mut commonest: Vec<_> = runs.iter().take(COLOURS).map(|run| run[0]).collect();
    commonest.sort_unstable();
    commonest
}

pub fn draw(page: Page, taught: Option<&Taught>, progress: &Progress) -> Result<Map> {
    let chosen = sample::positions(page.embeddings.nodes, MOST_DOTS);
    let nodes: Vec<u32> = chosen.into_iter().map(|node| node as u32).collect();
    let content = page.embeddings.content.as_ref().map(|content| &content.vectors);
    let mut rows = sample::vectors(page.embeddings.structure.iter().chain(content), &nodes)?;
    let has_vector = |&at: &usize| row(&rows, at).iter().any(|&value| value != 0.0);
    let kept: Vec<usize> = (0..nodes.len()).filter(has_vector).collect();
    if kept.len() < nodes.len() {
        rows = rows.select(Axis(0), &kept).as_standard_layout().into_owned();
    }
    let nodes: Vec<u32> = kept.into_iter().map(|at| nodes[at]).collect();
    let classes = taught.map_or(Ok(Vec::new()), |taught| predicted(taught, &nodes))?;
    let name = |&class: &usize| taught.map_or(String::new(), |it| clip(&it.labels.names[class]));
    let legend = coloured(classes.clone()).iter().map(name).collect();
    let (mut map, ids) = (Map { dots: Vec::new(), legend, has_grey: false }, page.ids.open()?);
    progress.check()?;
    for (at, (point, node)) in layout::place(&rows).into_iter().zip(nodes).enumerate() {
        let [x, y] = [0, 1].map(|axis| (point[axis] * SIZE[axis]) as u32);
        let label = classes.get(at).map(name);
        let colour = label.as_ref().map_or(0, |label| map.colour(label));
        let (id, title) = (clip(&ids.get(node)?), page.title(node)?);
        map.has_grey |= colour == COLOURS;
        map.dots.push(Dot { x, y, colour, id, title, label: label.unwrap_or_default() });
    }
    Ok(map)
}
