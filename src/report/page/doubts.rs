//! The training labels that the classifier believes least. Many turn out to be wrong labels.

use serde::Serialize;

use super::units::clip;
use super::{Classifier, Page};
use crate::error::Result;
use crate::parallel::part;

const LISTED: usize = 12;
const MOST_NODES: usize = 20_000;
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

pub fn find(page: Page, Classifier { labels, classified }: &Classifier) -> Result<Doubts> {
    let reader = classified.predictions.open()?;
    let run_len = MOST_NODES.div_ceil(RUNS);
    let runs = (0..RUNS).map(|index| part(labels.nodes.len(), RUNS, index));
    let runs = runs.map(|run| run.start..run.end.min(run.start + run_len));
    let mut doubted = Vec::new();
    let mut checked = 0;
    for run in runs {
        let rankings = reader.select(&labels.nodes[run.clone()])?;
        checked += run.len();
        for (at, position) in run.enumerate() {
            let belief = |class: u32| {
                let kept = rankings.candidates(at).find(|candidate| candidate.class == class);
                (class as usize, kept.map_or(0.0, |candidate| candidate.probability))
            };
            let given = labels.classes(position).iter().copied().map(belief);
            let given = given.max_by(|a, b| a.1.total_cmp(&b.1));
            let top = belief(rankings.likeliest(at).class);
            doubted.extend(
                given
                    .filter(|given| given.1 < top.1)
                    .map(|given| (labels.nodes[position], given, top)),
            );
        }
    }
    doubted.sort_by(|(_, a, a_top), (_, b, b_top)| (b_top.1 - b.1).total_cmp(&(a_top.1 - a.1)));
    let mut rows = Vec::new();
    for (node, (given, given_probability), (top, predicted_probability)) in
        doubted.into_iter().take(LISTED)
    {
        let [id, title] = page.id_and_title(node)?;
        let [given, predicted] = [given, top].map(|class| clip(&labels.names[class]));
        rows.push(Doubt { id, title, given, given_probability, predicted, predicted_probability });
    }
    Ok(Doubts { rows, checked, out_of_fold: classified.is_out_of_fold && !page.walks_read_labels })
}
