//! Regular expressions with Ruby's syntax. Each is compiled when it is first used.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use fancy_regex::{Captures, Regex, RegexBuilder};

use super::Value;
use crate::model::Result;
use crate::puppet::eval_error;

/// Only a pattern with look-around or back-references backtracks at all.
const MAX_BACKTRACKING: usize = 1_000_000;

const MAX_CACHED: usize = 64;

thread_local! {
    /// So that a pattern given as a string is not compiled anew at each turn of a loop.
    static RECENT: RefCell<HashMap<String, Regexp>> = RefCell::default();
}

#[derive(Clone)]
pub struct Regexp(Arc<(String, OnceLock<Result<Regex>>)>);

impl Regexp {
    pub fn new(source: &str) -> Self {
        RECENT.with_borrow_mut(|recent| {
            if recent.len() > MAX_CACHED {
                recent.clear();
            }
            let new = || Self(Arc::new((source.to_owned(), OnceLock::new())));
            recent.entry(source.to_owned()).or_insert_with(new).clone()
        })
    }

    /// A regular expression, or a string that is one.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Regexp(regexp) => Some(regexp.clone()),
            other => other.as_str().map(Self::new),
        }
    }

    pub fn source(&self) -> &str {
        &self.0.0
    }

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
        self.0.1.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.compiled()?.is_match(text).map_err(exhausted)
    }

    /// The first match and its groups.
    pub fn captures(&self, text: &str) -> Result<Option<Vec<Value>>> {
        let found = self.compiled()?.captures(text).map_err(exhausted)?;
        Ok(found
            .map(|groups| groups.iter().map(|group| group.map(|it| it.as_str()).into()).collect()))
    }

    /// As in Ruby, an empty match may follow right after another.
    pub fn all<'t>(
        &self,
        text: &'t str,
    ) -> Result<impl Iterator<Item = Result<Captures<'t, str>>>> {
        let (regex, mut next) = (self.compiled()?, Some(0));
        Ok(std::iter::from_fn(move || {
            let from = next.take()?;
            let found = regex.captures_from_pos(text, from).map_err(exhausted).transpose()?;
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

    /// A pattern that matches just this text.
    pub fn escape(text: &str) -> String {
        let escaped = text.chars().map(|c| match c {
            '\t' | '\n' | '\r' => c.escape_default().to_string(),
            _ if " #$()*+-.?[\\]^{|}".contains(c) => format!("\\{c}"),
            _ => c.into(),
        });
        escaped.collect()
    }
}

fn exhausted(_: fancy_regex::Error) -> crate::model::Error {
    let msg = format!("this regular expression backtracks more than {MAX_BACKTRACKING} times");
    eval_error(msg, "avoid a repetition inside a repetition, such as (a+)+")
}

/// In Ruby, `\d`, `\w` and `\s` are ASCII only, `[:alpha:]` is not, and the flag `m` lets a dot
/// match a line end.
fn translate(source: &str) -> String {
    let (mut translated, mut chars, mut in_flags) = (String::new(), source.chars(), false);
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
