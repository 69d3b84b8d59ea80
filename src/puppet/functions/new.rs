//! Converts values for `Type(arguments)`, which is short for `new(Type, arguments)`.

use std::sync::Arc;

use jiff::Timestamp;

use super::encodings::decode_base64;
use super::numbers::{abs, parse_integer, parse_number, to_integer};
use super::{format, items, objects, to_hash};
use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::types::{Shape, Type};
use crate::puppet::value::{Regexp, Value, VersionRange, time};

/// The fields of a `Timespan`, each with its length in seconds.
const TIME_UNITS: [(&str, f64); 7] = [
    ("days", 86_400.0),
    ("hours", 3600.0),
    ("minutes", 60.0),
    ("seconds", 1.0),
    ("milliseconds", 1e-3),
    ("microseconds", 1e-6),
    ("nanoseconds", 1e-9),
];

/// Makes a value of the type from the arguments, and fails if the result is not of that type.
pub fn new(data_type: &Type, arguments: &[Value]) -> Result<Value> {
    let name = match data_type.shape() {
        Shape::Optional(inner) | Shape::NotUndef(inner) => return new(inner, arguments),
        _ => data_type.base_name(),
    };
    if let Some(unknown) = Value::unknown_among(arguments) {
        return Ok(unknown);
    }
    if name == "String"
        && let Some(unknown) = Value::unknown_within(arguments)
    {
        return Ok(unknown);
    }
    // In Base64, the redacted form of a secret would go unnoticed.
    if let ("Binary", [text @ Value::String(_), ..]) = (name, arguments) {
        text.sendable_text()?;
    }
    let unchanged = || match arguments {
        [only] if data_type.matches(only) => Some(only.clone()),
        _ => None,
    };
    let Some(made) = make(name, &by_position(name, arguments))?.or_else(unchanged) else {
        let given = Vec::from_iter(arguments.iter().map(Value::describe)).join(" and ");
        let given = if given.is_empty() { "nothing" } else { &given };
        let msg = format!("no {name} can be made of {given}");
        return Err(eval_error(msg, "check the value's form and its type"));
    };
    if !data_type.matches(&made) {
        let msg = format!("this gives {}, which is not {data_type}", made.describe());
        return Err(eval_error(msg, "widen the type, or check the value first"));
    }
    Ok(made)
}

/// Returns the arguments in positional form. Some types also take them by name, in one hash.
fn by_position(name: &str, arguments: &[Value]) -> Vec<Value> {
    let [Value::Hash(fields)] = arguments else { return arguments.to_vec() };
    let keys: &[&str] = match name {
        "Integer" => &["from", "radix", "abs"],
        "Float" | "Numeric" => &["from", "abs"],
        "Timestamp" => &["string", "format", "timezone"],
        "SemVer" => &["major", "minor", "patch", "prerelease", "build"],
        _ => return arguments.to_vec(),
    };
    let mut given =
        Vec::from_iter(keys.iter().map(|key| fields.field(key).cloned().unwrap_or(Value::Default)));
    while given.pop_if(|last| matches!(last, Value::Default)).is_some() {}
    given
}

/// Makes a value of the type that has this name. Returns `None` if the arguments do not fit.
fn make(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    use Value::{Array, Bool, Float, Hash, Integer, String as Text};
    let seconds = |value: &Value| match value {
        Value::Timestamp(time) => Some(time.as_duration().as_secs_f64()),
        Value::Timespan(span) => Some(span.as_secs_f64()),
        Bool(flag) => Some(u8::from(*flag).into()),
        other => other.as_number(),
    };
    Ok(match (name, arguments) {
        ("Sensitive", [value]) => Some(value.clone().into_sensitive()),
        ("String", [value] | [value, Value::Default]) => Some(format::string(value, None)?.into()),
        ("String", [value, Text(format)]) => Some(format::string(value, Some(format))?.into()),
        (_, [same]) if same.type_name() == name => Some(same.clone()),
        ("Integer", [Text(text)] | [Text(text), Value::Default]) => {
            parse_integer(text, None).map(Integer)
        }
        ("Integer", [Text(text), Integer(radix @ (2 | 8 | 10 | 16))]) => {
            parse_integer(text, Some(*radix as u32)).map(Integer)
        }
        ("Integer", [value, radix, Bool(is_absolute)]) => {
            match make(name, &[value.clone(), radix.clone()])? {
                Some(Integer(number)) if *is_absolute => number.checked_abs().map(Integer),
                other => other,
            }
        }
        ("Float" | "Numeric", [value, Bool(is_absolute)]) => {
            match make(name, std::slice::from_ref(value))? {
                Some(number) if *is_absolute => abs(&[number]).ok(),
                other => other,
            }
        }
        ("Integer" | "Numeric", [same @ Integer(_)] | [same @ Integer(_), _])
        | ("Numeric", [same @ Float(_)]) => Some(same.clone()),
        ("Integer", [value] | [value, _]) | ("Numeric", [value @ Bool(_)]) => {
            seconds(value).map(|it| to_integer(it.trunc())).transpose()?
        }
        ("Numeric", [Text(text)]) => parse_number(text),
        ("Float", [Text(text)]) => parse_integer(text, Some(10))
            .map(Integer)
            .or_else(|| parse_number(text))
            .and_then(|it| it.as_number())
            .map(Float),
        ("Float" | "Numeric", [value]) => seconds(value).map(Float),
        ("Boolean", [Text(text)]) => {
            let is = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
            let is_true = is(["true", "yes", "y"]);
            (is_true || is(["false", "no", "n"])).then_some(Bool(is_true))
        }
        ("Boolean", [value]) => value.as_number().map(|number| (number != 0.0).into()),
        ("Array" | "Tuple", [same @ Array(_), ..]) => Some(same.clone()),
        ("Array" | "Tuple", [value, Bool(true)]) => Some(vec![value.clone()].into()),
        ("Array" | "Tuple", [value] | [value, Bool(false)]) => Some(items(value)?.into()),
        ("Hash" | "Struct", [value]) => to_hash(value).map(Value::from),
        ("Regexp", [Text(text)] | [Text(text), Bool(false)]) => {
            let regexp = Regexp::new(text);
            regexp.compiled()?;
            Some(Value::Regexp(regexp))
        }
        ("Regexp", [Text(text), Bool(true)]) => {
            Some(Value::Regexp(Regexp::new(&Regexp::escape(text))))
        }
        ("Binary", [Text(text), Text(format)]) if ["%s", "%r"].contains(&&**format) => {
            Some(Value::Binary(text.as_bytes().into()))
        }
        ("Binary", [Array(bytes)]) => {
            let byte = |it: &Value| {
                if let Integer(number) = it { u8::try_from(*number).ok() } else { None }
            };
            bytes.iter().map(byte).collect::<Option<_>>().map(Value::Binary)
        }
        ("Binary", [_, Text(format)]) if !["%b", "%B", "%u"].contains(&&**format) => None,
        ("Binary", [Text(text)] | [Text(text), Text(_)]) => {
            Some(Value::Binary(decode_base64(text)?.into()))
        }
        ("SemVer", [Text(text)]) => {
            text.parse().ok().map(|version| Value::SemVer(Arc::new(version)))
        }
        ("SemVer", [Integer(major), Integer(minor), Integer(patch), labels @ ..])
            if labels.len() < 3 =>
        {
            let labels = labels
                .iter()
                .zip(['-', '+'])
                .filter_map(|(it, separator)| Some(format!("{separator}{}", it.as_str()?)));
            make(name, &[format!("{major}.{minor}.{patch}{}", String::from_iter(labels)).into()])?
        }
        ("SemVerRange", [Text(text)]) => {
            VersionRange::parse(text).map(|range| Value::SemVerRange(range.into()))
        }
        ("SemVerRange", [low, high, rest @ ..]) => {
            let sign = if matches!(rest, [Bool(true)]) { "<" } else { "<=" };
            let bounds = [(">=", low), (sign, high)]
                .into_iter()
                .filter(|(_, it)| !matches!(it, Value::Default));
            make(
                name,
                &[Vec::from_iter(bounds.map(|(sign, it)| format!("{sign}{it}"))).join(" ").into()],
            )?
        }
        ("Timestamp", [Text(text), rest @ ..]) if rest.len() < 3 => {
            Some(Value::Timestamp(time::parse(
                text,
                &formats(rest),
                rest.get(1).and_then(Value::as_str).unwrap_or_default(),
            )?))
        }
        ("Timestamp", [value]) if let Some(seconds) = value.as_number() => Some(Value::Timestamp(
            Timestamp::from_duration(time::span(seconds)?).map_err(|_| time::out_of_range())?,
        )),
        ("Timespan", [Text(text), rest @ ..]) if rest.len() < 2 => {
            time::parse_span(text, &formats(rest)).map(Value::Timespan)
        }
        ("Timespan", [Hash(fields)]) if fields.keys().all(is_time_field) => {
            let part = |(unit, size): &(&str, f64)| {
                fields.field(unit).and_then(Value::as_number).unwrap_or(0.0) * size
            };
            let sign =
                if fields.field("negative").is_some_and(Value::is_true) { -1.0 } else { 1.0 };
            Some(Value::Timespan(time::span(sign * TIME_UNITS.iter().map(part).sum::<f64>())?))
        }
        ("Timespan", [value]) => {
            value.as_number().map(time::span).transpose()?.map(Value::Timespan)
        }
        ("Timespan", parts @ [_, _, _, _, ..]) => make(
            name,
            &[Value::hash(TIME_UNITS.iter().map(|(unit, _)| *unit).zip(parts.iter().cloned()))],
        )?,
        _ => objects::make(name, arguments)?,
    })
}

/// Returns the time formats in the first of these arguments, which is a string or an array.
fn formats(rest: &[Value]) -> Vec<String> {
    Value::flatten(&rest[..rest.len().min(1)])
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

fn is_time_field(key: &Value) -> bool {
    key.as_str()
        .is_some_and(|key| key == "negative" || TIME_UNITS.iter().any(|(unit, _)| *unit == key))
}
