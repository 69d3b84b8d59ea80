//! Follows paths into nested data, for `dig`, `get`, `getvar` and Hiera.

use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::value::Value;

/// Returns what the keys lead to. The result is undef as soon as a key is missing.
pub fn follow(value: &Value, keys: &[Value]) -> Result<Value> {
    keys.iter().try_fold(value.clone(), |value, key| match (&value, key) {
        (Value::Undef | Value::Unknown(_), _) => Ok(value),
        (_, Value::Undef) => Ok(Value::Undef),
        (Value::Hash(entries), _) => Ok(entries.read(key)),
        (Value::Array(items), Value::Integer(index)) => {
            let index =
                usize::try_from(if *index < 0 { index + items.len() as i64 } else { *index });
            Ok(index.ok().and_then(|index| items.get(index)).cloned().unwrap_or_default())
        }
        (Value::Result(result), _) => Ok(result.field(&key.to_string()).as_ref().into()),
        _ => Err(eval_error(
            format!("{} has no key {}", value.describe(), key.code()),
            "only a hash has keys, and an array numbers",
        )),
    })
}

/// Splits a path such as `a.0."b.c"` into its keys. An unquoted number is an index.
pub fn segments(path: &str) -> Result<Vec<Value>> {
    let mut keys = Vec::new();
    let mut rest = path;
    while !rest.is_empty() {
        let quoted =
            ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let (key, after) =
            quoted.unwrap_or_else(|| rest.split_at(rest.find('.').unwrap_or(rest.len())));
        let is_valid_key = quoted.is_some() || !(key.is_empty() || key.contains(['"', '\'']));
        let is_valid_rest = after.is_empty() || (after.starts_with('.') && after != ".");
        if !is_valid_key || !is_valid_rest {
            return Err(eval_error(
                format!("'{path}' is not a path"),
                "join keys with dots, and put quotes around one that has a dot",
            ));
        }
        keys.push(
            key.parse().ok().filter(|_| quoted.is_none()).map_or(key.trim().into(), Value::Integer),
        );
        rest = after.get(1..).unwrap_or_default();
    }
    Ok(keys)
}
