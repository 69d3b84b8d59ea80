//! A text's tokens, tag by tag.

use std::collections::HashSet;

use minijinja::machinery::{Span, Token};

/// Their bodies may not be rendered.
const BRANCHING: [&str; 5] = ["if", "for", "macro", "call", "block"];

/// A `{{ }}` or a `{% %}`.
pub struct Tag<'a> {
    /// With the opening braces, and without the closing ones.
    pub words: Vec<&'a Token<'a>>,
    pub spans: Vec<Span>,
    /// Whether every rendering of the text comes to it.
    pub is_reached: bool,
}

pub fn tags<'a>(tokens: &'a [(Token<'a>, Span)]) -> impl Iterator<Item = Tag<'a>> {
    let (mut depth, mut extends) = (0_usize, false);
    let pieces = tokens.split(|(token, _)| matches!(token, Token::VariableEnd | Token::BlockEnd));
    pieces.map(move |piece| {
        let inside = piece.iter().skip_while(|(it, _)| matches!(it, Token::TemplateData(_)));
        let (words, spans) = inside.map(|(token, at)| (token, *at)).unzip();
        let tag = Tag { words, spans, is_reached: depth == 0 && !extends };
        match tag.keyword() {
            "extends" => extends = true,
            word if BRANCHING.contains(&word) => depth += 1,
            word if word.strip_prefix("end").is_some_and(|it| BRANCHING.contains(&it)) => {
                depth = depth.saturating_sub(1)
            }
            _ => {}
        }
        tag
    })
}

/// The variables, other than the text's own, that are all of a tag but for `quote`. Each comes with
/// whether its tag is reached.
pub fn printed(tokens: &[(Token, Span)]) -> Vec<(String, bool)> {
    use Token::{Ident, Pipe, VariableStart};
    let bound: HashSet<_> = tags(tokens).flat_map(|tag| Vec::from_iter(tag.bound())).collect();
    let variable = |tag: Tag| match tag.words[..] {
        [VariableStart, Ident(name)] | [VariableStart, Ident(name), Pipe, Ident("quote")]
            if !bound.contains(*name) =>
        {
            Some((name.to_string(), tag.is_reached))
        }
        _ => None,
    };
    tags(tokens).filter_map(variable).collect()
}

impl<'a> Tag<'a> {
    /// Empty for an expression.
    pub fn keyword(&self) -> &'a str {
        match self.words[..] {
            [Token::BlockStart, Token::Ident(word), ..] => word,
            _ => "",
        }
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        self.words.iter().any(|it| matches!(it, Token::Ident(word) if names.contains(word)))
    }

    pub fn allows_absence(&self) -> bool {
        self.has_any(&["default", "d", "defined", "undefined"])
    }

    /// All the names that it could give a value to.
    pub fn bound(&self) -> impl Iterator<Item = String> {
        let end = match self.keyword() {
            "for" => self.words.iter().position(|it| matches!(it, Token::Ident("in"))),
            "set" => self.words.iter().position(|it| matches!(it, Token::Assign)),
            "with" | "macro" | "call" | "import" | "from" => None,
            _ => Some(0),
        };
        self.words.iter().take(end.unwrap_or(usize::MAX)).skip(2).filter_map(|it| match it {
            Token::Ident(name) => Some(name.to_string()),
            _ => None,
        })
    }
}
