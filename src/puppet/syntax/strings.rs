//! Reads strings: those in single or double quotes, and heredocs.

use super::MAX_NESTING;
use super::lexer::{Lexeme, Lexer, StringPiece, Token};
use crate::model::Result;

/// The rules by which one kind of string is read.
struct StringRules<'a> {
    /// The characters that have a special meaning after a backslash.
    escapes: &'a str,
    interpolates: bool,
    /// The indentation that is removed from the start of each line.
    margin: &'a str,
    /// The character that ends the string, if there is one.
    quote: Option<char>,
    /// The offset at which the string ends at the latest.
    end: usize,
}

impl Lexer<'_> {
    pub(super) fn quoted(&mut self, quote: char) -> Result<Token> {
        let start = self.at;
        let interpolates = quote == '"';
        let escapes = if interpolates { "\\$'\"rntsu\n" } else { "\\'" };
        self.at += 1;
        let pieces = self.pieces(&StringRules {
            escapes,
            interpolates,
            margin: "",
            quote: Some(quote),
            end: self.text.code.len(),
        })?;
        if !self.take(quote.encode_utf8(&mut [0; 4])) {
            let hint = "add the closing quote; a backslash before a quote must be doubled";
            return Err(self.text.error(start..start + 1, "this string is never closed", hint));
        }
        Ok(Token::Text(pieces))
    }

    /// Reads all the code as one string that has interpolation, but no quotes or escapes.
    pub fn bare_text(mut self) -> Result<Vec<Lexeme>> {
        let end = self.text.code.len();
        let pieces = self.pieces(&StringRules {
            escapes: "",
            interpolates: true,
            margin: "",
            quote: None,
            end,
        })?;
        Ok(vec![
            Lexeme { token: Token::Text(pieces), range: 0..end },
            Lexeme { token: Token::End, range: end..end },
        ])
    }

    /// Reads a heredoc at its `@(TAG:syntax/escapes)`. Its text starts on the next line.
    pub(super) fn heredoc(&mut self) -> Result<Token> {
        let start = self.at;
        let code = self.text.code;
        let header = &self.take_while(|c| c != ')' && c != '\n')[2..];
        let is_closed = self.take(")");
        let after = self.at;
        let text = self.text;
        let refuse = |msg: &str| {
            text.error(
                start..after,
                msg,
                "write @(END) or @(\"END\"/escapes), the text, and a line with END or | END",
            )
        };
        let (tag, flags) =
            header.split_once('/').map_or((header, None), |(tag, flags)| (tag, Some(flags.trim())));
        let tag = tag.split(':').next().unwrap_or_default().trim();
        let unquoted = tag.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map(str::trim);
        let interpolates = unquoted.is_some();
        let tag = unquoted.unwrap_or(tag);
        let escapes = match flags {
            _ if tag.is_empty() || !is_closed => {
                return Err(refuse("this heredoc has no proper tag"));
            }
            None => String::new(),
            Some("") => "\\trnsu\n$".into(),
            Some(flags) if flags.chars().all(|flag| "trnsuL$".contains(flag)) => {
                flags.replace('L', "\n") + "\\"
            }
            Some(_) => return Err(refuse("a heredoc's escapes are t, r, n, s, u, L and $")),
        };
        let next_line = || self.rest().find('\n').map_or(code.len(), |at| after + at + 1);
        let body = self.after_heredoc.unwrap_or_else(next_line);
        let mut end = body;
        for line in code[body..].split_inclusive('\n') {
            if let Some((margin, is_trimmed)) = closing(line, tag) {
                self.at = body;
                let chomped = code[body..end]
                    .strip_suffix('\n')
                    .map(|it| it.strip_suffix('\r').unwrap_or(it));
                let last = chomped.filter(|_| is_trimmed).map_or(end, |it| body + it.len());
                let pieces = self.pieces(&StringRules {
                    escapes: &escapes,
                    interpolates,
                    margin,
                    quote: None,
                    end: last,
                })?;
                self.at = after;
                self.after_heredoc = Some(end + line.len());
                let heredoc = super::Heredoc { opening: start, body: body..end + line.len() };
                self.text.heredocs.borrow_mut().push(heredoc);
                return Ok(Token::Text(pieces));
            }
            end += line.len();
        }
        Err(refuse("this heredoc is never closed"))
    }

    fn pieces(&mut self, rules: &StringRules) -> Result<Vec<StringPiece>> {
        let mut pieces = Vec::new();
        let mut plain = String::new();
        self.take(rules.margin);
        while let Some(c) =
            self.rest().chars().next().filter(|c| self.at < rules.end && Some(*c) != rules.quote)
        {
            if c == '$'
                && rules.interpolates
                && let Some(code) = self.interpolation()?
            {
                pieces.extend([
                    StringPiece::Plain(std::mem::take(&mut plain)),
                    StringPiece::Code(code),
                ]);
                continue;
            }
            self.at += c.len_utf8();
            let may_escape = c == '\\' && self.at < rules.end;
            // A backslash escapes a Windows line end as it does a plain one.
            if may_escape && rules.escapes.contains('\n') && self.rest().starts_with("\r\n") {
                self.at += 1;
            }
            match self
                .rest()
                .chars()
                .next()
                .filter(|next| may_escape && rules.escapes.contains(*next))
            {
                Some(escaped) => self.escape(escaped, &mut plain),
                None => plain.push(c),
            }
            if self.text.code[..self.at].ends_with('\n') {
                self.take(rules.margin);
            }
        }
        pieces.push(StringPiece::Plain(plain));
        Ok(pieces)
    }

    fn escape(&mut self, escaped: char, plain: &mut String) {
        self.at += 1;
        match escaped {
            'r' => plain.push('\r'),
            'n' => plain.push('\n'),
            't' => plain.push('\t'),
            's' => plain.push(' '),
            '\n' => {}
            'u' => {
                let braced = self
                    .rest()
                    .strip_prefix('{')
                    .and_then(|it| Some(&it[..it.bytes().take(7).position(|c| c == b'}')?]));
                let digits = braced
                    .or(self.rest().get(..4))
                    .filter(|it| it.bytes().all(|c| c.is_ascii_hexdigit()));
                match digits.and_then(|it| {
                    Some((char::from_u32(u32::from_str_radix(it, 16).ok()?)?, it.len()))
                }) {
                    Some((c, length)) => {
                        plain.push(c);
                        self.at += length + if braced.is_some() { 2 } else { 0 };
                    }
                    None => plain.push_str("\\u"),
                }
            }
            other => plain.push(other),
        }
    }

    /// Reads the interpolated code at a `$`. Returns `None` if neither a name nor a brace follows,
    /// since the `$` is then plain text.
    fn interpolation(&mut self) -> Result<Option<Vec<Lexeme>>> {
        let start = self.at;
        if !self.take("${") {
            let Some(name) = self.variable() else { return Ok(None) };
            let lexeme = |token| Lexeme { token, range: start..self.at };
            return Ok(Some(vec![lexeme(Token::Variable(name)), lexeme(Token::End)]));
        }
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self.text.too_deep(start..self.at));
        }
        let mut lexemes = Vec::new();
        let mut open = 1;
        while open > 0 {
            let mut lexeme = self.next(lexemes.last())?;
            match lexeme.token {
                Token::Symbol("{") => open += 1,
                Token::Symbol("}") => open -= 1,
                Token::End => {
                    return Err(self.text.error(
                        start..start + 2,
                        "this ${ is never closed",
                        "add the }, or write \\$ for a dollar sign",
                    ));
                }
                _ => {}
            }
            if open == 0 {
                lexeme.token = Token::End;
            }
            lexemes.push(lexeme);
        }
        self.depth -= 1;
        // In `${name}`, `${name[1]}` and `${name.f}` the word is a variable, but in `${name + 1}`
        // it is not.
        if let [first, Lexeme { token: Token::End | Token::Symbol("[" | "."), .. }, ..] =
            &mut lexemes[..]
            && matches!(first.token, Token::Word(_) | Token::Integer(_))
        {
            first.token = Token::Variable(self.text.code[first.range.clone()].to_owned());
        }
        Ok(Some(lexemes))
    }
}

/// If the line ends a heredoc, returns its margin, and whether the text's last line end is dropped.
fn closing<'a>(line: &'a str, tag: &str) -> Option<(&'a str, bool)> {
    let markers = line.trim_end().strip_suffix(tag)?;
    let (indent, markers) = markers.split_at(markers.len() - markers.trim_start().len());
    let (margin, markers) =
        markers.strip_prefix('|').map_or(("", markers), |markers| (indent, markers));
    ["", "-"].contains(&markers.trim()).then_some((margin, markers.trim() == "-"))
}
