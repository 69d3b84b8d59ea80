//! Finds the files that a template's tags name. All of them are loaded with the template, before it
//! is rendered, so a name cannot be computed.

use std::ops::Range;

use minijinja::machinery::Token;

use super::tokens::{Tag, byte_range};
use crate::model::{Error, kind};

/// An `include`, `extends`, `import` or `from` tag, which makes a template need another file.
pub struct Include<'a> {
    /// The references that the tag lists, of which the first that exists is used. The list is empty
    /// if a name is computed.
    pub candidates: Vec<&'a str>,
    /// Whether the tag says `ignore missing`.
    pub is_optional: bool,
    /// The part of the file that errors about this tag point at.
    pub range: Range<usize>,
}

impl<'a> Include<'a> {
    /// Returns `None` for any other kind of tag. It also does so for a computed name that is not
    /// optional: that may name a file which is loaded anyway, and rendering fails if it does not.
    pub fn parse(tag: &Tag<'a>) -> Option<Self> {
        if !["include", "extends", "import", "from"].contains(&tag.keyword()) {
            return None;
        }
        let ends_name = |token: &&Token| {
            matches!(token, Token::Ident("ignore" | "with" | "without" | "as" | "import" | "if"))
        };
        let name_tokens = tag.tokens[2..].split(ends_name).next()?;
        let is_optional = tag
            .tokens
            .array_windows()
            .any(|pair| matches!(pair, [Token::Ident("ignore"), Token::Ident("missing")]));
        let as_literal = |token: &&'a Token| match token {
            Token::Str(text) => Some(*text),
            Token::String(text) => Some(&**text),
            _ => None,
        };
        let is_punctuation = |token: &Token| {
            use Token::{BracketClose, BracketOpen, Comma, ParenClose, ParenOpen};
            matches!(token, BracketOpen | BracketClose | ParenOpen | ParenClose | Comma)
        };
        let literals: Option<Vec<_>> =
            name_tokens.iter().filter(|token| !is_punctuation(token)).map(as_literal).collect();
        let first = byte_range(tag.spans.get(2)?);
        let range = match name_tokens.first()? {
            Token::Str(_) | Token::String(_) => first.start + 1..first.end - 1,
            Token::BracketOpen => first,
            _ if is_optional || literals.is_some() => first,
            _ => return None,
        };
        // In `'a' if x else 'b' ignore missing`, only `a` would be loaded, and `b` would be skipped
        // in silence although its file is there. So that counts as a computed name.
        let literals = literals.filter(|_| !(is_optional && tag.has_any_word(&["else"])));
        Some(Self { candidates: literals.unwrap_or_default(), is_optional, range })
    }
}

/// Returns the error for a tag that computes the name of the file to include.
pub fn computed_name_error() -> Error {
    Error::new(kind::EVALUATION, "a template cannot choose what to include")
        .hint("write the name in quotes, as MODULE/FILE, and choose with {% if %}")
}
