//! Joins ids in the order of their canonical spellings with those that earlier tables had.

use std::borrow::Cow;

use crate::data::ids::find_id;
use crate::data::ids::spelling::canonical;
use crate::data::strings::StringsReader;
use crate::error::Result;

/// What an id is in a dictionary: its canonical spelling, then a zero and its own if that differs.
/// So all spellings of one id sort together, the canonical one first.
#[inline(always)]
pub fn dictionary_entry(id: &str) -> Cow<'_, str> {
    match canonical(id) {
        Cow::Borrowed(same) if same.len() == id.len() => id.into(),
        other => [&other, "\0", id].concat().into(),
    }
}

/// The canonical and the given spelling in a [`dictionary_entry`].
#[inline]
pub fn spellings(entry: &[u8]) -> (&[u8], &[u8]) {
    let parts =
        entry.iter().position(|&byte| byte == 0).map(|zero| (&entry[..zero], &entry[zero + 1..]));
    parts.filter(|&(first, given)| sort_key(given) == first).unwrap_or((entry, entry))
}

#[inline]
fn sort_key(id: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(id).map(canonical) {
        Ok(Cow::Borrowed(key)) => key.as_bytes().into(),
        Ok(Cow::Owned(key)) => key.into_bytes().into(),
        Err(_) => id.into(),
    }
}

type Scan<'a> = Box<dyn FnMut(&mut Vec<u8>) -> Result<bool> + 'a>;

/// A pass over one list of known ids.
pub struct KnownIds<'a> {
    list: &'a StringsReader<'a>,
    /// None for a list in another order, as a run folder of format 1 may have.
    scan: Option<Scan<'a>>,
    /// The canonical spelling of the id at `position`; none at the end.
    key: Option<Vec<u8>>,
    position: usize,
}

/// Moves `key` to the next id's canonical spelling.
#[inline]
fn advance(scan: &mut Scan, key: &mut Option<Vec<u8>>) -> Result<()> {
    let mut id = key.take().unwrap_or_default();
    if scan(&mut id)? {
        *key = Some(match sort_key(&id) {
            Cow::Borrowed(same) if same.len() == id.len() => id,
            other => other.into_owned(),
        });
    }
    Ok(())
}

impl<'a> KnownIds<'a> {
    /// Only a list that another run wrote `may_be_unsorted`.
    pub fn new(list: &'a StringsReader<'a>, may_be_unsorted: bool) -> Result<Self> {
        let mut known = Self { list, scan: None, key: None, position: 0 };
        if !may_be_unsorted || is_sorted(list)? {
            advance(known.scan.insert(Box::new(list.scan()?)), &mut known.key)?;
        }
        Ok(known)
    }

    /// The position of an id, whose canonical spelling `key` is no less than any asked for before.
    pub fn seek(&mut self, key: &[u8], given: &[u8]) -> Result<Option<usize>> {
        let Some(scan) = &mut self.scan else {
            return find_id(self.list, &String::from_utf8_lossy(given));
        };
        while self.key.as_deref().is_some_and(|held| held < key) {
            advance(scan, &mut self.key)?;
            self.position += 1;
        }
        Ok((self.key.as_deref() == Some(key)).then_some(self.position))
    }
}

fn is_sorted(list: &StringsReader) -> Result<bool> {
    let mut scan: Scan = Box::new(list.scan()?);
    let mut key = None;
    let mut last = Vec::new();
    loop {
        advance(&mut scan, &mut key)?;
        match &mut key {
            Some(key) if *key > last => std::mem::swap(key, &mut last),
            _ => return Ok(key.is_none()),
        }
    }
}
