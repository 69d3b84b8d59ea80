//! Which options each function that acts on targets has. The runner and the checker apply the same
//! rules.
//!
//! Bolt ignores a key that it does not know. Volley refuses one if ignoring it would make the
//! action run otherwise than was asked, and only warns of the rest.

use super::actions::{ActionFunction, Operation};
use super::apply::module_names;
use super::options::{Options, refuse_typo};
use crate::model::{Error, Result, did_you_mean};
use crate::puppet::{Map, Value, eval_error};

const COMMON_OPTIONS: [&str; 7] =
    ["_catch_errors", "_env_vars", "_idempotent", "_noop", "_run_as", "_timeout", "_wait"];
const SCRIPT_OPTIONS: [&str; 2] = ["arguments", "pwsh_params"];
const APPLY_OPTIONS: [&str; 3] = ["_description", "_puppetdb", "_required_modules"];
const WAIT_OPTIONS: [&str; 3] = ["description", "retry_interval", "wait_time"];
/// Other tools' names for options that decide how an action runs. Bolt has none of them.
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

impl ActionFunction {
    fn runs_task(self) -> bool {
        matches!(self.operation, Operation::Task | Operation::TaskWith)
    }

    fn uses_puppet(self) -> bool {
        matches!(self.operation, Operation::Apply | Operation::ApplyPrep | Operation::GetResources)
    }

    fn has_dry_run(self) -> bool {
        self.runs_task() || self.operation == Operation::Apply
    }

    fn runs_task_or_plan(self) -> bool {
        self.runs_task() || self.operation == Operation::Plan
    }

    /// Returns whether this key of the trailing hash is a task's or a plan's parameter.
    fn is_parameter(self, key: &str) -> bool {
        matches!(self.operation, Operation::Task | Operation::Plan) && !key.starts_with('_')
    }

    /// Checks each key that is left once the function has taken the options that it knows.
    pub(super) fn check_options(self, options: &Options) -> Result<()> {
        options.0.keys().try_for_each(|key| self.check_option(&key.to_string()))
    }

    /// Fails if the key is a misspelt option, or one that must not be ignored.
    pub fn check_option(self, key: &str) -> Result<()> {
        if self.is_parameter(key) {
            Ok(())
        } else if self.is_unsafe_to_ignore(key) {
            Err(eval_error(
                format!("{} has no option '{key}'", self.name),
                "leave it out; `_run_as` chooses the user, commands and scripts take `_env_vars`, \
                 and scripts `arguments`",
            ))
        } else if self.runs_task_or_plan() {
            refuse_typo(key, &COMMON_OPTIONS)
        } else if self.uses_puppet() {
            refuse_typo(key, &[&COMMON_OPTIONS[..], &APPLY_OPTIONS].concat())
        } else {
            refuse_typo(key, &[&COMMON_OPTIONS[..], &SCRIPT_OPTIONS].concat())
        }
    }

    /// Returns whether the function lacks this option, and would act wrongly by ignoring it.
    fn is_unsafe_to_ignore(self, key: &str) -> bool {
        match key {
            "_env_vars" => self.runs_task_or_plan() || self.uses_puppet(),
            "arguments" => self.operation == Operation::Command,
            _ => FOREIGN_OPTIONS.contains(&key.trim_start_matches('_')),
        }
    }

    /// Returns a warning if the key has no effect. The key must have passed `check_option`.
    pub fn ignored_option(self, key: &str) -> Option<Error> {
        let own: &[&str] = match self.operation {
            Operation::Script => &SCRIPT_OPTIONS,
            Operation::WaitUntilAvailable => &WAIT_OPTIONS,
            _ if self.uses_puppet() => &APPLY_OPTIONS,
            _ => &[],
        };
        let mut known = [own, &COMMON_OPTIONS].concat();
        if self.is_parameter(key) || known.contains(&key) {
            return None;
        }
        known.retain(|option| *option != "_noop" || self.has_dry_run());
        let hint = did_you_mean(key, &known, format!("its options are {}", known.join(", ")));
        Some(eval_error(format!("{} has no option '{key}', and ignores it", self.name), hint))
    }

    /// Reads an option's value as a call would, and fails where the call would.
    pub fn check_option_value(self, key: &str, value: Value) -> Result<()> {
        let mut options = Options(Map::from_iter([(key.into(), value)]));
        let waits = self.operation == Operation::WaitUntilAvailable;
        match key {
            "_run_as" => options.text(key).map(drop),
            "_timeout" => options.seconds(key).map(drop),
            "_catch_errors" => options.flag(key).map(drop),
            "_idempotent" => options.boolean(key).map(drop),
            "_noop" => self.refuse_noop(options.flag(key)?),
            "_wait" if self.operation != Operation::Plan => options.nested(key).map(drop),
            _ if self.runs_task_or_plan() => Ok(()),
            "_description" | "_puppetdb" if self.uses_puppet() => options.text(key).map(drop),
            "_required_modules" if self.uses_puppet() => {
                options.take(key).as_ref().map(module_names).transpose().map(drop)
            }
            "description" if waits => options.text(key).map(drop),
            "wait_time" | "retry_interval" if waits => options.seconds(key).map(drop),
            "_env_vars" | "pwsh_params" => options.hash(key).map(drop),
            "arguments" => options.list(key).map(drop),
            _ => Ok(()),
        }
    }

    /// Fails if `noop` is asked of a function that has no dry run. Bolt ignores the option there,
    /// and acts.
    pub(super) fn refuse_noop(self, noop: bool) -> Result<()> {
        if noop && !self.has_dry_run() {
            let hint = "leave `_noop` out; `plan run --noop` makes a dry run of the whole plan";
            return Err(eval_error(format!("{} has no dry run", self.name), hint));
        }
        Ok(())
    }
}

/// Checks a key among the `parameters` of a YAML step. Of the options, only `_run_as` and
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
        Some(_) => refuse_typo(key, &COMMON_OPTIONS),
        None => Ok(()),
    }
}
