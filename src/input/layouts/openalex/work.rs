//! What is taken from the record of one work.

use std::fmt::{self, Display};
use std::path::Path;

use arrow_array::temporal_conversions::timestamp_ms_to_datetime;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::data::ids::spelling::canonical;
use crate::error::{Error, Result};
use crate::input::files::text::excerpt;
use crate::input::values::json::{self, Fields};
use crate::input::values::openalex::{Abstract, flattened, topic_at, topic_level};
use crate::input::values::printed::{self, separated};
use crate::input::values::years::year_of;

/// The fields that are always read.
const FIELDS: [&str; 8] = [
    "id",
    "updated_date",
    "publication_year",
    "referenced_works",
    "title",
    "display_name",
    "abstract",
    "abstract_inverted_index",
];

/// The fields that the user asked for.
#[derive(Debug)]
pub struct Wanted {
    /// A level of the topics, or the name of another field.
    pub label: Option<String>,
    /// The names of the texts; none if no text is read.
    pub texts: Vec<String>,
}

/// What decides whether a record is used, and what is short in it.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub number: u64,
    /// The digits of the time of its last change, as one number.
    pub updated: u64,
    pub year: Option<f32>,
    /// The id of its class, if that has one, and the name.
    pub class: [String; 2],
}

/// The parts of a record that are kept.
pub struct Work {
    pub facts: Facts,
    /// The works that it cites; none for a reference that is no work.
    pub references: Vec<Option<u64>>,
    pub text: String,
}

/// A record as it is parsed. The abstract is most of what is read, and so is passed over only once.
struct Parsed<'a> {
    fields: Fields<'a>,
    inverted: Abstract,
}

impl<'de> Deserialize<'de> for Parsed<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Fields(Vec::with_capacity(64));
        deserializer.deserialize_map(Self { fields, inverted: Abstract::default() })
    }
}

impl<'de> Visitor<'de> for Parsed<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<&RawValue>()? {
            match key.get() {
                "\"abstract_inverted_index\"" => self.inverted = map.next_value()?,
                _ => self.fields.0.push((key, map.next_value()?)),
            }
        }
        Ok(self)
    }
}

fn is_abstract(name: &str) -> bool {
    ["abstract", "abstract_inverted_index"].iter().any(|usual| name.eq_ignore_ascii_case(usual))
}

/// The number in a work's id, however that is spelled.
pub fn work_number(id: &str) -> Option<u64> {
    canonical(id).strip_prefix('W')?.parse().ok()
}

/// The digits of an ISO date and time, down to milliseconds, as one number.
fn timestamp(date: &str) -> u64 {
    // pandas writes milliseconds since 1970.
    let iso = date.parse().ok().and_then(timestamp_ms_to_datetime).map(|time| time.to_string());
    let digits = iso
        .as_deref()
        .unwrap_or(date)
        .bytes()
        .filter(u8::is_ascii_digit)
        .chain(std::iter::repeat(b'0'));
    digits.take(17).fold(0, |stamp, digit| stamp * 10 + u64::from(digit - b'0'))
}

impl Wanted {
    /// Whether a column of that name is read.
    pub fn reads(&self, name: &str) -> bool {
        let is_label = |label: &String| {
            label == name || (topic_level(label).is_some() && name.starts_with("primary_topic"))
        };
        FIELDS.contains(&name)
            || self.texts.iter().any(|text| text == name)
            || self.label.iter().any(is_label)
    }

    /// Parses a line of JSON, which was last changed on `date` unless it says otherwise.
    pub fn parse(&self, line: &str, date: &str, place: (&Path, u64)) -> Result<Work> {
        json::check_depth(line, place)?;
        let what = "an OpenAlex work";
        let Parsed { fields, inverted } = match self.texts.iter().any(|name| is_abstract(name)) {
            true => json::parse(line, what, place)?,
            false => Parsed { fields: json::parse(line, what, place)?, inverted: <_>::default() },
        };
        let fault = |message: &dyn Display| Error::at_line(place.0, place.1, message);
        let id = fields.text("id");
        let updated = fields.text("updated_date");
        let facts = Facts {
            number: work_number(&id)
                .ok_or_else(|| fault(&format!("{} is no work's id", excerpt(&id))))?,
            updated: timestamp(if updated.is_empty() { date } else { &updated }),
            year: year_of(&fields.text("publication_year")),
            class: self.label.as_ref().map_or_else(Default::default, |label| class(&fields, label)),
        };
        let cited = fields.text("referenced_works");
        let references = match printed::list(&cited) {
            Some(ids) => ids.iter().map(|id| work_number(id)).collect(),
            None if cited.starts_with(['[', '{']) => {
                return Err(fault(&"referenced_works is no list of ids"));
            }
            None => separated(&cited, &['|']).into_iter().map(work_number).collect(),
        };
        Ok(Work { facts, references, text: self.text(&fields, &inverted) })
    }

    fn text(&self, fields: &Fields, inverted: &Abstract) -> String {
        let mut text = String::with_capacity(inverted.0.len() + 200);
        for name in &self.texts {
            match name.to_lowercase().as_str() {
                "title" if fields.get("title").is_none() => text += &fields.text("display_name"),
                _ if is_abstract(name) && fields.get("abstract").is_none() => text += &inverted.0,
                "abstract_inverted_index" => text += &fields.text("abstract"),
                lower @ ("title" | "abstract") => text += &fields.text(lower),
                _ => text += &fields.text(name),
            }
            text.truncate(text.trim_ascii_end().len());
            text.extend((!text.is_empty()).then_some(' '));
        }
        text.pop();
        text
    }
}

/// The id and the name of the work's class.
fn class(fields: &Fields, label: &str) -> [String; 2] {
    match topic_level(label) {
        Some(level) if fields.get("primary_topic").is_some() => {
            topic_at(&fields.text("primary_topic"), level)
        }
        Some(level) if fields.get(label).is_none() => {
            ["id", "display_name"].map(|field| fields.text(&flattened(level, field)).into())
        }
        _ => [String::new(), fields.text(label).into()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_abstract_matters_only_if_it_is_read() {
        let line = r#"{"id": "W1", "title": "Stars", "abstract_inverted_index": {"a": 3}}"#;
        let text = |name: &str| {
            let wanted = Wanted { label: None, texts: vec![name.into()] };
            wanted.parse(line, "", (Path::new("works.jsonl"), 1)).map(|work| work.text)
        };
        assert_eq!(text("title").unwrap(), "Stars");
        assert!(text("Abstract").is_err_and(|error| error.is_bad_input()));
    }
}
