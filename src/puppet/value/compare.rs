//! Compares values. Puppet has three kinds of equality: the strict one of a hash's keys, which is
//! Rust's `==` here, the operator's, which is `equals`, and that of functions, which is `is_same`.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::Value;

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Undef, Self::Undef) | (Self::Default, Self::Default) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Regexp(a), Self::Regexp(b)) => a.source() == b.source(),
            (Self::Array(a), Self::Array(b)) | (Self::Deferred(a), Self::Deferred(b)) => **a == **b,
            (Self::ResourceInstance(a), Self::ResourceInstance(b)) => {
                a.target.name == b.target.name && a.reference() == b.reference()
            }
            (Self::Hash(a), Self::Hash(b)) => **a == **b,
            (Self::Sensitive(a), Self::Sensitive(b)) => a == b,
            (Self::Type(a), Self::Type(b)) => a.includes(b) && b.includes(a),
            (Self::Timestamp(a), Self::Timestamp(b)) => a == b,
            (Self::Timespan(a), Self::Timespan(b)) => a == b,
            (Self::SemVer(a), Self::SemVer(b)) => a == b,
            (Self::SemVerRange(a), Self::SemVerRange(b)) => a == b,
            (Self::Binary(a), Self::Binary(b)) => a == b,
            (Self::Target(a), Self::Target(b)) => a.name == b.name,
            (Self::Result(a), Self::Result(b)) => {
                a.target.name == b.target.name && a.value == b.value
            }
            (Self::ResultSet(_), Self::ResultSet(_)) => self.results() == other.results(),
            (Self::Error(a), Self::Error(b)) => {
                (a.kind.as_str(), &a.msg) == (b.kind.as_str(), &b.msg)
                    && a.whole_details() == b.whole_details()
            }
            (Self::Future(a), Self::Future(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Integer(number) => number.hash(state),
            Self::String(text) => text.hash(state),
            Self::Array(items) => items.hash(state),
            Self::Target(target) => target.name.hash(state),
            Self::Result(result) => result.target.name.hash(state),
            Self::Timestamp(time) => time.hash(state),
            Self::Timespan(span) => span.hash(state),
            Self::SemVer(version) => version.hash(state),
            // Two hashes are equal in any order, and so are 0.0 and -0.0.
            Self::Hash(entries) => {
                let hasher = BuildHasherDefault::<DefaultHasher>::new();
                entries.iter().fold(0, |sum, entry| sum ^ hasher.hash_one(entry)).hash(state)
            }
            Self::Float(number) => number.abs().to_bits().hash(state),
            other => other.type_name().hash(state),
        }
    }
}

impl Value {
    /// Implements Puppet's `==`, which ignores case, and for which 1 equals 1.0.
    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(a), Self::String(b)) => a.eq_ignore_ascii_case(b),
            (Self::Array(a), Self::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.equals(b))
            }
            (Self::Hash(a), Self::Hash(b)) => {
                a.len() == b.len()
                    && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| a.equals(b)))
            }
            _ => self.is_same(other),
        }
    }

    /// Compares as functions do: case counts, but 1 is the same as 1.0.
    pub fn is_same(&self, other: &Self) -> bool {
        match self.as_number().or(other.as_number()) {
            Some(_) => self.order(other) == Some(Ordering::Equal),
            None => self == other,
        }
    }

    /// Returns a test of whether a value `is_same` as one of these. The test takes constant time.
    pub fn among(values: &[Self]) -> impl Fn(&Self) -> bool + use<> {
        let key = |value: &Self| match value {
            Self::Float(number) if (*number as i64) as f64 == *number => {
                Self::Integer(*number as i64)
            }
            other => other.clone(),
        };
        let keys = HashSet::<Self>::from_iter(values.iter().map(key));
        move |value| keys.contains(&key(value))
    }

    /// Returns the order of two values, in which case counts, or `None` if they have none.
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        let seconds = |value: &Self| match value {
            Self::Timestamp(time) => Some(time.as_duration().as_secs_f64()),
            Self::Timespan(span) => Some(span.as_secs_f64()),
            other => other.as_number(),
        };
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(b)),
            (Self::String(a), Self::String(b)) => Some(a.cmp(b)),
            (Self::SemVer(a), Self::SemVer(b)) => Some(a.cmp_precedence(b)),
            (Self::Timestamp(a), Self::Timestamp(b)) => Some(a.cmp(b)),
            (Self::Timespan(a), Self::Timespan(b)) => Some(a.cmp(b)),
            (Self::Array(a), Self::Array(b)) => {
                let differing = a.iter().zip(b.iter()).find(|(a, b)| !a.is_same(b));
                differing.map_or(Some(a.len().cmp(&b.len())), |(a, b)| a.order(b))
            }
            _ => self
                .as_number()
                .or(other.as_number())
                .and(seconds(self)?.partial_cmp(&seconds(other)?)),
        }
    }

    /// Returns the order that `<` uses, which ignores case and does not cover arrays.
    pub fn loose_order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::String(a), Self::String(b)) => {
                Some(a.to_ascii_lowercase().cmp(&b.to_ascii_lowercase()))
            }
            (Self::Array(_), _) => None,
            _ => self.order(other),
        }
    }

    /// Returns the results in a `ResultSet`, and `None` for any other value.
    pub fn results(&self) -> Option<Vec<Value>> {
        let Self::ResultSet(set) = self else { return None };
        Some(set.results().iter().cloned().map(Self::Result).collect())
    }
}
