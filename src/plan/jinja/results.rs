//! The members of a result, and of a step's results.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::Value as Jinja;

use super::gaps;
use super::objects::to_jinja;
use crate::model::gaps::Gap;
use crate::model::{Json, ResultSet, Status, TargetResult, Value};

/// With its one method.
pub const OF_RESULTS: &str =
    "ok changed count empty first names targets results ok_set error_set find";

/// Those of one set that have been asked for. Each takes a pass over all of it, and in a rollout
/// every target may ask.
#[derive(Debug, Default)]
pub struct SetMembers(Mutex<HashMap<String, (Jinja, Option<Gap>)>>);

impl SetMembers {
    pub fn get(&self, set: &ResultSet, name: &str) -> Option<Jinja> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(name) {
            let (member, notes) = gaps::watch(|| set_member(set, name));
            known.insert(name.to_owned(), (to_jinja(&member?), notes.gap));
        }
        let (member, gap) = known.get(name)?.clone();
        gap.into_iter().for_each(gaps::note);
        Some(member)
    }
}

fn set_member(set: &ResultSet, name: &str) -> Option<Value> {
    let results = set.results();
    let each = |member: fn(&Arc<TargetResult>) -> Value| {
        Value::Array(results.iter().map(member).collect())
    };
    Some(match name {
        "results" => each(|result| Value::Result(result.clone())),
        "targets" => each(|result| Value::Target(result.target.clone())),
        "names" => each(|result| result.target.name.as_str().into()),
        "count" => Json::from(results.len()).into(),
        "empty" => Value::Bool(results.is_empty()),
        "ok" => Value::Bool(set.ok()),
        "changed" => Value::Bool(results.iter().any(|result| {
            gaps::read(&result.value, name);
            result.changed() == Some(true)
        })),
        "first" => results.first().cloned().map_or(Value::Null, Value::Result),
        "ok_set" => Value::ResultSet(set.with_status(Status::Success)),
        "error_set" => Value::ResultSet(set.with_status(Status::Failure)),
        _ => return None,
    })
}

/// Any other name is looked up in the result's value.
pub fn result_member(result: &TargetResult, name: &str) -> Option<Value> {
    match name {
        "target" | "value" | "ok" | "status" | "action" | "error" => {}
        "message" => gaps::read(&result.value, "_output"),
        "sensitive" => gaps::read(&result.value, "_sensitive"),
        _ => gaps::read(&result.value, name),
    }
    Some(match name {
        "target" => Value::Target(result.target.clone()),
        "value" => Json::Object(result.value.clone()).into(),
        "ok" => Value::Bool(result.ok()),
        "status" => result.status.name().into(),
        "action" => result.action.name().into(),
        "error" => result.error().cloned().unwrap_or_default().into(),
        "message" => Json::from(result.message()).into(),
        "changed" => Json::from(result.changed()).into(),
        "sensitive" | "_sensitive" => result.sensitive.clone().unwrap_or(Value::Null),
        _ => result.value.get(name)?.clone().into(),
    })
}
