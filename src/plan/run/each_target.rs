//! Runs the steps that name `target` and are not one action on each: `eval`, `message`, `fail`, and
//! the `plan` and `resources` steps, which are many.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Execution;
use super::frame::{Failure, Frame};
use crate::dispatch::fan_out;
use crate::model::{
    ActionKind, Error, Event, Hash, Result, ResultSet, StepPath, Target, TargetResult, Value, kind,
};
use crate::plan::jinja::Purpose;
use crate::plan::syntax::expr::Expr;
use crate::plan::syntax::repetition::Level;
use crate::plan::syntax::step::Step;

/// The detail of a failure that has the values of the targets for which a called plan succeeded.
pub const VALUES: &str = "values";

/// The targets of a step, and which of them its `when` holds for.
pub struct Selection {
    pub all: Vec<Arc<Target>>,
    pub chosen: Vec<Arc<Target>>,
}

impl Selection {
    /// Returns whether there are targets, and the step's `when` is false for all of them.
    pub fn has_none_chosen(&self) -> bool {
        self.chosen.is_empty() && !self.all.is_empty()
    }

    /// Returns a result for each of the step's targets. One that `results` lacks was not chosen, and
    /// so succeeds untouched.
    pub fn complete(&self, results: ResultSet, kind: ActionKind) -> ResultSet {
        if self.chosen.len() == self.all.len() {
            return results;
        }
        let result_of = |target: &Arc<Target>| {
            let untouched = || Arc::new(TargetResult::untouched(target, kind));
            results.find(&target.name).cloned().unwrap_or_else(untouched)
        };
        self.all.iter().map(result_of).collect()
    }
}

impl Execution<'_> {
    /// Selects a step's targets, and tests its `when` for each of them if that names `target`.
    pub(super) fn select_and_test(&self, step: &Step, frame: &Frame) -> Result<Selection> {
        let all = self.select_step_targets(step.targets(), frame)?;
        let Some(when) = step.when_at(Level::Target) else {
            return Ok(Selection { chosen: all.clone(), all });
        };
        let mut chosen = Vec::new();
        for target in &all {
            let holds = when.is_true(&frame.scope.for_target(Some(target)));
            if holds.map_err(|error| naming(target, error))? {
                chosen.push(target.clone());
            }
        }
        Ok(Selection { all, chosen })
    }

    /// Evaluates an expression for each chosen target.
    fn evaluate_for_each(
        &self,
        step: &Step,
        frame: &Frame,
        value: &Expr,
        purpose: Purpose,
    ) -> Result<Vec<(Arc<Target>, Value)>> {
        let evaluate = |target: Arc<Target>| {
            let value = value.evaluate(&frame.scope.for_target(Some(&target)), purpose);
            Ok((target.clone(), value.map_err(|error| naming(&target, error))?))
        };
        self.select_and_test(step, frame)?.chosen.into_iter().map(evaluate).collect()
    }

    /// Returns a map from each chosen target's name to the value for it.
    pub(super) fn eval_for_each(&self, step: &Step, frame: &Frame, value: &Expr) -> Result<Value> {
        let values = self.evaluate_for_each(step, frame, value, Purpose::Passing)?;
        Ok(Value::Hash(values.into_iter().map(|(target, it)| (target.name.clone(), it)).collect()))
    }

    pub(super) fn print_for_each(
        &self,
        step: &Step,
        frame: &Frame,
        value: &Expr,
        verbose: bool,
    ) -> Result<Value> {
        for (target, value) in self.evaluate_for_each(step, frame, value, Purpose::Showing)? {
            let message = Event::Message { value: value.to_json(), verbose, target: Some(target) };
            self.dispatcher.events.emit(message);
        }
        Ok(Value::Null)
    }

    /// Fails each chosen target with the message, as an action would have.
    pub(super) fn fail_each(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame,
        message: &Expr,
    ) -> Result<Value, Failure> {
        let selection = self.select_and_test(step, frame)?;
        let fail = |target: &Arc<Target>| {
            let text = message.message(&frame.scope.for_target(Some(target)));
            let error =
                Error::new(kind::PLAN_FAILURE, text.map_err(|error| naming(target, error))?);
            Ok(Arc::new(TargetResult::not_carried_out(target, ActionKind::Constructed, &error)))
        };
        let failures = selection.chosen.iter().map(fail).collect::<Result<ResultSet>>()?;
        let results = selection.complete(failures, ActionKind::Constructed);
        let label = frame.label_of(step);
        self.dispatcher.report_verdicts(&frame.context.at(path), &label, &results);
        self.require_success(frame.context.turn, &label, "fail_plan", "", results)
            .map(Value::ResultSet)
    }

    /// Returns the frame and the path with which a step runs for one target, beside the others. The
    /// path depends only on the target's name, since a resume may leave other targets out.
    pub(super) fn branch_for<'f>(
        target: &Arc<Target>,
        path: &StepPath,
        frame: &Frame<'f>,
    ) -> (Frame<'f>, StepPath) {
        let mut frame = frame.for_target(target);
        frame.context.is_concurrent = true;
        let hash = Sha256::digest(&target.name);
        (frame, path.child(format!("t{}", hex::encode(&hash[..6]))))
    }

    /// Runs the branches of a step side by side, and returns how each has ended.
    pub(super) async fn run_branches<T>(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame<'_>,
        branches: impl Iterator<Item = impl Future<Output = T>>,
    ) -> Result<Vec<T>> {
        let limit = frame.step_wide_context(step)?.concurrency;
        self.dispatcher.begin_parallel(path);
        Ok(fan_out(limit.unwrap_or(self.dispatcher.context().limits.concurrency()), branches).await)
    }

    /// Returns a map from each target's name to what its call of a plan has returned. Fails like an
    /// action if any of the calls has.
    pub(super) fn gather_calls(
        &self,
        step: &Step,
        frame: &Frame,
        targets: &[Arc<Target>],
        outcomes: Vec<Result<Value, Failure>>,
    ) -> Result<Value, Failure> {
        let mut values = Hash::new();
        let mut failures = Vec::new();
        for (target, outcome) in targets.iter().zip(outcomes) {
            match outcome {
                Ok(value) => _ = values.insert(target.name.clone(), value),
                Err(failure) if !failure.can_be_caught() => return Err(failure),
                Err(Failure { error, results }) => {
                    let own =
                        results.and_then(|it| it.find(&target.name).filter(|it| !it.ok()).cloned());
                    failures.push(own.unwrap_or_else(|| {
                        Arc::new(TargetResult::not_carried_out(
                            target,
                            ActionKind::Constructed,
                            &error,
                        ))
                    }));
                }
            }
        }
        let label = &step.written_label;
        match self.require_success(
            frame.context.turn,
            label,
            "run_plan",
            label,
            failures.into_iter().collect(),
        ) {
            Ok(_) => Ok(Value::Hash(values)),
            Err(failure) => Err(failure.error.rich_detail(VALUES, Value::Hash(values)).into()),
        }
    }
}

/// Says in an error which target it is about. What a dry run cannot determine is the same for many.
pub fn naming(target: &Target, error: Error) -> Error {
    if error.kind == kind::UNDETERMINED { error } else { error.context(&target.name) }
}
