//! Makes one result of all the tries at an action, so that later steps see what the first changed.

use super::packages;
use crate::dispatch::PreparedAction;
use crate::dispatch::perform::TargetAction;
use crate::dispatch::send::OutstandingTry;
use crate::journal::INCONCLUSIVE_KINDS;
use crate::model::{
    ActionKind, FACTS_TASK, ResultOrigin, Status, TargetResult, UnknownReason, Value, is_old_value,
};

/// What earlier tries at an action have done, in this attempt or in others.
#[derive(Default)]
pub struct EarlierTries {
    /// The try that later steps must know of: a success, or else a failure that had made a change.
    pub effect: Option<Box<TargetResult>>,
    /// Whether the outcome of any earlier try will never be known.
    pub has_lost_outcome: bool,
    /// An earlier try that may still be running.
    pub outstanding: Option<OutstandingTry>,
    /// Whether the plan's arguments have changed since the `outstanding` try was sent, so that its
    /// outcome does not count.
    pub is_outstanding_outdated: bool,
    /// What the operator says of whether the try with the lost outcome made a change.
    pub assumed_change: Option<bool>,
}

impl EarlierTries {
    /// Returns the result of the earlier try that succeeded, if one did.
    pub fn success(&self) -> Option<&TargetResult> {
        self.effect.as_deref().filter(|effect| effect.ok())
    }

    /// Adds a try whose result has been merged. `outstanding` is given if it may still be running.
    pub fn add(&mut self, result: &TargetResult, outstanding: Option<OutstandingTry>) {
        self.has_lost_outcome |= result.failed_with(&INCONCLUSIVE_KINDS) && outstanding.is_none();
        self.outstanding = outstanding;
        if !result.ok() && result.changed() == Some(true) && self.effect.is_none() {
            self.effect = Some(Box::new(result.clone()));
        }
    }

    /// Returns the result that the plan gets, given the `result` of the latest try.
    pub fn merge(&self, target_action: &TargetAction, mut result: TargetResult) -> TargetResult {
        if result.status == Status::Skipped || target_action.action.is_noop() {
            return result;
        }
        match self.effect.as_deref() {
            Some(first) if first.ok() && result.ok() => result = merge_refresh(first, result),
            Some(first) if first.changed() == Some(true) => carry_over_change(&mut result, first),
            _ => self.mark_unknown_fields(target_action, &mut result),
        }
        if self.has_lost_outcome {
            packages::mark_incomplete(&mut result);
        }
        if let Some(changed) =
            self.assumed_change.filter(|_| !result.failed_with(&INCONCLUSIVE_KINDS))
        {
            apply_assumed_change(&mut result, changed);
        }
        result
    }

    /// Marks the fields of a result as unknown that a try with a lost outcome may have made
    /// untrue.
    fn mark_unknown_fields(&self, target_action: &TargetAction, result: &mut TargetResult) {
        let PreparedAction { label, guards, conditions, .. } = &**target_action.action;
        let reports_changes =
            matches!(result.action, ActionKind::Task | ActionKind::Apply | ActionKind::Copy)
                || !guards.is_empty()
                || conditions.as_ref().and_then(|it| it.can_report_change()) == Some(true);
        if !reports_changes {
            return;
        }
        if result.ok() {
            if self.has_lost_outcome && result.changed() == Some(false) {
                result.value.insert("repeated".into(), true.into());
                result.unknown.mark_repeated(&result.value);
                result.unknown.step = Some(label.clone());
            }
        // A rollback asks a step that failed whether there is anything to undo.
        } else if target_action.key.step.rollout().is_some()
            && (self.has_lost_outcome || result.failed_with(&INCONCLUSIVE_KINDS))
            && result.changed() != Some(true)
        {
            result.unknown.mark_repeated(&result.value);
            result.unknown.step = Some(label.clone());
        }
    }
}

/// Merges the successes of an action and of its refresh. The first counts, unless only the second
/// had anything to change, or it is a download and so has made a new copy.
fn merge_refresh(first: &TargetResult, second: TargetResult) -> TargetResult {
    if first.object.as_deref() == Some(FACTS_TASK) {
        return merge_facts(first, second);
    }
    let has_changed = second.changed() == Some(true);
    if second.action == ActionKind::Download || (has_changed && first.changed() == Some(false)) {
        return second;
    }
    let mut result =
        TargetResult { origin: ResultOrigin::Sent, duration: second.duration, ..first.clone() };
    if has_changed {
        result.set_field("changed", Value::Bool(true));
        packages::add_refresh(&mut result, &second);
    }
    result
}

/// Returns the facts that the plan has acted on, with those that the journal left out taken from the
/// `second` gathering.
fn merge_facts(first: &TargetResult, mut second: TargetResult) -> TargetResult {
    let known = first.value.iter().filter(|(name, _)| !first.unknown.fields.contains_key(*name));
    second.value.extend(known.map(|(name, fact)| (name.clone(), fact.clone())));
    second
}

/// Copies into `result` that the `first` try made a change, and the old values that it replaced,
/// since later steps must still see those.
fn carry_over_change(result: &mut TargetResult, first: &TargetResult) {
    result.set_field("changed", Value::Bool(true));
    for name in first.value.keys().filter(|name| is_old_value(name)) {
        result.set_field(name, first.field(name).unwrap_or(Value::Null));
    }
    packages::carry_over(result, first);
}

/// Takes the operator's word for whether a lost try made a change. Returns `false`, and leaves the
/// result alone, if that was not unknown.
pub fn apply_assumed_change(result: &mut TargetResult, changed: bool) -> bool {
    let lost = UnknownReason::OutcomeLost;
    if !matches!(result.field("changed"), Some(Value::Unknown(it)) if it.reason == lost) {
        return false;
    }
    result.set_field("changed", Value::Bool(changed));
    // If nothing was changed, then a later try has seen the true old values.
    if !changed && !result.value.contains_key("assumed") {
        result.unknown.fields.retain(|_, reason| *reason != lost);
        result.unknown.absent = None;
    }
    true
}
