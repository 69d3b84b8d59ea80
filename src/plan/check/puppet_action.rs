//! The checks of a Puppet call that acts on targets.

use super::Checker;
use super::puppet::Seen;
use crate::model::{self, Error, Hash, kind};
use crate::plan::jinja::unevaluated_jinja;
use crate::plan::syntax::shell_variables::{unset_error, unset_in_shell};
use crate::plan::{Plan, puppet};
use crate::puppet::{Call, Expr, Usage, Value, Variables, eval_error};

impl Checker<'_> {
    /// Refuses a call with an argument too many, or a hash before its last.
    pub(super) fn has_its_shape(&mut self, Seen { call, span, is_certain, .. }: Seen) -> bool {
        let most = match puppet::texts_before_targets(&call.name) {
            _ if call.has_splat() => return true,
            Some(texts) => texts + ["targets", "description", "options"].len(),
            None if call.name == "run_plan" => ["plan", "targets", "parameters"].len(),
            None => return true,
        };
        let has_early_hash = call.arguments.iter().rev().skip(1).any(|it| it.entries().is_some());
        let problem = if has_early_hash {
            "takes its parameters and options in one hash"
        } else if call.arguments.len() > most {
            "has too many arguments"
        } else {
            return true;
        };
        let Some(usage) = usage_hint(&call.name) else { return true };
        let error = eval_error(format!("{} {problem}", call.name), usage);
        self.weigh(error.at(span), is_certain);
        false
    }

    pub(super) fn action_call(&mut self, seen: Seen) -> Option<()> {
        let Seen { call, span, is_certain, .. } = seen;
        let before_targets =
            puppet::texts_before_targets(&call.name).filter(|_| !call.has_splat())?;
        let options = call.arguments.last().and_then(Expr::entries);
        let count = call.arguments.len() - usize::from(options.is_some());
        let usage = usage_hint(&call.name)?;
        if count <= before_targets {
            let error = eval_error(format!("{} lacks an argument", call.name), usage);
            self.weigh(error.at(span), is_certain);
        } else {
            self.texts(seen, &call.arguments[..before_targets], &usage);
            let targets = &call.arguments[before_targets];
            if let Some(names) = targets.as_text().filter(|_| !self.inventory_may_change) {
                self.spelling(&[names.to_owned()], &targets.span);
            }
        }
        for (key, place, value) in options.unwrap_or_default() {
            if let Err(error) = puppet::check_option(&call.name, key) {
                self.weigh(error.at(span), is_certain);
            } else if let Some(error) = puppet::ignored_option(&call.name, key) {
                self.findings.warn_from_error("unknown_option", error.at(place));
            } else {
                self.option_value(seen, key, value);
            }
        }
        Some(())
    }

    fn option_value(&mut self, seen: Seen, key: &str, value: &Expr) {
        if let Ok(given) = self.runner.library.definitions(seen.plan).constant(value)
            && let Err(error) = puppet::check_option_value(&seen.call.name, key, given)
        {
            self.weigh(error.at(&value.span), seen.is_certain);
        }
    }

    /// The arguments before the targets.
    fn texts(&mut self, seen: Seen, texts: &[Expr], usage: &str) {
        let Seen { plan, call, is_certain, .. } = seen;
        let definitions = self.runner.library.definitions(plan);
        for (index, text) in texts.iter().enumerate() {
            let error = match definitions.constant(text) {
                Ok(Value::String(folder)) if call.name == "download_file" && index == 1 => {
                    self.runner.download_folder(&folder).err()
                }
                Ok(Value::String(_)) | Err(_) => None,
                Ok(other) => {
                    let msg =
                        format!("{} takes a String here, not {}", call.name, other.describe());
                    Some(eval_error(msg, usage))
                }
            };
            error.into_iter().for_each(|error| self.weigh(error.at(&text.span), is_certain));
        }
    }

    /// The other keys of a `run_plan` are its plan's parameters.
    pub(super) fn plan_options(&mut self, seen: Seen) {
        let entries = seen.call.arguments.last().and_then(Expr::entries);
        for (key, place, value) in entries.unwrap_or_default() {
            if let Err(error) = puppet::check_option("run_plan", key) {
                self.weigh(error.at(place), seen.is_certain);
            } else if ["_catch_errors", "_idempotent", "_noop", "_run_as", "_timeout"]
                .contains(&key)
            {
                self.option_value(seen, key, value);
            }
        }
    }

    /// For a `run_plan` that has targets before its `parameters`.
    pub(super) fn targets_once(&mut self, seen: Seen, called: &Plan, parameters: &Expr) {
        for (key, place, _) in parameters.entries().unwrap_or_default() {
            let mut given = Hash::from_iter([(key.to_owned(), model::Value::Null)]);
            if let Err(error) = called.give_targets(&mut given, model::Value::Null) {
                self.weigh(error.at(place), seen.is_certain && !seen.call.has_splat());
            }
        }
    }
}

/// The arguments that would reach a target as something else than was meant: with a secret in its
/// redacted form, or with a variable that nothing evaluates. No run could want that, so it is an
/// error even where the call may not be reached.
pub(super) fn misread_arguments(call: &Call, variables: &Variables) -> Vec<Error> {
    if !puppet::is_action(&call.name) {
        return Vec::new();
    }
    // The targets and the description are left out.
    let texts = call.arguments.iter().take(puppet::texts_before_targets(&call.name).unwrap_or(1));
    let options = call.arguments.last().and_then(Expr::entries).unwrap_or_default();
    let options = options.into_iter().filter(|(key, ..)| *key != "description");
    let mut errors = Vec::from_iter(unset_variable(call, variables));
    for argument in texts.chain(options.map(|(.., value)| value)) {
        errors.extend(variables.redaction_in(argument));
        errors.extend(argument.literal_texts().into_iter().filter_map(|(text, place)| {
            let found = unevaluated_jinja(text, place, |name| variables.contains(name))?;
            Some(found.error_in_puppet())
        }));
    }
    errors
}

/// For a command in single quotes.
fn unset_variable(call: &Call, variables: &Variables) -> Option<Error> {
    let command = call.arguments.first().filter(|_| call.name == "run_command")?;
    let text = command.as_text().filter(|_| command.span.text().starts_with('\''))?;
    let may_set_environment = |argument: &Expr| match argument.entries() {
        Some(options) => options.iter().any(|(key, ..)| *key == "_env_vars"),
        None => argument.as_text().is_none(),
    };
    if call.arguments.iter().skip(2).any(may_set_environment) {
        return None;
    }
    let name = unset_in_shell(text, |name| variables.contains(name))?;
    let error = unset_error(name, "the command in double quotes", &command.span);
    Some(error.with_kind(kind::PARAMETERS))
}

fn usage_hint(function: &str) -> Option<String> {
    Usage::find(puppet::USAGES, function).map(|usage| format!("write {}", usage.0))
}
