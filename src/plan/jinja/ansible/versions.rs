//! The test `version`, which compares two versions by one of Ansible's schemes.

use std::cmp::Ordering;

use super::Body::Reads;
use super::arguments::as_text;
use super::{Arguments, Call, Function, Result};
use crate::model::Value;
use crate::plan::jinja::evaluation_errors::jinja_error;

pub const TESTS: &[Function] =
    &[Function::new("version", "version! operator strict version_type", Reads(version))
        .checked_by(|arguments| {
            arguments.choice("operator", &OPERATORS)?;
            scheme(arguments)?;
            arguments.get("version").map_or(Ok(()), |version| version_text(version).map(drop))
        })];

const OPERATORS: [&str; 14] =
    ["eq", "==", "=", "ne", "!=", "<>", "lt", "<", "le", "<=", "gt", ">", "ge", ">="];
const SCHEMES: [&str; 4] = ["loose", "strict", "semver", "semantic"];

/// One part of a version. A number is its digits without leading zeros, so that it can have any
/// size, after their count, which orders it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    Number(usize, &'a str),
    Word(&'a str),
}

fn version(call: &Call) -> Result<Value> {
    let left = version_text(&call.input)?;
    let right = version_text(call.arguments.get("version").unwrap_or(&Value::Null))?;
    let operator = call.arguments.choice("operator", &OPERATORS)?;
    let order = match scheme(&call.arguments)? {
        "loose" => compare_loosely(&left, &right)?,
        "strict" => strict_parts(&left)?.cmp(&strict_parts(&right)?),
        _ => semantic(&left)?.cmp_precedence(&semantic(&right)?),
    };
    Ok(Value::Bool(match operator {
        "lt" | "<" => order.is_lt(),
        "le" | "<=" => order.is_le(),
        "gt" | ">" => order.is_gt(),
        "ge" | ">=" => order.is_ge(),
        "ne" | "!=" | "<>" => order.is_ne(),
        _ => order.is_eq(),
    }))
}

fn scheme(arguments: &Arguments) -> Result<&'static str> {
    if arguments.given("strict").is_some() && arguments.given("version_type").is_some() {
        return Err(jinja_error("strict cannot be given with version_type", "leave strict out"));
    }
    if arguments.flag("strict", false)? {
        return Ok("strict");
    }
    arguments.choice("version_type", &SCHEMES)
}

/// Returns a version without the line end that a command's output has.
fn version_text(value: &Value) -> Result<String> {
    if let Value::Float(_) = value {
        let msg = "a version cannot be a number with a point, as 1.10 would be 1.1";
        return Err(jinja_error(msg, "put it in quotes"));
    }
    match as_text(value, "a version")?.trim() {
        "" => Err(jinja_error("a version cannot be empty", "test for that first")),
        text => Ok(text.to_owned()),
    }
}

/// Splits a version at its dots, and into runs of digits, of small letters and of all else.
fn loose_parts(version: &str) -> impl Iterator<Item = Part<'_>> {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase());
    let runs = version.split('.').flat_map(move |piece| {
        piece.as_bytes().chunk_by(move |a, b| class(a) == class(b)).flat_map(str::from_utf8)
    });
    runs.map(|run| {
        if run.starts_with(|c: char| c.is_ascii_digit()) {
            let digits = run.trim_start_matches('0');
            Part::Number(digits.len(), digits)
        } else {
            Part::Word(run)
        }
    })
}

fn compare_loosely(left: &str, right: &str) -> Result<Ordering> {
    match loose_parts(left).zip(loose_parts(right)).find(|(a, b)| a != b) {
        Some((Part::Number(..), Part::Word(_)) | (Part::Word(_), Part::Number(..))) => {
            let msg = format!("the versions {left} and {right} have no order");
            let hint = "one has a number where the other has text; remove that with regex_replace";
            Err(jinja_error(msg, hint))
        }
        _ => Ok(loose_parts(left).cmp(loose_parts(right))),
    }
}

/// Reads `1.2`, `1.2.3` or `1.2.3b4` as three numbers, a stage and that stage's number. A release
/// has the stage `r`, which comes after `a` and `b`.
fn strict_parts(version: &str) -> Result<([u64; 3], char, u64)> {
    let number = |text: &str| text.parse::<u64>().ok().filter(|_| !text.starts_with('+'));
    let parse = || {
        let (release, stage, step) = match version.split_once(['a', 'b']) {
            Some((release, step)) => (release, version[release.len()..].chars().next()?, step),
            None => (version, 'r', "0"),
        };
        match release.split('.').map(number).collect::<Option<Vec<_>>>()?[..] {
            [major, minor] => Some(([major, minor, 0], stage, number(step)?)),
            [major, minor, patch] => Some(([major, minor, patch], stage, number(step)?)),
            _ => None,
        }
    };
    parse().ok_or_else(|| {
        jinja_error(format!("{version} is not a strict version"), "one is like 1.2 or 1.2.3b4")
    })
}

fn semantic(version: &str) -> Result<semver::Version> {
    version.parse().map_err(|_| {
        jinja_error(format!("{version} is not a semantic version"), "one is like 1.2.3-rc.1")
    })
}
