//! Our values as Jinja sees them, and back.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind, from_args};
use minijinja::{Error, ErrorKind, State, Value as Jinja};

use super::SECRET_MARK;
use super::environment::problem;
use super::lazy_collection::Fields;
use super::tracking;
use crate::model::{Json, MAX_VALUES, ResultSet, Value};

const MAX_DEPTH: usize = 120;
const MAX_SIZE: usize = 256 << 20;
/// What each counts for, beside its text.
const VALUE_SIZE: usize = MAX_SIZE / MAX_VALUES;

/// A value that is more than JSON, which passes through Jinja unchanged.
#[derive(Debug)]
struct Rich(Value, SetMembers);

/// The members of one set that have been asked for. Each takes a pass over all of it, and in a
/// rollout every target may ask.
#[derive(Debug, Default)]
struct SetMembers(Mutex<HashMap<String, Converted>>);

impl SetMembers {
    fn get(&self, set: &ResultSet, name: &str) -> Option<Jinja> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(name) {
            known.insert(name.to_owned(), Converted::new(&set.member(name)?));
        }
        known.get(name).map(Converted::read)
    }
}

/// A value that has been converted before any expression reads it.
#[derive(Clone, Debug)]
pub enum Converted {
    Known(Jinja),
    Unknown(Value),
}

impl Converted {
    pub fn new(value: &Value) -> Self {
        if is_unknown(value) { Self::Unknown(value.clone()) } else { Self::Known(to_jinja(value)) }
    }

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

/// Converting an unknown value counts as reading it. Those inside a collection are converted later,
/// if they are read.
pub fn to_jinja(value: &Value) -> Jinja {
    match value {
        _ if let Some(unknown) = value.as_unknown() => {
            tracking::note_read(unknown);
            Jinja::UNDEFINED
        }
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => text.into(),
        Value::Array(items) if items.iter().any(is_unknown) => {
            Jinja::from_object(Fields::List(items.clone()))
        }
        Value::Array(items) => items.iter().map(to_jinja).collect(),
        Value::Hash(entries) if entries.values().any(is_unknown) => {
            Jinja::from_object(Fields::Map(entries.clone()))
        }
        Value::Partial(partial) => Jinja::from_object(Fields::Partial(partial.clone())),
        Value::Hash(entries) => {
            Jinja::from_pairs(entries.iter().map(|(key, item)| (key, to_jinja(item))))
        }
        Value::Foreign(plain, _) => to_jinja(plain),
        rich => Jinja::from_object(Rich(rich.clone(), SetMembers::default())),
    }
}

pub fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_SIZE {
        Err(problem("the value is too large", "move the work into a task"))
    } else {
        Ok(())
    }
}

pub fn unwrap_rich(value: &Jinja) -> Option<&Value> {
    value.downcast_object_ref().map(|Rich(value, _)| value)
}

/// Every string passes through `text`.
pub fn from_jinja(
    value: &Jinja,
    text: &impl Fn(&str) -> Result<String, Error>,
) -> Result<Value, Error> {
    convert(value, text, 0, &Cell::new(0))
}

/// A list can hold another many times over at no cost to Jinja, so the copy's `size` is counted.
fn convert(
    value: &Jinja,
    text: &impl Fn(&str) -> Result<String, Error>,
    depth: usize,
    size: &Cell<usize>,
) -> Result<Value, Error> {
    size.update(|size| size + VALUE_SIZE + value.as_str().map_or(0, str::len));
    check_size(size.get())?;
    if let Some(value) = unwrap_rich(value) {
        return Ok(value.clone());
    }
    if let Some(fields) = value.downcast_object_ref::<Fields>() {
        return Ok(fields.whole());
    }
    if depth > MAX_DEPTH {
        return Err(problem("the value is nested too deeply", "flatten it"));
    }
    let inner = |item: &Jinja| convert(item, text, depth + 1, size);
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Value::Null,
        ValueKind::Bool => Value::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => Value::Integer(value.clone().try_into()?),
        ValueKind::Number => match f64::try_from(value.clone())? {
            number if number.is_finite() => Value::Float(number),
            _ => {
                return Err(problem(
                    "the result is not a finite number",
                    "look for a division by zero",
                ));
            }
        },
        ValueKind::String => Value::String(text(value.as_str().unwrap_or_default())?),
        ValueKind::Seq | ValueKind::Iterable => Value::Array(
            value.try_iter()?.checked().map(|item| inner(&item?)).collect::<Result<_, _>>()?,
        ),
        ValueKind::Map => {
            let entry = |key: Jinja| Ok((text(&key.to_string())?, inner(&value.get_item(&key)?)?));
            Value::Hash(value.try_iter()?.map(entry).collect::<Result<_, Error>>()?)
        }
        _ => {
            return Err(problem(
                "the result is not data",
                "a function needs brackets after its name",
            ));
        }
    })
}

impl Object for Rich {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(self.0, Value::ResultSet(_)) { ObjectRepr::Seq } else { ObjectRepr::Plain }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &self.0 {
            Value::ResultSet(set) => Enumerator::Seq(set.results().len()),
            _ => Enumerator::NonEnumerable,
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        match &self.0 {
            Value::Sensitive(inner) => to_jinja(inner).is_true(),
            _ => self.enumerator_len() != Some(0),
        }
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let member = match (&self.0, key.as_str()) {
            (Value::ResultSet(set), None) => {
                Value::Result(set.results().get(key.as_usize()?)?.clone())
            }
            (Value::ResultSet(set), Some(name)) => return self.1.get(set, name),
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
            (Value::Error(_), Some("details")) => match self.0.clone().into_data() {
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
        let (Value::ResultSet(set), "find") = (&self.0, method) else {
            return Err(ErrorKind::UnknownMethod.into());
        };
        let (target,): (&Jinja,) = from_args(args)?;
        let found = set.find(&target.to_string());
        Ok(to_jinja(&found.cloned().map_or(Value::Null, Value::Result)))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::Sensitive(_) => f.write_str(SECRET_MARK),
            Value::Target(target) => f.write_str(&target.name),
            Value::Error(error) => f.write_str(&error.msg),
            other => {
                tracking::note_whole(other);
                write!(f, "{}", other.to_json())
            }
        }
    }
}
