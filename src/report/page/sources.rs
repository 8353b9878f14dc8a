//! What structure and content each tell about the classes.

use serde::Serialize;

use super::{Classifier, Page, sample};
use crate::data::labels::Labelled;
use crate::data::matrix::Matrix;
use crate::error::Result;
use crate::similar::{self, nearest_rows};

const MOST_NODES: usize = 600;
const VOTERS: usize = 5;

#[derive(Serialize)]
pub struct Sources {
    /// Each source and its score.
    rows: Vec<(String, f32)>,
    /// How many nodes voted on each other, if the classifier did not score the sources itself.
    voting_nodes: usize,
    walks_read_labels: bool,
}

/// The share of the labelled nodes at `positions` that have the commonest class of their nearest
/// among them. A tie goes to the nearer node's class.
fn vote(matrices: &[&Matrix], labels: &Labelled, positions: &[usize]) -> Result<f32> {
    let nodes: Vec<u32> = positions.iter().map(|&position| labels.nodes[position]).collect();
    let rows = sample::vectors(matrices.iter().copied(), &nodes)?;
    let is_right = |(voters, own): &(Vec<usize>, &usize)| {
        let votes = voters.iter().flat_map(|&voter| labels.classes(positions[voter]));
        let support = |class: &&u32| votes.clone().filter(|vote| vote == class).count();
        votes.clone().rev().max_by_key(support).is_some_and(|it| labels.classes(**own).contains(it))
    };
    let right = nearest_rows(&rows, VOTERS).into_iter().zip(positions).filter(is_right);
    Ok(right.count() as f32 / positions.len() as f32)
}

pub fn compare(page: Page, Classifier { labels, classified }: &Classifier) -> Result<Sources> {
    let rows = classified.summary.sources.clone();
    let mut sources = Sources { rows, voting_nodes: 0, walks_read_labels: page.walks_read_labels };
    if !sources.rows.is_empty() {
        let all = page.metrics.scores.get("out_of_fold");
        sources.rows.extend(all.map(|all| ("all together".into(), all.micro_f1 as f32)));
        return Ok(sources);
    }
    let structure = page.embeddings.structure.as_ref();
    let content = page.embeddings.content.as_ref().map(|content| &content.vectors);
    let both = structure.zip(content).map(|(structure, content)| vec![structure, content]);
    let choices = [structure.map(|it| vec![it]), content.map(|it| vec![it]), both];
    let positions = similar::sample(labels.nodes.len(), MOST_NODES, 0);
    let positions = Vec::from_iter(positions.into_iter().map(|position| position as usize));
    for (name, matrices) in ["structure", "content", "both"].into_iter().zip(choices) {
        let score = matrices.map(|matrices| vote(&matrices, labels, &positions)).transpose()?;
        sources.rows.extend(score.map(|score| (name.into(), score)));
    }
    Ok(Sources { voting_nodes: positions.len(), ..sources })
}
