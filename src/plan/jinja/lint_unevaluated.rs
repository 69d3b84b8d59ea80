//! Finds Jinja in text that is never evaluated as Jinja, where the braces would be sent as they are.

use super::locate;
use crate::model::{Error, Span};
use crate::plan::syntax::parse::invalid;
use crate::puppet::eval_error;

/// What may follow a variable, apart from a member or an index.
const OPERATORS: [char; 12] = ['}', '%', '|', '~', '+', '-', '*', '/', '=', '!', '<', '>'];
const OPERATOR_WORDS: [&str; 6] = ["and", "if", "in", "is", "not", "or"];

/// A variable of the plan that stands in Jinja's braces.
pub struct Unevaluated {
    name: String,
    place: Span,
}

/// The first braces in `text` that start with a variable that `exists`. Others are likely to be
/// meant for a program, as in `docker inspect -f '{{json .State}}'`.
pub fn unevaluated_jinja(
    text: &str,
    place: &Span,
    exists: impl Fn(&str) -> bool,
) -> Option<Unevaluated> {
    text.match_indices('{').find_map(|(at, _)| {
        let expression = expression_after(&text[at + 1..])?;
        let (name, rest) = split_word(expression);
        let is_use = rest.starts_with(['.', '['])
            || rest.trim_start().starts_with(OPERATORS)
            || OPERATOR_WORDS.contains(&split_word(rest.trim_start()).0);
        (is_use && exists(name)).then(|| {
            let start = text.len() - expression.len();
            let place = locate(text, start..start + name.len(), place);
            Unevaluated { name: name.to_owned(), place }
        })
    })
}

/// For the text after a `{`: where the first value of a `{{ }}`, an `if` or a `for` starts.
fn expression_after(text: &str) -> Option<&str> {
    let inside = text.strip_prefix(['{', '%'])?.trim_start_matches('-').trim_start();
    let expression = match (text.starts_with('%'), split_word(inside)) {
        (false, _) => inside,
        (true, ("if" | "elif", condition)) => condition.trim_start(),
        (true, ("for", rest)) => {
            let is_of_a_name = |c: char| is_in_word(c) || c == ',';
            let rest = rest.trim_start().trim_start_matches(is_of_a_name);
            rest.trim_start().strip_prefix("in ")?.trim_start()
        }
        (true, _) => return None,
    };
    Some(expression.strip_prefix("not ").map_or(expression, str::trim_start))
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()))
}

impl Unevaluated {
    pub fn error_in_yaml(&self) -> Error {
        invalid(self.message("this plan has Bolt's syntax"), &self.place).hint(format!(
            "start the plan with `syntax: jinja`, or write \"${{{}}}\" in double quotes; to send \
             the braces, put the text in single quotes inside a | block",
            self.name
        ))
    }

    pub fn error_in_default(&self) -> Error {
        invalid(self.message("a default is never evaluated"), &self.place)
            .hint("make the parameter Optional, and work its value out in an `eval` step")
    }

    pub fn error_in_puppet(&self) -> Error {
        let hint = format!(
            "write \"${{{}}}\" in double quotes; to send the braces, put the text in a variable \
             first",
            self.name
        );
        eval_error(self.message("this is Puppet code"), hint).at(&self.place)
    }

    fn message(&self, why: &str) -> String {
        format!("the braces around '{}' are plain text, as {why}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_found(text: &str) -> bool {
        unevaluated_jinja(text, &Span::nowhere("test"), |name| ["v", "json"].contains(&name))
            .is_some()
    }

    #[test]
    fn finds_the_plans_variables_and_leaves_the_braces_of_other_programs() {
        let jinja = ["a{{v}}", "{{- v -}}", "{{ v.x }}", "{{ v + 1 }}", "{{ v or 'é' }}"];
        let blocks = ["{{ not v }}", "{% if v %}a{% endif %}", "{%- for x in v %}"];
        for text in jinja.into_iter().chain(blocks) {
            assert!(is_found(text), "{text}");
        }
        for text in ["{{json .State}}", "{{.v}}", "{{ other }}", "{{", "{%", "${v}", "{v}", "{%v}"]
        {
            assert!(!is_found(text), "{text}");
        }
    }
}
