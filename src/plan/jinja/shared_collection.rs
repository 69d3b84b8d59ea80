//! A long list or map as Jinja sees it. It is converted once in each direction, and `in` searches a
//! list by an index, so that using it once for each target does not cost a pass over it each time.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use minijinja::value::{DynObject, Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, Value as Jinja};

use super::comparisons::as_comparable;
use super::convert::{as_rich_value, check_size};
use super::{SECRET_MARKER, tracking};
use crate::model::{Contents, Items, LONG_COLLECTION, REDACTED, Shared, Value};

/// A collection of at least `LONG_COLLECTION` items, which behaves like minijinja's own.
struct SharedCollection {
    inner: Arc<Inner>,
    /// The value from which it was made, to which `inner` is attached.
    origin: Option<Value>,
}

/// One of minijinja's own lists or maps, with what has been worked out from it.
struct Inner {
    id: u64,
    plain: Jinja,
    /// This holds `None` for a list with an item that `Index` cannot have.
    index: OnceLock<Option<Jinja>>,
    conversion: Mutex<Option<Conversion>>,
}

/// The outcome of converting a collection back.
#[derive(Clone)]
struct Conversion {
    /// This is `None` for the collection's origin, which would otherwise own itself.
    value: Option<Value>,
    /// How much the items count towards the limit on a value's size.
    size: usize,
    /// The collection was nested this deeply, and its items were within the limit on depth.
    depth: usize,
}

impl Inner {
    fn new(plain: Jinja) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, plain, index: OnceLock::new(), conversion: Mutex::default() }
    }
}

/// Converts a list or a map for Jinja with `convert`, unless it is long and that has been done.
/// `items` are those of `value`, and none of them is unknown.
pub fn convert_once(
    value: &Value,
    items: &Shared<impl Items>,
    convert: impl FnOnce() -> Jinja,
) -> Jinja {
    if !items.is_long() {
        return convert();
    }
    let inner = items.attach(|| Inner::new(convert()));
    Jinja::from_object(SharedCollection { inner, origin: Some(value.clone()) })
}

/// Returns the shared form of one of minijinja's own lists, if the value is one and is long.
pub fn share(value: &Jinja) -> Option<Jinja> {
    value.downcast_object_ref::<Vec<Jinja>>().filter(|items| items.len() >= LONG_COLLECTION)?;
    Some(Jinja::from_object(SharedCollection {
        inner: Inner::new(value.clone()).into(),
        origin: None,
    }))
}

/// Returns the number that only this shared collection has, if the value is one.
pub fn id(value: &Jinja) -> Option<u64> {
    value.downcast_object_ref::<SharedCollection>().map(|shared| shared.inner.id)
}

/// Converts a list or a map back with `convert`, unless it is shared and that has been done. `depth`
/// and `size` are those that the conversion keeps within its limits.
pub fn convert_back_once(
    value: &Jinja,
    depth: usize,
    size: &Cell<usize>,
    convert: impl FnOnce() -> Result<Value, Error>,
) -> Result<Value, Error> {
    let Some(SharedCollection { inner, origin }) = value.downcast_object_ref() else {
        return convert();
    };
    let conversion = || inner.conversion.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = conversion().clone().filter(|earlier| depth <= earlier.depth);
    if let Some(earlier) = earlier
        && let Some(converted) = earlier.value.or_else(|| origin.clone())
    {
        size.update(|size| size + earlier.size);
        return check_size(size.get()).map(|()| converted);
    }
    let size_before = size.get();
    let (converted, is_reusable) = tracking::check_reusable(convert);
    let converted = converted?;
    // A foreign value of the origin has come back in its plain form.
    let differs_from_origin = origin.as_ref().is_some_and(|it| Contents::of(it).has_foreign);
    if !is_reusable || differs_from_origin || converted.any(&has_trace_of_secret) {
        return Ok(converted);
    }
    let own_value = origin.is_none().then(|| converted.clone());
    *conversion() = Some(Conversion { value: own_value, size: size.get() - size_before, depth });
    Ok(origin.clone().unwrap_or(converted))
}

/// Returns whether a secret may have been written into a text, or into a map's keys. What becomes of
/// such text depends on the purpose of the conversion.
fn has_trace_of_secret(value: &Value) -> bool {
    let is_trace = |text: &String| {
        text.contains(REDACTED) || SECRET_MARKER.chars().any(|half| text.contains(half))
    };
    match value {
        Value::String(text) => is_trace(text),
        Value::Hash(entries) => entries.keys().any(is_trace),
        _ => false,
    }
}

/// Returns a value in which `in` finds exactly what it would in this list, but sooner, if there is one.
pub fn index(value: &Jinja) -> Option<Jinja> {
    let SharedCollection { inner, .. } = value.downcast_object_ref()?;
    let items = inner.plain.downcast_object_ref::<Vec<Jinja>>()?;
    inner.index.get_or_init(|| Index::new(items).map(Jinja::from_object)).clone()
}

impl SharedCollection {
    fn plain(&self) -> Option<&DynObject> {
        self.inner.plain.as_object()
    }
}

impl Object for SharedCollection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.plain().map_or(ObjectRepr::Plain, DynObject::repr)
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.plain()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.plain().map_or(Enumerator::Empty, DynObject::enumerate)
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.plain()?.enumerator_len()
    }
}

// The filter `pprint` prints this.
impl fmt::Debug for SharedCollection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.plain.fmt(f)
    }
}

/// The items of a list that has only text, whole numbers and targets. To minijinja it is a map, in
/// which `in` looks its left operand up.
#[derive(Debug, Default)]
struct Index {
    texts: HashSet<String>,
    numbers: HashSet<i64>,
}

impl Index {
    fn new(items: &[Jinja]) -> Option<Self> {
        let mut index = Self::default();
        for item in items {
            match (item.kind(), as_rich_value(item)) {
                (ValueKind::String, _) => index.texts.insert(item.to_string()),
                (_, Some(Value::Target(target))) => index.texts.insert(target.name.clone()),
                _ if item.is_integer() => index.numbers.insert(item.as_i64()?),
                _ => return None,
            };
        }
        Some(index)
    }

    /// Follows minijinja's `==`, for which `1.0` and `true` are 1.
    fn contains(&self, wanted: &Jinja) -> bool {
        match wanted.kind() {
            ValueKind::String => wanted.as_str().is_some_and(|text| self.texts.contains(text)),
            _ => wanted
                .as_i64()
                .is_some_and(|it| self.numbers.contains(&it) && *wanted == Jinja::from(it)),
        }
    }
}

impl Object for Index {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.contains(&as_comparable(key)).then_some(true.into())
    }
}
