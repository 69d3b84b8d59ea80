//! Keeps text from being taken for a boolean or a number that it is not. In minijinja the text
//! `false` is true, and any text is greater than any number.
//!
//! Its operators cannot be replaced, so a filter that refuses these is put after their operands.

use minijinja::machinery::{Span, Token};
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, Value as Jinja};

use super::convert::{to_jinja, unwrap_rich};
use super::environment::problem;
use super::tracking;
use crate::model::Value;
use crate::plan::boolean_text::{false_word, read_flag};

pub const FALSE_TEXT_HINT: &str =
    "read it with `| bool`, compare it with == or !=, or give the parameter the type Boolean";

const AS_CONDITION: &str = "_volley_condition";
const AS_LEFT: &str = "_volley_left";
const AS_RIGHT: &str = "_volley_right";
pub const GUARDS: [&str; 3] = [AS_CONDITION, AS_LEFT, AS_RIGHT];

/// The keywords after which a value stands that no operator binds more tightly.
const LOOSE_WORDS: [&str; 6] = ["and", "or", "not", "if", "elif", "else"];

pub fn install(environment: &mut Environment<'static>) {
    environment.add_filter("bool", to_bool);
    environment
        .add_filter(AS_CONDITION, |value: &Jinja| refuse_false_text(value).map(|()| value.clone()));
    environment.add_filter(AS_LEFT, |value: &Jinja| {
        tracking::note_left_operand(value.kind());
        value.clone()
    });
    environment.add_filter(AS_RIGHT, |value: &Jinja| {
        let scalars = [ValueKind::Number, ValueKind::String, ValueKind::None];
        match (tracking::take_left_operand(), value.kind()) {
            (Some(left), right) if left != right && [left, right].iter().all(|it| scalars.contains(it)) => {
                Err(problem(
                    format!("there is no order between {left} and {right}"),
                    "read text with `| int` or `| float`, and replace a null with `| default(0, true)`",
                ))
            }
            _ => Ok(value.clone()),
        }
    });
}

fn without_secrecy(value: &Jinja) -> Jinja {
    match unwrap_rich(value) {
        Some(Value::Sensitive(inner)) => to_jinja(inner),
        _ => value.clone(),
    }
}

/// The filter `bool`.
fn to_bool(value: &Jinja) -> Result<bool, Error> {
    let value = without_secrecy(value);
    let flag = match value.kind() {
        ValueKind::Undefined => return Err(minijinja::ErrorKind::UndefinedError.into()),
        ValueKind::None | ValueKind::Bool => Some(value.is_true()),
        ValueKind::String | ValueKind::Number => read_flag(&value.to_string()),
        _ => None,
    };
    flag.ok_or_else(|| {
        problem(
            format!("this {} is neither true nor false", value.kind()),
            "`bool` reads true, yes, on or 1; and false, no, off or 0",
        )
    })
}

/// For a value that is about to be tested.
pub fn refuse_false_text(value: &Jinja) -> Result<(), Error> {
    match without_secrecy(value).as_str().and_then(false_word) {
        Some(word) => Err(problem(
            format!("this tests the text '{word}', and any text counts as true"),
            FALSE_TEXT_HINT,
        )),
        None => Ok(()),
    }
}

/// The filters to put into a text, each with its offset.
pub fn guards(tokens: &[(Token, Span)]) -> Vec<(usize, &'static str)> {
    let words = Vec::from_iter(tokens.iter().map(|(token, _)| token));
    let before = |index: usize| tokens[index - 1].1.end_offset as usize;
    let mut guards = Vec::new();
    // For the tag and each open bracket: whether this is the condition of an `if`.
    let mut conditions = vec![false];
    for index in 0..words.len() {
        let keyword = keyword_at(&words, index);
        match (words[index], keyword) {
            (Token::VariableStart | Token::BlockStart, _) => conditions = vec![false],
            (token, _) if opens(token) => conditions.push(false),
            (token, _) if closes(token) => drop(conditions.pop()),
            (Token::Comma, _) | (_, Some("if" | "elif" | "else")) => {
                conditions.pop();
                conditions.push(matches!(keyword, Some("if" | "elif")));
            }
            (Token::Colon | Token::Assign, _) | (_, Some(_)) => {}
            _ => continue,
        }
        if closes(words[index]) {
            continue;
        }
        let Some(end) = end_of_value(&words, index + 1) else { continue };
        if ends_an_operand(&words, end) {
            // Outside a condition, `a or b` chooses a value, which may well be the text `no`.
            let is_tested = conditions.last() == Some(&true)
                || keyword == Some("not")
                || keyword_at(&words, end) == Some("and");
            guards.extend(is_tested.then(|| (before(end), AS_CONDITION)));
        } else if let Some(Token::Lt | Token::Lte | Token::Gt | Token::Gte) = words.get(end)
            && let Some(right_end) = end_of_value(&words, end + 1)
            && ends_an_operand(&words, right_end)
        {
            guards.extend([(before(end), AS_LEFT), (before(right_end), AS_RIGHT)]);
        }
    }
    guards
}

/// The word at `index`, if it is one of `LOOSE_WORDS` and is no member's or test's name.
fn keyword_at<'a>(words: &[&Token<'a>], index: usize) -> Option<&'a str> {
    let is_a_name = matches!(words.get(index.checked_sub(1)?)?, Token::Dot | Token::Ident("is"));
    match words.get(index)? {
        Token::Ident(word) if !is_a_name && LOOSE_WORDS.contains(word) => Some(word),
        _ => None,
    }
}

fn opens(token: &Token) -> bool {
    matches!(token, Token::ParenOpen | Token::BracketOpen | Token::BraceOpen)
}

fn closes(token: &Token) -> bool {
    matches!(token, Token::ParenClose | Token::BracketClose | Token::BraceClose)
}

/// Whether the value before `index` is all of an operand of `and`, `or`, `not` or `if`.
fn ends_an_operand(words: &[&Token], index: usize) -> bool {
    match words.get(index) {
        Some(Token::VariableEnd | Token::BlockEnd | Token::Comma | Token::Colon) => true,
        Some(token) if closes(token) => true,
        _ => keyword_at(words, index).is_some_and(|word| word != "not"),
    }
}

/// The index after a value such as `a.b[0] | f(1)` or `(a or b)` that starts at `start`.
fn end_of_value(words: &[&Token], start: usize) -> Option<usize> {
    let mut end = match words.get(start)? {
        Token::Ident(word) if *word == "in" || LOOSE_WORDS.contains(word) => return None,
        Token::Ident(_) | Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Float(_) => {
            start + 1
        }
        Token::ParenOpen | Token::BracketOpen => start,
        _ => return None,
    };
    loop {
        end = match words.get(end..)? {
            [Token::Dot | Token::Pipe, _, ..] => end + 2,
            [Token::ParenOpen | Token::BracketOpen, ..] => end_of_brackets(words, end)?,
            _ => return Some(end),
        };
    }
}

fn end_of_brackets(words: &[&Token], start: usize) -> Option<usize> {
    let mut depth = 0;
    let last = words[start..].iter().position(|token| {
        depth += i32::from(opens(token)) - i32::from(closes(token));
        depth == 0
    });
    Some(start + last? + 1)
}
