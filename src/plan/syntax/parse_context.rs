//! The state that the parser of a YAML plan carries from one key to the next.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::code::Code;
use super::keys::KEYS_OF_OTHER_TOOLS;
use crate::model::{Error, Errors, Result, Warning};
use crate::plan::invalid_plan;
use crate::plan::jinja::{StaticType, StaticTypes};
use crate::plan::scope::TARGET_VARIABLE;
use crate::puppet::{Definitions, VisibleNames};
use crate::yaml::{Key, Node};

/// What the parser knows at one point of a plan, and where it collects errors and warnings.
///
/// A clone has its own set of variables, but shares the lists of code, warnings and errors.
#[derive(Clone, Default)]
pub struct ParseContext {
    /// The names of the variables that exist by this point.
    pub variables: VisibleNames,
    /// The types of those variables whose type is the same in every run.
    pub static_types: StaticTypes,
    /// The plan's `targets`, which each step that names none parses as its own.
    pub default_targets: Option<Rc<Node>>,
    /// What Puppet code can call. This is `None` in a plan with `syntax: jinja`.
    pub puppet_definitions: Option<Arc<Definitions>>,
    /// The Puppet code that has been parsed, and that `collect_code` has not yet given to a step.
    pub code: Rc<RefCell<Vec<Arc<Code>>>>,
    /// Warnings of values that are valid, but are unlikely to mean what their author intended.
    pub warnings: Rc<RefCell<Vec<Warning>>>,
    pub errors: Rc<RefCell<Errors>>,
}

impl ParseContext {
    /// Returns whether the plan's expressions are Jinja, and not Puppet code.
    pub fn is_jinja(&self) -> bool {
        self.puppet_definitions.is_none()
    }

    /// Returns a context in which the variable `target` exists.
    pub fn with_target(&self) -> Self {
        self.with_variable(TARGET_VARIABLE, StaticType::Target)
    }

    /// Returns a context that has one more variable, which hides any other of that name.
    pub fn with_variable(&self, name: &str, static_type: StaticType) -> Self {
        let mut inner = Self {
            variables: self.variables.inner(),
            static_types: self.static_types.inner(),
            ..self.clone()
        };
        inner.declare(name, Some(static_type));
        inner
    }

    /// Makes a variable visible to all that is parsed from here on.
    pub fn declare(&mut self, variable: &str, static_type: Option<StaticType>) {
        self.variables.declare(variable, ());
        if let Some(static_type) = static_type {
            self.static_types.declare(variable, static_type);
        }
    }

    /// Returns the value of a key that only a plan with `syntax: jinja` has. An empty one is returned
    /// too, since ignoring it would run the step in another way than was meant.
    pub fn jinja_key<'n>(&self, step: &'n Node, key: &str) -> Option<&'n Node> {
        let entry = step.as_map()?.get(key)?;
        if !self.is_jinja() {
            let error = invalid_plan(format!("'{key}' needs `syntax: jinja`"), &entry.key);
            self.add_error(
                error.hint("add that line to the plan, and write its expressions in {{ }}"),
            );
            return None;
        }
        Some(&entry.value)
    }

    pub fn add_error(&self, error: Error) {
        self.errors.borrow_mut().add(error);
    }

    /// Records `error` as a warning with the given id.
    pub fn add_warning(&self, id: &'static str, error: &Error) {
        self.warnings.borrow_mut().push(Warning::from_error(id, error));
    }

    /// Records a problem that Bolt accepts. It is an error in a plan with `syntax: jinja`, and only
    /// a warning in Bolt's syntax.
    pub fn add_error_or_warning(&self, warning_id: &'static str, error: Error) {
        if self.is_jinja() { self.add_error(error) } else { self.add_warning(warning_id, &error) }
    }

    /// Returns the value of a success, or records the error and returns `None`.
    pub fn take<T>(&self, outcome: Result<T>) -> Option<T> {
        self.errors.borrow_mut().take(outcome)
    }

    /// Records an error for each unknown key of a map. Returns the map with misspelt keys corrected
    /// and other unknown keys removed, so that one typo causes one error. `what` is what errors
    /// call the map.
    pub fn correct_keys(&self, node: &Node, what: &str, keys: &[Key]) -> Result<Node> {
        node.with_typos_corrected(what, keys, KEYS_OF_OTHER_TOOLS, &mut self.errors.borrow_mut())
    }

    /// Calls `parse`, and returns its value together with all the Puppet code that it parsed.
    pub fn collect_code<T>(&self, parse: impl FnOnce() -> T) -> (T, Vec<Arc<Code>>) {
        let outer = self.code.take();
        let parsed = parse();
        (parsed, self.code.replace(outer))
    }
}
