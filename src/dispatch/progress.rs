//! Tracks how far a pass has got, so that its end can say which targets were left part of the way.

use std::collections::HashSet;

use indexmap::IndexSet;

use crate::model::{ResultSet, Status, StepPath, TargetResult};

/// What a pass has done so far, as far as that decides how its attempt ends.
#[derive(Default)]
pub(super) struct PassProgress {
    /// The targets for which an action has been sent, or has been found done.
    touched_targets: IndexSet<String>,
    steps_not_run: Vec<StepNotRun>,
    /// The results of the rollouts that had failures within their budgets, and of the steps whose
    /// failed targets were dropped.
    pub tolerated: Vec<ResultSet>,
    /// Whether any action has changed its target or would, or was to say so and could not.
    pub has_changed: bool,
    /// Whether this pass has tried to send an action, or to collect an outcome.
    pub has_tried: bool,
    /// Whether this pass has got as far as an intent, after which an action may have been sent.
    pub has_written_intent: bool,
    /// Whether this pass has replayed a failure that the plan had caught in an earlier attempt.
    pub has_replayed_caught_failure: bool,
}

/// A step that the plan will not come to, because it has stopped at an earlier one.
struct StepNotRun {
    stopped_at: StepPath,
    /// The targets that the step would have had, or `None` if they cannot be known.
    targets: Option<Vec<String>>,
}

impl PassProgress {
    /// Takes over the targets that an earlier attempt left part of the way. This pass may stop
    /// before it has replayed anything for them.
    pub fn inherit(&mut self, unfinished: &[String]) {
        self.touched_targets.extend(unfinished.iter().cloned());
    }

    /// Notes the result of an action that was taken for `owner`, perhaps on a delegate.
    pub fn add_result(&mut self, owner: &str, result: &TargetResult) {
        self.has_changed |= result.made_a_change()
            || result.field("changed").is_some_and(|it| it.as_unknown().is_some());
        let has_begun = result.was_sent() || result.status == Status::Success;
        if has_begun && !result.noop && !self.touched_targets.contains(owner) {
            self.touched_targets.insert(owner.to_owned());
        }
    }

    /// Notes that the plan is stopping at the step `at`, and had a later step for these targets.
    pub fn add_stop(&mut self, at: &StepPath, targets: Option<Vec<String>>) {
        self.steps_not_run.push(StepNotRun { stopped_at: at.clone(), targets });
    }

    /// Notes that the plan has caught this step's failure, and so has not stopped there after all.
    pub fn cancel_stop(&mut self, caught: &StepPath) {
        self.steps_not_run.retain(|step| !step.stopped_at.is_within(caught));
    }

    /// Returns the targets that were acted on, and had further steps ahead of them.
    pub fn unfinished_targets(&self) -> Vec<String> {
        let could_be_any = self.steps_not_run.iter().any(|step| step.targets.is_none());
        let named = self.steps_not_run.iter().filter_map(|step| step.targets.as_ref());
        let named = HashSet::<&String>::from_iter(named.flatten());
        let is_unfinished = |name: &&String| could_be_any || named.contains(name);
        self.touched_targets.iter().filter(is_unfinished).cloned().collect()
    }
}
