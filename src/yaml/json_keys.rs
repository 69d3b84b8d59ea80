//! Finds a key that a JSON object gives two values. serde_json would silently keep the last.

use std::cell::OnceCell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::model::{Json, JsonMap};

/// Returns the first key that an object, at any depth, repeats with another value.
pub fn conflicting_json_key(text: &str) -> Option<String> {
    let found = OnceCell::new();
    ConflictFinder(&found).deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?;
    found.into_inner()
}

/// Parses a JSON value, and stores the first conflicting key that it meets in the cell.
#[derive(Clone, Copy)]
struct ConflictFinder<'a>(&'a OnceCell<String>);

impl<'de> DeserializeSeed<'de> for ConflictFinder<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ConflictFinder<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(self)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Json, A::Error> {
        let mut entries = JsonMap::new();
        while let Some(key) = input.next_key::<String>()? {
            let value = input.next_value_seed(self)?;
            if entries.get(&key).is_some_and(|earlier| *earlier != value) {
                self.0.get_or_init(|| key.clone());
            }
            entries.insert(key, value);
        }
        Ok(entries.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_conflict_at_any_depth_and_in_any_spelling() {
        assert_eq!(conflicting_json_key(r#"{"a": [{"v": 1, "\u0076": 2}]}"#).unwrap(), "v");
        assert_eq!(conflicting_json_key(r#"{"v": [1.5], "v": [1.5], "a": {"v": null}}"#), None);
    }
}
