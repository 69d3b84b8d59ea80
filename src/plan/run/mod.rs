//! Runs a plan's steps in order, and hands each action to the dispatcher.
//!
//! This file has the loop over the steps, and the rules that all kinds of step share: `when`,
//! `catch_errors`, and what a dry run does with a step that it cannot determine. The kinds that
//! act on targets each add their methods to `Execution` in a file of their own: `action`, `call`,
//! `resources` and `rollout`. `work` and `each_target` evaluate a step for each target and item, and
//! `dropped` lets a plan go on without the targets that fail. `rollback` undoes the rollouts of a
//! run.
//!
//! A resume runs the plan again from its first step, and the dispatcher replays what the journal
//! has recorded. So every action must get the same `StepPath` each time that the plan runs.

pub mod action;
mod call;
pub mod conditions;
mod dropped;
mod each_target;
pub mod frame;
pub mod resources;
pub mod rollback;
mod rollout;
mod turn_result;
mod work;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::jinja::{LookupSources, Purpose};
use super::scope::Scope;
use super::syntax::action::ActionSyntax;
use super::syntax::code::Code;
use super::syntax::expr::{Expr, is_enabled};
use super::syntax::lock::Lock;
use super::syntax::repetition::Level;
use super::syntax::step::{Step, StepKind};
use super::syntax::step_path::{upcoming_actions, with_paths};
use super::{Body, Library, Plan, TagFilter, puppet};
use crate::dispatch::{Dispatcher, Mode, Work};
use crate::hiera::Hiera;
use crate::inventory::Inventory;
use crate::model::{
    ActionKind, Error, Event, Hash, Result, StepPath, Target, TargetResult, Value, Workstation,
    kind,
};
use crate::project::Project;
use call::CallSyntax;
use frame::{Failure, Frame, InheritedContext};

/// The entry point for checking and running plans. It owns all that a plan reads: the project, the
/// inventory, Hiera's data and the library of plans and tasks.
///
/// A command makes one of these, and uses it for the checks and for every pass through the plan.
/// It has no way to reach a target by itself. For each pass, `run` pairs it with a dispatcher in a
/// `Execution`.
pub struct PlanRunner {
    pub library: Arc<Library>,
    pub inventory: Arc<Inventory>,
    pub project: Arc<Project>,
    pub workstation: Arc<Workstation>,
    pub hiera: Hiera,
    pub tags: TagFilter,
    /// The state of Puppet code that must outlive one pass, such as the answers to prompts.
    pub shared: puppet::PuppetRunState,
}

/// One pass through a plan and the plans that it calls. Its methods interpret the steps.
///
/// The dispatcher's mode decides what the pass is: a real run, a dry run, or the rehearsal with
/// which a resume starts. One `PlanRunner` can therefore serve several passes.
pub(super) struct Execution<'a> {
    pub runner: &'a PlanRunner,
    pub dispatcher: &'a Dispatcher,
}

/// How a step ended, if it did not fail.
enum StepOutcome {
    /// The step ran, and this is its value. A failure that the step caught is a value too.
    Ran(Value),
    /// The step's `when` was false, and its name stands for this value.
    Skipped(Value),
    /// The step needs a value that a dry run does not have, and so has no value itself.
    Undetermined,
}

impl PlanRunner {
    /// Makes one pass through a plan, and returns the plan's value.
    pub async fn run(
        &self,
        plan: &Plan,
        arguments: Hash,
        dispatcher: &Dispatcher,
    ) -> Result<Value, Failure> {
        self.run_in(InheritedContext::default(), plan, arguments, dispatcher).await
    }

    /// Does the same as `run`, with a context for the plan's steps to inherit.
    async fn run_in(
        &self,
        context: InheritedContext<'_>,
        plan: &Plan,
        arguments: Hash,
        dispatcher: &Dispatcher,
    ) -> Result<Value, Failure> {
        // A rehearsal's records must not be added to a second time.
        self.shared.resources.clear();
        let run = Execution { runner: self, dispatcher };
        let context = InheritedContext { is_chosen: self.tags.wanted.is_empty(), ..context };
        run.run_plan(plan, arguments, context, &StepPath::root()).await
    }

    /// Returns what the function `lookup` reads from in this plan.
    pub(super) fn lookup_sources(&self, plan: &Plan) -> LookupSources {
        LookupSources {
            workstation: self.workstation.clone(),
            modules: self.library.modules(Some(plan)),
            events: self.library.events.clone(),
        }
    }

    /// Returns the folder that a plan's download goes to. A download replaces an earlier run's
    /// copy, so the folder must be inside the project's `downloads`.
    pub(super) fn download_folder(&self, destination: &str) -> Result<PathBuf> {
        let mut parts = Path::new(destination)
            .components()
            .filter(|part| *part != Component::CurDir)
            .peekable();
        if parts.peek().is_none() || !parts.all(|part| matches!(part, Component::Normal(_))) {
            let msg = format!("a plan cannot download to '{destination}'");
            return Err(Error::new(kind::VALIDATION, msg).hint(
                "give a relative path without `..`; it is made inside the project's downloads \
                 folder",
            ));
        }
        Ok(self.project.root.join("downloads").join(destination).components().collect())
    }
}

impl Execution<'_> {
    /// Runs a plan in either language. The journal paths of its steps are children of `parent`.
    async fn run_plan(
        &self,
        plan: &Plan,
        arguments: Hash,
        context: InheritedContext<'_>,
        parent: &StepPath,
    ) -> Result<Value, Failure> {
        plan.require_runnable()?;
        if !context.is_chosen && (matches!(plan.body, Body::Puppet(_)) || plan.module.is_built_in())
        {
            // It was called in search of steps with a wanted tag, and can have none.
            return Ok(Value::Null);
        }
        let events = &self.dispatcher.events;
        let started = Instant::now();
        let is_outermost = context.depth == 0;
        // A plan that a rollout calls would otherwise be announced once for every target.
        let is_announced = context.turn.is_none();
        if is_announced {
            events.emit(Event::PlanStarted { title: format!("plan {}", plan.name), is_plan: true });
        }
        for (name, value) in &arguments {
            events.secrets().learn_guesses_in(name, value);
        }
        let arguments = plan.variables(arguments);
        let (context, answers_for_dropped) = context.enter(plan);
        let own_context = answers_for_dropped.then(|| context.clone());
        let outcome = match &plan.body {
            Body::Puppet(lambda) => {
                let context = InheritedContext { upcoming_actions: usize::MAX, ..context };
                Box::pin(self.run_puppet_plan(plan, lambda, &arguments, context, parent)).await
            }
            Body::Steps { steps, return_value, code } => {
                let mut scope = Scope::new(plan, Some(&self.runner.inventory));
                scope.jinja.set_lookup(Some(self.runner.lookup_sources(plan)));
                for (name, value) in &arguments {
                    scope.set(name, value);
                }
                let frame = Frame { plan, scope, context, is_rollout_body: false };
                self.run_yaml_body(steps, return_value.as_ref(), code, frame, parent).await
            }
        };
        let outcome = match outcome {
            Err(Failure { error, .. }) if error.kind == kind::UNDETERMINED && is_outermost => {
                let label = "what the plan returns".into();
                events.emit(Event::StepUndetermined { label, why: error.msg.clone() });
                Ok(Value::Null)
            }
            outcome => outcome,
        };
        let outcome = match (outcome, own_context) {
            (Ok(value), Some(context)) => context.require_none_dropped(plan, value),
            (outcome, _) => outcome,
        };
        if is_announced {
            let duration = started.elapsed();
            events.emit(Event::PlanFinished { title: format!("plan {}", plan.name), duration });
        }
        outcome
    }

    /// Takes a YAML plan's lock, runs its steps, and evaluates its `return`.
    async fn run_yaml_body(
        &self,
        steps: &[Step],
        return_value: Option<&Expr>,
        return_code: &[Arc<Code>],
        mut frame: Frame<'_>,
        parent: &StepPath,
    ) -> Result<Value, Failure> {
        Box::pin(self.take_lock(frame.plan.lock.as_ref(), &frame)).await?;
        let upcoming = upcoming_actions(steps, frame.context.upcoming_actions);
        for (index, (step, path)) in with_paths(steps, parent).enumerate() {
            frame.context.upcoming_actions = upcoming[index];
            let outcome = self.run_step(step, &path, &frame).await.inspect_err(|failure| {
                // A called plan has already reported the steps that it left unfinished.
                let is_call = matches!(step.kind, StepKind::Plan { .. });
                let was_begun =
                    failure.results.is_some() || (is_call && failure.error.kind != kind::CANCELLED);
                let first_unfinished = if was_begun { index + 1 } else { index };
                self.report_unfinished_steps(&path, &steps[first_unfinished..], &frame);
            })?;
            if let Some(name) = &step.name
                && let StepOutcome::Ran(value) | StepOutcome::Skipped(value) = outcome
            {
                frame.scope.set(name, &value);
            }
        }
        let return_path = parent.child("return");
        let frame =
            self.run_deferred_code(return_code, &return_path, &frame).await?.unwrap_or(frame);
        let Some(return_value) = return_value else { return Ok(Value::Null) };
        Ok(return_value.evaluate(&frame.scope, Purpose::for_return(frame.context.depth))?)
    }

    /// Takes the lock, if there is one. The run then holds it until the run ends.
    async fn take_lock(&self, lock: Option<&Lock>, frame: &Frame<'_>) -> Result<()> {
        let Some(lock) = lock else { return Ok(()) };
        let host = lock.select_host(&frame.scope, &self.runner.inventory)?;
        let name = lock.evaluate_name(&frame.scope)?;
        if let Some(recalled) = &frame.context.recalled {
            recalled.borrow_mut().add_lock(&name, &host);
        }
        self.dispatcher.lock(&name, &host).await.map_err(|error| error.at(&lock.name.span))
    }

    /// Tells the dispatcher that the plan is stopping at `stopped_at` without running `steps`, so
    /// that the targets which they would have acted on are not reported as finished.
    fn report_unfinished_steps(&self, stopped_at: &StepPath, steps: &[Step], frame: &Frame) {
        if frame.context.turn.is_some() || self.dispatcher.mode() != Mode::Real {
            return;
        }
        let would_be_skipped = |step: &Step| {
            !self.is_chosen_by_tags(step, frame)
                || (step.when_code.iter().all(|code| !code.is_deferred)
                    && matches!(step.holds_at(Level::Step, &frame.scope), Ok(false)))
        };
        // Listing runs no plugin, which could ask a question of an operator who wants to leave.
        let list_names = |targets: &Expr| {
            let listed =
                self.runner.inventory.list(&targets.target_names(&frame.scope).ok()?).ok()?;
            Some(listed.into_iter().map(|target| target.name).collect())
        };
        for step in steps.iter().filter(|step| step.can_act() && !would_be_skipped(step)) {
            let targets = match &step.kind {
                StepKind::Action { targets, .. } => targets.as_ref(),
                StepKind::Rollout(rollout) => Some(&rollout.targets),
                _ => None,
            };
            self.dispatcher.leave_unfinished(stopped_at, targets.and_then(list_names));
        }
    }

    /// Evaluates the pieces of `code` that may have effects, once each and in order. Returns a copy
    /// of the frame that holds their values, or `None` if there were no such pieces.
    async fn run_deferred_code<'f>(
        &self,
        code: &[Arc<Code>],
        parent: &StepPath,
        frame: &Frame<'f>,
    ) -> Result<Option<Frame<'f>>> {
        let mut with_values: Option<Frame> = None;
        for (code, number) in code.iter().filter(|code| code.is_deferred).zip(1..) {
            let value = Box::pin(self.evaluate_deferred(code, frame, parent.child(number))).await?;
            with_values.get_or_insert_with(|| frame.clone()).scope.set_deferred_value(code, value);
        }
        Ok(with_values)
    }

    /// Runs one step. In a dry run, a step that needs an undetermined value does not fail: it is
    /// reported as undetermined, and the plan goes on.
    async fn run_step(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame<'_>,
    ) -> Result<StepOutcome, Failure> {
        match self.try_step(step, path, frame).await {
            Ok(outcome) => Ok(outcome),
            Err(Failure { error, .. }) if error.kind == kind::UNDETERMINED => {
                Ok(Box::pin(self.report_undetermined_step(step, path, frame, &error)).await)
            }
            Err(failure) => Err(Failure { error: failure.error.at(&step.span), ..failure }),
        }
    }

    fn is_chosen_by_tags(&self, step: &Step, frame: &Frame) -> bool {
        self.runner.tags.runs(step, frame.plan, frame.context.is_chosen, &self.runner.library)
    }

    /// Tests a step's tags and its `when`, does what the step says, and applies its `catch_errors`
    /// or the plan's `on_failure`.
    async fn try_step(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame<'_>,
    ) -> Result<StepOutcome, Failure> {
        let turn = frame.context.turn;
        self.dispatcher.check_unless_replaying(turn, "before this step")?;
        if !self.is_chosen_by_tags(step, frame) {
            return Ok(StepOutcome::Skipped(self.value_if_not_run(step, frame)?));
        }
        let chosen_frame =
            (!frame.context.is_chosen && self.runner.tags.chooses(step)).then(|| frame.chosen());
        let frame = chosen_frame.as_ref().unwrap_or(frame);
        let when_frame =
            self.run_deferred_code(&step.when_code, &path.child("when"), frame).await?;
        if !step.holds_at(Level::Step, &when_frame.as_ref().unwrap_or(frame).scope)? {
            return Ok(StepOutcome::Skipped(self.skip_step(step, path, frame)?));
        }
        let step_frame = self.run_deferred_code(&step.code, &path.child("code"), frame).await?;
        let frame = step_frame.as_ref().unwrap_or(frame);
        let scope = &frame.scope;
        let catches_errors = is_enabled(step.catch_errors.as_ref(), scope)?;
        let is_per_target = step.repetition.is_per_target;
        let outcome = match &step.kind {
            StepKind::Action { action: ActionSyntax::Resources(syntax), .. } => {
                Box::pin(self.run_resources_step(step, path, syntax, frame)).await
            }
            StepKind::Action { action, targets } => {
                self.run_action_step(step, path, action, targets.as_ref(), frame).await
            }
            StepKind::Plan { name, parameters, targets } => {
                let syntax = CallSyntax { step, name, parameters, targets: targets.as_ref() };
                match self.prepare_calls(syntax, path, frame)? {
                    Some(calls) => Box::pin(self.run_calls(step, path, frame, calls)).await,
                    None => Ok(self.skip_step(step, path, frame)?),
                }
            }
            StepKind::Rollout(rollout) => {
                Box::pin(self.run_rollout(step, path, rollout, frame)).await
            }
            StepKind::Eval(value) if is_per_target => Ok(self.eval_for_each(step, frame, value)?),
            StepKind::Message { value, verbose } if is_per_target => {
                Ok(self.print_for_each(step, frame, value, *verbose)?)
            }
            StepKind::Fail(message) if is_per_target => self.fail_each(step, path, frame, message),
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
            Err(failure) if catches_errors && failure.can_be_caught() => {
                match (&step.kind, &failure.results) {
                    (StepKind::Plan { .. }, _) => Value::Error(failure.error),
                    (_, Some(results)) => Value::ResultSet(results.clone()),
                    (_, None) => return Err(failure),
                }
            }
            outcome => {
                return self.drop_failed_targets(step, path, frame, outcome).map(StepOutcome::Ran);
            }
        };
        self.dispatcher.record_caught_failure(&frame.context.at(path));
        Ok(StepOutcome::Ran(caught))
    }

    /// Reports a step whose condition is false, and returns its value.
    fn skip_step(&self, step: &Step, path: &StepPath, frame: &Frame) -> Result<Value> {
        if step.can_act() {
            self.dispatcher.skip_step(&frame.context.at(path), &frame.label_of(step));
        }
        self.value_if_not_run(step, frame)
    }

    /// Returns the value of a step that does not run. Such a step succeeds on its targets, so that
    /// `ok_set` still has them.
    fn value_if_not_run(&self, step: &Step, frame: &Frame) -> Result<Value> {
        let Some((action_kind, targets)) = self.preview_step(step, frame) else {
            return Ok(value_of_skipped_step());
        };
        let targets = match targets {
            // The targets depend on an outcome that was lost. A later step that used this one's
            // value would take an empty set for the truth.
            Err(error) if error.kind == kind::NOT_RESUMABLE && step.name.is_some() => {
                return Err(error);
            }
            targets => targets.unwrap_or_default(),
        };
        let untouched =
            |target: &Arc<Target>| Arc::new(TargetResult::untouched(target, action_kind));
        Ok(Value::ResultSet(targets.iter().map(untouched).collect()))
    }

    /// Reports a step that a dry run cannot determine. If its targets are known, each of them gets
    /// a result that says so.
    async fn report_undetermined_step(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame<'_>,
        reason: &Error,
    ) -> StepOutcome {
        let label = frame.label_of(step);
        let event = Event::StepUndetermined { label: label.clone(), why: reason.msg.clone() };
        self.dispatcher.events.emit(event);
        let context = frame.context.at(path);
        let report_untried = async |kind, targets: &[Arc<Target>]| {
            let work = targets.iter().map(|target| (target.clone(), Work::Undetermined(kind)));
            self.dispatcher.step_with(&context, &label, &Vec::from_iter(work)).await
        };
        if let Some((kind, Ok(targets))) = self.preview_step(step, frame) {
            return StepOutcome::Ran(Value::ResultSet(report_untried(kind, &targets).await));
        }
        if let Some(turn) = frame.context.turn
            && step.can_act()
        {
            report_untried(ActionKind::Rollout, std::slice::from_ref(&turn.target)).await;
        } else if step.can_act() {
            self.dispatcher.expect_unknown_changes();
        }
        StepOutcome::Undetermined
    }

    /// Returns the kind of action and the targets of a step that is not going to run, or `None` for
    /// a kind of step that has no results. The step's condition may be what keeps its `targets`
    /// valid, so an error in them is returned for the caller to judge.
    fn preview_step(
        &self,
        step: &Step,
        frame: &Frame,
    ) -> Option<(ActionKind, Result<Vec<Arc<Target>>>)> {
        let (kind, targets) = match &step.kind {
            StepKind::Action { action, targets } => (action.kind(), targets.as_ref()),
            StepKind::Rollout(rollout) => (ActionKind::Rollout, Some(&rollout.targets)),
            _ => return None,
        };
        let targets = match (targets, frame.context.turn) {
            (Some(targets), None) => targets
                .target_names(&frame.scope)
                .and_then(|names| self.runner.inventory.preview(&names))
                .and_then(|targets| frame.context.dropped.remove_from(targets, None)),
            _ => self.select_step_targets(targets, frame),
        };
        Some((kind, targets))
    }
}

/// Returns the value of a step that did not run and has no results, which is `{changed: false}`.
fn value_of_skipped_step() -> Value {
    Value::Hash(Hash::from([("changed".into(), Value::Bool(false))]))
}
