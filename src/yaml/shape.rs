//! Describes the keys that a file may have, and the values that each takes. Loaders, checks and
//! JSON Schemas all take their keys from tables of these types.

use super::{Data, Entry, Node};
use crate::model::{Error, Errors, Json, Result, closest, did_you_mean, kind};

/// The pattern of an identifier, as `is_identifier` checks it.
pub const IDENTIFIER: &str = "^[a-z][a-z0-9_]*$";

/// A boolean in any of its YAML 1.1 spellings. An editor reads YAML 1.2, in which `yes`, `no`, `on`
/// and `off` are text.
pub const SWITCH: Shape = Shape::Either(&[
    Shape::Flag,
    Shape::Pattern("^([Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$"),
]);
/// One text, or a list of them.
pub const TEXTS: Shape = Shape::Either(&[Shape::Text, Shape::List(&Shape::Text)]);
pub const ANY_MAP: Shape = Shape::Map(&Shape::Any);

/// The type that a value in a file must have.
#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    Text,
    /// A boolean.
    Flag,
    Number,
    /// A whole number from the first bound to the second, inclusive.
    Integer(u64, u64),
    /// One of these words.
    Word(&'static [&'static str]),
    /// A text that matches this regular expression.
    Pattern(&'static str),
    /// A list whose items have this shape.
    List(&'static Shape),
    /// A map with any keys, whose values have this shape.
    Map(&'static Shape),
    /// A map whose keys are identifiers, and whose values have this shape.
    Named(&'static Shape),
    /// A map with these keys only.
    Fields(&'static [Key]),
    /// A map that has this key, and any others.
    Having(&'static str),
    /// A value that has any one of these shapes.
    Either(&'static [Shape]),
    /// A reference by name to one of the schema's definitions.
    Defined(&'static str),
}

/// One key that a map may have: a row in a table of keys.
#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    /// The description that an editor shows.
    pub about: &'static str,
    pub is_required: bool,
}

/// Makes an optional key.
pub const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, is_required: false }
}

impl Key {
    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn names(keys: &[Self]) -> Vec<&'static str> {
        keys.iter().map(|key| key.name).collect()
    }
}

/// The problems that `Node::retain_valid` has found.
#[derive(Default)]
pub struct ShapeViolations {
    /// The values that have the wrong type, and the required keys that are missing.
    pub invalid_values: Errors,
    pub unknown_keys: Vec<Error>,
}

impl Node {
    /// Returns the data without the parts that do not have the shape, and records those in
    /// `violations`. Only text, booleans, words, lists and maps are checked; any other shape
    /// accepts anything.
    pub fn retain_valid(
        &self,
        what: &str,
        shape: Shape,
        violations: &mut ShapeViolations,
    ) -> Option<Json> {
        let valid = self.try_retain_valid(what, shape, violations);
        violations.invalid_values.take(valid)
    }

    fn try_retain_valid(
        &self,
        what: &str,
        shape: Shape,
        violations: &mut ShapeViolations,
    ) -> Result<Json> {
        let mut entries = |shape_of: &dyn Fn(&str) -> Option<Shape>| {
            let retain_valid = |(name, entry): (&String, &Entry)| {
                let shape = shape_of(name).filter(|_| !entry.value.is_null())?;
                Some((
                    name.clone(),
                    entry.value.retain_valid(&format!("'{name}'"), shape, violations)?,
                ))
            };
            Json::Object(self.entries().filter_map(retain_valid).collect())
        };
        match shape {
            Shape::Text => self.text(what).map(Json::from),
            Shape::Flag => self.boolean(what).map(Json::from),
            Shape::Word(words) => match self.text(what)? {
                word if words.contains(&word) => Ok(word.into()),
                word => Err(Error::new(kind::VALIDATION, format!("{what} cannot be '{word}'"))
                    .at(&self.span)
                    .hint(did_you_mean(
                        word,
                        words,
                        format!("choose from `{}`", words.join("`, `")),
                    ))),
            },
            Shape::List(item) => {
                let items = self.list(what)?.iter();
                let what = format!("an item of {what}");
                Ok(items.filter_map(|it| it.retain_valid(&what, *item, violations)).collect())
            }
            Shape::Map(item) | Shape::Named(item) => {
                self.fields(what).map(|_| entries(&|_| Some(*item)))
            }
            Shape::Fields(keys) => {
                let fields = self.fields(what)?;
                let valid = entries(&|name| Some(keys.iter().find(|it| it.name == name)?.shape));
                violations.unknown_keys.extend(fields.unknown_keys(&Key::names(keys)));
                for key in keys.iter().filter(|key| key.is_required) {
                    fields.required(key.name)?;
                }
                Ok(valid)
            }
            _ => Ok(self.to_json()),
        }
    }

    /// Returns the map without its unknown keys, and adds an error for each of them. A typo of a
    /// known key is read as that key, so that it leads to no further errors. `synonyms` pairs the
    /// wrong names that are no misspellings, such as those of other tools, with the keys that they
    /// stand for.
    pub fn with_typos_corrected(
        &self,
        what: &str,
        keys: &[Key],
        synonyms: &[(&str, &str)],
        errors: &mut Errors,
    ) -> Result<Self> {
        let known = Key::names(keys);
        let meant = |name: &str| {
            let synonym = synonyms
                .iter()
                .find(|(wrong_name, key)| *wrong_name == name && known.contains(key));
            closest(synonym.map_or(name, |(_, key)| key), &known)
        };
        let hint_for = |name: &str| Some(format!("did you mean '{}'?", meant(name)?));
        errors.extend(self.fields(what)?.misplaced_keys(&known, hint_for));
        let correct = |(name, entry): (&String, &Entry)| {
            let meant = if known.contains(&name.as_str()) {
                name.clone()
            } else {
                meant(name).filter(|meant| self.get(meant).is_none())?
            };
            Some((meant, entry.clone()))
        };
        Ok(Self {
            data: Data::map(self.entries().filter_map(correct).collect()),
            span: self.span.clone(),
        })
    }
}
