//! Configures minijinja for plans: strict about undefined values, with a limit on work, and with
//! Volley's filters.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};

use super::{Purpose, ansible, filters};

/// The limit on the work of one expression or template. An instruction costs one unit, and so do
/// every few dozen bytes that are produced.
const FUEL: u64 = 10_000_000;

/// Returns the environment for a purpose. Purposes that treat nulls and secrets alike share one.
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

/// Returns the syntax for a purpose. With `trim_blocks`, a line end after a `{% %}` is left out.
pub fn syntax(purpose: Purpose, trim_blocks: bool) -> SyntaxConfig {
    let mut syntax = SyntaxConfig::builder();
    syntax.keep_trailing_newline(true).trim_blocks(trim_blocks);
    if purpose != Purpose::Rendering {
        // A plan has no Jinja comments, since `{#` is how a shell takes a length: `${#list}`.
        syntax.comment_delimiters("\0#", "#\0");
    }
    syntax.build().unwrap_or_default()
}

fn build(purpose: Purpose) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_syntax(syntax(purpose, false));
    environment.set_formatter(move |out, _, value| {
        Ok(write!(out, "{}", filters::as_text(value, purpose)?)?)
    });
    filters::install(&mut environment, purpose);
    ansible::install(&mut environment, purpose);
    environment.remove_global("debug");
    // A namespace's assignments outlive a loop, so a template could use one to nest a value deeply
    // enough to overflow the stack.
    environment.remove_global("namespace");
    environment
}
