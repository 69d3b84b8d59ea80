//! Finds, without running code, where it makes text of a secret. Puppet does that without
//! complaint, and the text has the secret's redacted form.

use super::eval_error;
use super::syntax::{Call, Expr, ExprKind};
use super::value::Value;
use super::variables::Variables;
use crate::model::{Error, REDACTED, Span};

/// These write their arguments into the text that they give.
const WRITING: [&str; 11] = [
    "base64",
    "batch_escape",
    "join",
    "powershell_escape",
    "shell_escape",
    "shell_join",
    "shellquote",
    "sprintf",
    "to_json",
    "to_json_pretty",
    "to_yaml",
];

/// What is certain about the secrets in a value.
#[derive(Clone, Default)]
pub(super) enum Secrecy {
    #[default]
    Unknown,
    /// It is a secret, or a collection that has one.
    Secret,
    /// It has text that was made of the secret at this place.
    Redacted(Span),
}

impl Variables {
    /// The error of sending the value to a target, if it is sure to have a redacted secret.
    pub fn redaction_in(&self, expr: &Expr) -> Option<Error> {
        let Secrecy::Redacted(place) = self.secrecy_of(expr) else { return None };
        let msg = format!("this is a sensitive value, and becomes the text '{REDACTED}'");
        let hint = "pass it whole, in the environment or as a parameter; or unwrap it";
        Some(eval_error(msg, hint).at(&place))
    }

    pub(super) fn secrecy_of(&self, expr: &Expr) -> Secrecy {
        match &expr.kind {
            ExprKind::Variable(name) => {
                self.get(name).map(|it| it.secrecy.clone()).unwrap_or_default()
            }
            ExprKind::Text(parts) => self.written(parts),
            ExprKind::Array(items) | ExprKind::Hash(items) => {
                let all = items.iter().map(|item| self.secrecy_of(item));
                all.fold(Secrecy::Unknown, |so_far, next| match (so_far, next) {
                    (first @ Secrecy::Redacted(_), _) | (first, Secrecy::Unknown) => first,
                    (_, next) => next,
                })
            }
            ExprKind::Call(call) => self.secrecy_of_call(call),
            _ => Secrecy::Unknown,
        }
    }

    fn secrecy_of_call(&self, call: &Call) -> Secrecy {
        let is_type =
            |expr: &Expr, wanted| matches!(&expr.kind, ExprKind::TypeName(it) if it == wanted);
        match (call.name.trim_start_matches("stdlib::"), &call.arguments[..]) {
            _ if call.lambda.is_some() => Secrecy::Unknown,
            ("new", [kind, inner]) if is_type(kind, "Sensitive") => match self.secrecy_of(inner) {
                redacted @ Secrecy::Redacted(_) => redacted,
                _ => Secrecy::Secret,
            },
            ("new", [kind, rest @ ..]) if is_type(kind, "String") => self.written(rest),
            ("prompt", [_, options]) if asks_for_a_secret(options) => Secrecy::Secret,
            ("sensitive", [_]) if call.is_method => Secrecy::Secret,
            (name, all) if WRITING.contains(&name) => self.written(all),
            _ => Secrecy::Unknown,
        }
    }

    /// Of the text that is made of these parts.
    fn written(&self, parts: &[Expr]) -> Secrecy {
        let place = parts.iter().find_map(|part| match self.secrecy_of(part) {
            Secrecy::Unknown => None,
            Secrecy::Secret => Some(part.span.clone()),
            Secrecy::Redacted(place) => Some(place),
        });
        place.map_or(Secrecy::Unknown, Secrecy::Redacted)
    }
}

fn asks_for_a_secret(options: &Expr) -> bool {
    options.entries().into_iter().flatten().any(|(key, _, value)| {
        key == "sensitive" && matches!(value.kind, ExprKind::Literal(Value::Bool(true)))
    })
}
