//! A rollout step: each target's turn through `steps`, `rollback` and `always`. The dispatcher says
//! which of the three comes next.

use std::sync::Arc;

use tokio::time::Instant;

use super::Run;
use super::frame::{Context, Done, Failure, Frame};
use super::turn_result::{PhaseOutcome, Stop, TurnOutcome};
use crate::dispatch::{self, Mode, RolloutOutcome, RolloutTarget, TargetOutcome};
use crate::exec::check_supported;
use crate::model::{
    ActionKind, Hash, Phase, Result, StepPath, StepValue, TargetResult, Value, kind,
};
use crate::plan::scope::TARGET;
use crate::plan::syntax::step::{Rollout, Step, StepKind, nested_rollout};
use crate::plan::syntax::step_path::{numbered, upcoming_actions};

impl Run<'_> {
    pub async fn rollout(
        &self,
        step: &Step,
        path: &StepPath,
        rollout: &Rollout,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        if frame.context.turn.is_some() {
            return Err(nested_rollout().into());
        }
        let context = frame.context_of(step)?;
        let policy = rollout.batching.evaluate(&frame.scope)?;
        let targets = &self.select(Some(&rollout.targets), frame)?;
        check_supported(targets)?;
        let unnamed =
            || step.name.as_ref().map_or("rollout".into(), |name| format!("rollout {name}"));
        let label = frame.description_of(step)?.unwrap_or_else(unnamed);
        self.lock(rollout.lock.as_ref(), &frame.scope).await?;

        let take_turn = async |turn: &RolloutTarget| {
            let new_frame = || Frame {
                plan: frame.plan,
                scope: frame.scope.for_target(Some(&turn.target)),
                context: Context { turn: Some(turn), concurrency: None, ..context.clone() },
                is_rollout: true,
            };
            self.take_turn(rollout, path, turn, new_frame, step.name.clone()).await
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
        let RolloutOutcome { results, halt } =
            self.dispatcher.roll_out(&batches, take_turn).await?;
        let stop = match halt {
            _ if results.ok() => None,
            Some(halt) => {
                Some(self.dispatcher.check(None, "during this step").err().unwrap_or(halt))
            }
            None => self.check_finished(None, &results).err(),
        };
        match stop {
            Some(error) => Err(Failure::of_step(error, kind.function(), &label, results)),
            None => Ok(Value::ResultSet(results)),
        }
    }

    async fn take_turn<'a>(
        &self,
        rollout: &Rollout,
        path: &StepPath,
        turn: &RolloutTarget,
        new_frame: impl Fn() -> Frame<'a>,
        name: Option<String>,
    ) -> TargetOutcome {
        let started = Instant::now();
        let mut frame = None;
        let mut outcome = TurnOutcome::default();
        while let Some(phase) = self.dispatcher.begin_phase(turn) {
            let (steps, later) = match phase {
                Phase::Steps => {
                    frame = None;
                    outcome = TurnOutcome::default();
                    (&rollout.steps, &rollout.always[..])
                }
                Phase::Rollback => (&rollout.rollback, &rollout.always[..]),
                Phase::Always => (&rollout.always, &[][..]),
            };
            let frame = frame.get_or_insert_with(&new_frame);
            if phase == Phase::Always && outcome.rollback.is_none() {
                // The `always` steps may name those of a rollback that there has not been.
                rollout.rollback.iter().for_each(|step| _ = bind_not_run(step, frame));
            }
            let ended =
                self.phase(steps, later.len(), &path.child(phase.name()), frame, turn).await;
            self.dispatcher.end_phase(turn, ended.end(turn));
            match phase {
                Phase::Steps => outcome.steps = ended,
                Phase::Rollback => outcome.rollback = Some(ended),
                Phase::Always => outcome.always = Some(ended),
            }
        }
        let is_dry_run = self.dispatcher.mode() == Mode::DryRun;
        let mut outcome = outcome.conclude(turn, name, !rollout.always.is_empty(), is_dry_run);
        outcome.result.duration = started.elapsed();
        outcome
    }

    /// `later` is how many steps follow these in the turn. What follows the rollout is too far off
    /// to prepare for.
    async fn phase(
        &self,
        steps: &[Step],
        later: usize,
        parent: &StepPath,
        frame: &mut Frame<'_>,
        turn: &RolloutTarget,
    ) -> PhaseOutcome {
        let mut outcome = PhaseOutcome::default();
        for ((step, path), upcoming) in numbered(steps, parent).zip(upcoming_actions(steps, later))
        {
            frame.context.upcoming_actions = upcoming;
            let done = match outcome.stop {
                None => self.step(step, &path, frame).await,
                Some(_) => Ok(Done::Skipped(Value::Null)),
            };
            let done = done.unwrap_or_else(|failure| {
                // The plan cannot tell what to do next, and so neither can its rollback.
                if failure.error.kind == kind::NOT_RESUMABLE {
                    self.dispatcher.stop(Some(turn), failure.error.clone());
                }
                outcome.stop = Some(Stop::new(step, frame, turn, &failure));
                let reported =
                    failure.results.filter(|_| matches!(step.kind, StepKind::OnTargets { .. }));
                reported.map_or(Done::Skipped(Value::Null), |it| Done::Ran(Value::ResultSet(it)))
            });
            if matches!(step.kind, StepKind::Plan { .. }) || !step.code.is_empty() {
                // It may have given the target facts or vars.
                let current = self.runner.inventory.current(&turn.target);
                frame.scope.set(TARGET, &Value::Target(current));
            }
            outcome.values.extend(bind(step, done, frame));
        }
        outcome
    }
}

/// Makes the step's name a variable. Gives the name and the value for the turn's result.
fn bind(step: &Step, done: Done, frame: &mut Frame) -> Option<(String, StepValue)> {
    let name = step.name.as_ref()?;
    match (&step.kind, done) {
        (StepKind::OnTargets { .. }, Done::Ran(Value::ResultSet(set))) => {
            bind_own(name, set.results().first().cloned(), frame)
        }
        (_, Done::Ran(value)) => {
            frame.scope.set(name, &value);
            Some((name.clone(), StepValue::Other(value)))
        }
        (_, Done::Skipped(_)) => bind_not_run(step, frame),
        (_, Done::Undetermined) => None,
    }
}

fn bind_not_run(step: &Step, frame: &mut Frame) -> Option<(String, StepValue)> {
    bind_own(step.name.as_ref()?, None, frame)
}

fn bind_own(
    name: &str,
    own: Option<Arc<TargetResult>>,
    frame: &mut Frame,
) -> Option<(String, StepValue)> {
    let not_run = || Value::Hash(Hash::from([("changed".into(), Value::Bool(false))]));
    let value = own.clone().map_or_else(|| StepValue::Other(not_run()), StepValue::Fields);
    frame.scope.set_own(name, own);
    Some((name.to_owned(), value))
}
