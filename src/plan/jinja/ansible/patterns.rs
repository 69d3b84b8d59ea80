//! The filters and tests that take a regular expression.

use std::rc::Rc;

use super::Body::Reads;
use super::arguments::as_text;
use super::python_regex::{Flags, Match, Pattern, take_char};
use super::{Arguments, Call, Function, Result};
use crate::model::Value;
use crate::plan::jinja::convert::check_size;
use crate::plan::jinja::evaluation_errors::jinja_error;

pub const FILTERS: &[Function] = &[
    Function::new("regex_escape", "", Reads(regex_escape)),
    Function::new("regex_findall", "regex! multiline ignorecase", Reads(regex_findall))
        .checked_by(check_literals),
    Function::new(
        "regex_replace",
        "pattern! replacement ignorecase multiline count",
        Reads(regex_replace),
    )
    .checked_by(check_literals),
    Function::new("regex_search", "regex! * ignorecase multiline", Reads(regex_search))
        .checked_by(check_literals),
];

pub const TESTS: &[Function] = &[
    Function::new("match", "pattern! ignorecase multiline", Reads(|call| is_found(call, true)))
        .checked_by(check_literals),
    Function::new("search", "pattern! ignorecase multiline", Reads(|call| is_found(call, false)))
        .checked_by(check_literals),
];

/// The characters before which Python's `re.escape` puts a backslash.
const SPECIAL_CHARACTERS: &str = "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c";

/// One piece of a replacement.
enum Piece {
    Text(char),
    Group(usize),
}

/// Returns the argument that holds the pattern, for which Ansible has two names.
fn pattern_argument(arguments: &Arguments) -> Option<&Value> {
    arguments.get("pattern").or(arguments.get("regex"))
}

fn compile(arguments: &Arguments, charge: &dyn Fn(u64) -> Result<()>) -> Result<Rc<Pattern>> {
    let source = as_text(pattern_argument(arguments).unwrap_or(&Value::Null), "the pattern")?;
    refuse_decoded_escapes(&source)?;
    let flags = Flags {
        ignores_case: arguments.flag("ignorecase", false)?,
        is_multiline: arguments.flag("multiline", false)?,
    };
    Pattern::new(&source, flags, charge)
}

/// Fails for the characters that Jinja makes of `\1` and `\b` in a string that is not written in
/// the call itself.
fn refuse_decoded_escapes(text: &str) -> Result<()> {
    if text.contains(|c| ('\x01'..='\x08').contains(&c)) {
        let msg = r"Jinja has turned a \1 or a \b of this pattern into a control character";
        return Err(jinja_error(msg, "double its backslash, or write it in the call itself"));
    }
    Ok(())
}

fn check_literals(arguments: &Arguments) -> Result<()> {
    if pattern_argument(arguments).is_some() {
        let pattern = compile(arguments, &|_| Ok(()))?;
        parse_replacement(arguments, &pattern)?;
        wanted_groups(arguments, &pattern)?;
    }
    Ok(())
}

fn is_found(call: &Call, is_anchored: bool) -> Result<Value> {
    let pattern = compile(&call.arguments, call.charge)?;
    Ok(Value::Bool(pattern.first(&call.text()?, is_anchored, call.charge)?.is_some()))
}

fn regex_escape(call: &Call) -> Result<Value> {
    let mut escaped = String::new();
    for c in call.text()?.chars() {
        escaped.extend(SPECIAL_CHARACTERS.contains(c).then_some('\\').into_iter().chain([c]));
    }
    Ok(Value::String(escaped))
}

/// Returns the first match, or a list of those of its groups that are named. Null stands for no
/// match, and for a group that had no part in it.
fn regex_search(call: &Call) -> Result<Value> {
    let pattern = compile(&call.arguments, call.charge)?;
    let groups = wanted_groups(&call.arguments, &pattern)?;
    let text = call.text()?;
    let Some(found) = pattern.first(&text, false, call.charge)? else { return Ok(Value::Null) };
    if groups.is_empty() {
        return Ok(group_text(&found, 0).into());
    }
    check_size(groups.iter().map(|group| group_text(&found, *group).len()).sum())?;
    let value_of = |group| found.get(group).map_or(Value::Null, |part| part.as_str().into());
    Ok(Value::Array(groups.into_iter().map(value_of).collect()))
}

fn wanted_groups(arguments: &Arguments, pattern: &Pattern) -> Result<Vec<usize>> {
    let group = |argument: &Value| match parse_pieces(&as_text(argument, "a group")?, pattern)?[..]
    {
        [Piece::Group(number)] => Ok(number),
        _ => Err(jinja_error("an argument names no group", r"write '\1' or '\g<name>'")),
    };
    arguments.rest.iter().map(group).collect()
}

/// Returns each match. If the pattern has one group, that takes its place; if more, a list of them.
fn regex_findall(call: &Call) -> Result<Value> {
    let pattern = compile(&call.arguments, call.charge)?;
    let text = call.text()?;
    let mut all = Vec::new();
    let mut size = 0;
    for_each_match(call, &pattern, &text, usize::MAX, |found| {
        let groups = usize::from(pattern.groups.len() > 1)..pattern.groups.len();
        (call.charge)(groups.len() as u64)?;
        size += groups.clone().map(|group| group_text(found, group).len()).sum::<usize>();
        check_size(size)?;
        let mut values = Vec::from_iter(groups.map(|group| group_text(found, group).into()));
        all.push(if values.len() == 1 { values.remove(0) } else { Value::Array(values.into()) });
        Ok(())
    })?;
    Ok(Value::Array(all.into()))
}

fn regex_replace(call: &Call) -> Result<Value> {
    let pattern = compile(&call.arguments, call.charge)?;
    let pieces = parse_replacement(&call.arguments, &pattern)?;
    let most = call.arguments.count("count")?.filter(|count| *count > 0).unwrap_or(usize::MAX);
    let text = call.text()?;
    let mut replaced = String::new();
    let mut copied_up_to = 0;
    for_each_match(call, &pattern, &text, most, |found| {
        (call.charge)((pieces.len() / super::BYTES_PER_FUEL) as u64)?;
        let whole = range_of(found);
        replaced += text.get(copied_up_to..whole.start).unwrap_or_default();
        copied_up_to = whole.end;
        for piece in &pieces {
            match piece {
                Piece::Text(c) => replaced.push(*c),
                Piece::Group(group) => replaced += group_text(found, *group),
            }
            check_size(replaced.len())?;
        }
        Ok(())
    })?;
    Ok(Value::String(replaced + &text[copied_up_to..]))
}

fn for_each_match<'t>(
    call: &Call,
    pattern: &Pattern,
    text: &'t str,
    most: usize,
    mut visit: impl FnMut(&Match<'t>) -> Result<()>,
) -> Result<()> {
    let mut next = pattern.first(text, false, call.charge)?;
    for _ in 0..most {
        let Some(found) = next else { break };
        visit(&found)?;
        next = pattern.next(text, range_of(&found), call.charge)?;
    }
    Ok(())
}

fn range_of(found: &Match) -> std::ops::Range<usize> {
    found.get(0).map_or(0..0, |whole| whole.range())
}

/// Returns what a group has matched, which is empty if it had no part in the match.
fn group_text<'t>(found: &Match<'t>, group: usize) -> &'t str {
    found.get(group).map_or("", |part| part.as_str())
}

fn parse_replacement(arguments: &Arguments, pattern: &Pattern) -> Result<Vec<Piece>> {
    parse_pieces(&arguments.text("replacement", "")?, pattern)
}

/// Reads a replacement as Python does: `\1` and `\g<name>` are groups, and `\n` is a line end.
fn parse_pieces(mut rest: &str, pattern: &Pattern) -> Result<Vec<Piece>> {
    refuse_decoded_escapes(rest)?;
    let invalid = |what: String| {
        let hint = r"write a group as \1 or \g<name>, and double a backslash that is meant as text";
        jinja_error(format!("the replacement {what}"), hint)
    };
    let mut pieces = Vec::new();
    while let Some(c) = take_char(&mut rest) {
        if c != '\\' {
            pieces.push(Piece::Text(c));
            continue;
        }
        let escaped = take_char(&mut rest).ok_or_else(|| invalid("ends in a backslash".into()))?;
        let piece = match escaped {
            'g' if let Some((name, after)) =
                rest.strip_prefix('<').and_then(|inside| inside.split_once('>')) =>
            {
                rest = after;
                Piece::Group(pattern.group(name)?)
            }
            '1'..='9' => {
                let mut number = String::from(escaped);
                if rest.starts_with(|c: char| c.is_ascii_digit()) {
                    number.extend(take_char(&mut rest));
                }
                Piece::Group(pattern.group(&number)?)
            }
            'n' => Piece::Text('\n'),
            'r' => Piece::Text('\r'),
            't' => Piece::Text('\t'),
            '\\' => Piece::Text('\\'),
            _ if escaped.is_ascii_alphanumeric() => {
                return Err(invalid(format!("cannot have \\{escaped}")));
            }
            _ => {
                pieces.push(Piece::Text('\\'));
                Piece::Text(escaped)
            }
        };
        pieces.push(piece);
    }
    Ok(pieces)
}
