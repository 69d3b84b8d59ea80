//! A long list as Jinja sees it. It is converted once in each direction, and `in` searches it by an
//! index, so that using it once for each target does not cost a pass over it each time.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, Value as Jinja};

use super::convert::{as_rich_value, check_size, to_jinja};
use super::{SECRET_MARKER, tracking};
use crate::model::{List, REDACTED, Value};

/// A list of at least `List::LONG` items, which behaves like minijinja's own.
struct SharedList {
    items: Arc<Items>,
    /// The list from which it was made, to which `items` are attached.
    origin: Option<List>,
}

/// The items of a `SharedList`, with what has been worked out from them.
struct Items {
    id: u64,
    values: Vec<Jinja>,
    /// This holds `None` if some item has no key.
    index: OnceLock<Option<Jinja>>,
    conversion: Mutex<Option<Conversion>>,
}

/// The outcome of converting the items back.
#[derive(Clone)]
struct Conversion {
    /// This is `None` for the list's origin, which would otherwise own itself.
    list: Option<List>,
    /// How much the items count towards the limit on a value's size.
    size: usize,
    /// The list was nested this deeply, and its items were within the limit on depth.
    depth: usize,
}

impl Items {
    fn new(values: Vec<Jinja>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, values, index: OnceLock::new(), conversion: Mutex::default() }
    }
}

/// Converts a list, none of whose items is unknown, for Jinja.
pub fn from_list(list: &List) -> Jinja {
    let convert = || Vec::from_iter(list.iter().map(to_jinja));
    if !list.is_long() {
        return convert().into();
    }
    let items = list.attach(|| Items::new(convert()));
    Jinja::from_object(SharedList { items, origin: Some(list.clone()) })
}

/// Returns a shared copy of one of minijinja's own lists, if the value is one and is long.
pub fn share(value: &Jinja) -> Option<Jinja> {
    let values = value.downcast_object_ref::<Vec<Jinja>>().filter(|it| it.len() >= List::LONG)?;
    Some(Jinja::from_object(SharedList { items: Items::new(values.clone()).into(), origin: None }))
}

/// Returns the number that only this shared list has, if the value is one.
pub fn id(value: &Jinja) -> Option<u64> {
    value.downcast_object_ref::<SharedList>().map(|shared| shared.items.id)
}

/// Converts a Jinja list back with `convert`, unless it is a shared one for which that has been done.
/// `depth` and `size` are those that the conversion keeps within its limits.
pub fn to_list(
    value: &Jinja,
    depth: usize,
    size: &Cell<usize>,
    convert: impl FnOnce() -> Result<List, Error>,
) -> Result<List, Error> {
    let Some(SharedList { items, origin }) = value.downcast_object_ref() else { return convert() };
    let conversion = || items.conversion.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = conversion().clone().filter(|earlier| depth <= earlier.depth);
    if let Some(earlier) = earlier
        && let Some(list) = earlier.list.or_else(|| origin.clone())
    {
        size.update(|size| size + earlier.size);
        return check_size(size.get()).map(|()| list);
    }
    let size_before = size.get();
    let (list, is_reusable) = tracking::check_reusable(convert);
    let list = list?;
    // A foreign value of the origin has come back in its plain form.
    let differs_from_origin = origin.as_ref().is_some_and(|it| it.contents().has_foreign);
    if !is_reusable || differs_from_origin || has_trace_of_secret(&list) {
        return Ok(list);
    }
    let own_list = origin.is_none().then(|| list.clone());
    *conversion() = Some(Conversion { list: own_list, size: size.get() - size_before, depth });
    Ok(origin.clone().unwrap_or(list))
}

/// Returns whether a secret may have been written into any of the list's text. What becomes of such
/// text depends on the purpose of the conversion.
fn has_trace_of_secret(list: &List) -> bool {
    let is_trace = |text: &String| {
        text.contains(REDACTED) || SECRET_MARKER.chars().any(|half| text.contains(half))
    };
    let has_trace = |value: &Value| match value {
        Value::String(text) => is_trace(text),
        Value::Hash(entries) => entries.keys().any(is_trace),
        _ => false,
    };
    list.iter().any(|item| item.any(&has_trace))
}

/// Returns a value in which `in` finds exactly what it would in this one, but sooner if it can.
pub fn searchable(value: &Jinja) -> Jinja {
    let index = value.downcast_object_ref().and_then(|SharedList { items, .. }| {
        items.index.get_or_init(|| Index::new(&items.values).map(Jinja::from_object)).as_ref()
    });
    index.unwrap_or(value).clone()
}

impl Object for SharedList {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.items.values.get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.items.values.len())
    }
}

// The filter `pprint` prints this.
impl fmt::Debug for SharedList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.values.fmt(f)
    }
}

/// The items of a list that has only text, whole numbers and targets. To minijinja it is a map, in
/// which `in` looks its left operand up.
#[derive(Debug, Default)]
struct Index {
    texts: HashSet<String>,
    numbers: HashSet<i64>,
    target_names: HashSet<String>,
}

impl Index {
    fn new(items: &[Jinja]) -> Option<Self> {
        let mut index = Self::default();
        for item in items {
            match (item.kind(), as_rich_value(item)) {
                (ValueKind::String, _) => index.texts.insert(item.to_string()),
                (_, Some(Value::Target(target))) => index.target_names.insert(target.name.clone()),
                _ if item.is_integer() => index.numbers.insert(item.as_i64()?),
                _ => return None,
            };
        }
        Some(index)
    }

    /// Follows minijinja's `==`, for which `1.0` and `true` are 1, and two objects that are neither
    /// lists nor maps are equal if they print the same.
    fn contains(&self, wanted: &Jinja) -> bool {
        match wanted.kind() {
            ValueKind::String => wanted.as_str().is_some_and(|text| self.texts.contains(text)),
            ValueKind::Plain => {
                !self.target_names.is_empty() && self.target_names.contains(&wanted.to_string())
            }
            _ => wanted
                .as_i64()
                .is_some_and(|it| self.numbers.contains(&it) && *wanted == Jinja::from(it)),
        }
    }
}

impl Object for Index {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.contains(key).then_some(true.into())
    }
}
