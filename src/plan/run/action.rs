//! A step that does one thing on its targets.

use std::rc::Rc;
use std::sync::Arc;

use super::Run;
use super::frame::{Failure, Frame};
use crate::dispatch::{ActionSpec, PreparedAction, RolloutTarget, StepContext};
use crate::exec::protect_download;
use crate::model::{Error, Result, ResultSet, Status, StepPath, Target, Value, count, kind};
use crate::plan::scope::Scope;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::expr::Expr;
use crate::plan::syntax::step::Step;

impl Run<'_> {
    pub async fn work(
        &self,
        step: &Step,
        path: &StepPath,
        work: &ActionSyntax,
        targets: Option<&Expr>,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        let scope = &frame.scope;
        let context = frame.context_of(step)?;
        let description = frame.description_of(step)?;
        let wait = step.limits.wait(scope)?;
        let prepare = |scope: &Scope| {
            let spec = self.runner.action_spec(work, &step.span, frame.plan, scope)?;
            Ok::<_, Error>(Rc::new(self.dispatcher.prepare(ActionSpec {
                description: description.clone().or(spec.description),
                run_as: context.run_as.clone(),
                timeout: context.timeout,
                idempotent: context.idempotent,
                wait,
                ..spec
            })))
        };
        // A template differs from target to target. All are rendered before any is sent.
        let is_rendered = matches!(work, ActionSyntax::Template { .. }) && !frame.is_rollout;
        let shared = (!is_rendered).then(|| prepare(scope)).transpose()?;
        let mut actions = Vec::new();
        for target in self.select(targets, frame)? {
            let own =
                || prepare(&scope.for_target(Some(&target))).map_err(|it| it.context(&target.name));
            let action = shared.clone().map_or_else(own, Ok)?;
            actions.push((target, action));
        }
        let first = shared.as_deref().or(actions.first().map(|(_, action)| &**action));
        let label = first.map_or_else(|| frame.label_of(step), |action| action.label.clone());
        self.carry_out(&context.at(path), &label, &actions).await.map(Value::ResultSet)
    }

    /// Fails unless it succeeds on all of them.
    pub async fn carry_out(
        &self,
        context: &StepContext<'_>,
        label: &str,
        actions: &[(Arc<Target>, Rc<PreparedAction>)],
    ) -> Result<ResultSet, Failure> {
        for (target, prepared) in actions {
            prepared.action().check(std::slice::from_ref(target))?;
        }
        let first = actions.first().map(|(_, prepared)| prepared.action());
        let results = self.dispatcher.step(context, label, actions).await;
        results.results().iter().for_each(|result| protect_download(result));
        let Some(action) = first.filter(|_| !results.ok()) else { return Ok(results) };

        let error = self.check_finished(context.turn, &results).err().unwrap_or_else(|| {
            let failed = count(results.with_status(Status::Failure).results().len(), "target");
            Error::new(kind::RUN_FAILURE, format!("the plan stopped: {label} failed on {failed}"))
                .hint("no later step ran on any target; mend what the failed ones report")
        });
        Err(Failure::of_step(error, action.kind().function(), action.object(), results))
    }

    /// For a step that has not succeeded everywhere: fails if it was stopped, or not carried out.
    pub fn check_finished(&self, turn: Option<&RolloutTarget>, results: &ResultSet) -> Result<()> {
        self.dispatcher.check_unless_replaying(turn, "during this step")?;
        match results.with_status(Status::Skipped).results() {
            [] => Ok(()),
            _ => Err(Error::new(kind::CANCELLED, "the run stopped before this step")),
        }
    }

    pub fn select_named(
        &self,
        names: &[String],
        turn: Option<&RolloutTarget>,
    ) -> Result<Vec<Arc<Target>>> {
        match turn {
            None => self.runner.inventory.select(names),
            Some(_) => self.runner.inventory.delegates(names, true),
        }
    }

    pub fn select(&self, targets: Option<&Expr>, frame: &Frame) -> Result<Vec<Arc<Target>>> {
        let turn = frame.context.turn;
        let Some(targets) = targets else {
            return Ok(Vec::from_iter(turn.map(|it| it.target.clone())));
        };
        let selected = self.select_named(&targets.targets(&frame.scope)?, turn);
        let selected = selected.map_err(|error| error.at(&targets.span))?;
        if frame.is_rollout {
            require_one_delegate(targets, &selected)?;
        }
        Ok(selected)
    }
}

pub fn require_one_delegate(targets: &Expr, selected: &[Arc<Target>]) -> Result<()> {
    if selected.len() == 1 {
        return Ok(());
    }
    let named = count(selected.len(), "target");
    let msg = format!("a rollout's step can be handed to one target, but this names {named}");
    Err(targets.error(msg).hint(
        "leave `targets` out to run it on the rollout's own target, or write a step for each \
         delegate",
    ))
}
