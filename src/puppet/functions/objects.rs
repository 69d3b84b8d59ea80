//! The making of errors and results.

use super::to_hash;
use crate::model::{ActionKind, Error, ErrorKind, Json, Result, TargetResult, kind};
use crate::puppet::value::Value;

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
            let mut result = TargetResult::new(target, ActionKind::Made, None, json);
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
        _ => None,
    })
}

pub fn result_set(results: &[Value]) -> Option<Value> {
    let results = results
        .iter()
        .map(|it| if let Value::Result(result) = it { Some(result.clone()) } else { None });
    results.collect::<Option<_>>().map(Value::ResultSet)
}

/// An error or a result counts as a small value, so what goes into one is measured here.
fn bounded(value: &Value) -> Result<Json> {
    let json = value.to_model().to_json();
    Value::from(&json).within_limits().map(|_| json)
}

fn error(parts: &[Value]) -> Result<Option<Value>> {
    let part = |index: usize| parts.get(index).unwrap_or(&Value::Undef);
    let (
        Value::String(msg),
        Value::String(_) | Value::Undef,
        Value::Hash(_) | Value::Undef,
        Value::String(_) | Value::Undef,
        ..=4,
    ) = (part(0), part(1), part(2), part(3), parts.len())
    else {
        return Ok(None);
    };
    bounded(part(2))?;
    let kind = part(1).as_str().map_or(kind::GENERIC, |name| ErrorKind::Given(name.into()));
    let error = Error::new(kind, &**msg);
    let details = to_hash(part(2)).into_iter().flatten();
    let error = details
        .fold(error, |error, (key, detail)| error.rich_detail(&key.to_string(), detail.to_model()));
    Ok(Some(part(3).as_str().into_iter().fold(error, Error::code).into()))
}
