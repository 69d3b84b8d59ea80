//! Finds Jinja in text that is never evaluated as Jinja, where the braces would be sent as they
//! are.

use super::tokens::locate;
use crate::model::{Error, Span};
use crate::plan::invalid_plan;
use crate::puppet::eval_error;

// These can follow a variable in Jinja, as can a member or an index.
const OPERATORS: [char; 12] = ['}', '%', '|', '~', '+', '-', '*', '/', '=', '!', '<', '>'];
const OPERATOR_KEYWORDS: [&str; 6] = ["and", "if", "in", "is", "not", "or"];

/// One of the plan's variables, found inside Jinja's braces in text that is not evaluated as Jinja.
pub struct UnevaluatedJinja {
    name: String,
    span: Span,
}

/// Finds the first braces in `text` whose content starts with one of the plan's variables. Other
/// braces are likely to be meant for a program, as in `docker inspect -f '{{json .State}}'`.
pub fn unevaluated_jinja(
    text: &str,
    span: &Span,
    is_variable: impl Fn(&str) -> bool,
) -> Option<UnevaluatedJinja> {
    text.match_indices('{').find_map(|(offset, _)| {
        let expression = expression_after(&text[offset + 1..])?;
        let (name, rest) = split_word(expression);
        let is_use = rest.starts_with(['.', '['])
            || rest.trim_start().starts_with(OPERATORS)
            || OPERATOR_KEYWORDS.contains(&split_word(rest.trim_start()).0);
        (is_use && is_variable(name)).then(|| {
            let start = text.len() - expression.len();
            let span = locate(text, start..start + name.len(), span);
            UnevaluatedJinja { name: name.to_owned(), span }
        })
    })
}

/// Takes the text after a `{`. If that opens a `{{ }}`, an `if` or a `for`, returns the rest of the
/// text from the tag's first value on.
fn expression_after(text: &str) -> Option<&str> {
    let inside = text.strip_prefix(['{', '%'])?.trim_start_matches('-').trim_start();
    let expression = match (text.starts_with('%'), split_word(inside)) {
        (false, _) => inside,
        (true, ("if" | "elif", condition)) => condition.trim_start(),
        (true, ("for", rest)) => {
            let is_in_loop_variables = |c: char| is_word_char(c) || c == ',';
            let rest = rest.trim_start().trim_start_matches(is_in_loop_variables);
            rest.trim_start().strip_prefix("in ")?.trim_start()
        }
        (true, _) => return None,
    };
    Some(expression.strip_prefix("not ").map_or(expression, str::trim_start))
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Splits text into its first word, which may be empty, and the rest.
fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_word_char(c)).unwrap_or(text.len()))
}

impl UnevaluatedJinja {
    /// Returns the error for braces in a YAML plan in Bolt's syntax.
    pub fn error_in_yaml(&self) -> Error {
        invalid_plan(self.message("this plan has Bolt's syntax"), &self.span).hint(format!(
            "start the plan with `syntax: jinja`, or write \"${{{}}}\" in double quotes; to send \
             the braces, put the text in single quotes inside a | block",
            self.name
        ))
    }

    /// Returns the error for braces in a parameter's default.
    pub fn error_in_default(&self) -> Error {
        invalid_plan(self.message("a default is never evaluated"), &self.span)
            .hint("make the parameter Optional, and work its value out in an `eval` step")
    }

    /// Returns the error for braces in a string of Puppet code.
    pub fn error_in_puppet(&self) -> Error {
        let hint = format!(
            "write \"${{{}}}\" in double quotes; to send the braces, put the text in a variable \
             first",
            self.name
        );
        eval_error(self.message("this is Puppet code"), hint).at(&self.span)
    }

    fn message(&self, reason: &str) -> String {
        format!("the braces around '{}' are plain text, as {reason}", self.name)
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
