//! The functions that take a regular expression.

use fancy_regex::Captures;

use super::{Usage, usages};
use crate::model::Result;
use crate::puppet::types::patterns;
use crate::puppet::value::{Map, Regexp, Value};

pub const USAGES: &[Usage] = usages![
    "delete_regex(collection, patterns)",
    "grep(array, pattern)",
    "match(text, pattern)",
    "regsubst(text, pattern, replacement, [flags: G, I, M, E])",
    "reject(array, pattern)",
    "split(text, pattern)",
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let [subject, pattern, rest @ ..] = arguments else { return Ok(None) };
    if let ("delete_regex", []) = (name, rest) {
        return delete(subject, pattern);
    }
    let patterns = patterns(pattern).unwrap_or_default();
    let Some(regexp) = patterns.first() else { return Ok(None) };
    Ok(Some(match (name, subject, rest) {
        ("match" | "regsubst", Value::Array(all), _) => {
            let mut size = 0;
            let each = |one| {
                let made = call(name, &[std::slice::from_ref(one), &arguments[1..]].concat())?;
                size += made.as_ref().map_or(0, |it| it.extent().1);
                Value::check_size(size).map(|()| made)
            };
            return all.iter().map(each).collect();
        }
        ("split" | "regsubst", Value::Sensitive(inner), _) => {
            return Ok(call(name, &[std::slice::from_ref(&**inner), &arguments[1..]].concat())?
                .map(Value::into_sensitive));
        }
        ("match", Value::String(text), []) => {
            patterns.iter().find_map(|it| it.captures(text).transpose()).transpose()?.into()
        }
        ("split", Value::String(text), []) => split(text, regexp)?.into_iter().collect(),
        ("grep" | "reject", Value::Array(all), []) => {
            let is_kept = |item: &Value| {
                Ok(item.as_str().map_or(Ok(false), |it| regexp.is_match(it))? == (name == "grep"))
            };
            let kept = all.iter().filter_map(|item| {
                is_kept(item).map(|is_kept| is_kept.then(|| item.clone())).transpose()
            });
            kept.collect::<Result<_>>()?
        }
        (
            "regsubst",
            Value::String(text),
            [replacement @ (Value::String(_) | Value::Hash(_)), flags @ ..],
        ) if flags.len() < 3 => {
            let flags = flags.first().map(Value::to_string).unwrap_or_default();
            if flags.contains(|flag| !"GIME".contains(flag)) {
                return Ok(None);
            }
            let modes = flags.replace('G', "").replace('E', "x").to_lowercase();
            let flagged =
                (!modes.is_empty()).then(|| Regexp::new(&format!("(?{modes}){}", regexp.source())));
            substitute(text, flagged.as_ref().unwrap_or(regexp), replacement, flags.contains('G'))?
                .into()
        }
        _ => return Ok(None),
    }))
}

/// A pattern must match all of an item or a key.
fn delete(subject: &Value, patterns: &Value) -> Result<Option<Value>> {
    let patterns = Value::flatten(std::slice::from_ref(patterns));
    let sources = patterns.iter().map(|it| Some(Regexp::of(it)?.source().to_owned()));
    let Some(sources) = sources.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let whole = Regexp::new(&format!(r"\A(?:{})\z", sources.join("|")));
    let is_kept = |it: &Value| it.as_str().map_or(Ok(true), |it| whole.is_match(it).map(|is| !is));
    Ok(match subject {
        Value::Array(all) => Some(
            all.iter()
                .filter_map(|it| is_kept(it).map(|is| is.then(|| it.clone())).transpose())
                .collect::<Result<_>>()?,
        ),
        Value::Hash(all) => Some(
            (**all)
                .clone()
                .into_iter()
                .filter_map(|it| is_kept(&it.0).map(|is| is.then_some(it)).transpose())
                .collect::<Result<Map>>()?
                .into(),
        ),
        _ => None,
    })
}

/// As Ruby does: groups are kept, and empty pieces at the end are not.
fn split<'t>(text: &'t str, regexp: &Regexp) -> Result<Vec<&'t str>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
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
    let (mut changed, mut start) = (String::new(), 0);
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

/// `\1`, `\0` and `\k<name>` stand for groups, and ``\` `` and `\'` for what is around the match.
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
