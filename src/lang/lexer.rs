//! Cuts Puppet source into tokens.

use std::fmt;
use std::ops::Range;

use super::{Problem, SyntaxError};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// `String`, `Stdlib::Port`
    TypeName(String),
    /// `small`, `default`, `type`
    Word(String),
    String(String),
    Regex(String),
    Integer(i64),
    Float(f64),
    Symbol(&'static str),
    End,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TypeName(name) | Self::Word(name) => write!(f, "'{name}'"),
            Self::String(_) => f.write_str("a string"),
            Self::Regex(_) => f.write_str("a regular expression"),
            Self::Integer(_) | Self::Float(_) => f.write_str("a number"),
            Self::Symbol(symbol) => write!(f, "'{symbol}'"),
            Self::End => f.write_str("the end"),
        }
    }
}

const SYMBOLS: [&str; 7] = ["=>", "=", "[", "]", "{", "}", ","];

/// The last token is always `End`.
pub fn tokenize(text: &str) -> Result<Vec<(Token, Range<usize>)>, SyntaxError> {
    let mut tokens = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let (token, length) =
            next(&text[start..], first).map_err(|p| p.at(&(start..start + first.len_utf8())))?;
        tokens.extend(token.map(|token| (token, start..start + length)));
        start += length;
    }
    tokens.push((Token::End, start..start));
    Ok(tokens)
}

/// The token that `rest` starts with (none for a blank or a comment), and its length.
fn next(rest: &str, first: char) -> Result<(Option<Token>, usize), Problem> {
    let run = |keep: fn(char) -> bool| rest.find(|c| !keep(c)).unwrap_or(rest.len());
    if let Some(comment) = rest.strip_prefix("/*") {
        return Ok((None, comment.find("*/").ok_or(Problem::Unclosed("comment"))? + 4));
    }
    let (token, length) = match first {
        '#' => return Ok((None, run(|c| c != '\n'))),
        _ if first.is_whitespace() => return Ok((None, run(char::is_whitespace))),
        '\'' | '"' => {
            let (text, length) = delimited(rest, first).ok_or(Problem::Unclosed("string"))?;
            (Token::String(text), length)
        }
        '/' => {
            let unclosed = Problem::Unclosed("regular expression");
            let (text, length) = delimited(rest, first).ok_or(unclosed)?;
            (Token::Regex(text), length)
        }
        '0'..='9' | '-' => {
            let length = run(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            let text = &rest[..length];
            (number(text).ok_or_else(|| Problem::Number(text.to_owned()))?, length)
        }
        'a'..='z' | 'A'..='Z' | '_' | ':' => {
            let length = run(|c| c.is_ascii_alphanumeric() || "_:-".contains(c));
            let name = rest[..length].trim_start_matches("::").to_owned();
            let capital = name.starts_with(|c: char| c.is_ascii_uppercase());
            (if capital { Token::TypeName(name) } else { Token::Word(name) }, length)
        }
        _ => {
            let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
            let symbol = symbol.ok_or(Problem::Character(first))?;
            (Token::Symbol(symbol), symbol.len())
        }
    };
    Ok((Some(token), length))
}

/// The content of a string or regular expression with its escapes applied, and its whole length.
fn delimited(rest: &str, quote: char) -> Option<(String, usize)> {
    let mut text = String::new();
    let mut chars = rest.char_indices().skip(1);
    loop {
        match chars.next()? {
            (at, c) if c == quote => return Some((text, at + 1)),
            (_, '\\') => match (quote, chars.next()?.1) {
                (_, c) if c == quote => text.push(c),
                ('\'' | '"', '\\') => text.push('\\'),
                ('"', c @ ('$' | '\'')) => text.push(c),
                ('"', 'n') => text.push('\n'),
                ('"', 'r') => text.push('\r'),
                ('"', 't') => text.push('\t'),
                ('"', 's') => text.push(' '),
                (_, c) => text.extend(['\\', c]),
            },
            (_, c) => text.push(c),
        }
    }
}

fn number(text: &str) -> Option<Token> {
    let (sign, digits) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'0'..=b'9', ..] => (8, &digits[1..]),
        [b'0'..=b'9', ..] if digits.contains(['.', 'e', 'E']) => {
            return text.parse().ok().map(Token::Float);
        }
        _ => (10, digits),
    };
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok().map(Token::Integer)
}
