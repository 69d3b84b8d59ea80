//! The maps and lists whose items are converted only when they are read, so that the reading of an
//! unknown one is noticed.

use std::sync::Arc;

use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object, ObjectRepr};

use super::convert::to_jinja;
use super::tracking;
use crate::model::{Hash, PartialHash, TargetResult, Value};

/// What a rollout's step has beside the fields of its value.
const MEMBERS: [&str; 5] = ["ok", "error", "message", "sensitive", "value"];

/// A collection as Jinja sees it.
#[derive(Debug)]
pub enum Fields {
    /// A list with an unknown item.
    List(Vec<Value>),
    /// A map with an unknown item.
    Map(Hash),
    Partial(Arc<PartialHash>),
    /// What a step's name stands for in a rollout: one target's result.
    Own(Arc<TargetResult>),
    /// The same, for a step that did not run for the target.
    NotRun,
}

impl Fields {
    pub fn whole(&self) -> Value {
        match self {
            Self::List(items) => Value::Array(items.clone()),
            Self::Map(entries) => Value::Hash(entries.clone()),
            Self::Partial(partial) => Value::Partial(partial.clone()),
            Self::Own(result) => result.fields(),
            Self::NotRun => Value::Hash(Hash::from([("changed".into(), Value::Bool(false))])),
        }
    }
}

fn own_field(result: &TargetResult, name: &str) -> Option<Value> {
    if MEMBERS.contains(&name) && !result.value.contains_key(name) {
        return result.member(name);
    }
    // A step may have failed before it could report what a rollback asks about.
    let is_optional = ["changed", "_error", "_sensitive"].contains(&name) || !result.ok();
    result.field(name).or(is_optional.then_some(Value::Null))
}

fn keys(entries: &Hash) -> Enumerator {
    Enumerator::Values(entries.keys().map(Jinja::from).collect())
}

impl Object for Fields {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(**self, Self::List(_)) { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let field = match &**self {
            Self::List(items) => items.get(key.as_usize()?)?.clone(),
            Self::Map(entries) => entries.get(key.as_str()?)?.clone(),
            Self::Partial(partial) => partial.get(key.as_str()?)?,
            Self::Own(result) => own_field(result, key.as_str()?)?,
            Self::NotRun if key.as_str()? == "changed" => Value::Bool(false),
            Self::NotRun => Value::Null,
        };
        Some(to_jinja(&field))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &**self {
            Self::List(items) => Enumerator::Seq(items.len()),
            Self::Map(entries) => keys(entries),
            Self::Partial(partial) => {
                partial.absent.iter().for_each(tracking::note_read);
                keys(&partial.entries)
            }
            Self::Own(result) => {
                if result.unknown.absent.is_some() {
                    result.find_unknown().iter().for_each(tracking::note_read);
                }
                Enumerator::Values(result.value.keys().map(Jinja::from).collect())
            }
            Self::NotRun => Enumerator::Str(&["changed"]),
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        match &**self {
            Self::Own(result) => !result.value.is_empty(),
            _ => true,
        }
    }
}
