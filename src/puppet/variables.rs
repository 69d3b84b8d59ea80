//! What is known of the variables at a point of code that is not run.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::eval::Scope;
use super::secrecy::Secrecy;
use super::syntax::{Expr, ExprKind, is_variable_name};
use super::types::ParameterType;
use super::visible_names::VisibleNames;
use crate::model::Error;

/// The variables that may be set by some point.
#[derive(Default)]
pub struct Variables {
    /// For each name, its declarations from the outermost to the innermost.
    known: HashMap<String, Vec<Variable>>,
    /// The names in `known`, in the order of their declarations.
    order: Vec<String>,
    /// Those that the code is given, of which only the names are known.
    given: VisibleNames,
    /// Whether there may be any others, as in a template that declares none.
    is_open: bool,
    /// Those of the innermost scope that are set on every way to this point.
    pub(super) assigned: IndexSet<String>,
}

/// What is known of one variable's value.
#[derive(Default)]
pub(super) struct Variable {
    kind: Option<ParameterType>,
    pub secrecy: Secrecy,
}

impl Variables {
    pub fn named(given: VisibleNames) -> Self {
        Self { given, ..Self::default() }
    }

    pub fn any() -> Self {
        Self { is_open: true, ..Self::default() }
    }

    /// The type of an expression, where its form or a declaration tells.
    pub fn type_of(&self, expr: &Expr) -> Option<ParameterType> {
        match &expr.kind {
            ExprKind::Variable(name) => self.get(name)?.kind.clone(),
            ExprKind::Text(_) => ParameterType::built_in("String"),
            ExprKind::Array(_) => ParameterType::built_in("Array"),
            ExprKind::Hash(_) => ParameterType::built_in("Hash"),
            _ => None,
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some() || self.given.contains(name)
    }

    /// Says of one of the given variables that it holds a secret.
    pub fn mark_secret(&mut self, name: &str) {
        self.push(name, Variable { kind: None, secrecy: Secrecy::Secret });
    }

    pub(super) fn get(&self, name: &str) -> Option<&Variable> {
        self.known.get(name)?.last()
    }

    fn push(&mut self, name: &str, variable: Variable) {
        self.known.entry(name.to_owned()).or_default().push(variable);
        self.order.push(name.to_owned());
    }

    /// How many declarations there have been, for `truncate`.
    pub(super) fn count(&self) -> usize {
        self.order.len()
    }

    /// Forgets all but that many, at the end of a lambda.
    pub(super) fn truncate(&mut self, count: usize) {
        for name in self.order.split_off(count) {
            self.known.get_mut(&name).and_then(Vec::pop);
        }
    }

    pub(super) fn declare_parameter(&mut self, name: &str, kind: Option<ParameterType>) {
        let is_secret = kind.as_ref().is_some_and(ParameterType::is_only_sensitive);
        let secrecy = if is_secret { Secrecy::Secret } else { Secrecy::Unknown };
        self.push(name, Variable { kind, secrecy });
        self.assigned.insert(name.to_owned());
    }

    /// For one that the code asks about, and so does not rely on.
    pub(super) fn allow(&mut self, name: &str) {
        if self.unknown_variable_error(name).is_some() {
            self.push(name, Variable::default());
        }
    }

    /// Gives an error for each variable in `target` that has a value already.
    pub(super) fn assign(&mut self, target: &Expr, value: Option<&Expr>) -> Vec<Error> {
        match &target.kind {
            ExprKind::Variable(name) if self.assigned.contains(name) => {
                vec![Scope::reassigned(name).at(&target.span)]
            }
            ExprKind::Variable(name) => {
                // Another branch may have given it a value that is no secret.
                let is_in_doubt =
                    self.get(name).is_some_and(|it| matches!(it.secrecy, Secrecy::Unknown));
                let secrecy = value.filter(|_| !is_in_doubt).map(|value| self.secrecy_of(value));
                self.push(name, Variable { kind: None, secrecy: secrecy.unwrap_or_default() });
                self.assigned.insert(name.clone());
                Vec::new()
            }
            other => {
                other.children().into_iter().flat_map(|inner| self.assign(inner, None)).collect()
            }
        }
    }

    pub(super) fn unknown_variable_error(&self, name: &str) -> Option<Error> {
        let is_known = self.is_open || Scope::is_given(name) || self.contains(name);
        let names = || self.given.to_vec().into_iter().chain(self.order.iter().cloned());
        // The parser has reported a name that no variable can have.
        (!is_known && is_variable_name(name)).then(|| Scope::unknown(name, names()))
    }
}
