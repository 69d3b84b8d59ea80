//! Compares types with one another, and infers the type of a value.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{ANY_SIZE, Shape, Size, StructMember, Type};
use crate::puppet::value::Value;

/// How many aliases a comparison follows. Recursive ones that still agree by then count as equal.
const MAX_ALIAS_HOPS: usize = 6;

impl Type {
    /// Returns whether every value of the other type is also of this one.
    pub fn includes(&self, other: &Self) -> bool {
        self.covers(other, 0)
    }

    /// Does the work of `includes`. `hops` counts the aliases that have been followed.
    fn covers(&self, other: &Self, hops: usize) -> bool {
        let hops = hops
            + usize::from(matches!(
                (&self.0.shape, &other.0.shape),
                (Shape::Alias(..), _) | (_, Shape::Alias(..))
            ));
        if Arc::ptr_eq(&self.0, &other.0) || hops > MAX_ALIAS_HOPS {
            return true;
        }
        let covers = |data_type: &Type, other: &Type| data_type.covers(other, hops);
        let all = |others: Vec<&Type>| others.into_iter().all(|other| covers(self, other));
        let is = |names: &[&str]| names.contains(&other.base_name());
        let is_scalar_data = || {
            is(&[
                "Boolean",
                "Integer",
                "Float",
                "Numeric",
                "String",
                "Enum",
                "Pattern",
                "ScalarData",
            ])
        };
        match (self.shape(), other.shape()) {
            (Shape::Any, _) => true,
            (Shape::Named(a), Shape::Named(b) | Shape::Narrowed(b, _)) if a == b => true,
            (Shape::Narrowed(a, ours), Shape::Narrowed(b, theirs)) => {
                a == b
                    && ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|pair| match pair {
                        (Value::Type(our), Value::Type(their)) => covers(our, their),
                        (our, their) => our == their,
                    })
            }
            (_, Shape::Variant(choices)) => all(choices.iter().collect()),
            (_, Shape::Optional(inner)) => self.matches(&Value::Undef) && covers(self, inner),
            (_, Shape::Named("Undef")) => self.matches(&Value::Undef),
            (_, Shape::Exactly(word)) => self.matches(&Value::String(word.clone())),
            (_, Shape::Enum { words, any_case: false }) if !words.is_empty() => {
                words.iter().all(|it| self.matches(&Value::String(it.clone())))
            }
            (Shape::NotUndef(a), Shape::NotUndef(b))
            | (Shape::Sensitive(a), Shape::Sensitive(b))
            | (Shape::Meta(a), Shape::Meta(b)) => covers(a, b),
            (_, Shape::NotUndef(inner)) => covers(self, inner),
            (Shape::NotUndef(inner), _) => !other.matches(&Value::Undef) && covers(inner, other),
            (Shape::Optional(inner), _) => covers(inner, other),
            (Shape::Variant(choices), _) => choices.iter().any(|choice| covers(choice, other)),
            (Shape::Boolean(a), Shape::Boolean(b)) => a.is_none() || a == b,
            (Shape::Integer(a), Shape::Integer(b)) | (Shape::String(a), Shape::String(b)) => {
                spans(a, b)
            }
            (Shape::Float(a), Shape::Float(b))
            | (Shape::Numeric(a), Shape::Float(b) | Shape::Numeric(b)) => spans(a, b),
            (Shape::Numeric(a), Shape::Integer(b)) => {
                spans(a, &(*b.start() as f64..=*b.end() as f64))
            }
            (Shape::String(size), Shape::Pattern(_) | Shape::Enum { .. }) => *size == ANY_SIZE,
            (Shape::Pattern(a), Shape::Pattern(b)) if !a.is_empty() => {
                !b.is_empty() && b.iter().all(|b| a.iter().any(|a| a.source() == b.source()))
            }
            (Shape::Pattern(none), _) if none.is_empty() => is(&["String", "Enum", "Pattern"]),
            (Shape::Enum { words, .. }, _) if words.is_empty() => {
                is(&["String", "Enum", "Pattern"])
            }
            (Shape::Collection(a), _) => other.size().is_some_and(|b| spans(a, &b)),
            (Shape::Array(item, a), Shape::Array(_, b) | Shape::Tuple(_, b)) => {
                spans(a, b)
                    && (*b.end() == 0
                        || other.shape().parts().into_iter().all(|it| covers(item, it)))
            }
            (Shape::Tuple(items, a), Shape::Array(_, b) | Shape::Tuple(_, b)) => {
                let others = other.shape().parts();
                let pair = |index: usize| {
                    items.get(index).or(items.last()).zip(others.get(index).or(others.last()))
                };
                spans(a, b)
                    && (0..items.len().max(others.len()))
                        .filter_map(pair)
                        .all(|(a, b)| covers(a, b))
            }
            (Shape::Hash(key, item, a), Shape::Hash(keys, items, b)) => {
                spans(a, b) && (*b.end() == 0 || (covers(key, keys) && covers(item, items)))
            }
            (Shape::Hash(key, item, a), Shape::Struct(members)) => {
                other.size().is_some_and(|b| spans(a, &b))
                    && members.iter().all(|it| {
                        key.matches(&Value::String(it.key.clone())) && covers(item, &it.data_type)
                    })
            }
            (Shape::Struct(ours), Shape::Struct(theirs)) => {
                let fits =
                    |our: &StructMember| match theirs.iter().find(|their| their.key == our.key) {
                        Some(their) => {
                            (their.required || !our.required)
                                && covers(&our.data_type, &their.data_type)
                        }
                        None => !our.required,
                    };
                ours.iter().all(fits)
                    && theirs.iter().all(|their| ours.iter().any(|our| our.key == their.key))
            }
            (Shape::Error(a), Shape::Error(b)) => {
                a.len() <= b.len() && a.iter().zip(b).all(|(a, b)| covers(a, b))
            }
            (Shape::SemVer(a), Shape::SemVer(b)) => a.is_empty() || a == b,
            (Shape::Named("Data"), Shape::Hash(keys, items, size)) => {
                *size.end() == 0
                    || (Self::from(Shape::String(ANY_SIZE)).includes(keys) && covers(self, items))
            }
            (Shape::Named("Data" | "TargetSpec"), Shape::Array(..) | Shape::Tuple(..))
            | (Shape::Named("Data"), Shape::Struct(_)) => {
                other.size() == Some(0..=0) || all(other.shape().parts())
            }
            (Shape::Named("Data" | "ScalarData"), _) => is_scalar_data(),
            (Shape::Named("Scalar"), _) => {
                is_scalar_data() || is(&["Regexp", "Timestamp", "Timespan", "SemVer"])
            }
            (Shape::Named("TargetSpec"), _) => is(&["Target", "String"]),
            (Shape::Named("Iterable"), _) => other.size().is_some() || is(&["String"]),
            (Shape::Named("RichData"), _) => !is(&["Any"]),
            _ => false,
        }
    }

    /// Returns the lengths that a collection of this type may have, or `None` for any other type.
    fn size(&self) -> Option<Size> {
        match self.shape() {
            Shape::Collection(size)
            | Shape::Array(_, size)
            | Shape::Hash(_, _, size)
            | Shape::Tuple(_, size) => Some(size.clone()),
            Shape::Struct(members) => {
                Some(members.iter().filter(|it| it.required).count() as i64..=members.len() as i64)
            }
            _ => None,
        }
    }

    /// Infers the type of a value. With `is_detailed`, each item of a collection keeps its own
    /// type.
    pub fn of(value: &Value, is_detailed: bool) -> Self {
        let of = |item: &Value| Self::of(item, is_detailed);
        let exactly = |length: usize| length as i64..=length as i64;
        let shared =
            |items: Vec<Self>| items.into_iter().reduce(Self::common).unwrap_or_else(Self::any);
        Self::from(match value {
            Value::Bool(flag) => Shape::Boolean(Some(*flag)),
            Value::Integer(number) => Shape::Integer(*number..=*number),
            Value::Float(number) => Shape::Float(*number..=*number),
            Value::String(text) => Shape::Exactly(text.clone()),
            Value::Array(items) if is_detailed && !items.is_empty() => {
                Shape::Tuple(items.iter().map(of).collect(), exactly(items.len()))
            }
            Value::Array(items) => {
                Shape::Array(shared(items.iter().map(of).collect()), exactly(items.len()))
            }
            Value::Hash(entries)
                if is_detailed
                    && !entries.is_empty()
                    && entries.keys().all(|key| key.as_str().is_some()) =>
            {
                let member = |(key, item): (&Value, &Value)| StructMember {
                    key: key.to_string().into(),
                    required: true,
                    data_type: of(item),
                };
                Shape::Struct(entries.iter().map(member).collect())
            }
            Value::Hash(entries) => Shape::Hash(
                shared(entries.keys().map(of).collect()),
                shared(entries.values().map(of).collect()),
                exactly(entries.len()),
            ),
            // The exact type of a secret would reveal its value.
            Value::Sensitive(inner) => Shape::Sensitive(Self::of(inner, false).generalized()),
            Value::Type(data_type) => Shape::Meta(data_type.clone()),
            Value::Regexp(_) => Shape::Narrowed("Regexp", vec![value.clone()]),
            other => return Self::built_in(other.type_name()).unwrap_or_else(Self::any),
        })
    }

    /// Returns the type without its bounds and its particular values.
    pub fn generalized(&self) -> Self {
        match self.shape() {
            Shape::Array(item, _) => Shape::Array(item.generalized(), ANY_SIZE).into(),
            Shape::Hash(key, item, _) => {
                Shape::Hash(key.generalized(), item.generalized(), ANY_SIZE).into()
            }
            Shape::Enum { .. } => Shape::String(ANY_SIZE).into(),
            Shape::Optional(inner) => Shape::Optional(inner.generalized()).into(),
            Shape::Boolean(_) | Shape::Integer(_) | Shape::Float(_) | Shape::Exactly(_) => {
                Self::built_in(self.base_name()).unwrap_or_else(Self::any)
            }
            _ => self.clone(),
        }
    }

    /// Returns a narrow type that includes both.
    fn common(self, other: Self) -> Self {
        let hull = |a: &Size, b: &Size| *a.start().min(b.start())..=*a.end().max(b.end());
        match (self.shape(), other.shape()) {
            _ if self.includes(&other) => self,
            _ if other.includes(&self) => other,
            (Shape::Integer(a), Shape::Integer(b)) => Shape::Integer(hull(a, b)).into(),
            (Shape::Float(a), Shape::Float(b)) => {
                Shape::Float(a.start().min(*b.start())..=a.end().max(*b.end())).into()
            }
            (Shape::Array(a, size), Shape::Array(b, other)) => {
                Shape::Array(a.clone().common(b.clone()), hull(size, other)).into()
            }
            (Shape::Hash(a, x, size), Shape::Hash(b, y, other)) => Shape::Hash(
                a.clone().common(b.clone()),
                x.clone().common(y.clone()),
                hull(size, other),
            )
            .into(),
            _ => {
                let mut wider = ["Boolean", "String", "Numeric", "ScalarData", "Scalar", "Data"]
                    .into_iter()
                    .filter_map(Self::built_in);
                wider.find(|it| it.includes(&self) && it.includes(&other)).unwrap_or_else(Self::any)
            }
        }
    }
}

/// Returns whether `outer` contains all of `inner`.
fn spans<T: PartialOrd>(outer: &RangeInclusive<T>, inner: &RangeInclusive<T>) -> bool {
    outer.contains(inner.start()) && outer.contains(inner.end())
}
