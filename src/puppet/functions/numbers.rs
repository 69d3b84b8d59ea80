//! The functions that round, compare and count, and the parsing of numbers.

use std::cmp::Ordering::{self, Greater, Less};

use super::CallError::Misuse;
use super::Effect::Pure;
use super::iteration::sorted;
use super::{BuiltIn, Computed, call_plain, evaluated, plain};
use crate::model::Result;
use crate::puppet::eval::{Flow, FunctionCall};
use crate::puppet::eval_error;
use crate::puppet::value::Value::{self, Array, Bool, Float, Integer, String as Text};

pub const FUNCTIONS: &[BuiltIn] = &[
    plain("abs(number)", abs),
    plain("ceiling(number)", |arguments| round_with(arguments, f64::ceil)),
    plain("clamp(low, value, high)", clamp),
    plain("compare(a, b, [ignore_case])", compare),
    plain("floor(number)", |arguments| round_with(arguments, f64::floor)),
    evaluated("max(values...) [|$a, $b| {}]", Pure, |call| Box::pin(max(call))),
    evaluated("min(values...) [|$a, $b| {}]", Pure, |call| Box::pin(min(call))),
    plain("range(first, last, [step])", range),
    plain("round(number)", round),
];

pub fn abs(arguments: &[Value]) -> Computed {
    match arguments {
        [Text(text)] => abs(&[parse_number(text).ok_or(Misuse)?]),
        [Integer(number)] => number.checked_abs().map(Integer).ok_or(Misuse),
        [Float(number)] => Ok(number.abs().into()),
        _ => Err(Misuse),
    }
}

/// Unlike `ceiling` and `floor`, `round` takes no number that is written as text.
fn round(arguments: &[Value]) -> Computed {
    if let [Text(_)] = arguments { Err(Misuse) } else { round_with(arguments, f64::round) }
}

fn round_with(arguments: &[Value], rounding: fn(f64) -> f64) -> Computed {
    let [value] = arguments else { return Err(Misuse) };
    match as_numeric(value) {
        Integer(number) => Ok(Integer(number)),
        Float(number) => Ok(to_integer(rounding(number))?),
        _ => Err(Misuse),
    }
}

fn compare(arguments: &[Value]) -> Computed {
    let order = match arguments {
        [a, b] | [a @ Text(_), b, Bool(true)] => a.loose_order(b),
        [a @ Text(_), b, Bool(false)] => a.order(b),
        _ => None,
    };
    Ok(Integer(order.ok_or(Misuse)? as i64))
}

/// Returns the middle one of three values.
fn clamp(arguments: &[Value]) -> Computed {
    let [a, b, c] = &Value::flatten(arguments)[..] else { return Err(Misuse) };
    let lower = pick(Less, a, b);
    let higher = pick(Greater, a, b);
    Ok(pick(Greater, lower, pick(Less, higher, c)).clone())
}

async fn max(call: FunctionCall<'_>) -> Flow {
    if call.lambda.is_none() {
        return call_plain(&call, |values| extreme(Greater, values));
    }
    Ok(sorted_arguments(&call).await?.pop().ok_or_else(|| call.misuse())?)
}

async fn min(call: FunctionCall<'_>) -> Flow {
    if call.lambda.is_none() {
        return call_plain(&call, |values| extreme(Less, values));
    }
    Ok(sorted_arguments(&call).await?.into_iter().next().ok_or_else(|| call.misuse())?)
}

async fn sorted_arguments(call: &FunctionCall<'_>) -> Flow<Vec<Value>> {
    let values = if let [Array(values)] = &call.arguments[..] { values } else { &call.arguments };
    sorted(call, values.to_vec()).await
}

/// Returns the first of the values that lie furthest in the direction.
fn extreme(direction: Ordering, values: &[Value]) -> Computed {
    match values {
        [Array(values)] => extreme(direction, values),
        _ => values.iter().reduce(|best, next| pick(direction, best, next)).cloned().ok_or(Misuse),
    }
}

/// Returns `b` if it lies beyond `a` in the direction, and `a` otherwise. Values that have no
/// order are compared as text.
fn pick<'v>(direction: Ordering, a: &'v Value, b: &'v Value) -> &'v Value {
    let order = as_numeric(b).order(&as_numeric(a));
    if order.unwrap_or_else(|| b.to_string().cmp(&a.to_string())) == direction { b } else { a }
}

/// Returns the number that a string spells, or else the value itself.
pub fn as_numeric(value: &Value) -> Value {
    value.as_str().and_then(parse_number).unwrap_or_else(|| value.clone())
}

fn range(arguments: &[Value]) -> Computed {
    let items = match arguments {
        [Text(text)] if let Some((first, end)) = text.split_once("...") => {
            let mut items = sequence(first, end, 1)?;
            items.pop();
            items
        }
        [Text(text)]
            if let Some((first, last)) = text.split_once("..").or(text.split_once('-')) =>
        {
            sequence(first, last, 1)?
        }
        [first, last] => sequence(&first.to_string(), &last.to_string(), 1)?,
        [first, last, step] if let Integer(step @ (..=-1 | 1..)) = as_numeric(step) => {
            sequence(&first.to_string(), &last.to_string(), step.unsigned_abs() as usize)?
        }
        _ => return Err(Misuse),
    };
    Ok(items.into())
}

/// Converts a float that has no fraction, and fails if it does not fit.
pub fn to_integer(number: f64) -> Result<Value> {
    let fits = number.abs() < i64::MAX as f64;
    fits.then_some(Value::Integer(number as i64))
        .ok_or_else(|| eval_error("this number is too large", "a whole number has 64 bits"))
}

/// Counts from `first` to `last`, which are both numbers, letters, or names that end in a number.
fn sequence(first: &str, last: &str, step: usize) -> Computed<Vec<Value>> {
    let [(stem, first_digits), (last_stem, last_digits)] = [first, last]
        .map(|text| text.split_at(text.trim_end_matches(|c: char| c.is_ascii_digit()).len()));
    let numbers = first.parse::<i64>().ok().zip(last.parse::<i64>().ok());
    let suffixes = first_digits.parse().ok().zip(last_digits.parse().ok());
    let Some((start, end)) = numbers.or(suffixes.filter(|_| stem == last_stem)) else {
        let (start, end) = first.parse::<char>().ok().zip(last.parse().ok()).ok_or(Misuse)?;
        return Ok((start..=end).step_by(step).map(Value::from).collect());
    };
    let count = usize::try_from(end.saturating_sub(start)).unwrap_or(0);
    Value::check_count(count.saturating_mul(1 + first.len() / 16) / step)?;
    let item = |number: i64| {
        if numbers.is_some() {
            Integer(number)
        } else {
            format!("{stem}{number:0>width$}", width = first_digits.len().min(64)).into()
        }
    };
    Ok((start..=end).step_by(step).map(item).collect())
}

/// Parses a number that is written as it would be in code.
pub fn parse_number(text: &str) -> Option<Value> {
    let is_plain = text.contains(|c: char| c.is_ascii_digit()) && !text.trim().starts_with('.');
    let float = || {
        text.trim()
            .parse()
            .ok()
            .filter(|it: &f64| it.is_finite() && is_plain && text.contains(['.', 'e', 'E']))
    };
    parse_integer(text, None).map(Value::Integer).or_else(|| float().map(Value::Float))
}

/// Parses an integer. Without a `radix`, a prefix of `0x`, `0b` or `0` chooses one.
pub fn parse_integer(text: &str, radix: Option<u32>) -> Option<i64> {
    let text = text.trim().to_ascii_lowercase();
    let (sign, digits) = text
        .strip_prefix('-')
        .map_or(("", text.strip_prefix('+').unwrap_or(&text)), |digits| ("-", digits));
    let (radix, digits) = match (radix, digits.trim_start()) {
        (None | Some(16), digits) if let Some(digits) = digits.strip_prefix("0x") => (16, digits),
        (None | Some(2), digits) if let Some(digits) = digits.strip_prefix("0b") => (2, digits),
        (None, digits) => (if digits.starts_with('0') { 8 } else { 10 }, digits),
        (Some(radix), digits) => (radix, digits),
    };
    digits
        .chars()
        .all(|c| c.is_digit(radix))
        .then(|| i64::from_str_radix(&format!("{sign}{digits}"), radix).ok())?
}
