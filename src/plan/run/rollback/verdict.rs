//! Decides what a rollback does with one target of one rollout, from what the journals say of it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::drains::{Drains, Turn};
use super::recalled::RecalledRollout;
use super::turn::Duty;
use crate::dispatch::{Effect, Recall, RecalledAction, Setup, UndoTurn};
use crate::journal::{ActionKey, PhaseProgress, RecordedAction, ResumeState};
use crate::model::{Phase, Result, StepPath, Target};
use crate::plan::run::PlanRunner;
use crate::plan::syntax::step_path::with_paths;

const PLAN_HINT: &str = "put the plan, its files and its parameters back as they were";
const DRAIN_HINT: &str = "name the steps that take a target out of service in the rollout's \
                          `before_rollback`, or write `before_rollback: []` if none does";
const LOST_HINT: &str = "look at the target, and say what happened with --assume-changed, \
                         --assume-unchanged or --assume-done";
const STEPS_HINT: &str = "change the `rollback` steps; or, if an outcome was lost, say what \
                          happened with --assume-changed or --assume-unchanged";

/// What a rollback does with a target.
pub(super) enum Verdict {
    /// The target gets a turn. With `keeps_change`, that turn undoes nothing of a change.
    Act {
        duty: Duty,
        keeps_change: bool,
    },
    Leave(Reason),
    /// The target cannot be rolled back without a guess.
    Refuse(Obstacle),
}

/// Why a target is left alone.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    Skipped,
    Unchanged,
    RolledBackByRun,
    RolledBackSince,
    /// Its steps have reported no change, and none of the `rollback` steps applies.
    NothingToUndo,
    /// It was changed, but none of the `rollback` steps applies.
    NoStepApplies,
    NoRollback,
}

/// Why a target cannot be rolled back, and what the operator can do about it.
pub(super) struct Obstacle {
    pub reason: String,
    pub hint: &'static str,
}

/// Everything that the verdicts on one rollout's targets depend on.
pub(super) struct Judge<'a> {
    pub runner: &'a PlanRunner,
    pub setup: &'a Setup,
    pub recall: &'a Recall,
    /// What had been done towards undoing the run before this rollback began.
    pub before: &'a ResumeState,
    /// The same, with what this rollback's earlier attempts have done.
    pub undoing: &'a ResumeState,
    pub rollout: &'a RecalledRollout,
}

impl Reason {
    /// Returns the word that the result's `left_alone` has, and the sentence for people.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Skipped => ("skipped", "the run has left it untouched"),
            Self::Unchanged => ("unchanged", "the run did not change it"),
            Self::RolledBackByRun => ("rolled_back", "the run itself has rolled it back"),
            Self::RolledBackSince => ("rolled_back", "an earlier rollback has undone it"),
            Self::NothingToUndo => ("nothing_to_undo", "its `rollback` steps have nothing to do"),
            Self::NoStepApplies => {
                ("not_undone", "not undone, as no `rollback` step applies to it")
            }
            Self::NoRollback => ("not_undone", "not undone, as the rollout has no `rollback`"),
        }
    }

    /// Returns whether the target keeps a change that the run has made.
    pub fn keeps_change(self) -> bool {
        matches!(self, Self::NoStepApplies | Self::NoRollback)
    }
}

fn refuse(reason: String, hint: &'static str) -> Result<Verdict> {
    Ok(Verdict::Refuse(Obstacle { reason, hint }))
}

impl Judge<'_> {
    pub async fn verdict(&self, target: &Arc<Target>) -> Result<Verdict> {
        let name = &target.name;
        let path = &self.rollout.path;
        let turn = self.recall.recorded.turn(path, name);
        let has_acted =
            |it: &RecordedAction| it.may_have_changed() || (it.was_sent() && !it.is_obsolete());
        if self.before.turn(path, name).has_succeeded {
            return Ok(Verdict::Leave(Reason::RolledBackSince));
        }
        if !self.recall.recorded.actions_within(path, name).any(|(_, action)| has_acted(action)) {
            return Ok(Verdict::Leave(if turn.has_succeeded {
                Reason::Unchanged
            } else {
                Reason::Skipped
            }));
        }
        if self.rollout.syntax()?.rollback.is_empty() && !self.is_undoing_begun(name) {
            let is_changed =
                self.recorded_in(Phase::Steps, name).iter().any(|it| it.may_have_changed());
            return Ok(Verdict::Leave(if is_changed {
                Reason::NoRollback
            } else {
                Reason::Unchanged
            }));
        }
        let is_rolled_back = turn.rollback == PhaseProgress::Finished;
        if is_rolled_back && self.is_closed(name)? {
            return Ok(Verdict::Leave(Reason::RolledBackByRun));
        }
        let Some(recalled) = self.rollout.turns.get(name) else {
            return refuse("the plan no longer gives it a turn".into(), PLAN_HINT);
        };
        let duty = Duty {
            target: target.clone(),
            turn: UndoTurn::OnlyAlways,
            drains: BTreeSet::new(),
            scope: recalled.scope.clone(),
        };
        if is_rolled_back {
            return Ok(Verdict::Act { duty, keeps_change: false });
        }
        match self.find_gap(name) {
            Some(obstacle) => Ok(Verdict::Refuse(obstacle)),
            None => self.weigh_changes(duty, recalled.has_finished_steps).await,
        }
    }

    /// Returns the verdict on a target whose turn is known in full, and has not been rolled back.
    /// `closing` is the duty that only ends that turn.
    async fn weigh_changes(&self, closing: Duty, has_finished_steps: bool) -> Result<Verdict> {
        let name = &closing.target.name.clone();
        let path = &self.rollout.path;
        let whole = Duty { turn: UndoTurn::Whole, ..closing.clone() };
        let trial = self.runner.try_undoing(self.setup, self.rollout, &whole).await?;
        let actions = self.recall.actions(path, name);
        let delegates_in = |phase: Phase| {
            let recorded = actions.iter().filter(|it| it.key.step.phase() == Some(phase));
            let foreseen = trial.delegates.iter().filter(|(own, _)| *own == phase);
            let recorded = recorded.filter_map(|action| action.key.delegate.clone());
            HashSet::from_iter(recorded.chain(foreseen.map(|(_, name)| name.clone())))
        };
        let steps_path = &path.child(Phase::Steps.name());
        let turn = Turn {
            steps_path,
            actions,
            has_finished_steps,
            always_delegates: &delegates_in(Phase::Always),
            rollback_delegates: &delegates_in(Phase::Rollback),
        };
        let Drains { steps: drains, changes } =
            turn.drains(self.named_drains(steps_path)?.as_ref());

        let with_effect = |effect| changes.iter().find(|action| action.effect == effect);
        let is_changed = with_effect(Effect::Changed).is_some();
        let may_be_changed = is_changed
            || with_effect(Effect::NotReported).is_some()
            || self.has_removed_failure(name);
        let is_begun = self.is_undoing_begun(name);
        let is_closed = self.is_closed(name)?;
        let without_undoing = |reason: Reason| {
            Ok(if is_closed {
                Verdict::Leave(reason)
            } else {
                Verdict::Act { duty: closing, keeps_change: reason.keeps_change() }
            })
        };
        let is_drained =
            drains.as_ref().is_ok_and(|steps| !steps.is_empty()) && !has_finished_steps;
        let needs_rollback =
            may_be_changed || is_begun || (is_drained && self.is_admitted_by_rollback(name)?);
        if !needs_rollback {
            return match with_effect(Effect::Lost) {
                Some(RecalledAction { label, .. }) => {
                    refuse(format!("whether {label} changed it is not known"), LOST_HINT)
                }
                None => without_undoing(Reason::Unchanged),
            };
        }
        if let Some(obstacle) = trial.obstacle {
            return refuse(obstacle, STEPS_HINT);
        }
        match (trial.has_work, drains) {
            (false, _) if is_begun => {
                refuse("its rollback has begun, and now has nothing to do".into(), PLAN_HINT)
            }
            (false, _) if is_changed => without_undoing(Reason::NoStepApplies),
            (false, _) => without_undoing(Reason::NothingToUndo),
            (true, Err(doubt)) => refuse(doubt, DRAIN_HINT),
            (true, Ok(drains))
                if self.is_admitted_already(name, &drains, turn.always_delegates)? =>
            {
                Ok(Verdict::Act { duty: whole, keeps_change: false })
            }
            (true, Ok(drains)) => {
                Ok(Verdict::Act { duty: Duty { drains, ..whole }, keeps_change: false })
            }
        }
    }

    /// Returns what keeps the variables of a target's turn from being those of the run.
    fn find_gap(&self, name: &str) -> Option<Obstacle> {
        let path = &self.rollout.path;
        let recalled = self.recall.actions(path, name);
        let is_of_rollback = |it: &RecalledAction| it.key.step.phase() == Some(Phase::Rollback);
        if let Some(action) = recalled.iter().find(|it| it.may_be_running && !is_of_rollback(it)) {
            let reason = format!("the outcome of {} is not known", action.label);
            return Some(Obstacle { reason, hint: LOST_HINT });
        }
        let turn = self.rollout.turns.get(name)?;
        let steps = path.child(Phase::Steps.name());
        let reached = HashSet::<_>::from_iter(recalled.iter().map(|action| &action.key));
        let missed = self.recall.recorded.actions_within(&steps, name).find(|(key, action)| {
            action.was_sent()
                && action.may_be_done()
                && !action.is_obsolete()
                && !reached.contains(key)
        });
        if let Some((_, action)) = missed {
            let cause = turn.error.as_ref().and_then(|error| error["msg"].as_str());
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            let reason = format!("the plan no longer comes to {}{cause}", action.label);
            return Some(Obstacle { reason, hint: PLAN_HINT });
        }
        // A step that has been put in gives each later one the result of another.
        let has_more_steps =
            self.recall.recorded.turn(path, name).has_succeeded && !turn.has_finished_steps;
        (has_more_steps && recalled.iter().any(|it| it.has_other_arguments && !is_of_rollback(it)))
            .then(|| Obstacle { reason: "the rollout has other steps now".into(), hint: PLAN_HINT })
    }

    /// Returns whether a step has failed, perhaps half way, that the plan no longer has.
    fn has_removed_failure(&self, name: &str) -> bool {
        let path = &self.rollout.path;
        let recalled = self.recall.actions(path, name);
        self.recall.recorded.actions_within(&path.child(Phase::Steps.name()), name).any(
            |(key, action)| action.may_have_changed() && recalled.iter().all(|it| it.key != *key),
        )
    }

    /// Returns the paths of the steps that `before_rollback` names, if the rollout has that key.
    fn named_drains(&self, steps_path: &StepPath) -> Result<Option<BTreeSet<StepPath>>> {
        let syntax = self.rollout.syntax()?;
        Ok(syntax.before_rollback.as_ref().map(|names| {
            with_paths(&syntax.steps, steps_path)
                .filter(|(step, _)| step.name.as_ref().is_some_and(|name| names.contains(name)))
                .map(|(_, path)| path)
                .collect()
        }))
    }

    /// Returns whether the run has taken the target through the `always` steps, if there are any.
    fn is_closed(&self, name: &str) -> Result<bool> {
        let turn = self.recall.recorded.turn(&self.rollout.path, name);
        let always = self.recorded_in(Phase::Always, name);
        // Steps that a guard has found done are never sent, and so their end is not recorded.
        let was_found_done = turn.always == PhaseProgress::NotBegun
            && !turn.is_open
            && !always.is_empty()
            && always.iter().all(|action| action.success().is_some());
        Ok(self.rollout.syntax()?.always.is_empty()
            || turn.has_succeeded
            || turn.always == PhaseProgress::Finished
            || was_found_done)
    }

    /// Returns whether only the `rollback` steps can end the target's unfinished turn, and whether the
    /// run would have gone through them, had the turn failed where it stopped.
    fn is_admitted_by_rollback(&self, name: &str) -> Result<bool> {
        let path = &self.rollout.path;
        let actions = self.recall.recorded.actions_within(path, name);
        let own = Vec::from_iter(actions.filter(|(key, _)| key.delegate.is_none()));
        let was_unreachable = !own.is_empty() && own.iter().all(|(_, action)| !action.was_sent());
        Ok(self.rollout.syntax()?.always.is_empty()
            && (!was_unreachable || self.recall.recorded.turn(path, name).is_open))
    }

    /// Returns whether a `rollback` step that is done may have reversed these `drains`, and no `always`
    /// step would do so again. To drain the target now would then leave it out of service.
    fn is_admitted_already(
        &self,
        name: &str,
        drains: &BTreeSet<StepPath>,
        always_delegates: &HashSet<String>,
    ) -> Result<bool> {
        let path = &self.rollout.path;
        let has_always = !self.rollout.syntax()?.always.is_empty();
        let is_closed_on = |key: &ActionKey| {
            key.delegate.as_ref().map_or(has_always, |it| always_delegates.contains(it))
        };
        let keys = self.recall.actions(path, name).iter().map(|action| &action.key);
        let draining = keys.filter(|key| drains.iter().any(|step| key.step.is_within(step)));
        let hosts = Vec::from_iter(draining.filter(|key| !is_closed_on(key)).map(ActionKey::host));
        let rollback = path.child(Phase::Rollback.name());
        let mut undoing = self.undoing.actions_within(&rollback, name);
        Ok(undoing.any(|(key, action)| action.may_be_done() && hosts.contains(&key.host())))
    }

    /// Returns whether anything has been sent to drain the target again or to roll it back.
    fn is_undoing_begun(&self, name: &str) -> bool {
        let mut actions = self.undoing.actions_within(&self.rollout.path, name);
        actions.any(|(key, action)| key.step.phase() != Some(Phase::Always) && action.was_sent())
    }

    /// Returns the run's actions in one phase of a target's turn.
    fn recorded_in(&self, phase: Phase, name: &str) -> Vec<&RecordedAction> {
        let path = self.rollout.path.child(phase.name());
        let actions = self.recall.recorded.actions_for(name);
        actions.filter(|(key, _)| key.step.is_within(&path)).map(|(_, action)| action).collect()
    }
}
