//! The user's ids, and the index of each.

pub mod spelling;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::spelling::canonical;
use super::strings::{Strings, StringsReader};
use crate::error::Result;
use crate::storage::file::FileRef;

/// Every node's id. Each table adds a list of the ids that no earlier table had, sorted by their
/// [`canonical`] spelling. Edges come first,
/// so a change to a later table renumbers nothing before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

    /// The node that has this id, in any spelling.
    pub fn find(&self, id: &str) -> Result<Option<u32>> {
        for (held, list) in &self.0 {
            if let Some(position) = find_id(list, id)? {
                return Ok(Some((held.start + position) as u32));
            }
        }
        Ok(None)
    }
}

/// The position of an id in one list.
pub fn find_id(list: &StringsReader, id: &str) -> Result<Option<usize>> {
    let wanted = canonical(id);
    let mut has_spellings = false;
    let found = list.find_by(|held| {
        let sorted_as = canonical(held);
        has_spellings |= sorted_as != held;
        sorted_as.cmp(&wanted)
    })?;
    // Run folders of format 1 sorted their ids as they were spelled.
    if found.is_none() && (has_spellings || wanted != id) { list.find(id) } else { Ok(found) }
}

/// The first words of each node's text, for people to recognise it by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Titles {
    /// The titles, in the order of the user's files.
    pub texts: Strings,
    /// `u32`: which of the texts each node has. A node past the end, or whose number is, has none.
    pub places: FileRef,
}

impl Titles {
    /// Which of the texts each of `nodes` has.
    pub fn places(&self, nodes: Range<usize>) -> Result<Vec<Option<usize>>> {
        let places = self.places.open()?;
        let end = nodes.end.min(places.len::<u32>()?);
        let mut places: Vec<u32> = places.values(nodes.start.min(end)..end)?;
        places.resize(nodes.len(), u32::MAX);
        let known = |place: u32| Some(place as usize).filter(|&place| place < self.texts.len);
        Ok(places.into_iter().map(known).collect())
    }

    /// The titles of some `nodes`, which ascend and lie near each other.
    pub fn select(&self, nodes: &[u32]) -> Result<Vec<Option<String>>> {
        let (Some(&first), Some(&last)) = (nodes.first(), nodes.last()) else { return Ok(vec![]) };
        let texts = self.texts.open()?;
        let places = self.places(first as usize..last as usize + 1)?;
        let title = |node: &u32| places[(node - first) as usize].map(|place| texts.get(place));
        nodes.iter().map(|node| title(node).transpose()).collect()
    }

    /// The titles of `nodes`; empty for a node that has none.
    pub fn range(&self, nodes: Range<usize>) -> Result<Vec<String>> {
        let titles = self.select(&Vec::from_iter(nodes.start as u32..nodes.end as u32))?;
        Ok(titles.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// The title of `node`; empty if it has none.
    pub fn get(&self, node: u32) -> Result<String> {
        Ok(self.range(node as usize..node as usize + 1)?.concat())
    }
}
