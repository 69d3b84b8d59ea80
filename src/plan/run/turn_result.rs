//! The result that a target has of a rollout, made from those of its steps.

use std::sync::Arc;

use super::frame::{Failure, Frame};
use crate::dispatch::{PhaseEnd, RolloutTarget, TargetOutcome};
use crate::model::{
    ActionKind, Error, Hash, Json, JsonMap, Origin, Part, Status, StepValue, StepValues,
    TargetResult, Value, kind,
};
use crate::plan::syntax::step::Step;

/// What came of a target's latest turn.
#[derive(Default)]
pub struct TurnOutcome {
    pub steps: PhaseOutcome,
    pub rollback: Option<PhaseOutcome>,
    pub always: Option<PhaseOutcome>,
}

/// What came of one list of steps.
#[derive(Default)]
pub struct PhaseOutcome {
    /// The values of the steps that have a name.
    pub values: StepValues,
    pub stop: Option<Stop>,
}

/// Why a list of steps did not get to its end.
#[derive(Clone)]
pub struct Stop {
    step: Option<String>,
    error: Json,
    error_is_given: bool,
    /// The result that the error is from, if it is from one.
    result: Option<Arc<TargetResult>>,
    /// The run was stopped; nothing went wrong on the target.
    is_cut_short: bool,
    /// Whether any of the step's actions may still be running, or may have done any of its work.
    is_in_doubt: bool,
}

impl Stop {
    pub fn new(step: &Step, frame: &Frame, turn: &RolloutTarget, failure: &Failure) -> Self {
        let failed = failure.results.as_ref().map(|results| results.with_status(Status::Failure));
        let result = failed.and_then(|failed| failed.results().first().cloned());
        let is_it = |part: &&Part| result.as_ref().is_some_and(|it| Arc::ptr_eq(it, &part.result));
        let label = turn.parts().iter().rfind(is_it).map(|part| part.label.clone());
        let name = step.name.clone().or(label).unwrap_or_else(|| frame.label_of(step));
        let mut stop = Self { step: Some(name), ..Self::of_error(&failure.error) };
        if let Some((result, error)) = result.as_ref().and_then(|it| Some((it, it.error()?))) {
            stop.error = error.clone();
            stop.error_is_given = result.error_is_given;
            stop.is_cut_short = false;
            stop.result = Some(result.clone());
        }
        stop.is_in_doubt = has_doubt(&failure.error);
        stop
    }

    fn of_error(error: &Error) -> Self {
        Self {
            step: None,
            error: error.to_json_without_results(),
            error_is_given: matches!(error.kind, kind::ErrorKind::Given(_)),
            result: None,
            is_cut_short: [kind::CANCELLED, kind::JOURNAL, kind::LOCKED, kind::SOURCE_CHANGED]
                .contains(&error.kind),
            is_in_doubt: error.kind == kind::OUTCOME_UNKNOWN,
        }
    }
}

/// Looks at the results of the step that failed, or of the blocks of a `parallelize`.
fn has_doubt(error: &Error) -> bool {
    let is_doubtful =
        |result: &Arc<TargetResult>| result.failed_with(&[kind::OUTCOME_UNKNOWN, kind::CANCELLED]);
    let holds_doubt = |value: &Value| match value {
        Value::ResultSet(set) => set.results().iter().any(is_doubtful),
        Value::Error(inner) => has_doubt(inner),
        _ => false,
    };
    error.rich.values().any(|detail| detail.any(&holds_doubt))
}

impl PhaseOutcome {
    pub fn end(&self, turn: &RolloutTarget) -> PhaseEnd {
        let Some(stop) = &self.stop else { return PhaseEnd::Succeeded };
        let parts = turn.parts();
        let sent = || parts.iter().map(|part| &part.result).filter(|result| result.was_sent());
        let is_own = |result: &Arc<TargetResult>| result.target.name == turn.target.name;
        // The plan may have caught that failure only to fail by itself.
        let is_last_lost =
            sent().next_back().is_some_and(|it| it.failed_with(&[kind::OUTCOME_UNKNOWN]));
        if stop.is_cut_short {
            PhaseEnd::CutShort
        } else if stop.is_in_doubt || is_last_lost {
            PhaseEnd::InDoubt
        } else if sent().next().is_none() {
            PhaseEnd::NeverStarted
        } else {
            let was_never_reached = stop.result.as_ref().is_some_and(is_own) && !sent().any(is_own);
            PhaseEnd::Failed { can_roll_back: !was_never_reached }
        }
    }

    fn status(&self) -> Status {
        match &self.stop {
            None => Status::Success,
            Some(stop) if stop.is_cut_short => Status::Skipped,
            Some(_) => Status::Failure,
        }
    }

    /// The `rollback` or the `always` of a result.
    fn describe(self) -> Value {
        let status = self.status().name();
        let (step, error) = self.stop.map(|stop| (stop.step, stop.error)).unzip();
        Value::Hash(Hash::from([
            ("status".into(), status.into()),
            ("steps".into(), StepValue::gather(&self.values)),
            ("failed_step".into(), Json::from(step.flatten()).into()),
            ("error".into(), Json::from(error).into()),
        ]))
    }
}

impl TurnOutcome {
    /// `name` is that of the rollout's step.
    pub fn conclude(
        self,
        turn: &RolloutTarget,
        name: Option<String>,
        has_always: bool,
        is_dry_run: bool,
    ) -> TargetOutcome {
        let Self { steps, rollback, always } = self;
        let parts = turn.take_all_parts();
        let refusal = turn.refusal().map(|error| Stop::of_error(&error));
        let is_blocked = refusal.as_ref().is_some_and(|refusal| refusal.is_in_doubt);
        let stop = match refusal {
            Some(refusal) if is_blocked => Some(refusal),
            refusal => steps.stop.or(always.as_ref().and_then(|it| it.stop.clone())).or(refusal),
        };
        let has_acted = parts.iter().any(|part| part.result.origin == Origin::Sent);
        let is_skipped = stop.as_ref().is_some_and(|stop| stop.is_cut_short) && !has_acted;
        let stop = stop.filter(|_| !is_skipped);
        let rollback_status = rollback.as_ref().map(PhaseOutcome::status);
        let always_status = always.as_ref().map(PhaseOutcome::status);

        let mut result = TargetResult::new(&turn.target, ActionKind::Rollout, name, JsonMap::new());
        result.set_field("changed", has_changed(&parts, is_dry_run));
        result.set_steps(steps.values);
        let failed_step = stop.as_ref().and_then(|stop| stop.step.clone());
        result.value.insert("failed_step".into(), failed_step.into());
        result.set_field("rollback", rollback.map_or(Value::Null, PhaseOutcome::describe));
        if has_always {
            result.set_field("always", always.map_or(Value::Null, PhaseOutcome::describe));
        }
        if let Some(stop) = stop {
            result.value.insert("_error".into(), stop.error);
            result.error_is_given = stop.error_is_given;
            result.status = Status::Failure;
        } else if is_skipped {
            result.status = Status::Skipped;
        }
        result.origin = if is_blocked { Origin::InDoubt } else { origin(&parts) };
        result.noop = is_dry_run;
        result.parts = parts;
        TargetOutcome { result, rollback: rollback_status, always: always_status }
    }
}

/// True if any action made a change, or else unknown if any may have.
fn has_changed(parts: &[Part], is_dry_run: bool) -> Value {
    let results = || parts.iter().map(|part| &*part.result).filter(|it| it.noop == is_dry_run);
    match results().any(TargetResult::made_a_change) {
        true => Value::Bool(true),
        false => TargetResult::any_changed(results()),
    }
}

fn origin(parts: &[Part]) -> Origin {
    let results = || parts.iter().map(|part| &part.result);
    let sent = results().any(|result| result.was_sent());
    if results().any(|result| result.origin == Origin::InDoubt) {
        Origin::InDoubt
    } else if !parts.is_empty() && results().all(|result| result.is_replayed()) {
        Origin::Replayed { sent }
    } else if sent {
        Origin::Sent
    } else {
        Origin::Unsent
    }
}
