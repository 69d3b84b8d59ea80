//! Goes through a run's work without sending anything, to see that it still fits its journal.

use super::collect::UncollectedAction;
use super::dependencies::Differences;
use super::refresh::Refreshes;
use crate::dispatch::{Dispatcher, Failure};
use crate::journal::{ActionKey, PhaseProgress, RecordedAction};
use crate::model::{Error, Result, Value, kind};

/// What a rehearsal has found, for the real pass to use.
pub struct Rehearsal {
    pub uncollected: Vec<UncollectedAction>,
    pub refreshes: Refreshes,
    /// What has changed since the last attempt. The operator has accepted all of it.
    pub differences: Differences,
}

impl Rehearsal {
    /// Runs `work` with a dispatcher in `Mode::Rehearsal`. Fails if the run cannot be resumed.
    pub async fn run(
        dispatcher: Dispatcher,
        work: &impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
    ) -> Result<Self> {
        let failure = dispatcher.setup.inventory.with_changes_undone(work(&dispatcher)).await.err();
        require_all_visited(&dispatcher, failure.map(|failure| failure.error))?;
        let replay = dispatcher.replay.take();
        replay.differences.require_accepted(&dispatcher.setup.overrides)?;
        Ok(Self {
            uncollected: replay.uncollected,
            refreshes: replay.refreshes,
            differences: replay.differences,
        })
    }
}

/// Fails unless the plan has come to every action that has been done. `plan_error` is what the
/// rehearsed plan ended with.
fn require_all_visited(dispatcher: &Dispatcher, plan_error: Option<Error>) -> Result<()> {
    // A rehearsal ends with one of these as soon as it gets past what is recorded.
    let is_expected = |error: &Error| {
        [kind::CANCELLED, kind::TARGETS_DROPPED].contains(&error.kind)
            || error.kind.is_step_failure()
    };
    let plan_error = plan_error.filter(|error| !is_expected(error));
    if let Some(refusal) = dispatcher.stops.reason() {
        // The plan's own error is preferred, since it has the place in the plan's file.
        return Err(plan_error.filter(|error| error.kind == refusal.kind).unwrap_or(refusal));
    }
    let state = dispatcher.recorded.borrow();
    let is_excluded = |name: &String| dispatcher.setup.inventory.is_excluded(name);
    let missed = state.actions().filter(|(key, action)| {
        is_missed(dispatcher, key, action)
            && state.rollback_of(key) != PhaseProgress::Finished
            && ![&key.target].into_iter().chain(&key.delegate).any(is_excluded)
    });
    match (missed.min_by_key(|(key, _)| *key), plan_error) {
        (Some(_), Some(error)) => Err(error),
        (Some((key, action)), None) => Err(no_longer_reached_error(key, action)),
        (None, Some(error)) if error.kind == kind::NOT_RESUMABLE => Err(error),
        (None, _) => Ok(()),
    }
}

/// Returns whether the action has had its effect, or may have, and this pass has not come to it.
pub fn is_missed(dispatcher: &Dispatcher, key: &ActionKey, action: &RecordedAction) -> bool {
    let needs_decision = action.is_in_doubt
        && !action.is_repeatable
        && !action.is_from_earlier_turn
        && !dispatcher.setup.overrides.retry_unknown;
    (action.success().is_some_and(|success| success.sent) || needs_decision)
        && !dispatcher.replay.borrow().visited.contains(key)
}

/// Returns the refusal for a recorded action that the plan has not come to.
pub fn no_longer_reached_error(key: &ActionKey, recorded: &RecordedAction) -> Error {
    mismatch_error(key, recorded, "the plan no longer comes to it in the same way")
}

/// Returns the refusal for a recorded action in whose place the plan now has the action `label`.
pub(super) fn changed_step_error(key: &ActionKey, recorded: &RecordedAction, label: &str) -> Error {
    if label == recorded.label {
        mismatch_error(key, recorded, "its arguments have changed since")
    } else {
        mismatch_error(key, recorded, &format!("that step is now {label}"))
    }
}

fn mismatch_error(key: &ActionKey, recorded: &RecordedAction, reason: &str) -> Error {
    let (verb, alternative) = if recorded.is_in_doubt && recorded.success().is_none() {
        ("may have", "give --retry-unknown to run the plan as it is now")
    } else {
        ("has", "start a new run; only a step that has not succeeded can be fixed")
    };
    let msg = format!("{} {verb} been done on {}, and {reason}", recorded.label, key.target);
    Error::new(kind::NOT_RESUMABLE, msg).detail("target", key.target.as_str()).hint(format!(
        "put the plan, its files and its parameters back as they were, or {alternative}"
    ))
}
