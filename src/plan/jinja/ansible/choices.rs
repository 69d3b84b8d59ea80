//! The filters that pass one of their values on unchanged: `ternary` and `mandatory`.

use minijinja::{ErrorKind, Value as Jinja};

use super::Body::Chooses;
use super::{Arguments, Function, Purpose, Result};
use crate::plan::jinja::conditions::refuse_false_text;
use crate::plan::jinja::evaluation_errors::jinja_error;

pub const FILTERS: &[Function] = &[
    Function::new("mandatory", "msg", Chooses(mandatory)),
    Function::new("ternary", "true_val! false_val! none_val", Chooses(ternary)),
];

fn mandatory(input: &Jinja, arguments: &Arguments<Jinja>) -> Result<Jinja> {
    match arguments.get("msg") {
        _ if !input.is_undefined() => Ok(input.clone()),
        Some(message) => {
            let message = Purpose::Showing.resolve_secret_markers(&message.to_string())?;
            Err(jinja_error(message, "give it a value"))
        }
        None => Err(ErrorKind::UndefinedError.into()),
    }
}

/// The value that is not chosen may be undefined, as in `(a.b is defined) | ternary(a.b, 0)`.
fn ternary(condition: &Jinja, arguments: &Arguments<Jinja>) -> Result<Jinja> {
    if condition.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    refuse_false_text(condition)?;
    let chosen = match arguments.get("none_val") {
        Some(value) if condition.is_none() && !value.is_none() => Some(value),
        _ => arguments.get(if condition.is_true() { "true_val" } else { "false_val" }),
    };
    Ok(chosen.cloned().unwrap_or(Jinja::UNDEFINED))
}
