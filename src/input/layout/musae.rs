//! MUSAE's features: one JSON object from each id to the numbers of its features.

use std::fmt;
use std::io::BufReader;

use serde::Deserializer;
use serde::de::{self, MapAccess, Visitor};

use crate::error::{Error, Result};
use crate::input::Table;
use crate::input::job::Job;
use crate::input::text::{InFile, decoded};

/// Whether the JSON starts with two lists, whereas a line of a table would have an id.
pub fn recognises(head: &str) -> bool {
    let is_list = |value: &str| value.trim_ascii_start().starts_with('[');
    head.split("\":").skip(1).take(2).all(is_list)
}

pub fn read(job: &mut Job) -> Result<()> {
    if !matches!(job.table, Table::Edges | Table::Features | Table::Labels) {
        return Err(job.unsuited("a JSON object of lists"));
    }
    job.reading.how = "JSON object from ids to lists of numbers".into();
    let path = job.path;
    let text = BufReader::new(decoded(path, job.inputs.encoding.as_deref())?);
    let mut json = serde_json::Deserializer::from_reader(text);
    let mut failure = None;
    let parsed = json.deserialize_map(Lists { job, failure: &mut failure });
    failure.map_or_else(|| parsed.and_then(|()| json.end()).in_file(path), Err)
}

/// Passes on each entry as it is parsed. Serde can't carry the job's errors, so they go aside.
struct Lists<'a, 'j> {
    job: &'a mut Job<'j>,
    failure: &'a mut Option<Error>,
}

impl<'de> Visitor<'de> for Lists<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object from ids to lists of numbers")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((node, mut numbers)) = map.next_entry::<String, Vec<u64>>()? {
            // The published lists repeat some features, which are present or absent all the same.
            numbers.sort_unstable();
            numbers.dedup();
            let emitted = self.job.row(&node, |job| {
                numbers.iter().try_for_each(|&n| job.property(&node, itoa::Buffer::new().format(n)))
            });
            if let Err(error) = emitted {
                *self.failure = Some(error);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
