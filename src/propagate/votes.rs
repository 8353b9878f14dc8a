//! The stage that counts the training labels one and two hops from each node.
//!
//! A node's own label is in neither count, so a model can learn on the training nodes how far to
//! trust them.

use std::ops::Range;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::degrees::{Degree, Neighbourhoods, scaled};
use super::hop::{Hops, Over};
use super::slabs::{Job, Slabs};
use super::spool::Spool;
use crate::data::labels::{Labelled, Labels};
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::rows_mut;

/// These factors bring the votes to about the scale of log-odds.
const ONE_HOP: f32 = 2.0;
pub(super) const TWO_HOPS: f32 = 4.0;
const FILES: [&str; 3] = ["one-hop", "means", "two-hops"];

/// Each matrix has a row for each node and a column for each class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Votes {
    /// The sum of the neighbours' ballots, over the square root of how many have one.
    pub one_hop: Matrix,
    /// The damped mean of the ballots, own included, which later arrivals need.
    pub(super) means: Matrix,
    /// The damped mean of `means`, without the node's own ballot.
    pub two_hops: Matrix,
}

/// A labelled node's ballot is the indicator of its classes, less how common each class is.
pub(super) struct Ballots {
    labelled: Labelled,
    classes: Range<usize>,
    blank: Vec<f32>,
}

impl Ballots {
    /// The ballots for some of the classes.
    pub fn load(labels: &Labels, classes: Range<usize>) -> Result<Self> {
        let (labelled, mut counts) = (labels.load()?, vec![0; labels.classes]);
        for position in 0..labels.count {
            labelled.classes(position).iter().for_each(|&class| counts[class as usize] += 1);
        }
        let shares =
            counts[classes.clone()].iter().map(|&count| count as f32 / labels.count as f32);
        Ok(Self { labelled, classes, blank: shares.map(|share| -share).chain([1.0]).collect() })
    }

    /// The ballots of ascending `nodes`. If `counted`, a last column says which have one.
    pub fn of(&self, nodes: impl ExactSizeIterator<Item = u32>, counted: bool) -> Array2<f32> {
        let (known, width) = (&self.labelled.nodes, self.classes.len() + usize::from(counted));
        let (mut rows, mut position) = (Array2::zeros((nodes.len(), width)), 0);
        for (node, row) in nodes.zip(rows_mut(rows.view_mut())) {
            if known.get(position).is_some_and(|&next| next < node) {
                position += known[position..].partition_point(|&other| other < node);
            }
            if known.get(position) == Some(&node) {
                row.copy_from_slice(&self.blank[..width]);
                let classes = self.labelled.classes(position).iter().map(|&class| class as usize);
                for class in classes.filter(|class| self.classes.contains(class)) {
                    row[class - self.classes.start] += 1.0;
                }
                position += 1;
            }
        }
        rows
    }
}

/// The one-hop votes, from the sums of counted ballots.
pub(super) fn one_hop(sums: &Array2<f32>) -> Array2<f32> {
    let classes = sums.ncols() - 1;
    let factors = sums.slice(s![.., classes..]).mapv(|count| ONE_HOP / count.max(1.0).sqrt());
    let mut votes = Array2::zeros((sums.nrows(), classes));
    votes.assign(&sums.slice(s![.., ..classes]));
    votes * factors
}

/// The stage. Each task counts the votes for one slab of classes.
#[derive(Serialize, Deserialize)]
pub struct Vote {
    /// The graph.
    pub around: Neighbourhoods,
    /// The training labels.
    pub labels: Labels,
}

fn name(file: &str, slab: usize) -> String {
    format!("{file}-{slab}")
}

impl Vote {
    fn job(&self) -> Job {
        let (graph, nodes) = (self.around.graph.shape, self.around.nodes);
        let (columns, reserved) = (self.labels.classes, self.labels.bytes());
        Job { graph, nodes, columns, hops: FILES.len(), extra_columns: 1, reserved }
    }
}

impl Stage for Vote {
    type Plan = Slabs;
    type Output = Votes;
    const NAME: &'static str = "propagate-labels";
    const VERSION: u32 = 1;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<Slabs> {
        self.job().cut(limits)
    }

    fn cost(&self, &slabs: &Slabs) -> Cost {
        self.job().cost(slabs, 1)
    }

    fn tasks(&self, slabs: &Slabs) -> Vec<Task> {
        let task = |slab: usize| {
            let bytes = 4 * self.around.nodes * slabs.at(slab).len();
            FILES.iter().fold(Task::new(FILES.len()), |task, file| {
                task.writes(name(file, slab), Retention::Kept, bytes)
            })
        };
        (0..slabs.count()).map(task).collect()
    }

    fn run(&self, slabs: &Slabs, index: usize, ctx: &TaskContext) -> Result<()> {
        let (Neighbourhoods { graph, nodes, .. }, width) = (&self.around, slabs.at(index).len());
        let mut hops = Hops::open(graph, *nodes, slabs.window, width + 1, ctx)?;
        let ballots = Ballots::load(&self.labels, slabs.at(index))?;
        let degrees = self.around.degrees()?;
        let ballots =
            |tile: &Range<usize>, counted| ballots.of(tile.start as u32..tile.end as u32, counted);
        let times = |rows, tile: &Range<usize>, factor: fn(&Degree) -> f32| -> Result<_> {
            Ok(scaled(rows, &degrees.values(tile.clone())?, factor))
        };
        let spool = Spool::new(width, ctx)?;
        let [one_hop_file, means_file, two_hops_file] = FILES.map(|file| name(file, index));
        hops.sum(
            Over::Neighbours,
            width + 1,
            |tile| Ok(ballots(&tile, true)),
            |tile, sums| spool.write(tile.start, &one_hop(&sums)),
        )?;
        spool.save(*nodes, &one_hop_file, ctx)?;
        hops.sum(
            Over::NodeAndNeighbours,
            width,
            |tile| times(ballots(&tile, false), &tile, |node| node.damping),
            |tile, sums| spool.write(tile.start, &times(sums, &tile, |node| node.share)?),
        )?;
        spool.save(*nodes, &means_file, ctx)?;
        hops.sum(
            Over::NodeAndNeighbours,
            width,
            |tile| times(spool.read(tile.clone())?, &tile, |node| node.damping),
            |tile, sums| {
                let own = times(ballots(&tile, false), &tile, |node| node.echo)?;
                let all = times(sums, &tile, |node| node.share)?;
                spool.write(tile.start, &((all - own) * TWO_HOPS))
            },
        )?;
        spool.save(*nodes, &two_hops_file, ctx)
    }

    fn output(&self, slabs: &Slabs, files: &Files) -> Result<Votes> {
        let [one_hop, means, two_hops] =
            FILES.map(|file| slabs.matrix(self.around.nodes, |slab| files.get(&name(file, slab))));
        Ok(Votes { one_hop, means, two_hops })
    }
}
