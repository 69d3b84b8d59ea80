//! Converts Volley's values to minijinja's, and back.
//!
//! Plain data becomes minijinja's own types. Targets, results, errors and secrets are wrapped, so
//! that they come back unchanged.

use std::cell::Cell;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::{DynObject, Enumerator, Object, ObjectRepr, ValueKind, from_args};
use minijinja::{Error, ErrorKind, State, Value as Jinja};

use super::SECRET_MARKER;
use super::evaluation_errors::jinja_error;
use super::lazy_collection::LazyCollection;
use super::{shared_collection, tracking};
use crate::model::{Json, MAX_VALUES, ResultSet, Value};

/// How deeply the value of an expression may be nested.
const MAX_DEPTH: usize = 120;
/// How many bytes the value of an expression may take.
const MAX_SIZE: usize = 256 << 20;
/// How much each value counts towards `MAX_SIZE`, apart from the length of its text.
const SIZE_PER_VALUE: usize = MAX_SIZE / MAX_VALUES;

/// A value that JSON cannot hold, as a Jinja object: a target, a result, a set of results, an error
/// or a secret.
#[derive(Debug)]
struct RichValue {
    value: Value,
    /// This is used only if the value is a set of results.
    set_members: MemberCache,
}

/// The members of one set of results, such as `ok_set`, that have been computed so far. Each takes
/// a pass over the whole set, and in a rollout every target may ask for it.
#[derive(Debug, Default)]
struct MemberCache(Mutex<HashMap<String, Converted>>);

impl MemberCache {
    fn get(&self, set: &ResultSet, name: &str) -> Option<Jinja> {
        let mut members = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !members.contains_key(name) {
            members.insert(name.to_owned(), Converted::new(&set.member(name)?));
        }
        members.get(name).map(Converted::read)
    }
}

/// A value that is converted for Jinja once, ahead of the expressions that read it.
#[derive(Clone, Debug)]
pub enum Converted {
    Known(Jinja),
    /// An unknown value stays unconverted, so that each evaluation which reads it records that.
    Unknown(Value),
}

impl Converted {
    pub fn new(value: &Value) -> Self {
        if is_unknown(value) { Self::Unknown(value.clone()) } else { Self::Known(to_jinja(value)) }
    }

    /// Returns the value for the current evaluation. An unknown one is recorded as read.
    pub fn read(&self) -> Jinja {
        match self {
            Self::Known(value) => value.clone(),
            Self::Unknown(value) => to_jinja(value),
        }
    }
}

fn is_unknown(value: &Value) -> bool {
    value.as_unknown().is_some()
}

/// Converts a value for Jinja. Converting an unknown value counts as reading it, so a collection
/// that holds one converts its items only when they are read.
pub fn to_jinja(value: &Value) -> Jinja {
    match value {
        _ if let Some(unknown) = value.as_unknown() => {
            tracking::record_read(unknown);
            Jinja::UNDEFINED
        }
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => text.into(),
        Value::Array(items) if items.has_unknown_item() => {
            Jinja::from_object(LazyCollection::List(items.clone()))
        }
        Value::Array(items) => {
            shared_collection::convert_once(value, items, || items.iter().map(to_jinja).collect())
        }
        Value::Hash(entries) if entries.has_unknown_item() => {
            Jinja::from_object(LazyCollection::Map(entries.clone()))
        }
        Value::Partial(partial) => Jinja::from_object(LazyCollection::Partial(partial.clone())),
        Value::Hash(entries) => shared_collection::convert_once(value, entries, || {
            Jinja::from_pairs(entries.iter().map(|(key, item)| (key, to_jinja(item))))
        }),
        Value::Foreign(plain, _) => to_jinja(plain),
        rich => Jinja::from_object(RichValue {
            value: rich.clone(),
            set_members: MemberCache::default(),
        }),
    }
}

/// Fails if a value of this many bytes would be too large.
pub fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_SIZE {
        Err(jinja_error("the value is too large", "move the work into a task"))
    } else {
        Ok(())
    }
}

/// Returns the target, result, error or secret that a Jinja value wraps, if it wraps one.
pub fn as_rich_value(value: &Jinja) -> Option<&Value> {
    value.downcast_object_ref().map(|rich: &RichValue| &rich.value)
}

/// Converts a Jinja value back, with its strings as they are.
pub fn to_value(value: &Jinja) -> Result<Value, Error> {
    from_jinja(value, &|text| Ok(text.to_owned()))
}

/// Converts a Jinja value back, and passes every string and map key through `map_text`.
pub fn from_jinja(
    value: &Jinja,
    map_text: &impl Fn(&str) -> Result<String, Error>,
) -> Result<Value, Error> {
    from_jinja_bounded(value, map_text, 0, &Cell::new(0))
}

/// Does the work of `from_jinja`. A Jinja list can hold another many times over at no cost, so the
/// `size` of the copy is counted as it is made.
fn from_jinja_bounded(
    value: &Jinja,
    map_text: &impl Fn(&str) -> Result<String, Error>,
    depth: usize,
    size: &Cell<usize>,
) -> Result<Value, Error> {
    size.update(|size| size + SIZE_PER_VALUE + value.as_str().map_or(0, str::len));
    check_size(size.get())?;
    if let Some(value) = as_rich_value(value) {
        return Ok(value.clone());
    }
    if let Some(collection) = value.downcast_object_ref::<LazyCollection>() {
        return Ok(collection.to_value());
    }
    if depth > MAX_DEPTH {
        return Err(jinja_error("the value is nested too deeply", "flatten it"));
    }
    let convert_item = |item: &Jinja| from_jinja_bounded(item, map_text, depth + 1, size);
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Value::Null,
        ValueKind::Bool => Value::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => Value::Integer(value.clone().try_into()?),
        ValueKind::Number => match f64::try_from(value.clone())? {
            number if number.is_finite() => Value::Float(number),
            _ => {
                return Err(jinja_error(
                    "the result is not a finite number",
                    "look for a division by zero",
                ));
            }
        },
        ValueKind::String => Value::String(map_text(value.as_str().unwrap_or_default())?),
        ValueKind::Seq | ValueKind::Iterable => {
            shared_collection::convert_back_once(value, depth, size, || {
                let items = value.try_iter()?.checked().map(|item| convert_item(&item?));
                items.collect::<Result<_, _>>().map(Value::Array)
            })?
        }
        ValueKind::Map => {
            let entry = |key: Jinja| {
                Ok((map_text(&key.to_string())?, convert_item(&value.get_item(&key)?)?))
            };
            shared_collection::convert_back_once(value, depth, size, || {
                value.try_iter()?.map(entry).collect::<Result<_, Error>>().map(Value::Hash)
            })?
        }
        _ => {
            return Err(jinja_error(
                "the result is not data",
                "a function needs brackets after its name",
            ));
        }
    })
}

impl Object for RichValue {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(self.value, Value::ResultSet(_)) { ObjectRepr::Seq } else { ObjectRepr::Plain }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &self.value {
            Value::ResultSet(set) => Enumerator::Seq(set.results().len()),
            _ => Enumerator::NonEnumerable,
        }
    }

    /// All secrets print the same, and so would otherwise be equal, as in a list or to `unique`.
    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        match (&self.value, &other.downcast_ref::<Self>()?.value) {
            (Value::Sensitive(own), Value::Sensitive(other)) => {
                Some(to_jinja(own).cmp(&to_jinja(other)))
            }
            _ => None,
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        match &self.value {
            Value::Sensitive(inner) => to_jinja(inner).is_true(),
            _ => self.enumerator_len() != Some(0),
        }
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let member = match (&self.value, key.as_str()) {
            (Value::ResultSet(set), None) => {
                Value::Result(set.results().get(key.as_usize()?)?.clone())
            }
            (Value::ResultSet(set), Some(name)) => return self.set_members.get(set, name),
            (Value::Result(result), Some(name)) => {
                let is_optional = name == "_sensitive";
                let member = result.member(name).or_else(|| result.field(name));
                member.or(is_optional.then_some(Value::Null))?
            }
            (Value::Target(target), Some(name)) => target.member(name)?,
            (Value::Error(error), Some("msg" | "message")) => error.msg.as_str().into(),
            (Value::Error(error), Some("issue_code")) => {
                Json::from(error.issue_code.clone()).into()
            }
            (Value::Error(_), Some("details")) => match self.value.clone().into_data() {
                Value::Hash(mut error) => error.swap_remove("details")?,
                _ => return None,
            },
            (Value::Error(error), Some(name)) => error.to_json().get(name)?.clone().into(),
            // A part of a secret is a secret.
            (Value::Sensitive(inner), Some(name)) => match &**inner {
                Value::Hash(entries) => entries.get(name)?.clone().into_sensitive(),
                Value::Partial(partial) => partial.get(name)?.into_sensitive(),
                _ => return None,
            },
            _ => return None,
        };
        Some(to_jinja(&member))
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        method: &str,
        args: &[Jinja],
    ) -> Result<Jinja, Error> {
        let (Value::ResultSet(set), "find") = (&self.value, method) else {
            return Err(ErrorKind::UnknownMethod.into());
        };
        let (target,): (&Jinja,) = from_args(args)?;
        let found = set.find(&target.to_string());
        Ok(to_jinja(&found.cloned().map_or(Value::Null, Value::Result)))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Sensitive(_) => f.write_str(SECRET_MARKER),
            Value::Target(target) => f.write_str(&target.name),
            Value::Error(error) => f.write_str(&error.msg),
            other => {
                tracking::record_whole_use(other);
                write!(f, "{}", other.to_json())
            }
        }
    }
}
