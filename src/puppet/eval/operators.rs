//! Evaluates the expressions that need only the values of their operands.

use std::cmp::Ordering;

use super::Scope;
use super::control::matches_option;
use crate::model::{Error, Result, Unknown};
use crate::puppet::eval_error;
use crate::puppet::functions::{items, to_hash};
use crate::puppet::syntax::{ExprKind, Operator};
use crate::puppet::value::{Regexp, Value, time};

/// The longest partial text that an unknown value may carry, in bytes. Such a value counts as
/// small, so the general limit on size does not cover it.
const MAX_PARTIAL_TEXT: usize = 64 << 10;

/// Computes an expression of this kind from its operands, which are its evaluated children.
pub fn apply(kind: &ExprKind, mut operands: Vec<Value>, scope: &Scope) -> Result<Value> {
    match (kind, &operands[..]) {
        (ExprKind::Hash(_), _)
            if let Some(key) = Value::unknown_among(operands.iter().step_by(2)) =>
        {
            Ok(key)
        }
        (ExprKind::Hash(_), _) => Ok(Value::hash(
            operands.as_chunks().0.iter().map(|[key, item]| (key.clone(), item.clone())),
        )),
        (ExprKind::Render(_), [value]) => scope.print(value).map(|()| Value::Undef),
        (ExprKind::Splat(_), [Value::Undef]) => Ok(Vec::new().into()),
        (
            ExprKind::Splat(_),
            [whole @ (Value::Array(_) | Value::Hash(_) | Value::ResultSet(_))],
        ) => Ok(items(whole)?.into()),
        (ExprKind::Text(_), _) => Ok(interpolate(&operands)),
        // Only the keys are looked at, so the values need not be known.
        (
            ExprKind::Binary(Operator::In, _),
            [key @ Value::String(_), whole @ Value::Hash(entries)],
        ) if entries.require_keys().is_ok() => Ok(is_in(key, whole, scope)?.into()),
        _ if let Some(unknown) = Value::unknown_among(&operands) => Ok(unknown),
        (ExprKind::Binary(Operator::Equal | Operator::Unequal, _), [left, right])
            if left.type_name() == right.type_name()
                && let Some(unknown) = Value::unknown_within(&operands) =>
        {
            Ok(unknown)
        }
        (ExprKind::Splat(_), _) => Ok(operands.into()),
        (ExprKind::Not(_), [value]) => Ok((!value.is_true()).into()),
        (ExprKind::Negate(_), [Value::Float(number)]) => Ok((-number).into()),
        (ExprKind::Negate(_), [value]) => arithmetic(Operator::Subtract, &Value::Integer(0), value),
        (
            ExprKind::Binary(operator @ (Operator::Add | Operator::ShiftLeft), _),
            [Value::Array(_) | Value::Hash(_), _],
        ) => {
            let whole = operands.swap_remove(0);
            grow(*operator, whole, &operands[0])
        }
        (ExprKind::Binary(operator, _), [left, right]) => binary(*operator, left, right, scope),
        _ => Ok(interpolate(&operands)),
    }
}

/// Joins the parts of a string. Text with an unknown part is unknown, but it carries the rest, so
/// that a message can still show that.
fn interpolate(parts: &[Value]) -> Value {
    let text = String::from_iter(parts.iter().map(Value::to_string));
    match parts.iter().find_map(Value::unknown_in_depth) {
        Some(unknown) if text.len() <= MAX_PARTIAL_TEXT => {
            Value::Unknown(Unknown { partial_text: Some(text), ..(*unknown).clone() }.into())
        }
        Some(_) => Value::unknown_within(parts).unwrap_or_default(),
        None => text.into(),
    }
}

/// Implements `+` and `<<` on an array or a hash, in place if nothing else refers to it.
fn grow(operator: Operator, mut whole: Value, more: &Value) -> Result<Value> {
    match (operator, &mut whole, more) {
        (Operator::Add, Value::Array(all), Value::Array(_) | Value::Hash(_)) => {
            all.append(items(more)?)
        }
        (_, Value::Array(all), _) => all.append([more.clone()]),
        (Operator::Add, Value::Hash(all), _) if let Some(more) = to_hash(more) => all.update(more),
        _ => return Err(operand_error(operator, &whole, more)),
    }
    Ok(whole)
}

fn binary(operator: Operator, left: &Value, right: &Value, scope: &Scope) -> Result<Value> {
    use Operator::{Add, AtLeast, AtMost, Greater, Less, Subtract};
    Ok(match (operator, left, right) {
        (Operator::Equal, ..) => left.equals(right).into(),
        (Operator::Unequal, ..) => (!left.equals(right)).into(),
        (Operator::Match, ..) => is_match(left, right, scope)?.into(),
        (Operator::Mismatch, ..) => (!is_match(left, right, scope)?).into(),
        (Operator::In, ..) => is_in(left, right, scope)?.into(),
        (Less | AtMost | Greater | AtLeast, ..) => {
            let order = match (left, right) {
                (Value::Type(a), Value::Type(b)) if !a.includes(b) && !b.includes(a) => {
                    return Ok(false.into());
                }
                (Value::Type(a), Value::Type(b)) => a.includes(b).cmp(&b.includes(a)),
                _ => left.loose_order(right).ok_or_else(|| operand_error(operator, left, right))?,
            };
            let wanted =
                if matches!(operator, Less | AtMost) { Ordering::Less } else { Ordering::Greater };
            (order == wanted || (order.is_eq() && matches!(operator, AtMost | AtLeast))).into()
        }

        (Add, Value::Binary(first), Value::Binary(second)) => {
            Value::Binary([&**first, &**second].concat().into())
        }
        (Subtract, Value::Array(all), _) => {
            let is_many = matches!(right, Value::Array(_) | Value::Hash(_));
            let is_removed =
                Value::among(&if is_many { items(right)? } else { vec![right.clone()] });
            all.iter().filter(|item| !is_removed(item)).cloned().collect()
        }
        (Subtract, Value::Hash(all), _) => {
            let is_removed = match right {
                Value::Array(keys) => Value::among(keys),
                Value::Hash(other) => Value::among(&Vec::from_iter(other.keys().cloned())),
                other => Value::among(std::slice::from_ref(other)),
            };
            Value::hash((**all).clone().into_iter().filter(|(key, _)| !is_removed(key)))
        }
        _ => arithmetic(operator, left, right)?,
    })
}

/// Implements `=~`.
fn is_match(value: &Value, pattern: &Value, scope: &Scope) -> Result<bool> {
    match (value, Regexp::of(pattern)) {
        (Value::String(_), Some(regexp)) => matches_option(value, &Value::Regexp(regexp), scope),
        (_, None)
            if matches!(pattern, Value::Type(_) | Value::SemVer(_) | Value::SemVerRange(_)) =>
        {
            matches_option(value, pattern, scope)
        }
        _ => Err(operand_error(Operator::Match, value, pattern)
            .hint("a regular expression matches only a String; a type matches any value")),
    }
}

/// Implements `in`.
fn is_in(part: &Value, whole: &Value, scope: &Scope) -> Result<bool> {
    let is_pattern = matches!(part, Value::Regexp(_) | Value::Type(_));
    let is_it = |item: &Value| {
        if is_pattern { matches_option(item, part, scope) } else { Ok(part.equals(item)) }
    };
    let any = |items: &mut dyn Iterator<Item = &Value>| {
        items.map(is_it).find(|it| !matches!(it, Ok(false))).unwrap_or(Ok(false))
    };
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => {
            Ok(whole.to_lowercase().contains(&part.to_lowercase()))
        }
        (Value::Regexp(_), Value::String(_)) => is_it(whole),
        (_, Value::SemVerRange(_)) => matches_option(part, whole, scope),
        (_, Value::Array(items)) if !is_pattern => {
            Ok(items.position_of(part, Value::equals).is_some())
        }
        (_, Value::Hash(entries)) if !is_pattern => {
            Ok(entries.position_of(part, Value::equals).is_some())
        }
        (_, Value::Array(items)) => any(&mut items.iter()),
        (_, Value::Hash(entries)) => any(&mut entries.keys()),
        _ => Ok(false),
    }
}

/// Applies an arithmetic operator to numbers, times or spans of time. Plans run in Puppet's strict
/// mode, in which text never counts as a number.
pub fn arithmetic(operator: Operator, a: &Value, b: &Value) -> Result<Value> {
    use Operator::{Add, Divide, Modulo, Multiply, ShiftLeft, ShiftRight, Subtract};
    let operand_error = || operand_error(operator, a, b);
    if matches!(operator, Divide | Modulo) && b.as_number() == Some(0.0) {
        return Err(eval_error("division by zero", "test the divisor first"));
    }
    let span = |value: &Value| match value {
        Value::Timespan(span) => Ok(*span),
        other => time::span(other.as_number().ok_or_else(operand_error)?),
    };
    let result = match (operator, a, b) {
        (_, Value::Integer(a), Value::Integer(b)) => {
            integer_arithmetic(operator, i128::from(*a), i128::from(*b))
                .and_then(|it| i64::try_from(it).ok())
                .map(Value::Integer)
        }
        (Subtract, Value::Timestamp(a), Value::Timestamp(b)) => {
            Some(Value::Timespan(a.duration_since(*b)))
        }
        (Add, Value::Timestamp(time), other) | (Add, other, Value::Timestamp(time)) => {
            time.checked_add(span(other)?).ok().map(Value::Timestamp)
        }
        (Subtract, Value::Timestamp(time), other) => {
            time.checked_sub(span(other)?).ok().map(Value::Timestamp)
        }
        (Add, Value::Timespan(_), _) | (Add, _, Value::Timespan(_)) => {
            span(a)?.checked_add(span(b)?).map(Value::Timespan)
        }
        (Subtract, Value::Timespan(_), _) | (Subtract, _, Value::Timespan(_)) => {
            span(a)?.checked_sub(span(b)?).map(Value::Timespan)
        }
        (Divide, Value::Timespan(a), Value::Timespan(b)) => Some(a.div_duration_f64(*b).into()),
        (Multiply, _, Value::Timespan(_)) if a.as_number().is_some() => {
            return arithmetic(operator, b, a);
        }
        (Modulo, Value::Timespan(a), Value::Integer(b)) => {
            return arithmetic(operator, &a.as_secs().into(), &(*b).into());
        }
        (Multiply | Divide, Value::Timespan(a), _) if let Some(b) = b.as_number() => {
            Some(Value::Timespan(time::span(
                a.as_secs_f64() * if operator == Divide { 1.0 / b } else { b },
            )?))
        }
        (Modulo | ShiftLeft | ShiftRight, ..) => return Err(operand_error()),
        _ => {
            let (a, b) = a.as_number().zip(b.as_number()).ok_or_else(operand_error)?;
            Some(Value::Float(match operator {
                Add => a + b,
                Subtract => a - b,
                Multiply => a * b,
                _ => a / b,
            }))
        }
    };
    result
        .filter(|it| it.as_number().is_none_or(f64::is_finite))
        .ok_or_else(|| eval_error("the result is too large", "a whole number has 64 bits"))
}

/// Computes as Ruby does: division rounds down, and a remainder has the divisor's sign.
fn integer_arithmetic(operator: Operator, a: i128, b: i128) -> Option<i128> {
    let quotient = || a.checked_div(b).map(|it| it - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    let shift = |by: i128| {
        if by < 0 {
            Some(a >> (-by).min(127))
        } else {
            (a == 0 || by < 64).then(|| a << by.min(63))
        }
    };
    match operator {
        Operator::Add => Some(a + b),
        Operator::Subtract => Some(a - b),
        Operator::Multiply => Some(a * b),
        Operator::Divide => quotient(),
        Operator::Modulo => Some(a - quotient()? * b),
        Operator::ShiftLeft => shift(b),
        _ => shift(-b),
    }
}

fn operand_error(operator: Operator, left: &Value, right: &Value) -> Error {
    let hint = match (operator, left, right) {
        (_, Value::Undef, _) | (_, _, Value::Undef) => {
            "look for a missing key or an optional parameter"
        }
        (Operator::Add, Value::String(_), Value::String(_)) => {
            "join text by interpolation: \"${a}${b}\""
        }
        _ => "convert one of them first, with Integer() or String() for instance",
    };
    eval_error(
        format!("'{}' cannot take {} and {}", operator.symbol(), left.describe(), right.describe()),
        hint,
    )
}
