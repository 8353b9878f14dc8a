//! MUSAE's features: one JSON object from each id to the numbers of its features.

use std::fmt;
use std::io::BufReader;
use std::rc::Rc;

use serde::Deserializer;
use serde::de::{self, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::input::emit::emitter::Emitter;
use crate::input::files::opener::{InFile, Metered};
use crate::input::files::text::longest_line;
use crate::input::names::usual::is_column_name;
use crate::input::record::Table;
use crate::input::values::json;

/// Whether the JSON holds only lists, and not under the names of a table's columns.
pub fn recognises(head: &str) -> bool {
    let is_list = |value: &str| matches!(value.trim_ascii_start().as_bytes(), [] | [b'[', ..]);
    let first_key = head.split('"').nth(1).unwrap_or_default();
    head.split("\":").skip(1).take(16).all(is_list) && !is_column_name(first_key)
}

pub fn read(out: &mut Emitter) -> Result<()> {
    if !matches!(out.table, Table::Edges | Table::Features | Table::Labels) {
        return Err(out.unsuited("a JSON object of lists"));
    }
    out.reading.how = "JSON object from ids to lists".into();
    let path = out.path;
    let room = &Rc::new(std::cell::Cell::new(longest_line(out.opener)));
    let text = BufReader::new(Metered { text: out.opener.text(path)?, room: room.clone() });
    let mut json = serde_json::Deserializer::from_reader(text);
    let mut failure = None;
    let parsed = json.deserialize_map(Lists { out, room, failure: &mut failure });
    failure.map_or_else(|| parsed.and_then(|()| json.end()).in_file(path), Err)
}

/// Passes on the items of one list.
fn emit(out: &mut Emitter, node: &str, list: &RawValue) -> Result<()> {
    let items: Vec<&RawValue> = serde_json::from_str(list.get()).in_file(out.path)?;
    if items.iter().any(|item| item.get().starts_with(['[', '{'])) {
        return Err(out.fault(format!("the list of {node:?} nests; the limit here is one level")));
    }
    let is_fraction = |item: &&RawValue| !item.get().starts_with('"') && item.get().contains('.');
    if out.table == Table::Features && items.iter().any(is_fraction) {
        return out.numbered_features(node, items.iter().map(|item| item.get()));
    }
    let mut words =
        items.into_iter().map(json::text).collect::<Result<Vec<_>, _>>().in_file(out.path)?;
    // The published lists repeat some features, which are present or absent all the same.
    words.sort_unstable();
    words.dedup();
    out.whole_row(node, 0, |out| words.iter().try_for_each(|word| out.property(node, word)))
}

/// Passes on each entry as it is parsed. Serde can't carry our errors, so they go aside.
struct Lists<'a, 'j> {
    out: &'a mut Emitter<'j>,
    room: &'a std::cell::Cell<usize>,
    failure: &'a mut Option<Error>,
}

impl<'de> Visitor<'de> for Lists<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object from ids to lists")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((node, list)) = map.next_entry::<String, Box<RawValue>>()? {
            self.room.set(longest_line(self.out.opener));
            if let Err(error) = emit(self.out, &node, &list) {
                *self.failure = Some(error);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
