//! Tells the executor which targets a step or a rollout is about to connect to, so that the
//! operator gets one question about the keys of all the new ones.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Dispatcher, Mode, StepContext};
use crate::model::{Error, Target};

/// For how long a turn takes a scan's word that its target is down. A later batch tries for
/// itself, since the host may be back by then.
const SCAN_FAILURE_LIFETIME: Duration = Duration::from_secs(60);

/// Keeps a step's targets among those that any question covers, until it is dropped.
pub(super) struct ExpectedTargets {
    _targets: Arc<[Arc<Target>]>,
}

/// Announces the targets, and asks at once if one that is sure to be connected to is new. A dry
/// run, or a step that an earlier attempt has begun, may connect to none; then the first
/// connection that meets an unknown key brings the question.
pub(super) async fn expect(
    dispatcher: &Dispatcher,
    step: &StepContext<'_>,
    targets: Arc<[Arc<Target>]>,
) -> ExpectedTargets {
    let executor = dispatcher.executor();
    executor.expect_targets(&targets);
    if step.turn.is_none() {
        // What a scan for an earlier step has found says nothing about this one.
        targets.iter().for_each(|target| drop(executor.take_scan_failure(target)));
    }
    if dispatcher.mode() == Mode::Real && !dispatcher.stops.must_stop(step.turn) {
        executor.ask_about_new_hosts(&untouched(dispatcher, step, &targets)).await;
    }
    ExpectedTargets { _targets: targets }
}

/// Returns the targets whose part of the step cannot be replayed from the journal.
fn untouched(
    dispatcher: &Dispatcher,
    step: &StepContext,
    targets: &[Arc<Target>],
) -> Vec<Arc<Target>> {
    let recorded = dispatcher.recorded.borrow();
    if step.turn.is_some_and(|turn| turn.is_replaying()) || recorded.was_caught(step.path, None) {
        return Vec::new();
    }
    let is_untouched = |target: &&Arc<Target>| {
        recorded.actions_within(step.path, step.owner().unwrap_or(&target.name)).next().is_none()
    };
    targets.iter().filter(is_untouched).cloned().collect()
}

/// Returns the error with which the scan for host keys has failed to reach the target, if that can
/// stand for a new attempt. It cannot if an action since then may have brought the host up. So the
/// scan must be the step's own, which began at `since`, or else no action of the turn was sent yet.
pub(super) fn scan_error(
    dispatcher: &Dispatcher,
    step: &StepContext,
    target: &Target,
    since: Instant,
) -> Option<Error> {
    let failure = dispatcher.executor().take_scan_failure(target)?;
    let begins_turn = step.turn.is_some_and(|turn| !turn.has_started());
    let is_recent = failure.time.elapsed() < SCAN_FAILURE_LIFETIME;
    (failure.time >= since || (begins_turn && is_recent)).then_some(failure.error)
}
