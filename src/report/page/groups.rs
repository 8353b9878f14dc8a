//! The groups that the page is about: the predicted classes, or else the topics.

use std::cmp::Reverse;

use ndarray::{Array2, Axis, concatenate};
use serde::Serialize;

use super::units::clip;
use super::{Classifier, Page, sample};
use crate::data::matrix::tile_rows;
use crate::error::Result;
use crate::learn::examples::copy_rows;
use crate::math::dense::{row, rows_mut};
use crate::math::vector::set_length;
use crate::parallel::{part, pieces};
use crate::progress::Progress;
use crate::similar;
use crate::topics::{Cluster, Clustering};

const MOST_DOTS: usize = 1500;
/// The style table has this many colours, and then grey.
pub const COLOURS: usize = 12;
const MOST_LISTED: usize = 24;
/// Past so many nodes, class sizes are estimated from so many evenly spaced runs of them.
const MOST_COUNTED: usize = 1_000_000;
const RUNS: usize = 1000;
/// Words place an isolated node better than its vectors do, so its topic pulls at it too.
const TOPIC_WEIGHT: f32 = 0.35;
/// The size of a trend's drawing, as the template has it.
const SPARKLINE: [f64; 2] = [100.0, 24.0];

#[derive(Default, Serialize)]
pub struct Group {
    pub name: String,
    size: usize,
    share: f64,
    /// Of a class: the training nodes that have it.
    labelled: usize,
    // Of a topic.
    words: Vec<String>,
    /// The id and title of each central node.
    central: Vec<[String; 2]>,
    trend: Option<f64>,
    /// The points of its share of each year's nodes.
    sparkline: String,
}

#[derive(Serialize)]
pub struct Groups {
    /// The largest first. A group's colour is its position.
    pub rows: Vec<Group>,
    total: usize,
    are_topics: bool,
    are_estimated: bool,
    first_year: Option<i32>,
    last_year: Option<i32>,
    recent_from: Option<i32>,
}

/// The nodes of the map.
pub struct Dots {
    pub nodes: Vec<u32>,
    /// Their vectors, of unit length.
    pub rows: Array2<f32>,
    /// The position of each one's group, and the group's name.
    pub groups: Vec<(usize, String)>,
}

impl Groups {
    /// The colour of the group with this clipped name.
    pub fn colour(&self, name: &str) -> usize {
        self.rows.iter().take(COLOURS).position(|group| group.name == name).unwrap_or(COLOURS)
    }
}

/// How many nodes are predicted to have each class.
fn class_sizes(page: Page, classifier: &Classifier, progress: &Progress) -> Result<Vec<usize>> {
    let predictions = &classifier.classified.predictions;
    let reader = predictions.open()?;
    let nodes = page.embeddings.nodes;
    let runs = (0..RUNS).map(|index| part(nodes, RUNS, index));
    let runs = runs.map(|run| run.start..run.end.min(run.start + MOST_COUNTED / RUNS));
    let mut sizes = vec![0; classifier.labels.names.len()];
    for tile in runs.flat_map(|run| pieces(run, tile_rows(predictions.matrix.width))) {
        let rankings = reader.rows(tile)?;
        for chosen in (0..rankings.nodes()).flat_map(|at| rankings.chosen(at)) {
            sizes[chosen.class as usize] += 1;
        }
        progress.check()?;
    }
    Ok(sizes.into_iter().map(|size| size * nodes / nodes.min(MOST_COUNTED)).collect())
}

pub fn of_classes(
    page: Page,
    classifier: &Classifier,
    progress: &Progress,
) -> Result<(Groups, Dots)> {
    let labels = &classifier.labels;
    let sizes = class_sizes(page, classifier, progress)?;
    let mut labelled = vec![0; sizes.len()];
    for &class in (0..labels.nodes.len()).flat_map(|position| labels.classes(position)) {
        labelled[class as usize] += 1;
    }
    let mut largest = Vec::from_iter(0..sizes.len());
    largest.sort_by_key(|&class| Reverse(sizes[class]));
    largest.truncate(MOST_LISTED);
    let group = |&class: &usize| Group {
        name: clip(&labels.names[class]),
        size: sizes[class],
        share: sizes[class] as f64 / page.embeddings.nodes as f64,
        labelled: labelled[class],
        ..Group::default()
    };
    let groups = Groups {
        rows: largest.iter().map(group).collect(),
        total: sizes.len(),
        are_topics: false,
        are_estimated: page.embeddings.nodes > MOST_COUNTED,
        first_year: None,
        last_year: None,
        recent_from: None,
    };

    let nodes = similar::sample(page.embeddings.nodes, MOST_DOTS, 0);
    let content = page.embeddings.content.as_ref().map(|content| &content.vectors);
    let rows = sample::vectors(page.embeddings.structure.iter().chain(content), &nodes)?;
    let kept = Vec::from_iter(
        (0..nodes.len()).filter(|&at| row(&rows, at).iter().any(|&value| value != 0.0)),
    );
    let nodes = Vec::from_iter(kept.iter().map(|&at| nodes[at]));
    let rankings = classifier.classified.predictions.open()?.select(&nodes)?;
    let group_of = |at| {
        let class = rankings.likeliest(at).class as usize;
        (
            largest.iter().position(|&other| other == class).unwrap_or(MOST_LISTED),
            clip(&labels.names[class]),
        )
    };
    let dots = Dots {
        groups: (0..nodes.len()).map(group_of).collect(),
        nodes,
        rows: copy_rows(rows.view(), &kept),
    };
    Ok((groups, dots))
}

/// The line of a topic's share of each year, over the years that have enough nodes to tell.
fn sparkline(cluster: &Cluster, totals: &[(usize, usize)]) -> String {
    let shares = Vec::from_iter(
        totals
            .iter()
            .map(|&(at, total)| (cluster.years[at].0, cluster.years[at].1 as f64 / total as f64)),
    );
    let [(first, _), .., (last, _)] = shares[..] else { return String::new() };
    let most = shares.iter().map(|share| share.1).fold(1e-9, f64::max);
    let point = |&(year, share): &(i32, f64)| {
        let x = SPARKLINE[0] * (f64::from(year) - f64::from(first))
            / (f64::from(last) - f64::from(first));
        format!("{x:.1},{:.1} ", SPARKLINE[1] * (1.0 - share / most))
    };
    shares.iter().map(point).collect()
}

/// The position and the total of each year that has at least a two-hundredth of the nodes.
fn full_years(clustering: &Clustering) -> Vec<(usize, usize)> {
    let clusters = &clustering.clusters;
    let total = |at: usize| (at, clusters.iter().map(|cluster| cluster.years[at].1).sum());
    let totals = (0..clusters[0].years.len()).map(total);
    totals.filter(|&(_, total)| 200 * total >= clustering.nodes.len()).collect()
}

pub fn of_topics(page: Page, progress: &Progress) -> Result<(Groups, Dots)> {
    let search = page.topic_search();
    let clustering = search.run(progress)?;
    let Clustering { clusters, nodes, topic_of, sample, .. } = &clustering;
    let show =
        |node| page.id_and_title(node).map(|[id, title]| if title.is_empty() { id } else { title });
    let names = clusters
        .iter()
        .map(|cluster| Ok(clip(&cluster.name(show)?)))
        .collect::<Result<Vec<_>>>()?;
    let years = full_years(&clustering);
    let group = |(cluster, name): (&Cluster, &String)| {
        Ok(Group {
            name: name.clone(),
            size: cluster.size * page.embeddings.nodes / nodes.len(),
            share: cluster.size as f64 / nodes.len() as f64,
            labelled: 0,
            words: cluster.words.iter().map(|word| clip(word)).collect(),
            central: cluster
                .central
                .iter()
                .take(2)
                .map(|&node| page.id_and_title(node))
                .collect::<Result<_>>()?,
            trend: cluster.trend,
            sparkline: sparkline(cluster, &years),
        })
    };
    let year = |&(at, _): &(usize, usize)| clusters[0].years[at].0;
    let groups = Groups {
        rows: clusters.iter().zip(&names).take(MOST_LISTED).map(group).collect::<Result<_>>()?,
        total: clusters.len(),
        are_topics: true,
        are_estimated: search.is_sampled,
        first_year: years.first().map(year),
        last_year: years.last().map(year),
        recent_from: clustering.recent_from,
    };

    let shown = similar::sample(sample.nodes.len(), MOST_DOTS, 0);
    let shown = Vec::from_iter(shown.into_iter().map(|at| at as usize));
    let topic =
        |&at: &usize| topic_of[nodes.partition_point(|&node| node < sample.nodes[at])] as usize;
    let topics = Vec::from_iter(shown.iter().map(topic));
    let pulls = Array2::from_shape_fn((shown.len(), clusters.len()), |(at, topic)| {
        TOPIC_WEIGHT * f32::from(topics[at] == topic)
    });
    let rows = concatenate![Axis(1), copy_rows(sample.rows.view(), &shown), pulls];
    let mut rows = rows.as_standard_layout().into_owned();
    rows_mut(rows.view_mut()).for_each(|row| set_length(row, 1.0));
    let dots = Dots {
        nodes: shown.iter().map(|&at| sample.nodes[at]).collect(),
        rows,
        groups: topics.into_iter().map(|topic| (topic, names[topic].clone())).collect(),
    };
    Ok((groups, dots))
}
