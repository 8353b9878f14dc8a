//! What a pair's features are read from: the graph with its direction, the years and the vectors.

use std::borrow::Cow;

use serde::Serialize;

use crate::data::csr::{Graph, Neighbours};
use crate::data::matrix::{Matrix, MatrixReader};
use crate::error::Result;
use crate::import::CellTable;
use crate::parallel::pieces;
use crate::similar::{Space, sample};

/// The year of a node that has none. It is earlier than all others.
pub const NO_YEAR: i16 = i16::MIN;

/// A graph, and which way its edges point.
#[derive(Clone, Debug, Serialize)]
pub struct Citations {
    /// Every edge in both directions.
    pub both_ways: Graph,
    /// The edges as the files gave them.
    pub arcs: Graph,
}

/// The files that describe nodes and their links.
#[derive(Clone, Serialize)]
pub struct LinkInputs {
    /// The number of nodes.
    pub nodes: usize,
    /// The graph.
    pub citations: Citations,
    /// The years.
    pub years: Option<CellTable>,
    /// The content vectors.
    pub content: Option<Matrix>,
    /// Structure vectors that saw none of the edges to be scored or learned from.
    pub structure: Option<Matrix>,
}

/// Which of a node's neighbours.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    References,
    Citers,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::References, Self::Citers];
}

/// The neighbours of one node.
#[derive(Clone, Default)]
pub struct Links<'a> {
    /// All of them, ascending.
    pub all: Cow<'a, [u32]>,
    /// Those that its arcs lead to, ascending.
    targets: Cow<'a, [u32]>,
    /// Whether arcs lead from the cited node to the citing one.
    is_reversed: bool,
}

/// At most `most` of `nodes`, evenly spaced.
pub fn spaced(nodes: &[u32], most: usize) -> impl ExactSizeIterator<Item = u32> {
    nodes.iter().copied().step_by(nodes.len().div_ceil(most).max(1))
}

impl Links<'_> {
    /// Those of a node that only cites the ascending `references`.
    pub fn citing(references: Vec<u32>) -> Self {
        Self { all: references.clone().into(), targets: references.into(), is_reversed: false }
    }

    fn follows_arcs(&self, direction: Direction) -> bool {
        (direction == Direction::References) != self.is_reversed
    }

    pub fn count(&self, direction: Direction) -> usize {
        let targets = self.targets.len();
        if self.follows_arcs(direction) { targets } else { self.all.len() - targets }
    }

    /// Visits about `most` of the neighbours in one direction, so that a hub costs no more than
    /// other nodes.
    #[inline]
    pub fn visit(&self, direction: Direction, most: usize, mut visit: impl FnMut(u32)) {
        if self.follows_arcs(direction) {
            return spaced(&self.targets, most).for_each(visit);
        }
        let Some(step) = self.count(direction).checked_sub(1).map(|last| last / most + 1) else {
            return;
        };
        let mut targets = self.targets.iter().peekable();
        for &node in self.all.iter().step_by(step) {
            while targets.next_if(|&&target| target < node).is_some() {}
            if targets.peek() != Some(&&node) {
                visit(node);
            }
        }
    }

    /// Every reference, ascending.
    pub fn references(&self) -> Vec<u32> {
        let mut references = Vec::new();
        self.visit(Direction::References, usize::MAX, |node| references.push(node));
        references
    }

    pub fn without(mut self, node: u32) -> Self {
        self.all.to_mut().retain(|&other| other != node);
        self.targets.to_mut().retain(|&other| other != node);
        self
    }
}

/// Open [`Citations`].
pub struct CitationReader {
    both_ways: Neighbours,
    arcs: Neighbours,
    pub is_reversed: bool,
}

impl CitationReader {
    #[inline]
    pub fn links(&self, node: u32) -> Result<Links<'_>> {
        let all = self.both_ways.of(node)?;
        Ok(Links { all, targets: self.arcs.of(node)?, is_reversed: self.is_reversed })
    }

    /// The neighbours in either direction, ascending.
    #[inline]
    pub fn neighbours(&self, node: u32) -> Result<Cow<'_, [u32]>> {
        self.both_ways.of(node)
    }
}

impl Citations {
    fn bytes(&self) -> usize {
        self.both_ways.shape.bytes() + self.arcs.shape.bytes()
    }

    pub fn open(&self, is_mapped: bool, is_reversed: bool) -> Result<CitationReader> {
        let both_ways = self.both_ways.neighbours(is_mapped)?;
        Ok(CitationReader { both_ways, arcs: self.arcs.neighbours(is_mapped)?, is_reversed })
    }
}

/// Open [`LinkInputs`].
pub struct LinkReader {
    pub nodes: usize,
    pub graph: CitationReader,
    /// Empty if there are none.
    years: Vec<i16>,
    pub content: Option<Space>,
    pub structure: Option<MatrixReader>,
    /// The memory that it holds.
    pub bytes: usize,
}

impl LinkInputs {
    /// The memory that a reader can't do without.
    pub fn least_memory(&self) -> usize {
        self.years.as_ref().map_or(0, |_| size_of::<i16>() * self.nodes)
    }

    /// The further memory that makes a reader faster.
    pub fn elastic_memory(&self) -> usize {
        let content = self.content.as_ref().map_or(0, |content| 4 * self.nodes * content.width);
        self.citations.bytes() + content
    }

    fn load_years(&self) -> Result<Vec<i16>> {
        let Some(table) = &self.years else { return Ok(Vec::new()) };
        let mut years = Vec::with_capacity(self.nodes);
        for nodes in pieces(0..self.nodes, 1 << 16) {
            let values = table.values(nodes)?.into_iter();
            years.extend(values.map(|year| if year.is_nan() { NO_YEAR } else { year as i16 }));
        }
        Ok(years)
    }

    /// Opens them. The graph and then the content stay in memory if they fit in `room`, which
    /// changes no result.
    pub fn open(&self, room: usize) -> Result<LinkReader> {
        let mut bytes = self.least_memory();
        let is_mapped = bytes + self.citations.bytes() <= room;
        bytes += if is_mapped { self.citations.bytes() } else { 0 };
        let content = self.content.as_ref().map(|content| Space::open(&[content], self.nodes));
        let mut content = content.transpose()?;
        if let Some(content) = content.as_mut().filter(|content| bytes + content.bytes() <= room) {
            content.load()?;
            bytes += content.bytes();
        }
        let mut reader = LinkReader {
            nodes: self.nodes,
            graph: self.citations.open(is_mapped, false)?,
            years: self.load_years()?,
            content,
            structure: self.structure.as_ref().map(Matrix::open).transpose()?,
            bytes,
        };
        reader.graph.is_reversed = reader.arcs_lead_to_later_years()?;
        Ok(reader)
    }
}

impl LinkReader {
    #[inline]
    pub fn year(&self, node: u32) -> i16 {
        self.years.get(node as usize).copied().unwrap_or(NO_YEAR)
    }

    pub fn last_year(&self) -> i16 {
        self.years.iter().copied().max().unwrap_or(NO_YEAR)
    }

    /// Some data sets list the cited paper first. The years of a sample of arcs tell.
    fn arcs_lead_to_later_years(&self) -> Result<bool> {
        let mut earlier = 0;
        let mut later = 0;
        for node in sample(self.years.len(), 2000, 0) {
            for target in spaced(&self.graph.arcs.of(node)?, 64) {
                let years = [node, target].map(|node| self.year(node));
                if !years.contains(&NO_YEAR) {
                    earlier += usize::from(years[1] < years[0]);
                    later += usize::from(years[1] > years[0]);
                }
            }
        }
        Ok(later > 4 * earlier)
    }

    /// The content vector of `node`, of unit length; empty if the run has none.
    #[inline]
    pub fn content(&self, node: u32) -> Result<Cow<'_, [f32]>> {
        self.content.as_ref().map_or(Ok(Cow::default()), |content| content.row(node))
    }

    /// The structure vector of `node`; empty if there are none.
    pub fn structure(&self, node: u32) -> Result<Vec<f32>> {
        let Some(structure) = &self.structure else { return Ok(Vec::new()) };
        Ok(structure.rows(node as usize..node as usize + 1)?.into_raw_vec_and_offset().0)
    }
}
