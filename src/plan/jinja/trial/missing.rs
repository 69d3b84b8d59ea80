//! Finds the name that has made an expression undefined, and what was probably meant.

use minijinja::machinery::ast::Expr;
use minijinja::value::ValueKind;
use minijinja::{ErrorKind, Value as Jinja};

use super::expressions::{Evaluation, operands};
use super::{FailureCause, Walker};
use crate::model::{Error, closest, kind};
use crate::plan::jinja::evaluation_errors::UNDEFINED_HINT;
use crate::plan::jinja::tracking;

/// The key of the error detail that has what is undefined, such as `target.vars.port`.
pub const UNDEFINED_DETAIL: &str = "undefined";
/// A shorter key is as near to any other of its length as a misspelling would be.
const MIN_MISSPELT_LENGTH: usize = 3;

/// Returns whether a path such as `target.facts.os` leads into a target's facts.
pub fn is_of_facts(path: &str) -> bool {
    is_inside(path, "facts")
}

fn is_inside(path: &str, member: &str) -> bool {
    path.contains(&format!(".{member}.")) || path.contains(&format!(".{member}["))
}

/// A part of an expression that is undefined.
struct Missing<'e, 't> {
    expr: &'e Expr<'t>,
    /// The value that lacks a key, and that key. This is `None` for a variable.
    owner: Option<(Jinja, String)>,
}

impl<'t> Walker<'t> {
    /// Returns the error for an expression that has failed, if that is for want of a variable or a
    /// key.
    pub(super) fn explain_missing(
        &mut self,
        expr: &Expr<'t>,
        error: &minijinja::Error,
    ) -> Option<(Error, FailureCause)> {
        let is_of_undefined =
            matches!(error.kind(), ErrorKind::UndefinedError | ErrorKind::UnknownFunction)
                || error.detail().is_some_and(|detail| detail.contains("undefined"));
        let missing = is_of_undefined.then(|| self.find_missing(expr))??;
        let path = path_of(missing.expr);
        let owner = missing.owner.as_ref().filter(|(_, key)| key.len() >= MIN_MISSPELT_LENGTH);
        let suggestion = owner.and_then(|(owner, key)| closest(key, keys(owner)));
        let cause = match missing.expr {
            Expr::Var(variable) if self.variable(variable.id).is_none() => {
                FailureCause::NoVariable(path.clone())
            }
            _ if suggestion.is_some() => FailureCause::MisspeltKey,
            _ => FailureCause::NoValue,
        };
        let hint = match suggestion {
            Some(near) => format!("did you mean '{near}'?"),
            None if is_of_facts(&path) => {
                "gather the facts first, with the step `{plan: facts, targets: ...}`, or allow for \
                 it with `| default(...)`"
                    .into()
            }
            None if is_inside(&path, "vars") => {
                "set it in the inventory, or allow for it with `| default(...)`".into()
            }
            None => UNDEFINED_HINT.into(),
        };
        let error = Error::new(kind::EVALUATION, format!("undefined value in `{path}`"))
            .detail(UNDEFINED_DETAIL, path)
            .at(&self.place_of(missing.expr))
            .hint(hint);
        Some((error, cause))
    }

    /// Returns the first part of an expression that is undefined and must not be.
    fn find_missing<'e>(&mut self, expr: &'e Expr<'t>) -> Option<Missing<'e, 't>> {
        let parts = match expr {
            Expr::IfExpr(choice) => match self.defined_value(&choice.test_expr) {
                Some(test) if test.is_true() => vec![&choice.true_expr],
                Some(_) => Vec::from_iter(&choice.false_expr),
                None => vec![&choice.test_expr],
            },
            _ => operands(expr),
        };
        for part in parts {
            if self.defined_value(part).is_none()
                && let Some(missing) = self.find_missing(part)
            {
                return Some(missing);
            }
        }
        let owner = match expr {
            Expr::Var(_) => None,
            Expr::GetAttr(member) => Some((self.defined_value(&member.expr)?, member.name.into())),
            Expr::GetItem(item) if matches!(item.subscript_expr, Expr::Const(_)) => {
                let key = self.defined_value(&item.subscript_expr)?.to_string();
                Some((self.defined_value(&item.expr)?, key))
            }
            // A key that is computed may be a secret, so nothing is made of it.
            Expr::GetItem(_) => None,
            _ => return None,
        };
        let is_undefined =
            matches!(self.evaluate(expr), Evaluation::Value(it) if it.is_undefined());
        is_undefined.then_some(Missing { expr, owner })
    }

    fn defined_value(&mut self, expr: &Expr<'t>) -> Option<Jinja> {
        match self.evaluate(expr) {
            Evaluation::Value(value) if !value.is_undefined() => Some(value),
            _ => None,
        }
    }
}

fn keys(owner: &Jinja) -> Vec<String> {
    let list = || owner.try_iter().into_iter().flatten().map(|key| key.to_string()).collect();
    if owner.kind() == ValueKind::Map { tracking::track(list).0 } else { Vec::new() }
}

/// Writes a variable and the members after it, with dots in place of anything else.
fn path_of(expr: &Expr) -> String {
    match expr {
        Expr::Var(variable) => variable.id.to_owned(),
        Expr::Const(constant) => format!("{:?}", constant.value),
        Expr::GetAttr(member) => format!("{}.{}", path_of(&member.expr), member.name),
        Expr::GetItem(item) => {
            format!("{}[{}]", path_of(&item.expr), path_of(&item.subscript_expr))
        }
        Expr::Call(call) => format!("{}(...)", path_of(&call.expr)),
        _ => "(...)".into(),
    }
}
