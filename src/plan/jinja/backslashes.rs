//! Keeps the backslashes of a regular expression from being read as Jinja's own escapes, by which
//! `\1` and `\b` would be control characters.
//!
//! Ansible has two rules, and so has Volley for the strings in a call that takes a pattern. Between
//! the `{{ }}` of a YAML file, every backslash stays as it is written. Anywhere else Jinja's escapes
//! apply, so that `\\1` is `\1`; but here `\1` and `\b` stay too.

use std::collections::BTreeMap;
use std::ops::Range;

use minijinja::machinery::Token;

use super::tokens::{SpannedToken, byte_range};
use super::{Purpose, ansible, calls};
use crate::model::{Errors, Result, Span};
use crate::plan::invalid_plan;

/// This is put after a backslash, and makes it the escape that stands for a backslash.
pub const PROTECTION: &str = "u005c";

/// Where a text of Jinja is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Plan,
    Inventory,
    TemplateFile,
}

impl Origin {
    /// Returns a purpose whose environment has the syntax of such a text.
    pub fn purpose(self) -> Purpose {
        if self == Self::Plan { Purpose::Acting } else { Purpose::Rendering }
    }
}

/// Returns the index of each string with a backslash among the arguments of a call that takes a
/// pattern, and whether all its backslashes stay as they are written.
pub fn pattern_strings(tokens: &[SpannedToken], origin: Origin) -> BTreeMap<usize, bool> {
    let is_between_double_braces = |index: usize| {
        let mut before = tokens[..index].iter().rev().map(|(token, _)| token);
        let opening = before.find(|it| matches!(it, Token::VariableStart | Token::BlockStart));
        matches!(opening, Some(Token::VariableStart))
    };
    let calls = calls::find_calls(tokens).into_iter().filter(|it| ansible::takes_pattern(it.name));
    let indexes = calls.flat_map(|call| call.arguments).flatten();
    let strings = indexes.filter(|index| matches!(tokens[*index].0, Token::String(_)));
    strings
        .map(|index| (index, origin != Origin::TemplateFile && is_between_double_braces(index)))
        .collect()
}

/// Returns the offsets in `text` at which to insert `PROTECTION`, in order.
pub fn find_protections(text: &str, tokens: &[SpannedToken], origin: Origin) -> Vec<usize> {
    let mut offsets = Vec::new();
    for (index, is_as_written) in pattern_strings(tokens, origin) {
        let range = byte_range(&tokens[index].1);
        let mut bytes = range.clone().zip(text.get(range).unwrap_or_default().bytes());
        while let Some((offset, _)) = bytes.find(|(_, byte)| *byte == b'\\') {
            match bytes.next().map(|(_, escaped)| escaped) {
                Some(b'\'' | b'"') => {}
                Some(b'\\') if is_as_written => offsets.extend([offset + 1, offset + 2]),
                Some(b'1'..=b'9' | b'b') => offsets.push(offset + 1),
                _ => offsets.extend(is_as_written.then_some(offset + 1)),
            }
        }
    }
    offsets
}

/// Returns the text with the backslashes of its patterns protected.
pub fn protect(text: &str, tokens: &[SpannedToken], origin: Origin) -> String {
    let offsets = find_protections(text, tokens, origin);
    let starts = std::iter::once(0).chain(offsets.iter().copied());
    let ends = offsets.iter().copied().chain([text.len()]);
    let parts = starts.zip(ends).map(|(start, end)| text.get(start..end).unwrap_or_default());
    Vec::from_iter(parts).join(PROTECTION)
}

/// Fails for a pattern in a plan that is written as for a template, with `\\1` or `\\d`. It would
/// stand for a backslash and then a `1` or a `d`, which is hardly ever meant.
pub fn refuse_doubled(
    text: &str,
    tokens: &[SpannedToken],
    origin: Origin,
    locate: impl Fn(Range<usize>) -> Span,
) -> Result<()> {
    let looks_like_escape = |rest: &str| match rest.as_bytes() {
        [b'1'..=b'9' | b'.', ..] | [b'g', b'<', ..] => true,
        [b'd' | b's' | b'w' | b'D' | b'S' | b'W', next, ..] => !next.is_ascii_alphabetic(),
        _ => false,
    };
    let mut errors = Errors::default();
    for (index, is_as_written) in pattern_strings(tokens, origin) {
        let range = byte_range(&tokens[index].1);
        let written = text.get(range.clone()).unwrap_or_default();
        if is_as_written && written.split(r"\\").skip(1).any(looks_like_escape) {
            let msg = "in a plan, the backslashes of a pattern are taken as they are written";
            let hint = r"write \1 or \d with one backslash; to match a backslash here, write [\\]";
            errors.add(invalid_plan(msg, &locate(range)).hint(hint));
        }
    }
    errors.finish()
}
