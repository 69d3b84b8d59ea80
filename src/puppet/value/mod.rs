//! The values of the language. Code can never see a value change, so copies share their content.
//!
//! A value may be unknown: a dry run has no output for an action that it did not try, and a resume
//! has none that the journal left out. Whatever is computed from an unknown value is unknown too,
//! and it is an error to act or to decide on one.

mod cache;
mod compare;
mod convert;
mod display;
mod regexp;
mod resource;
mod shared;
pub mod time;
mod version;

use std::any::Any;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use semver::Version;

pub use regexp::Regexp;
pub use resource::{ResourceInstance, ResourceState};
pub use shared::{Extent, SharedCollection};
pub use version::VersionRange;

use super::types::Type;
use crate::model::{ActionKind, Error, Json, Result, ResultSet, Target, TargetResult, Unknown};

/// The entries of a Puppet hash, in the order in which they were added.
pub type Map = IndexMap<Value, Value>;

/// A Puppet value. Rust's `==` and hashing are strict, as the keys of a hash need. The language's
/// own `==` is `equals`.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Undef,
    /// The keyword `default`.
    Default,
    Bool(bool),
    Integer(i64),
    Float(f64),
    String(Arc<str>),
    Regexp(Regexp),
    Array(SharedCollection<Vec<Value>>),
    Hash(SharedCollection<Map>),
    /// A secret. The inner value is never itself `Sensitive`.
    Sensitive(Arc<Value>),
    Type(Type),
    Timestamp(Timestamp),
    Timespan(SignedDuration),
    SemVer(Arc<Version>),
    SemVerRange(Arc<VersionRange>),
    Binary(Arc<[u8]>),
    Target(Arc<Target>),
    Result(Arc<TargetResult>),
    ResultSet(ResultSet),
    Error(Arc<Error>),
    /// A call that the target's Puppet is to make: the function's name, and then its arguments.
    Deferred(SharedCollection<Vec<Value>>),
    ResourceInstance(Arc<ResourceInstance>),
    /// The handle of a background block. Only the host knows the type inside it.
    Future(Arc<dyn Any + Send + Sync>),
    /// A value that is not known, with the reason.
    Unknown(Arc<Unknown>),
}

impl Value {
    /// Returns whether the value counts as true, as all do but undef and `false`.
    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Undef | Self::Bool(false))
    }

    pub fn is_undef(&self) -> bool {
        matches!(self, Self::Undef)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub fn hash<K: Into<Value>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Map::from_iter(entries.into_iter().map(|(key, item)| (key.into(), item))).into()
    }

    /// Makes the array `[key, item]` of a hash's entry.
    pub fn pair((key, item): (&Value, &Value)) -> Self {
        vec![key.clone(), item.clone()].into()
    }

    /// Returns an error's `details` as a plan sees them.
    pub fn details_of(error: &Error) -> Self {
        let detail = |key: &String, json: &Json| {
            error.rich_details.get(key).map_or_else(|| json.into(), Self::from)
        };
        Self::hash(error.details.iter().map(|(key, json)| (key.as_str(), detail(key, json))))
    }

    pub fn into_sensitive(self) -> Self {
        if let Self::Sensitive(_) = self { self } else { Self::Sensitive(self.into()) }
    }

    /// Returns the value inside a secret, or else the value itself.
    pub fn unwrapped(&self) -> &Self {
        if let Self::Sensitive(inner) = self { inner } else { self }
    }

    /// Returns the values with each array replaced by its items, at any depth.
    pub fn flatten(values: &[Value]) -> Vec<Value> {
        let flat = |value: &Value| {
            if let Self::Array(items) = value { Self::flatten(items) } else { vec![value.clone()] }
        };
        values.iter().flat_map(flat).collect()
    }

    /// Returns the value of a step or a statement that a dry run skipped.
    pub fn undetermined() -> Self {
        Self::Unknown(Unknown::not_tried().into())
    }

    /// Returns the value, or fails if it is itself unknown. A collection may still have unknown
    /// parts.
    pub fn known(self) -> Result<Self> {
        if let Self::Unknown(unknown) = &self { Err(unknown.error("this")) } else { Ok(self) }
    }

    /// Returns the unknown outcome of a computation on these values, if any part of them is
    /// unknown. The fields of a result do not count.
    pub fn unknown_among<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<Self> {
        values.into_iter().find_map(Self::unknown).map(|unknown| Self::derived_from(unknown))
    }

    /// Does the same as `unknown_among`, but the fields of a result count too. This is for a
    /// computation that reads all that the values hold, such as their text.
    pub fn unknown_within<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<Self> {
        values.into_iter().find_map(Self::unknown_in_depth).map(|it| Self::derived_from(&it))
    }

    /// Returns an unknown value with the same reason. It drops any partial text, which does not
    /// describe a value that was computed from that text.
    pub(super) fn derived_from(unknown: &Unknown) -> Self {
        Self::Unknown(Unknown { partial_text: None, ..unknown.clone() }.into())
    }

    /// Fails if any part of the value is unknown. The fields of a result do not count.
    pub fn require_whole(&self) -> Result<()> {
        self.unknown().map_or(Ok(()), |unknown| Err(unknown.error("this")))
    }

    /// Fails if any part of the value is unknown, even a field of a result.
    pub fn require_whole_in_depth(&self) -> Result<()> {
        self.unknown_in_depth().map_or(Ok(()), |unknown| Err(unknown.error("this")))
    }

    /// Fails if the value is a hash whose set of keys is not known.
    pub fn require_keys(&self) -> Result<()> {
        if let Self::Hash(entries) = self { entries.require_keys() } else { Ok(()) }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Undef => "Undef",
            Self::Default => "Default",
            Self::Bool(_) => "Boolean",
            Self::Integer(_) => "Integer",
            Self::Float(_) => "Float",
            Self::String(_) => "String",
            Self::Regexp(_) => "Regexp",
            Self::Array(_) => "Array",
            Self::Hash(_) => "Hash",
            Self::Sensitive(_) => "Sensitive",
            Self::Type(_) => "Type",
            Self::Timestamp(_) => "Timestamp",
            Self::Timespan(_) => "Timespan",
            Self::SemVer(_) => "SemVer",
            Self::SemVerRange(_) => "SemVerRange",
            Self::Binary(_) => "Binary",
            Self::Target(_) => "Target",
            Self::Result(result) if result.action == ActionKind::Apply => "ApplyResult",
            Self::Result(result) if result.is_of_container() => "ContainerResult",
            Self::Result(_) => "Result",
            Self::Deferred(_) => "Deferred",
            Self::ResourceInstance(_) => "ResourceInstance",
            Self::ResultSet(_) => "ResultSet",
            Self::Error(_) => "Error",
            Self::Future(_) => "Future",
            Self::Unknown(_) => "Any",
        }
    }
}

macro_rules! conversions {
    ($($from:ty => |$it:ident| $value:expr),+ $(,)?) => {$(
        impl From<$from> for Value {
            fn from($it: $from) -> Self {
                $value
            }
        }
    )+};
}

conversions! {
    bool => |it| Self::Bool(it),
    i64 => |it| Self::Integer(it),
    usize => |it| Self::Integer(it as i64),
    f64 => |it| Self::Float(it),
    &str => |it| Self::String(it.into()),
    String => |it| Self::String(it.into()),
    char => |it| it.to_string().into(),
    Vec<Value> => |it| Self::Array(it.into()),
    Map => |it| Self::Hash(it.into()),
    Type => |it| Self::Type(it),
    Error => |it| Self::Error(it.into()),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Undef, T::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items.into_iter().map(T::into)).into()
    }
}
