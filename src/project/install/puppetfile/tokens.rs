//! Splits a Puppetfile into statements. The file is Ruby, of which only plain calls are understood.

use std::sync::Arc;

use crate::model::{Error, Result, Source, Span, kind};

/// One token of the subset of Ruby that is understood.
#[derive(PartialEq)]
pub enum Token {
    /// A bare word, such as `mod` or `true`.
    Word(String),
    /// A quoted string.
    Text(String),
    /// A symbol, such as `:latest`.
    Symbol(String),
    /// A key, written as `key:`, `'key':`, `:key =>` or `'key' =>`.
    Key(String),
    Comma,
}

/// The tokens of one call, which may span several lines.
#[derive(Default)]
pub struct Statement {
    pub tokens: Vec<(Token, Span)>,
    /// The comment on the statement's last line.
    pub comment: String,
}

/// Returns the error for Ruby that is outside the subset which is understood.
pub fn not_understood(place: &Span) -> Error {
    Error::new(kind::PUPPETFILE, "this part of the Puppetfile is not understood").at(place).hint(
        "Volley reads plain `mod` lines, and runs no Ruby; fix it, or have \
         `volley module install --force` replace the file",
    )
}

pub fn statements(source: &Arc<Source>) -> Result<Vec<Statement>> {
    let mut all = Vec::new();
    let mut current = Statement::default();
    let mut at = 0;
    let mut depth = 0_usize;
    let mut count = 0;
    while let Some(first) = source.text[at..].chars().next() {
        let rest = &source.text[at..];
        let span = |length| Span::new(source, at..at + length);
        let mut length = first.len_utf8();
        match first {
            '\n' => {
                let is_open =
                    matches!(current.tokens.last(), Some((Token::Comma | Token::Key(_), _)));
                if is_open || depth > 0 || current.tokens.is_empty() {
                    current.comment.clear();
                } else {
                    all.push(std::mem::take(&mut current));
                }
            }
            ';' if depth == 0 && !current.tokens.is_empty() => {
                all.push(std::mem::take(&mut current))
            }
            '\\' if let Some(end) = ["\\\n", "\\\r\n"].iter().find(|it| rest.starts_with(**it)) => {
                length = end.len();
            }
            '#' => {
                length = rest.find('\n').unwrap_or(rest.len());
                current.comment = rest[..length].to_owned();
            }
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.checked_sub(1).ok_or_else(|| not_understood(&span(1)))?,
            '=' if rest.starts_with("=>") => {
                length = 2;
                let Some((Token::Symbol(key) | Token::Text(key), place)) = current.tokens.pop()
                else {
                    return Err(not_understood(&span(length)));
                };
                current.tokens.push((Token::Key(key), place));
            }
            _ if first.is_whitespace() => {}
            _ => {
                let (token, taken) = token(rest).ok_or_else(|| not_understood(&span(length)))?;
                length = taken;
                count += 1;
                source.check_values(count)?;
                current.tokens.push((token, span(length)));
            }
        }
        at += length;
    }
    if let Some((_, place)) = current.tokens.first().filter(|_| depth > 0) {
        return Err(not_understood(place));
    }
    all.push(current);
    Ok(all)
}

/// Returns the token that the text starts with, and its length.
fn token(text: &str) -> Option<(Token, usize)> {
    let word = |text: &str| -> String {
        text.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect()
    };
    match text.chars().next()? {
        ',' => Some((Token::Comma, 1)),
        quote @ ('\'' | '"') => Some(match quoted(text, quote)? {
            (key, length) if text[length..].starts_with(':') => (Token::Key(key), length + 1),
            (value, length) => (Token::Text(value), length),
        }),
        ':' => {
            let name = word(&text[1..]);
            let length = name.len() + 1;
            (length > 1).then_some((Token::Symbol(name), length))
        }
        _ => {
            let name = word(text);
            match name.len() {
                0 => None,
                length if text[length..].starts_with(':') => Some((Token::Key(name), length + 1)),
                length => Some((Token::Word(name), length)),
            }
        }
    }
}

/// Returns the value and the length of the string that the text starts with. Returns `None` if the
/// string is not closed, or needs Ruby to be evaluated.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let mut value = String::new();
    let mut rest = text.char_indices().skip(1).peekable();
    loop {
        let (at, c) = rest.next()?;
        match c {
            _ if c == quote => return Some((value, at + 1)),
            '\n' => return None,
            '#' if quote == '"' && text[at + 1..].starts_with(['{', '$', '@']) => return None,
            '\\' => match rest.next_if(|(_, next)| ['\\', quote].contains(next)) {
                Some((_, escaped)) => value.push(escaped),
                None if quote == '\'' => value.push(c),
                None => return None,
            },
            _ => value.push(c),
        }
    }
}
