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

/// The text of an abstract, read from an object from each word to its positions, or from a string
/// that holds such an object.
#[derive(Default)]
pub struct Abstract(pub String);

impl<'de> Deserialize<'de> for Abstract {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

/// A word that is copied only if it has an escape.
#[derive(Deserialize)]
struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Abstract {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object from words to their positions")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, index: &str) -> Result<Self, E> {
        if index.is_empty() { Ok(self) } else { serde_json::from_str(index).map_err(E::custom) }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut words = Vec::with_capacity(256);
        let mut order = Vec::with_capacity(256);
        while let Some(Word(word)) = map.next_key()? {
            map.next_value_seed(Positions { word: words.len() as u64, order: &mut order })?;
            words.push(word);
        }
        let word = |place: &u64| &*words[*place as u32 as usize];
        let length: usize = order.iter().map(|place| word(place).len() + 1).sum();
        let least_index = words.iter().map(|word| word.len() + 5).sum::<usize>() + 2 * order.len();
        // A long word at many positions could fill any memory.
        if length > 8 * least_index {
            return Err(de::Error::custom("the abstract expands past 8 times its index"));
        }
        let mut text = String::with_capacity(length);
        in_order(order).iter().for_each(|place| text.extend([word(place), " "]));
        Ok(Self(text))
    }
}

/// Sorts positions, each above the number of its word.
fn in_order(mut places: Vec<u64>) -> Vec<u64> {
    // Nearly always they count from zero without a gap, and each can go straight to its place.
    let mut placed = vec![u64::MAX; places.len()];
    for &place in &places {
        if let Some(slot) = placed.get_mut((place >> 32) as usize) {
            *slot = place;
        }
    }
    if !placed.contains(&u64::MAX) {
        return placed;
    }
    places.sort_unstable();
    places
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

#[cfg(test)]
mod tests {
    use super::Abstract;

    #[test]
    fn an_abstract_is_put_in_order_whatever_its_positions_and_refused_if_it_explodes() {
        let text = |json: &str| serde_json::from_str(json).map(|Abstract(text)| text).ok();
        assert_eq!(text(r#"{"b": [1], "a": [0, 2]}"#).unwrap(), "a b a ");
        assert_eq!(text(r#"{"b": [7, 1], "a": [1], "c": null}"#).unwrap(), "b a b ");
        assert_eq!(text(r#""{\"b\": [1], \"a\": [0]}""#).unwrap(), "a b ");
        assert_eq!(text("null").unwrap(), "");
        assert_eq!(text(&format!(r#"{{"{}": {:?}}}"#, "a".repeat(999), [0; 999])), None);
    }
}
