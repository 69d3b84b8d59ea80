//! Goes through a run's work without sending anything, to see that it still fits its journal.

use super::collect::Uncollected;
use super::refresh::Refreshes;
use crate::dispatch::{Dispatcher, Failure};
use crate::journal::{Key, Progress, RecordedAction};
use crate::model::{Error, Result, Value, kind};

/// What a rehearsal has found for the real pass.
pub struct Rehearsal {
    pub uncollected: Vec<Uncollected>,
    pub refreshes: Refreshes,
    /// How the world has changed, which the operator has accepted.
    pub differences: Vec<String>,
}

impl Dispatcher {
    pub(in crate::dispatch) async fn rehearse(
        self,
        work: &impl AsyncFn(&Self) -> Result<Value, Failure>,
    ) -> Result<Rehearsal> {
        let failure = self.setup.inventory.on_trial(work(&self)).await.err();
        self.require_accounted_for(failure.map(|failure| failure.error))?;
        self.require_accepted()?;
        let replay = self.replay.take();
        Ok(Rehearsal {
            uncollected: replay.uncollected,
            refreshes: replay.refreshes,
            differences: replay.differences.into_iter().collect(),
        })
    }

    /// Fails unless the plan, which ended with `failure`, has come to all that has been done.
    fn require_accounted_for(&self, failure: Option<Error>) -> Result<()> {
        let failure = failure.filter(|it| ![kind::CANCELLED, kind::RUN_FAILURE].contains(&it.kind));
        if let Some(refusal) = self.stop_reason() {
            // The plan's own error has the place in its file.
            return Err(failure.filter(|it| it.kind == refusal.kind).unwrap_or(refusal));
        }
        let state = self.recorded.borrow();
        let is_excluded = |name: &String| self.setup.inventory.is_excluded(name);
        let missed = state.actions().filter(|(key, action)| {
            self.is_missed(key, action)
                && state.rollback_of(key) != Progress::Finished
                && ![&key.target].into_iter().chain(&key.delegate).any(is_excluded)
        });
        match (missed.min_by_key(|(key, _)| *key), failure) {
            (None, failure) => {
                failure.filter(|it| it.kind == kind::NOT_RESUMABLE).map_or(Ok(()), Err)
            }
            (Some(_), Some(failure)) => Err(failure),
            (Some((key, action)), None) => Err(no_longer_reached(key, action)),
        }
    }

    /// Whether the action's effect stands, or may, and this pass has not come to it.
    pub(in crate::dispatch) fn is_missed(&self, key: &Key, action: &RecordedAction) -> bool {
        let is_open_doubt = action.is_in_doubt
            && !action.is_repeatable
            && !action.is_from_earlier_turn
            && !self.setup.overrides.retry_unknown;
        (action.success().is_some() || is_open_doubt) && !self.replay.borrow().visited.contains(key)
    }
}

pub(in crate::dispatch) fn no_longer_reached(key: &Key, recorded: &RecordedAction) -> Error {
    unaccounted(key, recorded, "the plan no longer comes to it in the same way")
}

/// `label` is that of the action which the plan now has in the recorded one's place.
pub(super) fn changed_step(key: &Key, recorded: &RecordedAction, label: &str) -> Error {
    match label == recorded.label {
        true => unaccounted(key, recorded, "its arguments have changed since"),
        false => unaccounted(key, recorded, &format!("that step is now {label}")),
    }
}

fn unaccounted(key: &Key, recorded: &RecordedAction, why: &str) -> Error {
    let (has, otherwise) = match recorded.is_in_doubt && recorded.success().is_none() {
        false => ("has", "start a new run; only a step that has not succeeded can be mended"),
        true => ("may have", "give --retry-unknown to run the plan as it is now"),
    };
    let msg = format!("{} {has} been done on {}, and {why}", recorded.label, key.target);
    Error::new(kind::NOT_RESUMABLE, msg).detail("target", key.target.as_str()).hint(format!(
        "put the plan, its files and its parameters back as they were, or {otherwise}"
    ))
}
