//! How minijinja is set up for plans, and the functions that Volley adds.

use std::sync::{Arc, LazyLock};

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value as Jinja};

use super::Purpose;
use super::convert::to_jinja;
use super::filters::{self, plain};
use crate::inventory::Inventory;
use crate::model::{Target, Value};

/// Parts the message from the hint in the one string that a minijinja error carries.
pub const HINT: char = '\0';
/// For one expression or template. An instruction costs one, and so do every few dozen bytes made.
const FUEL: u64 = 10_000_000;

pub fn environment(purpose: Purpose) -> &'static Environment<'static> {
    static ACTING: LazyLock<Environment> = LazyLock::new(|| build(Purpose::Acting));
    static SHOWING: LazyLock<Environment> = LazyLock::new(|| build(Purpose::Showing));
    static RENDERING: LazyLock<Environment> = LazyLock::new(|| build(Purpose::Rendering));
    match purpose {
        Purpose::Acting | Purpose::Passing => &ACTING,
        Purpose::Testing | Purpose::Showing => &SHOWING,
        Purpose::Rendering => &RENDERING,
    }
}

fn build(purpose: Purpose) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    let mut syntax = SyntaxConfig::builder();
    syntax.keep_trailing_newline(true);
    if purpose != Purpose::Rendering {
        // A plan has no Jinja comments, since `{#` is how a shell takes a length: `${#list}`.
        syntax.comment_delimiters("\0#", "#\0");
    }
    environment.set_syntax(syntax.build().unwrap_or_default());
    environment.set_formatter(move |out, _, value| {
        Ok(write!(out, "{}", filters::as_text(value, purpose)?)?)
    });
    filters::install(&mut environment, purpose);
    environment.remove_global("debug");
    // Its assignments outlive a loop, so it could nest a value deeply enough to overflow the stack.
    environment.remove_global("namespace");
    environment
}

pub fn problem(msg: impl std::fmt::Display, hint: &str) -> Error {
    Error::new(ErrorKind::InvalidOperation, format!("{msg}{HINT}{hint}"))
}

/// `get_targets` and `get_target`.
pub fn inventory_functions(inventory: &Arc<Inventory>) -> [Jinja; 2] {
    let (for_many, for_one) = (inventory.clone(), inventory.clone());
    let wrap = |target: &Arc<Target>| to_jinja(&Value::Target(target.clone()));
    [
        Jinja::from_function(move |spec: &Jinja| {
            Ok::<_, Error>(Jinja::from_iter(select(&for_many, spec)?.iter().map(wrap)))
        }),
        Jinja::from_function(move |spec: &Jinja| match select(&for_one, spec)?.as_slice() {
            [only] => Ok(wrap(only)),
            others => Err(problem(
                format!("that names {} targets, not one", others.len()),
                "use get_targets",
            )),
        }),
    ]
}

fn select(inventory: &Inventory, spec: &Jinja) -> Result<Vec<Arc<Target>>, Error> {
    let selected = plain(spec)?.target_names().and_then(|names| inventory.look_up(&names));
    selected.map_err(|error| problem(&error.msg, error.hint.as_deref().unwrap_or_default()))
}
