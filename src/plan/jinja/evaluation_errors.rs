//! Carries hints through minijinja's errors, and turns those errors into Volley's own.

use minijinja::ErrorKind;

use super::operands::remove_guards;
use super::vocabulary::unknown_method_error;
use crate::model::{Error, kind};

/// A minijinja error carries one string. This character separates the message from the hint in it.
const HINT_SEPARATOR: char = '\0';
const DEFAULT_HINT: &str = "`volley manual jinja` describes the filters, tests and functions";
/// The hint for an undefined value of which no more is known.
pub const UNDEFINED_HINT: &str = "check the spelling, or allow for it with `| default(...)`; outside \
    a rollout, a step has a result for each target, as in `step.first.stdout`";

/// Returns an error for a filter or a function to fail with. `explain_evaluation_error` later
/// recovers the hint from it.
pub fn jinja_error(msg: impl std::fmt::Display, hint: &str) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, format!("{msg}{HINT_SEPARATOR}{hint}"))
}

/// Converts one of Volley's errors into one for a filter or a function to fail with.
pub fn as_jinja_error(error: Error) -> minijinja::Error {
    jinja_error(&error.msg, error.hint.as_deref().unwrap_or(DEFAULT_HINT))
}

/// Converts the error from checking a call's arguments as they are written.
pub fn explain_argument_error(error: &minijinja::Error) -> Error {
    let detail = error.detail().unwrap_or_default();
    let (msg, hint) = detail.split_once(HINT_SEPARATOR).unwrap_or((detail, DEFAULT_HINT));
    Error::new(kind::INVALID_PLAN, msg).hint(hint)
}

/// Returns a hint for an evaluation that failed at an undefined value, if `lookup` has given it one
/// for the environment variable `unset_variable`.
pub fn hint_of_unset_variable(
    error: &minijinja::Error,
    unset_variable: Option<&str>,
) -> Option<String> {
    let name = unset_variable.filter(|_| error.kind() == ErrorKind::UndefinedError)?;
    Some(format!("${name} is empty or not set; export it, or add `| default(...)`"))
}

/// Converts the error from evaluating `source` into one that quotes the expression at fault.
/// `fallback` is what to quote if the error points at nothing useful in `source`.
pub fn explain_evaluation_error(error: &minijinja::Error, source: &str, fallback: &str) -> Error {
    // Only a member or an index is worth quoting by itself. The name of a filter does not say what
    // was wrong with its input.
    let quoted = error
        .range()
        .and_then(|range| source.get(range))
        .map(remove_guards)
        .filter(|part| part.contains(['.', '[']) && !part.contains("_volley_"))
        .unwrap_or_else(|| remove_guards(fallback));
    let quoted = quoted.trim();
    let (msg, hint) = match (error.kind(), error.detail()) {
        (ErrorKind::UndefinedError, _) => {
            (format!("undefined value in `{quoted}`"), UNDEFINED_HINT)
        }
        (ErrorKind::OutOfFuel, _) => {
            ("the expression does too much work".into(), "move the work into a task")
        }
        (ErrorKind::UnknownMethod, Some(detail))
            if let Some((_, name)) = detail.rsplit_once(" no method named ") =>
        {
            let hint = unknown_method_error(name).hint.clone();
            return Error::new(kind::EVALUATION, format!("`{quoted}`: {detail}")).hint_if(hint);
        }
        (_, Some(detail)) => {
            let (msg, hint) = detail.split_once(HINT_SEPARATOR).unwrap_or((detail, DEFAULT_HINT));
            (format!("`{quoted}`: {msg}"), hint)
        }
        (other, None) => (format!("`{quoted}`: {other}"), DEFAULT_HINT),
    };
    Error::new(kind::EVALUATION, msg).hint(hint)
}
