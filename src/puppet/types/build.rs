//! Builds the built-in types from their names and parameters.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{ANY_SIZE, Shape, Size, StructMember, Type, stdlib};
use crate::model::{Error, Result, did_you_mean};
use crate::puppet::value::{Regexp, Value, VersionRange};
use crate::puppet::{eval_error, new};

/// Every built-in type, written with the parameters that it takes, as a hint shows it.
const BUILT_IN: &[&str] = &[
    "Any",
    "ApplyResult",
    "Array[Type, min, max]",
    "Binary",
    "Boolean",
    "Callable",
    "Collection[min, max]",
    "ContainerResult",
    "Data",
    "Default",
    "Deferred",
    "Enum[one, 'other']",
    "Error['kind', 'issue code']",
    "Float[min, max]",
    "Future",
    "Hash[KeyType, ValueType, min, max]",
    "Integer[min, max]",
    "Iterable",
    "Iterator",
    "NotUndef[Type]",
    "Numeric[min, max]",
    "Optional[Type]",
    "Pattern[/regex/]",
    "PlanResult",
    "Regexp[/regex/]",
    "Resource",
    "ResourceInstance",
    "Result",
    "ResultSet",
    "RichData",
    "Scalar",
    "ScalarData",
    "SemVer['range']",
    "SemVerRange",
    "Sensitive[Type]",
    "String[min, max]",
    "Struct[{key => Type, Optional[other] => Type}]",
    "Target",
    "TargetSpec",
    "Timespan[min, max]",
    "Timestamp[min, max]",
    "Tuple[Type, Type, min, max]",
    "Type[Type]",
    "URI",
    "Undef",
    "Variant[Type, Type]",
];

fn name_of(usage: &'static str) -> &'static str {
    usage.split('[').next().unwrap_or(usage)
}

impl Type {
    /// Returns the built-in type that has this name, in any case, with no parameters.
    pub fn built_in(name: &str) -> Option<Self> {
        let plain = name.strip_prefix("Boltlib::").unwrap_or(name);
        let name = BUILT_IN
            .iter()
            .copied()
            .map(name_of)
            .find(|known| known.eq_ignore_ascii_case(plain))?;
        Some(shape(name, &[]).unwrap_or(Shape::Named(name)).into())
    }

    /// Returns the error for a name that is neither a built-in type nor an alias.
    pub fn unknown(name: &str) -> Error {
        let hint = match name.to_lowercase().split_once("::") {
            Some(("stdlib", _)) => did_you_mean(
                name,
                stdlib::COMMON.split(' ').map(|it| format!("Stdlib::{it}")),
                "Volley has only the common ones; put the module stdlib on the module path",
            ),
            Some((module, rest)) => {
                format!(
                    "an alias of that name belongs in types/{}.pp of the module '{module}'",
                    rest.replace("::", "/")
                )
            }
            None => did_you_mean(
                name,
                BUILT_IN.iter().copied().map(name_of),
                "the usual types are String, Integer and Boolean",
            ),
        };
        eval_error(format!("unknown type '{name}'"), hint)
    }

    /// Evaluates `Type[parameters]`.
    pub fn with(&self, parameters: &[Value]) -> Result<Self> {
        let name = self.name();
        if let Some(shape) = shape(name, parameters).filter(|_| !parameters.is_empty()) {
            if let Shape::Pattern(patterns) = &shape {
                patterns.iter().try_for_each(|pattern| pattern.compiled().map(drop))?;
            }
            return Ok(shape.into());
        }
        let usage = BUILT_IN
            .iter()
            .find(|usage| name_of(usage) == name)
            .unwrap_or(&"the alias's name alone");
        match parameters.iter().find_map(Value::as_str) {
            Some(word) if usage.contains("Type") => Err(Self::unknown(word)),
            _ => Err(eval_error(
                format!("{name} cannot take these parameters"),
                format!("write {usage}"),
            )),
        }
    }
}

/// Builds the shape of a built-in type. Returns `None` if the parameters do not fit.
fn shape(name: &str, all: &[Value]) -> Option<Shape> {
    let only = || match all {
        [] => Some(Type::any()),
        [Value::String(word)] if ["Optional", "NotUndef"].contains(&name) => {
            Some(Shape::Exactly(word.clone()).into())
        }
        [one] => as_type(one),
        _ => None,
    };
    let (data_types, bounds) =
        all.split_at(all.iter().position(|it| as_type(it).is_none()).unwrap_or(all.len()));
    let data_types = Vec::from_iter(data_types.iter().filter_map(as_type));
    Some(match (name, all) {
        ("Any", []) => Shape::Any,
        ("Boolean", []) => Shape::Boolean(None),
        ("Boolean", [Value::Bool(flag)]) => Shape::Boolean(Some(*flag)),
        ("Integer", _) => Shape::Integer(integers(all, i64::MIN)?),
        ("Float", _) => {
            Shape::Float(range(all, f64::NEG_INFINITY, f64::INFINITY, Value::as_number)?)
        }
        ("Numeric", _) => {
            Shape::Numeric(range(all, f64::NEG_INFINITY, f64::INFINITY, Value::as_number)?)
        }
        ("String", _) => Shape::String(size(all)?),
        ("Collection", _) => Shape::Collection(size(all)?),
        ("Enum", [words @ .., Value::Bool(any_case)]) => {
            Shape::Enum { words: strings(words)?, any_case: *any_case }
        }
        ("Enum", _) => Shape::Enum { words: strings(all)?, any_case: false },
        ("Pattern", _) => Shape::Pattern(
            Value::flatten(all).iter().map(patterns).collect::<Option<Vec<_>>>()?.concat(),
        ),
        ("Optional", _) => Shape::Optional(only()?),
        ("NotUndef", _) => Shape::NotUndef(only()?),
        ("Sensitive", _) => Shape::Sensitive(only()?),
        ("Type", _) => Shape::Meta(only()?),
        ("Iterable" | "Iterator", []) => Shape::Named("Iterable"),
        ("Iterable" | "Iterator", [Value::Type(_)]) => Shape::Narrowed("Iterable", all.to_vec()),
        ("Callable", [_, ..]) => {
            Shape::Narrowed("Callable", data_types.into_iter().map(Value::Type).collect())
        }
        ("Regexp", [one]) => Shape::Narrowed("Regexp", vec![Value::Regexp(Regexp::of(one)?)]),
        ("Timestamp" | "Timespan", [_] | [_, _]) => {
            let plain = Type::built_in(name)?;
            let bound = |it: &Value| match it {
                Value::Default => Some(Value::Default),
                _ => new(&plain, std::slice::from_ref(it)).ok(),
            };
            Shape::Narrowed(
                if name == "Timespan" { "Timespan" } else { "Timestamp" },
                all.iter().map(bound).collect::<Option<_>>()?,
            )
        }
        ("Variant", _) => {
            Shape::Variant(Value::flatten(all).iter().map(as_type).collect::<Option<_>>()?)
        }
        ("Array", [Value::Type(item), bounds @ ..]) => Shape::Array(item.clone(), size(bounds)?),
        ("Array", _) => Shape::Array(Type::any(), size(all)?),
        ("Hash", [Value::Type(key), Value::Type(item), bounds @ ..]) => {
            Shape::Hash(key.clone(), item.clone(), size(bounds)?)
        }
        ("Hash", _) if data_types.is_empty() => Shape::Hash(Type::any(), Type::any(), size(all)?),
        ("Tuple", []) => Shape::Tuple(data_types, ANY_SIZE),
        ("Tuple", _) if bounds.is_empty() => {
            Shape::Tuple(data_types, all.len() as i64..=all.len() as i64)
        }
        ("Tuple", _) => Shape::Tuple(data_types, size(bounds)?),
        ("Struct", []) => Shape::Struct(Vec::new()),
        ("Struct", [Value::Hash(entries)]) => {
            Shape::Struct(entries.iter().map(member).collect::<Option<_>>()?)
        }
        ("Error", [] | [_] | [_, _]) => {
            Shape::Error(all.iter().map(matcher).collect::<Option<_>>()?)
        }
        ("SemVer", _) => Shape::SemVer(all.iter().map(versions).collect::<Option<_>>()?),
        _ => return None,
    })
}

fn as_type(value: &Value) -> Option<Type> {
    if let Value::Type(data_type) = value { Some(data_type.clone()) } else { None }
}

/// Returns the type that a parameter of `Error[...]` stands for.
fn matcher(value: &Value) -> Option<Type> {
    match value {
        Value::String(word) => Some(Shape::Exactly(word.clone()).into()),
        Value::Regexp(pattern) => Some(Shape::Pattern(vec![pattern.clone()]).into()),
        Value::Default | Value::Undef => Some(Type::any()),
        other => as_type(other),
    }
}

fn versions(value: &Value) -> Option<Arc<VersionRange>> {
    match value {
        Value::SemVerRange(range) => Some(range.clone()),
        other => VersionRange::parse(other.as_str()?).map(Arc::new),
    }
}

/// Returns the regular expressions that a string, a regular expression or a type stands for.
pub fn patterns(value: &Value) -> Option<Vec<Regexp>> {
    match as_type(value).as_ref().map(Type::shape) {
        Some(Shape::Pattern(patterns)) => Some(patterns.clone()),
        Some(Shape::Narrowed("Regexp", all)) => all.iter().map(Regexp::of).collect(),
        _ => Some(vec![Regexp::of(value)?]),
    }
}

/// Reads one entry of a `Struct` type. A plain key is optional if its type admits undef, and
/// `Optional[key]` or `NotUndef[key]` overrides that.
fn member((key, item): (&Value, &Value)) -> Option<StructMember> {
    let data_type = as_type(item)?;
    let (key, required) = match key {
        Value::String(key) => (key, !data_type.matches(&Value::Undef)),
        Value::Type(key) => match key.shape() {
            Shape::Optional(inner) if let Shape::Exactly(key) = inner.shape() => (key, false),
            Shape::NotUndef(inner) if let Shape::Exactly(key) = inner.shape() => (key, true),
            _ => return None,
        },
        _ => return None,
    };
    Some(StructMember { key: key.clone(), required, data_type })
}

fn strings(values: &[Value]) -> Option<Vec<Arc<str>>> {
    Value::flatten(values).iter().map(|word| word.as_str().map(Arc::from)).collect()
}

fn size(bounds: &[Value]) -> Option<Size> {
    match bounds {
        [Value::Type(data_type)] if let Shape::Integer(range) = data_type.shape() => {
            Some(*range.start().max(&0)..=*range.end())
        }
        _ => integers(bounds, 0),
    }
}

fn integers(bounds: &[Value], lowest: i64) -> Option<Size> {
    range(bounds, lowest, i64::MAX, |bound| {
        if let Value::Integer(number) = bound { Some(*number) } else { None }
    })
}

/// Reads up to two bounds. One that is missing or `default` leaves that end open.
fn range<T: PartialOrd>(
    bounds: &[Value],
    lowest: T,
    highest: T,
    number: impl Fn(&Value) -> Option<T>,
) -> Option<RangeInclusive<T>> {
    let bound = |index: usize, open: T| match bounds.get(index) {
        None | Some(Value::Default) => Some(open),
        Some(bound) => number(bound),
    };
    Some(bound(0, lowest)?..=bound(1, highest)?)
        .filter(|range| bounds.len() <= 2 && !range.is_empty())
}
