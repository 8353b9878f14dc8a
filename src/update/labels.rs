//! The batches' labels: joined to the training labels, or kept apart for a score.

use serde::{Deserialize, Serialize};

use super::node_set::{NodeMask, NodeSet};
use super::single_task::SingleTask;
use crate::data::labels::{Labelled, LabelledBuilder, Labels};
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::{Error, Result};
use crate::import::roles::MOST_CLASSES;
use crate::import::{CellTable, NO_KEY};
use crate::outcome::HeldOut;
use crate::storage::file::FileRef;
use crate::storage::sort::Cell;

const LABELS: &str = "labels";
const CHANGED: &str = "changed";
const RUN_NODES: &str = "run-nodes.u32";

/// The memory of merging some labels: what is read, what is built, and one serialised copy.
fn merging_bytes<'a>(all: impl IntoIterator<Item = &'a Labels>) -> usize {
    4 * all.into_iter().map(Labels::bytes).sum::<usize>()
}

/// Declares that `task` writes labels that take at most `bytes` in memory.
fn declare_labels(task: Task, bytes: usize) -> Task {
    task.writes(LABELS, Retention::Kept, 2 * bytes)
}

/// Writes them, and returns their size.
fn save_labels(ctx: &TaskContext, labelled: &Labelled, multi_label: bool) -> Result<Labels> {
    ctx.save(LABELS, labelled)?;
    Ok(Labels {
        count: labelled.nodes.len(),
        classes: labelled.names.len(),
        sets: labelled.sets.len(),
        multi_label,
        ..Labels::default()
    })
}

/// The labels that a stage wrote.
fn written_labels(size: Labels, files: &Files) -> Labels {
    Labels { file: files.get(LABELS), ..size }
}

/// Gives each labelled node its new `number`, or drops it. The classes keep theirs.
fn renumber(labelled: &mut Labelled, number: impl Fn(u32) -> Option<u32>) {
    let pairs = labelled.nodes.iter().zip(&labelled.set_of);
    (labelled.nodes, labelled.set_of) =
        pairs.filter_map(|(&node, &set)| Some((number(node)?, set))).unzip();
}

/// The labels of `old` and `new`, joined by the names of their classes. For a node in both, `new`
/// holds.
fn overlaid(old: &Labelled, new: &Labelled) -> Result<Labelled> {
    let mut names = Vec::from_iter(old.names.iter().chain(&new.names));
    names.sort_unstable();
    names.dedup();
    let sets_of = |labelled: &Labelled| -> Vec<Vec<u32>> {
        let number = |&class: &u32| {
            names.partition_point(|&name| name < &labelled.names[class as usize]) as u32
        };
        labelled.sets.iter().map(|set| set.iter().map(number).collect()).collect()
    };
    let old_sets = sets_of(old);
    let new_sets = sets_of(new);
    let mut merged = LabelledBuilder::default();
    let mut earlier = old.nodes.iter().zip(&old.set_of).peekable();
    for (&node, &set) in new.nodes.iter().zip(&new.set_of) {
        while let Some((&other, &set)) = earlier.next_if(|&(&other, _)| other <= node) {
            if other < node {
                merged.push(other, &old_sets[set as usize]);
            }
        }
        merged.push(node, &new_sets[set as usize]);
    }
    earlier.for_each(|(&node, &set)| merged.push(node, &old_sets[set as usize]));
    merged.finish(|class| Ok(names[class as usize].clone()))
}

/// What the latest of `batches` says of each node.
fn latest(batches: &[Labels]) -> Result<Labelled> {
    batches.iter().try_fold(Labelled::default(), |all, batch| overlaid(&all, &batch.load()?))
}

/// Visits the cells of `table` that have a value.
pub fn visit_cells(table: &CellTable, mut visit: impl FnMut(Cell)) -> Result<()> {
    let file = table.cells.open()?;
    let mut cursor = file.scan::<Cell>()?;
    while let Some(cell) = cursor.next()? {
        if cell.column != NO_KEY {
            visit(cell);
        }
    }
    Ok(())
}

/// The stage that adds the batches' labels to those that train.
#[derive(Serialize)]
pub struct AddLabels {
    pub train: Option<Labels>,
    pub batches: Vec<Labels>,
    /// What the run kept from training.
    pub held_out: HeldOut,
    /// The batches' splits, which overrule that.
    pub splits: Vec<CellTable>,
    pub years: Option<CellTable>,
    pub multi_label: bool,
    pub universe: usize,
}

/// What [`AddLabels`] did.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LabelChanges {
    pub added: usize,
    pub corrected: usize,
    pub held_out: usize,
    /// Whether a class came or went.
    pub has_other_classes: bool,
}

pub struct AddedLabels {
    pub train: Labels,
    /// The nodes whose labels were added or corrected.
    pub changed: NodeSet,
    pub changes: LabelChanges,
}

impl AddLabels {
    /// Whether the label of a node that does not train yet must stay out of training.
    fn held_out(&self) -> Result<impl Fn(u32) -> bool> {
        let mut tested = NodeMask::new(self.universe);
        let mut released = NodeMask::new(self.universe);
        for table in &self.held_out.labels {
            visit_cells(table, |cell| tested.insert(cell.row))?;
        }
        if let Some((years, first)) = self.years.as_ref().zip(self.held_out.from_year) {
            visit_cells(years, |cell| {
                tested.extend((cell.value() >= first as f32).then_some(cell.row))
            })?;
        }
        for split in &self.splits {
            let parts = split.keys.load()?;
            visit_cells(split, |cell| {
                let trains = parts[cell.column as usize] == "train";
                if trains { &mut released } else { &mut tested }.insert(cell.row);
            })?;
        }
        Ok(move |node| tested.contains(node) && !released.contains(node))
    }
}

impl SingleTask for AddLabels {
    type Sizes = (Labels, LabelChanges);
    type Output = AddedLabels;
    const NAME: &'static str = "add-labels";

    fn memory(&self) -> usize {
        merging_bytes(self.train.iter().chain(&self.batches)) + 3 * NodeSet::bytes(self.universe)
    }

    fn task(&self) -> Task {
        declare_labels(NodeSet::declare(Task::new(1), CHANGED, self.universe), self.memory())
    }

    fn write(&self, ctx: &TaskContext) -> Result<Self::Sizes> {
        let old = self.train.as_ref().map(Labels::load).transpose()?.unwrap_or_default();
        let mut new = latest(&self.batches)?;
        let is_held_out = self.held_out()?;
        let mut changed = NodeMask::new(self.universe);
        let mut changes = LabelChanges::default();
        for (position, &node) in new.nodes.iter().enumerate() {
            let given = new.classes(position).iter().map(|&class| &new.names[class as usize]);
            match old.classes_of(node) {
                Some(held) if given.eq(held.iter().map(|&at| &old.names[at as usize])) => continue,
                Some(_) => changes.corrected += 1,
                None if is_held_out(node) => {
                    changes.held_out += 1;
                    continue;
                }
                None => changes.added += 1,
            }
            changed.insert(node);
        }
        renumber(&mut new, |node| changed.contains(node).then_some(node));
        let train = overlaid(&old, &new)?;
        if train.names.len() > MOST_CLASSES {
            return Err(Error::invalid(format!("djcane takes at most {MOST_CLASSES} classes")));
        }
        changes.has_other_classes = train.names != old.names;
        changed.save(ctx, CHANGED)?;
        Ok((save_labels(ctx, &train, self.multi_label)?, changes))
    }

    fn describe(&self, (size, changes): Self::Sizes, files: &Files) -> AddedLabels {
        let changed =
            NodeSet::new(files, CHANGED, self.universe, changes.added + changes.corrected);
        AddedLabels { train: written_labels(size, files), changed, changes }
    }
}

/// The stage that writes the training labels of some nodes, which it numbers from zero.
#[derive(Serialize)]
pub struct SelectLabels {
    pub train: Labels,
    pub nodes: NodeSet,
    /// How many times the nodes are repeated, each copy after the last.
    pub copies: usize,
}

/// The training labels of some nodes, and what ties those to the run.
pub struct SelectedLabels {
    pub train: Labels,
    /// `u32`: the run's number of each node. The classifier knows folds and links by it.
    pub run_nodes: FileRef,
}

impl SelectLabels {
    fn rows(&self) -> usize {
        self.copies * self.nodes.count
    }

    fn selected_bytes(&self) -> usize {
        self.train.bytes() + 8 * (self.copies - 1) * self.nodes.count
    }
}

impl SingleTask for SelectLabels {
    type Sizes = Labels;
    type Output = SelectedLabels;
    const NAME: &'static str = "select-labels";
    const VERSION: u32 = 2;

    fn memory(&self) -> usize {
        2 * self.selected_bytes() + NodeSet::bytes(self.nodes.universe)
    }

    fn task(&self) -> Task {
        let task = Task::new(1).writes(RUN_NODES, Retention::Kept, 4 * self.rows());
        declare_labels(task, self.selected_bytes())
    }

    fn write(&self, ctx: &TaskContext) -> Result<Labels> {
        let index = self.nodes.index()?;
        let mut run_nodes = (0..self.copies).flat_map(|_| index.mask.iter());
        ctx.write(RUN_NODES, |file| run_nodes.try_for_each(|node| file.put(&[node])))?;
        let mut train = self.train.load()?;
        renumber(&mut train, |node| index.position(node));
        let firsts = (0..self.rows() as u32).step_by(self.nodes.count);
        let nodes = firsts.flat_map(|first| train.nodes.iter().map(move |node| first + node));
        train.nodes = nodes.collect();
        train.set_of = train.set_of.repeat(self.copies);
        save_labels(ctx, &train, self.train.multi_label)
    }

    fn describe(&self, size: Labels, files: &Files) -> SelectedLabels {
        SelectedLabels { train: written_labels(size, files), run_nodes: files.get(RUN_NODES) }
    }
}

/// The stage that writes the batches' labels of the `scored` nodes that did not train.
#[derive(Serialize)]
pub struct SelectTruth {
    pub train: Labels,
    pub batches: Vec<Labels>,
    pub scored: NodeSet,
    /// The nodes as the predictions number them.
    pub nodes: NodeSet,
}

impl SingleTask for SelectTruth {
    type Sizes = Labels;
    type Output = Labels;
    const NAME: &'static str = "select-truth";

    fn memory(&self) -> usize {
        self.train.bytes() + merging_bytes(&self.batches) + 2 * NodeSet::bytes(self.nodes.universe)
    }

    fn task(&self) -> Task {
        declare_labels(Task::new(1), merging_bytes(&self.batches))
    }

    fn write(&self, ctx: &TaskContext) -> Result<Labels> {
        let train = self.train.load()?;
        let scored = self.scored.mask()?;
        let index = self.nodes.index()?;
        let mut truth = latest(&self.batches)?;
        renumber(&mut truth, |node| {
            let is_test = scored.contains(node) && train.classes_of(node).is_none();
            index.position(node).filter(|_| is_test)
        });
        // This drops the classes that only other nodes have.
        save_labels(ctx, &overlaid(&Labelled::default(), &truth)?, false)
    }

    fn describe(&self, size: Labels, files: &Files) -> Labels {
        written_labels(size, files)
    }
}
