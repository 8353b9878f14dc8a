//! Merges the sorted runs of a dictionary with the ids already known, to give each text its final
//! number.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::UNLABELLED;
use super::dictionary::{HEADER, header};
use super::known_ids::{KnownIds, spellings};
use super::runs::{DICTIONARIES, SortedDictionary};
use super::spill::{SpillLists, Spilled};
use crate::budget::MIB;
use crate::data::ids::Ids;
use crate::data::strings::StringsWriter;
use crate::engine::journal::Journal;
use crate::engine::stage::TaskContext;
use crate::error::{Error, Result};
use crate::storage::file::Cursor;
use crate::storage::sort::Cell;

/// The most nodes, or distinct keys: indices have 32 bits, and the top values have other uses.
pub const MOST_NODES: usize = 4_000_000_000;

/// The journal is asked about a checkpoint after so many distinct texts.
const ASKING_STEP: usize = 1 << 12;

/// What the merge found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Numbered {
    /// The texts that were not known.
    pub fresh: usize,
    /// Their total length.
    pub fresh_bytes: usize,
    /// Those among them that are words of a text, which sort first.
    pub words: usize,
    /// The texts that were known.
    pub matched: usize,
    /// One of the fresh texts.
    pub example: String,
    /// The first of them that is a whole number written as a float, such as `1e+05` or `7.0`.
    pub float: Option<String>,
}

impl Numbered {
    /// Writes a fresh text after `known` others, and returns its number.
    fn add(&mut self, text: &[u8], known: usize, fresh: &mut StringsWriter) -> Result<usize> {
        let index = known + fresh.push(text)?;
        if index == known {
            self.example = String::from_utf8_lossy(text).into_owned();
        } else if index >= MOST_NODES {
            return Err(Error::invalid(format!("djcane takes at most {MOST_NODES} nodes")));
        }
        self.words += usize::from(text[0] <= b' ');
        if self.float.is_none()
            && matches!(text, [b'0'..=b'9', .., b'.', b'0'] | [b'0'..=b'9', .., b'e', b'+', _, _])
        {
            self.float = Some(String::from_utf8_lossy(text).into_owned());
        }
        Ok(index)
    }
}

/// The next entry of a run. The text comes first, to order the heap.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct NextEntry {
    prefix: u64,
    text: Vec<u8>,
    run: u32,
    number: u32,
}

impl NextEntry {
    fn advance(&mut self, cursor: &mut Cursor<u8>) -> Result<bool> {
        let Some((number, len)) = cursor.take(HEADER)?.map(header) else { return Ok(false) };
        self.number = number;
        self.text.clear();
        self.text.extend_from_slice(cursor.take(len)?.unwrap_or_default());
        let prefix = std::array::from_fn(|at| self.text.get(at).copied().unwrap_or(0));
        self.prefix = u64::from_be_bytes(prefix);
        Ok(true)
    }
}

/// What is known of the texts before they are numbered.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    /// The texts that have a number.
    pub known: &'a Ids,
    /// Whether those come from another run.
    pub is_batch: bool,
    /// A label that stands for none, and gets no number.
    pub unlabelled: Option<&'a str>,
}

/// The final number of every provisional one.
#[derive(Serialize, Deserialize)]
pub struct Numbering {
    /// What the merge found.
    pub found: Numbered,
    /// A file with a list for each run, whose cells hold both numbers.
    file: String,
    maps: Vec<Spilled>,
    /// What is not yet merged of each run's dictionary.
    unmerged: Vec<SortedDictionary>,
}

/// Visits the texts of some dictionaries, each as often as it is in one.
pub fn visit_texts<'a>(
    dictionaries: impl Iterator<Item = &'a SortedDictionary>,
    ctx: &TaskContext,
    mut visit: impl FnMut(&[u8]),
) -> Result<()> {
    let file = ctx.file(DICTIONARIES).open()?;
    let mut head = NextEntry::default();
    for dictionary in dictionaries {
        let mut cursor = file.cursor(dictionary.bytes.clone(), MIB / 8);
        while head.advance(&mut cursor)? {
            visit(&head.text);
        }
    }
    Ok(())
}

/// The name of the file of maps that belongs to the list `name`.
pub fn maps_name(name: &str) -> String {
    format!("{name}.maps")
}

impl Numbering {
    /// Nothing yet, of the `unmerged` that are to become the list `name`.
    pub fn begin(name: &str, unmerged: Vec<SortedDictionary>) -> Self {
        let maps = vec![Spilled::default(); unmerged.len()];
        Self { found: Numbered::default(), file: maps_name(name), maps, unmerged }
    }

    /// The final numbers of some dictionaries that share their provisional ones.
    pub fn map(&self, dictionaries: Range<usize>, ctx: &TaskContext) -> Result<Vec<u32>> {
        let file = ctx.file(&self.file).open()?;
        let mut map = vec![0; self.unmerged[dictionaries.clone()].first().map_or(0, |it| it.len)];
        for list in &self.maps[dictionaries] {
            list.visit(&file, |cells| {
                cells.iter().for_each(|cell| map[cell.column as usize] = cell.payload);
                Ok(())
            })?;
        }
        Ok(map)
    }

    /// Merges what is left, and writes the texts that are new as the list `name`.
    pub fn complete(mut self, name: &str, earlier: Earlier, journal: &Journal) -> Result<Self> {
        let (ctx, runs) = (journal.ctx, self.unmerged.len());
        let dictionaries = ctx.file(DICTIONARIES).open()?;
        let buffer = (ctx.memory / 4 / runs).clamp(1 << 10, MIB / 4);
        let cursor =
            |listing: &SortedDictionary| dictionaries.cursor(listing.bytes.clone(), buffer);
        let (mut cursors, mut heap) =
            (Vec::from_iter(self.unmerged.iter().map(cursor)), BinaryHeap::new());
        for (cursor, run) in cursors.iter_mut().zip(0..) {
            let mut head = NextEntry { run, ..NextEntry::default() };
            heap.extend(head.advance(cursor)?.then_some(Reverse(head)));
        }

        let lists = earlier.known.0.iter().map(|list| list.open()).collect::<Result<Vec<_>>>()?;
        let mut passes = Vec::new();
        let mut first_fresh = 0;
        for (list, held) in lists.iter().zip(&earlier.known.0) {
            passes.push((first_fresh, KnownIds::new(list, earlier.is_batch)?));
            first_fresh += held.len;
        }
        let mut fresh = StringsWriter::create(ctx, name)?;
        let room = buffer / size_of::<Cell>();
        let mut maps = SpillLists::new(std::mem::take(&mut self.maps), room, &self.file, ctx)?;
        let (mut last, mut index, mut distinct) = (Vec::new(), 0, 0usize);
        while let Some(mut least) = heap.peek_mut() {
            let (head, run) = (&least.0, least.0.run as usize);
            let (key, given) = spellings(&head.text);
            if key != last {
                distinct += 1;
                if distinct.is_multiple_of(ASKING_STEP) {
                    self.pause(&mut maps, &mut fresh, journal)?;
                }
                key.clone_into(&mut last);
                let mut places = passes
                    .iter_mut()
                    .map(|(first, pass)| Ok(pass.seek(key, given)?.map(|place| *first + place)));
                index = match places.find_map(Result::transpose).transpose()? {
                    Some(place) => {
                        self.found.matched += 1;
                        place
                    }
                    None if earlier.unlabelled.map(str::as_bytes) == Some(key) => {
                        UNLABELLED as usize
                    }
                    None => self.found.add(given, first_fresh, &mut fresh)?,
                };
            }
            maps.push(run, Cell { row: head.run, column: head.number, payload: index as u32 })?;
            self.unmerged[run].bytes.start += HEADER + head.text.len();
            if !least.0.advance(&mut cursors[run])? {
                PeekMut::pop(least);
            }
        }
        (self.found.fresh, self.found.fresh_bytes) = fresh.finish(ctx)?;
        Ok(Self { maps: maps.finish(ctx)?, ..self })
    }

    /// Takes a checkpoint if one is due.
    fn pause(
        &mut self,
        maps: &mut SpillLists,
        fresh: &mut StringsWriter,
        journal: &Journal,
    ) -> Result<()> {
        journal.ctx.progress.check()?;
        if !journal.is_due(maps.unsaved_bytes(0)) {
            return Ok(());
        }
        journal.save(|| {
            let mark;
            (self.maps, mark) = maps.save(0..maps.count())?;
            Ok((&*self, fresh.marks()?.into_iter().chain([mark]).collect()))
        })
    }
}
