//! The stage that counts the training labels one and two hops from each node.
//!
//! A node's own label is in neither count, so a model can learn on the training nodes how far to
//! trust them.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::degrees::{Degree, NormalisedGraph, scaled_shares};
use super::hop::{Hops, Over, Values};
use super::shares::{Layout, Sum, entries, entry};
use super::slabs::{Job, Slabs};
use super::spool::Spool;
use crate::data::labels::{Labelled, Labels};
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::rows_mut;

const FILES: [&str; 2] = ["one-hop", "two-hops"];
/// Rounding leaves less than this share of a node's own label after it is taken out. Smaller
/// shares are dropped for every class and node alike, so that neither they nor their absence tell.
const ROUNDING: f32 = 0.03;

/// The stage. Its first task counts the neighbours' labels, and its second takes two damped means.
#[derive(Serialize, Deserialize)]
pub struct CountLabels {
    /// The graph.
    pub normalised: NormalisedGraph,
    /// The training labels.
    pub labels: Labels,
    /// How the counts are stored.
    pub layout: Layout,
}

/// Replaces the rows of the labelled nodes in `tile`, but those `hidden`, by their labels.
pub(super) fn put_labels(
    rows: &mut Array2<f32>,
    tile: &Range<usize>,
    labelled: &Labelled,
    hidden: impl Fn(usize) -> bool,
) {
    let before = |end: usize| labelled.nodes.partition_point(|&node| (node as usize) < end);
    for position in (before(tile.start)..before(tile.end)).filter(|&position| !hidden(position)) {
        let mut row = rows.row_mut(labelled.nodes[position] as usize - tile.start);
        row.fill(0.0);
        let classes = labelled.classes(position);
        row.iter_mut().zip(classes).for_each(|(held, &class)| *held = entry(class, 1.0));
    }
}

impl CountLabels {
    fn job(&self) -> Job {
        Job {
            graph: self.normalised.graph.shape,
            nodes: self.normalised.nodes,
            columns: self.layout.width,
            hops: 3,
            holds_shares: true,
            reserved: self.labels.bytes(),
        }
    }

    /// Takes out of two damped means what came back to each node from its own label.
    fn without_echo(&self, rows: &mut Array2<f32>, own: &Array2<f32>, degrees: &[Degree]) {
        let mut sum = Sum::new(self.layout);
        for (at, (row, node)) in rows_mut(rows.view_mut()).zip(degrees).enumerate() {
            for (class, share) in entries(row) {
                let is_own = entries(crate::math::dense::row(own, at)).any(|own| own.0 == class);
                let share = share * node.share - f32::from(is_own) * node.echo;
                if share > ROUNDING * node.echo {
                    sum.add(class, share);
                }
            }
            sum.take(row);
        }
    }
}

impl Stage for CountLabels {
    type Plan = Slabs;
    /// The labels one hop away, and two.
    type Output = [Matrix; 2];
    const NAME: &'static str = "count-labels";
    const VERSION: u32 = 2;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<Slabs> {
        self.job().cut(limits)
    }

    fn cost(&self, &slabs: &Slabs) -> Cost {
        self.job().cost(slabs, 1)
    }

    fn tasks(&self, _: &Slabs) -> Vec<Task> {
        let bytes = 4 * self.normalised.nodes * self.layout.width;
        let task = |(hops, name)| Task::new(hops).writes(name, Retention::Kept, bytes);
        (1..).zip(FILES).map(task).collect()
    }

    fn run(&self, slabs: &Slabs, index: usize, ctx: &TaskContext) -> Result<()> {
        let NormalisedGraph { graph, nodes, .. } = &self.normalised;
        let values = Values::Shares(self.layout);
        let mut hops = Hops::open(graph, *nodes, slabs.window, self.layout.width, ctx)?;
        let labelled = self.labels.load()?;
        let degrees = self.normalised.degrees()?;
        let spool = Spool::new(self.layout.width, ctx)?;
        let labels = |tile: &Range<usize>| {
            let mut rows = Array2::zeros((tile.len(), self.layout.width));
            put_labels(&mut rows, tile, &labelled, |_| false);
            rows
        };
        let keep = |tile: Range<usize>, sums| spool.write(tile.start, &sums);
        if index == 0 {
            hops.sum(Over::Neighbours, values, |tile| Ok(labels(&tile)), keep)?;
            return spool.save(*nodes, FILES[index], ctx);
        }
        let damped = |tile: Range<usize>| {
            Ok(scaled_shares(labels(&tile), &degrees.values(tile)?, |node| node.damping))
        };
        hops.sum(Over::NodeAndNeighbours, values, damped, keep)?;
        let means = |tile: Range<usize>| {
            let factor = |node: &Degree| node.share * node.damping;
            Ok(scaled_shares(spool.read(tile.clone())?, &degrees.values(tile)?, factor))
        };
        hops.sum(Over::NodeAndNeighbours, values, means, |tile, mut sums| {
            self.without_echo(&mut sums, &labels(&tile), &degrees.values(tile.clone())?);
            keep(tile, sums)
        })?;
        spool.save(*nodes, FILES[index], ctx)
    }

    fn output(&self, slabs: &Slabs, files: &Files) -> Result<[Matrix; 2]> {
        Ok(FILES.map(|name| slabs.matrix(self.normalised.nodes, |_| files.get(name))))
    }
}
