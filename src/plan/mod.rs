//! Plans: parsed, then checked as far as can be without a connection, then run.

mod boolean_text;
mod check;
mod jinja;
mod layered_map;
mod library;
mod puppet;
mod run;
mod scope;
mod syntax;

pub use check::{CheckOptions, CheckPhase};
pub use jinja::evaluate_inventory_variable;
pub use library::{Library, list};
pub use run::Runner;
pub use run::frame::Failure;
pub use syntax::keys::schema;

use std::sync::Arc;

use crate::model::{Error, Hash, Result, Value, Warning, json_text, kind};
use crate::project::Module;
use crate::puppet::{Definitions, Lambda};
use crate::task::Signature;
use syntax::code::Code;
use syntax::expr::{Entries, Expr};
use syntax::lock::Lock;
use syntax::step::Step;

pub struct Plan {
    pub name: String,
    pub module: Module,
    pub description: Option<String>,
    pub summary: Option<String>,
    pub docstring: Option<String>,
    pub private: bool,
    pub is_jinja: bool,
    /// To be warned of before it runs.
    load_warnings: Vec<Warning>,
    definitions: Arc<Definitions>,
    pub signature: Signature,
    lock: Option<Lock>,
    /// With `load_errors` it has gaps, and can only be checked.
    body: Body,
    load_errors: Result<()>,
    /// Whether its flaws leave what it says of itself whole.
    is_describable: bool,
}

enum Body {
    Steps { steps: Vec<Step>, result: Option<Expr>, code: Vec<Arc<Code>> },
    Puppet(Arc<Lambda>),
}

impl Plan {
    /// All that it says of itself.
    pub fn help(&self) -> Option<String> {
        match (&self.summary, &self.docstring) {
            (Some(summary), Some(docstring)) => Some(format!("{summary}\n\n{docstring}")),
            _ => self.description.clone(),
        }
    }

    pub fn require_runnable(&self) -> Result<()> {
        self.load_errors.clone()
    }

    fn require_describable(&self) -> Result<()> {
        if self.is_describable { Ok(()) } else { self.require_runnable() }
    }

    fn body(&self) -> Result<&Body> {
        self.require_runnable().map(|()| &self.body)
    }

    /// Every parameter, with null for those that were left out.
    pub fn variables(&self, mut arguments: Hash) -> Hash {
        for parameter in self.signature.parameters() {
            arguments.entry(parameter.name.clone()).or_insert(Value::Null);
        }
        arguments
    }

    /// The parameter that receives `--targets`, or a `plan` step's `targets`.
    pub fn targets_parameter(&self) -> Option<&'static str> {
        ["nodes", "targets"].into_iter().find(|name| self.signature.parameter(name).is_some())
    }

    /// Whether the argument names targets, one of which may have a password in its URI.
    pub fn has_login(&self, name: &str, value: &Value) -> bool {
        let is_targets = Some(name) == self.targets_parameter()
            || self.signature.parameter(name).is_some_and(|it| it.kind.is_target_spec());
        is_targets && matches!(value, Value::String(text) if text.contains('@'))
    }

    fn require_targets_parameter(&self) -> Result<&'static str> {
        self.targets_parameter().ok_or_else(|| {
            Error::new(kind::PARAMETERS, format!("the plan {} takes no targets", self.name)).hint(
                "give it the parameter `targets: {type: TargetSpec}`, or leave the step's \
                 `targets` out",
            )
        })
    }

    /// Ignored, a step's targets would let the plan run on others.
    fn give_step_targets(&self, arguments: &mut Hash, targets: Value) -> Result<()> {
        self.require_targets_parameter()?;
        self.give_targets(arguments, targets)
    }

    /// In a rollout, a plan that is given no targets gets the rollout's own.
    fn lacks_targets(&self, parameters: &Entries) -> bool {
        self.targets_parameter().is_some_and(|name| parameters.0.iter().all(|it| it.name != name))
    }

    /// Adds the targets to the arguments, if the plan takes any.
    pub fn give_targets(&self, arguments: &mut Hash, targets: Value) -> Result<()> {
        let Some(name) = self.targets_parameter() else { return Ok(()) };
        if arguments.insert(name.to_owned(), targets).is_some() {
            return Err(Error::new(
                kind::PARAMETERS,
                format!("the plan {} is given its targets twice", self.name),
            )
            .hint(format!("leave out either the targets or the parameter '{name}'")));
        }
        Ok(())
    }

    /// The value of `name=text`. Unlike a task's, an untyped parameter also keeps `1e3` as
    /// text, since a plan may well write it into other text.
    pub fn coerce(&self, name: &str, text: &str) -> Value {
        let takes_text =
            || self.signature.parameter(name).is_some_and(|it| it.accepts(&text.into()));
        match self.signature.coerce(name, text) {
            number @ Value::Float(_) if json_text(&number.to_json()) != text && takes_text() => {
                text.into()
            }
            value => value,
        }
    }
}
