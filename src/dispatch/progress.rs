//! How far a pass has got on its targets, for saying at its end who was left part of the way.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::Dispatcher;
use crate::model::{ResultSet, StepPath, TargetResult};

#[derive(Default)]
pub(super) struct PassProgress {
    /// The targets for which an action has been sent.
    touched: IndexSet<String>,
    /// The steps at which the plan has stopped, each with the targets of a step that was to follow.
    pending: Vec<(StepPath, Option<Vec<String>>)>,
    /// The results of the rollouts that had failures within their budgets.
    pub tolerated: Vec<ResultSet>,
    /// Whether this pass has tried to send anything, or to collect anything.
    pub has_tried: bool,
    pub has_written_intent: bool,
    pub has_replayed_caught_failure: bool,
}

impl PassProgress {
    /// Takes over the targets that an earlier attempt left part of the way. This pass may stop
    /// before it has replayed anything for them.
    pub fn inherit(&mut self, unfinished: &[String]) {
        self.touched.extend(unfinished.iter().cloned());
    }

    /// `owner` is the target that the action was taken for, which a delegate is not.
    pub fn note(&mut self, owner: &str, result: &TargetResult) {
        if result.was_sent() && !result.noop && !self.touched.contains(owner) {
            self.touched.insert(owner.to_owned());
        }
    }

    /// The plan has caught this step's failure, and so has not stopped there after all.
    pub fn go_on_from(&mut self, caught: &StepPath) {
        self.pending.retain(|(step, _)| !step.is_within(caught));
    }

    /// The targets that were acted on, and had further steps ahead of them.
    pub fn unfinished(&self) -> Vec<String> {
        let is_any = self.pending.iter().any(|(_, targets)| targets.is_none());
        let named = self.pending.iter().filter_map(|(_, targets)| targets.as_ref());
        let named = HashSet::<&String>::from_iter(named.flatten());
        self.touched.iter().filter(|name| is_any || named.contains(name)).cloned().collect()
    }
}

impl Dispatcher {
    /// Says that the plan is stopping at this step, before another for these targets. `None` stands
    /// for targets that cannot be foreseen.
    pub fn leave_unfinished(&self, at: &StepPath, targets: Option<Vec<String>>) {
        self.progress.borrow_mut().pending.push((at.clone(), targets));
    }
}
