//! Checks a step that runs another plan, and the arguments that any step gives to a task or a plan.

use super::{CheckContext, Checker, Placement};
use crate::model::{Errors, Hash, Result, Value};
use crate::plan::jinja::Purpose;
use crate::plan::syntax::expr::{Entries, Expr, is_enabled};
use crate::plan::syntax::repetition::{Level, Repetition};
use crate::plan::{Plan, puppet};
use crate::task::Signature;

/// The arguments of a call, as far as a check can tell them.
#[derive(Default)]
pub struct Arguments<'a> {
    /// The arguments whose values are known.
    pub known: Hash,
    /// The names of the arguments that are given, but whose values only a run will know.
    pub pending: Vec<&'a str>,
}

impl Checker<'_> {
    /// Checks a `plan` step's arguments, and then the called plan with those that are known.
    pub(super) fn check_plan_step(
        &mut self,
        context: &CheckContext,
        name: &Expr,
        parameters: &Entries,
        targets: Option<&Expr>,
    ) {
        let CheckContext { plan, step, scope, will_run, .. } = *context;
        if !name.is_known(scope) {
            return self.assume_anything_may_change();
        }
        let called = name.text(scope).and_then(|text| {
            self.runner
                .library
                .plan_with_errors(&text, Some(plan))
                .map_err(|error| error.at(&name.span))
        });
        let Some(called) = self.take(called) else { return self.assume_anything_may_change() };
        self.take(called.require_runnable());

        let with_targets = self.take(targets_argument(context, &called, parameters, targets));
        let are_targets_valid = with_targets.is_some();
        // After an error in the targets they count as pending, so as not to be reported missing
        // too.
        let arguments = with_targets.unwrap_or(Arguments {
            pending: Vec::from_iter(called.targets_parameter()),
            ..Arguments::default()
        });
        let arguments =
            self.check_step_arguments(context, &called.signature, parameters, arguments);
        let known_variables = match self.take(arguments) {
            Some(Arguments { known, pending }) if are_targets_valid => {
                let mut variables = called.variables(called.signature.complete(known));
                variables.retain(|name, _| !pending.contains(&name.as_str()));
                variables
            }
            _ => Hash::new(),
        };

        // A failure that the step may catch is not certain to stop the run.
        let catch_errors = step.catch_errors.as_ref();
        let may_catch = catch_errors.is_some_and(|condition| !condition.is_known(scope))
            || self.take(is_enabled(catch_errors, scope)) != Some(false);
        self.check_plan(&called, &known_variables, will_run && !may_catch);
    }

    /// Adds a step's `parameters` to `arguments`, and checks them all against the signature. An
    /// argument whose value is not known is checked by its type, where that can be inferred.
    pub(super) fn check_step_arguments<'e>(
        &mut self,
        context: &CheckContext,
        signature: &Signature,
        parameters: &'e Entries,
        mut arguments: Arguments<'e>,
    ) -> Result<Arguments<'e>> {
        let mut errors = Errors::default();
        for entry in &parameters.0 {
            let option = puppet::check_step_parameter(&entry.name);
            errors.take(option.map_err(|error| error.at(&entry.key_span)));
            if entry.value.is_known(context.scope)
                && let Some(value) =
                    errors.take(entry.value.evaluate(context.scope, Purpose::Acting))
            {
                arguments.known.insert(entry.name.clone(), value);
                continue;
            }
            arguments.pending.push(&entry.name);
            if let Some(inferred) = entry.value.infer_type(|it| context.parameter_type(it).cloned())
                && let Some((error, is_certain)) =
                    signature.type_mismatch(&entry.name, &inferred, &entry.span())
            {
                self.report(error, is_certain && context.will_run);
            }
        }
        let find_span = parameters.span_finder(&context.step.span);
        errors.take(signature.check_each(&arguments.known, &arguments.pending, find_span));
        errors.finish().map(|()| arguments)
    }
}

/// Returns the argument through which a called plan receives targets, if there is one: the step's
/// `targets` or the plan's, or else in a rollout the target whose turn it is.
fn targets_argument(
    context: &CheckContext,
    called: &Plan,
    parameters: &Entries,
    targets: Option<&Expr>,
) -> Result<Arguments<'static>> {
    let mut arguments = Arguments::default();
    let lacks_targets = called.lacks_targets(parameters);
    let Repetition { is_per_target, when_level, .. } = context.step.repetition;
    if is_per_target && !lacks_targets {
        return Ok(arguments);
    }
    if is_per_target || when_level == Level::Target {
        let name = called.require_targets_parameter()?;
        match context.chosen {
            Some([target]) if is_per_target => {
                _ = arguments.known.insert(name.into(), Value::Target(target.clone()))
            }
            Some(chosen) => {
                let list = Value::Array(chosen.iter().cloned().map(Value::Target).collect());
                arguments.known.insert(name.into(), list);
            }
            None => arguments.pending.push(name),
        }
        return Ok(arguments);
    }
    match (targets.or(context.step.targets().filter(|_| lacks_targets)), context.placement) {
        (Some(targets), _) if targets.is_known(context.scope) => {
            let value = targets.evaluate(context.scope, Purpose::Acting)?;
            called.add_step_targets_argument(&mut arguments.known, value)?;
        }
        (Some(_), _) => arguments.pending.push(called.require_targets_parameter()?),
        (None, Placement::Rollout(target)) if lacks_targets => match target {
            Some(target) => {
                called.add_targets_argument(&mut arguments.known, Value::Target(target.clone()))?
            }
            None => arguments.pending.extend(called.targets_parameter()),
        },
        (None, _) => {}
    }
    Ok(arguments)
}
