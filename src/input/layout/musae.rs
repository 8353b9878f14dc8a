//! MUSAE's features: one JSON object from each id to the numbers of its features.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::Deserializer;
use serde::de::{self, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::input::job::Job;
use crate::input::opener::InFile;
use crate::input::table::is_column_name;
use crate::input::text::longest_line;
use crate::input::{Table, json};

/// Whether the JSON holds only lists, and not under the names of a table's columns.
pub fn recognises(head: &str) -> bool {
    let is_list = |value: &str| matches!(value.trim_ascii_start().as_bytes(), [] | [b'[', ..]);
    let first_key = head.split('"').nth(1).unwrap_or_default();
    head.split("\":").skip(1).take(16).all(is_list) && !is_column_name(first_key)
}

pub fn read(job: &mut Job) -> Result<()> {
    if !matches!(job.table, Table::Edges | Table::Features | Table::Labels) {
        return Err(job.unsuited("a JSON object of lists"));
    }
    job.reading.how = "JSON object from ids to lists".into();
    let path = job.path;
    let room = &Cell::new(longest_line(job.opener));
    let text = BufReader::new(Metered { text: job.opener.text(path)?, room });
    let mut json = serde_json::Deserializer::from_reader(text);
    let mut failure = None;
    let parsed = json.deserialize_map(Lists { job, room, failure: &mut failure });
    failure.map_or_else(|| parsed.and_then(|()| json.end()).in_file(path), Err)
}

/// Stops a list that would outgrow the memory, as the limit on a line does elsewhere.
struct Metered<'a, R> {
    text: R,
    room: &'a Cell<usize>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        let too_long = || io::Error::other("a list is over the limit of a line, or of `memory`");
        self.room.set(self.room.get().checked_sub(count).ok_or_else(too_long)?);
        Ok(count)
    }
}

/// Passes on the items of one list.
fn emit(job: &mut Job, node: &str, list: &RawValue) -> Result<()> {
    let items: Vec<&RawValue> = serde_json::from_str(list.get()).in_file(job.path)?;
    if items.iter().any(|item| item.get().starts_with(['[', '{'])) {
        return Err(job.fault(format!("the list of {node:?} nests; the limit here is one level")));
    }
    let is_fraction = |item: &&RawValue| !item.get().starts_with('"') && item.get().contains('.');
    if job.table == Table::Features && items.iter().any(is_fraction) {
        return job.numbered_features(node, items.iter().map(|item| item.get()));
    }
    let mut words =
        items.into_iter().map(json::text).collect::<Result<Vec<_>, _>>().in_file(job.path)?;
    // The published lists repeat some features, which are present or absent all the same.
    words.sort_unstable();
    words.dedup();
    job.row(node, |job| words.iter().try_for_each(|word| job.property(node, word)))
}

/// Passes on each entry as it is parsed. Serde can't carry the job's errors, so they go aside.
struct Lists<'a, 'j> {
    job: &'a mut Job<'j>,
    room: &'a Cell<usize>,
    failure: &'a mut Option<Error>,
}

impl<'de> Visitor<'de> for Lists<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object from ids to lists")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((node, list)) = map.next_entry::<String, Box<RawValue>>()? {
            self.room.set(longest_line(self.job.opener));
            if let Err(error) = emit(self.job, &node, &list) {
                *self.failure = Some(error);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
