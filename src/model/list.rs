//! The items of a `Value::Array`.
//!
//! A plan may use the list of all its targets once for each target. So the clones of a list share its
//! items, and what has been worked out from them. A list never changes, and so none of that can
//! become stale.

use std::any::Any;
use std::ops::{BitOr, Deref};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use super::{Unknown, Value};

/// A list of values. Cloning it takes constant time.
#[derive(Clone)]
pub struct List(Arc<ListData>);

/// A reference to a list that does not keep it alive.
pub struct WeakList(Weak<ListData>);

struct ListData {
    items: Vec<Value>,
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

impl List {
    /// From this length on, it pays to keep what has been worked out from a list.
    pub const LONG: usize = 16;

    pub fn is_long(&self) -> bool {
        self.len() >= Self::LONG
    }

    /// Returns a number that only this list and its clones have, for as long as the process runs.
    pub fn id(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        *self.0.id.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed))
    }

    pub fn contents(&self) -> Contents {
        *self.0.contents.get_or_init(|| Contents::of_all(self.iter()))
    }

    /// Returns an unknown part of any item, if there is one.
    pub fn find_unknown(&self) -> Option<Arc<Unknown>> {
        self.0.unknown.get_or_init(|| self.iter().find_map(Value::find_unknown)).clone()
    }

    /// Returns whether any item is unknown as a whole.
    pub fn has_unknown_item(&self) -> bool {
        *self.0.has_unknown_item.get_or_init(|| self.iter().any(|it| it.as_unknown().is_some()))
    }

    /// Returns the value of this type that is attached to the list, if there is one.
    pub fn attachment<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.attachments().iter().find_map(|it| it.clone().downcast().ok())
    }

    /// Returns the attached value of this type, and first makes it if there is none. It may refer to
    /// the list only by a `WeakList`, or neither would ever be freed.
    pub fn attach<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        self.attachment().unwrap_or_else(|| {
            let made = Arc::new(make());
            self.attachments().push(made.clone());
            made
        })
    }

    pub fn downgrade(&self) -> WeakList {
        WeakList(Arc::downgrade(&self.0))
    }

    fn attachments(&self) -> MutexGuard<'_, Vec<Arc<dyn Any + Send + Sync>>> {
        self.0.attachments.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl WeakList {
    pub fn upgrade(&self) -> Option<List> {
        self.0.upgrade().map(List)
    }
}

impl Contents {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Array(items) => items.contents(),
            Value::Hash(entries) => Self::of_all(entries.values()),
            Value::Partial(partial) => Self::of_all(partial.entries.values()),
            Value::Sensitive(inner) => Self { has_secret: true, ..Self::of(inner) },
            Value::Foreign(plain, _) => Self { has_foreign: true, ..Self::of(plain) },
            Value::Result(_) | Value::ResultSet(_) => Self { has_result: true, ..Self::default() },
            _ => Self::default(),
        }
    }

    fn of_all<'a>(values: impl Iterator<Item = &'a Value>) -> Self {
        values.map(Self::of).fold(Self::default(), BitOr::bitor)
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

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.items
    }
}

impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self(Arc::new(ListData {
            items,
            id: OnceLock::new(),
            contents: OnceLock::new(),
            unknown: OnceLock::new(),
            has_unknown_item: OnceLock::new(),
            attachments: Mutex::default(),
        }))
    }
}

impl<const N: usize> From<[Value; N]> for List {
    fn from(items: [Value; N]) -> Self {
        Vec::from(items).into()
    }
}

impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

/// The items are copied only if the list has other clones.
impl IntoIterator for List {
    type Item = Value;
    type IntoIter = std::vec::IntoIter<Value>;

    fn into_iter(self) -> Self::IntoIter {
        Arc::try_unwrap(self.0)
            .map_or_else(|shared| shared.items.clone(), |own| own.items)
            .into_iter()
    }
}

impl<'a> IntoIterator for &'a List {
    type Item = &'a Value;
    type IntoIter = std::slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl std::fmt::Debug for List {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.items.fmt(f)
    }
}
