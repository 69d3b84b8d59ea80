//! What the expressions at one point of a YAML plan are read with.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::code::Code;
use super::keys::HABITS;
use crate::model::{Error, Errors, Result, Warning};
use crate::plan::jinja::{StaticType, StaticTypes};
use crate::plan::scope::TARGET;
use crate::puppet::{Definitions, VisibleNames};
use crate::yaml::{Key, Node};

#[derive(Clone)]
pub struct ParseContext {
    /// The variables that exist by this point.
    pub variables: VisibleNames,
    pub sorts: StaticTypes,
    /// Only a plan in Bolt's own syntax has these.
    pub puppet: Option<Arc<Definitions>>,
    /// The code that has been read, and that no step has taken yet.
    pub code: Rc<RefCell<Vec<Arc<Code>>>>,
    /// What Bolt's syntax reads as Bolt does, though hardly as it was meant.
    pub load_warnings: Rc<RefCell<Vec<Warning>>>,
    pub mistakes: Rc<RefCell<Errors>>,
}

impl ParseContext {
    pub fn with_target(&self) -> Self {
        let mut names =
            Self { variables: self.variables.inner(), sorts: self.sorts.inner(), ..self.clone() };
        names.declare(TARGET, Some(StaticType::Target));
        names
    }

    pub fn declare(&mut self, variable: &str, sort: Option<StaticType>) {
        self.variables.declare(variable, ());
        if let Some(sort) = sort {
            self.sorts.declare(variable, sort);
        }
    }

    pub fn note(&self, error: Error) {
        self.mistakes.borrow_mut().add(error);
    }

    pub fn take<T>(&self, outcome: Result<T>) -> Option<T> {
        self.mistakes.borrow_mut().take(outcome)
    }

    /// Notes the unknown keys of a map.
    pub fn mend(&self, node: &Node, what: &str, keys: &[Key]) -> Result<Node> {
        node.mended(what, keys, HABITS, &mut self.mistakes.borrow_mut())
    }

    /// For what Bolt lets pass, and so is only a warning in its syntax.
    pub fn note_unless_bolts(&self, id: &'static str, error: Error) {
        match self.puppet {
            Some(_) => self.load_warnings.borrow_mut().push(Warning::from_error(id, &error)),
            None => self.note(error),
        }
    }

    /// Also gives the code that `read` came upon.
    pub fn collecting<T>(&self, read: impl FnOnce() -> T) -> (T, Vec<Arc<Code>>) {
        let outer = self.code.take();
        (read(), self.code.replace(outer))
    }
}
