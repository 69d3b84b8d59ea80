//! Looks an action up in the journal, gathers what the replay decision depends on, and carries that
//! decision out.

use std::path::Path;

use tracing::debug;

use super::collect::{Collected, collect};
use super::decide::{RecordedStatus, ReplayDecision, ReplayFacts, decide};
use super::digest::has_same_arguments;
use super::merge::{EarlierTries, apply_assumed_change};
use super::rehearsal::changed_step_error;
use super::{dependencies, overrides, recall, refresh};
use crate::dispatch::perform::TargetAction;
use crate::dispatch::send::OutstandingTry;
use crate::dispatch::{Dispatcher, Mode, RolloutTarget, conditions};
use crate::journal::{ActionKey, PhaseProgress, RecordedAction, StoredResult};
use crate::model::{
    ActionKind, Error, Event, Json, JsonMap, ResultOrigin, TargetResult, UnknownReason, Value, kind,
};

/// What is left to do for an action once the journal has been consulted.
pub enum Resolution {
    /// The action has this result, and is not to be sent.
    Answered(Box<TargetResult>),
    /// The action is to be sent, and its result merged with those of these tries.
    Send(EarlierTries),
}

impl From<TargetResult> for Resolution {
    fn from(result: TargetResult) -> Self {
        Self::Answered(Box::new(result))
    }
}

/// Finds out whether the action must be sent, or has a result already.
pub async fn resolve(target_action: &TargetAction<'_>) -> Resolution {
    let TargetAction { dispatcher, step, key, .. } = *target_action;
    dependencies::check_step_files(target_action);
    if dispatcher.replay.borrow().preparation.is_some() {
        return Box::pin(recall::answer(target_action)).await.into();
    }
    let Some(mut resolver) = Resolver::new(target_action) else {
        if step.turn.is_some_and(RolloutTarget::is_replaying) {
            return target_action.skipped().into();
        }
        return Resolution::Send(EarlierTries::default());
    };
    dispatcher.replay.borrow_mut().visited.insert(key.clone());
    if resolver.recorded.is_in_doubt && resolver.recorded.kept.is_none() {
        outlast_earlier_try(target_action).await;
    }
    let mut decision = decide(resolver.facts());
    if decision == ReplayDecision::Collect && dispatcher.mode() == Mode::Real {
        Box::pin(collect(target_action)).await;
        resolver = Resolver::new(target_action).unwrap_or(resolver);
        decision = decide(resolver.facts());
    }
    let recorded = &resolver.recorded;
    let pass = if dispatcher.mode() == Mode::Rehearsal { "rehearsal" } else { "resume" };
    debug!("{pass}: {} ({}) is in the journal: {decision:?}", key.full_name(), recorded.label);
    refresh::add_candidate(target_action, recorded, decision);
    if !dependencies::check_action(target_action, recorded, decision).await {
        return target_action.skipped().into();
    }
    resolver.apply(decision)
}

/// Waits until no worker can still carry out an earlier try that has no receipt. Otherwise an old
/// upload could land on top of a new one.
async fn outlast_earlier_try(target_action: &TargetAction<'_>) {
    let TargetAction { dispatcher, step, target, .. } = *target_action;
    let wait = dispatcher.executor().wait_for_earlier_process(target);
    if wait.is_zero() || dispatcher.mode() != Mode::Real {
        return;
    }
    if !std::mem::replace(&mut dispatcher.replay.borrow_mut().has_announced_wait, true) {
        let seconds = wait.as_secs_f64().ceil();
        let text = format!("Waiting {seconds} sec, until no worker acts for the last attempt...");
        dispatcher.events.emit(Event::Notice(text));
    }
    dispatcher.sleep(step.turn, wait).await;
}

/// An action that the plan has now, together with what earlier attempts recorded under its key.
pub(super) struct Resolver<'a> {
    dispatcher: &'a Dispatcher,
    target_action: &'a TargetAction<'a>,
    pub recorded: RecordedAction,
}

impl<'a> Resolver<'a> {
    /// Returns `None` if the journal has nothing under the action's key.
    pub fn new(target_action: &'a TargetAction<'a>) -> Option<Self> {
        let recorded = target_action.recorded()?;
        Some(Self { dispatcher: target_action.dispatcher, target_action, recorded })
    }

    fn facts(&self) -> ReplayFacts {
        let TargetAction { dispatcher, action, step, key, .. } = *self.target_action;
        let recorded = &self.recorded;
        let overrides = &dispatcher.setup.overrides;
        let state = dispatcher.recorded.borrow();
        let replay = dispatcher.replay.borrow();
        let collected = replay.collected.get(key);
        let is_same_kind = |result: &StoredResult| {
            result.action == action.kind()
                && (result.action != ActionKind::Task
                    || result.object.as_deref() == Some(action.action().object()))
        };
        let latest = recorded.success().or(recorded.result.as_ref());
        ReplayFacts {
            status: match (recorded.success(), recorded.is_in_doubt, &recorded.result) {
                (Some(_), ..) => RecordedStatus::Succeeded,
                (None, true, None) => RecordedStatus::InFlight,
                (None, true, Some(_)) => RecordedStatus::Inconclusive,
                (None, false, _) => RecordedStatus::Failed,
            },
            has_result: recorded.result.is_some(),
            // A dry run gives a task other arguments. Its rehearsal has compared the real ones.
            has_same_arguments: dispatcher.mode() == Mode::DryRun
                || has_same_arguments(self.target_action, recorded),
            was_caught: state.was_caught(&key.step, Some(&key.target)),
            is_just_collected: matches!(collected, Some(Collected::Result(_))),
            can_collect: collected.is_none() && self.outstanding_try().is_some(),
            is_repeatable: action.is_repeatable(),
            was_repeatable: recorded.is_repeatable,
            waits: action.wait.is_some(),
            needs_refresh: replay.refreshes.contains(key)
                || self.has_lost_download()
                || recorded.success().is_some_and(|it| it.lacks_some_facts()),
            is_replaying: step.turn.is_some_and(RolloutTarget::is_replaying),
            may_have_been_corrected: state.rollback_of(key) != PhaseProgress::NotBegun
                && latest.is_some_and(|result| is_same_kind(result)),
            is_assumed_done: overrides.assumed_done.contains(key),
            retries_unknown: overrides.retry_unknown,
        }
    }

    fn apply(&self, decision: ReplayDecision) -> Resolution {
        let target_action = self.target_action;
        let TargetAction { dispatcher, action, step, key, .. } = *target_action;
        let recorded = &self.recorded;
        let is_rehearsal = dispatcher.mode() == Mode::Rehearsal;
        let result = match (decision, recorded.success(), &recorded.result) {
            (ReplayDecision::Refresh, Some(success), _) if is_rehearsal => self.replay(success),
            (ReplayDecision::ReplaySuccess, Some(stored), _)
            | (ReplayDecision::ReplayFailure, _, Some(stored)) => self.replay(stored),
            (ReplayDecision::Send | ReplayDecision::Refresh, ..) => {
                return Resolution::Send(self.earlier_tries());
            }
            (ReplayDecision::Collect, success, _) => {
                dispatcher.replay.borrow_mut().uncollected.push(target_action.into());
                match success {
                    // The outstanding try is a refresh, and later steps were given the success.
                    Some(success) if is_rehearsal => self.replay(success),
                    _ => target_action.skipped(),
                }
            }
            (ReplayDecision::AssumeDone, ..) => self.assume_done(),
            (ReplayDecision::InDoubt, ..) => {
                let result = target_action.failed(&in_doubt_error(dispatcher, key, recorded));
                TargetResult { origin: ResultOrigin::InDoubt, ..result }
            }
            (ReplayDecision::Refuse, ..) => {
                dispatcher.stop(step.turn, changed_step_error(key, recorded, &action.label));
                target_action.skipped()
            }
            _ => target_action.skipped(),
        };
        result.into()
    }

    /// Returns the try whose outcome the target is keeping, if that is where this attempt would
    /// look for it. A dry run looks for none, since it has no journal to put it in.
    pub fn outstanding_try(&self) -> Option<OutstandingTry> {
        let is_dry_run = self.dispatcher.mode() == Mode::DryRun;
        let (kept, sent_at) = self.recorded.kept.as_ref().filter(|_| !is_dry_run)?;
        (self.recorded.is_in_doubt && kept.location == self.target_action.outcome_location()).then(
            || OutstandingTry {
                receipt: kept.receipt.clone(),
                sent_at: *sent_at,
                container: kept.container.clone(),
            },
        )
    }

    /// Returns whether the action is a download whose copy on the workstation has gone.
    fn has_lost_download(&self) -> bool {
        let success = self.recorded.success();
        let download = success.filter(|result| result.action == ActionKind::Download);
        let path = download.and_then(|result| result.value.get("path")).and_then(Json::as_str);
        !self.dispatcher.setup.overrides.accept_changes
            && path.is_some_and(|path| !Path::new(path).exists())
    }

    /// Returns all that a new try must know of the earlier ones, including one that may still run.
    fn earlier_tries(&self) -> EarlierTries {
        let recorded = &self.recorded;
        let is_outcome_gone = matches!(
            self.dispatcher.replay.borrow().collected.get(self.target_action.key),
            Some(Collected::Unknown(_))
        );
        let outstanding = self.outstanding_try().filter(|_| !is_outcome_gone);
        EarlierTries {
            has_lost_outcome: recorded.has_lost_outcome
                || (recorded.is_in_doubt && outstanding.is_none()),
            outstanding,
            is_outstanding_outdated: !has_same_arguments(self.target_action, recorded),
            ..self.earlier_effects()
        }
    }

    /// Returns what the earlier tries that have ended are known to have done.
    pub fn earlier_effects(&self) -> EarlierTries {
        EarlierTries {
            effect: self.recorded.effect.as_ref().map(|stored| Box::new(self.restore(stored))),
            has_lost_outcome: self.recorded.has_lost_outcome,
            outstanding: None,
            is_outstanding_outdated: false,
            assumed_change: self.assumed_change(),
        }
    }

    /// Returns whether the action made a change, if the operator has said so with a flag.
    pub fn assumed_change(&self) -> Option<bool> {
        self.dispatcher.setup.overrides.assumed_changes.get(self.target_action.key).copied()
    }

    /// Turns a stored result back into one for the plan. If the result has just been collected, the
    /// original is used, since the journal may have left parts of it out.
    fn restore(&self, stored: &StoredResult) -> TargetResult {
        let TargetAction { dispatcher, action, key, target, .. } = *self.target_action;
        if let Some(Collected::Result(original)) = dispatcher.replay.borrow().collected.get(key)
            && original.ok() == stored.error().is_none()
        {
            let origin = ResultOrigin::Replayed { sent: stored.sent };
            return TargetResult { origin, target: target.clone(), ..(**original).clone() };
        }
        let mut result = stored.replay(target);
        // The journal has the command or the path with its secrets masked.
        if let Some(object) = &mut result.object
            && stored.action == action.kind()
        {
            action.action().object().clone_into(object);
        }
        result
    }

    /// Returns a stored result as the action's result in this pass.
    pub fn replay(&self, stored: &StoredResult) -> TargetResult {
        let TargetAction { dispatcher, action, key, .. } = *self.target_action;
        let mut result = conditions::conclude_replayed(action, self.restore(stored));
        let has_assumed_change =
            self.assumed_change().is_some_and(|changed| apply_assumed_change(&mut result, changed));
        let is_latest = self.recorded.result.as_deref().is_some_and(|it| std::ptr::eq(it, stored));
        // What the operator has decided is recorded, for later resumes and the history to find:
        // whether there was a change, or that a download which failed the second time is to stand.
        if (has_assumed_change && is_latest)
            || (!is_latest && stored.action == ActionKind::Download)
        {
            self.target_action.record_result(&result, Some(&self.recorded));
        }
        if !result.ok() && dispatcher.recorded.borrow().was_caught(&key.step, Some(&key.target)) {
            dispatcher.progress.borrow_mut().has_replayed_caught_failure = true;
        }
        result
    }

    /// Records and returns the success that `--assume-done` vouches for. Its fields are unknown.
    pub fn assume_done(&self) -> TargetResult {
        let TargetAction { dispatcher, action, step, target, .. } = *self.target_action;
        let mut value = JsonMap::from_iter([
            ("assumed".into(), true.into()),
            ("_output".into(), "not run again, as --assume-done says that it succeeded".into()),
        ]);
        if matches!(action.kind(), ActionKind::Command | ActionKind::Script | ActionKind::Container)
        {
            value.insert("exit_code".into(), 0.into());
        }
        let object = Some(action.action().object().to_owned());
        let mut result = TargetResult::new(target, action.kind(), object, value);
        result.origin = ResultOrigin::Sent;
        result.mark_unknown("_output", UnknownReason::OutcomeLost, &action.label);
        result.mark_absent_unknown(UnknownReason::OutcomeLost, &action.label);
        if let Some(changed) = self.assumed_change() {
            apply_assumed_change(&mut result, changed);
        } else if !action.guards.is_empty() && action.conditions.is_none() {
            // It was sent only because its guards did not hold.
            result.set_field("changed", Value::Bool(true));
        }
        dispatcher.deferred.borrow_mut().write_caught_failures_before(step);
        self.target_action.record_result(&result, None);
        result
    }
}

/// Returns the error of an action that is in doubt, which tells the operator how to decide on it.
pub fn in_doubt_error(
    dispatcher: &Dispatcher,
    key: &ActionKey,
    recorded: &RecordedAction,
) -> Error {
    let cause = match recorded.result {
        Some(_) => "An earlier attempt sent this step, and did not see it finish",
        None => "This step was in flight when the run died",
    };
    let name = overrides::shortest_name(&dispatcher.recorded.borrow(), key);
    let choices = format!(
        "check the target, and then resume with --retry-unknown to run it again, or with \
         `--assume-done {name}` to go on without"
    );
    let (detail, hint) = match dispatcher.replay.borrow().collected.get(key) {
        Some(Collected::Unknown(reason)) => (format!(". Its outcome is lost: {reason}"), choices),
        Some(Collected::Unreachable(reason)) => (
            format!(". Its outcome could not be collected: {reason}"),
            format!("resume once the target can be reached; or {choices}"),
        ),
        _ => (String::new(), choices),
    };
    let msg = format!("{cause}, so it was not sent again{detail}");
    Error::new(kind::OUTCOME_UNKNOWN, msg).hint(hint)
}
