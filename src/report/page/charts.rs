//! The metrics, cut to a size and shape that the template can draw.

use std::cmp::Reverse;
use std::path::Path;

use minijinja::value::Serde;
use minijinja::{Value, context};

use super::groups::Groups;
use super::units::clip;
use crate::import::summary::ImportSummary;
use crate::report::metrics::{Metrics, Scores};

const MOST_CLASSES: usize = 24;
const MOST_CONFUSED: usize = 14;
const MOST_POINTS: usize = 200;
/// A curve's size inside its margin, as the template has it.
const CURVE: [f32; 2] = [400.0, 120.0];

fn summary(name: &str, scores: &Scores) -> Value {
    let &Scores { nodes, micro_f1, macro_f1, calibration_error, top_k, .. } = scores;
    let name = name.replace('_', "-");
    context! { name, nodes, micro_f1, macro_f1, calibration_error, top_k => Serde(top_k) }
}

/// Everything in the metrics that does not grow with the classes.
pub fn overview(metrics: &Metrics) -> Value {
    let stages = metrics.stages.iter();
    let seconds = stages.clone().map(|stage| stage.seconds);
    let methods = [
        ("Structure", metrics.structure.as_ref()),
        ("Content", metrics.content.as_ref().map(|content| &content.method)),
        ("Classifier", metrics.classifier.as_ref().map(|classifier| &classifier.method)),
    ];
    context! {
        headline => metrics.headline().map(|(name, scores)| summary(name, scores)),
        scores => Value::from_iter(metrics.scores.iter().map(|(name, it)| summary(name, it))),
        protocol => metrics.protocol.as_str(),
        training_nodes => metrics.training_nodes,
        methods => Serde(Vec::from_iter(methods.into_iter().filter(|method| method.1.is_some()))),
        hashed_columns => metrics.content.as_ref().map_or(0, |content| content.hashed_columns),
        budget => metrics.memory_budget.max(1),
        threads => metrics.threads,
        seconds => seconds.clone().sum::<f64>(),
        longest => seconds.fold(1e-9, f64::max),
        peak => stages.map(|stage| stage.peak_memory).max().unwrap_or(0),
        stages => Serde(&metrics.stages),
    }
}

/// What to call the data set: the folder of its first file, or else that file.
pub fn data_name(import: &ImportSummary) -> String {
    let first = import.tables.iter().flat_map(|table| &table.files).next();
    let path = Path::new(first.map_or("", |reading| &reading.file));
    let name = path.parent().and_then(Path::file_name).or(path.file_name());
    clip(&name.unwrap_or_default().to_string_lossy())
}

/// The positions of the `most` classes with the most scored nodes, ascending.
fn largest(scores: &Scores, most: usize) -> Vec<usize> {
    let mut classes: Vec<_> = (0..scores.classes.len()).collect();
    classes.sort_by_key(|&class| Reverse(scores.classes[class].nodes));
    classes.truncate(most);
    classes.sort_unstable();
    classes
}

/// The scores of the largest classes, with their colours on the map.
pub fn classes(scores: &Scores, groups: &Groups) -> Value {
    let row = |class: usize| {
        let class = &scores.classes[class];
        let label = clip(&class.label);
        context! {
            colour => groups.colour(&label),
            label,
            precision => class.precision,
            recall => class.recall,
            f1 => class.f1,
            nodes => class.nodes,
        }
    };
    let rows = Value::from_iter(largest(scores, MOST_CLASSES).into_iter().map(row));
    context! { rows, total => scores.classes.len() }
}

/// The confusion matrix of the largest classes, if nodes have one class each.
pub fn confusion(scores: &Scores) -> Option<Value> {
    let shown = largest(scores, MOST_CONFUSED);
    let mut counts = vec![vec![0; shown.len()]; shown.len()];
    for [truth, predicted, count] in &scores.confusion {
        if let [Ok(row), Ok(column)] = [truth, predicted].map(|class| shown.binary_search(class)) {
            counts[row][column] = *count;
        }
    }
    let row = |(&class, counts): (&usize, Vec<usize>)| {
        let class = &scores.classes[class];
        let cell = |count: usize| {
            let share = count as f64 / class.nodes.max(1) as f64;
            // The root makes small confusions visible.
            context! { count, share, shade => share.sqrt() }
        };
        context! { label => clip(&class.label), cells => Value::from_iter(counts.into_iter().map(cell)) }
    };
    let rows = Value::from_iter(shown.iter().zip(counts).map(row));
    (!scores.confusion.is_empty()).then(|| context! { rows, total => scores.classes.len() })
}

fn curve(name: &str, losses: &[f32]) -> Option<Value> {
    let finite = losses.iter().copied().filter(|loss| loss.is_finite());
    let losses: Vec<f32> = finite.step_by(losses.len().div_ceil(MOST_POINTS).max(1)).collect();
    let [_, .., last] = losses[..] else { return None };
    let most = losses.iter().copied().fold(f32::MIN, f32::max);
    let least = losses.iter().copied().fold(f32::MAX, f32::min);
    let point = |(at, loss): (usize, &f32)| {
        let x = CURVE[0] * at as f32 / (losses.len() - 1) as f32;
        format!("{x:.1},{:.1} ", CURVE[1] * (most - loss) / (most - least).max(1e-12))
    };
    let points: String = losses.iter().enumerate().map(point).collect();
    Some(context! { name, points, most, least, last })
}

/// The training losses of the models that have any.
pub fn curves(metrics: &Metrics) -> Vec<Value> {
    let content = metrics.content.as_ref().and_then(|it| curve("Autoencoder", &it.losses));
    let classifier = metrics.classifier.as_ref().and_then(|it| curve("Classifier", &it.losses));
    content.into_iter().chain(classifier).collect()
}
