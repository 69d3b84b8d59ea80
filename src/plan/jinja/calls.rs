//! Finds the calls of Ansible's filters and tests and of `lookup`, and checks their arguments as far
//! as those are written out. A bad pattern is thus found before the first step.

use std::ops::Range;

use minijinja::machinery::Token;

use super::ansible::{self, Function, LOOKUP};
use super::backslashes::{self, Origin};
use super::evaluation_errors::explain_argument_error;
use super::tokens::{SpannedToken, byte_range, tokenize};
use super::vocabulary::{FunctionKind, function_argument_of};
use crate::model::{Errors, Result, Span, Value};

/// One place where a text calls a filter, a test or `lookup`.
pub struct CallSite<'a> {
    pub name: &'a str,
    /// Which of the two it is, or `None` for `lookup`.
    kind: Option<FunctionKind>,
    /// The index of the token that has the name.
    name_index: usize,
    /// The indexes of each argument's tokens. The input is not among them.
    pub arguments: Vec<Range<usize>>,
}

/// Returns all the calls, including those that a filter such as `map` makes of a function whose
/// name it is given.
pub fn find_calls<'a>(spanned: &[SpannedToken<'a>]) -> Vec<CallSite<'a>> {
    use FunctionKind::{Filter, Test};
    use Token::{BlockStart, Dot, Ident, ParenOpen, Pipe, Str};
    let tokens = Vec::from_iter(spanned.iter().map(|(token, _)| token));
    let mut calls = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let Ident(name) = token else { continue };
        let next = tokens.get(index + 1);
        let kind = match tokens[..index] {
            [.., Pipe] | [.., BlockStart, Ident("filter")] => Some(Filter),
            [.., Ident("is")] | [.., Ident("is"), Ident("not")] => Some(Test),
            [.., Dot] => continue,
            _ if *name == LOOKUP && matches!(next, Some(ParenOpen)) => None,
            _ => continue,
        };
        let arguments = match (kind, next) {
            (_, Some(ParenOpen)) => split_arguments(&tokens, index + 2),
            // A test may have one argument without brackets.
            (Some(Test), Some(Str(_) | Token::String(_))) => {
                Vec::from_iter(std::iter::once(index + 1..index + 2))
            }
            (Some(Test), _) => continue,
            _ => Vec::new(),
        };
        if let Some((inner_kind, position)) = function_argument_of(name)
            && let Some(argument) = arguments.get(position - 1)
            && let [Str(inner)] = tokens[argument.clone()]
        {
            calls.push(CallSite {
                name: inner,
                kind: Some(inner_kind),
                name_index: argument.start,
                arguments: arguments[position..].to_vec(),
            });
        }
        calls.push(CallSite { name, kind, name_index: index, arguments });
    }
    calls
}

/// Returns the indexes of each argument in the list that begins at `start`, after its bracket.
fn split_arguments(tokens: &[&Token], mut start: usize) -> Vec<Range<usize>> {
    let mut arguments = Vec::new();
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate().skip(start) {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose if depth > 0 => depth -= 1,
            Token::Comma if depth == 0 => {
                arguments.push(start..index);
                start = index + 1;
            }
            Token::ParenClose | Token::VariableEnd | Token::BlockEnd => {
                arguments.extend((start < index).then_some(start..index));
                break;
            }
            _ => {}
        }
    }
    arguments
}

/// Fails if any call has arguments that cannot be right. `locate` finds a range of the text in its
/// file.
pub fn check_calls(
    text: &str,
    tokens: &[SpannedToken],
    origin: Origin,
    locate: impl Fn(Range<usize>) -> Span,
) -> Result<()> {
    let mut errors = Errors::default();
    errors.take(backslashes::refuse_doubled(text, tokens, origin, &locate));
    // This text has the same tokens, but with the strings that the functions will be given.
    let protected = backslashes::protect(text, tokens, origin);
    let evaluated = tokenize(&protected, origin.purpose());
    for call in find_calls(&evaluated) {
        if let Err(error) = call.check(&evaluated)
            && let Some((_, span)) = tokens.get(call.name_index)
        {
            errors.add(explain_argument_error(&error).at(&locate(byte_range(span))));
        }
    }
    errors.finish()
}

impl CallSite<'_> {
    fn check(&self, tokens: &[SpannedToken]) -> Result<(), minijinja::Error> {
        let mut positional = Vec::new();
        let mut named = Vec::new();
        for argument in &self.arguments {
            match &tokens[argument.clone()] {
                // What `*list` or `**map` stands for is not known yet.
                [(Token::Mul | Token::Pow, _), ..] => return Ok(()),
                [(Token::Ident(name), _), (Token::Assign, _), value @ ..] => {
                    named.push((name.to_string(), literal(value)))
                }
                value => positional.push(literal(value)),
            }
        }
        let has_name = |function: &&Function| function.name == self.name;
        let function = match self.kind {
            Some(FunctionKind::Filter) => ansible::filters().find(has_name),
            Some(FunctionKind::Test) => ansible::tests().find(has_name),
            None if defines_lookup(tokens) => None,
            None => return ansible::check_lookup_call(positional, named),
        };
        function.map_or(Ok(()), |function| function.check_call(positional, named))
    }
}

/// Returns whether the text has a macro of its own by that name.
fn defines_lookup(tokens: &[SpannedToken]) -> bool {
    tokens.array_windows().any(|[(before, _), (token, _)]| {
        matches!(token, Token::Ident(LOOKUP))
            && matches!(before, Token::Ident("macro" | "import" | "as"))
    })
}

/// Returns the value of an argument that is one string or one number.
fn literal(tokens: &[SpannedToken]) -> Option<Value> {
    match tokens {
        [(Token::Str(text), _)] => Some((*text).into()),
        [(Token::String(text), _)] => Some(Value::String(text.to_string())),
        [(Token::Int(number), _)] => i64::try_from(*number).ok().map(Value::Integer),
        [(Token::Float(number), _)] => Some(Value::Float(*number)),
        _ => None,
    }
}
