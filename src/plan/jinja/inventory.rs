//! The Jinja in an Ansible inventory's variables, evaluated with the filters that templates have.
//!
//! An error's message follows the variable's name. It quotes none of the text, which may hold a
//! password.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use minijinja::machinery::Token;
use minijinja::value::Object;
use minijinja::{Environment, ErrorKind, Value as Jinja};

use super::convert::{Converted, from_jinja};
use super::environment::environment;
use super::{Purpose, check_length, operands, range, tokens, tracking, words};
use crate::inventory::UNSET;
use crate::model::{Error, Result, Span, Unknown, Value, Workstation, kind};

const HINT: &str = "write the value itself, or tag it !unsafe if its braces are plain text";

/// Unlike a template here, Ansible drops the line end that follows a `{% %}`.
static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = environment(Purpose::Rendering).clone();
    let syntax = environment.syntax().to_builder().trim_blocks(true).build();
    environment.set_syntax(syntax.unwrap_or_default());
    environment
});

#[derive(Debug)]
struct Context(HashMap<String, Converted>);

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.0.get(key.as_str()?).map(Converted::read)
    }
}

/// Text that is one `{{ }}` keeps its value's type. `variable` gives the host's other variables, of
/// which an unknown one matters only if it is read.
pub fn evaluate_inventory_variable(
    text: &str,
    workstation: &Arc<Workstation>,
    variable: &mut dyn FnMut(&str) -> Option<Value>,
) -> Result<Value> {
    let written = tokens(text, Purpose::Rendering);
    check_length(&written, &Span::nowhere("")).map_err(|_| unsupported("it is too long"))?;
    // Ansible keeps a backslash in quotes as it is, where minijinja would start an escape.
    let has_backslash = written.iter().any(|(token, place)| {
        matches!(token, Token::Str(_) | Token::String(_))
            && text.get(range(place)).is_some_and(|quoted| quoted.contains('\\'))
    });
    if has_backslash {
        return Err(unsupported("it has a backslash in quotes"));
    }
    let bare = Vec::from_iter(written.iter().map(|(token, _)| token));
    let has_fallback =
        bare.iter().any(|it| matches!(it, Token::Ident("default" | "d" | "or" | "if")));
    let lookup = Converted::Known(lookup(workstation.clone(), has_fallback));
    let mut context = HashMap::from([("lookup".to_owned(), lookup)]);
    let mut absent = Vec::new();
    for name in words(&bare).filter(|name| *name != "lookup") {
        match variable(name) {
            Some(value) => _ = context.insert(name.to_owned(), Converted::new(&value)),
            None => absent.push(name),
        }
    }

    let guarded = operands::guard(text, &written);
    let context = Jinja::from_object(Context(context));
    let (outcome, notes) = tracking::watch(|| {
        let value = match lone_expression(&guarded) {
            Some(expression) => ENVIRONMENT.compile_expression(expression)?.eval(context)?,
            None => ENVIRONMENT.render_str(&guarded, context)?.into(),
        };
        from_jinja(&value, &|text| Ok(text.to_owned()))
    });
    match notes.read.or(notes.inside) {
        Some(unknown) => Ok(Value::Unknown(unknown)),
        None => outcome.map_err(|error| explain(&error, text, &absent)),
    }
}

fn lone_expression(text: &str) -> Option<&str> {
    let tokens = tokens(text, Purpose::Rendering);
    let ends = tokens.iter().filter(|(token, _)| matches!(token, Token::VariableEnd)).count();
    match tokens.as_slice() {
        [(Token::VariableStart, open), .., (Token::VariableEnd, close)] if ends == 1 => {
            // The tokens stop at a syntax error, which may come after the expression.
            (range(close).end == text.len())
                .then(|| text.get(range(open).end..range(close).start))?
        }
        _ => None,
    }
}

/// For Ansible, a variable that is not set is empty text. Unless the expression allows for that, it
/// is refused here, lest `{{ lookup('env', 'BASE') }}/logs` become `/logs`.
fn lookup(workstation: Arc<Workstation>, has_fallback: bool) -> Jinja {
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
        tracking::note_read(&Arc::new(Unknown::unreadable(cause)));
        Jinja::UNDEFINED
    })
}

/// `absent` are the words of the text that name none of the host's variables.
fn explain(error: &minijinja::Error, text: &str, absent: &[&str]) -> Error {
    let undeclared = ENVIRONMENT.template_from_str(text).map(|it| it.undeclared_variables(false));
    let undeclared = undeclared.unwrap_or_default();
    let mut missing = absent.iter().filter(|name| undeclared.contains(**name));
    let culprit = error.range().and_then(|range| text.get(range)).unwrap_or_default();
    let missing = missing.clone().find(|name| culprit.starts_with(**name)).or(missing.next());
    match (error.kind(), missing, error.detail()) {
        (ErrorKind::UndefinedError, Some(name), _) => {
            let msg = format!("needs '{name}', which the inventory does not set");
            Error::new(kind::UNSUPPORTED, msg).hint("set it for this host or for one of its groups")
        }
        (ErrorKind::UnknownFilter | ErrorKind::UnknownTest, _, Some(detail)) => unsupported(detail),
        (other, ..) => unsupported(&other.to_string()),
    }
}

fn unsupported(why: &str) -> Error {
    let msg = format!("holds Jinja that Volley cannot evaluate ({why})");
    Error::new(kind::UNSUPPORTED, msg).hint(HINT)
}
