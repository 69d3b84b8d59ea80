//! What a running step can see: its plan's variables, and the settings that it inherits.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::dropped::DroppedTargets;
use super::rollback::Recalled;
pub use crate::dispatch::Failure;
use crate::dispatch::{RolloutTarget, StepContext};
use crate::model::{Result, StepPath, Target, Value, kind};
use crate::plan::Plan;
use crate::plan::jinja::Purpose;
use crate::plan::scope::{ITEM_VARIABLE, Scope};
use crate::plan::syntax::step::Step;

/// The stack frame of a running YAML plan. Each call of a plan has one, and so has each target's
/// turn in a rollout.
#[derive(Clone)]
pub struct Frame<'a> {
    /// The plan whose steps are running.
    pub plan: &'a Plan,
    pub scope: Scope,
    pub context: InheritedContext<'a>,
    /// Whether the steps are written directly in a rollout, and not in a plan that it calls.
    pub is_rollout_body: bool,
}

/// What a step inherits from the steps and plans around it, and passes on to those inside it.
///
/// The first four fields are the step keys of the same names. The innermost step that sets one
/// wins.
#[derive(Clone, Default)]
pub struct InheritedContext<'a> {
    pub run_as: Option<String>,
    pub timeout: Option<Duration>,
    pub concurrency: Option<usize>,
    pub idempotent: Option<bool>,
    /// How many calls of plans have led here. It is 0 in the outermost plan.
    pub depth: usize,
    /// In a rollout, the target whose turn it is.
    pub turn: Option<&'a RolloutTarget>,
    /// How deeply the Puppet code that led here is nested, so that the limit holds across plans.
    pub nesting: usize,
    /// Whether other steps may be running at the same time, as under `parallelize`.
    pub is_concurrent: bool,
    /// How many actions are likely to follow on the same targets.
    pub upcoming_actions: usize,
    /// The targets that this plan and those around it go on without.
    pub dropped: Rc<DroppedTargets>,
    /// Whether the innermost plan goes on without a target that fails.
    pub drops_targets: bool,
    /// Whether `--tags` is absent, or has chosen a step around this one as a whole.
    pub is_chosen: bool,
    /// Where rollouts leave their variables, if the plan is evaluated in order to undo them.
    pub recalled: Option<Rc<RefCell<Recalled>>>,
}

impl<'a> Frame<'a> {
    /// Returns a copy in which `target` is this target.
    pub fn for_target(&self, target: &Arc<Target>) -> Self {
        Self { scope: self.scope.for_target(Some(target)), context: self.context.clone(), ..*self }
    }

    /// Returns a copy for a step that `--tags` has chosen as a whole.
    pub fn chosen(&self) -> Self {
        let context = InheritedContext { is_chosen: true, ..self.context.clone() };
        Self { scope: self.scope.clone(), context, ..*self }
    }

    /// Returns a copy in which `item` has this value.
    pub fn for_item(&self, item: &Value) -> Self {
        let scope = self.scope.with(ITEM_VARIABLE, Some(item));
        Self { scope, context: self.context.clone(), ..*self }
    }

    /// Returns the frame's context with those of a step's settings that are the same for all its
    /// targets and items.
    pub fn step_wide_context(&self, step: &Step) -> Result<InheritedContext<'a>> {
        let concurrency = step.limits.concurrency(&self.scope)?.or(self.context.concurrency);
        Ok(InheritedContext { concurrency, ..self.context.clone() })
    }

    /// Returns the frame's context with a step's own settings applied. A setting that evaluates to
    /// null counts as absent.
    pub fn context_for(&self, step: &Step) -> Result<InheritedContext<'a>> {
        let scope = &self.scope;
        let outer = self.context.clone();
        let run_as = match &step.run_as {
            Some(user) if !user.evaluate(scope, Purpose::Acting)?.is_null() => {
                Some(user.text(scope)?)
            }
            _ => outer.run_as,
        };
        let timeout = step.limits.timeout(scope)?.or(outer.timeout);
        let concurrency = step.limits.concurrency(scope)?.or(outer.concurrency);
        let idempotent = match &step.idempotent {
            Some(condition) => Some(condition.is_true(scope)?),
            None => outer.idempotent,
        };
        Ok(InheritedContext { run_as, timeout, concurrency, idempotent, ..outer })
    }

    /// Returns what the output calls a step: its description, or else its name, or else its kind
    /// and line. A description that cannot be evaluated is ignored.
    pub fn label_of(&self, step: &Step) -> String {
        let description = step.description.as_ref().and_then(|it| it.message(&self.scope).ok());
        description.or(step.name.clone()).unwrap_or_else(|| {
            let (line, _) = step.span.line_column();
            format!("the {} step on line {line}", step.span.text())
        })
    }

    /// Evaluates a step's `description`. One that a dry run cannot determine counts as absent.
    pub fn description_of(&self, step: &Step) -> Result<Option<String>> {
        match step.description.as_ref().map(|it| it.message(&self.scope)).transpose() {
            Err(error) if error.kind == kind::UNDETERMINED => Ok(None),
            description => description,
        }
    }
}

impl<'a> InheritedContext<'a> {
    /// Returns what the dispatcher needs to know about the step at `path`.
    pub fn at(&self, path: &'a StepPath) -> StepContext<'a> {
        let Self { turn, concurrency, is_concurrent, upcoming_actions, .. } = *self;
        StepContext { path, turn, concurrency, is_concurrent, upcoming_actions }
    }
}
