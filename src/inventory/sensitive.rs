//! Marks the inventory's data as sensitive, and keeps such data out of a target's plain fields.
//!
//! In a list or a map it is each text and each number that is sensitive, so that a plan can still
//! go through the whole. Keys, booleans and nulls stay plain: Puppet would take a `Sensitive(false)`
//! for true.

use std::borrow::Cow;
use std::sync::Arc;

use super::keys::SENSITIVE;
use super::load::invalid;
use super::plugins::is_reference;
use crate::model::{Hash, Json, JsonMap, Result, Value};
use crate::yaml::{Data, Entry, Node};

/// The sensitive parts of a target's data, as `Target::sensitive` holds them.
pub type SensitiveParts = Vec<(Vec<String>, Value)>;

/// Marks a plugin's value. A reference in it is made a sensitive one, and keeps its own arguments
/// as they are.
pub fn mark(node: &mut Node) {
    let is_reference = is_reference(node);
    match &mut node.data {
        Data::Scalar { value, is_sensitive, .. } => {
            *is_sensitive = matches!(value, Json::String(_) | Json::Number(_));
        }
        Data::List(items) => Arc::make_mut(items).iter_mut().for_each(mark),
        Data::Map(map) if is_reference => {
            let value = Node::from_json(true.into(), &node.span);
            Arc::make_mut(map).insert(SENSITIVE.into(), Entry { key: node.span.clone(), value });
        }
        Data::Map(map) => Arc::make_mut(map).values_mut().for_each(|it| mark(&mut it.value)),
    }
}

/// Marks the `default` of a sensitive reference. It is resolved before the reference itself, and
/// might otherwise be cached.
pub fn pass_to_default(reference: &Node) -> Cow<'_, Node> {
    let mut marked = Cow::Borrowed(reference);
    if reference.get(SENSITIVE).is_some_and(|it| it.to_json() == true)
        && let Data::Map(map) = &mut marked.to_mut().data
        && let Some(default) = Arc::make_mut(map).get_mut("default")
    {
        mark(&mut default.value);
    }
    marked
}

/// Fails if the node holds something sensitive. `what` names it, and is something that results and
/// journals must spell out.
pub fn refuse(node: &Node, what: &str) -> Result<()> {
    node.find(&Node::is_sensitive).map_or(Ok(()), |found| {
        Err(invalid(format!("{what} cannot be sensitive, since it is shown and stored"), found)
            .hint("put what is secret under `config` or `vars`; a `host` in `config` may be, too"))
    })
}

/// Makes each text and each number in the value a `Sensitive`.
pub fn mark_value(value: Value) -> Value {
    match value {
        Value::String(_) | Value::Integer(_) | Value::Float(_) => value.into_sensitive(),
        other => other.map_items(mark_value),
    }
}

/// Marks the parts of `value` that are not the same in `without_secrets`, which is what the same
/// expression gives if its secrets are unknown.
pub fn mark_differences(value: Value, without_secrets: &Value) -> Value {
    match (value, without_secrets) {
        (Value::Hash(entries), Value::Hash(others)) if entries.keys().eq(others.keys()) => {
            let pairs = entries.into_iter().zip(others.values());
            Value::Hash(
                pairs.map(|((key, it), other)| (key, mark_differences(it, other))).collect(),
            )
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            let pairs = items.into_iter().zip(others);
            Value::Array(pairs.map(|(it, other)| mark_differences(it, other)).collect())
        }
        (value, other) if other.find_unknown().is_none() && value.to_json() == other.to_json() => {
            value
        }
        (value, _) => mark_value(value),
    }
}

/// Returns the map that is a target's `member`, redacted, and adds what is sensitive to `parts`.
pub fn redact(member: &str, map: &Node, parts: &mut SensitiveParts) -> JsonMap {
    match map.find(&Node::is_sensitive).map(|_| map.to_value()) {
        Some(Value::Hash(entries)) => redact_entries(member, &entries, parts),
        _ => map.to_json_map(),
    }
}

/// Like `redact`, for values that have been evaluated.
pub fn redact_entries(member: &str, entries: &Hash, parts: &mut SensitiveParts) -> JsonMap {
    for (key, value) in entries.iter().filter(|(_, value)| holds_sensitive(value)) {
        collect(vec![member.to_owned(), key.clone()], value, parts);
    }
    entries.iter().map(|(key, value)| (key.clone(), value.to_json())).collect()
}

/// Adds what is sensitive in the value at `path` to `parts`.
pub fn collect(path: Vec<String>, value: &Value, parts: &mut SensitiveParts) {
    match value {
        _ if !holds_sensitive(value) => {}
        Value::Hash(entries) => {
            for (key, item) in entries {
                collect([&path[..], std::slice::from_ref(key)].concat(), item, parts);
            }
        }
        _ => parts.push((path, value.clone())),
    }
}

fn holds_sensitive(value: &Value) -> bool {
    value.any(&|it| matches!(it, Value::Sensitive(_)))
}
