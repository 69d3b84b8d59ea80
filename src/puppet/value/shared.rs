//! Stores arrays and hashes, and enforces the limits on values.
//!
//! Each collection carries a summary of its depth, its size and its unknown parts. So a value that
//! outgrows the limits is noticed as it is made, before anything walks it.

use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};

use super::cache::{Cache, Content};
use super::{Map, Value};
use crate::model::{self, LONG_COLLECTION, PartialHash, Result, Unknown};
use crate::puppet::eval_error;

/// The deepest that collections may be nested.
const MAX_DEPTH: usize = 100;
/// The largest size of a value in bytes, counted as if none of its parts were shared.
const MAX_SIZE: usize = 256 << 20;
/// The bytes that each value counts for, besides its content.
const ITEM_SIZE: usize = 32;

/// How much room a value takes up, as the limits measure it.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    /// How deeply collections or types are nested in the value.
    pub depth: usize,
    /// The value's size in bytes.
    pub size: usize,
}

impl Extent {
    /// Returns the extent after `part` has been added as a direct child.
    pub fn with_part(self, part: Self) -> Self {
        Self { depth: self.depth.max(part.depth + 1), size: self.size.saturating_add(part.size) }
    }
}

/// The items of an array or the entries of a hash, which clones share until one of them is changed.
pub struct SharedCollection<T: Content>(Arc<Storage<T>>);

/// A reference to a collection that does not keep it alive. It also lapses when that is changed.
pub(super) struct WeakCollection<T: Content>(Weak<Storage<T>>);

struct Storage<T: Content> {
    content: T,
    summary: Summary,
    /// Only a long collection gets one.
    cache: OnceLock<Box<Cache<T>>>,
}

/// The facts about a collection that would otherwise take a walk through it to find.
#[derive(Clone, Default)]
struct Summary {
    extent: Extent,
    /// One of the unknown values inside the collection, not counting the fields of a result.
    unknown: Option<Arc<Unknown>>,
    /// One of the unknown values inside the collection, counting the fields of a result.
    unknown_in_depth: Option<Arc<Unknown>>,
    /// The hash that this was made from, if it is the value of a result that is only partly known.
    partial: Option<Arc<PartialHash>>,
    /// Whether this is a hash with a key that is not a string.
    has_other_keys: bool,
}

impl<T: Content> SharedCollection<T> {
    fn new(content: T, summary: Summary) -> Self {
        Self(Arc::new(Storage { content, summary, cache: OnceLock::new() }))
    }

    fn summary(&self) -> &Summary {
        &self.0.summary
    }

    /// Returns the collection's cache, unless it is too short to have one.
    pub(super) fn cache(&self) -> Option<&Cache<T>> {
        let is_long = self.searched().len() >= LONG_COLLECTION;
        is_long.then(|| &**self.0.cache.get_or_init(Box::default))
    }

    /// Returns whether the collection has nothing unknown, and no key that is not a string.
    pub(super) fn is_plain(&self) -> bool {
        self.summary().unknown.is_none() && !self.summary().has_other_keys
    }

    pub(super) fn downgrade(&self) -> WeakCollection<T> {
        WeakCollection(Arc::downgrade(&self.0))
    }

    /// Makes a change that only adds to the end, or replaces a hash's values. It is made in place if
    /// nothing else refers to the collection.
    fn grow(&mut self, change: impl FnOnce(&mut T, &mut Summary))
    where
        T: Clone,
    {
        let Storage { content, summary, cache } = Arc::make_mut(&mut self.0);
        let start = content.searched().len();
        change(content, summary);
        if let Some(cache) = cache.get_mut() {
            cache.grow(content, start);
        }
    }
}

impl<T: Content> WeakCollection<T> {
    pub(super) fn upgrade(&self) -> Option<SharedCollection<T>> {
        self.0.upgrade().map(SharedCollection)
    }
}

impl<T: Content + Clone> Clone for Storage<T> {
    fn clone(&self) -> Self {
        Self {
            content: self.content.clone(),
            summary: self.summary.clone(),
            cache: OnceLock::new(),
        }
    }
}

impl<T: Content> Clone for SharedCollection<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Content> Deref for SharedCollection<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.content
    }
}

fn summarize<'a>(items: impl Iterator<Item = &'a Value>) -> Summary {
    let mut summary = Summary { extent: Extent { depth: 1, size: 0 }, ..Summary::default() };
    items.for_each(|item| summary.add(item));
    summary
}

impl From<Vec<Value>> for SharedCollection<Vec<Value>> {
    fn from(items: Vec<Value>) -> Self {
        let summary = summarize(items.iter());
        Self::new(items, summary)
    }
}

impl From<Map> for SharedCollection<Map> {
    fn from(entries: Map) -> Self {
        let mut summary = summarize(entries.keys().chain(entries.values()));
        summary.has_other_keys = entries.keys().any(|key| key.as_str().is_none());
        Self::new(entries, summary)
    }
}

impl Summary {
    fn add(&mut self, item: &Value) {
        self.extent = self.extent.with_part(item.extent());
        self.unknown = self.unknown.take().or_else(|| item.unknown().cloned());
        self.unknown_in_depth = self.unknown_in_depth.take().or_else(|| item.unknown_in_depth());
    }
}

impl SharedCollection<Vec<Value>> {
    /// Appends the items, in place if nothing else refers to the array.
    pub fn append(&mut self, more: impl IntoIterator<Item = Value>) {
        self.grow(|items, summary| {
            items.extend(more.into_iter().inspect(|item| summary.add(item)))
        });
    }
}

impl SharedCollection<Map> {
    /// Adds or replaces entries, in place if nothing else refers to the hash. A replaced value
    /// still counts towards the depth, and still makes the hash partly unknown if it did before.
    pub fn update(&mut self, more: Map) {
        self.grow(|entries, summary| {
            summary.partial = None;
            for (key, item) in more {
                [&key, &item].into_iter().for_each(|part| summary.add(part));
                summary.has_other_keys |= key.as_str().is_none();
                let key_size = key.extent().size;
                let replaced =
                    entries.insert(key, item).map_or(0, |old| key_size + old.extent().size);
                summary.extent.size = summary.extent.size.saturating_sub(replaced);
            }
        });
    }

    pub(super) fn has_only_string_keys(&self) -> bool {
        !self.summary().has_other_keys
    }

    pub(super) fn from_partial(partial: &Arc<PartialHash>) -> Self {
        let entries = partial.entries.iter().map(|(key, item)| (key.as_str().into(), item.into()));
        let entries = Map::from_iter(entries);
        let mut summary = summarize(entries.keys().chain(entries.values()));
        partial.absent.iter().for_each(|absent| summary.add(&Value::Unknown(absent.clone())));
        summary.partial = Some(partial.clone());
        Self::new(entries, summary)
    }

    pub(super) fn partial(&self) -> Option<&Arc<PartialHash>> {
        self.summary().partial.as_ref()
    }

    /// Returns the unknown value that stands for any missing key, if the set of keys is not known.
    pub fn absent(&self) -> Option<&Arc<Unknown>> {
        self.partial()?.absent.as_ref()
    }

    /// Reads a key as the plan sees it. A missing key is undef, or unknown if the set of keys is.
    pub fn read(&self, key: &Value) -> Value {
        match (self.get(key), self.absent()) {
            // Whether an action failed is always known.
            (None, Some(_)) if key.as_str() == Some("_error") => Value::Undef,
            (None, Some(absent)) => Value::Unknown(absent.with_field(&key.to_string()).into()),
            (found, _) => found.cloned().unwrap_or_default(),
        }
    }

    /// Fails if the set of keys is not known.
    pub fn require_keys(&self) -> Result<()> {
        self.absent().map_or(Ok(()), |absent| Err(absent.error("this")))
    }

    /// Returns the value at a string key, unless it is missing or undef.
    pub fn field(&self, key: &str) -> Option<&Value> {
        self.get(&Value::from(key)).filter(|value| !value.is_undef())
    }
}

impl Value {
    /// Returns the value's depth and size, in constant time.
    pub fn extent(&self) -> Extent {
        let flat = |size: usize| Extent { depth: 0, size };
        let content = match self {
            Self::Array(items) | Self::Deferred(items) => items.summary().extent,
            Self::Hash(entries) => entries.summary().extent,
            Self::Sensitive(inner) => inner.extent(),
            Self::Type(data_type) => data_type.extent(),
            Self::String(text) => flat(text.len()),
            Self::Binary(bytes) => flat(bytes.len()),
            Self::ResultSet(set) => flat(set.results().len()),
            _ => flat(0),
        };
        Extent { size: content.size.saturating_add(ITEM_SIZE), ..content }
    }

    /// Returns an unknown part of the value, if it has one. The fields of a result do not count,
    /// since a plan can do much with a result without reading them.
    pub fn unknown(&self) -> Option<&Arc<Unknown>> {
        match self {
            Self::Array(items) | Self::Deferred(items) => items.summary().unknown.as_ref(),
            Self::Hash(entries) => entries.summary().unknown.as_ref(),
            Self::Sensitive(inner) => inner.unknown(),
            Self::Unknown(unknown) => Some(unknown),
            _ => None,
        }
    }

    /// Returns an unknown part of the value, if it has one, even among the fields of a result.
    pub fn unknown_in_depth(&self) -> Option<Arc<Unknown>> {
        match self {
            Self::Array(items) | Self::Deferred(items) => items.summary().unknown_in_depth.clone(),
            Self::Hash(entries) => entries.summary().unknown_in_depth.clone(),
            Self::Sensitive(inner) => inner.unknown_in_depth(),
            Self::Result(result) => result.find_unknown(),
            Self::ResultSet(set) => set.find_unknown(),
            Self::Error(error) => error.rich_details.values().find_map(model::Value::find_unknown),
            other => other.unknown().cloned(),
        }
    }

    /// Returns the value, or fails if it is nested too deeply or is too large.
    pub fn within_limits(self) -> Result<Self> {
        let Extent { depth, size } = self.extent();
        if depth > MAX_DEPTH {
            return Err(eval_error(
                format!("this value is nested more than {MAX_DEPTH} deep"),
                "flatten it",
            ));
        }
        Self::check_size(size).map(|()| self)
    }

    /// Fails if a value of this size would be too large. Callers ask before they make it.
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

    /// Fails if an array of this many items would be too large.
    pub fn check_count(items: usize) -> Result<()> {
        Self::check_size(items.saturating_mul(ITEM_SIZE))
    }
}
