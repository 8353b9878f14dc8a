//! The stage that puts each training label in a fold.

use serde::Serialize;

use crate::budget::require;
use crate::data::labels::{FOLDS, FoldedLabels, Labelled, Labels};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::random::Random;
use crate::storage::file::FileRef;

const FILE: &str = "folds.u8";

#[derive(Serialize)]
pub struct AssignFolds<'a> {
    pub labels: &'a Labels,
    /// The folds that fitted models know, which their nodes keep.
    pub earlier: Option<&'a FoldedLabels>,
    /// `u32`: each node's number among `earlier`, if it differs.
    pub run_nodes: Option<&'a FileRef>,
    pub seed: u64,
}

impl AssignFolds<'_> {
    fn draw(&self, node: u32) -> Random {
        Random::new(&[self.seed, node.into()])
    }

    /// Deals each class's nodes to the folds in turn. Otherwise a fold would lack just the classes
    /// that it is tested on, and a few labels would seem worse than they are.
    fn stratified(&self, labelled: &Labelled) -> Vec<u8> {
        let key = |(position, &node): (u32, &u32)| {
            (labelled.classes(position as usize)[0], self.draw(node).bits() as u32, position)
        };
        let mut order: Vec<_> = (0..).zip(&labelled.nodes).map(key).collect();
        order.sort_unstable();
        let mut folds = vec![0; order.len()];
        for (turn, (.., position)) in order.into_iter().enumerate() {
            folds[position as usize] = (turn % FOLDS) as u8;
        }
        folds
    }

    fn inherited(&self, labelled: &Labelled, earlier: &FoldedLabels) -> Result<Vec<u8>> {
        let (known, folds) = earlier.load()?;
        let run_nodes = self.run_nodes.map(FileRef::open).transpose()?;
        let fold = |&node: &u32| {
            let node = run_nodes.as_ref().map_or(Ok(node), |file| file.item(node as usize))?;
            let position = known.nodes.binary_search(&node);
            Ok(position.map_or_else(|_| self.draw(node).below(FOLDS) as u8, |at| folds[at]))
        };
        labelled.nodes.iter().map(fold).collect()
    }
}

impl Stage for AssignFolds<'_> {
    type Plan = ();
    type Output = FoldedLabels;
    const NAME: &'static str = "assign-folds";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("the training labels", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let besides = self.earlier.map_or(12 * self.labels.count, FoldedLabels::bytes);
        let memory = self.labels.bytes() + self.labels.count + besides;
        Cost { memory, seconds: 1e-7 * self.labels.count as f64, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(1).writes(FILE, Retention::Kept, self.labels.count)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let labelled = self.labels.load()?;
        let folds = match self.earlier {
            Some(earlier) => self.inherited(&labelled, earlier)?,
            None => self.stratified(&labelled),
        };
        ctx.save_values(FILE, &folds)
    }

    fn output(&self, (): &(), files: &Files) -> Result<FoldedLabels> {
        Ok(FoldedLabels { labels: self.labels.clone(), folds: files.get(FILE) })
    }
}
