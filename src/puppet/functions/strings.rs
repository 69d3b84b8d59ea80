//! The functions on strings, paths and version numbers.

use std::cmp::Ordering;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::CallError::Misuse;
use super::Property::{EncodesText, WritesText};
use super::{BuiltIn, Computed, format, plain};
use crate::puppet::value::Regexp;
use crate::puppet::value::Value::{self, Bool, String as Text};

pub const FUNCTIONS: &[BuiltIn] = &[
    plain("basename(path, [suffix])", basename),
    plain("camelcase(text)", |arguments| map_text(arguments, camelcase)).with(&[EncodesText]),
    plain("capitalize(text)", |arguments| map_text(arguments, capitalize)),
    plain("chomp(text)", |arguments| map_text(arguments, chomp)),
    plain("chop(text)", |arguments| map_text(arguments, chop)),
    plain("dirname(path)", dirname),
    plain("dos2unix(text)", |arguments| map_text(arguments, dos2unix)),
    plain("downcase(text)", |arguments| map_text(arguments, str::to_lowercase)),
    plain("end_with(text, ends)", end_with),
    plain("extname(path)", extname),
    plain("lstrip(text)", |arguments| map_text(arguments, lstrip)),
    plain("regexpescape(text)", |arguments| map_text(arguments, Regexp::escape))
        .with(&[EncodesText]),
    plain("rstrip(text)", |arguments| map_text(arguments, rstrip)),
    plain("sprintf(format, values...)", sprintf).with(&[WritesText]),
    plain("squeeze(text, [characters])", squeeze),
    plain("start_with(text, starts)", start_with),
    plain("strip(text)", |arguments| map_text(arguments, strip)),
    plain("swapcase(text)", |arguments| map_text(arguments, swapcase)),
    plain("unix2dos(text)", |arguments| map_text(arguments, unix2dos)),
    plain("upcase(text)", |arguments| map_text(arguments, str::to_uppercase)),
    plain("uriescape(text)", |arguments| map_text(arguments, uriescape)).with(&[EncodesText]),
    plain("versioncmp(version, version, [ignore_trailing_zeroes])", versioncmp),
];

const NOT_IN_A_URI: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Applies `change` to each string in the only argument. It goes through arrays and hashes, and
/// leaves a number as it is.
fn map_text(arguments: &[Value], change: fn(&str) -> String) -> Computed {
    let [value] = arguments else { return Err(Misuse) };
    let recurse = |inner: &Value| map_text(std::slice::from_ref(inner), change);
    match value {
        Text(text) => Ok(change(text).into()),
        Value::Integer(_) | Value::Float(_) => Ok(value.clone()),
        Value::Array(items) => items.iter().map(recurse).collect(),
        Value::Hash(entries) => {
            let changed = entries.iter().map(|(key, item)| Ok((recurse(key)?, recurse(item)?)));
            changed.collect::<Computed<Vec<_>>>().map(Value::hash)
        }
        _ => Err(Misuse),
    }
}

pub fn capitalize(text: &str) -> String {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    first.to_uppercase() + &rest.to_lowercase()
}

fn camelcase(text: &str) -> String {
    text.split('_').map(capitalize).collect()
}

fn swapcase(text: &str) -> String {
    let swap = |c: char| {
        if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() }
    };
    text.chars().map(swap).collect()
}

fn chomp(text: &str) -> String {
    text.strip_suffix("\r\n").or(text.strip_suffix(['\n', '\r'])).unwrap_or(text).into()
}

fn chop(text: &str) -> String {
    text.strip_suffix("\r\n").or(text.strip_suffix(|_| true)).unwrap_or(text).into()
}

fn strip(text: &str) -> String {
    text.trim_matches(is_ruby_whitespace).into()
}

fn lstrip(text: &str) -> String {
    text.trim_start_matches(is_ruby_whitespace).into()
}

fn rstrip(text: &str) -> String {
    text.trim_end_matches(is_ruby_whitespace).into()
}

fn is_ruby_whitespace(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0B' || c == '\0'
}

fn dos2unix(text: &str) -> String {
    text.replace("\r\n", "\n")
}

fn unix2dos(text: &str) -> String {
    dos2unix(text).replace('\n', "\r\n")
}

fn uriescape(text: &str) -> String {
    utf8_percent_encode(text, NOT_IN_A_URI).to_string()
}

fn sprintf(arguments: &[Value]) -> Computed {
    let [Text(pattern), values @ ..] = arguments else { return Err(Misuse) };
    Ok(format::sprintf(pattern, values)?.into())
}

fn squeeze(arguments: &[Value]) -> Computed {
    let ([Text(text)] | [Text(text), Text(_)]) = arguments else { return Err(Misuse) };
    let only = arguments.get(1).and_then(Value::as_str);
    let mut chars = Vec::from_iter(text.chars());
    chars.dedup_by(|a, b| a == b && only.is_none_or(|only| only.contains(*a)));
    Ok(String::from_iter(chars).into())
}

fn start_with(arguments: &[Value]) -> Computed {
    let [Text(text), _] = arguments else { return Err(Misuse) };
    let starts = Value::flatten(&arguments[1..]);
    Ok(starts.iter().any(|start| text.starts_with(&start.to_string())).into())
}

fn end_with(arguments: &[Value]) -> Computed {
    let [Text(text), _] = arguments else { return Err(Misuse) };
    let ends = Value::flatten(&arguments[1..]);
    Ok(ends.iter().any(|end| text.ends_with(&end.to_string())).into())
}

fn basename(arguments: &[Value]) -> Computed {
    let (path, suffix) = match arguments {
        [Text(path)] => (path, ""),
        [Text(path), Text(suffix)] if &**suffix == ".*" => (path, extension(path)),
        [Text(path), Text(suffix)] => (path, &**suffix),
        _ => return Err(Misuse),
    };
    let name = file_name(path);
    Ok(name.strip_suffix(suffix).filter(|stem| !stem.is_empty()).unwrap_or(name).into())
}

fn dirname(arguments: &[Value]) -> Computed {
    let [Text(path)] = arguments else { return Err(Misuse) };
    let parent = path.trim_end_matches('/').rsplit_once('/');
    match parent.map_or("", |(folder, _)| folder.trim_end_matches('/')) {
        "" if path.is_empty() => Err(Misuse),
        "" if path.starts_with('/') => Ok("/".into()),
        "" => Ok(".".into()),
        folder => Ok(folder.into()),
    }
}

fn extname(arguments: &[Value]) -> Computed {
    let [Text(path)] = arguments else { return Err(Misuse) };
    Ok(extension(path).into())
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "" } else { "/" })
}

fn extension(path: &str) -> &str {
    let name = file_name(path).trim_start_matches('.');
    name.rfind('.').map_or("", |at| &name[at..])
}

fn versioncmp(arguments: &[Value]) -> Computed {
    let order = match arguments {
        [Text(a), Text(b)] | [Text(a), Text(b), Bool(false)] => compare_versions(a, b),
        [Text(a), Text(b), Bool(true)] => compare_versions(&without_zeroes(a), &without_zeroes(b)),
        _ => return Err(Misuse),
    };
    Ok((order as i64).into())
}

/// Drops the dots and zeroes that end a version's first part, before any dash.
fn without_zeroes(version: &str) -> String {
    let (first, rest) = version.split_at(version.find('-').unwrap_or(version.len()));
    first.trim_end_matches(['.', '0']).to_owned() + rest
}

/// Compares versions piece by piece. A dash sorts before a dot, and a dot before anything else.
fn compare_versions(a: &str, b: &str) -> Ordering {
    let pieces = |text: &'_ str| {
        let joined = |x: &u8, y: &u8| {
            !b"-.".contains(x) && !b"-.".contains(y) && x.is_ascii_digit() == y.is_ascii_digit()
        };
        Vec::from_iter(text.as_bytes().chunk_by(joined).map(<[u8]>::to_vec))
    };
    let differing = pieces(a).into_iter().zip(pieces(b)).find(|(x, y)| x != y);
    differing.map_or(a.cmp(b), |(x, y)| {
        let rank =
            |piece: &[u8]| b"-.".iter().position(|separator| piece == [*separator]).unwrap_or(2);
        let are_numbers = [&x, &y].iter().all(|piece| matches!(piece[..], [b'1'..=b'9', ..]));
        rank(&x)
            .cmp(&rank(&y))
            .then(if are_numbers { x.len().cmp(&y.len()) } else { Ordering::Equal })
            .then(x.to_ascii_uppercase().cmp(&y.to_ascii_uppercase()))
    })
}
