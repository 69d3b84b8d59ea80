//! Asks targets for the outcomes of the actions that were in flight when an earlier attempt ended.

use std::rc::Rc;
use std::sync::Arc;

use super::digest::has_same_arguments;
use super::resolve::Resolver;
use crate::dispatch::perform::TargetAction;
use crate::dispatch::send::Sender;
use crate::dispatch::{Dispatcher, PreparedAction, StepContext, conditions, fan_out};
use crate::exec::Collection;
use crate::journal::ActionKey;
use crate::model::{Event, Target, TargetResult, count};

/// An action whose target is keeping its outcome. A rehearsal lists these for the real pass.
pub struct UncollectedAction {
    key: ActionKey,
    action: Rc<PreparedAction>,
    target: Arc<Target>,
}

impl From<&TargetAction<'_>> for UncollectedAction {
    fn from(&TargetAction { key, action, target, .. }: &TargetAction) -> Self {
        Self { key: key.clone(), action: action.clone(), target: target.clone() }
    }
}

/// What came of asking a target for an outcome. Each is asked for only once in an attempt.
#[derive(Clone)]
pub enum Collected {
    Result(Rc<TargetResult>),
    /// The target has proved that the action never started.
    NeverStarted,
    /// The outcome is lost, for this reason.
    Unknown(String),
    /// The target could not be asked, for this reason.
    Unreachable(String),
}

/// Collects the outcomes of all these actions, and waits for those that are still running.
pub async fn collect_all(dispatcher: &Dispatcher, uncollected: &[UncollectedAction]) {
    dispatcher.events.emit(Event::Notice(format!(
        "Collecting the outcome of {} that the last attempt left running...",
        count(uncollected.len(), "action")
    )));
    let targets = uncollected.iter().map(|it| it.target.clone()).collect();
    dispatcher.executor().expect_targets(&targets);
    let each = uncollected.iter().map(|UncollectedAction { key, action, target }| async move {
        let step = &StepContext { upcoming_actions: 1, ..StepContext::alone(&key.step) };
        collect(&TargetAction { dispatcher, action, step, key, target }).await;
    });
    fan_out(dispatcher.context().limits.concurrency(), each).await;
}

/// Collects the outcome of one action into the journal, and notes in `ReplayState::collected` what
/// came of the request.
pub(super) async fn collect(target_action: &TargetAction<'_>) {
    let TargetAction { dispatcher, action, key, .. } = *target_action;
    let Some(resolver) = Resolver::new(target_action) else { return };
    let Some(outstanding) = resolver.outstanding_try() else { return };
    let recorded = &resolver.recorded;
    let timeout = action.timeout.or(action.wait.map(|wait| wait.timeout));
    // The plan may have another action in its place by now.
    let is_same_action = has_same_arguments(target_action, recorded);
    let collected = match Sender::new(target_action, timeout).collect(&outstanding).await {
        None => return,
        // Other targets may have had the new action already, and it does no harm here either.
        Some(Collection::Finished(_)) if !is_same_action && recorded.is_repeatable => {
            Collected::Unknown("the step has been changed since".into())
        }
        Some(Collection::Finished(mut result)) => {
            result = conditions::conclude(action, result);
            if !is_same_action {
                result.object = None;
            }
            let result = resolver.earlier_effects().merge(target_action, result);
            target_action.record_result(&result, Some(recorded));
            dispatcher.progress.borrow_mut().add_result(&key.target, &result);
            target_action.release_outcome(&result, outstanding.receipt);
            Collected::Result(Rc::new(result))
        }
        Some(Collection::NeverStarted) => {
            target_action.record_never_started();
            Collected::NeverStarted
        }
        Some(Collection::Unknown(reason)) => Collected::Unknown(reason),
        Some(Collection::LinkLost(error)) => Collected::Unreachable(error.msg.clone()),
    };
    dispatcher.replay.borrow_mut().collected.insert(key.clone(), collected);
}
