//! Checks the names of filters, tests and methods. minijinja itself would notice a wrong name only
//! on reaching it, half way through the plan.

use std::ops::Range;

use minijinja::machinery::Token;
use minijinja::{Value as Jinja, context};

use super::environment::environment;
use super::evaluation_errors::jinja_error;
use super::tokens::{SpannedToken, byte_range};
use super::{Purpose, ansible};
use crate::model::{Error, Errors, Result, Span, did_you_mean, kind};

// minijinja cannot list its filters and tests, so these are the ones that hints suggest.
const COMMON_FILTERS: &str = "abs bool default dictsort first float indent int items join last length \
    lines list lower map max min quote reject rejectattr replace reverse round select selectattr \
    sort split string sum title tojson trim unique unwrap upper";
const COMMON_TESTS: &str = "boolean defined endingwith equalto integer iterable mapping none \
    number sequence startingwith string undefined";
/// The methods beside Python's: `find` on a step's results, and the other two on `loop`.
const METHODS: [&str; 3] = ["find", "cycle", "changed"];

/// The two kinds of function that a template names: a filter after `|`, and a test after `is`.
#[derive(Clone, Copy)]
pub enum FunctionKind {
    Filter,
    Test,
}

/// Fails if the tokens name any filter or test that does not exist. `locate` finds a range of the
/// tokenized text in its file.
pub fn check_filters_and_tests(
    tokens: &[SpannedToken],
    locate: impl Fn(Range<usize>) -> Span,
) -> Result<()> {
    use FunctionKind::{Filter, Test};
    use Token::{BlockStart, Comma, Ident, ParenClose, ParenOpen, Pipe, Str};
    let bare = Vec::from_iter(tokens.iter().map(|(token, _)| token));
    let mut errors = Errors::default();
    let mut check = |kind, name, index: usize| {
        if let Some(error) = unknown_function_error(kind, name) {
            errors.add(error.at(&locate(byte_range(&tokens[index].1))));
        }
    };
    for index in 0..bare.len() {
        match bare[index..] {
            [Pipe, Ident(name), ..] => check(Filter, name, index + 1),
            [BlockStart, Ident("filter"), Ident(name), ..] => check(Filter, name, index + 2),
            [Ident("is"), Ident("not"), Ident(name), ..] => check(Test, name, index + 2),
            [Ident("is"), Ident(name), ..] => check(Test, name, index + 1),
            _ => {}
        }
        let [Pipe, Ident(filter), ParenOpen, ref arguments @ ..] = bare[index..] else { continue };
        match (function_argument_of(filter), arguments) {
            (Some((kind, 1)), [Str(name), Comma | ParenClose, ..]) => check(kind, name, index + 3),
            (Some((kind, 2)), [Str(_), Comma, Str(name), Comma | ParenClose, ..]) => {
                check(kind, name, index + 5)
            }
            _ => {}
        }
    }
    errors.finish()
}

/// Fails if a filter such as `map` is given the name of a filter or a test that does not exist.
/// This runs with the filter, and so also sees a name that is computed.
pub fn check_function_argument(filter: &str, arguments: &[Jinja]) -> Result<(), minijinja::Error> {
    if let Some((kind, index)) = function_argument_of(filter)
        && let Some(name) = arguments.get(index).and_then(Jinja::as_str)
        && let Some(error) = unknown_function_error(kind, name)
    {
        return Err(jinja_error(&error.msg, error.hint.as_deref().unwrap_or_default()));
    }
    Ok(())
}

/// For a filter that takes the name of another function, returns that function's kind and the index
/// of the argument. The filter's input is argument 0.
pub fn function_argument_of(filter: &str) -> Option<(FunctionKind, usize)> {
    match filter {
        "map" => Some((FunctionKind::Filter, 1)),
        "select" | "reject" => Some((FunctionKind::Test, 1)),
        "selectattr" | "rejectattr" => Some((FunctionKind::Test, 2)),
        _ => None,
    }
}

/// Returns an error if there is no filter or test of this name. minijinja answers that question
/// only through its tests `is filter` and `is test`.
fn unknown_function_error(function_kind: FunctionKind, name: &str) -> Option<Error> {
    let (noun, query, suggestions) = match function_kind {
        FunctionKind::Filter => ("filter", "name is filter", COMMON_FILTERS),
        FunctionKind::Test => ("test", "name is test", COMMON_TESTS),
    };
    let query = environment(Purpose::Showing).compile_expression(query).ok()?;
    if query.eval(context! { name }).ok()?.is_true() {
        return None;
    }
    let fallback_hint = format!("`volley manual jinja` lists the {noun}s");
    let from_ansible = match function_kind {
        FunctionKind::Filter => Vec::from_iter(ansible::filters().map(|it| it.name)),
        FunctionKind::Test => Vec::from_iter(ansible::tests().map(|it| it.name)),
    };
    let hint = did_you_mean(name, suggestions.split(' ').chain(from_ansible), fallback_hint);
    Some(Error::new(kind::INVALID_PLAN, format!("there is no {noun} named '{name}'")).hint(hint))
}

/// Returns whether any value has a method of this name.
pub fn is_method(name: &str) -> bool {
    METHODS.contains(&name) || ansible::is_method(name)
}

pub fn unknown_method_error(name: &str) -> Error {
    let hint = match replacement_for_python_method(name) {
        Some(replacement) => format!("Volley lacks this method of Python's; write `{replacement}`"),
        None if is_method(name) => "it is a method of another kind of value".into(),
        None => "a member needs no brackets, and a filter follows a `|`; `volley manual jinja` \
                 lists both"
            .into(),
    };
    Error::new(kind::EVALUATION, format!("there is no method named '{name}'")).hint(hint)
}

/// Returns what to write in place of a Python method that Volley lacks.
pub fn replacement_for_python_method(name: &str) -> Option<&'static str> {
    Some(match name {
        "title" => "| title",
        "capitalize" => "| capitalize",
        "format" => "'%s' | format(...)",
        "iteritems" => ".items()",
        "has_key" => "key in map",
        "update" => "| combine(...)",
        "sort" => "| sort",
        "append" | "extend" => "list + [item]",
        _ => return None,
    })
}
