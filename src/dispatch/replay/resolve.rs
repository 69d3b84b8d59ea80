//! Gathers what the replay decision depends on, and carries that decision out.

use std::path::Path;
use std::rc::Rc;

use super::collect::Collected;
use super::decide::{Recorded, ReplayDecision, Situation, decide};
use super::merge::{EarlierTries, apply_assumed_change};
use super::rehearsal::changed_step;
use crate::dispatch::perform::TargetAction;
use crate::dispatch::send::Outstanding;
use crate::dispatch::{Dispatcher, Mode, RolloutTarget};
use crate::journal::{Key, Progress, RecordedAction, StoredResult};
use crate::model::{ActionKind, Error, Json, JsonMap, Origin, TargetResult, UnknownReason, kind};

/// What is left to do for an action once the journal has had its say.
pub enum Resolution {
    Settled(Box<TargetResult>),
    Send(EarlierTries),
}

impl From<TargetResult> for Resolution {
    fn from(result: TargetResult) -> Self {
        Self::Settled(Box::new(result))
    }
}

impl Dispatcher {
    pub(in crate::dispatch) async fn resolve(
        &self,
        target_action: &TargetAction<'_>,
    ) -> Resolution {
        let turn = target_action.step.turn;
        self.compare_sources(target_action);
        let Some(mut recorded) = self.recorded_action(target_action.key) else {
            if turn.is_some_and(RolloutTarget::is_replaying) {
                return target_action.skipped().into();
            }
            return Resolution::Send(EarlierTries::default());
        };
        self.replay.borrow_mut().visited.insert(target_action.key.clone());
        let mut decision = decide(self.situation(target_action, &recorded));
        if decision == ReplayDecision::Collect && self.mode() == Mode::Real {
            Box::pin(self.collect_recorded(target_action)).await;
            recorded = self.recorded_action(target_action.key).unwrap_or(recorded);
            decision = decide(self.situation(target_action, &recorded));
        }
        let pass = if self.mode() == Mode::Rehearsal { "rehearsal" } else { "resume" };
        let name = target_action.key.full_name();
        tracing::debug!("{pass}: {name} ({}) is in the journal: {decision:?}", recorded.label);
        self.note_visit(target_action, &recorded, decision);
        if !self.compare_dependencies(target_action, &recorded, decision) {
            return target_action.skipped().into();
        }
        match (decision, recorded.success(), &recorded.result) {
            (ReplayDecision::Refresh, Some(success), _) if self.mode() == Mode::Rehearsal => {
                self.replay_result(target_action, &recorded, success).into()
            }
            (ReplayDecision::ReplaySuccess, Some(result), _)
            | (ReplayDecision::ReplayFailure, _, Some(result)) => {
                self.replay_result(target_action, &recorded, result).into()
            }
            (ReplayDecision::Send | ReplayDecision::Refresh, ..) => {
                Resolution::Send(self.earlier_tries(target_action, &recorded))
            }
            (ReplayDecision::Collect, success, _) => {
                self.note_uncollected(target_action);
                // What is outstanding may be a refresh, and later steps were given the success.
                let replay =
                    |success: &Rc<_>| self.replay_result(target_action, &recorded, success);
                success
                    .filter(|_| self.mode() == Mode::Rehearsal)
                    .map_or_else(|| target_action.skipped(), replay)
                    .into()
            }
            (ReplayDecision::AssumeDone, ..) => self.assume_done(target_action).into(),
            (ReplayDecision::InDoubt, ..) => {
                let result = target_action.failed(&self.in_doubt(target_action.key, &recorded));
                TargetResult { origin: Origin::InDoubt, ..result }.into()
            }
            (ReplayDecision::Refuse, ..) => {
                self.stop(
                    turn,
                    changed_step(target_action.key, &recorded, &target_action.action.label),
                );
                target_action.skipped().into()
            }
            _ => target_action.skipped().into(),
        }
    }

    pub(super) fn recorded_action(&self, key: &Key) -> Option<RecordedAction> {
        self.recorded.borrow().action(key).cloned()
    }

    fn situation(&self, target_action: &TargetAction, recorded: &RecordedAction) -> Situation {
        let TargetAction { action, step, key, .. } = *target_action;
        let state = self.recorded.borrow();
        let replay = self.replay.borrow();
        let collected = replay.collected.get(key);
        let is_same_step = |result: &StoredResult| {
            result.action == action.kind()
                && (result.action != ActionKind::Task
                    || result.object.as_deref() == Some(action.action().object()))
        };
        let latest = recorded.success().or(recorded.result.as_ref());
        Situation {
            recorded: match (recorded.success(), recorded.is_in_doubt, &recorded.result) {
                (Some(_), ..) => Recorded::Succeeded,
                (None, true, None) => Recorded::InFlight,
                (None, true, Some(_)) => Recorded::Doubtful,
                (None, false, _) => Recorded::Failed,
            },
            has_result: recorded.result.is_some(),
            has_same_arguments: self.has_same_arguments(action, &recorded.arguments),
            was_caught: state.was_caught(&key.step, Some(&key.target)),
            is_just_collected: matches!(collected, Some(Collected::Result(_))),
            can_collect: collected.is_none() && outstanding(target_action, recorded).is_some(),
            is_repeatable: action.is_repeatable(),
            was_repeatable: recorded.is_repeatable,
            waits: action.wait.is_some(),
            needs_refresh: replay.refreshes.contains(key) || self.has_lost_download(recorded),
            is_replaying: step.turn.is_some_and(RolloutTarget::is_replaying),
            may_have_been_mended: state.rollback_of(key) != Progress::NotBegun
                && latest.is_some_and(|result| is_same_step(result)),
            is_assumed_done: self.setup.overrides.assumed_done.contains(key),
            retries_unknown: self.setup.overrides.retry_unknown,
        }
    }

    /// Whether it is a download whose copy on the workstation has gone.
    fn has_lost_download(&self, recorded: &RecordedAction) -> bool {
        let download = recorded.success().filter(|it| it.action == ActionKind::Download);
        let path = download.and_then(|result| result.value.get("path")).and_then(Json::as_str);
        !self.setup.overrides.accept_changes && path.is_some_and(|path| !Path::new(path).exists())
    }

    fn earlier_tries(
        &self,
        target_action: &TargetAction,
        recorded: &RecordedAction,
    ) -> EarlierTries {
        let is_same = self.has_same_arguments(target_action.action, &recorded.arguments);
        let is_gone = matches!(
            self.replay.borrow().collected.get(target_action.key),
            Some(Collected::Unknown(_))
        );
        let outstanding = outstanding(target_action, recorded).filter(|_| !is_gone);
        EarlierTries {
            has_lost_outcome: recorded.has_lost_outcome
                || (recorded.is_in_doubt && outstanding.is_none()),
            outstanding,
            is_outstanding_outdated: !is_same,
            ..self.earlier_effects(target_action, recorded)
        }
    }

    /// What earlier tries are known to have done.
    pub(super) fn earlier_effects(
        &self,
        target_action: &TargetAction,
        recorded: &RecordedAction,
    ) -> EarlierTries {
        let effect = recorded.effect.as_ref().map(|it| self.recall(target_action, it));
        EarlierTries {
            effect: effect.map(Box::new),
            has_lost_outcome: recorded.has_lost_outcome,
            outstanding: None,
            is_outstanding_outdated: false,
            assumed_change: self.setup.overrides.assumed_changes.get(target_action.key).copied(),
        }
    }

    /// A result that has just been collected is whole, unlike what the journal keeps of it.
    fn recall(&self, target_action: &TargetAction, stored: &StoredResult) -> TargetResult {
        match self.replay.borrow().collected.get(target_action.key) {
            Some(Collected::Result(whole)) if whole.ok() == stored.error().is_none() => {
                let origin = Origin::Replayed { sent: stored.sent };
                TargetResult { origin, target: target_action.target.clone(), ..(**whole).clone() }
            }
            _ => {
                let mut result = stored.replay(target_action.target);
                // The journal has it with its secrets masked.
                if let (Some(object), true) =
                    (&mut result.object, stored.action == target_action.action.kind())
                {
                    target_action.action.action().object().clone_into(object);
                }
                result
            }
        }
    }

    fn replay_result(
        &self,
        target_action: &TargetAction,
        recorded: &RecordedAction,
        stored: &StoredResult,
    ) -> TargetResult {
        let key = target_action.key;
        let mut result = self.recall(target_action, stored);
        let assumed = self.setup.overrides.assumed_changes.get(key);
        let is_settled = assumed.is_some_and(|changed| apply_assumed_change(&mut result, *changed));
        let is_latest = recorded.result.as_deref().is_some_and(|it| std::ptr::eq(it, stored));
        // The operator's word is written down, for later resumes and the history to find: that on
        // a change, or that a download which failed the second time is to stand.
        if (is_settled && is_latest) || (!is_latest && stored.action == ActionKind::Download) {
            let sent_as = (recorded.label.clone(), recorded.arguments.clone());
            self.record_result(target_action, &result, Some(sent_as));
        }
        if !result.ok() && self.recorded.borrow().was_caught(&key.step, Some(&key.target)) {
            self.progress.borrow_mut().has_replayed_caught_failure = true;
        }
        result
    }

    fn assume_done(&self, target_action: &TargetAction) -> TargetResult {
        let TargetAction { action, key, target, .. } = *target_action;
        let mut value = JsonMap::from_iter([
            ("assumed".into(), true.into()),
            ("_output".into(), "not run again, as --assume-done says that it succeeded".into()),
        ]);
        if matches!(action.kind(), ActionKind::Command | ActionKind::Script) {
            value.insert("exit_code".into(), 0.into());
        }
        let object = Some(action.action().object().to_owned());
        let mut result = TargetResult::new(target, action.kind(), object, value);
        result.origin = Origin::Sent;
        result.mark_unknown("_output", UnknownReason::OutcomeLost, &action.label);
        result.mark_absent_unknown(UnknownReason::OutcomeLost, &action.label);
        if let Some(changed) = self.setup.overrides.assumed_changes.get(key) {
            apply_assumed_change(&mut result, *changed);
        }
        self.flush_caught_failures(target_action.step);
        self.record_result(target_action, &result, None);
        result
    }

    /// The error of an action that only the operator can settle.
    pub(in crate::dispatch) fn in_doubt(&self, key: &Key, recorded: &RecordedAction) -> Error {
        let what = match recorded.result {
            Some(_) => "An earlier attempt sent this step, and did not see it finish",
            None => "This step was in flight when the run died",
        };
        let state = self.recorded.borrow();
        let name = super::overrides::shortest_name(&state, key);
        let choices = format!(
            "check the target, and then resume with --retry-unknown to run it again, or with \
             `--assume-done {name}` to go on without"
        );
        let (why, hint) = match self.replay.borrow().collected.get(key) {
            Some(Collected::Unknown(why)) => (format!(". Its outcome is lost: {why}"), choices),
            Some(Collected::Unreachable(why)) => (
                format!(". Its outcome could not be collected: {why}"),
                format!("resume once the target can be reached; or {choices}"),
            ),
            _ => (String::new(), choices),
        };
        let msg = format!("{what}, so it was not sent again{why}");
        Error::new(kind::OUTCOME_UNKNOWN, msg).hint(hint)
    }
}

/// The try whose outcome the target is keeping where this attempt would look for it.
pub(super) fn outstanding(
    target_action: &TargetAction,
    recorded: &RecordedAction,
) -> Option<Outstanding> {
    let (kept, sent_at) = recorded.kept.as_ref()?;
    (recorded.is_in_doubt && kept.place == target_action.place())
        .then(|| Outstanding { receipt: kept.receipt.clone(), sent_at: *sent_at })
}
