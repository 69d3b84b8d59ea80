//! Finds what is valid Jinja in a condition, but is likely to choose the wrong targets.

use std::ops::Range;

use minijinja::machinery::Token;

use super::parse::is_member_name;
use crate::model::{Error, Errors, Result, Span, kind};
use crate::plan::jinja::tokens::{SpannedToken, byte_range};

/// The filters and methods that have a use for empty text.
const TAKE_EMPTY_TEXT: [&str; 6] = ["default", "d", "get", "join", "replace", "regex_replace"];
/// The tests that do what an operator does, but would escape the check of what is compared.
const COMPARING_TESTS: [&str; 10] =
    ["eq", "equalto", "ne", "lt", "lessthan", "le", "gt", "greaterthan", "ge", "in"];

/// A name that a condition spells out, and that must be in the inventory.
pub enum Literal {
    Group(String),
    Target(String),
}

/// Fails for empty text, which an unset shell variable leaves, and for a test that compares.
pub fn check(tokens: &[SpannedToken], locate: impl Fn(Range<usize>) -> Span) -> Result<()> {
    let mut errors = Errors::default();
    // This has an entry for each open round bracket, which says whether empty text may be in it.
    let mut takes_empty_text = Vec::new();
    for (index, (token, span)) in tokens.iter().enumerate() {
        let mut refuse = |msg: &str, hint: &str| {
            errors.add(Error::new(kind::CLI, msg).hint(hint).at(&locate(byte_range(span))));
        };
        match (&tokens[..index], token) {
            (before, Token::ParenOpen) => takes_empty_text.push(matches!(
                before,
                [.., (Token::Ident(name), _)] if TAKE_EMPTY_TEXT.contains(name)
            )),
            (_, Token::ParenClose) => drop(takes_empty_text.pop()),
            (_, Token::Str("")) if takes_empty_text.last() != Some(&true) => refuse(
                "this text is empty",
                "if it comes from a shell variable, check that the variable is set; to find empty \
                 values, write `| length == 0`",
            ),
            (
                [.., (Token::Ident("is"), _)]
                | [.., (Token::Ident("is"), _), (Token::Ident("not"), _)],
                Token::Ident(name),
            ) if COMPARING_TESTS.contains(name) => refuse(
                "this test would compare values of any types",
                "write it with an operator, such as ==, >= or in",
            ),
            _ => {}
        }
    }
    errors.finish()
}

/// Returns the names in `'web' in groups`, `name == 'web1'`, `name in ['web1']` and their
/// opposites.
pub fn literals(spanned: &[SpannedToken]) -> Vec<Literal> {
    use Token::{BracketClose, BracketOpen, Comma, Eq, Ident, Ne, ParenClose, ParenOpen, Str};
    let tokens = Vec::from_iter(spanned.iter().map(|(token, _)| token));
    // Any other neighbour may make the text a part of some larger value.
    let is_boundary = |token: Option<&&Token>| {
        matches!(token, None | Some(Ident("and" | "or" | "not") | ParenOpen | ParenClose))
    };
    let mut literals = Vec::new();
    for start in 0..tokens.len() {
        if !is_boundary(tokens[..start].last()) || is_member_name(spanned, start) {
            continue;
        }
        match tokens[start..] {
            [Str(group), Ident("in"), Ident("groups"), ref rest @ ..]
            | [Str(group), Ident("not"), Ident("in"), Ident("groups"), ref rest @ ..]
                if is_boundary(rest.first()) =>
            {
                literals.push(Literal::Group(group.to_string()));
            }
            [Ident("name"), Eq | Ne, Str(name), ref rest @ ..] if is_boundary(rest.first()) => {
                literals.push(Literal::Target(name.to_string()));
            }
            [Ident("name"), Ident("in"), BracketOpen, ref rest @ ..]
            | [Ident("name"), Ident("not"), Ident("in"), BracketOpen, ref rest @ ..] => {
                for item in rest.chunks(2) {
                    let [Str(name), end @ (Comma | BracketClose)] = item else { break };
                    literals.push(Literal::Target(name.to_string()));
                    if matches!(end, BracketClose) {
                        break;
                    }
                }
            }
            _ => {}
        }
    }
    literals
}
