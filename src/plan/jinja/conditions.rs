//! Keeps text from being taken for a boolean or a number that it is not. In minijinja the text
//! `false` is true, and any text is greater than any number.
//!
//! minijinja's operators cannot be replaced. So this module finds the operands that are tested or
//! ordered, and `operands` inserts a guard filter after each, which refuses such values. It also
//! finds the operands that `in` searches, whose guard is in `comparisons`.

use std::ops::Range;

use minijinja::machinery::Token;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value as Jinja};

use super::convert::{as_rich_value, to_jinja};
use super::evaluation_errors::jinja_error;
use super::tokens::{SpannedToken, byte_range};
use super::tracking;
use crate::model::Value;
use crate::plan::boolean_text::{false_word, parse_boolean};

/// The hint for a condition whose value is text that spells false.
pub const FALSE_TEXT_HINT: &str =
    "read it with `| bool`, compare it with == or !=, or give the parameter the type Boolean";

/// The guard filter for a value that is tested for truth.
const CONDITION_GUARD: &str = "_volley_condition";
/// The guard filter for the left operand of `<`, `<=`, `>` or `>=`, which records its kind.
const LEFT_OPERAND_GUARD: &str = "_volley_left";
/// The guard filter for the right operand, which compares its kind with that of the left.
const RIGHT_OPERAND_GUARD: &str = "_volley_right";
pub const GUARDS: [&str; 3] = [CONDITION_GUARD, LEFT_OPERAND_GUARD, RIGHT_OPERAND_GUARD];

/// The keywords that bind more loosely than any other operator, so that a whole operand of the
/// boolean logic starts after each.
const LOGIC_KEYWORDS: [&str; 6] = ["and", "or", "not", "if", "elif", "else"];

/// Adds the `bool` filter and this module's guard filters.
pub fn install(environment: &mut Environment<'static>) {
    environment.add_filter("bool", bool_filter);
    environment.add_filter(CONDITION_GUARD, |value: &Jinja| {
        refuse_false_text(value).map(|()| value.clone())
    });
    environment.add_filter(LEFT_OPERAND_GUARD, |value: &Jinja| {
        tracking::push_left_operand(value.kind());
        value.clone()
    });
    environment.add_filter(RIGHT_OPERAND_GUARD, guard_right_operand);
}

/// Fails if the two sides of an ordering are different kinds among numbers, text and null.
fn guard_right_operand(value: &Jinja) -> Result<Jinja, Error> {
    let is_scalar = |kind| [ValueKind::Number, ValueKind::String, ValueKind::None].contains(&kind);
    let right = value.kind();
    match tracking::pop_left_operand() {
        Some(left) if left != right && is_scalar(left) && is_scalar(right) => Err(jinja_error(
            format!("there is no order between {left} and {right}"),
            "read text with `| int` or `| float`, and replace a null with `| default(0, true)`",
        )),
        _ => Ok(value.clone()),
    }
}

/// Returns the content of a sensitive value, and any other value as it is.
fn unwrap_secret(value: &Jinja) -> Jinja {
    match as_rich_value(value) {
        Some(Value::Sensitive(inner)) => to_jinja(inner),
        _ => value.clone(),
    }
}

fn bool_filter(value: &Jinja) -> Result<bool, Error> {
    let value = unwrap_secret(value);
    let parsed = match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None | ValueKind::Bool => Some(value.is_true()),
        ValueKind::String | ValueKind::Number => parse_boolean(&value.to_string()),
        _ => None,
    };
    parsed.ok_or_else(|| {
        jinja_error(
            format!("this {} is neither true nor false", value.kind()),
            "`bool` reads true, yes, on or 1; and false, no, off or 0",
        )
    })
}

/// Fails if a value that is about to be tested for truth is text that spells false.
pub fn refuse_false_text(value: &Jinja) -> Result<(), Error> {
    match unwrap_secret(value).as_str().and_then(false_word) {
        Some(word) => Err(jinja_error(
            format!("this tests the text '{word}', and any text counts as true"),
            FALSE_TEXT_HINT,
        )),
        None => Ok(()),
    }
}

/// Returns the guard filters that a text needs, each with the byte offset at which to insert it.
pub fn find_guards(spanned: &[SpannedToken]) -> Vec<(usize, &'static str)> {
    let tokens = Vec::from_iter(spanned.iter().map(|(token, _)| token));
    let offset_before = |index: usize| byte_range(&spanned[index - 1].1).end;
    let mut guards = Vec::new();
    // This stack has an entry for the tag and for each open bracket, which says whether the current
    // position is in the condition of an `if`.
    let mut in_condition = vec![false];
    for index in 0..tokens.len() {
        // Only the tokens after which an operand can start get past this match.
        let keyword = keyword_at(&tokens, index);
        match (tokens[index], keyword) {
            (Token::VariableStart | Token::BlockStart, _) => in_condition = vec![false],
            (token, _) if opens_bracket(token) => in_condition.push(false),
            (token, _) if closes_bracket(token) => {
                in_condition.pop();
                continue;
            }
            (Token::Comma, _) | (_, Some("if" | "elif" | "else")) => {
                in_condition.pop();
                in_condition.push(matches!(keyword, Some("if" | "elif")));
            }
            (Token::Colon | Token::Assign, _) | (_, Some(_)) => {}
            _ => continue,
        }
        let Some(end) = end_of_value(&tokens, index + 1) else { continue };
        if ends_operand(&tokens, end) {
            // Outside a condition, `a or b` chooses a value, which may well be the text `no`.
            let is_tested = in_condition.last() == Some(&true)
                || keyword == Some("not")
                || keyword_at(&tokens, end) == Some("and");
            if is_tested {
                guards.push((offset_before(end), CONDITION_GUARD));
            }
        } else if let Some(Token::Lt | Token::Lte | Token::Gt | Token::Gte) = tokens.get(end)
            && let Some(right_end) = end_of_value(&tokens, end + 1)
            && ends_operand(&tokens, right_end)
        {
            guards.push((offset_before(end), LEFT_OPERAND_GUARD));
            guards.push((offset_before(right_end), RIGHT_OPERAND_GUARD));
        }
    }
    guards
}

/// The right operand of an `in`.
pub struct SearchedOperand {
    /// Its bytes in the text.
    pub range: Range<usize>,
    /// Whether it is several values, joined by `+` or `~`.
    pub is_sum: bool,
}

/// Returns the right operand of each operator `in`.
pub fn searched_operands(spanned: &[SpannedToken]) -> impl Iterator<Item = SearchedOperand> {
    let tokens = Vec::from_iter(spanned.iter().map(|(token, _)| token));
    let mut awaits_list_of_loop = false;
    (0..tokens.len()).filter_map(move |index| match tokens[..=index] {
        [.., Token::BlockStart, Token::Ident("for")] => {
            awaits_list_of_loop = true;
            None
        }
        // In these places, the word is the name of a member, a filter or a test.
        [.., Token::Dot | Token::Pipe | Token::Ident("is"), Token::Ident("in")]
        | [.., Token::Ident("is"), Token::Ident("not"), Token::Ident("in")] => None,
        [.., Token::Ident("in")] if !std::mem::take(&mut awaits_list_of_loop) => {
            let first_end = end_of_value(&tokens, index + 1)?;
            let mut end = first_end;
            while let Some(Token::Plus | Token::Tilde) = tokens.get(end) {
                end = end_of_value(&tokens, end + 1)?;
            }
            let range =
                byte_range(&spanned[index + 1].1).start..byte_range(&spanned[end - 1].1).end;
            ends_operand(&tokens, end)
                .then_some(SearchedOperand { range, is_sum: end != first_end })
        }
        _ => None,
    })
}

/// Returns the word at `index`, if it is one of `LOGIC_KEYWORDS` and does not follow `.` or `is`.
fn keyword_at<'a>(tokens: &[&Token<'a>], index: usize) -> Option<&'a str> {
    let is_a_name = matches!(tokens.get(index.checked_sub(1)?)?, Token::Dot | Token::Ident("is"));
    match tokens.get(index)? {
        Token::Ident(word) if !is_a_name && LOGIC_KEYWORDS.contains(word) => Some(word),
        _ => None,
    }
}

fn opens_bracket(token: &Token) -> bool {
    matches!(token, Token::ParenOpen | Token::BracketOpen | Token::BraceOpen)
}

fn closes_bracket(token: &Token) -> bool {
    matches!(token, Token::ParenClose | Token::BracketClose | Token::BraceClose)
}

/// Returns whether the token at `index` ends an operand of `and`, `or`, `not` or `if`, so that the
/// value before it is all of that operand.
fn ends_operand(tokens: &[&Token], index: usize) -> bool {
    match tokens.get(index) {
        Some(Token::VariableEnd | Token::BlockEnd | Token::Comma | Token::Colon) => true,
        Some(token) if closes_bracket(token) => true,
        _ => keyword_at(tokens, index).is_some_and(|word| word != "not"),
    }
}

/// Returns the index after a value such as `a.b[0] | f(1)` or `(a or b)` that begins at `start`, or
/// `None` if no such value begins there.
fn end_of_value(tokens: &[&Token], start: usize) -> Option<usize> {
    let mut end = match tokens.get(start)? {
        Token::Ident(word) if *word == "in" || LOGIC_KEYWORDS.contains(word) => return None,
        Token::Ident(_) | Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Float(_) => {
            start + 1
        }
        Token::ParenOpen | Token::BracketOpen => start,
        Token::BraceOpen => end_of_brackets(tokens, start)?,
        _ => return None,
    };
    loop {
        end = match tokens.get(end..)? {
            [Token::Dot | Token::Pipe, _, ..] => end + 2,
            [Token::ParenOpen | Token::BracketOpen, ..] => end_of_brackets(tokens, end)?,
            _ => return Some(end),
        };
    }
}

/// Returns the index after the bracket that closes the one at `start`.
fn end_of_brackets(tokens: &[&Token], start: usize) -> Option<usize> {
    let mut depth = 0;
    let closing = tokens[start..].iter().position(|token| {
        depth += i32::from(opens_bracket(token)) - i32::from(closes_bracket(token));
        depth == 0
    })?;
    Some(start + closing + 1)
}
