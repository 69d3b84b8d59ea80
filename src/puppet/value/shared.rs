//! Arrays and hashes know how deep and how large they are, so that a value which outgrows the
//! limits is noticed as it is made, before anything walks it.

use std::ops::Deref;
use std::sync::Arc;

use super::{Map, Value};
use crate::model::{self, PartialHash, Result, Unknown};
use crate::puppet::eval_error;

const MAX_DEPTH: usize = 100;
/// In bytes, as if nothing were shared.
const MAX_SIZE: usize = 256 << 20;
const ITEM_SIZE: usize = 32;

pub struct Shared<T>(Arc<(T, Summary)>);

#[derive(Clone, Default)]
struct Summary {
    depth: usize,
    size: usize,
    /// An unknown value that is somewhere inside it.
    unknown: Option<Arc<Unknown>>,
    /// The same, but it may also be inside a result.
    unknown_in_depth: Option<Arc<Unknown>>,
    /// What it was made from, if it is the value of a result that is not wholly known.
    partial: Option<Arc<PartialHash>>,
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

fn summarize<'a>(items: impl Iterator<Item = &'a Value>) -> Summary {
    let mut sum = Summary { depth: 1, ..Summary::default() };
    items.for_each(|item| sum.add(item));
    sum
}

impl From<Vec<Value>> for Shared<Vec<Value>> {
    fn from(items: Vec<Value>) -> Self {
        let summary = summarize(items.iter());
        Self(Arc::new((items, summary)))
    }
}

impl From<Map> for Shared<Map> {
    fn from(entries: Map) -> Self {
        let summary = summarize(entries.keys().chain(entries.values()));
        Self(Arc::new((entries, summary)))
    }
}

impl Summary {
    fn add(&mut self, item: &Value) {
        let (depth, size) = item.extent();
        self.depth = self.depth.max(depth + 1);
        self.size = self.size.saturating_add(size);
        self.unknown = self.unknown.take().or_else(|| item.unknown().cloned());
        self.unknown_in_depth = self.unknown_in_depth.take().or_else(|| item.unknown_in_depth());
    }
}

impl Shared<Vec<Value>> {
    /// In place, if nothing else has it.
    pub fn append(&mut self, more: impl IntoIterator<Item = Value>) {
        let (items, summary) = Arc::make_mut(&mut self.0);
        items.extend(more.into_iter().inspect(|item| summary.add(item)));
    }
}

impl Shared<Map> {
    /// In place, if nothing else has it. What is replaced still counts for its depth, and as unknown.
    pub fn update(&mut self, more: Map) {
        let (entries, summary) = Arc::make_mut(&mut self.0);
        summary.partial = None;
        for (key, item) in more {
            [&key, &item].into_iter().for_each(|part| summary.add(part));
            let key_size = key.extent().1;
            let replaced = entries.insert(key, item).map_or(0, |old| key_size + old.extent().1);
            summary.size = summary.size.saturating_sub(replaced);
        }
    }

    pub(super) fn from_partial(partial: &Arc<PartialHash>) -> Self {
        let entries = partial.entries.iter().map(|(key, item)| (key.as_str().into(), item.into()));
        let entries = Map::from_iter(entries);
        let mut summary = summarize(entries.keys().chain(entries.values()));
        partial.absent.iter().for_each(|absent| summary.add(&Value::Unknown(absent.clone())));
        summary.partial = Some(partial.clone());
        Self(Arc::new((entries, summary)))
    }

    pub(super) fn partial(&self) -> Option<&Arc<PartialHash>> {
        self.0.1.partial.as_ref()
    }

    /// What stands for the keys that it lacks, if it is not known which it has.
    pub fn absent(&self) -> Option<&Arc<Unknown>> {
        self.partial()?.absent.as_ref()
    }

    /// For the plan's own reading of a key.
    pub fn read(&self, key: &Value) -> Value {
        match (self.get(key), self.absent()) {
            // Whether it failed is always known.
            (None, Some(_)) if key.as_str() == Some("_error") => Value::Undef,
            (None, Some(absent)) => Value::Unknown(absent.with_field(&key.to_string()).into()),
            (found, _) => found.cloned().unwrap_or_default(),
        }
    }

    /// Fails if it is not known which keys there are.
    pub fn require_keys(&self) -> Result<()> {
        self.absent().map_or(Ok(()), |absent| Err(absent.error("this")))
    }

    pub fn field(&self, key: &str) -> Option<&Value> {
        self.get(&Value::from(key)).filter(|value| !value.is_undef())
    }
}

impl Value {
    /// Its depth and its size.
    pub fn extent(&self) -> (usize, usize) {
        let (depth, size) = match self {
            Self::Array(Shared(array)) => (array.1.depth, array.1.size),
            Self::Hash(Shared(hash)) => (hash.1.depth, hash.1.size),
            Self::Sensitive(inner) => inner.extent(),
            Self::Type(kind) => kind.extent(),
            Self::String(text) => (0, text.len()),
            Self::Binary(bytes) => (0, bytes.len()),
            Self::ResultSet(set) => (0, set.results().len()),
            _ => (0, 0),
        };
        (depth, size.saturating_add(ITEM_SIZE))
    }

    /// Any part of it that is not known. A result is not looked into, since a plan can do much with
    /// one without reading its value.
    pub fn unknown(&self) -> Option<&Arc<Unknown>> {
        match self {
            Self::Array(Shared(array)) => array.1.unknown.as_ref(),
            Self::Hash(Shared(hash)) => hash.1.unknown.as_ref(),
            Self::Sensitive(inner) => inner.unknown(),
            Self::Unknown(unknown) => Some(unknown),
            _ => None,
        }
    }

    /// Any part of it that is not known, even in a result.
    pub fn unknown_in_depth(&self) -> Option<Arc<Unknown>> {
        match self {
            Self::Array(Shared(array)) => array.1.unknown_in_depth.clone(),
            Self::Hash(Shared(hash)) => hash.1.unknown_in_depth.clone(),
            Self::Sensitive(inner) => inner.unknown_in_depth(),
            Self::Result(result) => result.find_unknown(),
            Self::ResultSet(set) => set.find_unknown(),
            Self::Error(error) => error.rich.values().find_map(model::Value::find_unknown),
            other => other.unknown().cloned(),
        }
    }

    pub fn within_limits(self) -> Result<Self> {
        let (depth, size) = self.extent();
        if depth > MAX_DEPTH {
            return Err(eval_error(
                format!("this value is nested more than {MAX_DEPTH} deep"),
                "flatten it",
            ));
        }
        Self::check_size(size).map(|()| self)
    }

    /// For what is about to be made.
    pub fn check_size(bytes: usize) -> Result<()> {
        if bytes > MAX_SIZE {
            let msg = format!("this value would be larger than {} MiB", MAX_SIZE >> 20);
            return Err(eval_error(
                msg,
                "look for a loop that doubles it, or move the work into a task",
            ));
        }
        Ok(())
    }

    pub fn check_count(items: usize) -> Result<()> {
        Self::check_size(items.saturating_mul(ITEM_SIZE))
    }
}
