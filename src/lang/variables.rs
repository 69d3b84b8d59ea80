//! What is known of the variables at a point of code that is not run.

use super::eval::Scope;
use super::syntax::{Expr, Kind, is_variable_name};
use super::types::Declared;
use crate::model::Error;

/// Those that may be set by some point, with their types where those are declared.
#[derive(Default)]
pub struct Variables {
    pub(super) known: Vec<(String, Option<Declared>)>,
    /// Whether there may be any others, as in a template that declares none.
    is_open: bool,
    /// Those of the innermost scope that are set on every way to this point.
    pub(super) settled: Vec<String>,
}

impl Variables {
    pub fn named(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let known = names.into_iter().map(|name| (name.into(), None)).collect();
        Self { known, ..Self::default() }
    }

    pub fn any() -> Self {
        Self { is_open: true, ..Self::default() }
    }

    /// The type of an expression, where its form or a declaration tells.
    pub fn kind_of(&self, expr: &Expr) -> Option<Declared> {
        match &expr.kind {
            Kind::Variable(name) => self.known.iter().rfind(|(it, _)| it == name)?.1.clone(),
            Kind::Text(_) => Declared::built_in("String"),
            Kind::Array(_) => Declared::built_in("Array"),
            Kind::Hash(_) => Declared::built_in("Hash"),
            _ => None,
        }
    }

    /// For one that the code asks about, and so does not rely on.
    pub(super) fn allow(&mut self, name: &str) {
        if self.read(name).is_some() {
            self.known.push((name.into(), None));
        }
    }

    /// Gives an error for each that has a value already.
    pub(super) fn declare(&mut self, target: &Expr) -> Vec<Error> {
        match &target.kind {
            Kind::Variable(name) if self.settled.contains(name) => {
                vec![Scope::reassigned(name).at(&target.span)]
            }
            Kind::Variable(name) => {
                self.known.push((name.clone(), None));
                self.settled.push(name.clone());
                Vec::new()
            }
            other => other.children().into_iter().flat_map(|inner| self.declare(inner)).collect(),
        }
    }

    pub(super) fn read(&self, name: &str) -> Option<Error> {
        let names = || self.known.iter().map(|(name, _)| name);
        let is_known = self.is_open || Scope::is_given(name) || names().any(|it| it == name);
        // The parser has reported a name that no variable can have.
        (!is_known && is_variable_name(name)).then(|| Scope::unknown(name, names().cloned()))
    }
}
