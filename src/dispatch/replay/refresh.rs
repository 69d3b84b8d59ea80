//! Which successes are sent again because their effect may have worn off.
//!
//! While a run lay stopped, an operator may have undone by hand what it did to a target that was
//! part of the way through its turn: a drained host may be live again. So the idempotent steps of
//! an unfinished turn run again. A rehearsal finds which those are.

use std::collections::{HashMap, HashSet};

use super::EarlierTries;
use super::decide::ReplayDecision;
use crate::dispatch::perform::TargetAction;
use crate::dispatch::{Dispatcher, RolloutTarget};
use crate::journal::{Key, RecordedAction};
use crate::model::{ActionKind, Error, Phase, StepPath, TargetResult, kind};

/// A recorded action of a turn's `steps` that is, or may be, done.
pub struct Visit {
    pub key: Key,
    pub label: String,
    pub is_idempotent: bool,
    /// The task's name, if it is one.
    task: Option<String>,
}

/// The actions to send again, by rollout and target.
#[derive(Default)]
pub struct Refreshes(HashMap<(StepPath, String), HashSet<Key>>);

impl Refreshes {
    pub fn contains(&self, key: &Key) -> bool {
        let turn = key.step.rollout().map(|(rollout, _)| (rollout, key.target.clone()));
        turn.and_then(|turn| self.0.get(&turn)).is_some_and(|keys| keys.contains(key))
    }
}

impl Dispatcher {
    pub(super) fn note_visit(
        &self,
        target_action: &TargetAction,
        recorded: &RecordedAction,
        decision: ReplayDecision,
    ) {
        let TargetAction { action, step, key, .. } = *target_action;
        let stands = recorded.may_be_done() && decision != ReplayDecision::Send;
        if let Some(turn) = step.turn.filter(|_| stands && key.step.phase() == Some(Phase::Steps))
            && !action.is_noop()
        {
            turn.add_visit(Visit {
                key: key.clone(),
                label: action.label.clone(),
                is_idempotent: action.is_idempotent,
                task: (action.kind() == ActionKind::Task).then(|| action.action().object().into()),
            });
        }
    }

    /// A rehearsal has come to the end of a turn's `steps`, and found whether there is more to do.
    pub(in crate::dispatch) fn plan_refreshes(&self, turn: &RolloutTarget, is_unfinished: bool) {
        let keys = if is_unfinished { to_refresh(&turn.visits()) } else { HashSet::new() };
        let turn = (turn.rollout.clone(), turn.target.name.clone());
        self.replay.borrow_mut().refreshes.0.insert(turn, keys);
    }

    /// Later steps have acted on the first success, so the plan may not go on from a failure.
    pub(in crate::dispatch) fn review_refresh(
        &self,
        target_action: &TargetAction,
        earlier: &EarlierTries,
        result: &TargetResult,
    ) {
        if earlier.success().is_none() || result.error().is_none() {
            return;
        }
        let TargetAction { action, key, .. } = *target_action;
        let (why, hint) = match action.kind() {
            ActionKind::Download => (
                "its copy has gone",
                "put the copy back, or resume with --accept-changes to go on without it",
            ),
            _ => ("its turn is unfinished", "mend what the target reports, and resume"),
        };
        let msg =
            format!("{} was run again for {}, as {why}, and failed", action.label, key.target);
        self.stop(target_action.step.turn, Error::new(kind::NOT_RESUMABLE, msg).hint(hint));
    }
}

/// An action is left alone if a later one, which will only be replayed, may have reversed it: one on
/// the same delegate, as an undrain reverses a drain; or a call of the same task, as `restart`
/// reverses `stop`.
fn to_refresh(visits: &[Visit]) -> HashSet<Key> {
    let mut replayed: Vec<&Visit> = Vec::new();
    let mut refreshed = HashSet::new();
    for visit in visits.iter().rev() {
        let reverses = |later: &&Visit| {
            later.key.delegate == visit.key.delegate
                && (visit.key.delegate.is_some()
                    || (visit.task.is_some() && later.task == visit.task))
        };
        if visit.is_idempotent && !replayed.iter().any(reverses) {
            refreshed.insert(visit.key.clone());
        } else {
            replayed.push(visit);
        }
    }
    refreshed
}
