//! The hash at the end of a call.

use std::time::Duration;

use crate::model::{Error, Hash, Result, closest, did_you_mean};
use crate::plan::boolean_text::false_word;
use crate::puppet::{Map, Value, eval_error};

const YEAR: f64 = 365.0 * 86_400.0;
const OPTIONS: [&str; 7] =
    ["_catch_errors", "_env_vars", "_idempotent", "_noop", "_run_as", "_timeout", "_wait"];
const SCRIPT_OPTIONS: [&str; 2] = ["arguments", "pwsh_params"];
const WAIT_OPTIONS: [&str; 3] = ["description", "retry_interval", "wait_time"];
/// Other tools' names for what decides how an action runs. Bolt has no such options, and an action
/// that ignored one would not do what it was asked to.
const FOREIGN_OPTIONS: [&str; 14] = [
    "args",
    "become",
    "chdir",
    "cwd",
    "dry_run",
    "env",
    "environment",
    "group",
    "mode",
    "owner",
    "stdin",
    "sudo",
    "user",
    "workdir",
];

#[derive(Default)]
pub struct Options(pub Map);

impl Options {
    /// The arguments before it, and the hash if there is one.
    pub fn split(arguments: &[Value]) -> (&[Value], Self) {
        match arguments {
            [before @ .., Value::Hash(entries)] => (before, Self((**entries).clone())),
            all => (all, Self::default()),
        }
    }

    pub fn take(&mut self, key: &str) -> Option<Value> {
        // Without quotes, that word is a value of its own.
        let found = self.0.shift_remove(&Value::from(key));
        found
            .or_else(|| (key == "default").then(|| self.0.shift_remove(&Value::Default))?)
            .filter(|value| !value.is_undef())
    }

    fn typed<T>(
        &mut self,
        key: &str,
        what: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.take(key).map(Value::known).transpose()? else { return Ok(None) };
        value.require_keys()?;
        read(&value).map(Some).ok_or_else(|| type_mismatch(key, what, &value))
    }

    /// As in Bolt, anything but false and undef is true; but text that says false is refused.
    pub fn flag(&mut self, key: &str) -> Result<bool> {
        let Some(value) = self.take(key).map(Value::known).transpose()? else { return Ok(false) };
        match value.as_str().and_then(false_word) {
            Some(word) => Err(eval_error(
                format!("'{key}' is the text '{word}', and any text counts as true"),
                "write false without quotes, or convert the text with Boolean()",
            )),
            None => Ok(value.is_true()),
        }
    }

    pub fn number(&mut self, key: &str) -> Result<Option<f64>> {
        self.typed(key, "a number", Value::as_number)
    }

    /// An option that has options of its own.
    pub fn nested(&mut self, key: &str) -> Result<Option<Self>> {
        self.typed(key, "a Hash", |value| {
            if let Value::Hash(entries) = value { Some(Self((**entries).clone())) } else { None }
        })
    }

    /// Only a Boolean will do, as the text 'false' would otherwise count as true.
    pub fn switch(&mut self, key: &str) -> Result<Option<bool>> {
        self.typed(
            key,
            "a Boolean",
            |it| if let Value::Bool(is_on) = it { Some(*is_on) } else { None },
        )
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.typed(key, "a String", |value| value.as_str().map(str::to_owned))
    }

    pub fn seconds(&mut self, key: &str) -> Result<Option<Duration>> {
        self.typed(key, "a number of seconds", seconds)
    }

    pub fn list(&mut self, key: &str) -> Result<Vec<Value>> {
        let items = |value: &Value| {
            if let Value::Array(items) = value { Some(items.to_vec()) } else { None }
        };
        self.typed(key, "an Array", items).map(Option::unwrap_or_default)
    }

    pub fn hash(&mut self, key: &str) -> Result<Hash> {
        self.nested(key)?.unwrap_or_default().sendable()
    }

    pub fn sendable(&self) -> Result<Hash> {
        self.0.iter().map(|(key, value)| Ok((key.to_string(), value.sendable()?))).collect()
    }

    /// Of a function that acts on targets.
    pub fn check(&self, function: &str) -> Result<()> {
        self.0.keys().try_for_each(|key| check_option(function, &key.to_string()))
    }

    pub fn refuse_typos(&self, known: &[&str]) -> Result<()> {
        self.0.keys().try_for_each(|key| refuse_typo(&key.to_string(), known))
    }
}

/// For a key of the hash that ends a call of a function that acts on targets.
pub fn check_option(function: &str, key: &str) -> Result<()> {
    match function {
        "run_plan" | "run_task" if !key.starts_with('_') => Ok(()),
        _ if would_be_missed(function, key) => Err(eval_error(
            format!("{function} has no option '{key}'"),
            "leave it out; `_run_as` chooses the user, commands and scripts take `_env_vars`, and \
             scripts `arguments`",
        )),
        "run_plan" | "run_task" | "run_task_with" => refuse_typo(key, &OPTIONS),
        _ => refuse_typo(key, &[&OPTIONS[..], &SCRIPT_OPTIONS].concat()),
    }
}

/// Whether the function would ignore the key, and so act otherwise than it was asked to.
fn would_be_missed(function: &str, key: &str) -> bool {
    match key {
        "_env_vars" => matches!(function, "run_plan" | "run_task" | "run_task_with"),
        "arguments" => function == "run_command",
        _ => FOREIGN_OPTIONS.contains(&key.trim_start_matches('_')),
    }
}

/// For a key among the `parameters` of a YAML step. Of the options, only `_run_as` and
/// `_catch_errors` count there, and the others would be dropped.
pub fn check_step_parameter(key: &str) -> Result<()> {
    match key.strip_prefix('_') {
        Some(name @ ("idempotent" | "timeout" | "wait")) => Err(eval_error(
            format!("'{key}' has no effect among a step's parameters"),
            format!("give the step itself the key `{name}`"),
        )),
        Some("env_vars") => Err(eval_error(
            "a task or a plan takes no '_env_vars'",
            "pass the values as parameters; commands and scripts take `env_vars`",
        )),
        Some(_) => refuse_typo(key, &OPTIONS),
        None => Ok(()),
    }
}

/// What to say of such a key, if it has no effect.
pub fn ignored_option(function: &str, key: &str) -> Option<Error> {
    let own: &[&str] = match function {
        "run_task" if !key.starts_with('_') => return None,
        "run_script" => &SCRIPT_OPTIONS,
        "wait_until_available" => &WAIT_OPTIONS,
        _ => &[],
    };
    let mut known = [own, &OPTIONS].concat();
    (!known.contains(&key)).then(|| {
        known.retain(|it| *it != "_noop" || function.starts_with("run_task"));
        let hint = did_you_mean(key, &known, format!("its options are {}", known.join(", ")));
        eval_error(format!("{function} has no option '{key}', and ignores it"), hint)
    })
}

/// Reads the value as the call would.
pub fn check_option_value(function: &str, key: &str, value: Value) -> Result<()> {
    let mut options = Options(Map::from_iter([(key.into(), value)]));
    match (function, key) {
        (_, "_run_as") | ("wait_until_available", "description") => options.text(key).map(drop),
        (_, "_timeout") | ("wait_until_available", "wait_time" | "retry_interval") => {
            options.seconds(key).map(drop)
        }
        (_, "_catch_errors") | ("run_task" | "run_task_with", "_noop") => {
            options.flag(key).map(drop)
        }
        (_, "_wait") => options.nested(key).map(drop),
        (_, "_idempotent") => options.switch(key).map(drop),
        ("run_task" | "run_task_with", _) => Ok(()),
        (_, "_noop") => refuse_noop(function, options.flag(key)?),
        (_, "_env_vars" | "pwsh_params") => options.hash(key).map(drop),
        (_, "arguments") => options.list(key).map(drop),
        _ => Ok(()),
    }
}

/// For a function that has no dry run. Bolt ignores the option there, and acts.
pub fn refuse_noop(function: &str, noop: bool) -> Result<()> {
    let hint = "leave `_noop` out; `plan run --noop` makes a dry run of the whole plan";
    if noop { Err(eval_error(format!("{function} has no dry run"), hint)) } else { Ok(()) }
}

/// Bolt passes over a key that it does not know. One that is a slip for `known` is refused
/// here, since the step would run as the wrong user, or for real.
fn refuse_typo(key: &str, known: &[&str]) -> Result<()> {
    closest(key, known).filter(|near| near != key).map_or(Ok(()), |near| {
        Err(eval_error(format!("there is no option '{key}'"), format!("did you mean '{near}'?")))
    })
}

pub fn seconds(value: &Value) -> Option<Duration> {
    value
        .as_number()
        .filter(|it| (0.0..=YEAR).contains(it))
        .map(|it| Duration::from_secs_f64(it.abs()))
}

fn type_mismatch(key: &str, what: &str, value: &Value) -> Error {
    eval_error(
        format!("'{key}' must be {what}, not {}", value.describe()),
        "convert it, or leave it out",
    )
}
