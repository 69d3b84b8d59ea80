//! Combines the results of the steps in one target's turn into that target's result for the
//! rollout.

use std::sync::Arc;

use super::frame::{Failure, Frame};
use crate::dispatch::{PhaseEnd, RolloutTarget, TargetOutcome};
use crate::model::{
    ActionKind, Error, Hash, Json, JsonMap, ResultOrigin, ResultPart, Status, StepValue,
    StepValues, TargetResult, Value, kind,
};
use crate::plan::syntax::step::Step;

/// The outcome of each phase of a target's latest turn. `None` means that the phase did not run.
#[derive(Default)]
pub struct TurnOutcome {
    pub steps: PhaseOutcome,
    pub rollback: Option<PhaseOutcome>,
    pub always: Option<PhaseOutcome>,
}

/// The outcome of one phase for one target: of a rollout's `steps`, `rollback` or `always`.
#[derive(Default)]
pub struct PhaseOutcome {
    /// The values of the steps that have a name.
    pub values: StepValues,
    /// This is `None` if the phase ran to its end.
    pub stop_reason: Option<StopReason>,
}

/// Why a phase stopped before its end.
#[derive(Clone)]
pub struct StopReason {
    /// The name or the label of the step that failed.
    failed_step: Option<String>,
    /// The error, as it appears in the target's result.
    error: Json,
    /// Whether a task or the plan made the error, and not Volley.
    error_is_given: bool,
    /// The failed result that the error comes from, if it comes from one.
    failed_result: Option<Arc<TargetResult>>,
    /// Whether the run was stopped, while nothing went wrong on the target.
    is_interrupted: bool,
    /// Whether any of the step's actions may still be running, or may have done part of its work.
    is_in_doubt: bool,
}

impl StopReason {
    /// Describes a step's failure. The error of a failed result says more than the step's own, so
    /// it is preferred.
    pub fn from_failure(
        step: &Step,
        frame: &Frame,
        turn: &RolloutTarget,
        failure: &Failure,
    ) -> Self {
        let failed_result = failure
            .results
            .as_ref()
            .and_then(|results| results.with_status(Status::Failure).results().first().cloned());
        let action_label = failed_result.as_ref().and_then(|result| {
            let result = result.items().last().map_or(result, |item| &item.result);
            let parts = turn.parts();
            parts.iter().rfind(|part| Arc::ptr_eq(result, &part.result)).map(|it| it.label.clone())
        });
        let name = step.name.clone().or(action_label).unwrap_or_else(|| frame.label_of(step));
        let mut reason = Self {
            failed_step: Some(name),
            is_in_doubt: holds_result_in_doubt(&failure.error),
            ..Self::from_error(&failure.error)
        };
        if let Some(result) = &failed_result
            && let Some(error) = result.error()
        {
            reason.error = error.clone();
            reason.error_is_given = result.error_is_given;
            reason.is_interrupted = false;
            reason.failed_result = Some(result.clone());
        }
        reason
    }

    fn from_error(error: &Error) -> Self {
        Self {
            failed_step: None,
            error: error.to_json_without_results(),
            error_is_given: matches!(error.kind, kind::ErrorKind::Given(_)),
            failed_result: None,
            is_interrupted: [kind::CANCELLED, kind::JOURNAL, kind::LOCKED, kind::SOURCE_CHANGED]
                .contains(&error.kind),
            is_in_doubt: error.kind == kind::OUTCOME_UNKNOWN,
        }
    }
}

/// Returns whether an error carries the result of an action that was lost or cancelled. It may be
/// among the results of the step that failed, or in the errors of a `parallelize`'s blocks.
fn holds_result_in_doubt(error: &Error) -> bool {
    let is_in_doubt =
        |result: &Arc<TargetResult>| result.failed_with(&[kind::OUTCOME_UNKNOWN, kind::CANCELLED]);
    let holds_one = |value: &Value| match value {
        Value::ResultSet(set) => set.results().iter().any(is_in_doubt),
        Value::Error(inner) => holds_result_in_doubt(inner),
        _ => false,
    };
    error.rich_details.values().any(|detail| detail.any(&holds_one))
}

impl PhaseOutcome {
    /// Returns how the phase ended, from which the dispatcher decides whether to roll back.
    pub fn classify(&self, turn: &RolloutTarget) -> PhaseEnd {
        let Some(reason) = &self.stop_reason else { return PhaseEnd::Succeeded };
        let parts = turn.parts();
        let sent = || parts.iter().map(|part| &part.result).filter(|result| result.was_sent());
        let is_on_target = |result: &Arc<TargetResult>| result.target.name == turn.target.name;
        // The plan may have caught the lost outcome, only to fail for a reason of its own.
        let is_last_outcome_lost =
            sent().next_back().is_some_and(|result| result.failed_with(&[kind::OUTCOME_UNKNOWN]));
        if reason.is_interrupted {
            PhaseEnd::CutShort
        } else if reason.is_in_doubt || is_last_outcome_lost {
            PhaseEnd::InDoubt
        } else if sent().next().is_none() {
            PhaseEnd::NeverStarted
        } else {
            // Only delegates have acted, and the target itself could not be reached.
            let was_never_reached = reason.failed_result.as_ref().is_some_and(is_on_target)
                && !sent().any(is_on_target);
            PhaseEnd::Failed { can_roll_back: !was_never_reached }
        }
    }

    /// Returns the error that the phase stopped with, unless the run was only stopped.
    pub fn error(&self) -> Option<&Json> {
        self.stop_reason.as_ref().filter(|reason| !reason.is_interrupted).map(|it| &it.error)
    }

    fn status(&self) -> Status {
        match &self.stop_reason {
            None => Status::Success,
            Some(reason) if reason.is_interrupted => Status::Skipped,
            Some(_) => Status::Failure,
        }
    }

    /// Returns the value of the `rollback` or `always` field of the target's result.
    fn into_field(self) -> Value {
        let status = self.status().name();
        let (failed_step, error) = self.stop_reason.map(|it| (it.failed_step, it.error)).unzip();
        Value::Hash(Hash::from([
            ("status".into(), status.into()),
            ("steps".into(), StepValue::gather(&self.values)),
            ("failed_step".into(), Json::from(failed_step.flatten()).into()),
            ("error".into(), Json::from(error).into()),
        ]))
    }
}

impl TurnOutcome {
    /// Builds the target's result for the whole rollout. `step_name` is the rollout step's name.
    pub fn into_target_outcome(
        self,
        turn: &RolloutTarget,
        step_name: Option<String>,
        has_always: bool,
        is_dry_run: bool,
    ) -> TargetOutcome {
        let Self { steps, rollback, always } = self;
        let parts = turn.take_all_parts();
        // The dispatcher may have refused to let the turn go on. If an action in doubt is the
        // reason, the operator must resolve that first, so it is reported ahead of other failures.
        let refusal = turn.refusal().map(|error| StopReason::from_error(&error));
        let is_blocked = refusal.as_ref().is_some_and(|refusal| refusal.is_in_doubt);
        let reason = if is_blocked {
            refusal
        } else {
            let in_always = always.as_ref().and_then(|phase| phase.stop_reason.clone());
            steps.stop_reason.or(in_always).or(refusal)
        };
        // A turn that was interrupted before it sent anything is skipped, not failed.
        let has_acted = parts.iter().any(|part| part.result.origin == ResultOrigin::Sent);
        let is_skipped = reason.as_ref().is_some_and(|it| it.is_interrupted) && !has_acted;
        let reason = reason.filter(|_| !is_skipped);
        let rollback_status = rollback.as_ref().map(PhaseOutcome::status);
        let always_status = always.as_ref().map(PhaseOutcome::status);

        let mut result =
            TargetResult::new(&turn.target, ActionKind::Rollout, step_name, JsonMap::new());
        result.set_field("changed", combined_changed(&parts, is_dry_run));
        result.set_steps(steps.values);
        let failed_step = reason.as_ref().and_then(|reason| reason.failed_step.clone());
        result.value.insert("failed_step".into(), failed_step.into());
        result.set_field("rollback", rollback.map_or(Value::Null, PhaseOutcome::into_field));
        if has_always {
            result.set_field("always", always.map_or(Value::Null, PhaseOutcome::into_field));
        }
        if let Some(reason) = reason {
            result.value.insert("_error".into(), reason.error);
            result.error_is_given = reason.error_is_given;
            result.status = Status::Failure;
        } else if is_skipped {
            result.status = Status::Skipped;
        }
        result.origin =
            if is_blocked { ResultOrigin::InDoubt } else { ResultOrigin::of_parts(&parts) };
        result.noop = is_dry_run;
        result.parts = parts;
        TargetOutcome { result, rollback: rollback_status, always: always_status }
    }
}

/// Returns the turn's `changed`: true if any action made a change, or else unknown if any may have.
/// In a real run, a task with `noop` does not count.
fn combined_changed(parts: &[ResultPart], is_dry_run: bool) -> Value {
    let results = || parts.iter().map(|part| &*part.result).filter(|it| it.noop == is_dry_run);
    if results().any(TargetResult::made_a_change) {
        Value::Bool(true)
    } else {
        TargetResult::any_changed(results())
    }
}
