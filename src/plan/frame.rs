//! What a running step can see, and how it can end.

use std::time::Duration;

use super::Plan;
use super::jinja::Purpose;
use super::scope::Scope;
use super::step::Step;
use crate::dispatch::{Lane, Site};
use crate::model::{Error, ErrorKind, Origin, Result, ResultSet, Value, kind};

/// Mistakes in a plan, and reasons to stop the whole run, which `catch_errors` must not hide.
const NEVER_CAUGHT: [ErrorKind; 7] = [
    kind::PARAMETERS,
    kind::INVALID_PLAN,
    kind::EVALUATION,
    kind::CANCELLED,
    kind::JOURNAL,
    kind::NOT_RESUMABLE,
    kind::UNDETERMINED,
];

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
    pub depth: usize,
    pub lane: Option<&'a Lane>,
    /// How deep the Puppet code that led here is nested.
    pub nesting: usize,
    /// Other steps may be running at the same time.
    pub is_aside: bool,
    /// How many actions are likely to follow on the same targets.
    pub further: usize,
}

pub enum Done {
    Ran(Value),
    /// Its `when` was false.
    PassedOver(Value),
    /// A dry run has no value for it.
    Undetermined,
}

pub struct Failure {
    pub error: Error,
    /// Of the step that stopped the plan, if it was one that acts on targets.
    pub results: Option<ResultSet>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { results: error.results().cloned(), error }
    }
}

impl Failure {
    pub fn of_step(error: Error, function: &str, object: &str, results: ResultSet) -> Self {
        let error = error.detail("action", function).detail("object", object);
        error.rich_detail("result_set", Value::ResultSet(results)).into()
    }

    /// The plan never saw the end of an action that is in doubt, and so has not allowed for it.
    pub fn can_be_caught(&self) -> bool {
        let mut results = self.results.iter().flat_map(ResultSet::results);
        !NEVER_CAUGHT.contains(&self.error.kind) && results.all(|it| it.origin != Origin::InDoubt)
    }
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
        Ok(Context { run_as, timeout, concurrency, ..outer })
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
    pub fn site(&self, path: &'a str) -> Site<'a> {
        let Self { lane, concurrency, is_aside, further, .. } = *self;
        Site { path, lane, concurrency, is_aside, further }
    }
}
