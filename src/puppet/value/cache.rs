//! Keeps what has been worked out from a long array or hash, which a plan may pass on, check or search
//! once for each of its targets. Each answer is the one that a pass over the items would give.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use indexmap::IndexMap;

use super::shared::WeakCollection;
use super::{Map, SharedCollection, Value};
use crate::model::{self, Items, Shared, WeakShared};
use crate::puppet::types::Type;

/// An index costs as much as several searches, so a collection gets one only after this many.
const SEARCHES_WITHOUT_INDEX: usize = 3;
/// The most types for which a collection keeps the outcome of checking it.
const MAX_CHECKED_TYPES: usize = 8;

/// The positions of an array's items or of a hash's keys, in order.
type Index = HashMap<IndexKey, Vec<usize>>;

/// What a `SharedCollection` can hold: the items of an array, or the entries of a hash.
pub trait Content: Sized + Send + Sync + 'static {
    /// The same in the model.
    type Model: Items;

    fn from_model(model: &Self::Model) -> SharedCollection<Self>;

    fn to_model(&self) -> Self::Model;

    /// Returns what `in` looks at: an array's items, or a hash's keys.
    fn searched(&self) -> impl ExactSizeIterator<Item = &Value>;
}

/// What has been worked out from one collection.
///
/// A collection and the one of the model that it is converted to or from refer to each other. The
/// older of the two owns the newer, so that there is no cycle.
pub struct Cache<T: Content> {
    /// The collection from which this one was made.
    origin: OnceLock<WeakShared<T::Model>>,
    /// The collection that has been made from this one.
    converted: OnceLock<Shared<T::Model>>,
    /// Whether the collection is of each of these types.
    checked_types: Mutex<Vec<(Type, bool)>>,
    searches: AtomicUsize,
    /// This holds `None` if something that is searched has no `IndexKey`.
    index: OnceLock<Option<Index>>,
}

/// The attachment of a collection of the model that has been converted to Puppet's.
struct Converted<T: Content>(SharedCollection<T>);

/// The attachment of a collection of the model that was made from one of Puppet's.
struct Origin<T: Content>(WeakCollection<T>);

/// Two values that have such keys are equal, by any of Puppet's rules, only if their keys are.
#[derive(PartialEq, Eq, Hash)]
enum IndexKey {
    /// This is in lower case.
    Text(String),
    Integer(i64),
    Target(String),
}

impl IndexKey {
    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Some(Self::Text(text.to_ascii_lowercase())),
            Value::Integer(number) => Some(Self::Integer(*number)),
            Value::Target(target) => Some(Self::Target(target.name.clone())),
            _ => None,
        }
    }
}

impl Content for Vec<Value> {
    type Model = Vec<model::Value>;

    fn from_model(items: &Self::Model) -> SharedCollection<Self> {
        Self::from_iter(items.iter().map(Value::from)).into()
    }

    fn to_model(&self) -> Self::Model {
        self.iter().map(Value::to_model).collect()
    }

    fn searched(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.iter()
    }
}

impl Content for Map {
    type Model = IndexMap<String, model::Value>;

    fn from_model(entries: &Self::Model) -> SharedCollection<Self> {
        Self::from_iter(entries.iter().map(|(key, item)| (key.as_str().into(), item.into()))).into()
    }

    fn to_model(&self) -> Self::Model {
        self.iter().map(|(key, item)| (key.to_string(), item.to_model())).collect()
    }

    fn searched(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.keys()
    }
}

impl<T: Content> Default for Cache<T> {
    fn default() -> Self {
        Self {
            origin: OnceLock::new(),
            converted: OnceLock::new(),
            checked_types: Mutex::default(),
            searches: AtomicUsize::new(0),
            index: OnceLock::new(),
        }
    }
}

impl<T: Content> Cache<T> {
    /// Forgets all but the index, after a change that has kept what is searched up to the position
    /// `start`. The index is kept up, since a loop may search a collection that it builds.
    pub(super) fn grow(&mut self, content: &T, start: usize) {
        let index = self.index.take().map(|index| add_to_index(index?, content, start));
        let index = index.map_or_else(OnceLock::new, OnceLock::from);
        *self = Self { index, searches: std::mem::take(&mut self.searches), ..Self::default() };
    }

    fn checked_types(&self) -> MutexGuard<'_, Vec<(Type, bool)>> {
        self.checked_types.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add_to_index(mut index: Index, content: &impl Content, start: usize) -> Option<Index> {
    for (position, value) in content.searched().enumerate().skip(start) {
        index.entry(IndexKey::of(value)?).or_default().push(position);
    }
    Some(index)
}

impl<T: Content> SharedCollection<T> {
    pub(super) fn from_shared(shared: &Shared<T::Model>) -> Self {
        if !shared.is_long() {
            return T::from_model(shared);
        }
        if let Some(origin) = shared.attachment::<Origin<T>>().and_then(|it| it.0.upgrade()) {
            return origin;
        }
        let converted = shared.attach(|| {
            let collection = T::from_model(shared);
            if let Some(cache) = collection.cache().filter(|_| collection.is_same_as(shared)) {
                cache.origin.get_or_init(|| shared.downgrade());
            }
            Converted(collection)
        });
        converted.0.clone()
    }

    pub(super) fn to_shared(&self) -> Shared<T::Model> {
        let Some(cache) = self.cache() else { return self.to_model().into() };
        let origin = cache.origin.get().and_then(WeakShared::upgrade);
        if let Some(shared) = origin.or_else(|| cache.converted.get().cloned()) {
            return shared;
        }
        let shared = Shared::from(self.to_model());
        if self.is_same_as(&shared) {
            shared.attach(|| Origin(self.downgrade()));
            cache.converted.get_or_init(|| shared.clone());
        }
        shared
    }

    /// Returns whether, of two collections one of which was converted from the other, each converts to
    /// exactly the other, now and later. A foreign value may stand for a resource, which can change.
    fn is_same_as(&self, shared: &Shared<T::Model>) -> bool {
        self.is_plain() && !shared.contents().has_foreign
    }

    /// Returns whether the collection is of the type, which `check` works out unless that is known.
    pub fn check_once(&self, data_type: &Type, check: impl FnOnce() -> bool) -> bool {
        let Some(cache) = self.cache() else { return check() };
        let is_it = |(checked, _): &&(Type, bool)| checked.is_identical(data_type);
        if let Some((_, answer)) = cache.checked_types().iter().find(is_it) {
            return *answer;
        }
        let answer = check();
        let mut checked_types = cache.checked_types();
        checked_types.truncate(MAX_CHECKED_TYPES - 1);
        checked_types.insert(0, (data_type.clone(), answer));
        answer
    }

    /// Returns the position of the first item or key that is equal to `wanted` by `is_equal`, which
    /// must be one of Puppet's three kinds of equality.
    pub fn position_of(
        &self,
        wanted: &Value,
        is_equal: fn(&Value, &Value) -> bool,
    ) -> Option<usize> {
        let is_it = |value: &Value| is_equal(wanted, value);
        match IndexKey::of(wanted).and_then(|key| Some(self.index()?.get(&key))) {
            Some(positions) => {
                positions?.iter().copied().find(|at| self.searched().nth(*at).is_some_and(is_it))
            }
            None => self.searched().position(is_it),
        }
    }

    /// Counts one search, and returns the index if there is to be one.
    fn index(&self) -> Option<&Index> {
        let cache = self.cache()?;
        if cache.searches.fetch_add(1, Ordering::Relaxed) < SEARCHES_WITHOUT_INDEX {
            return None;
        }
        cache.index.get_or_init(|| add_to_index(Index::new(), &**self, 0)).as_ref()
    }
}
