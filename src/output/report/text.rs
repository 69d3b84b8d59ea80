//! Numbers, times and lists as the page writes them, and the means of keeping them short.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::output::names;

/// The most characters of a label, a name or a line of the summary.
pub const MAX_LINE: usize = 300;
/// The most names and ranges in a list of targets.
const MAX_NAMES: usize = 12;

/// Writes a number with commas between its thousands.
pub fn number(value: usize) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// Writes `1 target` or `1,000 targets`.
pub fn count(value: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

/// Writes milliseconds in the one or two units that matter: `0.25 s`, `3 min 20 s`, `2 d 4 h`.
pub fn duration(milliseconds: u64) -> String {
    let seconds = milliseconds / 1000;
    match seconds {
        0 => format!("0.{:02} s", milliseconds / 10),
        1..60 => format!("{seconds}.{} s", milliseconds % 1000 / 100),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{} d {} h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// Writes milliseconds since 1970 as `4 January 2027 at 09:30 UTC`.
pub fn date(time: u64) -> String {
    let time = Timestamp::from_second((time / 1000) as i64).unwrap_or_default();
    time.strftime("%-d %B %Y at %H:%M UTC").to_string()
}

/// Names the first few targets, and counts the rest.
pub fn some_names(targets: &[&str]) -> String {
    shorten(&names::some(targets, MAX_NAMES), 2 * MAX_LINE)
}

/// Joins items as `a, b and c`.
pub fn series(items: &[String]) -> String {
    match items {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// Returns the first line of a text that is not blank, and no more of it than `MAX_LINE`.
pub fn first_line(text: &str) -> String {
    shorten(text.trim_start().lines().next().unwrap_or_default().trim_end(), MAX_LINE)
}

/// Leaves out the middle of a text that has more than `max` bytes. An error's start says what has
/// failed, and its end says why.
pub fn shorten(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(max / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - max / 2)..];
    format!("{head} […] {tail}")
}

/// Keeps the `max` items that have the highest `priority`, in their order. Returns those, and how
/// many are left out.
pub fn keep_most<T, P: Ord>(
    items: Vec<T>,
    max: usize,
    priority: impl Fn(&T) -> P,
) -> (Vec<T>, usize) {
    let left_out = items.len().saturating_sub(max);
    if left_out == 0 {
        return (items, 0);
    }
    let mut numbered = Vec::from_iter(items.into_iter().enumerate());
    numbered.sort_by_cached_key(|(_, item)| Reverse(priority(item)));
    numbered.truncate(max);
    numbered.sort_by_key(|(position, _)| *position);
    (numbered.into_iter().map(|(_, item)| item).collect(), left_out)
}
