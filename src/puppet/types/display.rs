//! Writes a type as Puppet does.

use std::fmt;
use std::ops::RangeInclusive;

use super::{ANY_SIZE, Shape, Size, StructMember, Type};
use crate::puppet::value::Value;

impl Type {
    /// Returns the type's name, without its parameters.
    pub fn name(&self) -> &str {
        match &self.0.shape {
            Shape::Any => "Any",
            Shape::NotUndef(_) => "NotUndef",
            Shape::Optional(_) => "Optional",
            Shape::Variant(_) => "Variant",
            Shape::Boolean(_) => "Boolean",
            Shape::Integer(_) => "Integer",
            Shape::Float(_) => "Float",
            Shape::Numeric(_) => "Numeric",
            Shape::String(_) | Shape::Exactly(_) => "String",
            Shape::Enum { .. } => "Enum",
            Shape::Pattern(_) => "Pattern",
            Shape::Collection(_) => "Collection",
            Shape::Array(..) => "Array",
            Shape::Hash(..) => "Hash",
            Shape::Tuple(..) => "Tuple",
            Shape::Struct(_) => "Struct",
            Shape::Sensitive(_) => "Sensitive",
            Shape::Meta(_) => "Type",
            Shape::Error(_) => "Error",
            Shape::SemVer(_) => "SemVer",
            Shape::Named(name) | Shape::Narrowed(name, _) => name,
            Shape::Alias(name, _) => name,
        }
    }

    /// Returns the type's name, looking through any alias.
    pub fn base_name(&self) -> &str {
        match &self.0.shape {
            Shape::Alias(_, body) if let Some(body) = body.get() => body.base_name(),
            _ => self.name(),
        }
    }

    fn parameters(&self) -> Vec<String> {
        let is_any = |data_type: &Type| matches!(data_type.0.shape, Shape::Any);
        let word = |data_type: &Type| match &data_type.0.shape {
            Shape::Exactly(word) => Value::String(word.clone()).code(),
            _ => data_type.to_string(),
        };
        let parts = || self.0.shape.parts().into_iter().map(Type::to_string);
        match &self.0.shape {
            Shape::NotUndef(one)
            | Shape::Optional(one)
            | Shape::Sensitive(one)
            | Shape::Meta(one)
                if is_any(one) =>
            {
                Vec::new()
            }
            Shape::NotUndef(one) | Shape::Optional(one) => vec![word(one)],
            Shape::Narrowed(_, all) => all
                .iter()
                .map(|it| match it {
                    Value::Timestamp(_) | Value::Timespan(_) => format!("'{it}'"),
                    _ => it.code(),
                })
                .collect(),
            Shape::Error(all) => all.iter().map(word).collect(),
            Shape::Boolean(flag) => flag.iter().map(bool::to_string).collect(),
            Shape::Integer(range) => bounds(range, i64::MIN, i64::MAX),
            Shape::Float(range) | Shape::Numeric(range) => {
                bounds(range, f64::NEG_INFINITY, f64::INFINITY)
            }
            Shape::String(size) | Shape::Collection(size) => sizes(size),
            Shape::Enum { words, any_case } => {
                let mut words =
                    Vec::from_iter(words.iter().map(|word| Value::String(word.clone()).code()));
                words.sort();
                words.dedup();
                words.into_iter().chain(any_case.then(|| "true".into())).collect()
            }
            Shape::Pattern(patterns) => {
                patterns.iter().map(|it| Value::Regexp(it.clone()).code()).collect()
            }
            Shape::Array(_, size) | Shape::Hash(_, _, size) if *size == (0..=0) => sizes(size),
            Shape::Array(_, size) | Shape::Hash(_, _, size)
                if *size == ANY_SIZE && self.0.shape.parts().into_iter().all(is_any) =>
            {
                Vec::new()
            }
            Shape::Tuple(all, size) if *size == ANY_SIZE && !all.is_empty() => {
                parts().chain(["0".into()]).collect()
            }
            Shape::Tuple(all, size) if *size == (all.len() as i64..=all.len() as i64) => {
                parts().collect()
            }
            Shape::Array(_, size) | Shape::Hash(_, _, size) | Shape::Tuple(_, size) => {
                parts().chain(sizes(size)).collect()
            }
            Shape::Struct(members) if !members.is_empty() => {
                vec![format!("{{{}}}", Vec::from_iter(members.iter().map(member)).join(", "))]
            }
            Shape::SemVer(ranges) => {
                ranges.iter().map(|range| Value::from(&*range.text).code()).collect()
            }
            _ => parts().collect(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parameters().as_slice() {
            [] => f.write_str(self.name()),
            parameters => write!(f, "{}[{}]", self.name(), parameters.join(", ")),
        }
    }
}

fn member(StructMember { key, required, data_type }: &StructMember) -> String {
    let key = Value::String(key.clone()).code();
    match (required, data_type.matches(&Value::Undef)) {
        (true, true) => format!("NotUndef[{key}] => {data_type}"),
        (false, false) => format!("Optional[{key}] => {data_type}"),
        _ => format!("{key} => {data_type}"),
    }
}

fn sizes(size: &Size) -> Vec<String> {
    if *size == ANY_SIZE { Vec::new() } else { bounds(size, -1, i64::MAX) }
}

fn bounds<T: PartialEq + Copy + Into<Value>>(
    range: &RangeInclusive<T>,
    lowest: T,
    highest: T,
) -> Vec<String> {
    let text = |bound: &T| Into::<Value>::into(*bound).to_string();
    let start = if *range.start() == lowest { "default".into() } else { text(range.start()) };
    if *range.end() != highest {
        vec![start, text(range.end())]
    } else if *range.start() != lowest {
        vec![start]
    } else {
        Vec::new()
    }
}
