//! Puppet's data types, and whether a value is of one.

mod build;
mod scope;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use fancy_regex::Regex;

pub use scope::TypeScope;

use crate::model::{Value, did_you_mean};

/// Bounds matching where aliases refer to one another without consuming any of the value.
const MAX_ALIAS_HOPS: usize = 32;

/// A type, which displays as it was written.
#[derive(Clone)]
pub struct Type {
    shape: Arc<Shape>,
    text: String,
}

type Size = RangeInclusive<i64>;

enum Shape {
    Any,
    Undef,
    NotUndef(Box<Shape>),
    Optional(Box<Shape>),
    Variant(Vec<Shape>),
    Boolean(Option<bool>),
    Integer(RangeInclusive<i64>),
    Float(RangeInclusive<f64>),
    Numeric(RangeInclusive<f64>),
    String(Size),
    Enum {
        words: Vec<String>,
        any_case: bool,
    },
    Pattern(Vec<Regex>),
    Scalar,
    Data,
    Collection(Size),
    Array(Box<Shape>, Size),
    Hash(Box<Shape>, Box<Shape>, Size),
    /// The last shape serves for any further items.
    Tuple(Vec<Shape>, Size),
    Struct(Vec<Member>),
    Sensitive(Box<Shape>),
    /// A Bolt object or another type known only by the name that its values give.
    Named(&'static str),
    TargetSpec,
    /// Filled in once its definition has been read, which lets it refer to itself.
    Alias(Arc<OnceLock<Shape>>),
}

struct Member {
    key: String,
    required: bool,
    shape: Shape,
}

impl Type {
    pub fn any() -> Self {
        Self { shape: Arc::new(Shape::Any), text: "Any".into() }
    }

    pub fn matches(&self, value: &Value) -> bool {
        self.shape.matches(value, 0)
    }

    /// `Sensitive[...]`, perhaps inside an `Optional` or among the choices of a `Variant`.
    pub fn is_sensitive(&self) -> bool {
        self.shape.offers(&|shape| matches!(shape, Shape::Sensitive(_)), 0)
    }

    pub fn is_target_spec(&self) -> bool {
        self.shape.offers(&|shape| matches!(shape, Shape::TargetSpec), 0)
    }

    /// Whether there is any text that matches.
    pub fn takes_text(&self) -> bool {
        let textual = |shape: &Shape| {
            matches!(
                shape,
                Shape::String(_)
                    | Shape::Pattern(_)
                    | Shape::Enum { .. }
                    | Shape::TargetSpec
                    | Shape::Scalar
                    | Shape::Data
                    | Shape::Any
            )
        };
        self.shape.offers(&textual, 0)
    }

    /// What to try instead of a value that does not match.
    pub fn advice(&self, value: &Value) -> Option<String> {
        let scalar = matches!(value, Value::Integer(_) | Value::Float(_) | Value::Bool(_));
        if scalar && self.takes_text() {
            return Some("put the value in quotes, so that it stays text".into());
        }
        let shape = if let Shape::Optional(inner) = &*self.shape { inner } else { &*self.shape };
        match (shape, value) {
            (Shape::Enum { words, .. }, Value::String(text)) => {
                Some(did_you_mean(text, words, format!("choose from {}", words.join(", "))))
            }
            (_, Value::String(text))
                if (matches!(shape, Shape::Array(..)) || text.contains([',', '[']))
                    && self.shape.offers(&|it| matches!(it, Shape::Array(..)), 0) =>
            {
                Some(r#"a list is written ["a", "b"]; in a shell, quote all of it"#.into())
            }
            (Shape::Float(_), Value::Integer(number)) => Some(format!("write {number}.0")),
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Shape {
    /// Whether this shape, or one of the choices it stands for, passes the test.
    fn offers(&self, test: &impl Fn(&Shape) -> bool, hops: usize) -> bool {
        match self {
            Self::Optional(inner) | Self::NotUndef(inner) => inner.offers(test, hops),
            Self::Sensitive(inner) => test(self) || inner.offers(test, hops),
            Self::Variant(choices) => choices.iter().any(|choice| choice.offers(test, hops)),
            Self::Alias(cell) => {
                hops < MAX_ALIAS_HOPS && cell.get().is_some_and(|it| it.offers(test, hops + 1))
            }
            shape => test(shape),
        }
    }

    fn matches(&self, value: &Value, hops: usize) -> bool {
        let fits = |size: &Size, length: usize| size.contains(&(length as i64));
        match (self, value) {
            (Self::Any, _) | (Self::Undef | Self::Optional(_), Value::Null) => true,
            (Self::NotUndef(_), Value::Null) => false,
            (Self::Optional(inner) | Self::NotUndef(inner), _) => inner.matches(value, hops),
            (Self::Variant(choices), _) => choices.iter().any(|it| it.matches(value, hops)),
            (Self::Alias(cell), _) => {
                hops < MAX_ALIAS_HOPS && cell.get().is_some_and(|it| it.matches(value, hops + 1))
            }
            (Self::Boolean(wanted), Value::Bool(flag)) => wanted.is_none_or(|it| it == *flag),
            (Self::Integer(range), Value::Integer(number)) => range.contains(number),
            (Self::Numeric(range), Value::Integer(number)) => range.contains(&(*number as f64)),
            (Self::Float(range) | Self::Numeric(range), Value::Float(number)) => {
                range.contains(number)
            }
            (Self::String(size), Value::String(text)) => fits(size, text.chars().count()),
            (Self::Enum { words, any_case }, Value::String(text)) => {
                let same =
                    |word: &String| word == text || (*any_case && word.eq_ignore_ascii_case(text));
                words.is_empty() || words.iter().any(same)
            }
            // A match that meets the backtracking limit is no match.
            (Self::Pattern(patterns), Value::String(text)) => {
                patterns.is_empty() || patterns.iter().any(|it| it.is_match(text).unwrap_or(false))
            }
            (Self::Scalar | Self::Data, Value::Bool(_) | Value::String(_))
            | (Self::Scalar | Self::Data, Value::Integer(_) | Value::Float(_))
            | (Self::Data, Value::Null)
            | (Self::TargetSpec, Value::Target(_)) => true,
            (Self::TargetSpec, Value::String(text)) => !text.is_empty(),
            // A step's results stand for their targets, so that `step.ok_set` can be passed on.
            (Self::TargetSpec, Value::Result(_) | Value::ResultSet(_)) => true,
            (Self::Data | Self::TargetSpec, Value::Array(items)) => {
                items.iter().all(|item| self.matches(item, 0))
            }
            (Self::Data, Value::Hash(entries)) => entries.values().all(|it| self.matches(it, 0)),
            (Self::Collection(size), Value::Array(items)) => fits(size, items.len()),
            (Self::Collection(size), Value::Hash(entries)) => fits(size, entries.len()),
            (Self::Array(shape, size), Value::Array(items)) => {
                fits(size, items.len()) && items.iter().all(|item| shape.matches(item, 0))
            }
            (Self::Hash(keys, values, size), Value::Hash(entries)) => {
                fits(size, entries.len())
                    && entries.iter().all(|(key, item)| {
                        keys.matches(&key.as_str().into(), 0) && values.matches(item, 0)
                    })
            }
            (Self::Tuple(shapes, size), Value::Array(items)) => {
                fits(size, items.len())
                    && items.iter().enumerate().all(|(index, item)| {
                        shapes.get(index).or(shapes.last()).is_none_or(|it| it.matches(item, 0))
                    })
            }
            (Self::Struct(members), Value::Hash(entries)) => {
                entries.keys().all(|key| members.iter().any(|member| member.key == *key))
                    && members.iter().all(|member| match entries.get(&member.key) {
                        Some(item) => member.shape.matches(item, 0),
                        None => !member.required,
                    })
            }
            (Self::Sensitive(inner), Value::Sensitive(secret)) => inner.matches(secret, 0),
            (Self::Named(name), _) => value.type_name() == *name,
            _ => false,
        }
    }
}
