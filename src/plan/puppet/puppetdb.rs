//! The functions that use PuppetDB.
//!
//! A query changes nothing, so a dry run makes it too, and a resume replays its answer. A command
//! is an action like any other, on a target that stands for its instance.

use std::rc::Rc;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::fiber::Fiber;
use super::functions::{PlanFunction, waiting};
use crate::dispatch::{ActionSpec, Mode};
use crate::exec::Action;
use crate::inventory::Inventory;
use crate::journal::INCONCLUSIVE_KINDS;
use crate::model::{
    Error, Json, Result, ResultOrigin, Target, TargetResult, Transport, Workstation, json_text,
    kind,
};
use crate::plan::PlanRunner;
use crate::puppet::Effect::{ActsOnTargets, UsesWorkstation};
use crate::puppet::{FunctionCall, Host, Value, eval_error};
use crate::puppetdb::{Command, Instance};

const QUERY: &str = "puppetdb_query";
const FACT: &str = "puppetdb_fact";
const COMMAND: &str = "puppetdb_command";
/// What is escaped of an instance's name, so that `--assume-done` can be given it as one word.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub const FUNCTIONS: &[PlanFunction] = &[
    waiting(
        "puppetdb_command(command, version, payload, [instance])",
        ActsOnTargets,
        |fiber, call| Box::pin(command(fiber, call)),
    ),
    waiting("puppetdb_fact(certnames, [instance])", UsesWorkstation, |fiber, call| {
        Box::pin(query(fiber, call))
    }),
    waiting("puppetdb_query(query, [instance])", UsesWorkstation, |fiber, call| {
        Box::pin(query(fiber, call))
    }),
];

/// Returns the position of the argument that names an instance, if the function uses PuppetDB.
pub fn instance_argument(function: &str) -> Option<usize> {
    match function {
        QUERY | FACT => Some(1),
        COMMAND => Some(3),
        _ => None,
    }
}

/// Answers a call of `puppetdb_query` or `puppetdb_fact`, and records nothing in the journal.
/// The arguments and the value are plain data. `default_instance` is for a call that names
/// no instance.
///
/// A block that is compiled into a catalog may use this. As in Bolt it cannot send a command,
/// which would go once for each target, and in a dry run too.
pub async fn call_puppetdb(
    inventory: &Inventory,
    function: &str,
    arguments: &[Json],
    default_instance: Option<&str>,
) -> Result<Json> {
    let misuse = || {
        let msg = format!("{function} cannot take these arguments");
        let entry = FUNCTIONS.iter().find(|it| it.declaration.name == function);
        eval_error(msg, entry.map(|it| it.declaration.usage_hint()).unwrap_or_default())
    };
    let (subject, name) = match arguments {
        [subject] => (subject, default_instance),
        [subject, Json::String(name)] => (subject, Some(name.as_str())),
        _ => return Err(misuse()),
    };
    let instance = inventory.puppetdb(name)?;
    let _slot = instance.slot().await;
    match (function, subject) {
        (QUERY, Json::String(_) | Json::Array(_)) => Ok(instance.query(subject).await?.into()),
        (FACT, Json::Array(items)) => {
            let certnames = items.iter().map(|item| item.as_str().map(str::to_owned));
            let certnames = certnames.collect::<Option<Vec<_>>>().ok_or_else(misuse)?;
            Ok(instance.facts(&certnames).await?.into())
        }
        _ => Err(misuse()),
    }
}

/// Implements `puppetdb_query` and `puppetdb_fact`.
async fn query(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let function = call.function.name;
    let arguments = data_arguments(call)?;
    let runner = fiber.run.runner;
    let ask = async {
        match runner.stubbed_function(function, &call.arguments) {
            Some(answer) => Ok(answer?.to_clear_json()),
            None => call_puppetdb(&runner.inventory, function, &arguments, None).await,
        }
    };
    let answer = recorded_answer(fiber, call, &json!(arguments), ask).await?;
    let rows = answer.as_array().into_iter().flatten();
    runner.inventory.note_certnames(rows.filter_map(|row| row["certname"].as_str()));
    Value::from(&answer).within_limits()
}

/// Replaces each reference to the `puppetdb` plugin in the data of a call of `resolve_references`
/// with its targets. They are recorded apart from the rest, which other plugins fill with secrets.
pub async fn resolve_references(
    fiber: &Fiber<'_>,
    call: &FunctionCall<'_>,
    data: &mut Json,
) -> Result<()> {
    let mut pending = vec![data];
    while let Some(part) = pending.pop() {
        if part["_plugin"] == "puppetdb" {
            let ask = async { fiber.run.runner.inventory.resolve_references(part.clone()) };
            *part = recorded_answer(fiber, call, part, ask).await?;
            fiber.run.runner.inventory.note_targets_from_puppetdb(part);
            continue;
        }
        match part {
            Json::Array(items) => pending.extend(items),
            Json::Object(entries) => pending.extend(entries.values_mut()),
            _ => {}
        }
    }
    Ok(())
}

/// Returns the answer from the journal, or else awaits `ask` and records what it returns.
async fn recorded_answer(
    fiber: &Fiber<'_>,
    call: &FunctionCall<'_>,
    question: &Json,
    ask: impl Future<Output = Result<Json>>,
) -> Result<Json> {
    fiber.check_running()?;
    let function = call.function.name;
    let dispatcher = fiber.run.dispatcher;
    let ask = async {
        let answer = tokio::select! {
            biased;
            () = dispatcher.interrupted(fiber.context.turn) => {
                let msg = "the plan was interrupted while it waited for PuppetDB";
                return Err(Error::new(kind::CANCELLED, msg).hint("resume it to ask again"));
            }
            answer = ask => answer?,
        };
        dispatcher.events.secrets().learn_guesses("", &answer);
        Ok(answer)
    };
    let path = fiber.next_observation_path(function);
    let label = format!("{function} at {}", call.span);
    dispatcher.answer(&fiber.context.at(&path), &label, question, ask).await
}

/// Implements `puppetdb_command`, which returns the id under which PuppetDB has queued the command.
async fn command(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    fiber.check_running()?;
    let path = fiber.next_action_path();
    if fiber.run.runner.stubs().is_some() {
        return stubbed_command(fiber, call);
    }
    let command = read_command(fiber.run.runner, call)?;
    let target = Arc::new(target_for(&command.instance, &fiber.run.runner.workstation));
    let dispatcher = fiber.run.dispatcher;
    let action = Action::PuppetDbCommand(Arc::new(command));
    let action =
        Rc::new(dispatcher.prepare(ActionSpec { timeout: fiber.context.timeout, ..action.into() }));
    let actions = [(target, action.clone())];
    let results = dispatcher.step(&fiber.context.at(&path), &action.label, &actions).await;
    fiber.latest_action.replace(Some(call.span.clone()));
    fiber.run.require_not_stopped(fiber.context.turn, &results)?;
    let [result] = results.results() else { return Ok(Value::Undef) };
    let Some(error) = error_of(result) else {
        return Ok(result.field("uuid").as_ref().map(Value::from).into());
    };
    // The plan has never seen this command end, so it may not catch the error and go on.
    if result.origin == ResultOrigin::InDoubt {
        dispatcher.stop(fiber.context.turn, error.clone());
    }
    fiber.uncaught_failures.borrow_mut().push(path);
    Err(error)
}

/// Implements `puppetdb_command` for a test, which has no instance to send it to.
fn stubbed_command(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    CommandArguments::read(call)?;
    if fiber.run.dispatcher.mode() == Mode::DryRun {
        return Ok(Value::undetermined());
    }
    let answer = fiber.run.runner.stubbed_function(COMMAND, &call.arguments).transpose()?;
    Ok(answer.as_ref().map(Value::from).into())
}

fn read_command(runner: &PlanRunner, call: &FunctionCall) -> Result<Command> {
    let CommandArguments { name, version, payload, instance } = CommandArguments::read(call)?;
    Command::new(runner.inventory.puppetdb(instance.as_deref())?, &name, version, payload)
}

/// The arguments of a call of `puppetdb_command`.
struct CommandArguments {
    name: String,
    version: i64,
    payload: Json,
    instance: Option<String>,
}

impl CommandArguments {
    fn read(call: &FunctionCall) -> Result<Self> {
        let arguments = data_arguments(call)?;
        let [Json::String(name), version, payload @ Json::Object(_), rest @ ..] = &arguments[..]
        else {
            return Err(call.misuse());
        };
        let version = version.as_i64().filter(|_| !name.is_empty()).ok_or_else(|| call.misuse())?;
        let instance = match rest {
            [] => None,
            [Json::String(instance)] => Some(instance.clone()),
            _ => return Err(call.misuse()),
        };
        Ok(Self { name: name.clone(), version, payload: payload.clone(), instance })
    }
}

/// Returns the target that stands for an instance in the output and in the journal. It is not in
/// the inventory, and has no shell.
fn target_for(instance: &Instance, workstation: &Workstation) -> Target {
    let name = utf8_percent_encode(instance.name.as_deref().unwrap_or("default"), ESCAPED);
    let transport = Transport::Unsupported { name: "puppetdb".into(), what: "a shell".into() };
    Target {
        name: format!("puppetdb://{name}"),
        host: Some(instance.hosts()),
        transport,
        ..Target::workstation(workstation)
    }
}

/// Returns a command's failure as an error of the function, as Bolt raises it. The result may come
/// from the journal, which has the error only as JSON.
fn error_of(result: &TargetResult) -> Option<Error> {
    let error = result.error()?;
    let inconclusive = INCONCLUSIVE_KINDS.into_iter().find(|it| error["kind"] == it.as_str());
    let hint = error["details"]["hint"].as_str().map(str::to_owned);
    Some(Error::new(inconclusive.unwrap_or(kind::PUPPETDB), json_text(&error["msg"])).hint_if(hint))
}

/// Returns the call's arguments, which must be of the type `Data`. That keeps out a `Sensitive`
/// value, which PuppetDB would store and log in clear text.
fn data_arguments(call: &FunctionCall) -> Result<Vec<Json>> {
    let convert = |value: &Value| {
        if let Some(part) = first_rich_value(value) {
            let msg =
                format!("{} takes only plain data, not {}", call.function.name, part.type_name());
            return Err(eval_error(msg, "convert that value to a string, or leave it out"));
        }
        Ok(value.sendable()?.to_clear_json())
    };
    call.known_arguments()?.iter().map(convert).collect()
}

/// Returns the first part of a value that is not of the type `Data`.
fn first_rich_value(value: &Value) -> Option<&Value> {
    match value {
        Value::Undef | Value::Bool(_) | Value::Integer(_) | Value::Float(_) | Value::String(_) => {
            None
        }
        Value::Array(items) => items.iter().find_map(first_rich_value),
        Value::Hash(entries) => entries.values().find_map(first_rich_value),
        rich => Some(rich),
    }
}
