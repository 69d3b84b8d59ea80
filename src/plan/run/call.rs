//! Runs a plan that another plan calls.

use std::sync::Arc;

use super::Execution;
use super::frame::{Failure, Frame, InheritedContext};
use crate::model::{Error, Hash, Result, StepPath, Value, kind};
use crate::plan::Plan;
use crate::plan::check::unintended_values::{PlanRole, refuse_unintended_values};
use crate::plan::jinja::Purpose;
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::syntax::step::Step;

const MAX_CALL_DEPTH: usize = 32;

impl Execution<'_> {
    /// Returns the plan that a `plan` step calls, and the arguments for it. An error here is in the
    /// calling plan, so the step's `catch_errors` does not catch it.
    pub(super) fn prepare_call(
        &self,
        step: &Step,
        name: &Expr,
        parameters: &Entries,
        targets: Option<&Expr>,
        frame: &Frame,
    ) -> Result<(Arc<Plan>, Hash)> {
        let scope = &frame.scope;
        let called = self
            .runner
            .library
            .plan(&name.text(scope)?, Some(frame.plan))
            .map_err(|error| error.at(&name.span))?;
        called.require_runnable()?;
        let mut arguments = parameters.evaluate(scope, Purpose::Passing)?;
        if let Some(targets) = targets {
            called.add_step_targets_argument(
                &mut arguments,
                targets.evaluate(scope, Purpose::Acting)?,
            )?;
        } else if let Some(turn) = frame.context.turn
            && frame.is_rollout_body
            && called.lacks_targets(parameters)
        {
            called.add_targets_argument(&mut arguments, Value::Target(turn.target.clone()))?;
        }
        let arguments = called.signature.bind(arguments, parameters.span_finder(&step.span))?;
        Ok((called, arguments))
    }

    /// Runs a plan on behalf of a `plan` step or of Puppet's `run_plan`. `context` and `path` are
    /// those of the call.
    pub async fn call_plan(
        &self,
        called: &Plan,
        arguments: Hash,
        context: InheritedContext<'_>,
        path: &StepPath,
    ) -> Result<Value, Failure> {
        if context.depth >= MAX_CALL_DEPTH {
            let msg = format!("plans call one another more than {MAX_CALL_DEPTH} deep");
            let error = Error::new(kind::INVALID_PLAN, msg)
                .hint("give a plan that calls itself a condition that ends it");
            return Err(self.dispatcher.abort(error).into());
        }
        // The checker could not do this if the plan's name or arguments were computed in the run.
        refuse_unintended_values(&self.runner.library, called, &arguments, PlanRole::Called)?;
        self.dispatcher.learn_secrets(arguments.values().flat_map(Value::secrets).collect());
        let context = InheritedContext { depth: context.depth + 1, ..context };
        self.run_plan(called, arguments, context, path).await
    }
}
