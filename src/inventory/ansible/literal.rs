//! Gives a value in an INI file its type. It is a Python literal if it can be read as one, and text
//! otherwise: `True` and `[1, 'a']` are literals, `true` and `007` are not.

use crate::model::{Json, JsonMap, Span, json_text};
use crate::yaml::{Data, Node, Style};

const MAX_DEPTH: usize = 50;

/// Returns the node for a value's text. A number or a boolean keeps its spelling.
pub fn value(text: &str, span: &Span) -> Node {
    let mut parser = LiteralParser { rest: text };
    let value = parser.sequence(None, 0).unwrap_or_else(|| text.into());
    if !value.is_number() && !value.is_boolean() {
        return Node::from_json(value, span);
    }
    let spelling = text.split('#').next().map(|typed| typed.trim().to_owned());
    let data = Data::Scalar { value, spelling, style: Style::Plain, is_sensitive: false };
    Node { data, span: span.clone() }
}

/// A parser of Python literals. Its methods return `None` if the text is not one.
struct LiteralParser<'a> {
    rest: &'a str,
}

impl LiteralParser<'_> {
    /// Consumes `c`, after any white space, if it comes next. Returns whether it did.
    fn consume(&mut self, c: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    /// Consumes the closing bracket `end` if it comes next. Without one, tests for the end of the
    /// value.
    fn consume_end(&mut self, end: Option<char>) -> bool {
        match end {
            Some(end) => self.consume(end),
            None => self.rest.trim().is_empty() || self.consume('#'),
        }
    }

    /// Parses items up to `end`. Outside square brackets, a lone item without a comma is not a
    /// list.
    fn sequence(&mut self, end: Option<char>, depth: usize) -> Option<Json> {
        let mut items = Vec::new();
        while !self.consume_end(end) {
            items.push(self.item(depth)?);
            if !self.consume(',') {
                let is_lone = items.len() == 1 && end != Some(']');
                return self
                    .consume_end(end)
                    .then(|| if is_lone { items.remove(0) } else { items.into() });
            }
        }
        (end.is_some() || !items.is_empty()).then(|| items.into())
    }

    fn item(&mut self, depth: usize) -> Option<Json> {
        if depth > MAX_DEPTH {
            None
        } else if self.consume('[') {
            self.sequence(Some(']'), depth + 1)
        } else if self.consume('(') {
            self.sequence(Some(')'), depth + 1)
        } else if self.consume('{') {
            self.dictionary(depth + 1)
        } else if self.opening().is_some() {
            let mut text = String::new();
            while let Some((length, quote, is_raw)) = self.opening() {
                self.rest = &self.rest.trim_start()[length..];
                self.string(quote, is_raw, &mut text)?;
            }
            Some(text.into())
        } else {
            self.word()
        }
    }

    fn dictionary(&mut self, depth: usize) -> Option<Json> {
        let mut map = JsonMap::new();
        while !self.consume('}') {
            let key = self.item(depth).filter(|key| !key.is_array() && !key.is_object())?;
            if !self.consume(':') {
                return None;
            }
            map.insert(json_text(&key), self.item(depth)?);
            if !self.consume(',') {
                return self.consume('}').then(|| map.into());
            }
        }
        Some(map.into())
    }

    /// If a string starts here, returns the length of its prefix and quote, the quote that ends it,
    /// and whether it is raw.
    fn opening(&self) -> Option<(usize, &'static str, bool)> {
        let start = self.rest.trim_start();
        let body = start.strip_prefix(['r', 'R', 'u', 'U', 'b', 'B']).unwrap_or(start);
        let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|it| body.starts_with(it))?;
        Some((start.len() - body.len() + quote.len(), quote, start.starts_with(['r', 'R'])))
    }

    fn string(&mut self, quote: &str, is_raw: bool, text: &mut String) -> Option<()> {
        let mut rest = self.rest.chars();
        while !rest.as_str().starts_with(quote) {
            match rest.next()? {
                '\\' if is_raw => text.extend(['\\', rest.next()?]),
                '\\' => escape(&mut rest, text)?,
                c => text.push(c),
            }
        }
        self.rest = &rest.as_str()[quote.len()..];
        Some(())
    }

    fn word(&mut self) -> Option<Json> {
        let is_part = |c: char| c.is_alphanumeric() || "_.+-".contains(c);
        let (word, rest) =
            self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        match word {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            "None" => Some(Json::Null),
            _ => number(word),
        }
    }
}

/// Decodes the escape that follows a backslash, and appends it to `text`. One that means nothing is
/// kept as it is, as in `"CORP\deploy"`.
fn escape(rest: &mut std::str::Chars, text: &mut String) -> Option<()> {
    let all = rest.as_str();
    let (digits, radix) = match rest.next()? {
        '0'..='7' => (0..all.bytes().take(3).take_while(|c| matches!(c, b'0'..=b'7')).count(), 8),
        'x' => (1..3, 16),
        'u' => (1..5, 16),
        'U' => (1..9, 16),
        'N' => return None,
        c => {
            let mut known = "\\'\"abfnrtv".chars().zip("\\'\"\x07\x08\x0C\n\r\t\x0B".chars());
            match known.find(|(name, _)| *name == c) {
                Some((_, meant)) => text.push(meant),
                None => text.extend(['\\', c]),
            }
            return Some(());
        }
    };
    text.push(char::from_u32(u32::from_str_radix(all.get(digits.clone())?, radix).ok()?)?);
    *rest = all[digits.end..].chars();
    Some(())
}

/// Parses a Python number. One that JSON cannot hold stays text, rather than being rounded.
fn number(word: &str) -> Option<Json> {
    let sign = if word.starts_with('-') { -1 } else { 1 };
    let unsigned = word.strip_prefix(['-', '+']).unwrap_or(word).to_ascii_lowercase();
    let (radix, body) = match unsigned.split_at_checked(2) {
        Some(("0x", body)) => (16, body),
        Some(("0o", body)) => (8, body),
        Some(("0b", body)) => (2, body),
        _ => (10, unsigned.as_str()),
    };
    let is_digit = |c: char| c.is_digit(radix);
    let is_grouped_well = body.match_indices('_').all(|(at, _)| {
        (body[..at].ends_with(is_digit) || at == 0 && radix != 10)
            && body[at + 1..].starts_with(is_digit)
    });
    let digits = Some(body.replace('_', "")).filter(|_| is_grouped_well)?;
    if digits.chars().all(is_digit) {
        let number = i64::from_str_radix(&digits, radix).ok()?;
        return (radix != 10 || number == 0 || !digits.starts_with('0'))
            .then(|| (sign * number).into());
    }
    let is_float = radix == 10 && digits.starts_with(|c| is_digit(c) || c == '.');
    let number = digits.parse::<f64>().ok().filter(|it| is_float && it.is_finite())?;
    Some((sign as f64 * number).into())
}
