//! The function `run_container`. It is one step in the journal, on the workstation.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::fiber::{Fiber, is_fatal};
use super::functions::{Implementation, PlanFunction};
use super::options::Options;
use crate::dispatch::ActionSpec;
use crate::exec::{Action, check_container_variable};
use crate::model::{
    self, ContainerRun, Error, Result, Target, TargetResult, did_you_mean, json_text, kind,
    split_words,
};
use crate::plan::run::action::to_environment;
use crate::plan::run::frame::Failure;
use crate::puppet::{Effect, Flow, FunctionCall, Host, Map, Value, eval_error};

pub const FUNCTIONS: &[PlanFunction] = &[PlanFunction::new(
    "run_container(image, [options])",
    Effect::ActsOnTargets,
    Implementation::Container,
)];

/// As in Bolt, each option may be written with or without an underscore in front.
const OPTIONS: [&str; 9] = [
    "_catch_errors",
    "_idempotent",
    "_timeout",
    "cmd",
    "env_vars",
    "ports",
    "rm",
    "volumes",
    "workdir",
];

/// The options of one call.
#[derive(Default)]
pub struct ContainerCall {
    run: ContainerRun,
    /// The text of each sensitive value among the variables.
    secrets: Vec<String>,
    catches_errors: bool,
    timeout: Option<Duration>,
    idempotent: Option<bool>,
}

pub async fn run_container(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Flow {
    fiber.check_running()?;
    let path = fiber.next_action_path();
    let (positional, options) = Options::split(&call.arguments);
    positional.iter().try_for_each(Value::require_whole)?;
    call.arguments.iter().try_for_each(Value::require_keys)?;
    let ([image @ Value::String(_)], None) = (positional, &call.lambda) else {
        return Err(call.misuse().into());
    };
    let mut read = ContainerCall::default();
    read.set_image(image)?;
    for (key, value) in options.0 {
        read.set_option(&key.to_string(), value)?;
    }

    let ContainerCall { run, secrets, catches_errors, timeout, idempotent } = read;
    let action = Rc::new(fiber.run.dispatcher.prepare(ActionSpec {
        secrets,
        timeout: timeout.or(fiber.context.timeout),
        idempotent: idempotent.or(fiber.context.idempotent),
        ..Action::Container(Box::new(run)).into()
    }));
    let workstation = Arc::new(Target::workstation(&fiber.run.runner.workstation));
    let actions = [(workstation, action.clone())];
    let outcome =
        fiber.run.dispatch_actions(&fiber.context.at(&path), &action.label, &actions).await;
    fiber.latest_action.replace(Some(call.span.clone()));
    let (results, error) = match outcome {
        Ok(results) => (Some(results), None),
        Err(Failure { error, results }) => (results, Some(error)),
    };
    let result = results.and_then(|results| results.results().first().cloned());
    let Some(error) = error else { return Ok(result.map(Value::Result).into()) };
    fiber.uncaught_failures.borrow_mut().push(path);
    let Some(result) = result.filter(|_| !is_fatal(&error)) else { return Err(error.into()) };
    let error = failure(&result, action.action().object());
    if !catches_errors || error.kind == kind::FILE {
        return Err(error.into());
    }
    fiber.catch(error)?;
    Ok(Value::Result(result))
}

/// Returns the error with which a failed container stops the plan.
fn failure(result: &TargetResult, image: &str) -> Error {
    if let Some(error) = result.error().filter(|_| result.failed_with(&[kind::FILE])) {
        return Error::new(kind::FILE, json_text(&error["msg"]))
            .hint(json_text(&error["details"]["hint"]));
    }
    Error::new(kind::CONTAINER_FAILURE, format!("Running container '{image}' failed."))
        .rich_detail("value", result.fields())
        .detail("object", image)
        .hint("fix what the container reports, or allow for it with `_catch_errors`")
}

/// The checker reads a call's literal arguments with these methods too.
impl ContainerCall {
    pub fn set_image(&mut self, image: &Value) -> Result<()> {
        let name = argument_text("the image", image)?;
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[') {
            let msg = format!("{name:?} cannot be the name of an image");
            return Err(invalid(msg, "write a name such as 'debian:12'"));
        }
        self.run.image = name;
        Ok(())
    }

    /// Returns the name of the option that `key` stands for. Bolt ignores any other key, and would
    /// run the container otherwise than was asked.
    pub fn option_name(key: &str) -> Result<&'static str> {
        let bare = |key| str::strip_prefix(key, '_').unwrap_or(key);
        OPTIONS.into_iter().find(|option| bare(option) == bare(key)).ok_or_else(|| {
            let hint =
                did_you_mean(key, OPTIONS, format!("its options are {}", OPTIONS.join(", ")));
            eval_error(format!("run_container has no option '{key}'"), hint)
        })
    }

    pub fn set_option(&mut self, key: &str, value: Value) -> Result<()> {
        let name = Self::option_name(key)?;
        value.require_whole()?;
        let mut alone = Options(Map::from_iter([(name.into(), value.clone())]));
        match name {
            _ if value.is_undef() => {}
            "_catch_errors" => self.catches_errors = alone.flag(name)?,
            "_idempotent" => self.idempotent = alone.boolean(name)?,
            "_timeout" => self.timeout = alone.seconds(name)?,
            "rm" => self.run.remove = alone.flag(name)?,
            "cmd" => self.run.command = command(&value)?,
            "workdir" => self.run.workdir = Some(argument_text("'workdir'", &value)?),
            "ports" => self.run.ports = pairs(name, &value, port, port)?,
            "volumes" => {
                let place = |place: &Value| argument_text("a path in 'volumes'", place);
                self.run.volumes = pairs(name, &value, volume_source, place)?;
            }
            _ => self.set_environment(&value)?,
        }
        Ok(())
    }

    fn set_environment(&mut self, variables: &Value) -> Result<()> {
        let name = |name: &Value| argument_text("a name in 'env_vars'", name);
        let variables =
            model::Hash::from_iter(pairs("env_vars", variables, name, Value::sendable)?);
        self.secrets = variables.values().flat_map(model::Value::secrets).collect();
        self.run.environment = to_environment(variables);
        let mut variables = self.run.environment.iter();
        variables.try_for_each(|(name, value)| check_container_variable(name, value))
    }
}

fn invalid(msg: String, hint: &str) -> Error {
    Error::new(kind::VALIDATION, msg).hint(hint)
}

/// Reads a String that becomes an argument of `docker`, which other users can see.
fn argument_text(what: &str, value: &Value) -> Result<String> {
    match value {
        Value::String(_) => value.sendable_text(),
        Value::Sensitive(_) => Err(invalid(
            format!("{what} is sensitive, and would be visible in the list of processes"),
            "pass the secret in `env_vars`",
        )),
        other => {
            Err(invalid(format!("{what} must be a String, not {}", other.describe()), "convert it"))
        }
    }
}

fn command(value: &Value) -> Result<Vec<String>> {
    split_words(&argument_text("'cmd'", value)?).ok_or_else(|| {
        invalid("a quote in 'cmd' is never closed".into(), "close it, or put a backslash before it")
    })
}

/// Reads the entries of the option `name`, which must be a Hash.
fn pairs<K, V>(
    name: &str,
    hash: &Value,
    read_key: impl Fn(&Value) -> Result<K>,
    read_value: impl Fn(&Value) -> Result<V>,
) -> Result<Vec<(K, V)>> {
    let Value::Hash(entries) = hash else {
        let msg = format!("'{name}' must be a Hash, not {}", hash.describe());
        return Err(invalid(msg, "write it as {KEY => VALUE}"));
    };
    entries.iter().map(|(key, value)| Ok((read_key(key)?, read_value(value)?))).collect()
}

fn port(value: &Value) -> Result<u16> {
    let number =
        if let Value::Integer(number) = value { u16::try_from(*number).ok() } else { None };
    number.ok_or_else(|| {
        let msg = format!("a port must be an Integer up to 65535, not {}", value.describe());
        invalid(msg, "write `ports => {8080 => 80}`, with the host's port first")
    })
}

/// Reads a path on the host, or the name of one of Docker's volumes.
fn volume_source(value: &Value) -> Result<String> {
    let source = argument_text("a path in 'volumes'", value)?;
    let is_name = source.starts_with(|c: char| c.is_ascii_alphanumeric()) && !source.contains('/');
    if source.contains(':') || !(is_name || source.starts_with('/')) {
        let hint = "give an absolute path without a colon, or the name of a volume";
        return Err(invalid(format!("Docker cannot mount {source:?}"), hint));
    }
    Ok(source)
}
