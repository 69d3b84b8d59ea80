//! The functions that use a target's Puppet. They read their arguments here, and `plan::apply` does
//! the work.

use super::actions::ActionCall;
use super::options::Options;
use crate::model::{FACTS_TASK, Result};
use crate::plan::apply::{ApplyStep, Manifest};
use crate::plan::run::frame::InheritedContext;
use crate::puppet::{Flow, Value, eval_error};

pub async fn apply(mut call: ActionCall<'_, '_>) -> Flow {
    let puppetdb = call.options.text("_puppetdb")?;
    let step = read_step(&mut call)?;
    let closure = call.call.lambda.as_ref();
    let found = closure.and_then(|it| Some((it.lambda().as_apply_block()?, it.scope())));
    let (block, scope) = found.ok_or_else(|| call.call.misuse())?;
    let run = call.fiber.run;
    let mut manifest = Manifest::new(block, scope.visible());
    manifest.puppetdb = puppetdb;
    let results = Box::pin(run.apply(&step, manifest, call.noop, &call.targets)).await?;
    call.conclude(run.require_applied(&step, results))
}

pub async fn apply_prep(mut call: ActionCall<'_, '_>) -> Flow {
    let step = read_step(&mut call)?;
    let run = call.fiber.run;
    let results = Box::pin(run.prepare_targets(&step, &call.targets)).await?;
    let label = step.description.as_deref().unwrap_or(call.function.name);
    call.conclude(run.require_success(step.context.turn, label, "run_task", FACTS_TASK, results))
}

pub async fn get_resources(mut call: ActionCall<'_, '_>) -> Flow {
    let ([_, resources], _) = Options::split(&call.call.arguments) else {
        return Err(call.call.misuse().into());
    };
    // A lone reference has been taken for a description.
    call.description = None;
    let step = read_step(&mut call)?;
    let references = Value::flatten(std::slice::from_ref(resources));
    let references = references.iter().map(Value::sendable_text).collect::<Result<Vec<_>>>()?;
    call.conclude(Box::pin(call.fiber.run.query_resources(&step, &references, &call.targets)).await)
}

/// Takes the options that all three functions have, and refuses any that are left.
fn read_step<'a>(call: &mut ActionCall<'a, '_>) -> Result<ApplyStep<'a>> {
    call.function.refuse_noop(call.noop)?;
    let description = call.options.text("_description")?.or(call.description.clone());
    let modules = call.options.take("_required_modules").as_ref().map(module_names).transpose()?;
    call.function.check_options(&call.options)?;
    let context = InheritedContext {
        run_as: call.run_as.clone(),
        timeout: call.timeout,
        idempotent: call.idempotent,
        ..call.fiber.context.clone()
    };
    Ok(ApplyStep { context, path: call.path, description, wait: call.wait, modules })
}

/// Reads the value of `_required_modules`, which is a name or an array of names.
pub fn module_names(value: &Value) -> Result<Vec<String>> {
    value.require_whole()?;
    let names = Value::flatten(std::slice::from_ref(value));
    let names = names.iter().map(|name| name.as_str().map(str::to_owned));
    names.collect::<Option<_>>().ok_or_else(|| {
        eval_error("'_required_modules' must hold the names of modules", "write ['stdlib', 'apt']")
    })
}
