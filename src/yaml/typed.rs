//! Takes typed values out of a tree, with errors that point at the node and say how to fix it.
//!
//! The parameter `what` is how a message names the value, such as `'port'` or `a group`. A value of
//! the wrong type is never quoted, since it may be a password.

use std::str::FromStr;

use super::{Data, Node};
use crate::model::{Error, Errors, Json, Result, closest, did_you_mean, kind, may_name_a_secret};

impl Node {
    /// Returns the error for a node that does not have the `expected` type.
    pub fn mismatch(&self, what: &str, expected: &str, hint: &str) -> Error {
        let found = match &self.data {
            Data::List(_) => "a list",
            Data::Map(_) => "a map",
            Data::Scalar { value: Json::Null, .. } => "nothing",
            Data::Scalar { value: Json::Bool(_), .. } => "a boolean",
            Data::Scalar { value: Json::Number(_), .. } => "a number",
            Data::Scalar { .. } => "text",
        };
        Error::new(kind::VALIDATION, format!("{what} must be {expected}, but is {found}"))
            .at(&self.span)
            .hint(hint)
    }

    /// Returns the error for a node for which `is_misread_number` holds.
    pub fn misread_number_error(&self) -> Error {
        let typed = self.as_typed().unwrap_or_default();
        let number = self.to_json();
        Error::new(kind::VALIDATION, format!("{typed} without quotes is the number {number}"))
            .at(&self.span)
            .hint(format!("write '{typed}' to keep it as typed, or {number} for the number"))
    }

    /// Returns an error for each value in a map of data that holds a misread number. Each comes
    /// with the keys that lead to the value, appended to `path`. No error quotes what may be a
    /// password.
    pub fn misread_numbers(&self, path: &[String]) -> Vec<(Vec<String>, Error)> {
        let Some(number) = self.find(&Node::is_misread_number) else { return Vec::new() };
        if self.as_map().is_some() {
            let inner = self.entries().flat_map(|(key, entry)| {
                entry.value.misread_numbers(&[path, std::slice::from_ref(key)].concat())
            });
            return inner.collect();
        }
        let error = if number.is_sensitive() || path.iter().any(|key| may_name_a_secret(key)) {
            Error::new(kind::VALIDATION, "without quotes, this is read as another number")
                .at(&number.span)
                .hint("put it in quotes")
        } else {
            number.misread_number_error()
        };
        vec![(path.to_vec(), error)]
    }

    pub fn text(&self, what: &str) -> Result<&str> {
        self.as_str().ok_or_else(|| self.mismatch(what, "text", "put the value in quotes"))
    }

    /// Like `text`, but also takes a number as it was typed: the tag `1.10` is not 1.1.
    pub fn typed_text(&self, what: &str) -> Result<&str> {
        self.as_typed().map_or_else(|| self.text(what), Ok)
    }

    /// Reads one of a fixed set of words. The error of `T` says which they are, and is the hint.
    pub fn choice<T: FromStr<Err = &'static str>>(&self, what: &str) -> Result<T> {
        let text = self.text(what)?;
        text.parse().map_err(|choices| {
            Error::new(kind::VALIDATION, format!("{what} cannot be '{text}'"))
                .at(&self.span)
                .hint(choices)
        })
    }

    pub fn boolean(&self, what: &str) -> Result<bool> {
        let hint = "write true or false, without quotes";
        self.scalar().and_then(Json::as_bool).ok_or_else(|| self.mismatch(what, "a boolean", hint))
    }

    /// Reads a whole number from `min` to `max`, inclusive.
    pub fn integer(&self, what: &str, min: u64, max: u64) -> Result<u64> {
        let hint = format!("write a whole number from {min} to {max}, without quotes");
        match self.scalar().filter(|value| value.is_number()).map(Json::as_u64) {
            Some(Some(number)) if (min..=max).contains(&number) => Ok(number),
            Some(_) => Err(Error::new(kind::VALIDATION, format!("{what} is out of range"))
                .at(&self.span)
                .hint(hint)),
            None => Err(self.mismatch(what, "a number", &hint)),
        }
    }

    pub fn list(&self, what: &str) -> Result<&[Node]> {
        match &self.data {
            Data::List(items) => Ok(items),
            _ => Err(self.mismatch(what, "a list", "write [a, b], or one `- item` per line")),
        }
    }

    /// Reads a list of texts, or a lone text that stands for a list of one.
    pub fn texts(&self, what: &str) -> Result<Vec<String>> {
        let items =
            if self.scalar().is_some() { std::slice::from_ref(self) } else { self.list(what)? };
        items.iter().map(|item| item.text(what).map(str::to_owned)).collect()
    }

    /// Reads a map with fixed keys. Null counts as an empty map, so that a key may be left without
    /// content.
    pub fn fields<'a>(&'a self, what: &'a str) -> Result<Fields<'a>> {
        if self.as_map().is_none() && !self.is_null() {
            return Err(self.mismatch(what, "a map", "write `key: value` pairs"));
        }
        Ok(Fields { node: self, what })
    }
}

/// Returns whether `key` is none of the `keys`, but looks like a typo of one of them.
pub fn is_typo_of(key: &str, keys: &[&str]) -> bool {
    !keys.contains(&key) && closest(key, keys).is_some()
}

/// Returns the key that an error from `Fields::unknown_keys` is about, without any value that has
/// stuck to it for lack of a space.
pub fn key_of(error: &Error) -> Option<&str> {
    error.place.as_ref()?.text().trim_matches(['"', '\'']).split(':').next()
}

/// A view of a map whose keys are fixed names, which reads typed values by key.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    node: &'a Node,
    /// How messages name the map.
    what: &'a str,
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.node.get(key)
    }

    /// Returns the value of a key, and fails if it is absent or null.
    pub fn required(&self, key: &str) -> Result<&'a Node> {
        self.get(key).ok_or_else(|| {
            Error::new(kind::VALIDATION, format!("{} needs '{key}'", self.what))
                .at(&self.node.span)
                .hint(format!("add `{key}: ...`"))
        })
    }

    pub fn text(&self, key: &str) -> Result<Option<&'a str>> {
        self.get(key).map(|node| node.text(&format!("'{key}'"))).transpose()
    }

    pub fn boolean(&self, key: &str) -> Result<Option<bool>> {
        self.get(key).map(|node| node.boolean(&format!("'{key}'"))).transpose()
    }

    pub fn texts(&self, key: &str) -> Result<Option<Vec<String>>> {
        self.get(key).map(|node| node.texts(&format!("'{key}'"))).transpose()
    }

    /// Returns one error for each key that is not in `known`.
    pub fn unknown_keys(&self, known: &[&str]) -> Vec<Error> {
        self.misplaced_keys(known, |_| None)
    }

    /// Like `unknown_keys`, but `hint_for` may supply the hint for a key that belongs elsewhere.
    pub fn misplaced_keys(
        &self,
        known: &[&str],
        hint_for: impl Fn(&str) -> Option<String>,
    ) -> Vec<Error> {
        let unknown = self.node.entries().filter(|(key, _)| !known.contains(&key.as_str()));
        unknown
            .map(|(key, entry)| {
                // With the space after its colon forgotten, a key holds its value too.
                let (key, hint) = match key.split_once(':') {
                    Some((name, _)) => {
                        (format!("{name}:..."), "put a space after the colon".into())
                    }
                    None => (
                        key.clone(),
                        did_you_mean(key, known, format!("the keys are {}", known.join(", "))),
                    ),
                };
                Error::new(kind::VALIDATION, format!("unknown key '{key}' in {}", self.what))
                    .at(&entry.key)
                    .hint(hint_for(&key).unwrap_or(hint))
            })
            .collect()
    }

    /// Fails if the map has any key that is not in `known`.
    pub fn only(self, known: &[&str]) -> Result<Self> {
        let mut errors = Errors::default();
        errors.extend(self.unknown_keys(known));
        errors.finish().map(|()| self)
    }
}
