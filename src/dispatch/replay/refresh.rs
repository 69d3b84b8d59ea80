//! Chooses the successes that a resume sends again, because their effect may have worn off. To send
//! one again is to *refresh* it.
//!
//! While a run lay stopped, an operator may have undone by hand what it did to a target that was
//! part of the way through its turn: a drained host may be live again. So the idempotent steps of
//! an unfinished turn run again. A rehearsal finds which those are.

use std::collections::{HashMap, HashSet};

use super::EarlierTries;
use super::decide::ReplayDecision;
use crate::dispatch::RolloutTarget;
use crate::dispatch::perform::TargetAction;
use crate::journal::{ActionKey, RecordedAction};
use crate::model::{ActionKind, Error, FACTS_TASK, Phase, StepPath, TargetResult, kind};

/// An action among a turn's `steps` that an earlier attempt has done, or may have.
pub struct RefreshCandidate {
    pub key: ActionKey,
    pub label: String,
    pub is_idempotent: bool,
    /// The task's name, if the action is a task.
    task: Option<String>,
}

/// The actions to send again, by the path of their rollout and the name of their target.
#[derive(Default)]
pub struct Refreshes(HashMap<(StepPath, String), HashSet<ActionKey>>);

impl Refreshes {
    pub fn contains(&self, key: &ActionKey) -> bool {
        let turn = key.step.rollout().map(|(rollout, _)| (rollout, key.target.clone()));
        turn.and_then(|turn| self.0.get(&turn)).is_some_and(|keys| keys.contains(key))
    }

    /// Chooses among the candidates of a turn, once a rehearsal has come to the end of its `steps`.
    /// A turn that has nothing left to do needs no refresh.
    pub fn choose(&mut self, turn: &RolloutTarget, is_unfinished: bool) {
        let keys = if is_unfinished {
            safe_to_refresh(&turn.refresh_candidates())
        } else {
            HashSet::new()
        };
        self.0.insert((turn.rollout.clone(), turn.target.name.clone()), keys);
    }
}

/// Adds the action to the candidates of its turn, if it is one.
pub(super) fn add_candidate(
    target_action: &TargetAction,
    recorded: &RecordedAction,
    decision: ReplayDecision,
) {
    let TargetAction { action, step, key, .. } = *target_action;
    let Some(turn) = step.turn else { return };
    let is_in_effect = recorded.may_be_done() && decision != ReplayDecision::Send;
    if is_in_effect && key.step.phase() == Some(Phase::Steps) && !action.is_noop() {
        turn.add_refresh_candidate(RefreshCandidate {
            key: key.clone(),
            label: action.label.clone(),
            is_idempotent: action.is_idempotent,
            task: (action.kind() == ActionKind::Task).then(|| action.action().object().into()),
        });
    }
}

/// Stops the run if `result` is the failure of an action that had succeeded earlier. Later steps
/// have acted on that success, so the plan may not catch the failure and take another way.
pub fn stop_if_refresh_failed(
    target_action: &TargetAction,
    earlier: &EarlierTries,
    result: &TargetResult,
) {
    if earlier.success().is_none() || result.error().is_none() {
        return;
    }
    let TargetAction { dispatcher, action, step, key, .. } = *target_action;
    let (reason, hint) = match action.kind() {
        ActionKind::Download => (
            "its copy has gone",
            "put the copy back, or resume with --accept-changes to go on without it",
        ),
        _ if action.action().object() == FACTS_TASK => {
            ("the journal lacks some facts", "fix what the target reports, and resume")
        }
        _ => ("its turn is unfinished", "fix what the target reports, and resume"),
    };
    let msg = format!("{} was run again for {}, as {reason}, and failed", action.label, key.target);
    dispatcher.stop(step.turn, Error::new(kind::NOT_RESUMABLE, msg).hint(hint));
}

/// Returns the idempotent candidates, but for those that a later action may have reversed which
/// will only be replayed: one on the same delegate, as an undrain reverses a drain; or a call of the
/// same task, as `restart` reverses `stop`.
fn safe_to_refresh(candidates: &[RefreshCandidate]) -> HashSet<ActionKey> {
    let mut replayed: Vec<&RefreshCandidate> = Vec::new();
    let mut refreshed = HashSet::new();
    for candidate in candidates.iter().rev() {
        let may_reverse = |later: &&RefreshCandidate| {
            let is_same_task = candidate.task.is_some() && later.task == candidate.task;
            later.key.delegate == candidate.key.delegate
                && (candidate.key.delegate.is_some() || is_same_task)
        };
        if candidate.is_idempotent && !replayed.iter().any(may_reverse) {
            refreshed.insert(candidate.key.clone());
        } else {
            replayed.push(candidate);
        }
    }
    refreshed
}
