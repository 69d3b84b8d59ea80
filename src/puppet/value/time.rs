//! Reads and writes times and spans of time, with Ruby's formats.

use jiff::fmt::strtime::{self, BrokenDownTime, Config, PosixCustom};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::model::{Error, Result};
use crate::puppet::eval_error;

/// The forms that the time of day may take after a date, when no format is given.
const CLOCKS: [&str; 5] = ["T%H:%M:%S%.f", " %H:%M:%S%.f", "T%H:%M", " %H:%M", ""];
/// The letters for days, hours, minutes and seconds, each with its length in seconds.
const UNITS: [(char, i128); 4] = [('D', 86_400), ('H', 3600), ('M', 60), ('S', 1)];
/// The nanoseconds in a second.
const SECOND: i128 = 1_000_000_000;
/// The forms that a span of time may take when no format is given.
const SPANS: [&str; 8] = [
    "%D-%H:%M:%S.%N",
    "%H:%M:%S.%N",
    "%M:%S.%N",
    "%S.%N",
    "%D-%H:%M:%S",
    "%H:%M:%S",
    "%D-%H:%M",
    "%S",
];
/// The abbreviations of zones that `date` often prints, each with its offset from UTC in hours.
const ZONES: [(&str, i8); 12] = [
    ("pst", -8),
    ("pdt", -7),
    ("mst", -7),
    ("mdt", -6),
    ("cst", -6),
    ("cdt", -5),
    ("est", -5),
    ("edt", -4),
    ("bst", 1),
    ("cet", 1),
    ("cest", 2),
    ("jst", 9),
];

pub fn out_of_range() -> Error {
    eval_error("this time is out of range", "a Timestamp lies between the years -9999 and 9999")
}

/// Finds a time zone, given as `UTC`, `current`, an offset, or a name such as `Europe/Lisbon`.
fn zone(name: &str) -> Result<TimeZone> {
    let offset =
        ["%:z", "%z"].iter().find_map(|format| strtime::parse(format, name).ok()?.offset());
    match name.to_ascii_lowercase().as_str() {
        "" | "z" | "utc" | "gmt" => Ok(TimeZone::UTC),
        "current" => Ok(TimeZone::system()),
        short if let Some((_, hours)) = ZONES.iter().find(|(it, _)| *it == short) => {
            Ok(jiff::tz::offset(*hours).to_time_zone())
        }
        _ => {
            offset.map(Offset::to_time_zone).or_else(|| TimeZone::get(name).ok()).ok_or_else(|| {
                eval_error(
                    format!("there is no time zone '{name}'"),
                    "give UTC, current, an offset such as +01:00, or a name such as Europe/Lisbon",
                )
            })
        }
    }
}

/// Rewrites the directives that Ruby has and `jiff` lacks.
fn translate(format: &str) -> String {
    let parts = format.split("%%").map(|part| {
        part.replace("%L", "%3N").replace("%v", "%e-%^b-%Y").replace("%+", "%a %b %e %T %Z %Y")
    });
    Vec::from_iter(parts).join("%%")
}

/// Writes a time in a zone, as Ruby's `strftime` does.
pub fn format(time: Timestamp, format: &str, zone_name: &str) -> Result<String> {
    let config = Config::new().custom(PosixCustom::new()).lenient(true);
    let mut text = String::new();
    let written = BrokenDownTime::from(&time.to_zoned_datetime(zone(zone_name)?))
        .format_with_config(&config, translate(format), &mut text);
    written.map(|()| text).map_err(|error| {
        eval_error(error.to_string(), "the formats are those of strftime, such as %Y-%m-%d")
    })
}

/// Parses a time by the first of `formats` that fits. Without any, the text is as in ISO 8601, and
/// may end in a zone.
pub fn parse(text: &str, formats: &[String], zone_name: &str) -> Result<Timestamp> {
    let usual = CLOCKS.map(|clock| format!("%Y-%m-%d{clock}"));
    let read = |format: &String| {
        let pattern = translate(format);
        let (mut parts, used) = BrokenDownTime::parse_prefix(
            pattern.strip_suffix("%Z").unwrap_or(&pattern).trim_end(),
            text,
        )
        .ok()?;
        let rest = text.get(used..)?.trim();
        if let Ok(time) = parts.to_timestamp() {
            return rest.is_empty().then_some(time);
        }
        parts.set_month(parts.month().or(Some(1))).ok()?;
        parts.set_day(parts.day().or(Some(1))).ok()?;
        let zone = zone(if rest.is_empty() { zone_name } else { rest }).ok()?;
        zone.to_timestamp(parts.to_datetime().ok()?).ok()
    };
    zone(zone_name)?;
    (if formats.is_empty() { &usual } else { formats }).iter().find_map(read).ok_or_else(|| {
        eval_error(
            "this text is not a time",
            "write it as 2027-01-04T09:30:00 UTC, or give its format too",
        )
    })
}

/// Converts seconds to a span of time, and fails if that is out of range.
pub fn span(seconds: f64) -> Result<SignedDuration> {
    SignedDuration::try_from_secs_f64(seconds).map_err(|_| out_of_range())
}

/// Parses a span of time by the first of `formats` that fits. Without any, the text is
/// `DAYS-HH:MM:SS.FRACTION` or a shorter form of that.
pub fn parse_span(text: &str, formats: &[String]) -> Option<SignedDuration> {
    let (sign, text) = text.strip_prefix('-').map_or((1.0, text), |text| (-1.0, text));
    let read = |format: &String| {
        let mut parts = format.split('%');
        let mut rest = text.strip_prefix(parts.next()?)?;
        let mut seconds = 0.0;
        for part in parts {
            let mut chars = part.trim_start_matches(is_flag).chars();
            let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &rest[..rest.len() - after.len()];
            let size = match chars.next()? {
                'L' | 'N' => 0.1_f64.powi(digits.len() as i32),
                unit => UNITS.iter().find(|(it, _)| *it == unit)?.1 as f64,
            };
            seconds += digits.parse::<f64>().ok()? * size;
            rest = after.strip_prefix(chars.as_str())?;
        }
        span(sign * seconds).ok().filter(|_| rest.is_empty())
    };
    let usual = SPANS.map(String::from);
    (if formats.is_empty() { &usual } else { formats }).iter().find_map(read)
}

fn is_flag(c: char) -> bool {
    c.is_ascii_digit() || "-_".contains(c)
}

/// Writes a span of time in Puppet's default form.
pub fn describe_span(span: SignedDuration) -> String {
    let text = format_span(span, "%D-%H:%M:%S.%N");
    let trimmed = text.trim_end_matches('0');
    format!("{trimmed}{}", if trimmed.ends_with('.') { "0" } else { "" })
}

/// Writes a span of time. The largest unit in the format absorbs any larger ones, so that `%M`
/// alone may exceed 59.
pub fn format_span(span: SignedDuration, format: &str) -> String {
    let nanoseconds = span.as_nanos().abs();
    let has = |unit: char| {
        format.split('%').skip(1).any(|it| it.trim_start_matches(is_flag).starts_with(unit))
    };
    let largest = UNITS.iter().position(|(unit, _)| has(*unit));
    let mut parts = format.split('%');
    let mut text = format!(
        "{}{}",
        if span.is_negative() { "-" } else { "" },
        parts.next().unwrap_or_default()
    );
    while let Some(part) = parts.next() {
        if part.is_empty() {
            text.extend(["%", parts.next().unwrap_or_default()]);
            continue;
        }
        let directive = part.trim_start_matches(is_flag);
        let flags = &part[..part.len() - directive.len()];
        let mut chars = directive.chars();
        text += &match chars.next() {
            Some('L') => format!("{:03}", nanoseconds % SECOND / 1_000_000),
            Some('N') => format!("{:09}", nanoseconds % SECOND)
                .chars()
                .take(flags.parse().unwrap_or(9))
                .collect(),
            Some(unit) if let Some(index) = UNITS.iter().position(|(it, _)| *it == unit) => {
                let whole = nanoseconds / SECOND / UNITS[index].1;
                let number = if Some(index) == largest || index == 0 {
                    whole
                } else {
                    whole % (UNITS[index - 1].1 / UNITS[index].1)
                };
                let width = flags
                    .trim_start_matches('_')
                    .parse::<u8>()
                    .map_or(if unit == 'D' { 1 } else { 2 }, usize::from);
                match flags.chars().next() {
                    Some('-') => number.to_string(),
                    Some('_') => format!("{number:width$}"),
                    _ => format!("{number:0width$}"),
                }
            }
            other => format!("%{flags}{}", String::from_iter(other)),
        };
        text += chars.as_str();
    }
    text
}
