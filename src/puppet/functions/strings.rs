//! Text.

use std::cmp::Ordering;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Usage, format, usages};

use crate::model::Result;
use crate::puppet::value::{Regexp, Value};

pub const USAGES: &[Usage] = usages![
    "basename(path, [suffix])",
    "camelcase(text)",
    "capitalize(text)",
    "chomp(text)",
    "chop(text)",
    "dirname(path)",
    "dos2unix(text)",
    "downcase(text)",
    "end_with(text, ends)",
    "extname(path)",
    "lstrip(text)",
    "regexpescape(text)",
    "rstrip(text)",
    "sprintf(format, values...)",
    "squeeze(text, [characters])",
    "start_with(text, starts)",
    "strip(text)",
    "swapcase(text)",
    "unix2dos(text)",
    "upcase(text)",
    "uriescape(text)",
    "versioncmp(version, version, [ignore_trailing_zeroes])",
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

pub fn call(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    use Value::{Bool, String as Text};

    Ok(Some(match (name, arguments) {
        (_, [value]) if let Some(change) = changer(name) => return Ok(each_text(value, change)),
        ("sprintf", [Text(pattern), values @ ..]) => format::sprintf(pattern, values)?.into(),

        ("squeeze", [Text(text), only @ ..]) if matches!(only, [] | [Text(_)]) => {
            let mut chars = Vec::from_iter(text.chars());
            chars.dedup_by(|a, b| {
                a == b && only.iter().filter_map(Value::as_str).all(|it| it.contains(*a))
            });
            String::from_iter(chars).into()
        }
        ("basename", [Text(path)]) => basename(path).into(),
        ("basename", [Text(path), Text(suffix)]) => {
            let (base, suffix) =
                (basename(path), if &**suffix == ".*" { extension(path) } else { suffix });
            base.strip_suffix(suffix).filter(|it| !it.is_empty()).unwrap_or(base).into()
        }
        ("extname", [Text(path)]) => extension(path).into(),
        ("dirname", [Text(path)]) if !path.is_empty() => {
            match path.trim_end_matches('/').rsplit_once('/') {
                Some((folder, _)) if !folder.trim_end_matches('/').is_empty() => {
                    folder.trim_end_matches('/').into()
                }
                _ => if path.starts_with('/') { "/" } else { "." }.into(),
            }
        }
        ("start_with", [Text(text), starts]) => Value::flatten(std::slice::from_ref(starts))
            .iter()
            .any(|it| text.starts_with(&it.to_string()))
            .into(),
        ("end_with", [Text(text), ends]) => Value::flatten(std::slice::from_ref(ends))
            .iter()
            .any(|it| text.ends_with(&it.to_string()))
            .into(),

        ("versioncmp", [Text(a), Text(b)] | [Text(a), Text(b), Bool(false)]) => {
            (compare_versions(a, b) as i64).into()
        }
        ("versioncmp", [Text(a), Text(b), Bool(true)]) => {
            (compare_versions(&without_zeroes(a), &without_zeroes(b)) as i64).into()
        }
        _ => return Ok(None),
    }))
}

/// Those that go through an array or a hash, and leave a number as it is.
fn changer(name: &str) -> Option<fn(&str) -> String> {
    fn is_blank(c: char) -> bool {
        c.is_ascii_whitespace() || c == '\x0B' || c == '\0'
    }
    Some(match name {
        "upcase" => str::to_uppercase,
        "downcase" => str::to_lowercase,
        "capitalize" => capitalize,
        "swapcase" => |text| {
            text.chars()
                .map(|c| {
                    if c.is_uppercase() {
                        c.to_lowercase().to_string()
                    } else {
                        c.to_uppercase().to_string()
                    }
                })
                .collect()
        },
        "camelcase" => |text| text.split('_').map(capitalize).collect(),
        "strip" => |text| text.trim_matches(is_blank).into(),
        "lstrip" => |text| text.trim_start_matches(is_blank).into(),
        "rstrip" => |text| text.trim_end_matches(is_blank).into(),
        "chomp" => |text| {
            text.strip_suffix("\r\n").or(text.strip_suffix(['\n', '\r'])).unwrap_or(text).into()
        },
        "chop" => {
            |text| text.strip_suffix("\r\n").or(text.strip_suffix(|_| true)).unwrap_or(text).into()
        }
        "regexpescape" => Regexp::escape,
        "uriescape" => |text| utf8_percent_encode(text, NOT_IN_A_URI).to_string(),
        "dos2unix" => |text| text.replace("\r\n", "\n"),
        "unix2dos" => |text| text.replace("\r\n", "\n").replace('\n', "\r\n"),
        _ => return None,
    })
}

fn each_text(value: &Value, change: fn(&str) -> String) -> Option<Value> {
    match value {
        Value::String(text) => Some(change(text).into()),
        Value::Integer(_) | Value::Float(_) => Some(value.clone()),
        Value::Array(items) => items.iter().map(|item| each_text(item, change)).collect(),
        Value::Hash(entries) => {
            let changed = entries
                .iter()
                .map(|(key, item)| each_text(key, change).zip(each_text(item, change)));
            changed.collect::<Option<Vec<_>>>().map(Value::hash)
        }
        _ => None,
    }
}

pub fn capitalize(text: &str) -> String {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    first.to_uppercase() + &rest.to_lowercase()
}

fn basename(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "" } else { "/" })
}

fn extension(path: &str) -> &str {
    let base = basename(path).trim_start_matches('.');
    base.rfind('.').map_or("", |at| &base[at..])
}

fn without_zeroes(version: &str) -> String {
    let (first, rest) = version.split_at(version.find('-').unwrap_or(version.len()));
    first.trim_end_matches(['.', '0']).to_owned() + rest
}

/// Piece by piece: a dash is less than a dot, and a dot than anything else.
fn compare_versions(a: &str, b: &str) -> Ordering {
    let pieces = |text: &'_ str| {
        let joined = |x: &u8, y: &u8| {
            !b"-.".contains(x) && !b"-.".contains(y) && x.is_ascii_digit() == y.is_ascii_digit()
        };
        Vec::from_iter(text.as_bytes().chunk_by(joined).map(<[u8]>::to_vec))
    };
    let differing = pieces(a).into_iter().zip(pieces(b)).find(|(x, y)| x != y);
    differing.map_or(a.cmp(b), |(x, y)| {
        let rank = |piece: &[u8]| b"-.".iter().position(|mark| piece == [*mark]).unwrap_or(2);
        let are_numbers = [&x, &y].iter().all(|piece| matches!(piece[..], [b'1'..=b'9', ..]));
        rank(&x)
            .cmp(&rank(&y))
            .then(if are_numbers { x.len().cmp(&y.len()) } else { Ordering::Equal })
            .then(x.to_ascii_uppercase().cmp(&y.to_ascii_uppercase()))
    })
}
