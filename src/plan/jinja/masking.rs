//! Renders a template with a mask in place of each `{{ }}` whose value is made from a secret.
//!
//! Searching the text for the secrets would miss `{{ password | hash }}`. So the template is rendered
//! with a call at the start of each `{{ }}`, and what has revealed a secret since then is masked. A
//! secret that is revealed anywhere else, as in `{% set %}`, may be in any of the template's own
//! variables, and from then on whatever names one of those is masked too.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use minijinja::Environment;
use minijinja::machinery::Token;

use super::free_variables::{IMPLICIT_VARIABLES, OwnNames};
use super::tokens::{byte_range, tags, tokenize};
use super::{Purpose, SECRET_MARKER, filters, tracking};
use crate::model::REDACTED;

/// The function that is called at the start of each `{{ }}`. It returns false.
const START_OF_TAG: &str = "_volley_start";

/// What is known of secrets at one point of a rendering.
#[derive(Default)]
struct Exposure {
    /// Whether the template's own variables may hold something that is made from a secret.
    has_spread: AtomicBool,
    /// Whether the value that is about to be written depends on none of those variables.
    is_independent: AtomicBool,
}

/// Makes an environment write the secret marker for each value that is made from a secret. Its
/// templates must have gone through `insert_calls`.
pub fn install(environment: &mut Environment<'static>) {
    let exposure = Arc::new(Exposure::default());
    let at_start = exposure.clone();
    environment.add_function(START_OF_TAG, move |is_independent: bool| {
        at_start.has_spread.fetch_or(tracking::take_revealed_secret(), Relaxed);
        at_start.is_independent.store(is_independent, Relaxed);
        false
    });
    environment.set_formatter(move |out, _, value| {
        let text = filters::as_text(value, Purpose::Rendering)?;
        let is_independent = exposure.is_independent.swap(false, Relaxed);
        let may_have_spread = exposure.has_spread.load(Relaxed) && !is_independent;
        if tracking::take_revealed_secret() || may_have_spread {
            Ok(out.write_str(SECRET_MARKER)?)
        } else {
            Ok(write!(out, "{text}")?)
        }
    });
}

/// Turns each `{{ value }}` into `{{ _volley_start(...) or (value) }}`.
pub fn insert_calls(text: &str, own_names: &OwnNames) -> String {
    let is_own = |pair: &[&Token; 2]| match pair {
        [Token::Dot | Token::Pipe, _] => false,
        [_, Token::Ident(name)] => {
            own_names.bound.contains(*name) || IMPLICIT_VARIABLES.contains(name)
        }
        _ => false,
    };
    let tokens = tokenize(text, Purpose::Rendering);
    let mut changed = String::new();
    let mut copied_up_to = 0;
    for tag in tags(&tokens) {
        if let ([Token::VariableStart, ..], [_, first, ..], Some(last)) =
            (&tag.tokens[..], &tag.spans[..], tag.spans.last())
        {
            let value = byte_range(first).start..byte_range(last).end;
            let is_independent = !tag.tokens.array_windows().any(is_own);
            changed += &text[copied_up_to..value.start];
            copied_up_to = value.end;
            changed += &format!("{START_OF_TAG}({is_independent}) or ({})", &text[value]);
        }
    }
    changed + &text[copied_up_to..]
}

/// Returns the marked text with masks for its markers. Returns `None` unless all the rest of it is
/// as in the `real` text, which it is not if the template has done more to a marker than pass it on.
pub fn finish(marked: &str, real: &str) -> Option<String> {
    let pieces = Vec::from_iter(marked.split(SECRET_MARKER));
    let [first, between @ .., last] = &pieces[..] else {
        return (marked == real).then(|| real.to_owned());
    };
    let mut rest = real.strip_prefix(first)?.strip_suffix(last)?;
    for piece in between {
        rest = rest.split_once(piece)?.1;
    }
    Some(marked.replace(SECRET_MARKER, REDACTED))
}
