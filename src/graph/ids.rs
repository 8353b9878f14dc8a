//! The user's ids, and the index of each.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::store::strings::{Strings, StringsReader};

/// Every node's id. Each table adds a sorted list of the ids that no earlier table had, edges
/// first, so a change to a later table renumbers nothing before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ids(pub Vec<Strings>);

impl Ids {
    /// The number of nodes.
    pub fn count(&self) -> usize {
        self.0.iter().map(|list| list.len).sum()
    }

    /// The total length of the ids.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|list| list.bytes).sum()
    }

    /// These ids, then `more`.
    pub fn with(&self, more: Strings) -> Self {
        Self(self.0.iter().cloned().chain((more.len > 0).then_some(more)).collect())
    }

    /// Opens them for reading.
    pub fn open(&self) -> Result<IdsReader<'_>> {
        let mut first = 0;
        let lists = self.0.iter().map(|list| {
            first += list.len;
            Ok((first - list.len..first, list.open()?))
        });
        Ok(IdsReader(lists.collect::<Result<_>>()?))
    }
}

/// Open [`Ids`].
pub struct IdsReader<'a>(Vec<(Range<usize>, StringsReader<'a>)>);

impl IdsReader<'_> {
    /// Visits the ids of `nodes`, which are read at once.
    pub fn visit(&self, nodes: Range<usize>, mut visit: impl FnMut(&str)) -> Result<()> {
        for (held, list) in &self.0 {
            let (start, end) = (nodes.start.max(held.start), nodes.end.min(held.end));
            if start < end {
                list.visit(start - held.start..end - held.start, &mut visit)?;
            }
        }
        Ok(())
    }

    /// The id of `node`.
    pub fn get(&self, node: u32) -> Result<String> {
        let mut id = String::new();
        self.visit(node as usize..node as usize + 1, |text| id.push_str(text))?;
        Ok(id)
    }

    /// The node that has this id.
    pub fn find(&self, id: &str) -> Result<Option<u32>> {
        for (held, list) in &self.0 {
            if let Some(position) = list.find(id)? {
                return Ok(Some((held.start + position) as u32));
            }
        }
        Ok(None)
    }
}

/// The first words of each node's text, for people to recognise it by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Titles(pub Strings);

impl Titles {
    /// The title of `node`; empty if it has none.
    pub fn get(&self, node: u32) -> Result<String> {
        Ok(self.range(node as usize..node as usize + 1)?.remove(0))
    }

    /// The titles of `nodes`, which are read at once.
    pub fn range(&self, nodes: Range<usize>) -> Result<Vec<String>> {
        let mut titles = Vec::with_capacity(nodes.len());
        let held = nodes.start.min(self.0.len)..nodes.end.min(self.0.len);
        self.0.open()?.visit(held, |title| titles.push(title.to_owned()))?;
        titles.resize(nodes.len(), String::new());
        Ok(titles)
    }
}
