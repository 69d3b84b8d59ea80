//! Jinja in a plan that has Bolt's syntax, where it is plain text.

use super::locate;
use crate::model::{Error, Span};
use crate::plan::parse::invalid;

/// The first braces in `text` that start with one of the plan's `names`. Others are likely to be
/// meant for a program, as in `docker inspect -f '{{json .State}}'`.
pub fn stray_jinja(text: &str, place: &Span, names: &[String]) -> Option<Error> {
    text.match_indices("{{").find_map(|(at, _)| {
        let inside = text[at + 2..].trim_start();
        let (name, rest) =
            inside.split_at(inside.find(|c: char| !c.is_alphanumeric() && c != '_')?);
        let is_use = rest.starts_with(['.', '[']) || rest.trim_start().starts_with(['}', '|', '~']);
        (is_use && names.iter().any(|it| it == name)).then(|| {
            let start = text.len() - inside.len();
            let msg = format!(
                "the braces around '{name}' are plain text, as this plan has Bolt's syntax"
            );
            invalid(msg, &locate(text, start..start + name.len(), place)).hint(format!(
                "start the plan with `syntax: jinja`, or write \"${{{name}}}\" in double quotes"
            ))
        })
    })
}
