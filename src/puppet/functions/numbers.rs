//! Numbers, and order.

use std::cmp::Ordering;

use super::{Usage, usages};
use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::value::Value;

pub const USAGES: &[Usage] = usages![
    "abs(number)",
    "ceiling(number)",
    "clamp(low, value, high)",
    "compare(a, b, [ignore_case])",
    "floor(number)",
    "max(values...) [|$a, $b| {}]",
    "min(values...) [|$a, $b| {}]",
    "range(first, last, [step])",
    "round(number)",
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    use Value::{Bool, Float, Integer, String as Text};
    let numeric = |value: &Value| value.as_str().and_then(number).unwrap_or_else(|| value.clone());
    Ok(match (name, arguments) {
        ("abs" | "ceiling" | "floor", [text @ Text(_)]) => {
            return number(&text.to_string()).map_or(Ok(None), |it| call(name, &[it]));
        }
        ("abs", [Integer(number)]) => number.checked_abs().map(Integer),
        ("abs", [Float(number)]) => Some(number.abs().into()),
        ("ceiling" | "floor" | "round", [whole @ Integer(_)]) => Some(whole.clone()),
        ("ceiling", [Float(number)]) => Some(whole(number.ceil())?),
        ("floor", [Float(number)]) => Some(whole(number.floor())?),
        ("round", [Float(number)]) => Some(whole(number.round())?),

        ("compare", [a, b] | [a @ Text(_), b, Bool(true)]) => {
            a.loose_order(b).map(|order| Integer(order as i64))
        }
        ("compare", [a @ Text(_), b, Bool(false)]) => a.order(b).map(|order| Integer(order as i64)),
        ("clamp", _) if arguments.iter().any(|it| matches!(it, Value::Array(_))) => {
            return call(name, &Value::flatten(arguments));
        }
        ("min" | "max", [Value::Array(all)]) => return call(name, all),
        ("min" | "max" | "clamp", [first, rest @ ..]) => {
            let order = |a: &Value, b: &Value| {
                numeric(a).order(&numeric(b)).unwrap_or_else(|| a.to_string().cmp(&b.to_string()))
            };
            let pick = |wanted: Ordering, a: &Value, b: &Value| {
                if order(b, a) == wanted { b.clone() } else { a.clone() }
            };
            match (name, rest) {
                ("clamp", [b, c]) => Some(pick(
                    Ordering::Greater,
                    &pick(Ordering::Less, first, b),
                    &pick(Ordering::Less, &pick(Ordering::Greater, first, b), c),
                )),
                ("clamp", _) => None,
                _ => Some(rest.iter().fold(first.clone(), |best, it| {
                    pick(if name == "min" { Ordering::Less } else { Ordering::Greater }, &best, it)
                })),
            }
        }
        ("range", [Text(both)]) if let Some((first, last)) = both.split_once("...") => {
            let all = range(first, last, 1)?;
            if let Some(Value::Array(all)) = all {
                Some(all[..all.len().saturating_sub(1)].to_vec().into())
            } else {
                None
            }
        }
        ("range", [Text(both)])
            if let Some((first, last)) = both.split_once("..").or(both.split_once('-')) =>
        {
            range(first, last, 1)?
        }
        ("range", [first, last]) => range(&first.to_string(), &last.to_string(), 1)?,
        ("range", [first, last, step]) if let Integer(step @ (..=-1 | 1..)) = numeric(step) => {
            range(&first.to_string(), &last.to_string(), step.unsigned_abs() as usize)?
        }
        _ => None,
    })
}

pub fn whole(number: f64) -> Result<Value> {
    let fits = number.abs() < i64::MAX as f64;
    fits.then_some(Value::Integer(number as i64))
        .ok_or_else(|| eval_error("this number is too large", "a whole number has 64 bits"))
}

/// Of numbers, of letters, or of names that end in a number.
fn range(first: &str, last: &str, step: usize) -> Result<Option<Value>> {
    let [(stem, from), (other, to)] = [first, last]
        .map(|text| text.split_at(text.trim_end_matches(|c: char| c.is_ascii_digit()).len()));
    let (is_named, ends) = match (first.parse::<i64>(), last.parse::<i64>()) {
        (Ok(first), Ok(last)) => (false, Some((first, last))),
        _ => (true, from.parse().ok().zip(to.parse().ok()).filter(|_| stem == other)),
    };
    let Some((start, end)) = ends else {
        return Ok(first
            .parse::<char>()
            .ok()
            .zip(last.parse().ok())
            .map(|(first, last)| (first..=last).step_by(step).collect()));
    };
    Value::check_count(
        usize::try_from(end.saturating_sub(start))
            .unwrap_or(0)
            .saturating_mul(1 + first.len() / 16)
            / step,
    )?;
    let item = |number: i64| {
        if is_named {
            format!("{stem}{number:0>width$}", width = from.len().min(64)).into()
        } else {
            Value::Integer(number)
        }
    };
    Ok(Some((start..=end).step_by(step).map(item).collect()))
}

/// Text that spells a number as code would.
pub fn number(text: &str) -> Option<Value> {
    let is_plain = text.contains(|c: char| c.is_ascii_digit()) && !text.trim().starts_with('.');
    let float = || {
        text.trim()
            .parse()
            .ok()
            .filter(|it: &f64| it.is_finite() && is_plain && text.contains(['.', 'e', 'E']))
    };
    integer(text, None).map(Value::Integer).or_else(|| float().map(Value::Float))
}

/// Without a `radix`, its start says which it has.
pub fn integer(text: &str, radix: Option<u32>) -> Option<i64> {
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
