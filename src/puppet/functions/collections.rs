//! Arrays and hashes.

use indexmap::IndexSet;

use super::{Usage, deep_merge, follow, usages};
use crate::model::Result;
use crate::puppet::eval::items;
use crate::puppet::eval_error;
use crate::puppet::types::Type;
use crate::puppet::value::{Map, Value};

pub const USAGES: &[Usage] = usages![
    "any2array(values...)",
    "concat(array, more...)",
    "count(array, [value])",
    "deep_merge(hashes...)",
    "delete(collection, unwanted)",
    "delete_at(array, index)",
    "delete_undef_values(collection)",
    "delete_values(hash, value)",
    "difference(array, array)",
    "dig(value, keys...)",
    "empty(value)",
    "flatten(values...)",
    "has_key(hash, key)",
    "intersection(array, array)",
    "is_a(value, Type)",
    "join(array, [separator])",
    "join_keys_to_values(hash, separator)",
    "keys(hash)",
    "length(value)",
    "member(array, value)",
    "pick(values...)",
    "pick_default(values..., default)",
    "prefix(collection, text)",
    "reverse(array)",
    "size(value)",
    "suffix(collection, text)",
    "type(value, [detailed | reduced | generalized])",
    "type_of(value)",
    "union(arrays...)",
    "values(hash)",
    "values_at(array, indices or 'first-last')",
    "zip(array, array, [flatten])",
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    use Value::{Array, Bool, Hash, Integer, String as Text, Undef};
    let set = |items: &[Value]| IndexSet::<Value>::from_iter(items.iter().cloned());
    let listed =
        |value: &Value| if let Array(items) = value { items.to_vec() } else { vec![value.clone()] };
    let is_blank = |value: &&Value| value.is_undef() || value.as_str() == Some("");
    Ok(Some(match (name, arguments) {
        ("length" | "size", [value]) => return Ok(length(value).map(Value::from)),
        ("empty", [Undef]) => true.into(),
        ("empty", [Integer(_) | Value::Float(_)]) => false.into(),
        ("empty", [value]) => {
            return Ok(length(value.unwrapped()).map(|length| (length == 0).into()));
        }
        ("keys", [Hash(entries)]) => entries.keys().cloned().collect(),
        ("values", [Hash(entries)]) => entries.values().cloned().collect(),
        ("has_key", [Hash(entries), key]) => entries.contains_key(key).into(),
        ("flatten", all) => Value::flatten(all).into(),
        ("join", [Array(all)]) => join(all, "")?,
        ("join", [Array(all), Text(separator)]) => join(all, separator)?,
        ("dig", [value, keys @ ..]) => follow(value, keys)?,
        ("type" | "type_of", [value]) => Type::of(value, true).into(),
        ("type", [value, Text(how)]) => match &**how {
            "detailed" | "reduced" => Type::of(value, &**how == "detailed").into(),
            "generalized" => Type::of(value, false).generalized().into(),
            _ => return Ok(None),
        },
        ("is_a", [value, Value::Type(kind)]) => kind.matches(value).into(),
        ("pick", all) => all.iter().find(|it| !is_blank(it)).cloned().ok_or_else(|| {
            eval_error(
                "pick was given only undef and empty strings",
                "end with a value to fall back on, or use pick_default",
            )
        })?,
        ("pick_default", [all @ .., default]) => {
            all.iter().find(|it| !is_blank(it)).unwrap_or(default).clone()
        }
        ("count", [Hash(all)]) => all.len().into(),
        ("count", [Array(all)]) => all.iter().filter(|it| !is_blank(it)).count().into(),
        ("count", [Array(all), wanted]) => {
            all.iter().filter(|it| it.is_same(wanted)).count().into()
        }
        ("deep_merge", all @ [_, _, ..]) => {
            let hashes =
                all.iter().filter(|it| !is_blank(it)).map(|it| matches!(it, Hash(_)).then_some(it));
            return Ok(hashes
                .into_iter()
                .try_fold(Map::new().into(), |sum, next| Some(deep_merge(&sum, next?, false))));
        }
        ("delete", [Text(text), gone]) => listed(gone)
            .iter()
            .fold(text.to_string(), |text, it| text.replace(&it.to_string(), ""))
            .into(),
        ("delete", [Array(all), gone]) => {
            let is_gone = Value::among(&listed(gone));
            all.iter().filter(|it| !is_gone(it)).cloned().collect()
        }
        ("delete", [Hash(all), gone]) => {
            let is_gone = Value::among(&listed(gone));
            keep(all, |key, _| !is_gone(key))
        }
        ("values_at", [Array(all), wanted]) => {
            let part = |it: &Value| {
                let text = it.to_string().replace("..", "-");
                let (first, last) = text.split_once('-').unwrap_or((&text, &text));
                all.get(first.parse().ok()?..=last.parse::<usize>().ok()?)
            };
            let Some(parts) = listed(wanted).iter().map(part).collect::<Option<Vec<_>>>() else {
                return Ok(None);
            };
            Value::check_count(parts.iter().map(|it| it.len()).sum())?;
            parts.concat().into()
        }
        ("delete_at", [Array(all), Integer(at)]) => {
            let at = if *at < 0 { at + all.len() as i64 } else { *at };
            all.iter()
                .zip(0..)
                .filter(|(_, index)| *index != at)
                .map(|(item, _)| item.clone())
                .collect()
        }
        ("delete_undef_values", [Array(all)]) => {
            all.iter().filter(|it| !it.is_undef()).cloned().collect()
        }
        ("delete_undef_values", [Hash(all)]) => keep(all, |_, item| !item.is_undef()),
        ("delete_values", [Hash(all), gone]) => keep(all, |_, item| item != gone),
        ("concat", [Array(_), _, ..]) => arguments.iter().flat_map(listed).collect(),
        ("union", all @ [_, _, ..]) if all.iter().all(|it| matches!(it, Array(_))) => {
            set(&Vec::from_iter(all.iter().flat_map(listed))).into_iter().collect()
        }
        ("intersection", [Array(a), Array(b)]) => set(a).intersection(&set(b)).cloned().collect(),
        ("difference", [Array(a), Array(b)]) => {
            let gone = set(b);
            a.iter().filter(|it| !gone.contains(*it)).cloned().collect()
        }
        ("member", [Array(all), wanted]) => listed(wanted).iter().all(|it| all.contains(it)).into(),
        ("reverse", [Array(all)]) => all.iter().rev().cloned().collect(),
        ("reverse", [Text(text)]) => String::from_iter(text.chars().rev()).into(),
        ("zip", [Array(a), Array(b), rest @ ..]) if rest.len() < 2 => {
            let pairs = Vec::from_iter(
                a.iter().enumerate().map(|(at, it)| Value::pair((it, b.get(at).unwrap_or(&Undef)))),
            );
            if matches!(rest, [Bool(true)]) { Value::flatten(&pairs) } else { pairs }.into()
        }
        ("any2array", [one]) if is_blank(&one) => Vec::new().into(),
        ("any2array", [one @ Hash(_)]) => items(one)?.iter().flat_map(listed).collect(),
        ("any2array", [one]) => listed(one).into(),
        ("any2array", all) => all.to_vec().into(),
        ("prefix" | "suffix", [whole]) => return call(name, &[whole.clone(), "".into()]),
        ("prefix" | "suffix", [whole, Text(added)]) => {
            Value::check_size(added.len().saturating_mul(length(whole).unwrap_or(0)))?;
            let add = |it: &Value| {
                Value::from(if name == "prefix" {
                    format!("{added}{it}")
                } else {
                    format!("{it}{added}")
                })
            };
            match whole {
                Array(all) => all.iter().map(add).collect(),
                Hash(all) => Value::hash(all.iter().map(|(key, item)| (add(key), item.clone()))),
                _ => return Ok(None),
            }
        }
        ("join_keys_to_values", [Hash(all), Text(separator)]) => {
            let pairs = all
                .iter()
                .flat_map(|(key, item)| listed(item).into_iter().map(move |it| (key, it)));
            Value::check_size(
                pairs.clone().map(|(key, _)| key.extent().1 + separator.len()).sum(),
            )?;
            pairs.map(|(key, it)| format!("{key}{separator}{it}")).collect()
        }
        _ => return Ok(None),
    }))
}

fn length(value: &Value) -> Option<usize> {
    match value {
        Value::Array(items) => Some(items.len()),
        Value::Hash(entries) => Some(entries.len()),
        Value::String(text) => Some(text.chars().count()),
        Value::Binary(bytes) => Some(bytes.len()),
        Value::ResultSet(set) => Some(set.results().len()),
        _ => None,
    }
}

fn keep(entries: &Map, test: impl Fn(&Value, &Value) -> bool) -> Value {
    Value::hash(entries.clone().into_iter().filter(|(key, item)| test(key, item)))
}

fn join(items: &[Value], separator: &str) -> Result<Value> {
    fn texts(value: &Value) -> Vec<String> {
        match value {
            Value::Array(items) if !items.is_empty() => items.iter().flat_map(texts).collect(),
            Value::Array(_) => vec![String::new()],
            other => vec![other.ruby()],
        }
    }
    let texts = Vec::from_iter(items.iter().flat_map(texts));
    Value::check_size(separator.len().saturating_mul(texts.len()))?;
    Ok(texts.join(separator).into())
}

/// A hash; or an array of pairs, or of keys and values in turn.
pub fn to_hash(value: &Value) -> Option<Map> {
    let pair = |item: &Value| match item {
        Value::Array(pair) if pair.len() == 2 => Some((pair[0].clone(), pair[1].clone())),
        _ => None,
    };
    match value {
        Value::Hash(entries) => Some((**entries).clone()),
        Value::Array(items) => items.iter().map(pair).collect::<Option<_>>().or_else(|| {
            let (pairs, odd) = items.as_chunks();
            odd.is_empty()
                .then(|| pairs.iter().map(|[key, item]| (key.clone(), item.clone())).collect())
        }),
        _ => None,
    }
}
