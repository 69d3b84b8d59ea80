//! Puppet's data types, and whether a value is of one.

mod build;
mod declared;
mod display;
mod relate;
pub mod stdlib;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

pub use build::patterns;
pub use declared::ParameterType;

use super::value::{Regexp, Value, VersionRange};
use super::{eval_error, items};
use crate::model::Result;

#[derive(Clone)]
pub struct Type(Arc<(Shape, (usize, usize))>);

pub type Size = RangeInclusive<i64>;
const ANY_SIZE: Size = 0..=i64::MAX;

pub enum Shape {
    Any,
    NotUndef(Type),
    Optional(Type),
    Variant(Vec<Type>),
    Boolean(Option<bool>),
    Integer(RangeInclusive<i64>),
    Float(RangeInclusive<f64>),
    Numeric(RangeInclusive<f64>),
    String(Size),
    /// The type of one string.
    Exactly(Arc<str>),
    Enum {
        words: Vec<Arc<str>>,
        any_case: bool,
    },
    Pattern(Vec<Regexp>),
    Collection(Size),
    Array(Type, Size),
    Hash(Type, Type, Size),
    /// The last type serves for any further items.
    Tuple(Vec<Type>, Size),
    Struct(Vec<StructMember>),
    Sensitive(Type),
    /// `Type[T]`
    Meta(Type),
    /// The types of its kind and of its issue code.
    Error(Vec<Type>),
    SemVer(Vec<Arc<VersionRange>>),
    /// `Regexp`, `Timestamp`, `Timespan`, `Iterable` or `Callable`, with parameters.
    Narrowed(&'static str, Vec<Value>),
    /// One that takes no parameters, such as `Data` or `Target`.
    Named(&'static str),
    /// Filled in once its definition has been read, which lets it refer to itself.
    Alias(String, OnceLock<Type>),
}

pub struct StructMember {
    key: Arc<str>,
    required: bool,
    kind: Type,
}

impl From<Shape> for Type {
    fn from(shape: Shape) -> Self {
        let add = |(depth, size): (usize, usize), part: &Type| {
            (depth.max(part.extent().0 + 1), size.saturating_add(part.extent().1))
        };
        let extent = shape.parts().into_iter().fold((0, size_of::<Shape>()), add);
        Self(Arc::new((shape, extent)))
    }
}

impl Shape {
    fn parts(&self) -> Vec<&Type> {
        match self {
            Self::NotUndef(one)
            | Self::Optional(one)
            | Self::Array(one, _)
            | Self::Sensitive(one)
            | Self::Meta(one) => vec![one],
            Self::Variant(all) | Self::Tuple(all, _) | Self::Error(all) => all.iter().collect(),
            Self::Hash(keys, values, _) => vec![keys, values],
            Self::Narrowed(_, all) => all
                .iter()
                .filter_map(|it| if let Value::Type(kind) = it { Some(kind) } else { None })
                .collect(),
            Self::Struct(members) => members.iter().map(|member| &member.kind).collect(),
            _ => Vec::new(),
        }
    }
}

impl Type {
    pub fn any() -> Self {
        Shape::Any.into()
    }

    /// That of what it stands for, if it is an alias.
    pub fn shape(&self) -> &Shape {
        match &self.0.0 {
            Shape::Alias(_, body) if let Some(body) = body.get() => body.shape(),
            shape => shape,
        }
    }

    /// Its depth and its size.
    pub fn extent(&self) -> (usize, usize) {
        match &self.0.0 {
            Shape::Alias(_, body) if let Some(body) = body.get() => body.0.1,
            _ => self.0.1,
        }
    }

    pub(super) fn alias(name: &str) -> Self {
        Shape::Alias(name.to_owned(), OnceLock::new()).into()
    }

    pub(super) fn define(&self, body: Type) -> Result<()> {
        if body.has_alternative(&|it| std::ptr::eq(it, &self.0.0)) {
            let hint = "an alias may refer to itself only inside an Array, Hash, Tuple or Struct";
            return Err(eval_error(format!("the type {self} stands for itself"), hint));
        }
        if let Shape::Alias(_, slot) = &self.0.0 {
            slot.get_or_init(|| body);
        }
        Ok(())
    }

    /// Whether this type, or one of the choices that it stands for, passes the test.
    fn has_alternative(&self, test: &impl Fn(&Shape) -> bool) -> bool {
        test(self.shape())
            || match self.shape() {
                Shape::Optional(inner) | Shape::NotUndef(inner) | Shape::Sensitive(inner) => {
                    inner.has_alternative(test)
                }
                Shape::Variant(choices) => {
                    choices.iter().any(|choice| choice.has_alternative(test))
                }
                _ => false,
            }
    }

    pub fn matches(&self, value: &Value) -> bool {
        let fits = |size: &Size, length: usize| size.contains(&(length as i64));
        match (self.shape(), value) {
            (Shape::Any, _) | (Shape::Optional(_), Value::Undef) => true,
            (Shape::NotUndef(_), Value::Undef) => false,
            (Shape::Optional(inner) | Shape::NotUndef(inner), _) => inner.matches(value),
            (Shape::Variant(choices), _) => choices.iter().any(|choice| choice.matches(value)),
            (Shape::Boolean(wanted), Value::Bool(flag)) => wanted.is_none_or(|it| it == *flag),
            (Shape::Integer(range), Value::Integer(number)) => range.contains(number),
            (Shape::Numeric(range), Value::Integer(number)) => range.contains(&(*number as f64)),
            (Shape::Float(range) | Shape::Numeric(range), Value::Float(number)) => {
                range.contains(number)
            }
            (Shape::String(size), Value::String(text)) => fits(size, text.chars().count()),
            (Shape::Exactly(wanted), Value::String(text)) => wanted == text,
            (Shape::Enum { words, any_case }, Value::String(text)) => {
                words.is_empty()
                    || words
                        .iter()
                        .any(|word| word == text || (*any_case && word.eq_ignore_ascii_case(text)))
            }
            // A match that meets the backtracking limit is no match.
            (Shape::Pattern(patterns), Value::String(text)) => {
                patterns.is_empty() || patterns.iter().any(|it| it.is_match(text).unwrap_or(false))
            }
            (Shape::Collection(size), Value::Array(items)) => fits(size, items.len()),
            (Shape::Collection(size), Value::Hash(entries)) => fits(size, entries.len()),
            (Shape::Array(kind, size), Value::Array(items)) => {
                fits(size, items.len()) && items.iter().all(|it| kind.matches(it))
            }
            (Shape::Hash(keys, values, size), Value::Hash(entries)) => {
                fits(size, entries.len())
                    && entries.iter().all(|(key, item)| keys.matches(key) && values.matches(item))
            }
            (Shape::Tuple(kinds, size), Value::Array(items)) => {
                let kind = |index| kinds.get(index).or(kinds.last());
                fits(size, items.len())
                    && items
                        .iter()
                        .enumerate()
                        .all(|(index, item)| kind(index).is_none_or(|it: &Type| it.matches(item)))
            }
            (Shape::Struct(members), Value::Hash(entries)) => {
                let item = |member: &StructMember| entries.get(&Value::String(member.key.clone()));
                members.iter().filter_map(item).count() == entries.len()
                    && members.iter().all(|member| {
                        item(member).map_or(!member.required, |it| member.kind.matches(it))
                    })
            }
            (Shape::Sensitive(inner), Value::Sensitive(secret)) => inner.matches(secret),
            (Shape::Meta(wanted), Value::Type(kind)) => wanted.includes(kind),
            (Shape::Error(wanted), Value::Error(error)) => wanted
                .iter()
                .zip([Some(error.kind.as_str()), error.issue_code.as_deref()])
                .all(|(kind, it)| kind.matches(&it.into())),
            (Shape::SemVer(ranges), Value::SemVer(version)) => {
                ranges.is_empty() || ranges.iter().any(|it| it.contains(version))
            }
            (Shape::Named(name), _) => is_a(name, value),
            (Shape::Narrowed(name, all), _) => {
                is_a(name, value)
                    && match &all[..] {
                        [Value::Type(kind)]
                            if matches!(value, Value::Array(_) | Value::Hash(_)) =>
                        {
                            items(value).is_ok_and(|all| all.iter().all(|it| kind.matches(it)))
                        }
                        // A letter is its own item, so going through these might never end.
                        [Value::Type(kind)] => kind.includes(&Self::of(value, false).generalized()),
                        [regexp @ Value::Regexp(_)] => regexp == value,
                        bounds => bounds
                            .iter()
                            .zip([Ordering::Less, Ordering::Greater])
                            .all(|(bound, beyond)| value.order(bound) != Some(beyond)),
                    }
            }
            _ => false,
        }
    }
}

fn is_a(name: &str, value: &Value) -> bool {
    use Value::{Array, Bool, Float, Hash, Integer, String};
    match (name, value) {
        (
            "Scalar" | "ScalarData" | "Data" | "PlanResult",
            Bool(_) | Integer(_) | Float(_) | String(_),
        ) => true,
        (
            "Scalar",
            Value::Regexp(_)
            | Value::Timestamp(_)
            | Value::Timespan(_)
            | Value::SemVer(_)
            | Value::SemVerRange(_),
        ) => true,
        ("Data" | "PlanResult", Value::Undef)
        | ("RichData", _)
        | ("PlanResult", Value::Error(_)) => true,
        ("Data" | "TargetSpec" | "PlanResult", Array(items)) => {
            items.iter().all(|item| is_a(name, item))
        }
        ("Data" | "PlanResult", Hash(entries)) => {
            entries.iter().all(|(key, item)| key.as_str().is_some() && is_a(name, item))
        }
        ("TargetSpec", String(text)) => !text.is_empty(),
        // A step's results stand for their targets, so that `step.ok_set` can be passed on.
        (
            "TargetSpec" | "PlanResult",
            Value::Target(_) | Value::Result(_) | Value::ResultSet(_),
        ) => true,
        ("Iterable", Value::Type(kind)) => match kind.shape() {
            Shape::Integer(range) => *range.start() > i64::MIN && *range.end() < i64::MAX,
            shape => matches!(shape, Shape::Enum { .. }),
        },
        ("Iterable", _) => {
            matches!(value, Array(_) | Hash(_) | String(_) | Integer(0..) | Value::ResultSet(_))
        }
        _ => value.type_name() == name,
    }
}
