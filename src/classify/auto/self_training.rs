//! The stage that takes each fold's surest predictions for labels, and estimates how common each
//! class is among the unlabelled nodes.

use serde::Serialize;

use super::inputs::Inputs;
use crate::budget::require;
use crate::classify::targets;
use crate::data::labels::{FOLDS, UNKNOWN};
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::tiles::rows_per_tile;
use crate::math::dense::flat;
use crate::parallel::part;
use crate::propagate::shares::entries;
use crate::storage::file::FileRef;

const LABELS: &str = "labels";
const SHIFT: &str = "shift.f32";
/// The unlabelled nodes with content that are looked at; more add nothing to a few labels.
const MOST_NODES: usize = 30_000;
/// A shift of this size counts half. The estimated class shares come from the predictions that
/// they shift, so small differences are mostly errors, which would grow.
const DOUBTFUL_SHIFT: f32 = 0.5;

/// Unlabelled nodes, each with a class in the folds that are sure of it.
#[derive(Clone, Serialize)]
pub struct PseudoLabels {
    file: FileRef,
    /// An upper bound on their number.
    pub most: usize,
    /// `f32`: for each class, part of the log of its estimated share over its share of the labels. A seed
    /// of a few labels for each class says nothing of how common they are.
    pub shift: FileRef,
}

impl PseudoLabels {
    /// The nodes, ascending, with each fold's class or [`UNKNOWN`].
    pub fn load(&self) -> Result<Vec<(u32, [u32; FOLDS])>> {
        self.file.value()
    }
}

#[derive(Serialize)]
pub struct PseudoLabel<'a> {
    pub inputs: &'a Inputs,
    /// Each fold's class shares, side by side.
    pub predictions: &'a Matrix,
    /// The share of each class's predictions that is taken.
    pub share: f32,
}

/// A fold's likeliest class for a node, and its probability.
type Guess = (usize, f32);

impl PseudoLabel<'_> {
    /// How many rows of content there are, and how many are not empty.
    fn content_rows(&self) -> [usize; 2] {
        let profile = self.inputs.content.as_ref().map(|content| content.features.profile);
        profile.map_or([0; 2], |profile| [profile.rows, profile.filled_rows])
    }

    fn most(&self) -> usize {
        self.content_rows()[1].min(MOST_NODES)
    }

    /// An even sample of the nodes with content and no label, with each fold's guess.
    fn guesses(&self, labelled: &[u32], ctx: &TaskContext) -> Result<Vec<(u32, [Guess; FOLDS])>> {
        let [rows, filled] = self.content_rows();
        let tried = (rows * self.most()).div_ceil(filled.max(1));
        let mut sample = (0..tried)
            .map(|index| part(rows, tried, index).start as u32)
            .filter(|node| labelled.binary_search(node).is_err())
            .peekable();
        let reader = self.inputs.open()?;
        let predictions = self.predictions.open()?;
        let mut guesses = Vec::new();
        while sample.peek().is_some() {
            ctx.progress.check()?;
            let nodes: Vec<u32> =
                sample.by_ref().take(rows_per_tile(self.inputs.row_width())).collect();
            let features = reader.features(&nodes)?;
            let shares = predictions.select(&nodes)?;
            for (at, shares) in flat(&shares).chunks(self.predictions.width).enumerate() {
                let mut folds = shares.chunks(self.inputs.layout.width);
                let guess = |row| entries(row).max_by(|a, b| a.1.total_cmp(&b.1));
                let guess = [(); FOLDS].map(|()| folds.next().and_then(guess).unwrap_or_default());
                guesses.extend((!features.row(at).0.is_empty()).then_some((nodes[at], guess)));
            }
        }
        guesses.truncate(self.most());
        Ok(guesses)
    }
}

impl Stage for PseudoLabel<'_> {
    type Plan = ();
    type Output = PseudoLabels;
    const NAME: &'static str = "pseudo-label";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("the classifier", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let memory = 2 * self.inputs.reading_bytes() + 256 * self.most();
        Cost { memory, seconds: 1e-5 * self.most() as f64, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let task = Task::new(1).writes(LABELS, Retention::Kept, 32 * self.most() + 8);
        vec![task.writes(SHIFT, Retention::Kept, 4 * self.inputs.layout.classes)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let (labelled, targets) = targets::load(&self.inputs.labels.labels)?;
        let guesses = self.guesses(&labelled, ctx)?;
        let mut labels: Vec<_> = guesses.iter().map(|guess| (guess.0, [UNKNOWN; FOLDS])).collect();
        let mut counts = vec![1.0; targets.classes];
        let mut order = Vec::from_iter(0..guesses.len());
        for fold in 0..FOLDS {
            let guess = |at: &usize| guesses[*at].1[fold];
            order.sort_by(|a, b| {
                guess(a).0.cmp(&guess(b).0).then(guess(b).1.total_cmp(&guess(a).1))
            });
            for same in order.chunk_by(|a, b| guess(a).0 == guess(b).0) {
                let class = guess(&same[0]).0;
                counts[class] += same.len() as f32 / FOLDS as f32;
                let surest = &same[..(self.share * same.len() as f32) as usize];
                surest.iter().for_each(|&at| labels[at].1[fold] = class as u32);
            }
        }
        labels.retain(|(_, classes)| *classes != [UNKNOWN; FOLDS]);
        let total = (guesses.len() + targets.classes) as f32;
        let shift = counts
            .iter()
            .zip(targets.shares())
            .map(|(count, share)| (count / total / share).ln())
            .map(|shift| shift * shift.abs() / (shift.abs() + DOUBTFUL_SHIFT));
        ctx.save_values(SHIFT, &shift.collect::<Vec<_>>())?;
        ctx.save(LABELS, &labels)
    }

    fn output(&self, (): &(), files: &Files) -> Result<PseudoLabels> {
        Ok(PseudoLabels { file: files.get(LABELS), most: self.most(), shift: files.get(SHIFT) })
    }
}
