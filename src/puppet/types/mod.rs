//! Represents Puppet's data types, and tests whether a value is of one.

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

use super::value::{Extent, Regexp, Value, VersionRange};
use super::{eval_error, items};
use crate::model::Result;

/// A Puppet data type, such as `Array[String, 1]`, with its extent. Clones share their content.
#[derive(Clone)]
pub struct Type(Arc<TypeData>);

/// The contents of a `Type`.
struct TypeData {
    /// The shape as it was written, which may be an alias.
    shape: Shape,
    extent: Extent,
}

/// The lengths that a string or a collection may have.
pub type Size = RangeInclusive<i64>;
const ANY_SIZE: Size = 0..=i64::MAX;

/// The forms that a type can have, each with its parameters.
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
    /// The type of which this string is the only value.
    Exactly(Arc<str>),
    Enum {
        words: Vec<Arc<str>>,
        any_case: bool,
    },
    Pattern(Vec<Regexp>),
    Collection(Size),
    Array(Type, Size),
    Hash(Type, Type, Size),
    /// The types of the items by position. The last type serves for any further items.
    Tuple(Vec<Type>, Size),
    Struct(Vec<StructMember>),
    Sensitive(Type),
    /// `Type[T]`, whose values are types.
    Meta(Type),
    /// An `Error`, with the types of its kind and of its issue code, as far as they are given.
    Error(Vec<Type>),
    SemVer(Vec<Arc<VersionRange>>),
    /// `Regexp`, `Timestamp`, `Timespan`, `Iterable` or `Callable`, with parameters.
    Narrowed(&'static str, Vec<Value>),
    /// A built-in type without parameters, such as `Data` or `Target`.
    Named(&'static str),
    /// A type alias. Its body is filled in once it has been loaded, which lets it refer to itself.
    Alias(String, OnceLock<Type>),
}

/// One key of a `Struct` type, with the type of its value.
pub struct StructMember {
    key: Arc<str>,
    required: bool,
    data_type: Type,
}

impl From<Shape> for Type {
    fn from(shape: Shape) -> Self {
        let own = Extent { depth: 0, size: size_of::<Shape>() };
        let extent = shape.parts().into_iter().map(Type::extent).fold(own, Extent::with_part);
        Self(Arc::new(TypeData { shape, extent }))
    }
}

impl Shape {
    /// Returns the types among the parameters.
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
                .filter_map(
                    |it| if let Value::Type(data_type) = it { Some(data_type) } else { None },
                )
                .collect(),
            Self::Struct(members) => members.iter().map(|member| &member.data_type).collect(),
            _ => Vec::new(),
        }
    }
}

impl Type {
    pub fn any() -> Self {
        Shape::Any.into()
    }

    /// Returns the type's shape, looking through any alias.
    pub fn shape(&self) -> &Shape {
        match &self.0.shape {
            Shape::Alias(_, body) if let Some(body) = body.get() => body.shape(),
            shape => shape,
        }
    }

    /// Returns the type's depth and size, which count towards the limits on values.
    pub fn extent(&self) -> Extent {
        match &self.0.shape {
            Shape::Alias(_, body) if let Some(body) = body.get() => body.0.extent,
            _ => self.0.extent,
        }
    }

    /// Makes an alias that has no body until `define` is called.
    pub(super) fn alias(name: &str) -> Self {
        Shape::Alias(name.to_owned(), OnceLock::new()).into()
    }

    /// Gives an alias its body, and fails if that would make the alias stand for itself.
    pub(super) fn define(&self, body: Type) -> Result<()> {
        if body.has_alternative(&|it| std::ptr::eq(it, &self.0.shape)) {
            let hint = "an alias may refer to itself only inside an Array, Hash, Tuple or Struct";
            return Err(eval_error(format!("the type {self} stands for itself"), hint));
        }
        if let Shape::Alias(_, slot) = &self.0.shape {
            slot.get_or_init(|| body);
        }
        Ok(())
    }

    /// Returns whether the test passes for this type, or for one of the alternatives that an
    /// `Optional`, a `NotUndef`, a `Sensitive` or a `Variant` holds.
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

    /// Returns whether the two types are certain to be the same, as when one declaration has been
    /// evaluated twice. For the rarer shapes, it may say no although they are.
    pub(super) fn is_identical(&self, other: &Self) -> bool {
        use Shape::{
            Any, Array, Enum, Hash, Integer, Named, NotUndef, Optional, Pattern, String, Struct,
            Variant,
        };
        fn all_pairs<T>(a: &[T], b: &[T], test: impl Fn(&T, &T) -> bool) -> bool {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| test(a, b))
        }
        Arc::ptr_eq(&self.0, &other.0)
            || match (&self.0.shape, &other.0.shape) {
                (Any, Any) => true,
                (Named(a), Named(b)) => a == b,
                (String(a), String(b)) | (Integer(a), Integer(b)) => a == b,
                (Optional(a), Optional(b)) | (NotUndef(a), NotUndef(b)) => a.is_identical(b),
                (Variant(a), Variant(b)) => all_pairs(a, b, Self::is_identical),
                (Pattern(a), Pattern(b)) => all_pairs(a, b, |a, b| a.source() == b.source()),
                (Enum { words: a, any_case: a_case }, Enum { words: b, any_case: b_case }) => {
                    a == b && a_case == b_case
                }
                (Array(a, a_size), Array(b, b_size)) => a.is_identical(b) && a_size == b_size,
                (Hash(a_keys, a, a_size), Hash(b_keys, b, b_size)) => {
                    a_keys.is_identical(b_keys) && a.is_identical(b) && a_size == b_size
                }
                (Struct(a), Struct(b)) => all_pairs(a, b, |a, b| {
                    a.key == b.key
                        && a.required == b.required
                        && a.data_type.is_identical(&b.data_type)
                }),
                _ => false,
            }
    }

    /// Returns whether the value is of this type.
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
            (Shape::Array(data_type, size), Value::Array(items)) => {
                fits(size, items.len())
                    && items.check_once(self, || items.iter().all(|it| data_type.matches(it)))
            }
            (Shape::Hash(keys, values, size), Value::Hash(entries)) => {
                let check =
                    || entries.iter().all(|(key, item)| keys.matches(key) && values.matches(item));
                fits(size, entries.len()) && entries.check_once(self, check)
            }
            (Shape::Tuple(data_types, size), Value::Array(items)) => {
                let data_type = |index| data_types.get(index).or(data_types.last());
                fits(size, items.len())
                    && items.iter().enumerate().all(|(index, item)| {
                        data_type(index).is_none_or(|it: &Type| it.matches(item))
                    })
            }
            (Shape::Struct(members), Value::Hash(entries)) => {
                let item = |member: &StructMember| entries.get(&Value::String(member.key.clone()));
                members.iter().filter_map(item).count() == entries.len()
                    && members.iter().all(|member| {
                        item(member).map_or(!member.required, |it| member.data_type.matches(it))
                    })
            }
            (Shape::Sensitive(inner), Value::Sensitive(secret)) => inner.matches(secret),
            (Shape::Meta(wanted), Value::Type(data_type)) => wanted.includes(data_type),
            (Shape::Error(wanted), Value::Error(error)) => wanted
                .iter()
                .zip([Some(error.kind.as_str()), error.issue_code.as_deref()])
                .all(|(data_type, it)| data_type.matches(&it.into())),
            (Shape::SemVer(ranges), Value::SemVer(version)) => {
                ranges.is_empty() || ranges.iter().any(|it| it.contains(version))
            }
            (Shape::Named(name), Value::Array(items)) => {
                items.check_once(self, || is_a(name, value))
            }
            (Shape::Named(name), Value::Hash(entries)) => {
                entries.check_once(self, || is_a(name, value))
            }
            (Shape::Named(name), _) => is_a(name, value),
            (Shape::Narrowed(name, parameters), _) => {
                is_a(name, value) && fits_parameters(value, parameters)
            }
            _ => false,
        }
    }
}

/// Returns whether the value meets the parameters of a `Shape::Narrowed`.
fn fits_parameters(value: &Value, parameters: &[Value]) -> bool {
    match parameters {
        [Value::Type(item_type)] if matches!(value, Value::Array(_) | Value::Hash(_)) => {
            items(value).is_ok_and(|items| items.iter().all(|item| item_type.matches(item)))
        }
        // A one-letter string is its own item, so a walk through the items might never end.
        [Value::Type(item_type)] => item_type.includes(&Type::of(value, false).generalized()),
        [regexp @ Value::Regexp(_)] => regexp == value,
        bounds => bounds
            .iter()
            .zip([Ordering::Less, Ordering::Greater])
            .all(|(bound, beyond)| value.order(bound) != Some(beyond)),
    }
}

/// Returns whether the value is of the built-in type that has this name and no parameters.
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
        | ("PlanResult", Value::Error(_) | Value::ResourceInstance(_)) => true,
        ("Data" | "TargetSpec" | "PlanResult", Array(items)) => {
            items.iter().all(|item| is_a(name, item))
        }
        ("Data" | "PlanResult", Hash(entries)) => {
            entries.iter().all(|(key, item)| key.as_str().is_some() && is_a(name, item))
        }
        ("TargetSpec", String(text)) => !text.is_empty(),
        ("TargetSpec", Value::Result(result)) if result.is_of_container() => false,
        // A step's results stand for their targets, so that `step.ok_set` can be passed on.
        (
            "TargetSpec" | "PlanResult",
            Value::Target(_) | Value::Result(_) | Value::ResultSet(_),
        ) => true,
        ("Iterable", Value::Type(data_type)) => match data_type.shape() {
            Shape::Integer(range) => *range.start() > i64::MIN && *range.end() < i64::MAX,
            shape => matches!(shape, Shape::Enum { .. }),
        },
        ("Iterable", _) => {
            matches!(value, Array(_) | Hash(_) | String(_) | Integer(0..) | Value::ResultSet(_))
        }
        _ => value.type_name() == name,
    }
}
