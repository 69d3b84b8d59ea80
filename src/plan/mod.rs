//! Plans: parsed, then checked as far as is possible without a connection, then run.
//!
//! A plan is written in YAML or in the Puppet language. The expressions of a YAML plan are Jinja if
//! it says `syntax: jinja`. Otherwise they are Puppet code, and the plan is in "Bolt's syntax".
//!
//! - `library` finds plans and keeps them once they are loaded.
//! - `syntax` parses a YAML plan into steps and expressions.
//! - `jinja` compiles and evaluates Jinja, in a plan's strings and in template files.
//! - `puppet` loads Puppet-language plans, and implements Bolt's functions for Puppet code.
//! - `check` looks for errors before anything connects.
//! - `render` renders one template by itself, for `template render`.
//! - `run` runs the steps, and hands each action to the dispatcher.
//! - `stubs` lets `plan test` answer the calls that do not go through the dispatcher.
//! - `tags` chooses the steps for `--tags` and `--skip-tags`.
//! - `apply` has the steps that use the targets' Puppet, and `workstation_puppet` the one here.

mod apply;
mod boolean_text;
mod check;
mod jinja;
mod layered_map;
mod library;
mod puppet;
mod render;
mod run;
mod scope;
mod stubs;
mod syntax;
mod tags;
mod workstation_puppet;

pub use apply::{QUERY_TASK, RESOURCES_VARIABLE};
pub use check::{CheckOptions, CheckPhase};
pub use jinja::{Answer, NameSurvey, TargetCondition, TargetData, evaluate_inventory_variable};
pub use library::{Library, list};
pub use render::{RenderRequest, Rendering};
pub use run::PlanRunner;
pub use run::conditions::EXISTS_TASK;
pub use run::frame::Failure;
pub use run::rollback::RollbackRequest;
pub use stubs::PlanStubs;
pub use syntax::keys::schema;
pub use tags::TagFilter;

use std::sync::Arc;

use crate::model::{Error, Hash, Result, Span, Value, Warning, json_text, kind};
use crate::project::Module;
use crate::puppet::{Definitions, Lambda};
use crate::task::Signature;
use syntax::code::Code;
use syntax::expr::{Entries, Expr};
use syntax::lock::Lock;
use syntax::step::{Step, has_resources};

/// A plan that has been loaded from its file, in either language.
///
/// Loading goes on past most errors, so that a check can report all of them at once. A plan with
/// `load_errors` is incomplete: it can be checked, but never run.
pub struct Plan {
    /// The full name, such as `shop::deploy`.
    pub name: String,
    /// The module that holds the plan's file.
    pub module: Module,
    /// The text that stands beside the plan's name in lists.
    pub description: Option<String>,
    /// The `@summary` in the comment above a Puppet-language plan.
    pub summary: Option<String>,
    /// The untagged text of that comment, or a YAML plan's `description`.
    pub docstring: Option<String>,
    /// Whether lists of plans leave this one out.
    pub private: bool,
    /// Whether this is a YAML plan with `syntax: jinja`.
    pub is_jinja: bool,
    /// The warnings from loading. A check reports them before the plan runs.
    load_warnings: Vec<Warning>,
    /// The Puppet functions and type aliases that the plan can use.
    definitions: Arc<Definitions>,
    /// The parameters that the plan takes.
    pub signature: Signature,
    /// The lock that a run takes before the first step.
    lock: Option<Lock>,
    /// Whether the plan goes on without a target that fails, as `on_failure: drop_target` says.
    drops_targets: bool,
    body: Body,
    load_errors: Result<()>,
    /// Whether the description and the parameters are complete in spite of any `load_errors`, so
    /// that the plan can still be listed and shown.
    is_describable: bool,
}

/// What a plan does when it runs.
enum Body {
    /// The body of a YAML plan.
    Steps {
        steps: Vec<Step>,
        /// The value of the `return` key.
        return_value: Option<Expr>,
        /// The Puppet code that belongs to no step, such as that in `return`.
        code: Vec<Arc<Code>>,
    },
    /// The parameters and statements of a Puppet-language plan.
    Puppet(Arc<Lambda>),
}

impl Plan {
    /// Returns the plan's full description: its summary, and then its docstring.
    pub fn help(&self) -> Option<String> {
        match (&self.summary, &self.docstring) {
            (Some(summary), Some(docstring)) => Some(format!("{summary}\n\n{docstring}")),
            _ => self.description.clone(),
        }
    }

    /// Returns whether Puppet code, of the plan's own or in a catalog, may read its variables.
    fn needs_puppet_values(&self) -> bool {
        !self.is_jinja || matches!(&self.body, Body::Steps { steps, .. } if has_resources(steps))
    }

    /// Fails with the errors from loading the plan, if there were any.
    pub fn require_runnable(&self) -> Result<()> {
        self.load_errors.clone()
    }

    /// Fails with the errors from loading the plan, if they leave its description incomplete.
    fn require_describable(&self) -> Result<()> {
        if self.is_describable { Ok(()) } else { self.require_runnable() }
    }

    /// Returns the variables that the plan starts with: its arguments, and null for each parameter
    /// that was left out.
    pub fn variables(&self, mut arguments: Hash) -> Hash {
        for parameter in self.signature.parameters() {
            arguments.entry(parameter.name.clone()).or_insert(Value::Null);
        }
        arguments
    }

    /// Returns the name of the parameter that receives `--targets`, or a `plan` step's `targets`.
    pub fn targets_parameter(&self) -> Option<&'static str> {
        ["nodes", "targets"].into_iter().find(|name| self.signature.parameter(name).is_some())
    }

    /// Returns whether an argument names targets, one of which may have a password in its URI.
    pub fn may_hold_password(&self, name: &str, value: &Value) -> bool {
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

    /// Adds a calling step's targets to the arguments. Fails if the plan takes no targets, because
    /// ignoring them would let the plan run on others.
    fn add_step_targets_argument(&self, arguments: &mut Hash, targets: Value) -> Result<()> {
        self.require_targets_parameter()?;
        self.add_targets_argument(arguments, targets)
    }

    /// Returns whether the plan takes targets that a step's `parameters` do not supply. In a
    /// rollout, the plan then receives the target whose turn it is.
    fn lacks_targets(&self, parameters: &Entries) -> bool {
        self.targets_parameter().is_some_and(|name| parameters.get(name).is_none())
    }

    /// Adds the targets to the arguments, if the plan takes any.
    pub fn add_targets_argument(&self, arguments: &mut Hash, targets: Value) -> Result<()> {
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

    /// Converts `name=text` from the command line into an argument. Unlike a task's, an untyped
    /// parameter also keeps `1e3` as text, since a plan may well write it into other text.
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

/// Returns an error in the way that a plan or a template is written.
fn invalid_plan(msg: impl Into<String>, span: &Span) -> Error {
    Error::new(kind::INVALID_PLAN, msg).at(span)
}
