//! Finds, without running code, where it converts a secret to text. Puppet does that without
//! complaint, and the text then holds the secret's redacted form instead of its value.

use super::eval_error;
use super::functions::{BUILT_INS, Declarations, Property};
use super::syntax::{Call, Expr, ExprKind};
use super::value::Value;
use super::variables::Variables;
use crate::model::{Error, REDACTED, Span};

/// What the analysis can prove about the secrets in a value.
#[derive(Clone, Default)]
pub(super) enum Secrecy {
    /// The value may or may not hold a secret.
    #[default]
    Unproven,
    /// The value is a secret, or a collection that holds one.
    Secret,
    /// The value holds text that was made from the secret at this place.
    Redacted(Span),
}

impl Variables {
    /// Returns the error of sending the expression's value to a target, if that value is certain to
    /// hold a redacted secret.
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
                all.fold(Secrecy::Unproven, |so_far, next| match (so_far, next) {
                    (first @ Secrecy::Redacted(_), _) | (first, Secrecy::Unproven) => first,
                    (_, next) => next,
                })
            }
            ExprKind::Call(call) => self.secrecy_of_call(call),
            _ => Secrecy::Unproven,
        }
    }

    fn secrecy_of_call(&self, call: &Call) -> Secrecy {
        let is_type =
            |expr: &Expr, wanted| matches!(&expr.kind, ExprKind::TypeName(it) if it == wanted);
        let has = |property| BUILT_INS.declaration(&call.name).is_some_and(|it| it.has(property));
        match &call.arguments[..] {
            _ if call.lambda.is_some() => Secrecy::Unproven,
            [made, inner] if has(Property::Constructs) && is_type(made, "Sensitive") => {
                match self.secrecy_of(inner) {
                    redacted @ Secrecy::Redacted(_) => redacted,
                    _ => Secrecy::Secret,
                }
            }
            [made, rest @ ..] if has(Property::Constructs) && is_type(made, "String") => {
                self.written(rest)
            }
            // This function is the host's, but `Variables` is also used where no host is at hand.
            [_, options] if call.name == "prompt" && asks_for_a_secret(options) => Secrecy::Secret,
            [_] if call.is_method && call.name == "sensitive" => Secrecy::Secret,
            arguments if has(Property::WritesText) => self.written(arguments),
            _ => Secrecy::Unproven,
        }
    }

    /// Returns the secrecy of the text that is made by joining these parts.
    fn written(&self, parts: &[Expr]) -> Secrecy {
        let place = parts.iter().find_map(|part| match self.secrecy_of(part) {
            Secrecy::Unproven => None,
            Secrecy::Secret => Some(part.span.clone()),
            Secrecy::Redacted(place) => Some(place),
        });
        place.map_or(Secrecy::Unproven, Secrecy::Redacted)
    }
}

fn asks_for_a_secret(options: &Expr) -> bool {
    options.entries().into_iter().flatten().any(|(key, _, value)| {
        key == "sensitive" && matches!(value.kind, ExprKind::Literal(Value::Bool(true)))
    })
}
