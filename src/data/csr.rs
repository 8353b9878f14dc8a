//! Adjacency in compressed sparse rows, mapped from disk.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::storage::file::{FileRef, Mark, Reader, Writer};
use crate::storage::mapped::{MAP_MARGIN, Mapped};

/// How large a graph is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    /// The nodes that have a row. Later nodes have no arcs.
    pub nodes: usize,
    /// The arcs; an undirected edge is two.
    pub arcs: usize,
    /// The largest outdegree.
    pub max_degree: usize,
    /// Whether arcs have weights.
    pub weighted: bool,
}

impl Shape {
    fn arc_bytes(&self) -> usize {
        if self.weighted { 12 } else { 4 }
    }

    /// The size of its files.
    pub fn bytes(&self) -> usize {
        8 * (self.nodes + 1) + self.arcs * self.arc_bytes()
    }

    /// The most that is resident while a [block](Graph::blocks) of `bytes` is read.
    pub fn resident(&self, bytes: usize) -> usize {
        let margin = MAP_MARGIN * (2 + usize::from(self.weighted));
        self.bytes().min(bytes.max(self.max_degree * self.arc_bytes()) + margin)
    }
}

/// The files of a graph. Each node's neighbours are ascending and distinct.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Graph {
    /// Its size.
    pub shape: Shape,
    /// `u64`: where each node's arcs begin.
    pub(super) offsets: FileRef,
    /// `u32`: the target of each arc.
    pub(super) targets: FileRef,
    /// `f64`: the weight of each arc plus those before it in its row; empty if unweighted.
    pub(super) totals: FileRef,
}

const PARTS: [&str; 3] = ["offsets", "targets", "totals"];

impl Graph {
    /// The graph that a stage wrote under `name`.
    pub fn new(files: &Files, name: &str, shape: Shape) -> Self {
        let [offsets, targets, totals] = PARTS.map(|part| files.get(&format!("{name}.{part}")));
        Self { shape, offsets, targets, totals }
    }

    /// Declares that `task` writes a graph of at most this shape.
    pub fn declare(task: Task, name: &str, shape: Shape) -> Task {
        let sizes = [8 * (shape.nodes + 1), 4 * shape.arcs, (shape.arc_bytes() - 4) * shape.arcs];
        let parts = PARTS.iter().zip(sizes);
        parts.fold(task, |task, (part, size)| {
            task.writes(format!("{name}.{part}"), Retention::Kept, size)
        })
    }

    /// Maps it.
    pub fn open(&self) -> Result<Csr> {
        let (offsets, targets) = (Mapped::open(&self.offsets)?, Mapped::open(&self.targets)?);
        Ok(Csr { offsets, targets, totals: Mapped::open(&self.totals)? })
    }

    /// A copy of one node's neighbours, which makes no mapped page resident.
    pub fn read_neighbours(&self, node: u32) -> Result<Vec<u32>> {
        self.neighbours(false)?.of(node).map(Cow::into_owned)
    }

    /// Opens it for look-ups in any order. If it is `mapped`, all of it may become resident.
    pub fn neighbours(&self, mapped: bool) -> Result<Neighbours> {
        if mapped {
            return self.open().map(Neighbours::Mapped);
        }
        let (offsets, targets) = (self.offsets.open()?, self.targets.open()?);
        Ok(Neighbours::Read { nodes: self.shape.nodes, offsets, targets })
    }

    /// Whether `other` is the same graph.
    pub fn is_same(&self, other: &Self) -> bool {
        // In a forecast there are no files yet, and the sizes must tell.
        (self.shape.arcs, &self.targets) == (other.shape.arcs, &other.targets)
    }

    /// Visits each node's arcs in order, with a block of about `bytes` resident at a time.
    pub fn visit_rows(
        &self,
        bytes: usize,
        mut visit: impl FnMut(u32, Arcs) -> Result<()>,
    ) -> Result<()> {
        let csr = self.open()?;
        for block in self.blocks(0..self.shape.nodes, bytes)? {
            block
                .map(|node| node as u32)
                .try_for_each(|node| visit(node, csr.rows().arcs(node)))?;
            csr.release();
        }
        Ok(())
    }

    /// Cuts `nodes` into ranges that each take about `bytes` of the files, or hold a single node.
    /// Reading block by block, with a [release](Csr::release) after each, bounds what is resident.
    pub fn blocks(&self, nodes: Range<usize>, bytes: usize) -> Result<Vec<Range<usize>>> {
        let offsets = self.offsets.open()?;
        let position = |node: usize| -> Result<usize> {
            let node = node.min(self.shape.nodes);
            Ok(8 * node + offsets.item::<u64>(node)? as usize * self.shape.arc_bytes())
        };
        let (mut blocks, mut start) = (Vec::new(), nodes.start);
        while start < nodes.end {
            let limit = position(start)?.saturating_add(bytes);
            let (mut fits, mut too_far) = (start + 1, nodes.end + 1);
            while fits + 1 < too_far {
                let middle = fits.midpoint(too_far);
                *(if position(middle)? <= limit { &mut fits } else { &mut too_far }) = middle;
            }
            blocks.push(start..fits);
            start = fits;
        }
        Ok(blocks)
    }
}

/// A [`Graph`] that is open for look-ups in any order.
pub enum Neighbours {
    /// Through a map.
    Mapped(Csr),
    /// With two reads each.
    Read {
        /// The nodes that have a row.
        nodes: usize,
        /// The file of offsets.
        offsets: Reader,
        /// The file of targets.
        targets: Reader,
    },
}

impl Neighbours {
    /// The neighbours of `node`, ascending.
    pub fn of(&self, node: u32) -> Result<Cow<'_, [u32]>> {
        match self {
            Self::Mapped(csr) => Ok(csr.rows().arcs(node).targets.into()),
            Self::Read { nodes, .. } if node as usize >= *nodes => Ok(Cow::default()),
            Self::Read { offsets, targets, .. } => {
                let mut ends = [0u64; 2];
                offsets.read(node as usize, &mut ends)?;
                Ok(targets.values(ends[0] as usize..ends[1] as usize)?.into())
            }
        }
    }
}

/// A mapped [`Graph`].
pub struct Csr {
    offsets: Mapped,
    targets: Mapped,
    totals: Mapped,
}

impl Csr {
    /// Its arrays.
    #[inline]
    pub fn rows(&self) -> Adjacency<'_> {
        Adjacency {
            offsets: self.offsets.values(),
            targets: self.targets.values(),
            totals: self.totals.values(),
        }
    }

    /// Gives back every resident page.
    pub fn release(&self) {
        [&self.offsets, &self.targets, &self.totals].into_iter().for_each(Mapped::release);
    }
}

/// The arrays of a graph.
#[derive(Clone, Copy)]
pub struct Adjacency<'a> {
    /// Where each node's arcs begin.
    pub offsets: &'a [u64],
    /// The target of each arc.
    pub targets: &'a [u32],
    totals: &'a [f64],
}

/// The arcs out of one node.
#[derive(Clone, Copy)]
pub struct Arcs<'a> {
    /// Their targets, ascending.
    pub targets: &'a [u32],
    /// Their running total of weight; empty if the graph is unweighted.
    pub totals: &'a [f64],
}

impl<'a> Adjacency<'a> {
    /// The arcs out of `node`; none if it has no row.
    #[inline(always)]
    pub fn arcs(&self, node: u32) -> Arcs<'a> {
        let Some(&[start, end]) = self.offsets.get(node as usize..node as usize + 2) else {
            return Arcs { targets: &[], totals: &[] };
        };
        let range = start as usize..end as usize;
        Arcs {
            targets: &self.targets[range.clone()],
            totals: self.totals.get(range).unwrap_or(&[]),
        }
    }
}

impl Arcs<'_> {
    /// The weight of the arc at `index`.
    #[inline]
    pub fn weight(&self, index: usize) -> f64 {
        match (self.totals, index) {
            ([], _) => 1.0,
            (totals, 0) => totals[0],
            (totals, _) => totals[index] - totals[index - 1],
        }
    }

    /// The weight of all of them.
    #[inline]
    pub fn total_weight(&self) -> f64 {
        self.totals.last().copied().unwrap_or(self.targets.len() as f64)
    }
}

/// What a [`GraphWriter`] has written.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct GraphCheckpoint {
    shape: Shape,
    /// The arcs in the open row, and their weight.
    degree: usize,
    total: f64,
    /// How many of the finished rows have no arcs.
    pub empty_rows: usize,
}

/// Writes a [`Graph`] from arcs in order.
pub struct GraphWriter {
    files: [Writer; 3],
    written: GraphCheckpoint,
}

impl GraphWriter {
    /// Begins the graph that the task [declared](Graph::declare) under `name`.
    pub fn create(ctx: &TaskContext, name: &str, weighted: bool) -> Result<Self> {
        let shape = Shape { weighted, ..Shape::default() };
        let mut graph =
            Self::resume(ctx, name, GraphCheckpoint { shape, ..GraphCheckpoint::default() })?;
        graph.files[0].put(&[0u64])?;
        Ok(graph)
    }

    /// Goes on with a graph from a checkpoint.
    pub fn resume(ctx: &TaskContext, name: &str, written: GraphCheckpoint) -> Result<Self> {
        let [offsets, targets, totals] = PARTS.map(|part| ctx.create(&format!("{name}.{part}")));
        Ok(Self { files: [offsets?, targets?, totals?], written })
    }

    /// What it has written.
    pub fn written(&self) -> GraphCheckpoint {
        self.written
    }

    /// How far its files are, for a checkpoint.
    pub fn marks(&mut self) -> Result<Vec<Mark>> {
        self.files.iter_mut().map(Writer::mark).collect()
    }

    /// Ends every row before `node`.
    #[inline]
    pub fn end_rows_before(&mut self, node: usize) -> Result<()> {
        let GraphCheckpoint { shape, degree, total, empty_rows } = &mut self.written;
        while shape.nodes < node {
            self.files[0].put(&[shape.arcs as u64])?;
            shape.max_degree = shape.max_degree.max(*degree);
            shape.nodes += 1;
            *empty_rows += usize::from(*degree == 0);
            (*degree, *total) = (0, 0.0);
        }
        Ok(())
    }

    /// Adds the next arc.
    #[inline]
    pub fn push(&mut self, source: u32, target: u32, weight: f32) -> Result<()> {
        self.end_rows_before(source as usize)?;
        let GraphCheckpoint { shape, degree, total, .. } = &mut self.written;
        shape.arcs += 1;
        *degree += 1;
        if shape.weighted {
            *total += f64::from(weight);
            self.files[2].put(&[*total])?;
        }
        self.files[1].put(&[target])
    }

    /// Commits a graph of `nodes` rows.
    pub fn finish(mut self, nodes: usize, ctx: &TaskContext) -> Result<Shape> {
        self.end_rows_before(nodes)?;
        self.files.into_iter().try_for_each(|file| ctx.commit(file))?;
        Ok(self.written.shape)
    }
}
