//! The functions that take a regular expression.

use fancy_regex::Captures;

use super::CallError::Misuse;
use super::{BuiltIn, Computed, PlainBody, plain};
use crate::model::Result;
use crate::puppet::types::patterns;
use crate::puppet::value::Value::{self, Array, Hash, Sensitive, String as Text};
use crate::puppet::value::{Map, Regexp};

pub const FUNCTIONS: &[BuiltIn] = &[
    plain("delete_regex(collection, patterns)", delete_regex),
    plain("grep(array, pattern)", |arguments| select(arguments, true)),
    plain("match(text, pattern)", first_match),
    plain("regsubst(text, pattern, replacement, [flags: G, I, M, E])", regsubst),
    plain("reject(array, pattern)", |arguments| select(arguments, false)),
    plain("split(text, pattern)", split),
];

/// Drops the items, or the keys, that one of the patterns matches from start to end.
fn delete_regex(arguments: &[Value]) -> Computed {
    let [collection, _] = arguments else { return Err(Misuse) };
    let mut sources = Vec::new();
    for pattern in Value::flatten(&arguments[1..]) {
        sources.push(Regexp::of(&pattern).ok_or(Misuse)?.source().to_owned());
    }
    let anchored = Regexp::new(&format!(r"\A(?:{})\z", sources.join("|")));
    match collection {
        Array(items) => filter_by_match(items, &anchored, false),
        Hash(entries) => {
            let mut kept = Map::new();
            for (key, item) in entries.iter() {
                if !is_matching_text(key, &anchored)? {
                    kept.insert(key.clone(), item.clone());
                }
            }
            Ok(kept.into())
        }
        _ => Err(Misuse),
    }
}

/// Implements `grep`, which keeps the items that match, and `reject`, which keeps the others.
fn select(arguments: &[Value], keeps_matches: bool) -> Computed {
    let [Array(items), pattern] = arguments else { return Err(Misuse) };
    filter_by_match(items, &first_regexp(pattern)?, keeps_matches)
}

fn filter_by_match(items: &[Value], regexp: &Regexp, keeps_matches: bool) -> Computed {
    let mut kept = Vec::new();
    for item in items {
        if is_matching_text(item, regexp)? == keeps_matches {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn is_matching_text(value: &Value, regexp: &Regexp) -> Result<bool> {
    value.as_str().map_or(Ok(false), |text| regexp.is_match(text))
}

fn first_match(arguments: &[Value]) -> Computed {
    let [subject, pattern, rest @ ..] = arguments else { return Err(Misuse) };
    let regexps = patterns(pattern).filter(|regexps| !regexps.is_empty()).ok_or(Misuse)?;
    match (subject, rest) {
        (Array(items), _) => call_on_each(first_match, items, &arguments[1..]),
        (Text(text), []) => {
            let groups = regexps.iter().find_map(|regexp| regexp.captures(text).transpose());
            Ok(groups.transpose()?.into())
        }
        _ => Err(Misuse),
    }
}

fn regsubst(arguments: &[Value]) -> Computed {
    let [subject, pattern, rest @ ..] = arguments else { return Err(Misuse) };
    let mut regexp = first_regexp(pattern)?;
    match (subject, rest) {
        (Array(items), _) => call_on_each(regsubst, items, &arguments[1..]),
        (Sensitive(clear), _) => Ok(call_on(regsubst, clear, &arguments[1..])?.into_sensitive()),
        (Text(text), [replacement @ (Text(_) | Hash(_)), flags @ ..]) if flags.len() < 3 => {
            let flags = flags.first().map(Value::to_string).unwrap_or_default();
            if flags.contains(|flag| !"GIME".contains(flag)) {
                return Err(Misuse);
            }
            let modes = flags.replace('G', "").replace('E', "x").to_lowercase();
            if !modes.is_empty() {
                regexp = Regexp::new(&format!("(?{modes}){}", regexp.source()));
            }
            Ok(substitute(text, &regexp, replacement, flags.contains('G'))?.into())
        }
        _ => Err(Misuse),
    }
}

fn split(arguments: &[Value]) -> Computed {
    match arguments {
        [Sensitive(clear), rest @ ..] => Ok(call_on(split, clear, rest)?.into_sensitive()),
        [Text(text), pattern] => {
            Ok(split_text(text, &first_regexp(pattern)?)?.into_iter().collect())
        }
        _ => Err(Misuse),
    }
}

/// Returns the regular expression that the argument stands for, or the first of a `Pattern` type.
fn first_regexp(pattern: &Value) -> Computed<Regexp> {
    patterns(pattern).and_then(|regexps| regexps.into_iter().next()).ok_or(Misuse)
}

fn call_on(body: PlainBody, subject: &Value, rest: &[Value]) -> Computed {
    body(&[std::slice::from_ref(subject), rest].concat())
}

/// Calls `body` with each subject in turn as its first argument, and bounds the total size.
fn call_on_each(body: PlainBody, subjects: &[Value], rest: &[Value]) -> Computed {
    let mut results = Vec::new();
    let mut size = 0;
    for subject in subjects {
        let result = call_on(body, subject, rest)?;
        size += result.extent().size;
        Value::check_size(size)?;
        results.push(result);
    }
    Ok(results.into())
}

/// Splits as Ruby does: groups are kept, and empty pieces at the end are not.
fn split_text<'t>(text: &'t str, regexp: &Regexp) -> Result<Vec<&'t str>> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for groups in regexp.all(text)? {
        let groups = groups?;
        let Some(whole) = groups.get(0).filter(|it| it.end() > start) else { continue };
        pieces.push(&text[start..whole.start()]);
        pieces.extend(groups.iter().skip(1).flatten().map(|group| group.as_str()));
        start = whole.end();
        Value::check_count(pieces.len())?;
    }
    pieces.push(&text[start..]);
    while pieces.pop_if(|last| last.is_empty()).is_some() {}
    Ok(pieces)
}

fn substitute(
    text: &str,
    regexp: &Regexp,
    replacement: &Value,
    everywhere: bool,
) -> Result<String> {
    let mut changed = String::new();
    let mut start = 0;
    for groups in regexp.all(text)?.take(if everywhere { usize::MAX } else { 1 }) {
        let groups = groups?;
        let Some(whole) = groups.get(0) else { continue };
        changed += &text[start..whole.start()];
        match replacement {
            Value::Hash(table) => changed += &table.read(&whole.as_str().into()).to_string(),
            other => expand(other.as_str().unwrap_or_default(), text, &groups, &mut changed)?,
        }
        start = whole.end();
        Value::check_size(changed.len())?;
    }
    Ok(changed + &text[start..])
}

/// Appends a replacement to `into`. In `template`, `\1`, `\0` and `\k<name>` stand for groups, and
/// ``\` `` and `\'` for the text before and after the match.
fn expand(
    mut template: &str,
    text: &str,
    groups: &Captures<'_, str>,
    into: &mut String,
) -> Result<()> {
    while let Some((before, after)) = template.split_once('\\') {
        let named = after.strip_prefix("k<").and_then(|rest| rest.split_once('>'));
        let numbered = |index: usize| groups.get(index).map_or("", |group| group.as_str());
        let (part, rest) = match (named, after.bytes().next()) {
            (Some((name, rest)), _) => (groups.name(name).map_or("", |group| group.as_str()), rest),
            (_, Some(digit @ b'0'..=b'9')) => (numbered(usize::from(digit - b'0')), &after[1..]),
            (_, Some(b'`')) => (groups.get(0).map_or("", |it| &text[..it.start()]), &after[1..]),
            (_, Some(b'\'')) => (groups.get(0).map_or("", |it| &text[it.end()..]), &after[1..]),
            (_, Some(b'&')) => (numbered(0), &after[1..]),
            _ => ("\\", after.strip_prefix('\\').unwrap_or(after)),
        };
        into.extend([before, part]);
        Value::check_size(into.len())?;
        template = rest;
    }
    into.push_str(template);
    Ok(())
}
