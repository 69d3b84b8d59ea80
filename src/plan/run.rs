//! Runs a plan's steps in order.

use std::sync::Arc;
use std::time::Instant;

use super::action::{empty_download_folder, is_set};
use super::expr::{Entries, Expr};
use super::jinja::{Purpose, Scope};
use super::step::{Step, StepKind, Work};
use super::{Library, Plan, check};
use crate::exec::{Executor, Request};
use crate::inventory::Inventory;
use crate::model::{
    Error, Event, Hash, Result, ResultSet, Status, Target, TargetResult, Value, Workstation, count,
    kind,
};
use crate::project::Project;

const MAX_CALL_DEPTH: usize = 32;
/// Mistakes in a plan, and the operator's wish to stop, which `catch_errors` must not hide.
const NEVER_CAUGHT: [&str; 4] =
    [kind::PARAMETERS, kind::INVALID_PLAN, kind::EVALUATION, kind::CANCELLED];

pub struct Runner {
    pub library: Library,
    pub inventory: Arc<Inventory>,
    pub executor: Arc<Executor>,
    pub project: Arc<Project>,
    pub workstation: Arc<Workstation>,
}

pub struct Failure {
    pub error: Error,
    /// Of the step that stopped the plan, if it was one that acts on targets.
    pub results: Option<ResultSet>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, results: None }
    }
}

/// One run of one plan.
struct Frame<'a> {
    plan: &'a Plan,
    scope: Scope,
    /// From the step that called this plan.
    run_as: Option<String>,
    depth: usize,
}

impl Runner {
    /// `arguments` have been bound to the plan's signature.
    pub fn check(&self, plan: &Plan, arguments: &Hash) -> Result<()> {
        check::check(self, plan, &plan.variables(arguments.clone()))
    }

    pub async fn run(&self, plan: &Plan, arguments: Hash) -> Result<Value, Failure> {
        self.plan(plan, arguments, None, 0).await
    }

    async fn plan(
        &self,
        plan: &Plan,
        arguments: Hash,
        run_as: Option<String>,
        depth: usize,
    ) -> Result<Value, Failure> {
        let body = plan.body()?;
        let mut frame =
            Frame { plan, scope: Scope::with_inventory(&self.inventory), run_as, depth };
        for (name, value) in &plan.variables(arguments) {
            frame.scope.set(name, value);
        }
        let started = Instant::now();
        self.executor.events.emit(Event::PlanStarted { name: plan.name.clone() });
        let outcome = async {
            for step in &body.steps {
                let value = self.step(step, &frame).await;
                let value = value.map_err(|failure| Failure {
                    error: failure.error.at(&step.span),
                    ..failure
                })?;
                if let Some(name) = &step.name {
                    frame.scope.set(name, &value);
                }
            }
            Ok(body.result.as_ref().map_or(Ok(Value::Null), |it| {
                it.evaluate(&frame.scope, Purpose::of_return(depth))
            })?)
        }
        .await;
        self.executor
            .events
            .emit(Event::PlanFinished { name: plan.name.clone(), duration: started.elapsed() });
        outcome
    }

    async fn step(&self, step: &Step, frame: &Frame<'_>) -> Result<Value, Failure> {
        let scope = &frame.scope;
        if self.executor.interrupt.is_stopping() {
            return Err(interrupted("before this step").into());
        }
        if step.when.is_some() && !is_set(step.when.as_ref(), scope)? {
            return Ok(self.pass_over(step, scope));
        }
        match &step.kind {
            StepKind::OnTargets { work, targets } => self.work(step, work, targets, frame).await,
            StepKind::Plan { name, parameters, targets } => {
                Box::pin(self.call(step, name, parameters, targets.as_ref(), frame)).await
            }
            StepKind::Eval(value) => Ok(value.evaluate(scope, Purpose::Acting)?),
            StepKind::Message { value, verbose } => {
                let value = value.evaluate(scope, Purpose::Showing)?.to_json();
                self.executor.events.emit(Event::Message { value, verbose: *verbose });
                Ok(Value::Null)
            }
            StepKind::Fail(message) => {
                Err(Error::new(kind::PLAN_FAILURE, message.message(scope)?).into())
            }
        }
    }

    /// A step whose condition is false succeeds on its targets, so that `ok_set` still has them.
    /// The condition may be what keeps its expressions valid, so their errors do not count.
    fn pass_over(&self, step: &Step, scope: &Scope) -> Value {
        let announce = || {
            let description = step.description.as_ref().and_then(|it| it.message(scope).ok());
            let unnamed =
                || format!("the {} step on line {}", step.span.text(), step.span.line_column().0);
            let label = description.or(step.name.clone()).unwrap_or_else(unnamed);
            self.executor.events.emit(Event::StepPassedOver { label });
        };
        match &step.kind {
            StepKind::OnTargets { work, targets } => {
                announce();
                let targets =
                    targets.targets(scope).and_then(|names| self.inventory.preview(&names));
                let untouched =
                    |target: &Arc<Target>| Arc::new(TargetResult::untouched(target, work.kind()));
                return Value::ResultSet(
                    targets.unwrap_or_default().iter().map(untouched).collect(),
                );
            }
            StepKind::Plan { .. } => announce(),
            _ => {}
        }
        Value::Hash(Hash::from([("changed".into(), Value::Bool(false))]))
    }

    async fn work(
        &self,
        step: &Step,
        work: &Work,
        targets: &Expr,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        let scope = &frame.scope;
        let action = self.action(work, &step.span, frame.plan, scope)?;
        let selected =
            self.inventory.select(&targets.targets(scope)?).map_err(|it| it.at(&targets.span))?;
        let description = step.description.as_ref().map(|it| it.message(scope)).transpose()?;
        let (run_as, catch_errors) =
            (frame.user(step)?, is_set(step.catch_errors.as_ref(), scope)?);
        let (label, object) = (action.label(), action.object().to_owned());
        if !selected.is_empty() {
            empty_download_folder(&action)?;
        }
        let results = self.executor.run(Request { action, description, run_as }, &selected).await?;

        let error = if results.ok() {
            return Ok(Value::ResultSet(results));
        } else if self.executor.interrupt.is_stopping() {
            interrupted("during this step")
        } else if catch_errors {
            return Ok(Value::ResultSet(results));
        } else {
            let failed = count(results.with_status(Status::Failure).results().len(), "target");
            Error::new(kind::RUN_FAILURE, format!("the plan stopped: {label} failed on {failed}"))
                .hint(
                    "no later step ran on any target; mend what the failed ones report, and run \
                     it again",
                )
        };
        let error = error.detail("action", work.kind().function()).detail("object", object);
        Err(Failure {
            error: error.detail("result_set", results.to_json()),
            results: Some(results),
        })
    }

    async fn call(
        &self,
        step: &Step,
        name: &Expr,
        parameters: &Entries,
        targets: Option<&Expr>,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        let scope = &frame.scope;
        if frame.depth >= MAX_CALL_DEPTH {
            let error = Error::new(
                kind::INVALID_PLAN,
                format!("plans call one another more than {MAX_CALL_DEPTH} deep"),
            );
            return Err(error.hint("give a plan that calls itself a `when` that ends it").into());
        }
        let called = self
            .library
            .plan(&name.text(scope)?, Some(frame.plan))
            .map_err(|it| it.at(&name.span))?;
        called.require_runnable()?;
        let mut arguments = parameters.evaluate(scope, Purpose::Acting)?;
        if let Some(targets) = targets {
            called.give_step_targets(&mut arguments, targets.evaluate(scope, Purpose::Acting)?)?;
        }

        let arguments = called.signature.bind(arguments, parameters.places(&step.span))?;
        let catch_errors = is_set(step.catch_errors.as_ref(), scope)?;
        match self.plan(&called, arguments, frame.user(step)?, frame.depth + 1).await {
            Err(Failure { error, .. })
                if catch_errors && !NEVER_CAUGHT.contains(&error.kind.as_str()) =>
            {
                Ok(Value::Error(error))
            }
            outcome => outcome,
        }
    }
}

impl Frame<'_> {
    /// A `run_as` that comes out null is as if it were not there.
    fn user(&self, step: &Step) -> Result<Option<String>> {
        match &step.run_as {
            Some(user) if !user.evaluate(&self.scope, Purpose::Acting)?.is_null() => {
                user.text(&self.scope).map(Some)
            }
            _ => Ok(self.run_as.clone()),
        }
    }
}

fn interrupted(when: &str) -> Error {
    Error::new(kind::CANCELLED, format!("the plan was interrupted {when}"))
        .hint("the steps before it were carried out, and will be again if the plan is run again")
}
