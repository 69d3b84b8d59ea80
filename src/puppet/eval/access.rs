//! Evaluates `value[keys]`: indexing, slicing, and the parameters of a type.

use std::ops::Range;

use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::value::Value;

/// Returns `value[keys]`. An index or a key that is not there yields undef.
pub fn access(value: &Value, keys: &[Value]) -> Result<Value> {
    if let Some(unknown) = Value::unknown_among(keys) {
        return Ok(unknown);
    }
    Ok(match (value, keys) {
        (Value::Unknown(_), _) => Value::unknown_among([value]).unwrap_or_default(),
        (Value::Type(data_type), _) => data_type.with(keys)?.into(),
        (Value::Hash(entries), [key]) => entries.read(key),
        (Value::Hash(entries), [_, ..]) => {
            keys.iter().map(|key| entries.read(key)).filter(|it| !it.is_undef()).collect()
        }
        (Value::Array(items), [Value::Integer(index)]) => item(items, *index).cloned().into(),
        (Value::Array(_) | Value::String(_), [Value::Array(keys)]) => access(value, keys)?,
        (Value::Array(items), [Value::Integer(start), Value::Integer(count)]) => {
            items[part(items.len(), *start, *count)].to_vec().into()
        }
        (Value::String(_), [start @ Value::Integer(_)]) => {
            access(value, &[start.clone(), Value::Integer(1)])?
        }
        (Value::String(text), [Value::Integer(start), Value::Integer(count)]) => {
            let range = part(text.chars().count(), *start, *count);
            String::from_iter(text.chars().skip(range.start).take(range.len())).into()
        }
        (Value::Result(result), [Value::String(key)]) => result.field(key).as_ref().into(),
        (Value::ResourceInstance(resource), [Value::String(key)]) => {
            resource.state().observed.get(&**key).into()
        }
        (Value::ResultSet(set), [Value::Integer(index)]) => {
            item(set.results(), *index).cloned().map(Value::Result).into()
        }
        (Value::ResultSet(set), [Value::Integer(first), Value::Integer(last)]) => {
            let count = if *last < 0 {
                *last
            } else {
                last.saturating_sub(*first).saturating_add(1).max(0)
            };
            set.results()[part(set.results().len(), *first, count)]
                .iter()
                .cloned()
                .map(Value::Result)
                .collect()
        }
        _ => {
            let hint = match value {
                Value::Undef => "a key before this one is missing; dig() and get() allow for that",
                Value::ResultSet(_) => "take one result first: $results.first['stdout']",
                Value::Target(_) | Value::Error(_) => {
                    "its members follow a dot: $target.vars['name']"
                }
                Value::Sensitive(_) => "unwrap it first",
                _ => "an array or a string takes [index] or [start, count], and a hash [key]",
            };
            let keys = Vec::from_iter(keys.iter().map(Value::type_name)).join(", ");
            return Err(eval_error(format!("{} cannot take [{keys}]", value.describe()), hint));
        }
    })
}

/// Returns the item at the index, if there is one. A negative index counts from the end.
fn item<T>(items: &[T], index: i64) -> Option<&T> {
    let index = usize::try_from(if index < 0 { index + items.len() as i64 } else { index });
    items.get(index.ok()?)
}

/// Returns the range that `[start, count]` selects. A negative start counts from the end, and a
/// negative count is the index of the last item.
fn part(length: usize, start: i64, count: i64) -> Range<usize> {
    let length = length as i64;
    let start = if start < 0 { start + length } else { start };
    let end = if count < 0 { count + length + 1 } else { start.saturating_add(count) };
    let start = start.clamp(0, length);
    start as usize..end.clamp(start, length) as usize
}
