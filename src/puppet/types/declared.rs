//! Checks arguments against the declared type of a task's or a plan's parameter, and says what is
//! wrong with one that does not match.

use std::cell::RefCell;
use std::fmt;

use super::{Shape, Type};
use crate::model::{Value, did_you_mean};
use crate::puppet::value::Value as Puppet;

/// The declared type of a parameter. It displays as it was written.
#[derive(Clone)]
pub struct ParameterType {
    data_type: Type,
    text: String,
}

impl ParameterType {
    pub fn new(data_type: Type, text: &str) -> Self {
        Self { data_type, text: text.to_owned() }
    }

    pub fn any() -> Self {
        Self::new(Type::any(), "Any")
    }

    pub fn built_in(name: &str) -> Option<Self> {
        Some(Self::new(Type::built_in(name)?, name))
    }

    /// Returns whether a Puppet value is of this type.
    pub fn takes(&self, value: &Puppet) -> bool {
        self.data_type.matches(value)
    }

    /// Returns whether the two types are certain to share no value but undef, sensitive or not.
    pub fn excludes(&self, other: &Self) -> bool {
        let has = |data_type: &Type, data_kind| {
            data_type.has_alternative(&|shape| data_kinds(shape).contains(&data_kind))
        };
        let is_more_than_undef =
            ALL_DATA_KINDS.iter().any(|data_kind| has(&other.data_type, *data_kind));
        is_more_than_undef
            && !ALL_DATA_KINDS.iter().any(|data_kind| {
                has(&self.data_type, *data_kind) && has(&other.data_type, *data_kind)
            })
    }

    /// Returns whether an argument is of this type. One that is partly unknown may be of any type.
    pub fn matches(&self, value: &Value) -> bool {
        let value = Puppet::from(value);
        value.unknown().is_some() || self.data_type.matches(&value)
    }

    /// Returns whether the type is `Sensitive[...]`, or has that among its alternatives.
    pub fn is_sensitive(&self) -> bool {
        self.data_type.has_alternative(&|shape| matches!(shape, Shape::Sensitive(_)))
    }

    /// Returns whether the type accepts secrets, and no other value but undef.
    pub fn is_only_sensitive(&self) -> bool {
        Type::from(Shape::Optional(Shape::Sensitive(Type::any()).into())).includes(&self.data_type)
            && self.is_sensitive()
    }

    /// Returns whether the type is `TargetSpec`, or has that among its alternatives.
    pub fn is_target_spec(&self) -> bool {
        self.data_type.has_alternative(&|shape| matches!(shape, Shape::Named("TargetSpec")))
    }

    /// Returns whether any string is of this type.
    pub fn takes_text(&self) -> bool {
        self.data_type.has_alternative(&|shape| match shape {
            Shape::Named(name) => {
                ["TargetSpec", "Scalar", "ScalarData", "Data", "RichData"].contains(name)
            }
            _ => matches!(
                shape,
                Shape::String(_)
                    | Shape::Exactly(_)
                    | Shape::Pattern(_)
                    | Shape::Enum { .. }
                    | Shape::Any
            ),
        })
    }

    /// Returns the values that the type lists by name: the words of an `Enum`, and the Booleans.
    pub fn choices(&self) -> Vec<String> {
        let choices = RefCell::new(Vec::new());
        self.data_type.has_alternative(&|shape| {
            let mut choices = choices.borrow_mut();
            match shape {
                Shape::Enum { words, .. } => choices.extend(words.iter().map(|it| it.to_string())),
                Shape::Exactly(word) => choices.push(word.to_string()),
                Shape::Boolean(Some(only)) => choices.push(only.to_string()),
                Shape::Boolean(None) => choices.extend(["true", "false"].map(String::from)),
                _ => {}
            }
            false
        });
        choices.into_inner()
    }

    /// Returns a hint on what to give instead of a value that does not match.
    pub fn advice(&self, value: &Value) -> Option<String> {
        let scalar = matches!(value, Value::Integer(_) | Value::Float(_) | Value::Bool(_));
        if scalar && self.takes_text() {
            return Some("put the value in quotes, so that it stays text".into());
        }
        let shape = if let Shape::Optional(inner) = self.data_type.shape() {
            inner.shape()
        } else {
            self.data_type.shape()
        };
        match (shape, value) {
            (Shape::Enum { words, .. }, Value::String(text)) => {
                Some(did_you_mean(text, words, format!("choose from {}", words.join(", "))))
            }
            (_, Value::String(text))
                if (matches!(shape, Shape::Array(..)) || text.contains([',', '[']))
                    && self.data_type.has_alternative(&|it| matches!(it, Shape::Array(..))) =>
            {
                Some(r#"a list is written ["a", "b"]; in a shell, quote all of it"#.into())
            }
            (Shape::Float(_), Value::Integer(number)) => Some(format!("write {number}.0")),
            _ => wrong_part(&self.data_type, &value.into(), ""),
        }
    }
}

/// The kinds of plain data, as one of which every argument travels.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DataKind {
    Text,
    Integer,
    Float,
    Flag,
    List,
    Map,
}

const ALL_DATA_KINDS: &[DataKind] = &[
    DataKind::Text,
    DataKind::Integer,
    DataKind::Float,
    DataKind::Flag,
    DataKind::List,
    DataKind::Map,
];

/// Returns the kinds of data that the shape itself accepts, not counting its alternatives.
fn data_kinds(shape: &Shape) -> &'static [DataKind] {
    match shape {
        Shape::Optional(_)
        | Shape::NotUndef(_)
        | Shape::Sensitive(_)
        | Shape::Variant(_)
        | Shape::Named("Undef") => &[],
        Shape::String(_) | Shape::Exactly(_) | Shape::Enum { .. } | Shape::Pattern(_) => {
            &[DataKind::Text]
        }
        Shape::Integer(_) => &[DataKind::Integer],
        Shape::Float(_) => &[DataKind::Float],
        Shape::Numeric(_) => &[DataKind::Integer, DataKind::Float],
        Shape::Boolean(_) => &[DataKind::Flag],
        Shape::Array(..) | Shape::Tuple(..) => &[DataKind::List],
        Shape::Hash(..) | Shape::Struct(_) => &[DataKind::Map],
        Shape::Collection(_) => &[DataKind::List, DataKind::Map],
        Shape::Named("TargetSpec") => &[DataKind::Text, DataKind::List, DataKind::Map],
        _ => ALL_DATA_KINDS,
    }
}

/// Names the innermost part of a collection that does not match. `path` leads to the collection.
fn wrong_part(data_type: &Type, value: &Puppet, path: &str) -> Option<String> {
    let inside = |key: &Puppet, data_type: &Type, item: &Puppet| {
        (!data_type.matches(item)).then(|| {
            let path = match key.as_str() {
                Some(key) => format!("{path}['{key}']"),
                None => format!("{path}[{key}]"),
            };
            wrong_part(data_type, item, &path)
                .unwrap_or_else(|| format!("{path} must be {data_type}"))
        })
    };
    match (data_type.shape(), value) {
        (Shape::Optional(inner) | Shape::NotUndef(inner), _) => wrong_part(inner, value, path),
        (Shape::Array(data_type, _), Puppet::Array(items)) => (0..)
            .zip(items.iter())
            .find_map(|(index, item)| inside(&Puppet::Integer(index), data_type, item)),
        (Shape::Hash(_, data_type, _), Puppet::Hash(entries)) => {
            entries.iter().find_map(|(key, item)| inside(key, data_type, item))
        }
        (Shape::Struct(members), Puppet::Hash(entries)) => {
            let keys = || members.iter().map(|member| &member.key);
            let mut given = entries.keys().filter_map(Puppet::as_str);
            if let Some(unknown) = given.find(|key| !keys().any(|it| **it == **key)) {
                let hint = did_you_mean(unknown, keys(), "remove it");
                return Some(format!("{path}['{unknown}'] is not a known key; {hint}"));
            }
            members.iter().find_map(|member| {
                let key = Puppet::String(member.key.clone());
                match entries.get(&key) {
                    Some(item) => inside(&key, &member.data_type, item),
                    None => member.required.then(|| format!("{path}['{key}'] is missing")),
                }
            })
        }
        _ => None,
    }
}

impl fmt::Display for ParameterType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
