//! Runs the turn that undoes one target: the steps that drain it, `rollback`, and `always`.

use std::collections::{BTreeSet, HashMap};
use std::slice;
use std::sync::Arc;

use tokio::time::Instant;

use super::recalled::RecalledRollout;
use crate::dispatch::{
    self, BatchPolicy, Dispatcher, Mode, RolloutOutcome, RolloutTarget, Setup, TargetOutcome,
    UndoTurn,
};
use crate::model::{ActionKind, Json, Phase, Result, StepPath, Target, kind};
use crate::plan::run::frame::{Frame, InheritedContext};
use crate::plan::run::turn_result::{PhaseOutcome, StopReason, TurnOutcome};
use crate::plan::run::{Execution, PlanRunner};
use crate::plan::scope::Scope;
use crate::plan::syntax::step::Rollout;
use crate::plan::syntax::step_path::with_paths;

/// What a rollback has to do for one target in one rollout.
#[derive(Clone)]
pub(super) struct Duty {
    pub target: Arc<Target>,
    pub turn: UndoTurn,
    /// Those of the rollout's `steps` that run again first.
    pub drains: BTreeSet<StepPath>,
    /// The variables, as they were at the end of the rollout's `steps`.
    pub scope: Scope,
}

/// What a trial of one target's turn has shown.
pub(super) struct Trial {
    /// Whether the `rollback` steps come to any action.
    pub has_work: bool,
    /// The message of an error that the turn is certain to stop with.
    pub obstacle: Option<String>,
    /// Each delegate that the turn would act on, with the phase in which it would.
    pub delegates: Vec<(Phase, String)>,
}

impl PlanRunner {
    /// Goes through the turn that would undo a target, without sending any action.
    pub(super) async fn try_undoing(
        &self,
        setup: &Setup,
        rollout: &RecalledRollout,
        duty: &Duty,
    ) -> Result<Trial> {
        let run = Execution { runner: self, dispatcher: &Dispatcher::for_trial(setup) };
        let outcome = run.undo_rollout(rollout, &rollout.policy, slice::from_ref(duty), 0).await?;
        let result = outcome.results.results().first();
        let parts = result.map_or(&[][..], |result| &result.parts);
        let has_action = parts.iter().any(|part| part.phase == Phase::Rollback);
        // Any other error may come only of the actions that were left out.
        let is_certain = |error: &&Json| {
            let needs_unknown_value = !error["details"]["field"].is_null()
                || error["kind"] == kind::NOT_RESUMABLE.as_str();
            error["kind"] != kind::CANCELLED.as_str() && (parts.is_empty() || needs_unknown_value)
        };
        let error = result.and_then(|result| result.error()).filter(is_certain);
        let rollback = result.and_then(|result| result.value.get("rollback"));
        let hosts = parts.iter().map(|part| (part.phase, part.result.target.name.clone()));
        Ok(Trial {
            has_work: has_action || rollback.is_none_or(|it| it["status"] != "success"),
            obstacle: error.and_then(|error| error["msg"].as_str()).map(str::to_owned),
            delegates: hosts.filter(|(_, host)| *host != duty.target.name).collect(),
        })
    }
}

impl Execution<'_> {
    /// Gives each target of `duties` its turn, in batches. `upcoming_actions` follow them all.
    pub(super) async fn undo_rollout(
        &self,
        rollout: &RecalledRollout,
        policy: &BatchPolicy,
        duties: &[Duty],
        upcoming_actions: usize,
    ) -> Result<RolloutOutcome> {
        let syntax = rollout.syntax()?;
        let context = InheritedContext { upcoming_actions, ..rollout.context.clone() };
        let targets = Vec::from_iter(duties.iter().map(|duty| duty.target.clone()));
        let batches = dispatch::Rollout {
            step: context.at(&rollout.path),
            label: format!("rollback of {}", rollout.label),
            kind: ActionKind::Rollout,
            policy: policy.clone(),
            targets: &targets,
            has_rollback: true,
            has_always: !syntax.always.is_empty(),
        };
        let by_name: HashMap<_, _> = duties.iter().map(|it| (&it.target.name, it)).collect();
        let turns = duties.iter().map(|duty| (duty.target.name.clone(), duty.turn)).collect();
        let take_turn = async |turn: &RolloutTarget| {
            let duty = by_name[&turn.target.name];
            let context =
                InheritedContext { turn: Some(turn), concurrency: None, ..rollout.context.clone() };
            let scope = duty.scope.clone();
            let frame = Frame { plan: &rollout.plan, scope, context, is_rollout_body: true };
            Box::pin(self.undo_turn(syntax, &rollout.path, duty, turn, frame)).await
        };
        self.dispatcher.roll_back(&batches, &turns, take_turn).await
    }

    async fn undo_turn(
        &self,
        rollout: &Rollout,
        path: &StepPath,
        duty: &Duty,
        turn: &RolloutTarget,
        mut frame: Frame<'_>,
    ) -> TargetOutcome {
        let started = Instant::now();
        let mut outcome = TurnOutcome::default();
        // The `always` steps may name the steps of a rollback that does not take place.
        for name in rollout.rollback.iter().filter_map(|step| step.name.as_deref()) {
            if duty.turn == UndoTurn::OnlyAlways {
                frame.scope.set_target_result(name, None);
            }
        }
        while let Some(phase) = self.dispatcher.begin_phase(turn) {
            let path = &path.child(phase.name());
            let Rollout { rollback, always, .. } = rollout;
            let phase_outcome = match phase {
                Phase::Steps => self.drain(rollout, path, duty, &mut frame, turn).await,
                Phase::Rollback => {
                    self.run_phase(rollback, always.len(), path, &mut frame, turn).await
                }
                Phase::Always => self.run_phase(always, 0, path, &mut frame, turn).await,
            };
            self.dispatcher.end_phase(turn, phase_outcome.classify(turn));
            match phase {
                Phase::Steps => outcome.steps = phase_outcome,
                Phase::Rollback => {
                    // The rollback is this turn's work, so the turn fails if that does.
                    outcome.steps.stop_reason.clone_from(&phase_outcome.stop_reason);
                    outcome.rollback = Some(phase_outcome);
                }
                Phase::Always => outcome.always = Some(phase_outcome),
            }
        }
        let is_dry_run = self.dispatcher.mode() == Mode::DryRun;
        // A dry run has rolled nothing back, and must not be shown as if it had.
        outcome.rollback.take_if(|_| is_dry_run);
        let has_always = !rollout.always.is_empty();
        let mut outcome = outcome.into_target_outcome(turn, None, has_always, is_dry_run);
        outcome.result.duration = started.elapsed();
        outcome
    }

    /// Runs the steps that take the target out of service. Their names keep the values that they had
    /// in the run, since the `rollback` steps ask about that.
    async fn drain(
        &self,
        rollout: &Rollout,
        parent: &StepPath,
        duty: &Duty,
        frame: &mut Frame<'_>,
        turn: &RolloutTarget,
    ) -> PhaseOutcome {
        frame.context.upcoming_actions = rollout.rollback.len();
        for (step, path) in with_paths(&rollout.steps, parent) {
            if step.can_act()
                && duty.drains.contains(&path)
                && let Err(failure) = self.run_step(step, &path, frame).await
            {
                let stop_reason = Some(StopReason::from_failure(step, frame, turn, &failure));
                return PhaseOutcome { stop_reason, ..PhaseOutcome::default() };
            }
        }
        PhaseOutcome::default()
    }
}
