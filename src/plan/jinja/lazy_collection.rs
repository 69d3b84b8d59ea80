//! The maps and lists whose items are converted for Jinja only when they are read, so that reading
//! an unknown item is recorded, and reading only the others is not.

use std::sync::Arc;

use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object, ObjectRepr};

use super::convert::to_jinja;
use super::tracking;
use crate::model::{Hash, List, PartialHash, TargetResult, Value};

/// The members that a step's result has in a rollout, unless its value has a field of that name.
const RESULT_MEMBERS: [&str; 5] = ["ok", "error", "message", "sensitive", "value"];

/// A list or a map that may have unknown items, as a Jinja object.
#[derive(Debug)]
pub enum LazyCollection {
    /// A list with an unknown item.
    List(List),
    /// A map with an unknown value.
    Map(Hash),
    /// A map that may have more keys than are known.
    Partial(Arc<PartialHash>),
    /// What a step's name stands for inside a rollout: the fields of one target's result.
    StepResult(Arc<TargetResult>),
    /// What the name stands for if the step did not run for the target. Its `changed` is false, and
    /// any other field is null.
    SkippedStep,
}

impl LazyCollection {
    /// Returns the whole collection as one of Volley's values, without reading any of its items.
    pub fn to_value(&self) -> Value {
        match self {
            Self::List(items) => Value::Array(items.clone()),
            Self::Map(entries) => Value::Hash(entries.clone()),
            Self::Partial(partial) => Value::Partial(partial.clone()),
            Self::StepResult(result) => result.fields(),
            Self::SkippedStep => Value::Hash(Hash::from([("changed".into(), Value::Bool(false))])),
        }
    }
}

/// Returns `step.name` for a step inside a rollout, or `None` if that is undefined.
fn result_field(result: &TargetResult, name: &str) -> Option<Value> {
    if RESULT_MEMBERS.contains(&name) && !result.value.contains_key(name) {
        return result.member(name);
    }
    // A step may have failed before it could report what a rollback asks about.
    let is_optional = ["changed", "_error", "_sensitive"].contains(&name) || !result.ok();
    result.field(name).or(is_optional.then_some(Value::Null))
}

fn keys(entries: &Hash) -> Enumerator {
    Enumerator::Values(entries.keys().map(Jinja::from).collect())
}

impl Object for LazyCollection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(**self, Self::List(_)) { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let field = match &**self {
            Self::List(items) => items.get(key.as_usize()?)?.clone(),
            Self::Map(entries) => entries.get(key.as_str()?)?.clone(),
            Self::Partial(partial) => partial.get(key.as_str()?)?,
            Self::StepResult(result) => result_field(result, key.as_str()?)?,
            Self::SkippedStep if key.as_str()? == "changed" => Value::Bool(false),
            Self::SkippedStep => Value::Null,
        };
        Some(to_jinja(&field))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &**self {
            Self::List(items) => Enumerator::Seq(items.len()),
            Self::Map(entries) => keys(entries),
            // Listing the keys depends on the ones that are not known.
            Self::Partial(partial) => {
                partial.absent.iter().for_each(tracking::record_read);
                keys(&partial.entries)
            }
            Self::StepResult(result) => {
                if result.unknown.absent.is_some() {
                    result.find_unknown().iter().for_each(tracking::record_read);
                }
                Enumerator::Values(result.value.keys().map(Jinja::from).collect())
            }
            Self::SkippedStep => Enumerator::Str(&["changed"]),
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        match &**self {
            Self::StepResult(result) => !result.value.is_empty(),
            _ => true,
        }
    }
}
