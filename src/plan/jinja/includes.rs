//! The files that a template's tags name. All are loaded with it, so a name cannot be worked out.

use std::ops::Range;

use minijinja::machinery::Token;

use super::range;
use super::tokens::Tag;
use crate::model::{Error, kind};

pub struct Include<'a> {
    /// The first that exists is used. It is empty if a name is worked out.
    pub choices: Vec<&'a str>,
    pub is_optional: bool,
    pub place: Range<usize>,
}

impl<'a> Include<'a> {
    /// Gives `None` too for a name that the rendering may find, and will complain of if not.
    pub fn of(tag: &Tag<'a>) -> Option<Self> {
        ["include", "extends", "import", "from"].contains(&tag.keyword()).then_some(())?;
        let is_option = |it: &Token| {
            matches!(it, Token::Ident("ignore" | "with" | "without" | "as" | "import" | "if"))
        };
        let name = tag.words[2..].split(|it| is_option(it)).next()?;
        let is_optional = tag
            .words
            .array_windows()
            .any(|pair| matches!(pair, [Token::Ident("ignore"), Token::Ident("missing")]));
        let text = |token: &&'a Token| match token {
            Token::Str(text) => Some(*text),
            Token::String(text) => Some(&**text),
            _ => None,
        };
        let is_punctuation = |it: &Token| {
            use Token::{BracketClose, BracketOpen, Comma, ParenClose, ParenOpen};
            matches!(it, BracketOpen | BracketClose | ParenOpen | ParenClose | Comma)
        };
        let choices: Option<Vec<_>> =
            name.iter().filter(|it| !is_punctuation(it)).map(text).collect();
        let place = range(tag.spans.get(2)?);
        let place = match name.first()? {
            Token::Str(_) | Token::String(_) => place.start + 1..place.end - 1,
            Token::BracketOpen => place,
            _ if is_optional || choices.is_some() => place,
            _ => return None,
        };
        // The other branch would be passed over in silence, though its file is there.
        let choices = choices.filter(|_| !(is_optional && tag.has_any(&["else"])));
        Some(Self { choices: choices.unwrap_or_default(), is_optional, place })
    }
}

pub fn worked_out() -> Error {
    Error::new(kind::EVALUATION, "a template cannot choose what to include")
        .hint("write the name in quotes, as MODULE/FILE, and choose with {% if %}")
}
