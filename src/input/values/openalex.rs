//! OpenAlex's abstracts and topics.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::Fields;
use crate::error::Result;

/// The levels of the topics, from the narrowest.
pub const LEVELS: [&str; 4] = ["topic", "subfield", "field", "domain"];

/// The level that a name such as `field` or `primary_topic.field.display_name` stands for.
pub fn topic_level(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let name = name.trim_end_matches(".display_name").trim_start_matches("primary_topic.");
    LEVELS.into_iter().find(|&level| level == name.trim_start_matches("primary_"))
}

/// The name that a flattened table gives to a field of the primary topic at `level`.
pub fn flattened(level: &str, field: &str) -> String {
    match level {
        "topic" => format!("primary_topic.{field}"),
        _ => format!("primary_topic.{level}.{field}"),
    }
}

/// The id and the name of a work's class at `level`, from its primary topic.
pub fn topic_at(topic: &str, level: &str) -> [String; 2] {
    let mut fields = Fields::of(topic);
    if level != "topic" {
        match fields.get(level).map(RawValue::get) {
            Some(inner) if inner.starts_with('{') => fields = Fields::of(inner),
            _ => return [String::new(), fields.text(level).into()],
        }
    }
    let [id, name] = ["id", "display_name"].map(|field| fields.text(field).into_owned());
    let name = if name.is_empty() { id.clone() } else { name };
    [id, name]
}

/// Appends the words of an abstract in order, given JSON from each word to its positions.
pub fn append_abstract(index: &str, text: &mut String) -> serde_json::Result<()> {
    let mut places = Places { words: Vec::with_capacity(256), order: Vec::with_capacity(256) };
    let mut json = serde_json::Deserializer::from_str(index);
    json.deserialize_map(&mut places).and_then(|()| json.end())?;
    let Places { words, mut order } = places;
    let word = |place: &u64| &*words[*place as u32 as usize];
    // A long word at many positions could fill any memory.
    let length: usize = order.iter().map(|place| word(place).len() + 1).sum();
    if length > 8 * index.len() {
        return Err(de::Error::custom("the abstract expands past the limit of 8 times its index"));
    }
    order.sort_unstable();
    text.reserve(length);
    order.iter().for_each(|place| text.extend([word(place), " "]));
    Ok(())
}

/// The words of an abstract, and each position above the number of its word.
struct Places<'a> {
    words: Vec<Cow<'a, str>>,
    order: Vec<u64>,
}

/// A word that is copied only if it has an escape.
#[derive(Deserialize)]
struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for &mut Places<'de> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object from words to their positions")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Word(word)) = map.next_key()? {
            map.next_value_seed(Positions {
                word: self.words.len() as u64,
                order: &mut self.order,
            })?;
            self.words.push(word);
        }
        Ok(())
    }
}

/// Adds the positions of one word.
struct Positions<'a> {
    word: u64,
    order: &'a mut Vec<u64>,
}

impl<'de> DeserializeSeed<'de> for Positions<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Positions<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of positions")
    }

    // A table of structs gives every work the words of all, with null for the others'.
    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut positions: A) -> Result<(), A::Error> {
        while let Some(position) = positions.next_element::<u32>()? {
            self.order.push(u64::from(position) << 32 | self.word);
        }
        Ok(())
    }
}
