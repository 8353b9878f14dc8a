//! Numbers texts as they first appear, in bounded memory, and writes them out in sorted runs.

use rayon::prelude::*;

use crate::error::Result;
use crate::math::pages::Pages;
use crate::math::vector::prefetch;
use crate::storage::file::{Cursor, Writer};

/// An entry, in memory and in a run, is the text's number (4 bytes), its length (2, which the
/// readers limit it to) and the text.
pub const HEADER: usize = 6;

const FIRST_SLOTS: usize = 1 << 12;
/// A smaller table stays in the cache by itself.
const CACHED_SLOTS: usize = 1 << 15;
/// How many lookups ahead their cache lines are asked for.
const AHEAD: usize = 16;

/// The header of an entry.
#[inline]
pub fn entry_header(number: u32, text: &[u8]) -> [u8; HEADER] {
    let [a, b, c, d] = number.to_le_bytes();
    let [e, f] = (text.len() as u16).to_le_bytes();
    [a, b, c, d, e, f]
}

/// The number and the length in an entry's header.
#[inline]
pub fn header(entry: &[u8]) -> (u32, usize) {
    let &[a, b, c, d, e, f] = entry.first_chunk().expect("a whole header");
    (u32::from_le_bytes([a, b, c, d]), u16::from_le_bytes([e, f]).into())
}

/// The number and text of the entry that `slot` points to.
#[inline]
fn entry(entries: &[u8], slot: u64) -> (u32, &[u8]) {
    let entry = &entries[slot as u32 as usize..];
    let (number, len) = header(entry);
    (number, &entry[HEADER..HEADER + len])
}

/// Whether two texts are equal. Most are too short to be worth a call to `memcmp`.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (text.first_chunk(), text.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            4..=8 => ends::<4>(a) == ends(b),
            9..=16 => ends::<8>(a) == ends(b),
            _ => a == b,
        }
}

/// Texts to look up, hashed by the thread that read them.
#[derive(Default)]
pub struct Texts {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    hashes: Vec<u32>,
}

impl Texts {
    /// Adds a text, and returns its index.
    #[inline(always)]
    pub fn push(&mut self, text: &[u8]) -> u32 {
        use std::hash::{BuildHasher, Hasher};
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        hasher.write(text);
        self.hashes.push(hasher.finish() as u32);
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len() as u32);
        self.ends.len() as u32 - 1
    }

    /// The number of texts.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The room that they would take as entries.
    pub fn entry_bytes(&self) -> usize {
        self.bytes.len() + HEADER * self.count()
    }

    /// The texts in order.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count()).map(|index| self.get(index))
    }

    /// The text at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] as usize };
        &self.bytes[start..self.ends[index] as usize]
    }
}

/// A hash table with linear probing. A slot holds a hash above the position of an entry.
pub struct Dictionary {
    slots: Pages<u64>,
    entries: Pages<u8>,
    /// Starts at one, so that a zero slot is free.
    used: usize,
    len: usize,
}

impl Dictionary {
    /// The most memory that one can use, since positions have 32 bits.
    pub const MOST_MEMORY: usize = u32::MAX as usize;

    /// An empty dictionary with room for `memory` bytes of entries.
    pub fn new(memory: usize) -> Result<Self> {
        Ok(Self {
            slots: Pages::zeroed(FIRST_SLOTS)?,
            entries: Pages::zeroed(memory)?,
            used: 1,
            len: 0,
        })
    }

    fn slots_for(&self, texts: &Texts) -> usize {
        ((self.len + texts.count()) * 4 / 3 + 1).next_power_of_two().max(self.slots.len())
    }

    /// The most that is resident if all of `texts` turn out to be new.
    pub fn memory_with(&self, texts: &Texts) -> usize {
        let slots = self.slots_for(texts);
        let while_growing = if slots > self.slots.len() { self.slots.len() } else { 0 };
        8 * (slots + while_growing) + self.used + texts.entry_bytes()
    }

    /// The number of each text.
    pub fn number(&mut self, texts: &Texts) -> Result<Vec<u32>> {
        self.grow(self.slots_for(texts))?;
        let (slots, entries) = (&mut *self.slots, &mut *self.entries);
        let mask = slots.len() - 1;
        // The first slot that is free or has this hash.
        let probe = |slots: &[u64], mut at: usize, hash: u32| loop {
            at &= mask;
            if slots[at] == 0 || (slots[at] >> 32) as u32 == hash {
                return at;
            }
            at += 1;
        };
        let mut numbers = Vec::with_capacity(texts.count());
        for (index, &hash) in texts.hashes.iter().enumerate() {
            if mask >= CACHED_SLOTS
                && let Some(&[near, .., far]) = texts.hashes.get(index + AHEAD..=index + 2 * AHEAD)
            {
                prefetch(&slots[far as usize & mask]);
                let found = &entries[slots[probe(slots, near as usize, near)] as u32 as usize..];
                prefetch(found.as_ptr());
                prefetch(found.as_ptr().wrapping_add(HEADER + 10));
            }
            let text = texts.get(index);
            let mut at = probe(slots, hash as usize, hash);
            while slots[at] != 0 && !same(entry(entries, slots[at]).1, text) {
                at = probe(slots, at + 1, hash);
            }
            if slots[at] == 0 {
                slots[at] = u64::from(hash) << 32 | self.used as u64;
                let fresh = &mut entries[self.used..][..HEADER + text.len()];
                fresh[..HEADER].copy_from_slice(&entry_header(self.len as u32, text));
                fresh[HEADER..].copy_from_slice(text);
                self.used += fresh.len();
                self.len += 1;
            }
            numbers.push(entry(entries, slots[at]).0);
        }
        Ok(numbers)
    }

    fn grow(&mut self, len: usize) -> Result<()> {
        if len > self.slots.len() {
            let old = std::mem::replace(&mut self.slots, Pages::zeroed(len)?);
            let slots = &mut *self.slots;
            for &slot in old.iter().filter(|&&slot| slot != 0) {
                let mut at = (slot >> 32) as usize & (len - 1);
                while slots[at] != 0 {
                    at = (at + 1) & (len - 1);
                }
                slots[at] = slot;
            }
        }
        Ok(())
    }

    /// Its entries end to end, in the order of their numbers.
    pub fn entries(&self) -> &[u8] {
        &self.entries[1..self.used]
    }

    /// Adds the texts of some [entries](Self::entries).
    pub fn restore(&mut self, entries: &mut Cursor<u8>) -> Result<()> {
        let mut texts = Texts::default();
        while let Some((_, len)) = entries.take(HEADER)?.map(header) {
            texts.push(entries.take(len)?.unwrap_or_default());
            if texts.entry_bytes() > 64 << 10 {
                self.number(&std::mem::take(&mut texts))?;
            }
        }
        self.number(&texts).map(drop)
    }

    /// Appends the entries to `file` in order of text, empties the dictionary, and returns how
    /// many there were.
    pub fn write_run(&mut self, file: &mut Writer) -> Result<usize> {
        let Self { mut slots, entries, len, .. } =
            std::mem::replace(self, Self::new(self.entries.len())?);
        let (slots, entries) = (&mut *slots, &*entries);
        // Walking the entries reads them in order, where the slots would point at random.
        let mut position = 1;
        for slot in &mut slots[..len] {
            *slot = position as u64;
            position += HEADER + header(&entries[position..]).1;
        }
        sort_by_text(&mut slots[..len], entries, 0);
        for (index, &slot) in slots[..len].iter().enumerate() {
            prefetch(&entries[slots[(index + AHEAD).min(len - 1)] as u32 as usize]);
            file.put(&entries[slot as u32 as usize..][..HEADER + entry(entries, slot).1.len()])?;
        }
        Ok(len)
    }
}

/// Sorts slots whose texts agree in their first `depth` bytes. The next four bytes replace the
/// hash, so that comparisons need not follow the pointers.
fn sort_by_text(slots: &mut [u64], entries: &[u8], depth: usize) {
    if slots.len() < 24 || depth > 256 {
        return slots.sort_unstable_by_key(|&slot| entry(entries, slot).1);
    }
    for slot in slots.iter_mut() {
        let rest = entry(entries, *slot).1.get(depth..).unwrap_or_default();
        let next = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        *slot = u64::from(u32::from_be_bytes(next)) << 32 | u64::from(*slot as u32);
    }
    slots.sort_unstable();
    let ties = slots.par_chunk_by_mut(|a, b| a >> 32 == b >> 32);
    ties.for_each(|tied| sort_by_text(tied, entries, depth + 4));
}
