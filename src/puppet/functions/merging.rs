//! Joins collections. A `reduce` does that once for each target, so the first collection is
//! extended in place unless something else refers to it.

use std::mem::take;

use indexmap::IndexSet;

use super::CallError::Misuse;
use super::collections::{as_list, is_blank};
use super::evaluation::unknown_or_misuse;
use super::{Computed, call_plain, items, to_hash};
use crate::puppet::eval::{Closure, Flow, FunctionCall, Stop};
use crate::puppet::value::Value::{self, Array, Hash};
use crate::puppet::value::{Map, SharedCollection};

/// Returns the arguments if the first may be extended in place, and no arguments otherwise.
fn growable<'c>(call: &'c mut FunctionCall) -> &'c mut [Value] {
    if call.lambda.is_none() && Value::unknown_among(&call.arguments).is_none() {
        &mut call.arguments
    } else {
        &mut []
    }
}

pub async fn call_concat(mut call: FunctionCall<'_>) -> Flow {
    match growable(&mut call) {
        [Array(first), Array(more)] => first.append(more.iter().cloned()),
        [Array(first), item] if !item.is_undef() => first.append([item.clone()]),
        _ => return call_plain(&call, concat_all),
    }
    Ok(take(&mut call.arguments[0]))
}

fn concat_all(arguments: &[Value]) -> Computed {
    let [Array(_), _, ..] = arguments else { return Err(Misuse) };
    Ok(arguments.iter().flat_map(as_list).collect())
}

pub async fn call_deep_merge(mut call: FunctionCall<'_>) -> Flow {
    match growable(&mut call) {
        [Hash(first), Hash(more)] => first.update(overlay(first, more, false)),
        _ => return call_plain(&call, deep_merge_all),
    }
    Ok(take(&mut call.arguments[0]))
}

fn deep_merge_all(arguments: &[Value]) -> Computed {
    let [_, _, ..] = arguments else { return Err(Misuse) };
    let mut merged = Value::from(Map::new());
    for hash in arguments.iter().filter(|argument| !is_blank(argument)) {
        let Hash(_) = hash else { return Err(Misuse) };
        merged = deep_merge(&merged, hash, false);
    }
    Ok(merged)
}

pub async fn call_merge(mut call: FunctionCall<'_>) -> Flow {
    if let [Hash(first), Hash(more)] = growable(&mut call) {
        first.update((**more).clone());
        return Ok(take(&mut call.arguments[0]));
    }
    match call.parts() {
        (hashes, None) => Ok(merge(hashes).ok_or_else(|| call.misuse())?),
        ([collection], Some(lambda)) => merge_answers(&call, collection, lambda).await,
        _ => unknown_or_misuse(&call),
    }
}

/// Merges the hashes that the lambda returns for the items. Any other answer is skipped.
async fn merge_answers(call: &FunctionCall<'_>, collection: &Value, lambda: &Closure) -> Flow {
    let mut merged = SharedCollection::from(Map::new());
    for (index, item) in items(collection)?.into_iter().enumerate() {
        let mut arguments = vec![Hash(merged.clone())];
        match collection {
            _ if lambda.arity() < 3 => arguments.push(item),
            Hash(_) => arguments.extend(items(&item)?),
            _ => arguments.extend([index.into(), item]),
        }
        let answer = match lambda.run(call.evaluator, arguments).await {
            Err(Stop::Break) => break,
            outcome => outcome?.known()?,
        };
        if let Hash(more) = answer {
            more.require_keys()?;
            merged.update((*more).clone());
            Hash(merged.clone()).within_limits()?;
        }
    }
    Ok(Hash(merged))
}

/// Merges hashes, of which a later one wins. Undef and `''` are skipped. Returns `None` if any
/// other value is not a hash.
pub fn merge(hashes: &[Value]) -> Option<Value> {
    let has_unknown_keys =
        |value: &&Value| matches!(value, Value::Unknown(_)) || value.require_keys().is_err();
    if let Some(unknown) = Value::unknown_among(hashes.iter().filter(has_unknown_keys)) {
        return Some(unknown);
    }
    let mut merged = Map::new();
    for hash in hashes.iter().filter(|value| !is_blank(value)) {
        let Hash(_) = hash else { return None };
        merged.extend(to_hash(hash)?);
    }
    Some(merged.into())
}

/// Merges two values recursively. `stronger` wins wherever the two are not both hashes, or, with
/// `joins_arrays`, both arrays.
pub fn deep_merge(weaker: &Value, stronger: &Value, joins_arrays: bool) -> Value {
    match (weaker, stronger) {
        (Hash(weaker), Hash(stronger)) => {
            let more = overlay(weaker, stronger, joins_arrays);
            Value::hash((**weaker).clone().into_iter().chain(more))
        }
        (Array(weaker), Array(stronger)) if joins_arrays => {
            IndexSet::<Value>::from_iter(weaker.iter().chain(stronger.iter()).cloned())
                .into_iter()
                .collect()
        }
        _ => stronger.clone(),
    }
}

/// Returns the keys of `stronger`, each with the value that it has after a deep merge.
fn overlay(weaker: &Map, stronger: &Map, joins_arrays: bool) -> Map {
    let merged = |key: &Value, item: &Value| {
        weaker.get(key).map_or(item.clone(), |old| deep_merge(old, item, joins_arrays))
    };
    stronger.iter().map(|(key, item)| (key.clone(), merged(key, item))).collect()
}
