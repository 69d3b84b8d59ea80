//! The type of a task's or a plan's parameter.

use std::fmt;

use super::{Shape, Type};
use crate::model::{Value, did_you_mean};
use crate::puppet::value::Value as Puppet;

/// It displays as it was written.
#[derive(Clone)]
pub struct ParameterType {
    kind: Type,
    text: String,
}

impl ParameterType {
    pub fn new(kind: Type, text: &str) -> Self {
        Self { kind, text: text.to_owned() }
    }

    pub fn any() -> Self {
        Self::new(Type::any(), "Any")
    }

    pub fn built_in(name: &str) -> Option<Self> {
        Some(Self::new(Type::built_in(name)?, name))
    }

    pub fn takes(&self, value: &Puppet) -> bool {
        self.kind.matches(value)
    }

    /// Whether it is sure that they share no value but undef, sensitive or not.
    pub fn excludes(&self, other: &Self) -> bool {
        let has = |kind: &Type, data_kind| {
            kind.has_alternative(&|shape| data_kinds(shape).contains(&data_kind))
        };
        let is_more_than_undef =
            ALL_DATA_KINDS.iter().any(|data_kind| has(&other.kind, *data_kind));
        is_more_than_undef
            && !ALL_DATA_KINDS
                .iter()
                .any(|data_kind| has(&self.kind, *data_kind) && has(&other.kind, *data_kind))
    }

    /// A value that is not wholly known may be of any type.
    pub fn matches(&self, value: &Value) -> bool {
        let value = Puppet::from(value);
        value.unknown().is_some() || self.kind.matches(&value)
    }

    /// `Sensitive[...]`, perhaps inside an `Optional` or among the choices of a `Variant`.
    pub fn is_sensitive(&self) -> bool {
        self.kind.has_alternative(&|shape| matches!(shape, Shape::Sensitive(_)))
    }

    /// Whether it has no choice for a value in the clear, other than undef.
    pub fn is_only_sensitive(&self) -> bool {
        Type::from(Shape::Optional(Shape::Sensitive(Type::any()).into())).includes(&self.kind)
            && self.is_sensitive()
    }

    pub fn is_target_spec(&self) -> bool {
        self.kind.has_alternative(&|shape| matches!(shape, Shape::Named("TargetSpec")))
    }

    /// Whether there is any text that matches.
    pub fn takes_text(&self) -> bool {
        self.kind.has_alternative(&|shape| match shape {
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

    /// What to try instead of a value that does not match.
    pub fn advice(&self, value: &Value) -> Option<String> {
        let scalar = matches!(value, Value::Integer(_) | Value::Float(_) | Value::Bool(_));
        if scalar && self.takes_text() {
            return Some("put the value in quotes, so that it stays text".into());
        }
        let shape = if let Shape::Optional(inner) = self.kind.shape() {
            inner.shape()
        } else {
            self.kind.shape()
        };
        match (shape, value) {
            (Shape::Enum { words, .. }, Value::String(text)) => {
                Some(did_you_mean(text, words, format!("choose from {}", words.join(", "))))
            }
            (_, Value::String(text))
                if (matches!(shape, Shape::Array(..)) || text.contains([',', '[']))
                    && self.kind.has_alternative(&|it| matches!(it, Shape::Array(..))) =>
            {
                Some(r#"a list is written ["a", "b"]; in a shell, quote all of it"#.into())
            }
            (Shape::Float(_), Value::Integer(number)) => Some(format!("write {number}.0")),
            _ => wrong_part(&self.kind, &value.into(), ""),
        }
    }
}

/// Of data, as which every value can travel.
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

/// Those of the shape itself, and not of the choices that it stands for.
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
fn wrong_part(kind: &Type, value: &Puppet, path: &str) -> Option<String> {
    let inside = |key: &Puppet, kind: &Type, item: &Puppet| {
        (!kind.matches(item)).then(|| {
            let path = match key.as_str() {
                Some(key) => format!("{path}['{key}']"),
                None => format!("{path}[{key}]"),
            };
            wrong_part(kind, item, &path).unwrap_or_else(|| format!("{path} must be {kind}"))
        })
    };
    match (kind.shape(), value) {
        (Shape::Optional(inner) | Shape::NotUndef(inner), _) => wrong_part(inner, value, path),
        (Shape::Array(kind, _), Puppet::Array(items)) => (0..)
            .zip(items.iter())
            .find_map(|(index, item)| inside(&Puppet::Integer(index), kind, item)),
        (Shape::Hash(_, kind, _), Puppet::Hash(entries)) => {
            entries.iter().find_map(|(key, item)| inside(key, kind, item))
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
                    Some(item) => inside(&key, &member.kind, item),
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
