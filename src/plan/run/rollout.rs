//! Runs a rollout step.
//!
//! Each target has a turn, in which it goes through up to three phases: the rollout's `steps`,
//! `rollback` and `always`. The dispatcher forms the batches and says which phase comes next. This
//! file runs the steps of each phase.

use std::sync::Arc;

use tokio::time::Instant;

use super::frame::{Failure, Frame, InheritedContext};
use super::turn_result::{PhaseOutcome, StopReason, TurnOutcome};
use super::{Execution, StepOutcome, value_of_skipped_step};
use crate::dispatch::{self, Mode, RolloutOutcome, RolloutTarget, TargetOutcome};
use crate::exec::check_supported;
use crate::model::{
    ActionKind, Error, Phase, Result, ResultSet, StepPath, StepValue, TargetResult, Value, kind,
};
use crate::plan::scope::{Scope, TARGET_VARIABLE};
use crate::plan::syntax::step::{Rollout, Step, StepKind, has_resources, nested_rollout_error};
use crate::plan::syntax::step_path::{upcoming_actions, with_paths};

impl Execution<'_> {
    /// Runs a rollout, and returns one result for each of its targets. Failed targets fail the step
    /// only if they halt the rollout, which they do once they exceed `max_failures`.
    pub(super) async fn run_rollout(
        &self,
        step: &Step,
        path: &StepPath,
        rollout: &Rollout,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        if frame.context.turn.is_some() {
            return Err(nested_rollout_error().into());
        }
        let context = frame.context_for(step)?;
        let policy = rollout.batching.evaluate(&frame.scope)?;
        let selection = self.select_and_test(step, frame)?;
        if selection.has_none_chosen() {
            return Ok(self.skip_step(step, path, frame)?);
        }
        let targets = &selection.chosen;
        check_supported(targets)?;
        let label = frame.description_of(step)?.unwrap_or_else(|| match &step.name {
            Some(name) => format!("rollout {name}"),
            None => "rollout".into(),
        });
        self.take_lock(rollout.lock.as_ref(), frame).await?;

        let run_turn = async |turn: &RolloutTarget| {
            let new_frame = || Frame {
                plan: frame.plan,
                scope: frame.scope.for_target(Some(&turn.target)),
                context: InheritedContext {
                    turn: Some(turn),
                    concurrency: None,
                    drops_targets: false,
                    ..context.clone()
                },
                is_rollout_body: true,
            };
            self.run_turn(rollout, path, turn, new_frame, step.name.clone()).await
        };
        let kind = ActionKind::Rollout;
        let batches = dispatch::Rollout {
            step: context.at(path),
            label: label.clone(),
            kind,
            policy,
            targets,
            has_rollback: !rollout.rollback.is_empty(),
            has_always: !rollout.always.is_empty(),
        };
        let RolloutOutcome { results, halt } = self.dispatcher.roll_out(&batches, run_turn).await?;
        self.keep_for_rollback(step, frame.plan, &context, &batches)?;
        let results = selection.complete(results, kind);
        match self.rollout_error(&results, halt) {
            Some(error) => Err(Failure::of_step(error, kind.function(), &label, results)),
            None => Ok(Value::ResultSet(results)),
        }
    }

    /// Returns the error with which a rollout that has these results stops the run, if it does.
    pub(super) fn rollout_error(&self, results: &ResultSet, halt: Option<Error>) -> Option<Error> {
        match halt {
            _ if results.ok() => None,
            // If the whole run was stopped as well, that is the reason to report.
            Some(halt) => {
                Some(self.dispatcher.check(None, "during this step").err().unwrap_or(halt))
            }
            None => self.require_not_stopped(None, results).err(),
        }
    }

    /// Runs the phases of one target's turn. A resume may first finish an earlier attempt's turn
    /// and then begin a new one, so `Phase::Steps` always starts from a new frame.
    async fn run_turn<'a>(
        &self,
        rollout: &Rollout,
        path: &StepPath,
        turn: &RolloutTarget,
        new_frame: impl Fn() -> Frame<'a>,
        step_name: Option<String>,
    ) -> TargetOutcome {
        let started = Instant::now();
        let mut frame = None;
        let mut outcome = TurnOutcome::default();
        while let Some(phase) = self.dispatcher.begin_phase(turn) {
            if phase == Phase::Steps {
                frame = None;
                outcome = TurnOutcome::default();
            }
            let frame = frame.get_or_insert_with(&new_frame);
            if phase == Phase::Always && outcome.rollback.is_none() {
                // The `always` steps may name the steps of a rollback that did not take place.
                for name in rollout.rollback.iter().filter_map(|step| step.name.as_deref()) {
                    frame.scope.set_target_result(name, None);
                }
            }
            let steps = match phase {
                Phase::Steps => &rollout.steps,
                Phase::Rollback => &rollout.rollback,
                Phase::Always => &rollout.always,
            };
            let later_steps = if phase == Phase::Always { 0 } else { rollout.always.len() };
            let phase_path = path.child(phase.name());
            let phase_outcome = self.run_phase(steps, later_steps, &phase_path, frame, turn).await;
            self.dispatcher.end_phase(turn, phase_outcome.classify(turn));
            if let Some(recalled) =
                frame.context.recalled.as_ref().filter(|_| phase == Phase::Steps)
            {
                recalled.borrow_mut().add_turn(path, &turn.target, &frame.scope, &phase_outcome);
            }
            match phase {
                Phase::Steps => outcome.steps = phase_outcome,
                Phase::Rollback => outcome.rollback = Some(phase_outcome),
                Phase::Always => outcome.always = Some(phase_outcome),
            }
        }
        let is_dry_run = self.dispatcher.mode() == Mode::DryRun;
        let has_always = !rollout.always.is_empty();
        let mut outcome = outcome.into_target_outcome(turn, step_name, has_always, is_dry_run);
        outcome.result.duration = started.elapsed();
        outcome
    }

    /// Runs one phase's steps until one fails. The names of the steps after that are still bound,
    /// so that a later phase can use them.
    ///
    /// `later_steps` is how many steps follow these in the turn. What follows the rollout is not
    /// counted, because it is too far off to prepare for.
    pub(super) async fn run_phase(
        &self,
        steps: &[Step],
        later_steps: usize,
        parent: &StepPath,
        frame: &mut Frame<'_>,
        turn: &RolloutTarget,
    ) -> PhaseOutcome {
        let mut phase = PhaseOutcome::default();
        let upcoming = upcoming_actions(steps, later_steps);
        for ((step, path), upcoming) in with_paths(steps, parent).zip(upcoming) {
            frame.context.upcoming_actions = upcoming;
            let outcome = match phase.stop_reason {
                None => self.run_step(step, &path, frame).await,
                Some(_) => Ok(StepOutcome::Skipped(Value::Null)),
            };
            let outcome = outcome.unwrap_or_else(|failure| {
                // The plan cannot tell what to do next, and so neither can its rollback.
                if failure.error.kind == kind::NOT_RESUMABLE {
                    self.dispatcher.stop(Some(turn), failure.error.clone());
                }
                phase.stop_reason = Some(StopReason::from_failure(step, frame, turn, &failure));
                match (&step.kind, failure.results) {
                    (StepKind::Action { .. }, Some(results)) => {
                        StepOutcome::Ran(Value::ResultSet(results))
                    }
                    _ => StepOutcome::Skipped(Value::Null),
                }
            });
            if matches!(step.kind, StepKind::Plan { .. })
                || !step.code.is_empty()
                || has_resources(std::slice::from_ref(step))
            {
                // The step may have given the target facts or vars.
                let current = self.runner.inventory.current(&turn.target);
                frame.scope.set(TARGET_VARIABLE, &Value::Target(current));
            }
            phase.values.extend(bind_step_name(step, outcome, &mut frame.scope));
        }
        phase
    }
}

/// Makes a step's name a variable for the rest of the turn. Returns the name and the value to put
/// in the turn's result, unless the step has no name or no value.
fn bind_step_name(
    step: &Step,
    outcome: StepOutcome,
    scope: &mut Scope,
) -> Option<(String, StepValue)> {
    let name = step.name.as_ref()?;
    let value = match (&step.kind, outcome) {
        (StepKind::Action { .. }, StepOutcome::Ran(Value::ResultSet(set))) => {
            bind_target_result(name, set.results().first().cloned(), scope)
        }
        (_, StepOutcome::Ran(value)) => {
            scope.set(name, &value);
            StepValue::Other(value)
        }
        (_, StepOutcome::Skipped(_)) => bind_target_result(name, None, scope),
        (_, StepOutcome::Undetermined) => return None,
    };
    Some((name.clone(), value))
}

/// Binds a name to the one result of an action step, which is `None` if the step did not run.
fn bind_target_result(
    name: &str,
    result: Option<Arc<TargetResult>>,
    scope: &mut Scope,
) -> StepValue {
    scope.set_target_result(name, result.clone());
    result.map_or_else(|| StepValue::Other(value_of_skipped_step()), StepValue::Fields)
}
