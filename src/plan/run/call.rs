//! A step that runs another plan.

use std::sync::Arc;

use super::Run;
use super::frame::{Context, Failure, Frame};
use crate::model::{Error, Hash, Result, StepPath, Value, kind};
use crate::plan::Plan;
use crate::plan::check::unintended_values::Use;
use crate::plan::jinja::Purpose;
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::syntax::step::Step;

const MAX_CALL_DEPTH: usize = 32;

impl Run<'_> {
    /// Gives the plan and its arguments. What goes wrong here is the caller's own mistake, and is
    /// not caught.
    pub fn prepare_call(
        &self,
        step: &Step,
        name: &Expr,
        parameters: &Entries,
        targets: Option<&Expr>,
        frame: &Frame,
    ) -> Result<(Arc<Plan>, Hash)> {
        let scope = &frame.scope;
        let called = self.runner.library.plan(&name.text(scope)?, Some(frame.plan));
        let called = called.map_err(|error| error.at(&name.span))?;
        called.require_runnable()?;
        let mut arguments = parameters.evaluate(scope, Purpose::Passing)?;
        match (targets, frame.context.turn) {
            (Some(targets), _) => {
                called
                    .give_step_targets(&mut arguments, targets.evaluate(scope, Purpose::Acting)?)?;
            }
            (None, Some(turn)) if frame.is_rollout && called.lacks_targets(parameters) => {
                called.give_targets(&mut arguments, Value::Target(turn.target.clone()))?;
            }
            (None, _) => {}
        }
        let arguments = called.signature.bind(arguments, parameters.places(&step.span))?;
        Ok((called, arguments))
    }

    pub async fn call(
        &self,
        called: &Plan,
        arguments: Hash,
        context: Context<'_>,
        path: &StepPath,
    ) -> Result<Value, Failure> {
        if context.depth >= MAX_CALL_DEPTH {
            let msg = format!("plans call one another more than {MAX_CALL_DEPTH} deep");
            let error = Error::new(kind::INVALID_PLAN, msg)
                .hint("give a plan that calls itself a condition that ends it");
            return Err(self.dispatcher.abort(error).into());
        }
        // A plan whose name or arguments were worked out has not been checked for these.
        self.runner.refuse_misread_values(called, &arguments, Use::Called)?;
        self.dispatcher.learn_secrets(arguments.values().flat_map(Value::secrets).collect());
        let context = Context { depth: context.depth + 1, ..context };
        self.plan(called, arguments, context, path).await
    }
}
