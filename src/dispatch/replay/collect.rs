//! Asks targets for the outcomes of the actions that were in flight when an earlier attempt ended.

use std::rc::Rc;
use std::sync::Arc;

use super::resolve::outstanding;
use crate::dispatch::perform::TargetAction;
use crate::dispatch::{Dispatcher, PreparedAction, StepContext, fan_out};
use crate::exec::Collection;
use crate::journal::{Key, Record};
use crate::model::{Event, Target, TargetResult, count, kind};

/// An action whose outcome its target is keeping.
pub struct Uncollected {
    key: Key,
    action: Rc<PreparedAction>,
    target: Arc<Target>,
}

/// What came of asking for an outcome. Each is asked for once in an attempt.
#[derive(Clone)]
pub enum Collected {
    Result(Rc<TargetResult>),
    NeverStarted,
    /// The target no longer has it, for this reason.
    Unknown(String),
    /// The target could not be asked, for this reason.
    Unreachable(String),
}

impl Dispatcher {
    pub(super) fn note_uncollected(&self, target_action: &TargetAction) {
        self.replay.borrow_mut().uncollected.push(Uncollected {
            key: target_action.key.clone(),
            action: target_action.action.clone(),
            target: target_action.target.clone(),
        });
    }

    /// Waits for those that are still running.
    pub(in crate::dispatch) async fn collect_all(&self, uncollected: &[Uncollected]) {
        self.events.emit(Event::Notice(format!(
            "Collecting the outcome of {} that the last attempt left running...",
            count(uncollected.len(), "action")
        )));
        let each = uncollected.iter().map(|Uncollected { key, action, target }| async move {
            let step = &StepContext { upcoming_actions: 1, ..StepContext::alone(&key.step) };
            self.collect_recorded(&TargetAction { action, step, key, target }).await;
        });
        fan_out(self.setup.context.limits.concurrency(), each).await;
    }

    pub(super) async fn collect_recorded(&self, target_action: &TargetAction<'_>) {
        let TargetAction { action, key, target, .. } = *target_action;
        let Some(recorded) = self.recorded_action(key) else { return };
        let Some(outstanding) = outstanding(target_action, &recorded) else { return };
        let timeout = action.timeout.or(action.wait.map(|wait| wait.timeout));
        // The plan may have another action in its place by now.
        let is_same = self.has_same_arguments(action, &recorded.arguments);
        let collected = match self.collect(target_action, &outstanding, timeout).await {
            None => return,
            // Other targets may have had the new one already, and it does no harm here either.
            Some(Collection::Finished(_)) if !is_same && recorded.is_repeatable => {
                Collected::Unknown("the step has been changed since".into())
            }
            Some(Collection::Finished(mut result)) => {
                result.object.take_if(|_| !is_same);
                let result =
                    self.earlier_effects(target_action, &recorded).merge(target_action, result);
                self.record_result(
                    target_action,
                    &result,
                    Some((recorded.label, recorded.arguments)),
                );
                if !result.failed_with(&[kind::OUTCOME_UNKNOWN]) {
                    self.release_when_synced(target, outstanding.receipt);
                }
                Collected::Result(Rc::new(result))
            }
            Some(Collection::NeverStarted) => {
                self.write(&Record::NeverStarted { key: key.clone() });
                Collected::NeverStarted
            }
            Some(Collection::Unknown(why)) => Collected::Unknown(why),
            Some(Collection::LinkLost(error)) => Collected::Unreachable(error.msg.clone()),
        };
        self.replay.borrow_mut().collected.insert(key.clone(), collected);
    }
}
