//! Expands the pattern that stands for hosts in an inventory, such as
//! `web[01:20:2].example.com:2222`.

use crate::inventory::index::check_count;
use crate::model::{Error, Result, kind};

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// The longest pattern that may have a range. With the limit on targets, it bounds the memory that
/// ranges take.
const MAX_LENGTH: usize = 255;

/// Returns the names that a pattern stands for, and the port that they share.
pub fn expand(pattern: &str) -> Result<(Vec<String>, Option<u64>)> {
    let (mut rest, port) = split_port(pattern);
    if rest.ends_with(':') && !rest.ends_with("::") {
        return Err(invalid("a host cannot end in a colon", "add the port, or remove the colon"));
    }
    if rest.contains('[') && rest.len() > MAX_LENGTH {
        let msg = format!("a range of hosts is longer than {MAX_LENGTH} characters");
        return Err(invalid(&msg, "look for a line end that is missing"));
    }
    let mut names = vec![String::new()];
    while let Some((before, after)) = rest.split_once('[') {
        let (inside, after) = after.split_once(']').ok_or_else(not_a_range)?;
        let items = range(inside, names.len())?;
        let longer = |name| items.iter().map(move |item| format!("{name}{before}{item}"));
        names = names.iter().flat_map(longer).collect();
        rest = after;
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    Ok((names, port))
}

/// Splits the port off a pattern. An IPv6 address has a port only if it stands in brackets.
fn split_port(pattern: &str) -> (&str, Option<u64>) {
    let split = pattern.rsplit_once(':').and_then(|(host, port)| Some((host, number(port)?)));
    let Some((host, port)) = split else { return (pattern, None) };
    let is_balanced =
        |inside: &&str| inside.find(']').is_none_or(|end| inside[..end].contains('['));
    let bracketed = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).filter(is_balanced);
    let has_colon =
        host.split(']').any(|it| it.split('[').next().is_some_and(|it| it.contains(':')));
    match bracketed {
        Some(host) => (host, Some(port)),
        None if has_colon => (pattern, None),
        None => (host, Some(port)),
    }
}

/// Expands the text inside a range's brackets. Each item will be appended to each of `earlier`
/// names, which counts against the limit on targets.
fn range(inside: &str, earlier: usize) -> Result<Vec<String>> {
    let (first, last, step) = match *Vec::from_iter(inside.split(':')) {
        [first, last] => (first, last, Some(1)),
        [first, last, step] => (first, last, number(step).filter(|step| *step > 0)),
        _ => return Err(not_a_range()),
    };
    let step = step.and_then(|step| usize::try_from(step).ok()).ok_or_else(not_a_range)?;
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    if let Some((first, last)) = letter(first).zip(letter(last)) {
        let letters =
            LETTERS.get(first..=last).filter(|it| !it.is_empty()).ok_or_else(not_a_range)?;
        check_count(earlier.saturating_mul(letters.len().div_ceil(step)))?;
        return Ok(letters.chars().step_by(step).map(String::from).collect());
    }
    let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
    if width > 0 && width != last.len() {
        let hint = "give both ends the same number of digits, as in [001:100]";
        return Err(invalid("the ends of a range with leading zeros differ in length", hint));
    }
    let first = if first.is_empty() { Some(0) } else { number(first) };
    let (first, last) = first.zip(number(last)).ok_or_else(not_a_range)?;
    let numbers = (first..=last).step_by(step);
    check_count(earlier.saturating_mul(numbers.size_hint().0))?;
    Ok(numbers.take_while(|_| earlier > 0).map(|number| format!("{number:0width$}")).collect())
}

fn number(text: &str) -> Option<u64> {
    text.bytes().all(|c| c.is_ascii_digit()).then(|| text.parse().ok())?
}

fn not_a_range() -> Error {
    invalid("this is not a range of hosts", "write [1:20], [01:20], [a:f], or [1:20:2] with a step")
}

fn invalid(msg: &str, hint: &str) -> Error {
    Error::new(kind::INVENTORY, msg).hint(hint)
}
