//! The functions that print a message or write to the log. They accept unknown values, so that a
//! dry run can show as much of a message as it knows.

use super::fiber::Fiber;
use super::functions::{PlanFunction, immediate};
use crate::model::{Event, Json, Result, Warning};
use crate::puppet::Effect::UsesWorkstation;
use crate::puppet::{FunctionCall, Value};

pub const FUNCTIONS: &[PlanFunction] = &[
    immediate("alert(values...)", UsesWorkstation, warning),
    immediate("crit(values...)", UsesWorkstation, warning),
    immediate("debug(values...)", UsesWorkstation, verbose_message),
    immediate("emerg(values...)", UsesWorkstation, warning),
    immediate("err(values...)", UsesWorkstation, warning),
    immediate("info(values...)", UsesWorkstation, verbose_message),
    immediate("log::debug(value)", UsesWorkstation, verbose_message),
    immediate("log::error(value)", UsesWorkstation, warning),
    immediate("log::fatal(value)", UsesWorkstation, warning),
    immediate("log::info(value)", UsesWorkstation, verbose_message),
    immediate("log::trace(value)", UsesWorkstation, verbose_message),
    immediate("log::warn(value)", UsesWorkstation, warning),
    immediate("notice(values...)", UsesWorkstation, verbose_message),
    immediate("out::message(value)", UsesWorkstation, message),
    immediate("out::verbose(value)", UsesWorkstation, verbose_message),
    immediate("warning(values...)", UsesWorkstation, warning),
];

fn message(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    emit_message(fiber, call, false);
    Ok(Value::Undef)
}

fn verbose_message(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    emit_message(fiber, call, true);
    Ok(Value::Undef)
}

fn warning(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    fiber.run.dispatcher.events.warn(Warning::new("plan_log", joined_text(call)));
    Ok(Value::Undef)
}

/// Emits a lone argument as data, and anything else as text.
fn emit_message(fiber: &Fiber, call: &FunctionCall, verbose: bool) {
    let value: Json = match &call.arguments[..] {
        [only] if only.unknown().is_none() && !only.is_undef() => only.to_model().to_json(),
        [Value::Unknown(unknown)] if unknown.partial_text.is_none() => {
            format!("[the message at {} is not known]", call.span).into()
        }
        _ => joined_text(call).into(),
    };
    let target = fiber.context.turn.map(|turn| turn.target.clone());
    fiber.run.dispatcher.events.emit(Event::Message { value, verbose, target });
}

fn joined_text(call: &FunctionCall) -> String {
    Vec::from_iter(call.arguments.iter().map(Value::to_string)).join(" ")
}
