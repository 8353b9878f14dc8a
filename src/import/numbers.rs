//! Ids that are small whole numbers. They need no dictionary: each is its own provisional number.

use super::dictionary::entry_header;
use super::runs::SortedDictionary;
use crate::error::Result;
use crate::storage::file::Writer;

/// The provisional number of the id 0. A dictionary gives only smaller ones.
const ZERO: u32 = 1 << 30;
/// Above this, provisional numbers would meet the columns that have other uses.
pub const HIGHEST_LIMIT: u32 = 1 << 31;

/// The first id that goes through the dictionary, since four bytes are held for each below it.
pub fn limit(memory: usize) -> u32 {
    (memory / 16).min(HIGHEST_LIMIT as usize) as u32
}

/// The provisional number of the id `number`, if that is below the `limit`.
#[inline(always)]
pub fn provisional(number: u32, limit: u32) -> Option<u32> {
    (number < limit).then(|| ZERO + number)
}

/// The id that has this provisional number, if it is such an id.
#[inline(always)]
pub fn id_of(provisional: u32) -> Option<u32> {
    Some(provisional.wrapping_sub(ZERO)).filter(|&number| number < HIGHEST_LIMIT)
}

/// The number that the id spells in the one usual way.
#[inline(always)]
pub fn parse(id: &str) -> Option<u32> {
    let digits = id.as_bytes();
    if !matches!(digits, [b'0'] | [b'1'..=b'9', ..]) || digits.len() > 10 {
        return None;
    }
    let next = |number: u64, &digit: &u8| {
        digit.is_ascii_digit().then(|| 10 * number + u64::from(digit - b'0'))
    };
    digits.iter().try_fold(0, next)?.try_into().ok()
}

/// The ids that a table has, as a bit for each.
#[derive(Default)]
pub struct NumberSet(Vec<u64>);

impl NumberSet {
    /// Adds the id that has this provisional number, if it is such an id.
    #[inline(always)]
    pub fn insert(&mut self, provisional: u32) {
        let Some(number) = id_of(provisional) else { return };
        let word = number as usize / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (number % 64);
    }

    /// A bound above all of them.
    pub fn end(&self) -> usize {
        64 * self.0.len()
    }

    /// Appends them to `file` as dictionaries. Numbers of one length ascend as text too.
    pub fn write(&self, file: &mut Writer) -> Result<Vec<SortedDictionary>> {
        let mut dictionaries: Vec<SortedDictionary> = Vec::new();
        let mut digits = itoa::Buffer::new();
        let mut last_length = 0;
        for (word, &(mut bits)) in (0..).zip(&self.0) {
            while bits != 0 {
                let number: u32 = 64 * word + bits.trailing_zeros();
                bits &= bits - 1;
                let text = digits.format(number).as_bytes();
                let start = file.position() as usize;
                file.put(&entry_header(number, text))?;
                file.put(text)?;
                let end = file.position() as usize;
                match dictionaries.last_mut() {
                    Some(open) if text.len() == last_length => open.bytes.end = end,
                    _ => dictionaries.push(SortedDictionary { bytes: start..end, len: self.end() }),
                }
                last_length = text.len();
            }
        }
        Ok(dictionaries)
    }
}
