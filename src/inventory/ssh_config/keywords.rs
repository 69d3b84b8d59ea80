//! The keywords that Volley acts on, and the values that each takes. Others are skipped, since each
//! release and each vendor of OpenSSH has more.

use super::{Setting, invalid};
use crate::model::{Result, Span};

const MAX_SECONDS: u64 = 86_400;

/// The kind of value that a keyword takes.
#[derive(Clone, Copy)]
enum ValueKind {
    Word,
    Words,
    /// The rest of the line, as it is.
    Command,
    Port,
    Count,
    Time,
    /// `yes`, `no` or one of these.
    Flag(&'static [&'static str]),
    Choice(&'static [&'static str]),
}

const KEYWORDS: &[(&str, ValueKind)] = &[
    ("addressfamily", ValueKind::Choice(&["any", "inet", "inet6"])),
    ("batchmode", ValueKind::Flag(&[])),
    ("canonicaldomains", ValueKind::Words),
    ("canonicalizehostname", ValueKind::Flag(&["always"])),
    ("canonicalizemaxdots", ValueKind::Count),
    ("certificatefile", ValueKind::Word),
    ("ciphers", ValueKind::Word),
    ("connecttimeout", ValueKind::Time),
    ("controlpath", ValueKind::Word),
    ("forwardagent", ValueKind::Word),
    ("globalknownhostsfile", ValueKind::Words),
    ("hashknownhosts", ValueKind::Flag(&[])),
    ("hostkeyalgorithms", ValueKind::Word),
    ("hostkeyalias", ValueKind::Word),
    ("hostname", ValueKind::Word),
    ("identitiesonly", ValueKind::Flag(&[])),
    ("identityagent", ValueKind::Word),
    ("identityfile", ValueKind::Word),
    ("kexalgorithms", ValueKind::Word),
    ("macs", ValueKind::Word),
    ("port", ValueKind::Port),
    ("preferredauthentications", ValueKind::Word),
    ("proxycommand", ValueKind::Command),
    ("proxyjump", ValueKind::Word),
    ("proxyusefdpass", ValueKind::Flag(&[])),
    ("pubkeyauthentication", ValueKind::Flag(&["unbound", "host-bound"])),
    ("revokedhostkeys", ValueKind::Word),
    ("serveralivecountmax", ValueKind::Count),
    ("serveraliveinterval", ValueKind::Time),
    ("stricthostkeychecking", ValueKind::Flag(&["ask", "accept-new", "off"])),
    ("tag", ValueKind::Word),
    ("user", ValueKind::Word),
    ("userknownhostsfile", ValueKind::Words),
];

/// Parses and checks one line. Returns `None` if it sets nothing that Volley uses.
pub fn setting(name: &str, rest: &str, place: &Span) -> Result<Option<Setting>> {
    let Some(&(keyword, kind)) = KEYWORDS.iter().find(|it| it.0.eq_ignore_ascii_case(name)) else {
        return Ok(None);
    };
    let mut words = match kind {
        ValueKind::Command if !rest.is_empty() => vec![rest.to_owned()],
        _ => words(name, rest, place)?,
    };
    let takes = |what: &str| invalid(place, format!("{name} takes {what}"));
    match (kind, words.as_mut_slice()) {
        (ValueKind::Words, _) | (ValueKind::Word | ValueKind::Command, [_]) => {}
        (ValueKind::Port, [word]) if word.parse::<u16>().is_ok_and(|port| port > 0) => {}
        (ValueKind::Port, _) => return Err(takes("a number from 1 to 65535")),
        (ValueKind::Count, [word]) if word.parse::<u32>().is_ok() => {}
        (ValueKind::Count, _) => return Err(takes("a number")),
        (ValueKind::Time, [word]) if word == "none" => return Ok(None),
        (ValueKind::Time, [word]) => {
            *word = seconds(word).ok_or_else(|| takes("a time, such as 30 or 1m30s"))?.to_string();
        }
        (ValueKind::Flag(others) | ValueKind::Choice(others), [word]) => {
            let flags: &[&str] =
                if matches!(kind, ValueKind::Flag(_)) { &["yes", "no"] } else { &[] };
            *word = match word.to_lowercase().as_str() {
                "true" => "yes".into(),
                "false" => "no".into(),
                other => other.into(),
            };
            let choices = [flags, others].concat();
            if !choices.contains(&word.as_str()) {
                return Err(takes(&format!("one of {}", choices.join(", "))));
            }
        }
        _ => return Err(takes("one value; quote one that has spaces")),
    }
    Ok(Some(Setting { keyword, words, place: place.clone() }))
}

/// Splits as OpenSSH does, which unlike a shell keeps a backslash that escapes nothing.
pub fn words(keyword: &str, text: &str, place: &Span) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '#' if word.is_none() => break,
            ' ' | '\t' if quote.is_none() => words.extend(word.take()),
            '\\' => {
                let escaped =
                    chars.next_if(|it| "'\"\\".contains(*it) || *it == ' ' && quote.is_none());
                word.get_or_insert_default().push(escaped.unwrap_or(c));
            }
            '"' | '\'' if quote.is_none_or(|open| open == c) => {
                quote = quote.xor(Some(c));
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    if quote.is_some() {
        Err(invalid(place, "a quote is not closed"))
    } else if words.first().is_none_or(String::is_empty) {
        Err(invalid(place, format!("{keyword} has no value")))
    } else {
        Ok(words)
    }
}

fn seconds(time: &str) -> Option<u64> {
    let mut total = 0;
    for part in time.to_lowercase().split_inclusive(char::is_alphabetic) {
        let digits = part.trim_end_matches(char::is_alphabetic);
        let units = [("", 1), ("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
        let (_, unit) = units.iter().find(|(unit, _)| *unit == &part[digits.len()..])?;
        total = MAX_SECONDS.min(total + u64::from(digits.parse::<u32>().ok()?) * unit);
    }
    Some(total)
}
