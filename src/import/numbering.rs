//! Merges the sorted runs of a dictionary with the ids already known, to give each text its final
//! number.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use serde::{Deserialize, Serialize};

use super::dictionary::{HEADER, header};
use super::intake::{DICTIONARIES, Listing};
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::graph::ids::Ids;
use crate::store::file::{Cursor, Writer};
use crate::store::sort::Cell;
use crate::store::stage::Desk;
use crate::store::strings::StringsWriter;

/// The most nodes, or distinct keys: indices have 32 bits, and the top values have other uses.
pub const MOST_NODES: usize = 4_000_000_000;

/// What the merge found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Numbered {
    /// The texts that were not known.
    pub fresh: usize,
    /// Their total length.
    pub fresh_bytes: usize,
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

/// Writes the fresh texts as the list `name`, and appends to `maps` the final number of every
/// provisional one, run after run.
pub fn number<'a>(
    listings: impl ExactSizeIterator<Item = &'a Listing>,
    known: &Ids,
    (name, maps): (&str, &mut Writer),
    desk: &Desk,
) -> Result<Numbered> {
    let dictionaries = desk.file(DICTIONARIES).open()?;
    let buffer = (desk.memory / 4 / listings.len()).clamp(1 << 10, MIB / 4);
    let mut cursors: Vec<_> =
        listings.map(|list| dictionaries.cursor(list.bytes.clone(), buffer)).collect();
    let mut heap = BinaryHeap::new();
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

    let mut fresh = StringsWriter::create(desk, name)?;
    let mut sorter = desk.sorter(desk.memory / 4 + 8 * MIB);
    let (mut found, mut last, mut index) = (Numbered::default(), Vec::new(), 0);
    while let Some(mut least) = heap.peek_mut() {
        let head = &mut least.0;
        if head.text != last {
            desk.progress.check()?;
            last.clone_from(&head.text);
            let known =
                passes.iter_mut().find_map(|pass| pass.seek(&last).transpose()).transpose()?;
            found.matched += usize::from(known.is_some());
            index = known.map_or_else(|| Ok::<_, Error>(first_fresh + fresh.push(&last)?), Ok)?;
            if index == first_fresh {
                found.example = String::from_utf8_lossy(&last).into_owned();
            } else if index >= MOST_NODES {
                return Err(Error::invalid(format!("djcane takes at most {MOST_NODES} nodes")));
            }
        }
        sorter.push(Cell { row: head.run, column: head.number, payload: index as u32 })?;
        if !head.advance(&mut cursors[head.run as usize])? {
            PeekMut::pop(least);
        }
    }
    (found.fresh, found.fresh_bytes) = fresh.finish(desk)?;
    sorter.finish(|cell| maps.put(&[cell.payload]))?;
    Ok(found)
}
