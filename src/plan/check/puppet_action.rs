//! Checks a Puppet call that acts on targets or runs a plan, as far as its arguments are literal.

use super::Checker;
use super::call::Arguments;
use super::puppet::CallSite;
use crate::model::{self, Error, Hash, Result, Span, kind};
use crate::plan::Plan;
use crate::plan::jinja::unevaluated_jinja;
use crate::plan::puppet::{ActionFunction, Operation};
use crate::plan::syntax::shell_variables::{unset_error, unset_in_shell};
use crate::puppet::{Expr, Value, eval_error};
use crate::task::Signature;

impl Checker<'_> {
    /// Checks the call's arguments and options, and the task, the plan or the file that it names.
    pub(super) fn check_action_call(&mut self, site: CallSite, function: ActionFunction) {
        let operation = function.operation;
        // A plan whose name is computed cannot be checked, so it may do anything.
        self.inventory_may_change |= operation == Operation::Plan && site.literal_name().is_none();
        self.inventory_may_change |= operation == Operation::ApplyPrep;
        if operation == Operation::Apply {
            self.runner.shared.puppet_need.note_compile(&site.call.place);
        }
        if let Some(error) = malformed_call(site, operation) {
            return self.report(error.at(site.span), site.is_certain);
        }
        if operation != Operation::Plan && !site.call.has_splat() {
            self.check_positional_arguments(site, operation);
            self.check_action_options(site, function);
        }
        let Some((name, place)) = site.literal_name() else { return };
        match operation {
            Operation::Task | Operation::TaskWith => {
                self.check_task_call(site, operation, name, place)
            }
            Operation::Plan => self.check_plan_call(site, function, name, place),
            Operation::Script | Operation::Upload => {
                _ = self.check_file_exists(site.plan, name, place, false)
            }
            Operation::Apply
            | Operation::ApplyPrep
            | Operation::Command
            | Operation::GetResources
            | Operation::Download
            | Operation::Write
            | Operation::WaitUntilAvailable => {}
        }
    }

    /// Checks the targets, and the strings that come before them.
    fn check_positional_arguments(&mut self, site: CallSite, operation: Operation) {
        let name = site.function.name;
        let count = site.call.arguments.len() - usize::from(site.trailing_hash().is_some());
        let positional = &site.call.arguments[..count];
        let Some((texts, [targets, ..])) =
            positional.split_at_checked(operation.texts_before_targets())
        else {
            let error = eval_error(format!("{name} lacks an argument"), site.function.usage_hint());
            return self.report(error.at(site.span), site.is_certain);
        };
        let definitions = self.runner.library.definitions(site.plan);
        for (index, text) in texts.iter().enumerate() {
            let is_download_folder = operation == Operation::Download && index == 1;
            let error = match definitions.constant(text) {
                Ok(Value::String(folder)) if is_download_folder => {
                    self.runner.download_folder(&folder).err()
                }
                Ok(Value::String(_)) | Err(_) => None,
                Ok(other) => {
                    let msg = format!("{name} takes a String here, not {}", other.describe());
                    Some(eval_error(msg, site.function.usage_hint()))
                }
            };
            if let Some(error) = error {
                self.report(error.at(&text.span), site.is_certain);
            }
        }
        if let Some(names) = targets.as_text().filter(|_| !self.inventory_may_change) {
            self.warn_of_misspelt_targets(&[names.to_owned()], &targets.span);
        }
    }

    fn check_action_options(&mut self, site: CallSite, function: ActionFunction) {
        for (key, place, value) in site.trailing_hash().unwrap_or_default() {
            if let Err(error) = function.check_option(key) {
                self.report(error.at(site.span), site.is_certain);
            } else if let Some(warning) = function.ignored_option(key) {
                self.diagnostics.warn_from_error("unknown_option", warning.at(place));
            } else {
                self.check_option_value(site, function, key, value);
            }
        }
    }

    fn check_option_value(
        &mut self,
        site: CallSite,
        function: ActionFunction,
        key: &str,
        value: &Expr,
    ) {
        if let Ok(constant) = self.runner.library.definitions(site.plan).constant(value)
            && let Err(error) = function.check_option_value(key, constant)
        {
            self.report(error.at(&value.span), site.is_certain);
        }
    }

    /// Checks that the task exists, has a dry run if one is asked for, and takes the parameters.
    fn check_task_call(&mut self, site: CallSite, operation: Operation, name: &str, place: &Span) {
        let library = &self.runner.library;
        let task = library.task(name, site.plan).map_err(|error| error.at(place));
        let Some(task) = self.take(task) else { return };
        let is_true =
            |value| library.definitions(site.plan).constant(value).is_ok_and(|it| it.is_true());
        let options = site.trailing_hash().unwrap_or_default();
        let noop = options.iter().find(|(key, _, value)| *key == "_noop" && is_true(value));
        if let (Some((_, key_place, _)), Err(error)) = (noop, task.require_noop()) {
            // With a lambda, the task is looked at only if there is a target to run it on.
            self.report(error.at(key_place), site.is_certain && site.call.lambda.is_none());
        }
        if operation == Operation::Task
            && let Some(after_targets) = site.call.arguments.get(2..)
        {
            self.check_literal_parameters(site, operation, &task.signature, after_targets, None);
        }
    }

    /// Checks the plan that `run_plan` names, and the call's options and parameters.
    fn check_plan_call(
        &mut self,
        site: CallSite,
        function: ActionFunction,
        name: &str,
        place: &Span,
    ) {
        let called =
            self.runner.library.plan_with_errors(name, site.plan).map_err(|error| error.at(place));
        let Some(called) = self.take(called) else { return };
        let after_name = &site.call.arguments[1..];
        self.check_plan(&called, &Hash::new(), site.is_certain && after_name.is_empty());
        for (key, place, value) in site.trailing_hash().unwrap_or_default() {
            match function.check_option(key) {
                Ok(()) => self.check_option_value(site, function, key, value),
                Err(error) => self.report(error.at(place), site.is_certain),
            }
        }
        let targets_parameter = match after_name {
            [_, parameters] => {
                self.check_targets_given_once(site, &called, parameters);
                called.targets_parameter()
            }
            // This argument may hold either the targets or the parameters.
            [only] if only.entries().is_none() => return,
            _ => None,
        };
        let signature = &called.signature;
        self.check_literal_parameters(
            site,
            Operation::Plan,
            signature,
            after_name,
            targets_parameter,
        );
    }

    /// Checks that a `run_plan` which has an argument for its targets does not give them again
    /// among its `parameters`.
    fn check_targets_given_once(&mut self, site: CallSite, called: &Plan, parameters: &Expr) {
        for (key, place, _) in parameters.entries().unwrap_or_default() {
            let mut given = Hash::from_iter([(key.to_owned(), model::Value::Null)]);
            if let Err(error) = called.add_targets_argument(&mut given, model::Value::Null) {
                self.report(error.at(place), site.is_certain && !site.call.has_splat());
            }
        }
    }

    /// Checks the hash that ends `arguments` against a task's or a plan's signature, if its keys
    /// are literal. `also_given` is a parameter that gets its value from another argument.
    fn check_literal_parameters(
        &mut self,
        site: CallSite,
        operation: Operation,
        signature: &Signature,
        arguments: &[Expr],
        also_given: Option<&str>,
    ) {
        let entries = arguments.last().map_or(Some(Vec::new()), Expr::entries);
        let Some(entries) = entries.filter(|_| !site.call.has_splat()) else { return };
        let place = |name: &str| {
            let entry = entries.iter().find(|(key, ..)| *key == name);
            Some(entry.map_or_else(|| site.span.clone(), |(_, key, value)| key.to(&value.span)))
        };
        let parameters = || entries.iter().filter(|(key, ..)| !key.starts_with('_'));
        let names = Vec::from_iter(parameters().map(|(key, ..)| *key).chain(also_given));
        self.take(signature.check_each(&Hash::new(), &names, place));

        // The names are right or have been reported, so only the types are left to check.
        let mut typed = Arguments {
            known: Hash::new(),
            pending: signature.parameters().iter().map(|it| &*it.name).collect(),
        };
        let definitions = self.runner.library.definitions(site.plan);
        for &(key, _, value) in parameters().filter(|(key, ..)| signature.parameter(key).is_some())
        {
            if let Ok(constant) =
                definitions.constant(value).and_then(|it| as_passed(operation, &it))
            {
                typed.pending.retain(|name| *name != key);
                typed.known.insert(key.into(), constant);
            } else if let Some(given_type) = site.variables.type_of(value)
                && let Some(place) = place(key)
                && let Some((error, is_certain)) = signature.type_mismatch(key, &given_type, &place)
            {
                self.report(error, is_certain && site.is_certain);
            }
        }
        if let Err(error) = signature.check_each(&typed.known, &typed.pending, place) {
            self.report(error, site.is_certain);
        }
    }
}

/// Converts a parameter's value as the call would. A plan can receive what JSON cannot hold, and a
/// task cannot.
fn as_passed(operation: Operation, value: &Value) -> Result<model::Value> {
    if operation == Operation::Plan { Ok(value.to_model()) } else { value.sendable() }
}

/// Returns the error for a call that has too many arguments, or a hash before its last.
fn malformed_call(site: CallSite, operation: Operation) -> Option<Error> {
    if site.call.has_splat() {
        return None;
    }
    let after_texts: &[&str] = match operation {
        Operation::Plan => &["targets", "parameters"],
        _ => &["targets", "description", "options"],
    };
    let arguments = &site.call.arguments;
    let has_block = site.call.lambda.as_ref().is_some_and(|it| it.as_apply_block().is_some());
    let problem = if operation == Operation::Apply && !has_block {
        "needs a block in braces"
    } else if arguments.iter().rev().skip(1).any(|argument| argument.entries().is_some()) {
        "takes its parameters and options in one hash"
    } else if arguments.len() > operation.texts_before_targets() + after_texts.len() {
        "has too many arguments"
    } else {
        return None;
    };
    Some(eval_error(format!("{} {problem}", site.function.name), site.function.usage_hint()))
}

/// Returns an error for each argument that would reach a target as something other than was meant:
/// with a secret in its redacted form, or with a variable that nothing evaluates. No run could want
/// that, so these are errors even where the call may not be reached.
pub(super) fn misread_arguments(site: CallSite) -> Vec<Error> {
    let Some(ActionFunction { operation, .. }) = site.action() else { return Vec::new() };
    let mut errors = Vec::new();
    if operation == Operation::Command {
        errors.extend(unset_shell_variable(site));
    }
    // The targets and the description are not sent, so they are left out.
    let texts = site.call.arguments.iter().take(operation.texts_before_targets());
    let options = site.trailing_hash().unwrap_or_default();
    let options = options.into_iter().filter(|(key, ..)| *key != "description");
    for argument in texts.chain(options.map(|(.., value)| value)) {
        errors.extend(site.variables.redaction_in(argument));
        for (text, place) in argument.literal_texts() {
            let jinja = unevaluated_jinja(text, place, |name| site.variables.contains(name));
            errors.extend(jinja.map(|jinja| jinja.error_in_puppet()));
        }
    }
    errors
}

/// Returns the error for a command in single quotes that names one of the plan's variables. Puppet
/// does not interpolate there, and the target's shell has no such variable.
fn unset_shell_variable(site: CallSite) -> Option<Error> {
    let command = site.call.arguments.first()?;
    let text = command.as_text().filter(|_| command.span.text().starts_with('\''))?;
    let may_set_environment = |argument: &Expr| match argument.entries() {
        Some(options) => options.iter().any(|(key, ..)| *key == "_env_vars"),
        None => argument.as_text().is_none(),
    };
    if site.call.arguments.iter().skip(2).any(may_set_environment) {
        return None;
    }
    let name = unset_in_shell(text, |name| site.variables.contains(name))?;
    let error = unset_error(name, "the command in double quotes", &command.span);
    Some(error.with_kind(kind::PARAMETERS))
}
