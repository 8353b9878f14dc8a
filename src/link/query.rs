//! The node whose links are sought.

use super::reader::{LinkReader, Links, NO_YEAR};
use crate::error::Result;
use crate::similar::Match;

/// The number of a manuscript, which is no node of the graph.
const MANUSCRIPT: u32 = u32::MAX;

pub struct Query<'a> {
    pub reader: &'a LinkReader,
    pub node: u32,
    pub links: Links<'a>,
    pub year: i16,
    /// Of unit length, or zero; empty if the run has no content.
    pub content: Vec<f32>,
    /// The nodes with the nearest content, if they were looked for.
    pub similar: &'a [Match],
    /// A neighbour whose edge to it counts as absent, so that it can be learned from.
    hidden: Option<u32>,
}

impl<'a> Query<'a> {
    pub fn of_node(reader: &'a LinkReader, node: u32, similar: &'a [Match]) -> Result<Self> {
        Ok(Self {
            reader,
            node,
            links: reader.graph.links(node)?,
            year: reader.year(node),
            content: reader.content(node)?.into_owned(),
            similar,
            hidden: None,
        })
    }

    /// A paper outside the graph, which cites the ascending `references`.
    pub fn of_manuscript(
        reader: &'a LinkReader,
        references: Vec<u32>,
        year: i16,
        content: Vec<f32>,
        similar: &'a [Match],
    ) -> Self {
        let links = Links::citing(references);
        Self { reader, node: MANUSCRIPT, links, year, content, similar, hidden: None }
    }

    /// The same query in the graph without its edge to `neighbour`.
    pub fn hiding(self, neighbour: u32) -> Self {
        Self { links: self.links.without(neighbour), hidden: Some(neighbour), ..self }
    }

    /// The links of another node.
    #[inline]
    pub fn links_of(&self, node: u32) -> Result<Links<'a>> {
        let links = self.reader.graph.links(node)?;
        Ok(if self.hidden == Some(node) { links.without(self.node) } else { links })
    }

    /// How many years `node` is older, if both have a year.
    #[inline]
    pub fn years_since(&self, node: u32) -> Option<i32> {
        let year = self.reader.year(node);
        (year.min(self.year) != NO_YEAR).then(|| i32::from(self.year) - i32::from(year))
    }

    /// Whether `node` is another, not linked to it yet, and not from a later year.
    pub fn may_cite(&self, node: u32) -> bool {
        node != self.node
            && self.years_since(node).is_none_or(|years| years >= 0)
            && self.links.all.binary_search(&node).is_err()
    }
}
