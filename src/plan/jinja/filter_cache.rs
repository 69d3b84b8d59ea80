//! Keeps what filters have made of long lists and maps, so that `all | map(attribute='name') | sort` is
//! computed once, although a template is rendered for each target.
//!
//! A collection is known by its id, and never changes, so no entry can become stale. A call is kept only if
//! `tracking` has recorded nothing of it, and each use of it costs the work that it first did. So no
//! outcome depends on what happens to be kept.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value as Jinja};

use super::convert::as_rich_value;
use super::filters::POWERSHELL_FLAG;
use super::lazy_collection::LazyCollection;
use super::{Purpose, shared_collection, tracking};
use crate::model::{LONG_COLLECTION, Value};

/// The cache is emptied when its values have come to this many bytes.
const MAX_SIZE: usize = 64 << 20;
/// A value is kept only if it has at most this many bytes for each item of the filter's input, which
/// bounds the work of measuring it.
const MAX_SIZE_PER_ITEM: usize = 4096;
/// The bytes that each value counts for, besides its text.
const SIZE_PER_VALUE: usize = 48;
/// Text of this length is not compared, but is known by its address if the cache has made it.
const LONG_TEXT: usize = 256;

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

#[derive(Default)]
struct Cache {
    /// The value of each call, and the fuel that it took.
    values: HashMap<Call, (Jinja, u64)>,
    /// The addresses of the long texts among those values, which keep them from being used again.
    text_addresses: HashSet<usize>,
    size: usize,
}

/// All that the value of a filter depends on.
#[derive(PartialEq, Eq, Hash)]
struct Call {
    /// The name of the filter, or of a map's method. No cached filter has the name of one of those.
    filter: &'static str,
    purpose: u8,
    is_for_powershell: bool,
    /// The first of these is the input.
    arguments: Vec<Argument>,
}

/// The identity of a filter's input or argument.
#[derive(PartialEq, Eq, Hash)]
enum Argument {
    Null,
    Bool(bool),
    Integer(i64),
    Text(String),
    ShortList(Vec<Self>),
    Keywords(Vec<(String, Self)>),
    SharedCollection(u64),
    ResultSet(u64),
    /// The address of a long text that the cache holds.
    CachedText(usize),
}

impl Argument {
    /// Returns the identity of a large value that has one.
    fn of_large(value: &Jinja) -> Option<Self> {
        match (value.as_str(), as_rich_value(value)) {
            (Some(text), _) => {
                let address = text.as_ptr().addr();
                let is_cached = || CACHE.with_borrow(|it| it.text_addresses.contains(&address));
                (text.len() >= LONG_TEXT && is_cached()).then_some(Self::CachedText(address))
            }
            (_, Some(Value::ResultSet(set))) if set.results().len() >= LONG_COLLECTION => {
                set.id().map(Self::ResultSet)
            }
            _ => shared_collection::id(value).map(Self::SharedCollection),
        }
    }

    fn of_scalar(value: &Jinja) -> Option<Self> {
        match (value.kind(), value.as_str()) {
            (ValueKind::None, _) => Some(Self::Null),
            (ValueKind::Bool, _) => Some(Self::Bool(value.is_true())),
            (ValueKind::Number, _) if value.is_integer() => value.as_i64().map(Self::Integer),
            (ValueKind::String, Some(text)) if text.len() < LONG_TEXT && !value.is_safe() => {
                Some(Self::Text(text.to_owned()))
            }
            _ => None,
        }
    }

    fn of(value: &Jinja) -> Option<Self> {
        if value.is_kwargs() {
            let entry = |name| Some((format!("{name}"), Self::of(&value.get_item(&name).ok()?)?));
            return value.try_iter().ok()?.map(entry).collect::<Option<_>>().map(Self::Keywords);
        }
        match value.downcast_object_ref::<Vec<Jinja>>() {
            Some(items) if items.len() < LONG_COLLECTION => {
                items.iter().map(Self::of_scalar).collect::<Option<_>>().map(Self::ShortList)
            }
            _ => Self::of_scalar(value).or_else(|| Self::of_large(value)),
        }
    }
}

/// Returns the value of a filter, which `compute` works out unless it is kept. The first of the
/// `arguments` is the input.
pub fn apply(
    state: &mut State,
    filter: &'static str,
    purpose: Purpose,
    arguments: &[Jinja],
    compute: impl FnOnce(&mut State) -> Result<Jinja, Error>,
) -> Result<Jinja, Error> {
    let identify = |state: &State| {
        Argument::of_large(arguments.first()?)?;
        Some(Call {
            filter,
            purpose: purpose as u8,
            is_for_powershell: state.lookup(POWERSHELL_FLAG).is_some(),
            arguments: arguments.iter().map(Argument::of).collect::<Option<_>>()?,
        })
    };
    let kept =
        identify(state).and_then(|call| CACHE.with_borrow(|it| it.values.get(&call).cloned()));
    if let Some((value, fuel)) = kept {
        return state.consume_fuel(fuel).map(|()| value);
    }
    let used_fuel = |state: &State| state.fuel_levels().map_or(0, |(used, _)| used);
    let fuel_before = used_fuel(state);
    let (value, is_reusable) = tracking::check_reusable(|| compute(state));
    let value = value?;
    let shared = shared_collection::share(&value);
    // minijinja charges this for a list of its own type, and nothing for a shared one.
    state
        .consume_fuel(shared.as_ref().and_then(Jinja::len).map_or(0, |length| length as u64 / 2))?;
    let value = shared.unwrap_or(value);
    // The computation may have emptied the cache, so the addresses of texts are looked up again.
    if let Some(call) = identify(state).filter(|_| is_reusable) {
        let max_size = MAX_SIZE_PER_ITEM.saturating_mul(arguments[0].len().unwrap_or(0));
        if let Some(size) = measure(&value, max_size.min(MAX_SIZE)) {
            let fuel = used_fuel(state) - fuel_before;
            CACHE.with_borrow_mut(|cache| cache.insert(call, value.clone(), fuel, size));
        }
    }
    Ok(value)
}

impl Cache {
    fn insert(&mut self, call: Call, value: Jinja, fuel: u64, size: usize) {
        self.size += size + LONG_TEXT * call.arguments.len();
        if self.size > MAX_SIZE {
            // The call is not kept either, since it may name a text that is now freed.
            *self = Self::default();
            return;
        }
        // An entry is never replaced, since that too could free a text.
        let (value, _) = self.values.entry(call).or_insert((value, fuel));
        let long_text = value.as_str().filter(|text| text.len() >= LONG_TEXT && !value.is_safe());
        self.text_addresses.extend(long_text.map(|text| text.as_ptr().addr()));
    }
}

/// Returns about how many bytes a value takes, unless that is more than `max_size`, or the value has
/// a part that is computed only when it is read.
fn measure(value: &Jinja, max_size: usize) -> Option<usize> {
    let mut size = 0;
    let mut pending = vec![value.clone()];
    while let Some(value) = pending.pop() {
        size += SIZE_PER_VALUE + value.as_str().map_or(0, str::len);
        match value.kind() {
            _ if size + SIZE_PER_VALUE * pending.len() > max_size => return None,
            _ if value.downcast_object_ref::<LazyCollection>().is_some() => return None,
            _ if as_rich_value(&value).is_some() => {}
            ValueKind::Iterable => return None,
            ValueKind::Seq if value.len()? > max_size / SIZE_PER_VALUE => return None,
            ValueKind::Seq => pending.extend(value.try_iter().ok()?),
            ValueKind::Map => {
                let entries = value.as_object()?.try_iter_pairs()?;
                pending.extend(entries.flat_map(|(key, item)| [key, item]));
            }
            _ => {}
        }
    }
    Some(size)
}
