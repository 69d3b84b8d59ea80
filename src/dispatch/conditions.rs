//! Lets a step's `changed_when` and `failed_when` decide what its action's result means.
//!
//! That happens before the result is recorded. So a resume does not repeat a command whose exit code
//! the plan has accepted, and a `wait` goes on until the plan is content.

use super::PreparedAction;
use crate::journal::INCONCLUSIVE_KINDS;
use crate::model::{ActionKind, Json, TargetResult, UnknownReason, Value};

/// The field that marks a result on which the conditions could not be evaluated. The result is
/// recorded as it came, so that an error in the plan does not have the action sent again, and the
/// conditions are applied when it is replayed.
const UNEVALUATED: &str = "unevaluated";

/// A step's `changed_when` and `failed_when`, with the variables that they can read.
pub trait ResultConditions {
    /// Returns the result as the conditions have it. If they cannot be evaluated, this returns
    /// `None`, and the plan is to stop once the step has ended.
    fn apply(&self, result: &TargetResult) -> Option<TargetResult>;

    /// Returns whether `changed_when` is given, and if so whether it can ever be true.
    fn can_report_change(&self) -> Option<bool>;
}

/// Returns the result that the plan gets for a try that has ended with `result`.
pub(super) fn conclude(action: &PreparedAction, mut result: TargetResult) -> TargetResult {
    if !has_run_to_its_end(&result) {
        return result;
    }
    if !action.guards.is_empty() {
        result.set_field("changed", Value::Bool(true));
    }
    let Some(conditions) = &action.conditions else { return result };
    conditions.apply(&result).unwrap_or_else(|| {
        result.value.insert(UNEVALUATED.into(), true.into());
        if conditions.can_report_change().is_some() {
            result.mark_unknown("changed", UnknownReason::Unreadable, &action.label);
        }
        result
    })
}

/// Applies the conditions to a replayed result, if an earlier attempt could not.
pub(super) fn conclude_replayed(action: &PreparedAction, mut result: TargetResult) -> TargetResult {
    if !is_unevaluated(&result) {
        return result;
    }
    result.value.shift_remove(UNEVALUATED);
    conclude(action, result)
}

pub(super) fn is_unevaluated(result: &TargetResult) -> bool {
    result.value.get(UNEVALUATED) == Some(&Json::Bool(true))
}

/// Returns whether the result is the program's own. No condition can turn a timeout, a lost link or
/// a refused login into a success.
fn has_run_to_its_end(result: &TargetResult) -> bool {
    match result.action {
        ActionKind::Command | ActionKind::Script => {
            result.value.get("exit_code").is_some_and(Json::is_number)
        }
        _ => result.object.is_some() && !result.failed_with(&INCONCLUSIVE_KINDS),
    }
}
