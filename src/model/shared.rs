//! The storage of lists and maps.
//!
//! A plan may use a list or a map of all its targets once for each target. So the clones of a
//! collection share its items, and what has been worked out from them. A change goes to a collection
//! of its own, with nothing worked out, and so none of that can become stale.

use std::any::Any;
use std::fmt;
use std::ops::{BitOr, Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use indexmap::IndexMap;

use super::{Unknown, Value};

/// From this many items on, it pays to keep what has been worked out from a collection.
pub const LONG_COLLECTION: usize = 16;

/// A `List` or a `Hash`, which is read and changed like the `T` inside it. Cloning it takes constant
/// time, and the first change to a clone copies the items.
#[derive(Clone, Default)]
pub struct Shared<T>(Arc<Storage<T>>);

/// A reference to a collection that does not keep it alive. It also lapses when that is changed.
pub struct WeakShared<T>(Weak<Storage<T>>);

/// What a `Shared` can hold.
pub trait Items: Clone + Send + Sync + 'static {
    fn item_values(&self) -> impl ExactSizeIterator<Item = &Value>;
}

#[derive(Default)]
struct Storage<T> {
    items: T,
    cache: OnceLock<Box<Cache>>,
}

/// What has been worked out from the items.
#[derive(Default)]
struct Cache {
    id: OnceLock<u64>,
    contents: OnceLock<Contents>,
    unknown: OnceLock<Option<Arc<Unknown>>>,
    has_unknown_item: OnceLock<bool>,
    /// What other modules have made from the items, at most one value of each type.
    attachments: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// The kinds of value that another is or holds, at any depth of its lists and maps.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    pub has_secret: bool,
    /// Whether it has a result, or a set of them.
    pub has_result: bool,
    pub has_foreign: bool,
}

impl Items for Vec<Value> {
    fn item_values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.iter()
    }
}

impl Items for IndexMap<String, Value> {
    fn item_values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.values()
    }
}

impl<T: Items> Shared<T> {
    pub fn is_long(&self) -> bool {
        self.item_values().len() >= LONG_COLLECTION
    }

    /// Returns a number that only this collection and its clones have, until they are changed. It is
    /// never used again.
    pub fn id(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        *self.cache().id.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed))
    }

    pub fn contents(&self) -> Contents {
        let compute =
            || self.item_values().map(Contents::of).fold(Contents::default(), BitOr::bitor);
        self.keep_if_long(|cache| &cache.contents, compute)
    }

    /// Returns an unknown part of any item, if there is one.
    pub fn find_unknown(&self) -> Option<Arc<Unknown>> {
        let compute = || self.item_values().find_map(Value::find_unknown);
        self.keep_if_long(|cache| &cache.unknown, compute)
    }

    /// Returns whether any item is unknown as a whole.
    pub fn has_unknown_item(&self) -> bool {
        let compute = || self.item_values().any(|item| item.as_unknown().is_some());
        self.keep_if_long(|cache| &cache.has_unknown_item, compute)
    }

    /// Returns the value of this type that is attached to the collection, if there is one.
    pub fn attachment<A: Any + Send + Sync>(&self) -> Option<Arc<A>> {
        self.attachments().iter().find_map(|it| it.clone().downcast().ok())
    }

    /// Returns the attached value of this type, and first makes it if there is none. It may refer to
    /// the collection only by a `WeakShared`, or neither would ever be freed.
    pub fn attach<A: Any + Send + Sync>(&self, make: impl FnOnce() -> A) -> Arc<A> {
        self.attachment().unwrap_or_else(|| {
            let made = Arc::new(make());
            self.attachments().push(made.clone());
            made
        })
    }

    pub fn downgrade(&self) -> WeakShared<T> {
        WeakShared(Arc::downgrade(&self.0))
    }

    fn cache(&self) -> &Cache {
        self.0.cache.get_or_init(Box::default)
    }

    fn keep_if_long<V: Clone>(
        &self,
        slot: fn(&Cache) -> &OnceLock<V>,
        compute: impl FnOnce() -> V,
    ) -> V {
        if self.is_long() { slot(self.cache()).get_or_init(compute).clone() } else { compute() }
    }

    fn attachments(&self) -> MutexGuard<'_, Vec<Arc<dyn Any + Send + Sync>>> {
        self.cache().attachments.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shared<IndexMap<String, Value>> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_capacity(capacity: usize) -> Self {
        IndexMap::with_capacity(capacity).into()
    }
}

impl<T> WeakShared<T> {
    pub fn upgrade(&self) -> Option<Shared<T>> {
        self.0.upgrade().map(Shared)
    }
}

impl Contents {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Array(items) => items.contents(),
            Value::Hash(entries) => entries.contents(),
            Value::Partial(partial) => partial.entries.contents(),
            Value::Sensitive(inner) => Self { has_secret: true, ..Self::of(inner) },
            Value::Foreign(plain, _) => Self { has_foreign: true, ..Self::of(plain) },
            Value::Result(_) | Value::ResultSet(_) => Self { has_result: true, ..Self::default() },
            _ => Self::default(),
        }
    }
}

impl BitOr for Contents {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            has_secret: self.has_secret || other.has_secret,
            has_result: self.has_result || other.has_result,
            has_foreign: self.has_foreign || other.has_foreign,
        }
    }
}

impl<T: Clone> Clone for Storage<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), cache: OnceLock::new() }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.items
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        let storage = Arc::make_mut(&mut self.0);
        storage.cache.take();
        &mut storage.items
    }
}

impl<T: Items> From<T> for Shared<T> {
    fn from(items: T) -> Self {
        Self(Arc::new(Storage { items, cache: OnceLock::new() }))
    }
}

impl<const N: usize> From<[Value; N]> for Shared<Vec<Value>> {
    fn from(items: [Value; N]) -> Self {
        Self::from_iter(items)
    }
}

impl<const N: usize> From<[(String, Value); N]> for Shared<IndexMap<String, Value>> {
    fn from(entries: [(String, Value); N]) -> Self {
        Self::from_iter(entries)
    }
}

impl<T: Items + FromIterator<Item>, Item> FromIterator<Item> for Shared<T> {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        T::from_iter(items).into()
    }
}

/// The items are copied only if the collection has other clones.
impl<T: Clone + IntoIterator> IntoIterator for Shared<T> {
    type Item = T::Item;
    type IntoIter = T::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        Arc::unwrap_or_clone(self.0).items.into_iter()
    }
}

impl<'a> IntoIterator for &'a Shared<Vec<Value>> {
    type Item = &'a Value;
    type IntoIter = std::slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a Shared<IndexMap<String, Value>> {
    type Item = (&'a String, &'a Value);
    type IntoIter = indexmap::map::Iter<'a, String, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut Shared<IndexMap<String, Value>> {
    type Item = (&'a String, &'a mut Value);
    type IntoIter = indexmap::map::IterMut<'a, String, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.items.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Hash;

    #[test]
    fn a_change_reaches_no_clone_and_leaves_nothing_stale() {
        let original = Hash::from_iter((0..20).map(|it| (it.to_string(), Value::Integer(it))));
        let mut copy = original.clone();
        for (key, has_other_clones) in [("a", true), ("b", false)] {
            copy.shift_remove("a");
            let id = copy.id();
            let weak = copy.downgrade();
            copy.attach(|| key);
            assert!(!copy.contents().has_secret);
            let other = has_other_clones.then(|| copy.clone());
            copy.insert(key.into(), Value::Null.into_sensitive());
            assert!(copy.contents().has_secret && copy.attachment::<&str>().is_none());
            assert_ne!(copy.id(), id);
            assert_eq!(weak.upgrade().map(|it| it.len()), other.as_ref().map(|_| 20));
        }
        assert_eq!(original.len(), 20);
    }
}
