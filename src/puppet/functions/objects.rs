//! Constructs Bolt's objects: `Deferred`, `Error`, `ResourceInstance`, `Result` and `ResultSet`.

use super::to_hash;
use crate::model::{ActionKind, Error, ErrorKind, Json, Result, TargetResult, kind};
use crate::puppet::value::{ResourceInstance, ResourceState, Value};

/// Makes an object of the type that has this name. Returns `None` if the arguments do not fit.
pub fn make(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    use Value::{Array, Hash};
    Ok(match (name, arguments) {
        ("Error", [Hash(fields)]) => error(
            &["msg", "kind", "details", "issue_code"]
                .map(|key| fields.field(key).cloned().unwrap_or_default()),
        )?,
        ("Error", parts) => error(parts)?,
        ("Result", [Hash(fields)]) => make(
            name,
            &["target", "value"].map(|key| fields.field(key).cloned().unwrap_or_default()),
        )?,
        ("Result", [Value::Target(target), value @ Hash(_)]) => {
            let json = bounded(value)?.as_object().cloned().unwrap_or_default();
            let mut result = TargetResult::new(target, ActionKind::Constructed, None, json);
            result.error_is_given = true;
            for (name, field) in to_hash(value).into_iter().flatten() {
                if field.unknown_in_depth().is_some() {
                    result.set_field(&name.to_string(), field.to_model());
                }
            }
            Some(Value::Result(result.into()))
        }
        ("ResultSet", [Hash(fields)]) => {
            make(name, &[fields.field("results").cloned().unwrap_or_default()])?
        }
        ("ResultSet", [Array(results)]) => result_set(results),
        ("Deferred", [Hash(fields)]) => make(
            name,
            &["name", "arguments"].map(|key| fields.field(key).cloned().unwrap_or_default()),
        )?,
        (
            "Deferred",
            [function @ Value::String(_)] | [function @ Value::String(_), Value::Undef],
        ) => Some(Value::Deferred(vec![function.clone()].into())),
        ("Deferred", [function @ Value::String(_), Array(arguments)]) => {
            Some(Value::Deferred([std::slice::from_ref(function), arguments].concat().into()))
        }
        ("ResourceInstance", [Hash(fields)]) => {
            let keys = ["target", "type", "title", "state", "desired_state", "events"];
            resource_instance(&keys.map(|key| fields.field(key).cloned().unwrap_or_default()))?
        }
        ("ResourceInstance", parts) => resource_instance(parts)?,
        _ => None,
    })
}

/// Makes a `ResourceInstance` from its target, type and title, which may be followed by its state,
/// its desired state and its events.
fn resource_instance(parts: &[Value]) -> Result<Option<Value>> {
    let [Value::Target(target), Value::String(resource_type), Value::String(title), rest @ ..] =
        parts
    else {
        return Ok(None);
    };
    let part = |index: usize| rest.get(index).map_or(Ok(Json::Null), bounded);
    let mut state = ResourceState::default();
    for (slot, index) in [(&mut state.observed, 0), (&mut state.desired, 1)] {
        match part(index)? {
            Json::Object(entries) => *slot = entries,
            Json::Null => {}
            _ => return Ok(None),
        }
    }
    match part(2)? {
        Json::Array(events) if events.iter().all(Json::is_object) => state.events = events,
        Json::Null => {}
        _ => return Ok(None),
    }
    let resource = ResourceInstance::new(target.clone(), resource_type, title, state);
    Ok((rest.len() <= 3).then(|| Value::ResourceInstance(resource.into())))
}

/// Makes a `ResultSet`. Returns `None` if any of the values is not a `Result`.
pub fn result_set(results: &[Value]) -> Option<Value> {
    let results = results
        .iter()
        .map(|it| if let Value::Result(result) = it { Some(result.clone()) } else { None });
    results.collect::<Option<_>>().map(Value::ResultSet)
}

/// Converts the value to JSON, and fails if that exceeds the limits. An error or a result counts as
/// a small value, so what goes into one must be measured here.
fn bounded(value: &Value) -> Result<Json> {
    let json = value.to_model().to_json();
    Value::from(&json).within_limits().map(|_| json)
}

/// Makes an `Error` from its message, kind, details and issue code, of which the first is required.
fn error(parts: &[Value]) -> Result<Option<Value>> {
    let part = |index: usize| parts.get(index).unwrap_or(&Value::Undef);
    let [msg, error_kind, details, issue_code] = [0, 1, 2, 3].map(part);
    let is_optional_text = |value: &Value| matches!(value, Value::String(_) | Value::Undef);
    let fits = parts.len() <= 4
        && is_optional_text(error_kind)
        && matches!(details, Value::Hash(_) | Value::Undef)
        && is_optional_text(issue_code);
    let Some(msg) = msg.as_str().filter(|_| fits) else { return Ok(None) };
    bounded(details)?;
    let error_kind =
        error_kind.as_str().map_or(kind::GENERIC, |name| ErrorKind::Given(name.into()));
    let mut error = Error::new(error_kind, msg);
    for (key, detail) in to_hash(details).unwrap_or_default() {
        error = error.rich_detail(&key.to_string(), detail.to_model());
    }
    if let Some(code) = issue_code.as_str() {
        error = error.code(code);
    }
    Ok(Some(error.into()))
}
