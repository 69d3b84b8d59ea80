//! Runs a plan that another plan calls.

use std::sync::Arc;

use super::Execution;
use super::each_target::{Selection, naming};
use super::frame::{Failure, Frame, InheritedContext};
use crate::model::{Error, Hash, Result, StepPath, Target, Value, kind};
use crate::plan::Plan;
use crate::plan::check::unintended_values::{PlanRole, refuse_unintended_values};
use crate::plan::jinja::Purpose;
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::syntax::repetition::Level;
use crate::plan::syntax::step::Step;

const MAX_CALL_DEPTH: usize = 32;

/// One call that a `plan` step makes.
struct Call<'f> {
    plan: Arc<Plan>,
    arguments: Hash,
    context: InheritedContext<'f>,
    path: StepPath,
}

/// The calls that a `plan` step makes one after another: a single one, or one for each item. An item
/// for which `when` is false has none.
type Calls<'f> = Vec<Option<Call<'f>>>;

/// All the calls of a `plan` step, with their arguments evaluated.
pub struct PreparedCalls<'f> {
    /// The targets for each of which the step is evaluated, or `None` if it is evaluated once.
    targets: Option<Vec<Arc<Target>>>,
    /// There is one list of calls for each of those targets, or else one in all.
    lists: Vec<Calls<'f>>,
}

/// The keys of a `plan` step that say what it calls.
#[derive(Clone, Copy)]
pub struct CallSyntax<'a> {
    pub step: &'a Step,
    pub name: &'a Expr,
    pub parameters: &'a Entries,
    /// The `targets` that are written in the step itself.
    pub targets: Option<&'a Expr>,
}

impl Execution<'_> {
    /// Evaluates a `plan` step to its calls, or to `None` if its `when` holds for none of its targets.
    /// An error here is in the calling plan, so the step's `catch_errors` does not catch it.
    pub(super) fn prepare_calls<'f>(
        &self,
        syntax: CallSyntax,
        path: &StepPath,
        frame: &Frame<'f>,
    ) -> Result<Option<PreparedCalls<'f>>> {
        let step = syntax.step;
        let is_per_target = step.repetition.is_per_target;
        let tests_targets = is_per_target || step.when_at(Level::Target).is_some();
        let selection = tests_targets.then(|| self.select_and_test(step, frame)).transpose()?;
        if selection.as_ref().is_some_and(Selection::has_none_chosen) {
            return Ok(None);
        }
        let chosen = selection.map(|selection| selection.chosen);
        let Some(targets) = chosen.as_ref().filter(|_| is_per_target) else {
            let calls = self.prepare_items(syntax, path, frame, chosen.as_deref())?;
            return Ok(Some(PreparedCalls { targets: None, lists: vec![calls] }));
        };
        let prepare = |target: &Arc<Target>| {
            let (frame, path) = Self::branch_for(target, path, frame);
            self.prepare_items(syntax, &path, &frame, Some(std::slice::from_ref(target)))
                .map_err(|error| naming(target, error))
        };
        let lists = targets.iter().map(prepare).collect::<Result<_>>()?;
        Ok(Some(PreparedCalls { targets: chosen, lists }))
    }

    fn prepare_items<'f>(
        &self,
        syntax: CallSyntax,
        path: &StepPath,
        frame: &Frame<'f>,
        chosen: Option<&[Arc<Target>]>,
    ) -> Result<Calls<'f>> {
        let Some(items) = syntax.step.repetition.items(&frame.scope)? else {
            return Ok(vec![Some(self.prepare_call(syntax, path.clone(), frame, chosen)?)]);
        };
        let prepare = |(item, number): (&Value, usize)| {
            let frame = &frame.for_item(item);
            let holds = syntax.step.holds_at(Level::Item, &frame.scope)?;
            holds.then(|| self.prepare_call(syntax, path.child(number), frame, chosen)).transpose()
        };
        items.iter().zip(1..).map(prepare).collect()
    }

    /// `chosen` are the targets that the call is for, if the step has had to select them.
    fn prepare_call<'f>(
        &self,
        CallSyntax { step, name, parameters, targets }: CallSyntax,
        path: StepPath,
        frame: &Frame<'f>,
        chosen: Option<&[Arc<Target>]>,
    ) -> Result<Call<'f>> {
        let scope = &frame.scope;
        let called = self
            .runner
            .library
            .plan(&name.text(scope)?, Some(frame.plan))
            .map_err(|error| error.at(&name.span))?;
        called.require_runnable()?;
        let mut arguments = parameters.evaluate(scope, Purpose::Passing)?;
        let lacks_targets = called.lacks_targets(parameters);
        let as_list = |targets: &[Arc<Target>]| {
            Value::Array(targets.iter().cloned().map(Value::Target).collect())
        };
        let passed = match (chosen, targets.or(step.targets().filter(|_| lacks_targets))) {
            // The step's parameters may name the target in their own way.
            (Some([target]), _) if step.repetition.is_per_target => {
                lacks_targets.then(|| Value::Target(target.clone()))
            }
            (Some(chosen), _) => Some(as_list(chosen)),
            (None, Some(targets))
                if frame.context.dropped.is_empty() || frame.context.turn.is_some() =>
            {
                Some(targets.evaluate(scope, Purpose::Acting)?)
            }
            (None, Some(targets)) => {
                Some(as_list(&self.select_step_targets(Some(targets), frame)?))
            }
            (None, None) => {
                let turn = frame.context.turn.filter(|_| frame.is_rollout_body && lacks_targets);
                turn.map(|turn| Value::Target(turn.target.clone()))
            }
        };
        if let Some(targets) = passed {
            called.add_step_targets_argument(&mut arguments, targets)?;
        }
        let arguments = called.signature.bind(arguments, parameters.span_finder(&step.span))?;
        let mut context = frame.context_for(step)?;
        if step.repetition.for_each.is_some() {
            context.upcoming_actions = usize::MAX;
        }
        Ok(Call { plan: called, arguments, context, path })
    }

    /// Makes the calls of a `plan` step, and returns the step's value.
    pub(super) async fn run_calls(
        &self,
        step: &Step,
        path: &StepPath,
        frame: &Frame<'_>,
        PreparedCalls { targets, mut lists }: PreparedCalls<'_>,
    ) -> Result<Value, Failure> {
        let Some(targets) = targets else {
            return self.run_in_order(step, lists.pop().unwrap_or_default()).await;
        };
        let branches = lists.into_iter().map(|calls| Box::pin(self.run_in_order(step, calls)));
        let outcomes = self.run_branches(step, path, frame, branches).await?;
        self.gather_calls(step, frame, &targets, outcomes)
    }

    /// Returns what the one call returns, or with `for_each` a list of what each has.
    async fn run_in_order(&self, step: &Step, calls: Calls<'_>) -> Result<Value, Failure> {
        let mut values = Vec::new();
        for call in calls {
            values.push(match call {
                Some(Call { plan, arguments, context, path }) => {
                    Box::pin(self.call_plan(&plan, arguments, context, &path)).await?
                }
                None => Value::Null,
            });
        }
        let has_items = step.repetition.for_each.is_some();
        if has_items {
            return Ok(Value::Array(values.into()));
        }
        Ok(values.pop().unwrap_or(Value::Null))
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
        let targets = called.targets_parameter().and_then(|name| arguments.get(name));
        if let Some(answer) = self.runner.stubbed_plan(&called.name, targets, &arguments) {
            return Ok(answer?);
        }
        let context = InheritedContext { depth: context.depth + 1, ..context };
        self.run_plan(called, arguments, context, path).await
    }
}
