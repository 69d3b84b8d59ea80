//! Tracks what is known about the variables at one point of code that is analyzed, not run.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::eval::Scope;
use super::secrecy::Secrecy;
use super::syntax::{Expr, ExprKind, is_variable_name};
use super::types::ParameterType;
use super::visible_names::VisibleNames;
use crate::model::Error;

/// The variables that may have been set by some point of the code.
#[derive(Default)]
pub struct Variables {
    /// The declarations of each name, from the outermost scope to the innermost.
    known: HashMap<String, Vec<Variable>>,
    /// The names in `known`, in the order of their declarations.
    order: Vec<String>,
    /// The variables that the code starts with, of which only the names are known.
    given: VisibleNames,
    /// Whether any other variable may exist too, as in a template that has no parameter list.
    is_open: bool,
    /// The variables of the innermost scope that are assigned on every path to this point.
    pub(super) assigned: IndexSet<String>,
}

/// What is known about one variable's value.
#[derive(Default)]
pub(super) struct Variable {
    declared_type: Option<ParameterType>,
    pub secrecy: Secrecy,
}

impl Variables {
    /// Starts with the given variables and no others.
    pub fn named(given: VisibleNames) -> Self {
        Self { given, ..Self::default() }
    }

    /// Starts with every name counting as a variable.
    pub fn any() -> Self {
        Self { is_open: true, ..Self::default() }
    }

    /// Returns the type of an expression, if its form or a declaration tells what that is.
    pub fn type_of(&self, expr: &Expr) -> Option<ParameterType> {
        match &expr.kind {
            ExprKind::Variable(name) => self.get(name)?.declared_type.clone(),
            ExprKind::Text(_) => ParameterType::built_in("String"),
            ExprKind::Array(_) => ParameterType::built_in("Array"),
            ExprKind::Hash(_) => ParameterType::built_in("Hash"),
            _ => None,
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some() || self.given.contains(name)
    }

    /// Records that one of the given variables holds a secret.
    pub fn mark_secret(&mut self, name: &str) {
        self.push(name, Variable { declared_type: None, secrecy: Secrecy::Secret });
    }

    pub(super) fn get(&self, name: &str) -> Option<&Variable> {
        self.known.get(name)?.last()
    }

    fn push(&mut self, name: &str, variable: Variable) {
        self.known.entry(name.to_owned()).or_default().push(variable);
        self.order.push(name.to_owned());
    }

    /// Returns how many declarations there have been, which `truncate` can go back to.
    pub(super) fn count(&self) -> usize {
        self.order.len()
    }

    /// Forgets all declarations but the first `count`, as at the end of a lambda.
    pub(super) fn truncate(&mut self, count: usize) {
        for name in self.order.split_off(count) {
            self.known.get_mut(&name).and_then(Vec::pop);
        }
    }

    pub(super) fn declare_parameter(&mut self, name: &str, declared_type: Option<ParameterType>) {
        let is_secret = declared_type.as_ref().is_some_and(ParameterType::is_only_sensitive);
        let secrecy = if is_secret { Secrecy::Secret } else { Secrecy::Unproven };
        self.push(name, Variable { declared_type, secrecy });
        self.assigned.insert(name.to_owned());
    }

    /// Lets the code read a variable that may not exist, because it tests for it with `defined`.
    pub(super) fn allow(&mut self, name: &str) {
        if self.unknown_variable_error(name).is_some() {
            self.push(name, Variable::default());
        }
    }

    /// Records an assignment, and returns an error for each variable in `target` that already has a
    /// value.
    pub(super) fn assign(&mut self, target: &Expr, value: Option<&Expr>) -> Vec<Error> {
        match &target.kind {
            ExprKind::Variable(name) if self.assigned.contains(name) => {
                vec![Scope::reassigned(name).at(&target.span)]
            }
            ExprKind::Variable(name) => {
                // Another branch may have assigned it a value that is not a secret.
                let may_be_clear =
                    self.get(name).is_some_and(|it| matches!(it.secrecy, Secrecy::Unproven));
                let secrecy = value.filter(|_| !may_be_clear).map(|value| self.secrecy_of(value));
                self.push(
                    name,
                    Variable { declared_type: None, secrecy: secrecy.unwrap_or_default() },
                );
                self.assigned.insert(name.clone());
                Vec::new()
            }
            other => {
                other.children().into_iter().flat_map(|inner| self.assign(inner, None)).collect()
            }
        }
    }

    /// Returns the error of reading this variable, if it cannot have been set.
    pub(super) fn unknown_variable_error(&self, name: &str) -> Option<Error> {
        let is_known = self.is_open || Scope::is_given(name) || self.contains(name);
        let names = || self.given.to_vec().into_iter().chain(self.order.iter().cloned());
        // The parser has reported a name that no variable can have.
        (!is_known && is_variable_name(name)).then(|| Scope::unknown(name, names()))
    }
}
