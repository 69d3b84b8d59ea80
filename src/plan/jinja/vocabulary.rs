//! The filters, tests and methods that there are. minijinja itself would notice a wrong name only
//! on reaching it, half way through the plan.

use std::ops::Range;

use minijinja::machinery::{self, Token};
use minijinja::{Value as Jinja, context};

use super::environment::{environment, problem};
use super::{Purpose, range};
use crate::model::{Error, Errors, Result, Span, did_you_mean, kind};

/// minijinja does not list its own, so these are the ones to suggest.
const COMMON_FILTERS: &str = "abs bool default dictsort first float indent int items join last length \
    lines list lower map max min quote reject rejectattr replace reverse round select selectattr \
    sort split string sum title tojson trim unique unwrap upper";
const COMMON_TESTS: &str = "boolean defined endingwith equalto integer iterable mapping none \
    number sequence startingwith string undefined";
/// Of a step's results, and of `loop`.
pub const METHODS: [&str; 3] = ["find", "cycle", "changed"];
const FILTER: &str = "filter";
const TEST: &str = "test";

pub fn check_filters_and_tests(
    tokens: &[(Token, machinery::Span)],
    locate: impl Fn(Range<usize>) -> Span,
) -> Result<()> {
    use Token::{BlockStart, Comma, Ident, ParenClose, ParenOpen, Pipe, Str};
    let words = Vec::from_iter(tokens.iter().map(|(token, _)| token));
    let mut mistakes = Errors::default();
    let mut check = |noun, name, index: usize| {
        mistakes.extend(unknown(noun, name).map(|it| it.at(&locate(range(&tokens[index].1)))));
    };
    for index in 0..words.len() {
        match words[index..] {
            [Pipe, Ident(name), ..] => check(FILTER, name, index + 1),
            [BlockStart, Ident("filter"), Ident(name), ..] => check(FILTER, name, index + 2),
            [Ident("is"), Ident("not"), Ident(name), ..] => check(TEST, name, index + 2),
            [Ident("is"), Ident(name), ..] => check(TEST, name, index + 1),
            _ => {}
        }
        let [Pipe, Ident(filter), ParenOpen, ref arguments @ ..] = words[index..] else { continue };
        match (named_by(filter), arguments) {
            (Some((noun, 1)), [Str(name), Comma | ParenClose, ..]) => check(noun, name, index + 3),
            (Some((noun, 2)), [Str(_), Comma, Str(name), Comma | ParenClose, ..]) => {
                check(noun, name, index + 5)
            }
            _ => {}
        }
    }
    mistakes.finish()
}

/// For a name that a filter is given only as it runs.
pub fn check_arguments(filter: &str, arguments: &[Jinja]) -> Result<(), minijinja::Error> {
    let wrong =
        named_by(filter).and_then(|(noun, index)| unknown(noun, arguments.get(index)?.as_str()?));
    wrong.map_or(Ok(()), |it| Err(problem(&it.msg, it.hint.as_deref().unwrap_or_default())))
}

/// What one of a filter's arguments names, and which. Its input is the argument 0.
fn named_by(filter: &str) -> Option<(&'static str, usize)> {
    match filter {
        "map" => Some((FILTER, 1)),
        "select" | "reject" => Some((TEST, 1)),
        "selectattr" | "rejectattr" => Some((TEST, 2)),
        _ => None,
    }
}

fn unknown(noun: &str, name: &str) -> Option<Error> {
    let (question, common) = match noun {
        FILTER => ("name is filter", COMMON_FILTERS),
        _ => ("name is test", COMMON_TESTS),
    };
    let question = environment(Purpose::Showing).compile_expression(question).ok()?;
    (!question.eval(context! { name }).ok()?.is_true()).then(|| {
        Error::new(kind::INVALID_PLAN, format!("there is no {noun} named '{name}'")).hint(
            did_you_mean(
                name,
                common.split(' '),
                format!("docs/reference/plans.md lists the {noun}s"),
            ),
        )
    })
}

pub fn no_method(name: &str) -> Error {
    let hint = match instead_of_method(name) {
        Some(other) => format!("Python's methods are not there; write `{other}`"),
        None => "a member needs no brackets, and a filter follows a `|`; docs/reference/plans.md lists both"
            .into(),
    };
    Error::new(kind::EVALUATION, format!("there is no method named '{name}'")).hint(hint)
}

/// What does the work of one of Python's.
pub fn instead_of_method(name: &str) -> Option<&'static str> {
    Some(match name {
        "strip" | "lstrip" | "rstrip" => "| trim",
        "split" => "| split(...)",
        "splitlines" => "| lines",
        "lower" => "| lower",
        "upper" => "| upper",
        "title" => "| title",
        "capitalize" => "| capitalize",
        "replace" => "| replace(old, new)",
        "format" => "'%s' | format(...)",
        "join" => "list | join(separator)",
        "startswith" => "is startingwith(...)",
        "endswith" => "is endingwith(...)",
        "items" => "| items",
        "keys" => "| list",
        "values" => "| items | map('last')",
        "get" => "map[key] | default(...)",
        "append" | "extend" => "list + [item]",
        _ => return None,
    })
}
