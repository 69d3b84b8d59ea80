//! Gives a parsed type expression its meaning.

use fancy_regex::{Regex, RegexBuilder};

use super::{Member, Shape, Size, TypeScope};
use crate::lang::parser::{Expr, ExprKind};
use crate::lang::{Problem, SyntaxError};
use crate::model::Value;

/// Every built-in type, with how its parameters are written.
pub const BUILT_IN: &[(&str, &str)] = &[
    ("Any", "Any"),
    ("Array", "Array[Type, min, max]"),
    ("Binary", "Binary"),
    ("Boolean", "Boolean"),
    ("Collection", "Collection[min, max]"),
    ("Data", "Data"),
    ("Enum", "Enum[one, 'other']"),
    ("Error", "Error"),
    ("Float", "Float[min, max]"),
    ("Hash", "Hash[KeyType, ValueType, min, max]"),
    ("Integer", "Integer[min, max]"),
    ("NotUndef", "NotUndef[Type]"),
    ("Numeric", "Numeric[min, max]"),
    ("Optional", "Optional[Type]"),
    ("Pattern", "Pattern[/regex/]"),
    ("Regexp", "Regexp"),
    ("Result", "Result"),
    ("ResultSet", "ResultSet"),
    ("RichData", "RichData"),
    ("Scalar", "Scalar"),
    ("ScalarData", "ScalarData"),
    ("SemVer", "SemVer"),
    ("SemVerRange", "SemVerRange"),
    ("Sensitive", "Sensitive[Type]"),
    ("String", "String[min, max]"),
    ("Struct", "Struct[{key => Type, Optional[other] => Type}]"),
    ("Target", "Target"),
    ("TargetSpec", "TargetSpec"),
    ("Timespan", "Timespan"),
    ("Timestamp", "Timestamp"),
    ("Tuple", "Tuple[Type, Type, min, max]"),
    ("Undef", "Undef"),
    ("Variant", "Variant[Type, Type]"),
];

/// Why parameters were refused: `None` when they simply do not fit the type's usage.
type Refusal = Option<SyntaxError>;

pub fn build(expr: &Expr, scope: &mut TypeScope) -> Result<Shape, SyntaxError> {
    let ExprKind::Type { name, parameters } = &expr.kind else {
        if let ExprKind::String(word) = &expr.kind {
            return Err(Problem::UnknownType(word.clone()).at(&expr.range));
        }
        return Err(
            Problem::Expected { expected: "a type", found: "a value".into() }.at(&expr.range)
        );
    };
    let misuse = |usage| Problem::Parameters { name: name.clone(), usage }.at(&expr.range);
    let plain = name.strip_prefix("Boltlib::").unwrap_or(name);
    match BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(plain)) {
        Some((name, usage)) => {
            built_in(name, parameters, scope).map_err(|why| why.unwrap_or_else(|| misuse(usage)))
        }
        None => {
            let alias = scope.alias(name).map_err(|problem| problem.at(&expr.range))?;
            if parameters.is_empty() { Ok(alias) } else { Err(misuse("the alias's name alone")) }
        }
    }
}

fn built_in(name: &'static str, all: &[Expr], scope: &mut TypeScope) -> Result<Shape, Refusal> {
    let any = || Box::new(Shape::Any);
    let mut inner = |expr: &Expr| match &expr.kind {
        // `Optional[key]` and its like take a word for the string that it spells.
        ExprKind::String(word) if matches!(name, "Optional" | "NotUndef") => {
            Ok(Box::new(Shape::Enum { words: vec![word.clone()], any_case: false }))
        }
        _ => build(expr, scope).map(Box::new),
    };
    Ok(match (name, all) {
        ("Any" | "RichData", []) => Shape::Any,
        ("Undef", []) => Shape::Undef,
        ("Data", []) => Shape::Data,
        ("Scalar" | "ScalarData", []) => Shape::Scalar,
        ("TargetSpec", []) => Shape::TargetSpec,
        ("Boolean", []) => Shape::Boolean(None),
        ("Boolean", [Expr { kind: ExprKind::Bool(flag), .. }]) => Shape::Boolean(Some(*flag)),
        ("Integer", _) => Shape::Integer(integers(all, i64::MIN)?),
        ("Float", _) => Shape::Float(floats(all)?),
        ("Numeric", _) => Shape::Numeric(floats(all)?),
        ("String", _) => Shape::String(size(all)?),
        ("Collection", _) => Shape::Collection(size(all)?),
        ("Enum", [words @ .., Expr { kind: ExprKind::Bool(any_case), .. }]) => {
            Shape::Enum { words: strings(words)?, any_case: *any_case }
        }
        ("Enum", _) => Shape::Enum { words: strings(all)?, any_case: false },
        ("Pattern", _) => Shape::Pattern(all.iter().map(regex).collect::<Result<_, _>>()?),
        ("Optional", []) => Shape::Optional(any()),
        ("Optional", [one]) => Shape::Optional(inner(one)?),
        ("NotUndef", []) => Shape::NotUndef(any()),
        ("NotUndef", [one]) => Shape::NotUndef(inner(one)?),
        ("Sensitive", []) => Shape::Sensitive(any()),
        ("Sensitive", [one]) => Shape::Sensitive(inner(one)?),
        ("Variant", _) => Shape::Variant(shapes(all, scope)?),
        ("Array", [item, bounds @ ..]) if !is_bound(item) => {
            Shape::Array(inner(item)?, size(bounds)?)
        }
        ("Array", _) => Shape::Array(any(), size(all)?),
        ("Hash", [key, item, bounds @ ..]) if !is_bound(key) => {
            Shape::Hash(inner(key)?, inner(item)?, size(bounds)?)
        }
        ("Hash", _) => Shape::Hash(any(), any(), size(all)?),
        ("Tuple", _) => {
            let (items, bounds) = all.split_at(all.iter().position(is_bound).unwrap_or(all.len()));
            let exact = items.len() as i64;
            let size = if bounds.is_empty() && exact > 0 { exact..=exact } else { size(bounds)? };
            Shape::Tuple(shapes(items, scope)?, size)
        }
        ("Struct", []) => Shape::Hash(any(), any(), size(&[])?),
        ("Struct", [Expr { kind: ExprKind::Hash(entries), .. }]) => Shape::Struct(
            entries.iter().map(|(key, item)| member(key, item, scope)).collect::<Result<_, _>>()?,
        ),
        (_, []) => Shape::Named(name),
        _ => return Err(None),
    })
}

fn shapes(exprs: &[Expr], scope: &mut TypeScope) -> Result<Vec<Shape>, SyntaxError> {
    exprs.iter().map(|expr| build(expr, scope)).collect()
}

/// A bare key may be left out if its type admits undef; `Optional` and `NotUndef` decide it.
fn member(key: &Expr, item: &Expr, scope: &mut TypeScope) -> Result<Member, Refusal> {
    let shape = build(item, scope)?;
    let (key, required) = match &key.kind {
        ExprKind::String(key) => (key.clone(), !shape.matches(&Value::Null, 0)),
        ExprKind::Type { name, parameters } if name == "Optional" || name == "NotUndef" => {
            let [key]: [String; 1] = strings(parameters)?.try_into().map_err(|_| None)?;
            (key, name == "NotUndef")
        }
        _ => return Err(None),
    };
    Ok(Member { key, required, shape })
}

fn strings(exprs: &[Expr]) -> Result<Vec<String>, Refusal> {
    let mut words = Vec::new();
    for expr in exprs {
        match &expr.kind {
            ExprKind::String(word) => words.push(word.clone()),
            ExprKind::Array(items) => words.extend(strings(items)?),
            _ => return Err(None),
        }
    }
    Ok(words)
}

fn regex(expr: &Expr) -> Result<Regex, Refusal> {
    let (ExprKind::Regex(text) | ExprKind::String(text)) = &expr.kind else { return Err(None) };
    // As in Ruby, `^` and `$` match at every line.
    let built = RegexBuilder::new(text).oniguruma_mode(true).multi_line(true).build();
    built.map_err(|error| Some(Problem::Regex(error.to_string()).at(&expr.range)))
}

fn is_bound(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Integer(_) | ExprKind::Default)
}

fn size(bounds: &[Expr]) -> Result<Size, Refusal> {
    match bounds {
        [Expr { kind: ExprKind::Type { name, parameters }, .. }] if name == "Integer" => {
            integers(parameters, 0)
        }
        _ => integers(bounds, 0),
    }
}

fn integers(bounds: &[Expr], lowest: i64) -> Result<Size, Refusal> {
    range(bounds, lowest, i64::MAX, |kind| match kind {
        ExprKind::Integer(number) => Some(*number),
        _ => None,
    })
}

fn floats(bounds: &[Expr]) -> Result<std::ops::RangeInclusive<f64>, Refusal> {
    range(bounds, f64::NEG_INFINITY, f64::INFINITY, |kind| match kind {
        ExprKind::Integer(number) => Some(*number as f64),
        ExprKind::Float(number) => Some(*number),
        _ => None,
    })
}

fn range<T: PartialOrd>(
    bounds: &[Expr],
    lowest: T,
    highest: T,
    number: impl Fn(&ExprKind) -> Option<T>,
) -> Result<std::ops::RangeInclusive<T>, Refusal> {
    let bound = |index: usize, open: T| match bounds.get(index).map(|expr| &expr.kind) {
        None | Some(ExprKind::Default) => Ok(open),
        Some(kind) => number(kind).ok_or(None),
    };
    let range = bound(0, lowest)?..=bound(1, highest)?;
    if bounds.len() > 2 || range.is_empty() { Err(None) } else { Ok(range) }
}
