//! Keeps what has been worked out from a long array, which a plan may pass on, check or search once
//! for each of its targets. Each answer is the one that a pass over the items would give.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::shared::WeakArray;
use super::{SharedCollection, Value};
use crate::model::{List, WeakList};
use crate::puppet::types::Type;

/// An index costs as much as several searches, so an array gets one only after this many.
const SEARCHES_WITHOUT_INDEX: usize = 3;
/// The most types for which an array keeps the outcome of checking its items.
const MAX_CHECKED_TYPES: usize = 8;

type Array = SharedCollection<Vec<Value>>;
/// The positions of an array's items, in order, by their keys.
type Index = HashMap<Key, Vec<usize>>;

/// What has been worked out from one array.
///
/// An array and the `List` that it is converted to or from refer to each other. The older of the two
/// owns the newer, so that there is no cycle.
#[derive(Default)]
pub struct ArrayCache {
    /// The list from which the array was made.
    origin: OnceLock<WeakList>,
    /// The list that has been made from the array.
    converted: OnceLock<List>,
    /// Whether every item is of each of these types.
    checked_types: Mutex<Vec<(Type, bool)>>,
    searches: AtomicUsize,
    /// This holds `None` if some item has no key.
    index: OnceLock<Option<Index>>,
}

/// The attachment of a list that has been converted to an array.
struct Converted(Array);

/// The attachment of a list that was made from an array.
struct Origin(WeakArray);

/// Two values that have keys are equal, by any of Puppet's rules, only if their keys are.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// This is in lower case.
    Text(String),
    Integer(i64),
    Target(String),
}

impl Key {
    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Some(Self::Text(text.to_ascii_lowercase())),
            Value::Integer(number) => Some(Self::Integer(*number)),
            Value::Target(target) => Some(Self::Target(target.name.clone())),
            _ => None,
        }
    }
}

impl ArrayCache {
    /// Adapts to the items from the position `start` on, which have just been appended. The index is
    /// kept up, since a loop may search an array that it builds.
    pub(super) fn grow(&mut self, items: &[Value], start: usize) {
        let index = self.index.take().map(|index| add_to_index(index?, items, start));
        let index = index.map_or_else(OnceLock::new, OnceLock::from);
        *self = Self { index, searches: std::mem::take(&mut self.searches), ..Self::default() };
    }

    fn checked_types(&self) -> MutexGuard<'_, Vec<(Type, bool)>> {
        self.checked_types.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add_to_index(mut index: Index, items: &[Value], start: usize) -> Option<Index> {
    for (position, item) in items.iter().enumerate().skip(start) {
        index.entry(Key::of(item)?).or_default().push(position);
    }
    Some(index)
}

/// Returns whether each of the two converts to exactly the other, now and later. A foreign value may
/// stand for a resource, which can change, and an unknown one may lose some of its description.
fn are_interchangeable(array: &Array, list: &List) -> bool {
    !list.contents().has_foreign && Value::Array(array.clone()).unknown().is_none()
}

impl Array {
    pub(super) fn from_list(list: &List) -> Self {
        let convert = || Self::from(Vec::from_iter(list.iter().map(Value::from)));
        if !list.is_long() {
            return convert();
        }
        if let Some(origin) = list.attachment::<Origin>().and_then(|origin| origin.0.upgrade()) {
            return origin;
        }
        let converted = list.attach(|| {
            let array = convert();
            if let Some(cache) = array.cache().filter(|_| are_interchangeable(&array, list)) {
                cache.origin.get_or_init(|| list.downgrade());
            }
            Converted(array)
        });
        converted.0.clone()
    }

    pub(super) fn to_list(&self) -> List {
        let convert = || self.iter().map(Value::to_model).collect::<List>();
        let Some(cache) = self.cache() else { return convert() };
        let origin = cache.origin.get().and_then(WeakList::upgrade);
        if let Some(list) = origin.or_else(|| cache.converted.get().cloned()) {
            return list;
        }
        let list = convert();
        if are_interchangeable(self, &list) {
            list.attach(|| Origin(self.downgrade()));
            cache.converted.get_or_init(|| list.clone());
        }
        list
    }

    /// Returns whether every item is of the type.
    pub fn has_only(&self, item_type: &Type) -> bool {
        let check = || self.iter().all(|item| item_type.matches(item));
        let Some(cache) = self.cache() else { return check() };
        let is_it = |(checked, _): &&(Type, bool)| checked.is_identical(item_type);
        if let Some((_, answer)) = cache.checked_types().iter().find(is_it) {
            return *answer;
        }
        let answer = check();
        let mut checked_types = cache.checked_types();
        checked_types.truncate(MAX_CHECKED_TYPES - 1);
        checked_types.insert(0, (item_type.clone(), answer));
        answer
    }

    /// Returns the position of the first item that is equal to `wanted` by `is_equal`, which must be
    /// one of Puppet's three kinds of equality.
    pub fn position_of(
        &self,
        wanted: &Value,
        is_equal: fn(&Value, &Value) -> bool,
    ) -> Option<usize> {
        let is_at = |position: &usize| is_equal(wanted, &self[*position]);
        match Key::of(wanted).and_then(|key| Some(self.index()?.get(&key))) {
            Some(positions) => positions?.iter().copied().find(is_at),
            None => (0..self.len()).find(is_at),
        }
    }

    /// Counts one search, and returns the index if there is to be one.
    fn index(&self) -> Option<&Index> {
        let cache = self.cache()?;
        if cache.searches.fetch_add(1, Ordering::Relaxed) < SEARCHES_WITHOUT_INDEX {
            return None;
        }
        cache.index.get_or_init(|| add_to_index(Index::new(), self, 0)).as_ref()
    }
}
