//! Regular expressions with the syntax and the way of matching of Python's module `re`.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use fancy_regex::{Captures, Regex, RegexBuilder, RegexInput};

use super::Result;
use crate::plan::jinja::evaluation_errors::jinja_error;

/// The engine does not tell how much a search has backtracked. So a search is tried with each of
/// these limits in turn, and is charged for those that it has tried.
const BACKTRACK_LIMITS: [usize; 3] = [200, 20_000, 1_000_000];
const BACKTRACKS_PER_FUEL: usize = 20;
/// The work that compiling a pattern counts as.
const COMPILATION_FUEL: u64 = 200;
/// The cache of recent patterns is emptied when it has more entries than this.
const MAX_CACHED: usize = 64;
/// The letters that have the same meaning after a backslash in Python and in `fancy_regex`.
const SHARED_ESCAPES: &str = "AbBdDsSwWafnrtvxuU";

thread_local! {
    /// This cache keeps a pattern from being compiled again for each target or turn of a loop.
    static RECENT: RefCell<HashMap<(String, Flags), Rc<Pattern>>> = RefCell::default();
}

/// Counts units of work, and fails once there have been too many.
type Charge<'a> = &'a dyn Fn(u64) -> Result<()>;
/// One match, with its groups.
pub type Match<'t> = Captures<'t, str>;

/// The options that are given beside a pattern.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Flags {
    pub ignores_case: bool,
    pub is_multiline: bool,
}

/// A valid pattern.
pub struct Pattern {
    translated: String,
    flags: Flags,
    /// The name of each group that has one, by its number. Group 0 is the whole match.
    pub groups: Vec<Option<String>>,
    /// The pattern for each of `BACKTRACK_LIMITS`, compiled when it is first needed.
    compiled: [OnceCell<Option<Regex>>; 3],
    /// The same, in a form that matches no empty text. There is none if it can match nothing else.
    compiled_not_empty: [OnceCell<Option<Regex>>; 3],
}

impl Pattern {
    pub fn new(source: &str, flags: Flags, charge: Charge) -> Result<Rc<Self>> {
        let key = (source.to_owned(), flags);
        if let Some(pattern) = RECENT.with_borrow(|recent| recent.get(&key).cloned()) {
            return Ok(pattern);
        }
        charge(COMPILATION_FUEL)?;
        let translated = translate(source)?;
        let regex = builder(&translated, flags, BACKTRACK_LIMITS[0]).build().map_err(|error| {
            let reason = match error {
                // Its position is one in the translated pattern.
                fancy_regex::Error::ParseError(_, reason) => reason.to_string(),
                other => other.to_string(),
            };
            invalid_pattern(&reason, "put a backslash before a bracket that is meant as text")
        })?;
        let pattern = Rc::new(Self {
            translated,
            flags,
            groups: regex.capture_names().map(|name| name.map(str::to_owned)).collect(),
            compiled: [OnceCell::from(Some(regex)), OnceCell::new(), OnceCell::new()],
            compiled_not_empty: Default::default(),
        });
        RECENT.with_borrow_mut(|recent| {
            if recent.len() > MAX_CACHED {
                recent.clear();
            }
            recent.insert(key, pattern.clone());
        });
        Ok(pattern)
    }

    /// Returns the number of the group that has this name or number.
    pub fn group(&self, name: &str) -> Result<usize> {
        let by_name = || self.groups.iter().position(|group| group.as_deref() == Some(name));
        name.parse().ok().filter(|number| *number < self.groups.len()).or_else(by_name).ok_or_else(
            || {
                let hint = "groups count from 1, and (?P<name>...) gives one a name";
                jinja_error(format!("the pattern has no group {name}"), hint)
            },
        )
    }

    /// Returns the first match. With `is_anchored`, it must begin at the start of the text.
    pub fn first<'t>(
        &self,
        text: &'t str,
        is_anchored: bool,
        charge: Charge,
    ) -> Result<Option<Match<'t>>> {
        self.search(|| RegexInput::new(text).anchored(is_anchored), false, charge)
    }

    /// Returns the match that comes after the one at `previous`. As in Python, an empty match may
    /// directly follow another, and one that is not empty may begin where an empty one is.
    pub fn next<'t>(
        &self,
        text: &'t str,
        previous: std::ops::Range<usize>,
        charge: Charge,
    ) -> Result<Option<Match<'t>>> {
        let mut start = previous.end;
        if previous.is_empty() {
            let Some(skipped) = text[start..].chars().next() else { return Ok(None) };
            let input = || RegexInput::new(text).from_pos(start).anchored(true);
            if let Some(found) = self.search(input, true, charge)? {
                return Ok(Some(found));
            }
            start += skipped.len_utf8();
        }
        self.search(|| RegexInput::new(text).from_pos(start), false, charge)
    }

    fn search<'t>(
        &self,
        input: impl Fn() -> RegexInput<'t, str>,
        is_not_empty: bool,
        charge: Charge,
    ) -> Result<Option<Match<'t>>> {
        let forms = if is_not_empty { &self.compiled_not_empty } else { &self.compiled };
        for (form, limit) in forms.iter().zip(BACKTRACK_LIMITS) {
            charge((limit / BACKTRACKS_PER_FUEL) as u64)?;
            let compile = || {
                builder(&self.translated, self.flags, limit)
                    .find_not_empty(is_not_empty)
                    .build()
                    .ok()
            };
            let Some(regex) = form.get_or_init(compile) else { return Ok(None) };
            if let Ok(found) = regex.captures_input(input()) {
                return Ok(found);
            }
        }
        let hint =
            "avoid a repetition inside a repetition, such as (a+)+, or search a shorter text";
        Err(jinja_error("this regular expression backtracks too much", hint))
    }
}

fn builder(translated: &str, flags: Flags, backtrack_limit: usize) -> RegexBuilder {
    let mut builder = RegexBuilder::new(translated);
    builder.case_insensitive(flags.ignores_case).multi_line(flags.is_multiline);
    builder.backtrack_limit(backtrack_limit);
    builder
}

fn invalid_pattern(reason: &str, hint: &str) -> minijinja::Error {
    jinja_error(format!("invalid regular expression: {reason}"), hint)
}

/// Rewrites a pattern from Python's dialect into that of `fancy_regex`, and refuses what only the
/// latter would understand.
fn translate(source: &str) -> Result<String> {
    let mut translated = String::new();
    let mut is_in_class = false;
    let mut rest = source;
    while let Some(c) = take_char(&mut rest) {
        match c {
            '\\' => translated += &translate_escape(take_char(&mut rest), is_in_class)?,
            '[' if is_in_class && starts_posix_class(rest) => {
                let hint = r"write a range such as [a-z], or one of \d, \s and \w";
                return Err(invalid_pattern("Python has no classes such as [:alpha:]", hint));
            }
            '[' | '&' | '~' if is_in_class => translated.extend(['\\', c]),
            '[' => {
                is_in_class = true;
                translated.push(c);
                // A bracket that comes first in a class does not end it.
                for (start, replacement) in [('^', "^"), (']', r"\]")] {
                    if let Some(after) = rest.strip_prefix(start) {
                        translated += replacement;
                        rest = after;
                    }
                }
            }
            _ if is_in_class => {
                is_in_class = c != ']';
                translated.push(c);
            }
            // Python's also matches before a last line end, such as a command's output has.
            '$' => translated += r"(?:$|(?=\n\z))",
            '{' if !starts_repetition(rest) => translated += r"\{",
            _ => translated.push(c),
        }
    }
    Ok(translated)
}

pub fn take_char(text: &mut &str) -> Option<char> {
    let mut chars = text.chars();
    let first = chars.next();
    *text = chars.as_str();
    first
}

fn translate_escape(escaped: Option<char>, is_in_class: bool) -> Result<String> {
    let hint = "double a backslash that is meant as text";
    Ok(match escaped.ok_or_else(|| invalid_pattern("it ends in a backslash", hint))? {
        'Z' => r"\z".into(),
        'b' if is_in_class => r"\x08".into(),
        c @ '1'..='9' if !is_in_class => format!("\\{c}"),
        c if SHARED_ESCAPES.contains(c) => format!("\\{c}"),
        c if c.is_ascii_alphanumeric() => {
            return Err(invalid_pattern(&format!("there is no escape \\{c}"), hint));
        }
        c => format!("\\x{{{:x}}}", u32::from(c)),
    })
}

/// Returns whether the text after a `[` is like `:alpha:]`.
fn starts_posix_class(text: &str) -> bool {
    text.strip_prefix(':').is_some_and(|name| {
        name.trim_start_matches(|c: char| c.is_ascii_lowercase()).starts_with(":]")
    })
}

/// Returns whether the text after a `{` is like `2}` or `2,5}`.
fn starts_repetition(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    rest.len() < text.len() && rest.starts_with('}')
}
