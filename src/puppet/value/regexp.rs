//! Regular expressions with Ruby's syntax. Each is compiled when it is first used.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use fancy_regex::{Captures, Regex, RegexBuilder};

use super::Value;
use crate::model::Result;
use crate::puppet::eval_error;

/// The most steps that one match may backtrack. Only a pattern with look-around or back-references
/// backtracks at all.
const MAX_BACKTRACKING: usize = 1_000_000;

/// The cache of recent patterns is emptied when it has more entries than this.
const MAX_CACHED: usize = 64;

thread_local! {
    /// This cache keeps a pattern that is given as a string from being compiled at each turn of a
    /// loop.
    static RECENT: RefCell<HashMap<String, Regexp>> = RefCell::default();
}

/// A regular expression's source, and its compiled form once that is needed. Clones share both.
#[derive(Clone)]
pub struct Regexp(Arc<LazyRegex>);

/// The contents of a `Regexp`.
struct LazyRegex {
    source: String,
    compiled: OnceLock<Result<Regex>>,
}

impl Regexp {
    pub fn new(source: &str) -> Self {
        RECENT.with_borrow_mut(|recent| {
            if recent.len() > MAX_CACHED {
                recent.clear();
            }
            let new = || {
                Self(Arc::new(LazyRegex { source: source.to_owned(), compiled: OnceLock::new() }))
            };
            recent.entry(source.to_owned()).or_insert_with(new).clone()
        })
    }

    /// Returns the regular expression that the value is, or that it spells if it is a string.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Regexp(regexp) => Some(regexp.clone()),
            other => other.as_str().map(Self::new),
        }
    }

    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Compiles the expression on the first call, and fails if it is invalid.
    pub fn compiled(&self) -> Result<&Regex> {
        let compile = || {
            // As in Ruby, `^` and `$` match at every line.
            let mut builder = RegexBuilder::new(&translate(self.source()));
            builder
                .oniguruma_mode(true)
                .multi_line(true)
                .backtrack_limit(MAX_BACKTRACKING)
                .build()
                .map_err(|error| {
                    eval_error(
                        format!("invalid regular expression: {error}"),
                        "put a backslash before a bracket that is meant as text",
                    )
                })
        };
        self.0.compiled.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.compiled()?.is_match(text).map_err(backtracking_error)
    }

    /// Returns the first match followed by its groups, or `None` if there is no match.
    pub fn captures(&self, text: &str) -> Result<Option<Vec<Value>>> {
        let found = self.compiled()?.captures(text).map_err(backtracking_error)?;
        Ok(found
            .map(|groups| groups.iter().map(|group| group.map(|it| it.as_str()).into()).collect()))
    }

    /// Returns every match in the text. As in Ruby, an empty match may directly follow another
    /// match.
    pub fn all<'t>(
        &self,
        text: &'t str,
    ) -> Result<impl Iterator<Item = Result<Captures<'t, str>>>> {
        let regex = self.compiled()?;
        let mut next = Some(0);
        Ok(std::iter::from_fn(move || {
            let from = next.take()?;
            let found =
                regex.captures_from_pos(text, from).map_err(backtracking_error).transpose()?;
            if let Ok(groups) = &found {
                // `\K` in a look-around can put a match's start anywhere.
                let whole = groups.get(0).filter(|it| (from..=it.end()).contains(&it.start()))?;
                let step = text[whole.end()..].chars().next().map(char::len_utf8);
                next = if whole.start() < whole.end() { Some(0) } else { step }
                    .map(|it| whole.end() + it);
            }
            Some(found)
        }))
    }

    /// Returns a pattern that matches exactly this text.
    pub fn escape(text: &str) -> String {
        let escaped = text.chars().map(|c| match c {
            '\t' | '\n' | '\r' => c.escape_default().to_string(),
            _ if " #$()*+-.?[\\]^{|}".contains(c) => format!("\\{c}"),
            _ => c.into(),
        });
        escaped.collect()
    }
}

fn backtracking_error(_: fancy_regex::Error) -> crate::model::Error {
    let msg = format!("this regular expression backtracks more than {MAX_BACKTRACKING} times");
    eval_error(msg, "avoid a repetition inside a repetition, such as (a+)+")
}

/// Rewrites a pattern from Ruby's dialect into that of `fancy_regex`. In Ruby, `\d`, `\w` and `\s`
/// match only ASCII, `[:alpha:]` matches more, and the flag `m` lets a dot match a line end.
fn translate(source: &str) -> String {
    let mut translated = String::new();
    let mut chars = source.chars();
    let mut in_flags = false;
    while let Some(c) = chars.next() {
        in_flags = translated.ends_with("(?") && !translated.ends_with("\\(?")
            || (in_flags && "imx-".contains(c));
        match c {
            '\\' => match chars.next() {
                Some('d') => translated.push_str("[0-9]"),
                Some('Z') => translated.push_str(r"(?=\n?\z)"),
                Some('D') => translated.push_str("[^0-9]"),
                Some('w') => translated.push_str("[0-9A-Za-z_]"),
                Some('W') => translated.push_str("[^0-9A-Za-z_]"),
                Some('s') => translated.push_str(r"[\t-\r\x20]"),
                Some('S') => translated.push_str(r"[^\t-\r\x20]"),
                other => translated.extend([c].into_iter().chain(other)),
            },
            'm' if in_flags => translated.push('s'),
            _ => translated.push(c),
        }
        in_flags &= "imx-".contains(c);
    }
    let classes = [
        ("alpha", r"\p{Alphabetic}"),
        ("alnum", r"\p{Alphabetic}\p{Nd}"),
        ("upper", r"\p{Uppercase}"),
        ("lower", r"\p{Lowercase}"),
    ];
    classes.iter().fold(translated, |text, (name, class)| {
        text.replace(&format!("[:{name}:]"), &format!("[{class}]"))
    })
}
