//! Splits the labelled nodes into training, validation and test.
//!
//! This is the only place that sees all labels. What it writes for training depends on the
//! training nodes alone, so no other label can reach a model.

use serde::{Deserialize, Serialize};

use super::{CellTable, NO_KEY};
use crate::budget::{self, MIB};
use crate::data::ids::Ids;
use crate::data::labels::{Labelled, LabelledBuilder, Labels};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::{Error, Result};
use crate::input::Fault;
use crate::math::random::Permutation;
use crate::storage::file::Cursor;
use crate::storage::sort::Cell;

/// The most classes that a model is fitted to.
pub const MOST_CLASSES: usize = 20_000;

/// Below this share of training nodes, a second label is taken for a mistake.
const COMMON: f64 = 0.02;

const PARTS: [&str; 3] = ["train", "val", "test"];
const SIZES: &str = "sizes";

/// How nodes get their role.
#[derive(Clone, Debug, Serialize)]
pub enum Rule {
    /// Every labelled node trains.
    All,
    /// A table names each node's part.
    Table(CellTable),
    /// A seeded share of the labelled nodes trains, and the rest test.
    Ratio {
        /// The share that trains.
        ratio: f64,
        /// Which shuffle.
        seed: u64,
    },
    /// The nodes that come first in a fixed shuffle train, and the rest test.
    Order {
        /// The shuffles.
        table: CellTable,
        /// The column that holds this one.
        column: u32,
        /// The share that trains.
        ratio: f64,
    },
    /// Nodes from before a year train, and the rest test.
    Year {
        /// Each node's year.
        table: CellTable,
        /// The first year that tests.
        year: i32,
        /// The first year that could not be read.
        fault: Option<Fault>,
    },
}

/// The stage that applies a [`Rule`].
#[derive(Serialize)]
pub struct SplitLabels {
    /// All labels.
    pub labels: CellTable,
    /// The rule.
    pub split: Rule,
    /// Whether the user said that nodes have several labels.
    pub multi_label: bool,
    /// For naming a node in an error.
    #[serde(skip)]
    pub ids: Ids,
}

/// The labels of each role.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roles {
    /// What models are fitted to.
    pub train: Labels,
    /// Scored apart.
    pub val: Labels,
    /// Only scored.
    pub test: Labels,
    /// The labelled nodes, with a role or not.
    pub labelled: usize,
}

/// Moves the cells of `node` into `found`, skipping those of earlier nodes.
fn cells_of(cursor: &mut Cursor<Cell>, node: u32, found: &mut Vec<Cell>) -> Result<()> {
    found.clear();
    while let Some(cell) = cursor.next_if(|cell| cell.row <= node)? {
        found.extend((cell.row == node).then_some(cell));
    }
    Ok(())
}

/// A node's place in one shuffle, if the table has the node. A zero has no cell.
fn rank(cells: &[Cell], column: u32) -> Option<f32> {
    let cell = cells.iter().find(|cell| cell.column == column);
    cells.first().map(|_| cell.map_or(0.0, |cell| cell.value()))
}

/// The number of training nodes. The margin keeps 0.29 of 100 from rounding down to 28.
fn training_count(ratio: f64, labelled: usize) -> usize {
    (ratio * labelled as f64 + 1e-9) as usize
}

impl SplitLabels {
    /// Visits each labelled node with its classes, and returns how many there are.
    fn scan(&self, mut visit: impl FnMut(usize, u32, &[u32]) -> Result<()>) -> Result<usize> {
        let file = self.labels.cells.open()?;
        let (mut cursor, mut classes, mut count) = (file.scan::<Cell>()?, Vec::new(), 0);
        while let Some(first) = cursor.next()? {
            classes.clear();
            classes.push(first.column);
            while let Some(cell) = cursor.next_if(|cell| cell.row == first.row)? {
                classes.push(cell.column);
            }
            classes.retain(|&class| class != NO_KEY);
            if !classes.is_empty() {
                visit(count, first.row, &classes)?;
                count += 1;
            }
        }
        Ok(count)
    }

    /// A shuffle may list unlabelled nodes too, so its labelled ones are ranked again.
    fn first_test_rank(&self) -> Result<f32> {
        let Rule::Order { table, column, ratio } = &self.split else { return Ok(0.0) };
        let file = table.cells.open()?;
        let (mut cursor, mut cells, mut ranks) = (file.scan()?, Vec::new(), Vec::new());
        self.scan(|_, node, _| {
            cells_of(&mut cursor, node, &mut cells).map(|()| ranks.extend(rank(&cells, *column)))
        })?;
        ranks.sort_unstable_by(f32::total_cmp);
        Ok(ranks.get(training_count(*ratio, ranks.len())).copied().unwrap_or(f32::INFINITY))
    }

    fn assign(&self, ctx: &TaskContext) -> Result<([LabelledBuilder; 3], usize)> {
        let labelled = self.scan(|_, _, _| ctx.progress.check())?;
        let (table, shuffle) = match &self.split {
            Rule::Table(table) | Rule::Order { table, .. } | Rule::Year { table, .. } => {
                (Some(table), 0)
            }
            Rule::Ratio { seed, .. } => (None, *seed),
            Rule::All => (None, 0),
        };
        let first_test_rank = self.first_test_rank()?;
        let shuffle = Permutation::new(labelled, &[shuffle]);
        let names = table.map_or(Ok(Vec::new()), |table| table.keys.load())?;
        let file = table.map(|table| table.cells.open()).transpose()?;
        let mut cursor = file.as_ref().map(|file| file.scan()).transpose()?;
        let train_if = |trains: bool| Some(if trains { 0 } else { 2 });
        let (mut parts, mut cells) = (<[LabelledBuilder; 3]>::default(), Vec::new());
        self.scan(|position, node, classes| {
            cursor.as_mut().map_or(Ok(()), |cursor| cells_of(cursor, node, &mut cells))?;
            let mut keyed = cells.iter().filter(|cell| cell.column != NO_KEY);
            let part = match &self.split {
                Rule::All => Some(0),
                Rule::Ratio { ratio, .. } => {
                    train_if(shuffle.at(position) < training_count(*ratio, labelled))
                }
                Rule::Year { year, .. } => {
                    keyed.next().and_then(|cell| train_if(cell.value() < *year as f32))
                }
                Rule::Order { column, .. } => {
                    rank(&cells, *column).and_then(|rank| train_if(rank < first_test_rank))
                }
                Rule::Table(_) => {
                    let mut named = keyed.map(|cell| names[cell.column as usize].as_str());
                    let first = named.next();
                    if let (Some(first), Some(second)) = (first, named.next()) {
                        let id = self.ids.open()?.get(node)?;
                        return Err(Error::invalid(format!(
                            "the split puts {id:?} in both {first} and {second}"
                        )));
                    }
                    PARTS.iter().position(|&part| Some(part) == first)
                }
            };
            part.into_iter().for_each(|part| parts[part].push(node, classes));
            ctx.progress.advance(1)
        })?;
        Ok((parts, labelled))
    }

    fn is_multi_label(&self, train: &Labelled) -> Result<bool> {
        let mut several = (0..train.nodes.len()).filter(|&at| train.classes(at).len() > 1);
        let Some(first) = several.next().filter(|_| !self.multi_label) else {
            return Ok(self.multi_label);
        };
        let count = several.count() + 1;
        if count > 1 && count as f64 >= COMMON * train.nodes.len() as f64 {
            return Ok(true);
        }
        let id = self.ids.open()?.get(train.nodes[first])?;
        let [a, b] = [0, 1].map(|at| &train.names[train.classes(first)[at] as usize]);
        Err(Error::invalid(format!(
            "node {id:?} is labelled both {a:?} and {b:?}, and only {count} of {} training nodes have \
             several labels: correct the labels, or pass `multi-label`",
            train.nodes.len()
        )))
    }

    fn memory(&self) -> usize {
        // Growing vectors and one serialised copy.
        2 * MIB + 16 * self.labels.len + 64 * self.labels.keys.len
    }
}

impl Stage for SplitLabels {
    type Plan = ();
    type Output = Roles;
    const NAME: &'static str = "split-labels";
    const VERSION: u32 = 2;

    fn plan(&self, limits: Limits) -> Result<()> {
        budget::require("holding the labels", self.memory(), limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        Cost {
            memory: self.memory(),
            seconds: 0.005 + self.labels.len as f64 * 1e-7,
            ..Cost::default()
        }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let bytes = 64 + 12 * self.labels.len + self.labels.keys.bytes + 4 * self.labels.keys.len;
        let task = Task::new(self.labels.len).writes(SIZES, Retention::Kept, 256);
        vec![PARTS.iter().fold(task, |task, &part| task.writes(part, Retention::Kept, bytes))]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        if let Rule::Year { fault: Some(Fault { place, message }), .. } = self.split.clone() {
            return Err(Error::Input { place, message });
        }
        let (parts, labelled) = self.assign(ctx)?;
        let names = self.labels.keys.open()?;
        let mut roles = Roles { labelled, ..Roles::default() };
        let sizes = [&mut roles.train, &mut roles.val, &mut roles.test];
        for ((part, name), size) in parts.into_iter().zip(PARTS).zip(sizes) {
            let part = part.finish(|class| names.get(class as usize))?;
            (size.count, size.classes, size.sets) =
                (part.nodes.len(), part.names.len(), part.sets.len());
            size.multi_label = name == "train" && self.is_multi_label(&part)?;
            ctx.save(name, &part)?;
        }
        if roles.train.classes > MOST_CLASSES {
            return Err(Error::invalid(format!(
                "the training labels have {} classes, and djcane takes at most {MOST_CLASSES}: is \
                 `label-column` right?",
                roles.train.classes
            )));
        }
        if let Rule::Year { year, .. } = self.split
            && roles.test.count == 0
        {
            let dated = roles.train.count;
            return Err(Error::invalid(format!(
                "`test-from-year` leaves nothing to test: {dated} of the {labelled} labelled nodes have a year, and none is from {year} or later"
            )));
        }
        ctx.save(SIZES, &roles)
    }

    fn output(&self, (): &(), files: &Files) -> Result<Roles> {
        let (labelled, classes) = (self.labels.len, self.labels.keys.len);
        let share = |count| Labels { count, classes, sets: classes, ..Labels::default() };
        let (train, test) = match self.split {
            Rule::All => (labelled, 0),
            Rule::Ratio { ratio, .. } | Rule::Order { ratio, .. } => {
                (training_count(ratio, labelled), labelled - training_count(ratio, labelled))
            }
            Rule::Table(_) | Rule::Year { .. } => (labelled, labelled),
        };
        let forecast = Roles { train: share(train), val: share(0), test: share(test), labelled };
        let mut roles = files.value_or(SIZES, forecast)?;
        for (labels, part) in
            [&mut roles.train, &mut roles.val, &mut roles.test].into_iter().zip(PARTS)
        {
            labels.file = files.get(part);
        }
        Ok(roles)
    }
}
