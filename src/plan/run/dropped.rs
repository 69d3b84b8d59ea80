//! `on_failure: drop_target`, with which a plan goes on without the targets that fail.
//!
//! To the journal a dropped target is a failure that the plan has caught. So a resume drops it
//! again, and later steps see what they saw before.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Execution;
use super::frame::{Failure, Frame, InheritedContext};
use crate::dispatch::RolloutTarget;
use crate::model::{
    Error, RESULT_SET, Result, ResultSet, Status, StepPath, Target, TargetResult, Value, count,
    kind,
};
use crate::plan::Plan;
use crate::plan::syntax::step::{Step, StepKind};

/// The most targets that the error at a plan's end names.
const MAX_NAMED: usize = 20;

/// The targets that have been dropped, each with the result that it failed with.
#[derive(Default)]
pub struct DroppedTargets {
    own: RefCell<IndexMap<String, Arc<TargetResult>>>,
    /// Those that the plans further out had dropped.
    outer: Option<Rc<Self>>,
}

impl DroppedTargets {
    pub fn is_empty(&self) -> bool {
        self.own.borrow().is_empty() && self.outer.as_ref().is_none_or(|outer| outer.is_empty())
    }

    fn contains(&self, target: &Target) -> bool {
        self.own.borrow().contains_key(&target.name)
            || self.outer.as_ref().is_some_and(|outer| outer.contains(target))
    }

    /// Takes the dropped targets out of a selection. In a rollout's turn the selection is of
    /// delegates, whose part cannot be left out, so that one of them is dropped is an error.
    pub fn remove_from(
        &self,
        mut targets: Vec<Arc<Target>>,
        turn: Option<&RolloutTarget>,
    ) -> Result<Vec<Arc<Target>>> {
        if let Some(turn) = turn
            && let Some(delegate) = targets.iter().find(|target| self.contains(target))
        {
            let msg = format!(
                "{} needs {}, which has failed earlier and was dropped",
                turn.target.name, delegate.name
            );
            return Err(Error::new(kind::PLAN_FAILURE, msg)
                .hint("fix what that target reported, and run the plan again"));
        }
        targets.retain(|target| !self.contains(target));
        Ok(targets)
    }
}

impl InheritedContext<'_> {
    /// Returns the context for the steps of a plan that is called in this one, and whether that plan
    /// answers for the targets that it drops. It does unless its caller drops targets too.
    pub(super) fn enter(self, plan: &Plan) -> (Self, bool) {
        // A turn has one target, without which there is nothing to go on with.
        let drops_targets = plan.drops_targets && self.turn.is_none();
        if !drops_targets || self.drops_targets {
            return (Self { drops_targets, ..self }, false);
        }
        let dropped =
            Rc::new(DroppedTargets { own: RefCell::default(), outer: Some(self.dropped) });
        (Self { dropped, drops_targets, ..self }, true)
    }

    /// Fails a plan that has come to its end with this `value`, if it has dropped any target.
    pub(super) fn require_none_dropped(&self, plan: &Plan, value: Value) -> Result<Value, Failure> {
        let dropped = self.dropped.own.borrow();
        if dropped.is_empty() {
            return Ok(value);
        }
        let mut names = Vec::from_iter(dropped.keys().take(MAX_NAMED).map(String::as_str));
        names.extend((dropped.len() > MAX_NAMED).then_some("..."));
        let targets = count(dropped.len(), "target");
        let msg = format!("the plan {} went on without {targets}: {}", plan.name, names.join(", "));
        let error = if self.depth == 0 {
            let flag = if plan.targets_parameter().is_some() {
                "--rerun failure"
            } else {
                "--limit NAMES"
            };
            Error::new(kind::TARGETS_DROPPED, msg).hint(format!(
                "the others have had every step; fix what these report, and run the plan on them \
                 again, with {flag}"
            ))
        } else {
            Error::new(kind::PLAN_FAILURE, msg)
                .hint("the plan that calls it would go on too, if it had `on_failure: drop_target`")
        };
        let results = Value::ResultSet(dropped.values().cloned().collect());
        Err(error.rich_detail("value", value).rich_detail(RESULT_SET, results).into())
    }
}

impl Execution<'_> {
    /// Drops the targets on which a step has failed, if the plan says so, and returns the step's
    /// value in place of its failure.
    pub(super) fn drop_failed_targets(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame,
        outcome: Result<Value, Failure>,
    ) -> Result<Value, Failure> {
        if !frame.context.drops_targets {
            return outcome;
        }
        let (value, results) = match (&step.kind, outcome) {
            // These are within the rollout's budget. One that has halted stops the plan.
            (StepKind::Rollout(_), Ok(Value::ResultSet(results))) if !results.ok() => {
                (Value::ResultSet(results.clone()), results)
            }
            (_, Err(failure)) if let Some(results) = results_to_drop(step, &failure) => {
                let values = failure.error.rich_details.get(super::each_target::VALUES).cloned();
                (values.unwrap_or_else(|| Value::ResultSet(results.clone())), results)
            }
            (_, outcome) => return outcome,
        };
        let failed = results.results().iter().filter(|result| !result.ok());
        let named = failed.map(|result| (result.target.name.clone(), result.clone()));
        frame.context.dropped.own.borrow_mut().extend(named);
        self.dispatcher.record_dropped_targets(&frame.context.at(path), &results);
        Ok(value)
    }
}

/// Returns the results of a failed step, if every target that has not failed has finished it. That
/// is not so for a plan that was called once for all of them, and has stopped.
fn results_to_drop(step: &Step, failure: &Failure) -> Option<ResultSet> {
    let is_done_for_each =
        matches!(step.kind, StepKind::Action { .. }) || step.repetition.is_per_target;
    let is_ordinary = failure.error.kind.is_step_failure() && failure.can_be_caught();
    let results = failure.results.clone().filter(|_| is_done_for_each && is_ordinary)?;
    results.with_status(Status::Skipped).results().is_empty().then_some(results)
}
