//! The functions on arrays and hashes that take no lambda.

use indexmap::IndexSet;

use super::CallError::Misuse;
use super::Effect::Pure;
use super::Property::{
    BlankForUndef, GrowsInPlace, MovesItems, ReadsOnlyKeys, ReadsOnlyPath, WritesText,
};
use super::{BuiltIn, Computed, evaluated, follow, items, merging, plain};
use crate::puppet::eval_error;
use crate::puppet::types::Type;
use crate::puppet::value::Map;
use crate::puppet::value::Value::{self, Array, Bool, Hash, Integer, String as Text, Undef};

pub const FUNCTIONS: &[BuiltIn] =
    &[
        plain("any2array(values...)", any2array).with(&[MovesItems]),
        evaluated("concat(array, more...)", Pure, |call| Box::pin(merging::call_concat(call)))
            .with(&[MovesItems, BlankForUndef, GrowsInPlace]),
        plain("count(array, [value])", count).with(&[BlankForUndef]),
        evaluated("deep_merge(hashes...)", Pure, |call| Box::pin(merging::call_deep_merge(call)))
            .with(&[MovesItems, GrowsInPlace]),
        plain("delete(collection, unwanted)", delete).with(&[BlankForUndef]),
        plain("delete_at(array, index)", delete_at).with(&[MovesItems]),
        plain("delete_undef_values(collection)", delete_undef_values).with(&[MovesItems]),
        plain("delete_values(hash, value)", delete_values),
        plain("difference(array, array)", difference),
        plain("dig(value, keys...)", dig).with(&[ReadsOnlyPath]),
        plain("empty(value)", empty).with(&[ReadsOnlyKeys]),
        plain("flatten(values...)", |values| Ok(Value::flatten(values).into())).with(&[MovesItems]),
        plain("has_key(hash, key)", has_key).with(&[ReadsOnlyKeys]),
        plain("intersection(array, array)", intersection),
        plain("is_a(value, Type)", is_a).with(&[MovesItems]),
        plain("join(array, [separator])", join).with(&[WritesText]),
        plain("join_keys_to_values(hash, separator)", join_keys_to_values),
        plain("keys(hash)", keys).with(&[ReadsOnlyKeys]),
        plain("length(value)", length).with(&[ReadsOnlyKeys]),
        plain("member(array, value)", member).with(&[BlankForUndef]),
        plain("pick(values...)", pick).with(&[MovesItems]),
        plain("pick_default(values..., default)", pick_default).with(&[MovesItems, BlankForUndef]),
        plain("prefix(collection, text)", prefix),
        plain("reverse(array)", reverse).with(&[MovesItems]),
        plain("size(value)", length).with(&[ReadsOnlyKeys]),
        plain("suffix(collection, text)", suffix),
        plain("type(value, [detailed | reduced | generalized])", infer_type).with(&[MovesItems]),
        plain("type_of(value)", type_of),
        plain("union(arrays...)", union).with(&[MovesItems]),
        plain("values(hash)", values).with(&[MovesItems]),
        plain("values_at(array, indices or 'first-last')", values_at).with(&[MovesItems]),
        plain("zip(array, array, [flatten])", zip).with(&[MovesItems]),
    ];

fn any2array(arguments: &[Value]) -> Computed {
    Ok(match arguments {
        [value] if is_blank(value) => Vec::new().into(),
        [hash @ Hash(_)] => items(hash)?.iter().flat_map(as_list).collect(),
        [value] => as_list(value).into(),
        values => values.to_vec().into(),
    })
}

fn count(arguments: &[Value]) -> Computed {
    match arguments {
        [Hash(entries)] => Ok(entries.len().into()),
        [Array(items)] => Ok(items.iter().filter(|item| !is_blank(item)).count().into()),
        [Array(items), wanted] => Ok(items.iter().filter(|it| it.is_same(wanted)).count().into()),
        _ => Err(Misuse),
    }
}

fn delete(arguments: &[Value]) -> Computed {
    let [collection, unwanted] = arguments else { return Err(Misuse) };
    let unwanted = as_list(unwanted);
    match collection {
        Text(text) => {
            let remove = |text: String, part: &Value| text.replace(&part.to_string(), "");
            Ok(unwanted.iter().fold(text.to_string(), remove).into())
        }
        Array(items) => {
            let is_unwanted = Value::among(&unwanted);
            Ok(items.iter().filter(|item| !is_unwanted(item)).cloned().collect())
        }
        Hash(entries) => {
            let is_unwanted = Value::among(&unwanted);
            Ok(filter_entries(entries, |key, _| !is_unwanted(key)))
        }
        _ => Err(Misuse),
    }
}

fn delete_at(arguments: &[Value]) -> Computed {
    let [Array(items), Integer(at)] = arguments else { return Err(Misuse) };
    let at = if *at < 0 { at + items.len() as i64 } else { *at };
    Ok(items.iter().zip(0..).filter(|(_, index)| *index != at).map(|(it, _)| it.clone()).collect())
}

fn delete_undef_values(arguments: &[Value]) -> Computed {
    match arguments {
        [Array(items)] => Ok(items.iter().filter(|item| !item.is_undef()).cloned().collect()),
        [Hash(entries)] => Ok(filter_entries(entries, |_, item| !item.is_undef())),
        _ => Err(Misuse),
    }
}

fn delete_values(arguments: &[Value]) -> Computed {
    let [Hash(entries), unwanted] = arguments else { return Err(Misuse) };
    Ok(filter_entries(entries, |_, item| item != unwanted))
}

fn difference(arguments: &[Value]) -> Computed {
    let [Array(items), Array(unwanted)] = arguments else { return Err(Misuse) };
    let unwanted = to_set(unwanted);
    Ok(items.iter().filter(|item| !unwanted.contains(*item)).cloned().collect())
}

fn dig(arguments: &[Value]) -> Computed {
    let [value, keys @ ..] = arguments else { return Err(Misuse) };
    Ok(follow(value, keys)?)
}

fn empty(arguments: &[Value]) -> Computed {
    match arguments {
        [Undef] => Ok(true.into()),
        [Integer(_) | Value::Float(_)] => Ok(false.into()),
        [value] => Ok((length_of(value.unwrapped()).ok_or(Misuse)? == 0).into()),
        _ => Err(Misuse),
    }
}

fn has_key(arguments: &[Value]) -> Computed {
    let [Hash(entries), key] = arguments else { return Err(Misuse) };
    Ok(entries.contains_key(key).into())
}

fn intersection(arguments: &[Value]) -> Computed {
    let [Array(a), Array(b)] = arguments else { return Err(Misuse) };
    Ok(to_set(a).intersection(&to_set(b)).cloned().collect())
}

fn is_a(arguments: &[Value]) -> Computed {
    let [value, Value::Type(wanted)] = arguments else { return Err(Misuse) };
    Ok(wanted.matches(value).into())
}

fn join(arguments: &[Value]) -> Computed {
    fn texts(value: &Value) -> Vec<String> {
        match value {
            Array(items) if !items.is_empty() => items.iter().flat_map(texts).collect(),
            Array(_) => vec![String::new()],
            other => vec![other.ruby()],
        }
    }
    let (items, separator) = match arguments {
        [Array(items)] => (items, ""),
        [Array(items), Text(separator)] => (items, &**separator),
        _ => return Err(Misuse),
    };
    let texts = Vec::from_iter(items.iter().flat_map(texts));
    Value::check_size(separator.len().saturating_mul(texts.len()))?;
    Ok(texts.join(separator).into())
}

fn join_keys_to_values(arguments: &[Value]) -> Computed {
    let [Hash(entries), Text(separator)] = arguments else { return Err(Misuse) };
    let pairs =
        entries.iter().flat_map(|(key, item)| as_list(item).into_iter().map(move |it| (key, it)));
    Value::check_size(pairs.clone().map(|(key, _)| key.extent().size + separator.len()).sum())?;
    Ok(pairs.map(|(key, item)| format!("{key}{separator}{item}")).collect())
}

fn keys(arguments: &[Value]) -> Computed {
    let [Hash(entries)] = arguments else { return Err(Misuse) };
    Ok(entries.keys().cloned().collect())
}

fn length(arguments: &[Value]) -> Computed {
    let [value] = arguments else { return Err(Misuse) };
    length_of(value).map(Value::from).ok_or(Misuse)
}

fn member(arguments: &[Value]) -> Computed {
    let [Array(items), wanted] = arguments else { return Err(Misuse) };
    Ok(as_list(wanted).iter().all(|wanted| items.position_of(wanted, Value::eq).is_some()).into())
}

fn pick(arguments: &[Value]) -> Computed {
    let picked = arguments.iter().find(|value| !is_blank(value)).ok_or_else(|| {
        eval_error(
            "pick was given only undef and empty strings",
            "end with a value to fall back on, or use pick_default",
        )
    })?;
    Ok(picked.clone())
}

fn pick_default(arguments: &[Value]) -> Computed {
    let [values @ .., default] = arguments else { return Err(Misuse) };
    Ok(values.iter().find(|value| !is_blank(value)).unwrap_or(default).clone())
}

fn prefix(arguments: &[Value]) -> Computed {
    add_affix(arguments, |item, prefix| format!("{prefix}{item}"))
}

fn suffix(arguments: &[Value]) -> Computed {
    add_affix(arguments, |item, suffix| format!("{item}{suffix}"))
}

/// Attaches the text in the second argument to each item of an array, or to each key of a hash.
fn add_affix(arguments: &[Value], attach: fn(&Value, &str) -> String) -> Computed {
    let (collection, affix) = match arguments {
        [collection] => (collection, ""),
        [collection, Text(affix)] => (collection, &**affix),
        _ => return Err(Misuse),
    };
    Value::check_size(affix.len().saturating_mul(length_of(collection).unwrap_or(0)))?;
    match collection {
        Array(items) => Ok(items.iter().map(|item| attach(item, affix)).collect()),
        Hash(entries) => {
            Ok(Value::hash(entries.iter().map(|(key, item)| (attach(key, affix), item.clone()))))
        }
        _ => Err(Misuse),
    }
}

fn reverse(arguments: &[Value]) -> Computed {
    match arguments {
        [Array(items)] => Ok(items.iter().rev().cloned().collect()),
        [Text(text)] => Ok(String::from_iter(text.chars().rev()).into()),
        _ => Err(Misuse),
    }
}

fn infer_type(arguments: &[Value]) -> Computed {
    let [value, Text(fidelity)] = arguments else { return type_of(arguments) };
    match &**fidelity {
        "detailed" => Ok(Type::of(value, true).into()),
        "reduced" => Ok(Type::of(value, false).into()),
        "generalized" => Ok(Type::of(value, false).generalized().into()),
        _ => Err(Misuse),
    }
}

fn type_of(arguments: &[Value]) -> Computed {
    let [value] = arguments else { return Err(Misuse) };
    Ok(Type::of(value, true).into())
}

fn union(arguments: &[Value]) -> Computed {
    if arguments.len() < 2 || !arguments.iter().all(|argument| matches!(argument, Array(_))) {
        return Err(Misuse);
    }
    Ok(IndexSet::<Value>::from_iter(arguments.iter().flat_map(as_list)).into_iter().collect())
}

fn values(arguments: &[Value]) -> Computed {
    let [Hash(entries)] = arguments else { return Err(Misuse) };
    Ok(entries.values().cloned().collect())
}

fn values_at(arguments: &[Value]) -> Computed {
    let [Array(items), selectors] = arguments else { return Err(Misuse) };
    let select = |selector: &Value| {
        let text = selector.to_string().replace("..", "-");
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        items.get(first.parse().ok()?..=last.parse::<usize>().ok()?)
    };
    let parts = as_list(selectors).iter().map(select).collect::<Option<Vec<_>>>().ok_or(Misuse)?;
    Value::check_count(parts.iter().map(|part| part.len()).sum())?;
    Ok(parts.concat().into())
}

fn zip(arguments: &[Value]) -> Computed {
    let ([Array(a), Array(b)] | [Array(a), Array(b), _]) = arguments else { return Err(Misuse) };
    let pair = |(index, item)| Value::pair((item, b.get::<usize>(index).unwrap_or(&Undef)));
    let pairs = Vec::from_iter(a.iter().enumerate().map(pair));
    let flattens = matches!(arguments, [_, _, Bool(true)]);
    Ok(if flattens { Value::flatten(&pairs).into() } else { pairs.into() })
}

/// Returns whether the value is undef or `''`, which stdlib treats alike.
pub fn is_blank(value: &Value) -> bool {
    value.is_undef() || value.as_str() == Some("")
}

/// Returns the items of an array, or any other value as the only item.
pub fn as_list(value: &Value) -> Vec<Value> {
    if let Array(items) = value { items.to_vec() } else { vec![value.clone()] }
}

fn to_set(items: &[Value]) -> IndexSet<Value> {
    items.iter().cloned().collect()
}

fn length_of(value: &Value) -> Option<usize> {
    match value {
        Array(items) => Some(items.len()),
        Hash(entries) => Some(entries.len()),
        Text(text) => Some(text.chars().count()),
        Value::Binary(bytes) => Some(bytes.len()),
        Value::ResultSet(set) => Some(set.results().len()),
        _ => None,
    }
}

fn filter_entries(entries: &Map, keep: impl Fn(&Value, &Value) -> bool) -> Value {
    Value::hash(entries.clone().into_iter().filter(|(key, item)| keep(key, item)))
}

/// Returns the entries of a hash, of an array of pairs, or of an array of keys and values in turn.
pub fn to_hash(value: &Value) -> Option<Map> {
    let pair = |item: &Value| match item {
        Array(pair) if pair.len() == 2 => Some((pair[0].clone(), pair[1].clone())),
        _ => None,
    };
    match value {
        Hash(entries) => Some((**entries).clone()),
        Array(items) => items.iter().map(pair).collect::<Option<_>>().or_else(|| {
            let (pairs, odd) = items.as_chunks();
            odd.is_empty()
                .then(|| pairs.iter().map(|[key, item]| (key.clone(), item.clone())).collect())
        }),
        _ => None,
    }
}
