//! Merges the sorted runs of a dictionary with the ids already known, to give each text its final
//! number.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use serde::{Deserialize, Serialize};

use super::dictionary::{HEADER, header};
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
}

/// The next entry of a run. The text comes first, to order the heap.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    prefix: u64,
    text: Vec<u8>,
    run: u32,
    number: u32,
}

impl Head {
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

/// A pass over one sorted list of known ids.
struct Known<F> {
    scan: F,
    text: Vec<u8>,
    index: usize,
    live: bool,
}

impl<F: FnMut(&mut Vec<u8>) -> Result<bool>> Known<F> {
    /// The index of `text`, which must not be less than any asked for before.
    fn seek(&mut self, text: &[u8]) -> Result<Option<usize>> {
        while self.live && self.text.as_slice() < text {
            self.live = (self.scan)(&mut self.text)?;
            self.index += 1;
        }
        Ok((self.live && self.text == text).then_some(self.index))
    }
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

    /// The final numbers of one run.
    pub fn map(&self, run: usize, ctx: &TaskContext) -> Result<Vec<u32>> {
        let mut map = vec![0; self.unmerged[run].len];
        self.maps[run].visit(&ctx.file(&self.file).open()?, |cells| {
            cells.iter().for_each(|cell| map[cell.column as usize] = cell.payload);
            Ok(())
        })?;
        Ok(map)
    }

    /// Merges what is left, and writes the texts that are not `known` as the list `name`.
    pub fn complete(mut self, name: &str, known: &Ids, journal: &Journal) -> Result<Self> {
        let (ctx, runs) = (journal.ctx, self.unmerged.len());
        let dictionaries = ctx.file(DICTIONARIES).open()?;
        let buffer = (ctx.memory / 4 / runs).clamp(1 << 10, MIB / 4);
        let cursor =
            |listing: &SortedDictionary| dictionaries.cursor(listing.bytes.clone(), buffer);
        let (mut cursors, mut heap) =
            (Vec::from_iter(self.unmerged.iter().map(cursor)), BinaryHeap::new());
        for (cursor, run) in cursors.iter_mut().zip(0..) {
            let mut head = Head { run, ..Head::default() };
            heap.extend(head.advance(cursor)?.then_some(Reverse(head)));
        }

        let lists = known.0.iter().map(|list| list.open()).collect::<Result<Vec<_>>>()?;
        let (mut passes, mut first_fresh) = (Vec::new(), 0);
        for (list, held) in lists.iter().zip(&known.0) {
            let (mut scan, mut text) = (list.scan()?, Vec::new());
            passes.push(Known { live: scan(&mut text)?, scan, text, index: first_fresh });
            first_fresh += held.len;
        }

        let mut fresh = StringsWriter::create(ctx, name)?;
        let room = buffer / size_of::<Cell>();
        let mut maps = SpillLists::new(std::mem::take(&mut self.maps), room, &self.file, ctx)?;
        let (mut last, mut index, mut distinct) = (Vec::new(), 0, 0usize);
        while let Some(mut least) = heap.peek_mut() {
            let (head, run) = (&least.0, least.0.run as usize);
            if head.text != last {
                distinct += 1;
                if distinct.is_multiple_of(ASKING_STEP) {
                    self.pause(&mut maps, &mut fresh, journal)?;
                }
                last.clone_from(&head.text);
                let mut places = passes.iter_mut().map(|pass| pass.seek(&last));
                let place = places.find_map(Result::transpose).transpose()?;
                self.found.matched += usize::from(place.is_some());
                index = match place {
                    Some(place) => place,
                    None => first_fresh + fresh.push(&last)?,
                };
                if place.is_none() && last[0] <= b' ' {
                    self.found.words += 1;
                }
                if index == first_fresh {
                    self.found.example = String::from_utf8_lossy(&last).into_owned();
                } else if index >= MOST_NODES {
                    return Err(Error::invalid(format!("djcane takes at most {MOST_NODES} nodes")));
                }
            }
            maps.push(run, Cell { row: head.run, column: head.number, payload: index as u32 })?;
            self.unmerged[run].bytes.start += HEADER + last.len();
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
