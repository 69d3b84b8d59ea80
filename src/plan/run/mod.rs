//! Runs a plan's steps in order.

pub mod action;
pub mod action_spec;
pub mod call;
pub mod frame;
pub mod rollout;
pub mod turn_result;

use std::sync::Arc;
use std::time::Instant;

use super::jinja::Purpose;
use super::scope::Scope;
use super::syntax::code::Code;
use super::syntax::expr::Expr;
use super::syntax::step::{Step, StepKind};
use super::syntax::step_path::{numbered, upcoming_actions};
use super::{Body, Library, Plan, puppet};
use crate::dispatch::{Dispatcher, Mode};
use crate::hiera::Hiera;
use crate::inventory::Inventory;
use crate::model::{
    ActionKind, Error, Event, Hash, Result, StepPath, Target, TargetResult, Value, Workstation,
    kind,
};
use crate::project::Project;
use action_spec::is_set;
use frame::{Context, Done, Failure, Frame};

pub struct Runner {
    pub library: Arc<Library>,
    pub inventory: Arc<Inventory>,
    pub project: Arc<Project>,
    pub workstation: Arc<Workstation>,
    pub hiera: Hiera,
    pub shared: puppet::Shared,
}

/// One pass through a plan: the real one, a dry run or a rehearsal.
pub(super) struct Run<'a> {
    pub runner: &'a Runner,
    pub dispatcher: &'a Dispatcher,
}

impl Runner {
    pub async fn run(
        &self,
        plan: &Plan,
        arguments: Hash,
        dispatcher: &Dispatcher,
    ) -> Result<Value, Failure> {
        Run { runner: self, dispatcher }
            .plan(plan, arguments, Context::default(), &StepPath::root())
            .await
    }
}

impl Run<'_> {
    /// The paths of its steps lie within `parent`.
    pub async fn plan(
        &self,
        plan: &Plan,
        arguments: Hash,
        context: Context<'_>,
        parent: &StepPath,
    ) -> Result<Value, Failure> {
        let (body, is_announced) = (plan.body()?, context.turn.is_none());
        let (events, started) = (&self.dispatcher.events, Instant::now());
        if is_announced {
            events.emit(Event::PlanStarted { name: plan.name.clone() });
        }
        arguments.iter().for_each(|(name, value)| events.secrets().learn_guesses_in(name, value));
        let (depth, arguments) = (context.depth, plan.variables(arguments));
        let outcome = match body {
            Body::Puppet(lambda) => {
                let context = Context { upcoming_actions: usize::MAX, ..context };
                Box::pin(self.puppet(plan, lambda, &arguments, context, parent)).await
            }
            Body::Steps { steps, result, code } => {
                let mut frame = Frame {
                    plan,
                    scope: Scope::new(plan, Some(&self.runner.inventory)),
                    context,
                    is_rollout: false,
                };
                arguments.iter().for_each(|(name, value)| frame.scope.set(name, value));
                self.steps(steps, result.as_ref(), code, frame, parent).await
            }
        };
        let outcome = match outcome {
            Err(Failure { error, .. }) if error.kind == kind::UNDETERMINED && depth == 0 => {
                let (label, why) = ("what the plan returns".into(), error.msg.clone());
                events.emit(Event::StepUndetermined { label, why });
                Ok(Value::Null)
            }
            outcome => outcome,
        };
        if is_announced {
            events
                .emit(Event::PlanFinished { name: plan.name.clone(), duration: started.elapsed() });
        }
        outcome
    }

    async fn steps(
        &self,
        steps: &[Step],
        result: Option<&Expr>,
        code: &[Arc<Code>],
        mut frame: Frame<'_>,
        parent: &StepPath,
    ) -> Result<Value, Failure> {
        Box::pin(self.lock(frame.plan.lock.as_ref(), &frame.scope)).await?;
        let upcoming = upcoming_actions(steps, frame.context.upcoming_actions);
        for (index, ((step, path), upcoming)) in numbered(steps, parent).zip(upcoming).enumerate() {
            frame.context.upcoming_actions = upcoming;
            let done = self.step(step, &path, &frame).await.inspect_err(|failure| {
                // A plan that it called has said for itself what it left.
                let is_call = matches!(step.kind, StepKind::Plan { .. });
                let was_begun =
                    failure.results.is_some() || (is_call && failure.error.kind != kind::CANCELLED);
                self.leave_unfinished(&path, &steps[index + usize::from(was_begun)..], &frame);
            })?;
            if let (Some(name), Done::Ran(value) | Done::Skipped(value)) = (&step.name, done) {
                frame.scope.set(name, &value);
            }
        }
        let frame = self.compute(code, &parent.child("return"), &frame).await?.unwrap_or(frame);
        let purpose = Purpose::of_return(frame.context.depth);
        Ok(result.map_or(Ok(Value::Null), |result| result.evaluate(&frame.scope, purpose))?)
    }

    /// The plan is stopping `at` a step before these, so the targets that they would act on are
    /// left part of the way.
    fn leave_unfinished(&self, at: &StepPath, steps: &[Step], frame: &Frame) {
        if frame.context.turn.is_some() || self.dispatcher.mode() != Mode::Real {
            return;
        }
        let is_ruled_out = |step: &Step| {
            let when =
                step.when.as_ref().filter(|_| step.when_code.iter().all(|it| !it.is_deferred));
            when.is_some_and(|when| matches!(when.is_true(&frame.scope), Ok(false)))
        };
        for step in steps.iter().filter(|step| step.can_act() && !is_ruled_out(step)) {
            let targets = match &step.kind {
                StepKind::OnTargets { targets, .. } => targets.as_ref(),
                StepKind::Rollout(rollout) => Some(&rollout.targets),
                _ => None,
            };
            // A list runs no plugin, which could ask a question of an operator who wants to leave.
            let list = |it: &Expr| self.runner.inventory.list(&it.targets(&frame.scope).ok()?).ok();
            let names =
                targets.and_then(list).map(|all| all.into_iter().map(|it| it.name).collect());
            self.dispatcher.leave_unfinished(at, names);
        }
    }

    /// Gives a frame that has the values of the deferred code, if there is any.
    async fn compute<'f>(
        &self,
        code: &[Arc<Code>],
        parent: &StepPath,
        frame: &Frame<'f>,
    ) -> Result<Option<Frame<'f>>> {
        let mut computed: Option<Frame> = None;
        for (code, number) in code.iter().filter(|code| code.is_deferred).zip(1..) {
            let value = Box::pin(self.code(code, frame, parent.child(number))).await?;
            computed.get_or_insert_with(|| frame.clone()).scope.keep(code, value);
        }
        Ok(computed)
    }

    pub async fn step(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame<'_>,
    ) -> Result<Done, Failure> {
        match self.try_step(step, path, frame).await {
            Err(Failure { error, .. }) if error.kind == kind::UNDETERMINED => {
                Ok(self.leave_undetermined(step, path, frame, &error))
            }
            outcome => outcome.map_err(|it| Failure { error: it.error.at(&step.span), ..it }),
        }
    }

    async fn try_step(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame<'_>,
    ) -> Result<Done, Failure> {
        let turn = frame.context.turn;
        self.dispatcher.check_unless_replaying(turn, "before this step")?;
        let computed = self.compute(&step.when_code, &path.child("when"), frame).await?;
        if step.when.is_some()
            && !is_set(step.when.as_ref(), &computed.as_ref().unwrap_or(frame).scope)?
        {
            return Ok(Done::Skipped(self.pass_over(step, frame)?));
        }
        let computed = self.compute(&step.code, &path.child("code"), frame).await?;
        let frame = computed.as_ref().unwrap_or(frame);
        let scope = &frame.scope;
        let catches = is_set(step.catch_errors.as_ref(), scope)?;
        let outcome = match &step.kind {
            StepKind::OnTargets { work, targets } => {
                self.work(step, path, work, targets.as_ref(), frame).await
            }
            StepKind::Plan { name, parameters, targets } => {
                let (called, arguments) =
                    self.prepare_call(step, name, parameters, targets.as_ref(), frame)?;
                Box::pin(self.call(&called, arguments, frame.context_of(step)?, path)).await
            }
            StepKind::Rollout(rollout) => Box::pin(self.rollout(step, path, rollout, frame)).await,
            StepKind::Eval(value) => Ok(value.evaluate(scope, Purpose::Passing)?),
            StepKind::Message { value, verbose } => {
                let value = value.evaluate(scope, Purpose::Showing)?.to_json();
                let target = turn.map(|turn| turn.target.clone());
                self.dispatcher.events.emit(Event::Message { value, verbose: *verbose, target });
                Ok(Value::Null)
            }
            StepKind::Fail(message) => {
                Err(Error::new(kind::PLAN_FAILURE, message.message(scope)?).into())
            }
        };
        let caught = match outcome {
            Err(failure) if catches && failure.can_be_caught() => {
                match (&step.kind, &failure.results) {
                    (StepKind::Plan { .. }, _) => Value::Error(failure.error),
                    (_, Some(results)) => Value::ResultSet(results.clone()),
                    (_, None) => return Err(failure),
                }
            }
            outcome => return outcome.map(Done::Ran),
        };
        self.dispatcher.record_caught_failure(&frame.context.at(path));
        Ok(Done::Ran(caught))
    }

    /// A step whose condition is false succeeds on its targets, so that `ok_set` still has them.
    fn pass_over(&self, step: &Step, frame: &Frame) -> Result<Value> {
        if step.can_act() && frame.context.turn.is_none() {
            self.dispatcher.events.emit(Event::StepSkipped { label: frame.label_of(step) });
        }
        Ok(match self.foreseen(step, frame) {
            // A later step would take the empty set for the truth.
            Some((_, Err(lost))) if lost.kind == kind::NOT_RESUMABLE && step.name.is_some() => {
                return Err(lost);
            }
            Some((kind, targets)) => {
                let untouched =
                    |target: &Arc<Target>| Arc::new(TargetResult::untouched(target, kind));
                Value::ResultSet(targets.unwrap_or_default().iter().map(untouched).collect())
            }
            None => Value::Hash(Hash::from([("changed".into(), Value::Bool(false))])),
        })
    }

    fn leave_undetermined(&self, step: &Step, path: &StepPath, frame: &Frame, why: &Error) -> Done {
        let (label, turn) = (frame.label_of(step), frame.context.turn);
        let event = Event::StepUndetermined { label: label.clone(), why: why.msg.clone() };
        self.dispatcher.events.emit(event);
        let context = frame.context.at(path);
        let settle = |kind, targets: &[Arc<Target>]| {
            let results = targets.iter().map(|target| TargetResult::untried(target, kind, false));
            self.dispatcher.settle(&context, &label, results.collect())
        };
        match (self.foreseen(step, frame), turn) {
            (Some((kind, Ok(targets))), _) => {
                return Done::Ran(Value::ResultSet(settle(kind, &targets)));
            }
            (_, Some(turn)) if step.can_act() => {
                settle(ActionKind::Rollout, std::slice::from_ref(&turn.target));
            }
            _ => {}
        }
        Done::Undetermined
    }

    /// For a step that has results but does not run: what it does, and its targets if they can be
    /// had. Its condition may be what keeps its expressions valid, so their errors do not count.
    fn foreseen(
        &self,
        step: &Step,
        frame: &Frame,
    ) -> Option<(ActionKind, Result<Vec<Arc<Target>>>)> {
        let (kind, targets) = match &step.kind {
            StepKind::OnTargets { work, targets } => (work.kind(), targets.as_ref()),
            StepKind::Rollout(rollout) => (ActionKind::Rollout, Some(&rollout.targets)),
            _ => return None,
        };
        let targets = match (targets, frame.context.turn) {
            (Some(targets), None) => targets
                .targets(&frame.scope)
                .and_then(|names| self.runner.inventory.preview(&names)),
            _ => self.select(targets, frame),
        };
        Some((kind, targets))
    }
}
