//! Joins collections. A `reduce` does that once for each target, so the first is not copied unless
//! it must be.

use indexmap::IndexSet;

use super::to_hash;
use crate::puppet::value::{Map, Value};

/// Whether `grow` may take a call of this function.
pub fn grows(name: &str) -> bool {
    ["concat", "deep_merge", "merge"].contains(&name.strip_prefix("stdlib::").unwrap_or(name))
}

/// Adds the second of two arguments to the first, in place if nothing else has that, and takes it.
/// Any other call is left as it is.
pub fn grow(name: &str, arguments: &mut [Value]) -> Option<Value> {
    use Value::{Array, Hash};
    if !grows(name) || Value::unknown_among(&*arguments).is_some() {
        return None;
    }
    match (name, &mut *arguments) {
        ("merge", [Hash(first), Hash(more)]) => first.update((**more).clone()),
        ("deep_merge", [Hash(first), Hash(more)]) => first.update(overlay(first, more, false)),
        ("concat", [Array(first), Array(more)]) => first.append(more.iter().cloned()),
        ("concat", [Array(first), one]) if !one.is_undef() => first.append([one.clone()]),
        _ => return None,
    }
    arguments.first_mut().map(std::mem::take)
}

pub fn merge(hashes: &[Value]) -> Option<Value> {
    let has_unknown_keys =
        |value: &&Value| matches!(value, Value::Unknown(_)) || value.require_keys().is_err();
    if let Some(unknown) = Value::unknown_among(hashes.iter().filter(has_unknown_keys)) {
        return Some(unknown);
    }
    let given = hashes.iter().filter(|it| !it.is_undef() && it.as_str() != Some(""));
    let hashes: Vec<Map> = given
        .map(|it| to_hash(it).filter(|_| matches!(it, Value::Hash(_))))
        .collect::<Option<_>>()?;
    Some(Value::hash(hashes.into_iter().flatten()))
}

/// `stronger` wins wherever the two are not both hashes; or with `joins_arrays`, both arrays.
pub fn deep_merge(weaker: &Value, stronger: &Value, joins_arrays: bool) -> Value {
    match (weaker, stronger) {
        (Value::Hash(weaker), Value::Hash(stronger)) => {
            let more = overlay(weaker, stronger, joins_arrays);
            Value::hash((**weaker).clone().into_iter().chain(more))
        }
        (Value::Array(weaker), Value::Array(stronger)) if joins_arrays => {
            IndexSet::<Value>::from_iter(weaker.iter().chain(stronger.iter()).cloned())
                .into_iter()
                .collect()
        }
        _ => stronger.clone(),
    }
}

/// What the keys of `stronger` come to.
fn overlay(weaker: &Map, stronger: &Map, joins_arrays: bool) -> Map {
    let merged = |key: &Value, item: &Value| {
        weaker.get(key).map_or(item.clone(), |old| deep_merge(old, item, joins_arrays))
    };
    stronger.iter().map(|(key, item)| (key.clone(), merged(key, item))).collect()
}
