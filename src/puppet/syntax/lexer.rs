//! Splits Puppet source into tokens. Strings are left to `strings`, and the text of templates to
//! `template`.

use std::ops::Range;

use super::SourceText;
use crate::model::Result;

/// One token of Puppet code.
pub enum Token {
    /// A capitalized name, such as `String` or `Stdlib::Port`.
    TypeName(String),
    /// A keyword, a function's name or a bare word, such as `if`, `out::message` or `small`.
    Word(String),
    Variable(String),
    /// A quoted string or a heredoc.
    Text(Vec<StringPiece>),
    Regex(String),
    Integer(i64),
    Float(f64),
    Symbol(&'static str),
    /// A template's text between its tags.
    Output(String),
    End,
}

/// One part of a string, which may have code interpolated into it.
pub enum StringPiece {
    Plain(String),
    /// The tokens of an interpolated expression, of which the last is `End`.
    Code(Vec<Lexeme>),
}

/// A token, and the range of bytes that it takes up in the code.
pub struct Lexeme {
    pub token: Token,
    pub range: Range<usize>,
}

/// The operators and punctuation. Of two that start alike, the longer comes first.
const SYMBOLS: [&str; 47] = [
    "<<|", "|>>", "<|", "|>", "=>", "+>", "==", "=~", "!=", "!~", ">=", "<=", "<<", ">>", "->",
    "~>", "<-", "<~", "+=", "-=", "@@", "=", "!", ">", "<", "+", "-", "*", "/", "%", "|", "[", "]",
    "{", "}", "(", ")", ",", ";", ":", ".", "?", "@", "&&", "&", "\\", "^",
];

/// The keywords after which a slash starts a regular expression, and is not a division.
const BEFORE_A_VALUE: [&str; 10] =
    ["and", "or", "in", "if", "elsif", "unless", "case", "node", "else", "inherits"];

/// Reads tokens from code, one after another.
pub struct Lexer<'a> {
    pub(super) text: &'a SourceText<'a>,
    /// The offset in bytes of the next character to read.
    pub(super) at: usize,
    /// Where to go on at the end of the current line, if that line has opened a heredoc.
    pub(super) after_heredoc: Option<usize>,
    /// How many `${...}` surround the current position.
    pub(super) depth: usize,
    pub(super) in_template: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a SourceText) -> Self {
        Self { text, at: 0, after_heredoc: None, depth: 0, in_template: false }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text.code[self.at..]
    }

    /// Consumes `start` if the code goes on with it, and returns whether it did.
    pub(super) fn take(&mut self, start: &str) -> bool {
        let is_there = self.rest().starts_with(start);
        if is_there {
            self.at += start.len();
        }
        is_there
    }

    pub(super) fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !keep(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    /// Reads all the tokens. The last is always `End`.
    pub fn code(mut self) -> Result<Vec<Lexeme>> {
        let mut lexemes = Vec::<Lexeme>::new();
        while !lexemes.last().is_some_and(|last| matches!(last.token, Token::End)) {
            lexemes.push(self.next(lexemes.last())?);
        }
        Ok(lexemes)
    }

    /// Reads one token. `previous` decides what a slash means.
    pub(super) fn next(&mut self, previous: Option<&Lexeme>) -> Result<Lexeme> {
        self.skip_blanks()?;
        let start = self.at;
        let rest = self.rest();
        let name = rest.strip_prefix("::").unwrap_or(rest);
        let token = match rest.chars().next() {
            None => Token::End,
            Some(quote @ ('\'' | '"')) => self.quoted(quote)?,
            Some('@') if rest.starts_with("@(") => self.heredoc()?,
            Some('$') => match self.variable() {
                Some(name) => Token::Variable(name),
                None => {
                    return Err(self.text.error(
                        start..start + 1,
                        "a name must follow '$'",
                        "write $name; `${name}` is for inside strings",
                    ));
                }
            },
            Some('/')
                if expects_a_value(previous)
                    && let Some(regex) = self.regex() =>
            {
                regex
            }
            Some('0'..='9') => self.number()?,
            _ if name.starts_with(|c: char| c.is_ascii_uppercase()) => {
                Token::TypeName(self.name(false))
            }
            _ if name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_') => {
                Token::Word(self.name(true))
            }
            _ if self.in_template && (self.take("-%>") || self.take("%>")) => Token::Symbol("%>"),
            Some(other) => match SYMBOLS.into_iter().find(|symbol| self.take(symbol)) {
                Some(symbol) => Token::Symbol(symbol),
                None => {
                    let range = start..start + other.len_utf8();
                    let msg = format!("unexpected character {other:?}");
                    return Err(self.text.error(
                        range,
                        msg,
                        "text goes in straight quotes: 'like this'",
                    ));
                }
            },
        };
        Ok(Lexeme { token, range: start..self.at })
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.take_while(|c| c.is_whitespace() && c != '\n');
            let start = self.at;
            if self.take("\n") {
                self.at = self.after_heredoc.take().unwrap_or(0).max(self.at);
            } else if self.take("#") {
                let line = self.take_while(|c| c != '\n');
                if let Some(end) = line.find("%>").filter(|_| self.in_template) {
                    self.at = start + 1 + line[..end].strip_suffix('-').map_or(end, str::len);
                }
            } else if self.take("/*") {
                let unclosed = || {
                    self.text.error(
                        start..start + 2,
                        "this comment is never closed",
                        "end it with */",
                    )
                };
                self.at += self.rest().find("*/").ok_or_else(unclosed)? + 2;
            } else {
                return Ok(());
            }
        }
    }

    /// Reads a name, and drops any `::` at its start. A bare word may have dashes inside it.
    fn name(&mut self, has_dashes: bool) -> String {
        self.take("::");
        let start = self.at;
        loop {
            let part = self.take_while(|c| is_in_name(c) || (has_dashes && c == '-'));
            self.at -= part.len() - part.trim_end_matches('-').len();
            if !(self.rest().strip_prefix("::").is_some_and(|it| it.starts_with(is_in_name))
                && self.take("::"))
            {
                return self.text.code[start..self.at].to_owned();
            }
        }
    }

    /// Reads a variable's name at a `$`. It consumes nothing unless a name follows.
    pub(super) fn variable(&mut self) -> Option<String> {
        let after = &self.rest()[1..];
        let top = if after.starts_with("::") { "::" } else { "" };
        (after[top.len()..].starts_with(is_in_name) && self.take("$"))
            .then(|| top.to_owned() + &self.name(false))
    }

    /// Reads a regular expression at a slash. It consumes nothing if there is no closing slash.
    fn regex(&mut self) -> Option<Token> {
        let mut source = String::new();
        let mut chars = self.rest().char_indices().skip(1);
        loop {
            match chars.next()? {
                (end, '/') => {
                    self.at += end + 1;
                    return Some(Token::Regex(source));
                }
                (_, '\\') => match chars.next()?.1 {
                    '/' => source.push('/'),
                    other => source.extend(['\\', other]),
                },
                (_, other) => source.push(other),
            }
        }
    }

    fn number(&mut self) -> Result<Token> {
        let start = self.at;
        let is_hex = self.take_while(is_in_name).to_ascii_lowercase().starts_with("0x");
        for (sign, after) in [(".", ""), ("-", "eE"), ("+", "eE")] {
            let fits =
                after.is_empty() || self.text.code[..self.at].ends_with(|c| after.contains(c));
            let goes_on = self
                .rest()
                .strip_prefix(sign)
                .is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
            if !is_hex && fits && goes_on && self.take(sign) {
                self.take_while(is_in_name);
            }
        }
        let text = &self.text.code[start..self.at];
        let token = match text.as_bytes() {
            _ if is_hex => i64::from_str_radix(&text[2..], 16).ok().map(Token::Integer),
            _ if text.contains(['.', 'e', 'E']) => {
                text.parse().ok().filter(|it: &f64| it.is_finite()).map(Token::Float)
            }
            [b'0', _, ..] => i64::from_str_radix(text, 8).ok().map(Token::Integer),
            _ => text.parse().ok().map(Token::Integer),
        };
        let hint =
            "put text in quotes; a whole number has 64 bits, and one that starts with 0 is octal";
        token.ok_or_else(|| {
            self.text.error(start..self.at, format!("'{text}' is not a number"), hint)
        })
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn expects_a_value(previous: Option<&Lexeme>) -> bool {
    match previous.map(|it| &it.token) {
        None | Some(Token::Output(_)) => true,
        Some(Token::Symbol(symbol)) => ![")", "]", "|>", "|>>"].contains(symbol),
        Some(Token::Word(word)) => BEFORE_A_VALUE.contains(&word.as_str()),
        _ => false,
    }
}
