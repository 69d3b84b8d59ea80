//! What a running step can see, and how it can end.

use std::time::Duration;

pub use crate::dispatch::Failure;
use crate::dispatch::{RolloutTarget, StepContext};
use crate::model::{Result, StepPath, Value, kind};
use crate::plan::Plan;
use crate::plan::jinja::Purpose;
use crate::plan::scope::Scope;
use crate::plan::syntax::step::Step;

/// One run of one plan, or of a rollout's steps for one target.
#[derive(Clone)]
pub struct Frame<'a> {
    pub plan: &'a Plan,
    pub scope: Scope,
    pub context: Context<'a>,
    /// Whether the steps are a rollout's own, and not those of a plan that it calls.
    pub is_rollout: bool,
}

/// What a step passes down to those inside it.
#[derive(Clone, Default)]
pub struct Context<'a> {
    pub run_as: Option<String>,
    pub timeout: Option<Duration>,
    pub concurrency: Option<usize>,
    pub idempotent: Option<bool>,
    pub depth: usize,
    /// In a rollout, the target whose turn it is.
    pub turn: Option<&'a RolloutTarget>,
    /// How deep the Puppet code that led here is nested.
    pub nesting: usize,
    /// Other steps may be running at the same time.
    pub is_concurrent: bool,
    /// How many actions are likely to follow on the same targets.
    pub upcoming_actions: usize,
}

pub enum Done {
    Ran(Value),
    /// Its `when` was false.
    Skipped(Value),
    /// A dry run has no value for it.
    Undetermined,
}

impl<'a> Frame<'a> {
    /// A key that comes out null is as if it were not there.
    pub fn context_of(&self, step: &Step) -> Result<Context<'a>> {
        let (scope, outer) = (&self.scope, self.context.clone());
        let run_as = match &step.run_as {
            Some(user) if !user.evaluate(scope, Purpose::Acting)?.is_null() => {
                Some(user.text(scope)?)
            }
            _ => outer.run_as,
        };
        let timeout = step.limits.timeout(scope)?.or(outer.timeout);
        let concurrency = step.limits.concurrency(scope)?.or(outer.concurrency);
        let idempotent = step.idempotent.as_ref().map(|flag| flag.is_true(scope)).transpose()?;
        let idempotent = idempotent.or(outer.idempotent);
        Ok(Context { run_as, timeout, concurrency, idempotent, ..outer })
    }

    /// A description that cannot be had does not stop its step.
    pub fn label_of(&self, step: &Step) -> String {
        let description = step.description.as_ref().and_then(|it| it.message(&self.scope).ok());
        let unnamed =
            || format!("the {} step on line {}", step.span.text(), step.span.line_column().0);
        description.or(step.name.clone()).unwrap_or_else(unnamed)
    }

    pub fn description_of(&self, step: &Step) -> Result<Option<String>> {
        match step.description.as_ref().map(|it| it.message(&self.scope)).transpose() {
            Err(error) if error.kind == kind::UNDETERMINED => Ok(None),
            description => description,
        }
    }
}

impl<'a> Context<'a> {
    pub fn at(&self, path: &'a StepPath) -> StepContext<'a> {
        let Self { turn, concurrency, is_concurrent, upcoming_actions, .. } = *self;
        StepContext { path, turn, concurrency, is_concurrent, upcoming_actions }
    }
}
