//! The training labels that the classifier believes least. Many turn out to be wrong labels.

use serde::Serialize;

use super::units::clip;
use super::{Page, Taught};
use crate::error::Result;
use crate::flow::{part, pieces};
use crate::math::dense::row;
use crate::math::vector::arg_max;
use crate::store::matrix::tile_rows;

const LISTED: usize = 12;
const MOST_NODES: usize = 20_000;
const MOST_PROBABILITIES: usize = 2_000_000;
/// With more labels than are checked, so many evenly spaced runs of them are.
const RUNS: usize = 50;

#[derive(Serialize)]
struct Doubt {
    id: String,
    title: String,
    given: String,
    given_probability: f32,
    predicted: String,
    predicted_probability: f32,
}

#[derive(Serialize)]
pub struct Doubts {
    rows: Vec<Doubt>,
    checked: usize,
    out_of_fold: bool,
}

pub fn find(page: Page, Taught { labels, classified }: &Taught) -> Result<Doubts> {
    let out_of_fold = classified.out_of_fold.as_ref();
    let reader = out_of_fold.unwrap_or(&classified.probabilities).open()?;
    let run_len = MOST_NODES.min(MOST_PROBABILITIES / reader.width()).div_ceil(RUNS);
    let runs = (0..RUNS).map(|index| part(labels.nodes.len(), RUNS, index));
    let runs = runs.map(|run| run.start..run.end.min(run.start + run_len));
    let (mut doubted, mut checked) = (Vec::new(), 0);
    for tile in runs.flat_map(|run| pieces(run, tile_rows(reader.width()))) {
        let rows = match out_of_fold {
            Some(_) => reader.rows(tile.clone())?,
            None => reader.select(&labels.nodes[tile.clone()])?,
        };
        checked += tile.len();
        for (at, position) in tile.enumerate() {
            let (row, classes) = (row(&rows, at), labels.classes(position));
            let belief = |class: usize| (class, row[class]);
            let given = classes.iter().map(|&class| belief(class as usize));
            let (given, top) = (given.max_by(|a, b| a.1.total_cmp(&b.1)), belief(arg_max(row)));
            doubted.extend(
                given
                    .filter(|given| given.1 < top.1)
                    .map(|given| (labels.nodes[position], given, top)),
            );
        }
    }
    doubted.sort_by(|(_, a, a_top), (_, b, b_top)| (b_top.1 - b.1).total_cmp(&(a_top.1 - a.1)));
    let (ids, mut rows) = (page.ids.open()?, Vec::new());
    for (node, (given, given_probability), (top, predicted_probability)) in
        doubted.into_iter().take(LISTED)
    {
        let (id, title) = (clip(&ids.get(node)?), page.title(node)?);
        let [given, predicted] = [given, top].map(|class| clip(&labels.names[class]));
        rows.push(Doubt { id, title, given, given_probability, predicted, predicted_probability });
    }
    Ok(Doubts { rows, checked, out_of_fold: out_of_fold.is_some() && !page.walks_read_labels })
}
