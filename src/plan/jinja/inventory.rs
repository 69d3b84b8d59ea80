//! Evaluates the Jinja in an Ansible inventory's variables, with the filters that templates have.
//!
//! The message of each error here is written to follow the variable's name. It quotes none of the
//! variable's text, which may hold a password.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use minijinja::machinery::Token;
use minijinja::{Environment, ErrorKind, Value as Jinja};

use super::backslashes::{Origin, pattern_strings, refuse_doubled};
use super::convert::{Converted, to_value};
use super::environment::environment;
use super::tokens::{byte_range, check_tag_lengths, possible_variables, tokenize};
use super::variables::EvaluationContext;
use super::{Purpose, operands, tracking};
use crate::inventory::UNSET;
use crate::model::{Error, Result, Span, Unknown, Value, Workstation, kind};

/// The environment of template files, except that it drops the line end after a `{% %}`, as Ansible
/// does.
static ANSIBLE_ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = environment(Purpose::Rendering).clone();
    let syntax = environment.syntax().to_builder().trim_blocks(true).build();
    environment.set_syntax(syntax.unwrap_or_default());
    environment
});

/// Evaluates the text of one inventory variable. Text that is one `{{ }}` keeps its value's type.
///
/// `host_variable` returns the host's other variables. If the text reads one that is unknown, its
/// own value is unknown too.
pub fn evaluate_inventory_variable(
    text: &str,
    workstation: &Arc<Workstation>,
    host_variable: &mut dyn FnMut(&str) -> Option<Value>,
) -> Result<Value> {
    let tokens = tokenize(text, Purpose::Rendering);
    check_tag_lengths(&tokens, &Span::nowhere("")).map_err(|_| unsupported("it is too long"))?;
    // Ansible keeps a backslash in quotes as it is, where minijinja would start an escape. Only
    // those of a pattern are protected from that.
    let patterns = pattern_strings(&tokens, Origin::Inventory);
    refuse_doubled(text, &tokens, Origin::Inventory, |_| Span::nowhere(""))
        .map_err(|_| unsupported("a pattern has a doubled backslash"))?;
    let has_backslash = tokens.iter().enumerate().any(|(index, (token, span))| {
        matches!(token, Token::Str(_) | Token::String(_))
            && !patterns.contains_key(&index)
            && text.get(byte_range(span)).is_some_and(|quoted| quoted.contains('\\'))
    });
    if has_backslash {
        return Err(unsupported("it has a backslash in quotes"));
    }
    let has_fallback = tokens
        .iter()
        .any(|(token, _)| matches!(token, Token::Ident("default" | "d" | "or" | "if")));
    let lookup = Converted::Known(lookup_function(workstation.clone(), has_fallback));
    let mut variables = HashMap::from([("lookup".to_owned(), lookup)]);
    let mut unset_names = Vec::new();
    for name in possible_variables(&tokens).filter(|name| *name != "lookup") {
        if let Some(value) = host_variable(name) {
            variables.insert(name.to_owned(), Converted::new(&value));
        } else {
            unset_names.push(name);
        }
    }

    let guarded = operands::insert_guards(text, &tokens, Origin::Inventory);
    let context = Jinja::from_object(EvaluationContext(variables));
    let (outcome, record) = tracking::track(|| {
        let value = match sole_expression(&guarded) {
            Some(expression) => {
                ANSIBLE_ENVIRONMENT.compile_expression(expression)?.eval(context)?
            }
            None => ANSIBLE_ENVIRONMENT.render_str(&guarded, context)?.into(),
        };
        to_value(&value)
    });
    match record.read_unknown.or(record.nested_unknown) {
        Some(unknown) => Ok(Value::Unknown(unknown)),
        None => outcome.map_err(|error| explain_error(&error, text, &unset_names)),
    }
}

/// Returns what is between the braces, if the text is exactly one `{{ }}`.
fn sole_expression(text: &str) -> Option<&str> {
    let tokens = tokenize(text, Purpose::Rendering);
    let ends = tokens.iter().filter(|(token, _)| matches!(token, Token::VariableEnd)).count();
    match tokens.as_slice() {
        // This text has not been compiled yet. Its tokens stop at a syntax error, which may come
        // after the expression, so the closing braces must be at the very end.
        [(Token::VariableStart, open), .., (Token::VariableEnd, close)]
            if ends == 1 && byte_range(close).end == text.len() =>
        {
            text.get(byte_range(open).end..byte_range(close).start)
        }
        _ => None,
    }
}

/// Returns Ansible's `lookup`, of which only the `env` plugin is supported.
///
/// For Ansible, an environment variable that is not set is empty text. Here it is unknown unless
/// the expression `has_fallback`, so that `{{ lookup('env', 'BASE') }}/logs` cannot become `/logs`.
fn lookup_function(workstation: Arc<Workstation>, has_fallback: bool) -> Jinja {
    Jinja::from_function(move |plugin: &str, name: &str| {
        let is_env = ["env", "ansible.builtin.env"].contains(&plugin);
        let cause = match workstation.var(name) {
            _ if !is_env => unsupported(&format!("it uses the lookup '{plugin}'")),
            Some(value) => return Jinja::from(value),
            None if has_fallback => return Jinja::from(""),
            None => Error::new(kind::UNSUPPORTED, format!("needs ${name}, which is not set"))
                .detail(UNSET, name)
                .hint("export it"),
        };
        tracking::record_read(&Arc::new(Unknown::unreadable(cause)));
        Jinja::UNDEFINED
    })
}

/// Converts an error from evaluating `text`. `unset_names` are the words of the text that name none
/// of the host's variables.
fn explain_error(error: &minijinja::Error, text: &str, unset_names: &[&str]) -> Error {
    let undeclared = ANSIBLE_ENVIRONMENT
        .template_from_str(text)
        .map(|template| template.undeclared_variables(false))
        .unwrap_or_default();
    let missing = Vec::from_iter(unset_names.iter().filter(|name| undeclared.contains(**name)));
    let failed_code = error.range().and_then(|range| text.get(range)).unwrap_or_default();
    let likeliest =
        missing.iter().find(|name| failed_code.starts_with(***name)).or(missing.first());
    match (error.kind(), likeliest, error.detail()) {
        (ErrorKind::UndefinedError, Some(name), _) => {
            let msg = format!("needs '{name}', which the inventory does not set");
            Error::new(kind::UNSUPPORTED, msg).hint("set it for this host or for one of its groups")
        }
        (ErrorKind::UnknownFilter | ErrorKind::UnknownTest, _, Some(detail)) => unsupported(detail),
        (other, ..) => unsupported(&other.to_string()),
    }
}

fn unsupported(reason: &str) -> Error {
    let msg = format!("holds Jinja that Volley cannot evaluate ({reason})");
    Error::new(kind::UNSUPPORTED, msg)
        .hint("write the value itself, or tag it !unsafe if its braces are plain text")
}
