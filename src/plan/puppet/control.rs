//! The functions that fail a plan, catch a failure, or repeat a block.

use super::fiber::Fiber;
use super::functions::{PlanFunction, with_lambda};
use super::options::Options;
use crate::dispatch::Mode;
use crate::model::{Error, kind};
use crate::puppet::Effect::ControlsPlan;
use crate::puppet::Property::{Fails, RunsLambdaOnce};
use crate::puppet::{self, Flow, FunctionCall, Stop, Type, Value};

pub const FUNCTIONS: &[PlanFunction] = &[
    with_lambda("catch_errors([kinds]) || {}", ControlsPlan, |fiber, call| {
        Box::pin(catch_errors(fiber, call))
    })
    .with(&[RunsLambdaOnce]),
    with_lambda("ctrl::do_until([{limit, interval}]) || {}", ControlsPlan, |fiber, call| {
        Box::pin(do_until(fiber, call))
    }),
    with_lambda(
        "fail_plan(message, [kind], [details], [issue_code]), or fail_plan(error)",
        ControlsPlan,
        |_, call| Box::pin(fail_plan(call)),
    )
    .with(&[Fails]),
    with_lambda("without_default_logging() || {}", ControlsPlan, |_, call| {
        Box::pin(without_default_logging(call))
    })
    .with(&[RunsLambdaOnce]),
];

/// Returns the block's value, or its error as a value if the error is of a kind to be caught.
async fn catch_errors(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Flow {
    let (kinds @ ([] | [Value::Array(_)]), Some(block)) = (call.known_arguments()?, &call.lambda)
    else {
        return Err(call.misuse().into());
    };
    let is_wanted = |error: &Error| {
        kinds.is_empty() || Value::flatten(kinds).contains(&error.kind.as_str().into())
    };
    match block.run(call.evaluator, Vec::new()).await {
        Err(Stop::Error(error)) if is_wanted(&error) => Ok(fiber.catch(error)?.into()),
        outcome => outcome,
    }
}

/// Runs the block until its value is true or the limit is reached. A dry run runs it once.
async fn do_until(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Flow {
    let ([] | [Value::Hash(_)], Some(block)) = call.parts() else {
        return Err(call.unknown_or_misuse().into());
    };
    let mut options = Options::trailing(&call.arguments);
    let limit = options.number("limit")?.filter(|limit| *limit > 0.0);
    let interval = options.seconds("interval")?.unwrap_or_default();
    options.refuse_typos(&["limit", "interval"])?;
    let mut tries = 0.0;
    loop {
        let value = block.run(call.evaluator, Vec::new()).await?.known()?;
        tries += 1.0;
        if value.is_true()
            || limit.is_some_and(|limit| tries >= limit)
            || fiber.run.dispatcher.mode() == Mode::DryRun
        {
            return Ok(value);
        }
        fiber.sleep(interval).await?;
    }
}

async fn fail_plan(call: &FunctionCall<'_>) -> Flow {
    let error = match call.parts() {
        (arguments, None) => plan_failure(arguments).unwrap_or_else(|| call.misuse()),
        (_, Some(_)) => call.unknown_or_misuse(),
    };
    Err(error.into())
}

/// Returns the error that the arguments of `fail_plan` describe, or `None` if they describe none.
/// The plan fails even if the message or the details are unknown.
fn plan_failure(arguments: &[Value]) -> Option<Error> {
    let (msg, rest) = match arguments {
        [Value::Error(error)] => return Some((**error).clone()),
        [msg, rest @ ..] if msg.as_str().is_some() || msg.unknown().is_some() => (msg, rest),
        _ => return None,
    };
    let given_kind = rest.first().filter(|given| !given.is_undef()).cloned();
    let mut fields = vec![msg.to_string().into()];
    fields.push(given_kind.unwrap_or(kind::PLAN_FAILURE.as_str().into()));
    for field in rest.iter().skip(1) {
        fields.push(if field.unknown().is_some() { Value::Undef } else { field.clone() });
    }
    match puppet::new(&Type::built_in("Error")?, &fields) {
        Ok(Value::Error(error)) => Some((*error).clone()),
        _ => None,
    }
}

/// Runs the block. Volley reports its actions like any others.
async fn without_default_logging(call: &FunctionCall<'_>) -> Flow {
    let ([], Some(block)) = call.parts() else { return Err(call.unknown_or_misuse().into()) };
    block.run(call.evaluator, Vec::new()).await
}
